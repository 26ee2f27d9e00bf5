"""Safe 1.4.1: where its contracts live, and how a Safe is made and told to act."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from eth_abi.abi import encode
from eth_abi.packed import encode_packed
from eth_hash.auto import keccak

from boros_mcp.assets import ABI_DIR
from boros_mcp.protocol.abi import Abi, Call
from boros_mcp.protocol.ids import ZERO_ADDRESS, from_hex, to_hex
from boros_mcp.protocol.signing import digest_of

SAFE = Abi("safe")
CALL, DELEGATE_CALL = 0, 1
_DOMAIN = "EIP712Domain(uint256 chainId,address verifyingContract)"
_SAFE_TX = (
    "SafeTx(address to,uint256 value,bytes data,uint8 operation,uint256 safeTxGas,"
    "uint256 baseGas,uint256 gasPrice,address gasToken,address refundReceiver,uint256 nonce)"
)


@dataclass(frozen=True)
class Pinned:
    """A contract that has the same address and code on every chain."""

    name: str
    address: str
    code_hash: str

    def is_code(self, code: bytes) -> bool:
        return to_hex(keccak(code)) == self.code_hash


PINNED = {
    name: Pinned(name, pin["address"].lower(), pin["codeHash"])
    for name, pin in json.loads((ABI_DIR / "safe_deployments.json").read_bytes()).items()
}
SINGLETON = PINNED["SafeL2"]
PROXY_FACTORY = PINNED["SafeProxyFactory"]
FALLBACK_HANDLER = PINNED["CompatibilityFallbackHandler"]
MULTI_SEND_CALL_ONLY = PINNED["MultiSendCallOnly"]
# Its calldata is a salt of 32 bytes, then the creation code.
CREATE2_DEPLOYER = PINNED["Create2Deployer"]
# The code hashes of a Safe that the owner already has.
VERSIONS = json.loads((ABI_DIR / "safe_versions.json").read_bytes())
# masterCopy(), which a proxy answers itself. Hashing it here would slow every command's start.
MASTER_COPY = bytes.fromhex("a619486e")


def is_published(proxy_code: bytes, singleton_code: bytes) -> bool:
    """A Safe that was upgraded keeps its older proxy."""
    proxies = {version["proxy"] for version in VERSIONS.values()}
    singletons = {each for version in VERSIONS.values() for each in version["singletons"]}
    return to_hex(keccak(proxy_code)) in proxies and to_hex(keccak(singleton_code)) in singletons


@dataclass(frozen=True)
class Transaction:
    """What a wallet sends, or a Safe carries out. Only a Safe can make a delegate call."""

    to: str
    data: bytes = b""
    value: int = 0
    operation: int = CALL

    @classmethod
    def of(cls, call: Call, value: int = 0) -> Transaction:
        return cls(call.target, call.data, value)


def create2_address(deployer: str, salt: bytes, creation_code: bytes) -> str:
    return to_hex(keccak(b"\xff" + from_hex(deployer) + salt + keccak(creation_code))[12:])


def creation(owners: Sequence[str], threshold: int, salt_nonce: int) -> Call:
    """Makes a Safe, and returns its address."""
    no_call, no_payment = (ZERO_ADDRESS, b""), (ZERO_ADDRESS, 0, ZERO_ADDRESS)
    setup = SAFE["setup"].encode(owners, threshold, *no_call, FALLBACK_HANDLER.address, *no_payment)
    return SAFE.call(
        PROXY_FACTORY.address, "createProxyWithNonce", SINGLETON.address, setup, salt_nonce
    )


def address_of(made_by: Call, proxy_creation_code: bytes) -> str:
    """It commits to the owners, whoever sends the `creation`."""
    singleton, setup, salt_nonce = made_by.function.decode_input(made_by.data)
    salt = keccak(keccak(setup) + salt_nonce.to_bytes(32))
    return create2_address(
        made_by.target, salt, proxy_creation_code + encode(["address"], [singleton])
    )


def batch(transactions: Sequence[Transaction]) -> Transaction:
    """One transaction for a Safe, which makes all of these calls or none."""
    if len(transactions) == 1:
        return transactions[0]
    types = ["uint8", "address", "uint256", "uint256", "bytes"]
    packed = b"".join(
        encode_packed(types, [each.operation, each.to, each.value, len(each.data), each.data])
        for each in transactions
    )
    data = SAFE["multiSend"].encode(packed)
    return Transaction(MULTI_SEND_CALL_ONLY.address, data, operation=DELEGATE_CALL)


def _terms(transaction: Transaction) -> tuple[object, ...]:
    # With no gas limit and no refund, the Safe reverts when its call does, and keeps its nonce.
    what = (transaction.to, transaction.value, transaction.data, transaction.operation)
    return (*what, 0, 0, 0, ZERO_ADDRESS, ZERO_ADDRESS)


def transaction_hash(safe: str, transaction: Transaction, nonce: int) -> Call:
    """Reads the safeTxHash, which is what the Safe's owners sign."""
    return SAFE.call(safe, "getTransactionHash", *_terms(transaction), nonce)


def proposal_hash(chain_id: int, safe: str, proposed: Transaction, gas: int, nonce: int) -> str:
    """The same without a node, for a transaction with a `safeTxGas`."""
    domain = {"chainId": chain_id, "verifyingContract": safe}
    no_refund = {
        "baseGas": 0,
        "gasPrice": 0,
        "gasToken": ZERO_ADDRESS,
        "refundReceiver": ZERO_ADDRESS,
    }
    values = asdict(proposed) | no_refund | {"safeTxGas": gas, "nonce": nonce}
    return to_hex(digest_of(_DOMAIN, domain, _SAFE_TX, values))


def execution(safe: str, transaction: Transaction, signatures: bytes) -> Call:
    """`signatures` are in the order of their owners' addresses."""
    return SAFE.call(safe, "execTransaction", *_terms(transaction), signatures)


def senders_signature(owner: str) -> bytes:
    """Stands for the signature of the owner who sends the transaction."""
    return bytes(12) + from_hex(owner) + bytes(32) + b"\x01"
