"""What an Ethereum node answers, as far as this program reads it. Hex text is in lower case."""

from functools import cache, partial
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter, ValidateAs


def _hex(digits: str) -> StringConstraints:
    return StringConstraints(pattern=f"^0[xX](?:[0-9a-fA-F]{digits})$", to_lower=True)


Amount = Annotated[int, ValidateAs(Annotated[str, _hex("{1,64}")], partial(int, base=16))]
# It fits SQLite's integer.
Count = Annotated[int, ValidateAs(Annotated[str, _hex("{1,15}")], partial(int, base=16))]
Address = Annotated[str, _hex("{40}")]
Hash = Annotated[str, _hex("{64}")]
Data = Annotated[str, StringConstraints(pattern="^0x([0-9a-fA-F]{2})*$", to_lower=True)]


class _Result(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Block(_Result):
    number: Count
    hash: Hash
    time: Count = Field(alias="timestamp")
    transactions: list[Hash]
    base_fee: Amount = Field(0, alias="baseFeePerGas")


class Log(_Result):
    address: Address
    topics: list[Hash]
    data: Data
    block: Count = Field(alias="blockNumber")
    index: Count = Field(alias="logIndex")
    tx_hash: Hash = Field(alias="transactionHash")


class Transaction(_Result):
    sender: Address = Field(alias="from")
    to: Address | None = None
    input: Data
    nonce: Amount


class Receipt(_Result):
    status: Annotated[Count, Field(le=1)]
    block: Count = Field(alias="blockNumber")
    block_hash: Hash = Field(alias="blockHash")
    tx_hash: Hash = Field(alias="transactionHash")
    logs: list[Log]
    gas_used: Amount = Field(0, alias="gasUsed")
    gas_price: Amount = Field(0, alias="effectiveGasPrice")

    @property
    def succeeded(self) -> bool:
        return self.status == 1


_BY_METHOD: dict[str, Any] = {
    "eth_call": Data,
    "eth_chainId": Amount,
    "eth_estimateGas": Amount,
    "eth_gasPrice": Amount,
    "eth_getBalance": Amount,
    "eth_getBlockByNumber": Block | None,
    "eth_getCode": Data,
    "eth_getLogs": list[Log] | None,
    "eth_getTransactionByHash": Transaction | None,
    "eth_getTransactionCount": Count,
    "eth_getTransactionReceipt": Receipt | None,
    "eth_sendRawTransaction": Hash,
    "eth_sendRawTransactionSync": Receipt | None,
}


@cache
def result_of(method: str) -> TypeAdapter[Any]:
    return TypeAdapter(_BY_METHOD[method])
