"""An agent's key in memory."""

import hmac
import secrets
import sys
from functools import cache
from typing import Any

from eth_keys.datatypes import PrivateKey

from boros_mcp.protocol.signing import ECC_BACKEND, AgentIdentity, TypedData

__all__ = ["AgentIdentity", "AgentKey"]


@cache
def load_eth_account() -> Any:
    """It takes a third of a second, so only a guarded account pays for it."""
    depth = sys.getrecursionlimit()
    from eth_account import Account

    # The import raises the limit so far that deeply nested input would crash the process.
    sys.setrecursionlimit(depth)
    return Account


class AgentKey:
    def __init__(self, owner: str, secret: bytes | None = None, module: str | None = None) -> None:
        """Without a secret, makes a fresh key. With a module, it is that Safe's hot key."""
        self._key = PrivateKey(secret or secrets.token_bytes(32), ECC_BACKEND)
        address = self._key.public_key.to_address()
        self.identity = AgentIdentity(owner.lower(), address, module and module.lower())

    def sign_unchecked(self, message: TypedData) -> bytes:
        """Only execution.signer may call this, because it is where the limits are enforced."""
        signature = self._key.sign_msg_hash(message.digest).to_bytes()
        return signature[:64] + bytes([signature[64] + 27])

    def sign_transaction_unchecked(self, fields: dict[str, Any]) -> bytes:
        """As `sign_unchecked`, for a hot key."""
        return bytes(load_eth_account().sign_transaction(fields, self._key).raw_transaction)

    def seal(self, data: bytes) -> bytes:
        """Authenticates local data. It is no signature, and worth nothing on any chain."""
        return hmac.digest(self._key.to_bytes(), b"boros-mcp seal v1:" + data, "sha256")

    def reveal(self) -> bytes:
        """For the keystore to encrypt."""
        return self._key.to_bytes()
