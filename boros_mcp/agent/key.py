"""An agent's key in memory."""

import hmac
import secrets

from eth_keys.datatypes import PrivateKey

from boros_mcp.protocol.signing import AgentIdentity, TypedData

__all__ = ["AgentIdentity", "AgentKey"]


class AgentKey:
    def __init__(self, owner: str, secret: bytes | None = None, module: str | None = None) -> None:
        """Without a secret, makes a fresh key. With a module, it is that Safe's hot key."""
        self._key = PrivateKey(secret or secrets.token_bytes(32))
        address = self._key.public_key.to_address()
        self.identity = AgentIdentity(owner.lower(), address, module and module.lower())

    def guarded_by(self, module: str) -> "AgentKey":
        """For a module whose address depends on this key's."""
        return AgentKey(self.identity.owner, self.reveal(), module)

    def sign_unchecked(self, message: TypedData) -> bytes:
        """Only execution.signer may call this, because it is where the limits are enforced."""
        signature = self._key.sign_msg_hash(message.digest).to_bytes()
        return signature[:64] + bytes([signature[64] + 27])

    def seal(self, data: bytes) -> bytes:
        """Authenticates local data. It is no signature, and worth nothing on any chain."""
        return hmac.digest(self._key.to_bytes(), b"boros-mcp seal v1:" + data, "sha256")

    def reveal(self) -> bytes:
        """For the keystore to encrypt."""
        return self._key.to_bytes()
