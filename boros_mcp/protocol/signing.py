"""EIP-712 messages. Boros's and ours are all flat structs, so nested ones are not handled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from eth_abi.abi import encode
from eth_hash.auto import keccak
from eth_keys.backends import get_backend
from eth_keys.datatypes import Signature
from eth_keys.exceptions import BadSignature
from eth_utils.exceptions import ValidationError

from boros_mcp.protocol.ids import MAIN_ACCOUNT, to_hex
from boros_mcp.protocol.network import Network

_DOMAIN = "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
BOROS = "Pendle Boros Router"
# Messages that only this program checks. Boros's contracts never accept one.
BOROS_MCP = "boros-mcp"
# Without it, eth-keys searches the disk for a faster one at each use.
ECC_BACKEND = get_backend()


@dataclass(frozen=True)
class AgentIdentity:
    """What is known of the agent while its key stays locked."""

    owner: str  # The Boros account's root, which for a guarded account is its Safe.
    agent: str
    module: str | None = None  # Of a guarded account. The agent is then its hot key.


def _fields(type_string: str) -> list[list[str]]:
    return [field.split() for field in type_string[:-1].partition("(")[2].split(",")]


def _word(kind: str, value: Any) -> bytes:
    if kind.endswith("[]"):
        return keccak(b"".join(_word(kind[:-2], item) for item in value))
    if kind in ("string", "bytes"):
        return keccak(value.encode() if kind == "string" else value)
    return encode([kind], [value])


def _hash_struct(type_string: str, values: Mapping[str, Any]) -> bytes:
    words = (_word(kind, values[name]) for kind, name in _fields(type_string))
    return keccak(keccak(type_string.encode()) + b"".join(words))


def digest_of(
    domain_type: str, domain: Mapping[str, Any], type_string: str, values: Mapping[str, Any]
) -> bytes:
    hashes = _hash_struct(domain_type, domain) + _hash_struct(type_string, values)
    return keccak(b"\x19\x01" + hashes)


def _json_value(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    if isinstance(value, bytes):
        return to_hex(value)
    # JavaScript would round a wide integer.
    return str(value) if type(value) is int else value


@dataclass(frozen=True)
class TypedData:
    network: Network
    type_string: str
    values: Mapping[str, Any]
    domain_name: str = BOROS

    @property
    def _domain(self) -> dict[str, Any]:
        return {
            "name": self.domain_name,
            "version": "1.0",
            "chainId": self.network.chain_id,
            "verifyingContract": self.network.router,
        }

    @property
    def digest(self) -> bytes:
        return digest_of(_DOMAIN, self._domain, self.type_string, self.values)

    def to_json(self) -> dict[str, Any]:
        """The form that a wallet's eth_signTypedData_v4 takes."""
        return {
            "types": {
                text.partition("(")[0]: [{"name": n, "type": kind} for kind, n in _fields(text)]
                for text in (_DOMAIN, self.type_string)
            },
            "primaryType": self.type_string.partition("(")[0],
            "domain": self._domain,
            "message": {name: _json_value(value) for name, value in self.values.items()},
        }


def agent_call_message(network: Network, account: bytes, calldata: bytes, nonce: int) -> TypedData:
    return TypedData(
        network,
        "PendleSignTx(bytes21 account,bytes32 connectionId,uint64 nonce)",
        {"account": account, "connectionId": keccak(calldata), "nonce": nonce},
    )


def approve_agent_message(
    network: Network, root: str, agent: str, expiry: int, nonce: int
) -> TypedData:
    return TypedData(
        network,
        "ApproveAgentMessage(address root,uint8 accountId,address agent,uint64 expiry,"
        "uint64 nonce)",
        {"root": root, "accountId": MAIN_ACCOUNT, "agent": agent, "expiry": expiry, "nonce": nonce},
    )


def next_nonce(chain_time: int, *used: int) -> int:
    """On the scale of Pendle's SDK, microseconds, so that the relay's high-water mark is met."""
    return max(chain_time * 10**6, *(nonce + 1 for nonce in used))


def recover_signer(digest: bytes, signature: bytes) -> str | None:
    """The address behind an ordinary 65-byte signature, or None if it is not one."""
    if len(signature) != 65:
        return None
    try:
        # Hardware wallets give v as 0 or 1, and all others as 27 or 28.
        parsed = Signature(signature[:64] + bytes([signature[64] % 27]), backend=ECC_BACKEND)
        return parsed.recover_public_key_from_msg_hash(digest).to_address()
    except BadSignature, ValidationError:
        return None
