"""The format of a stored agent key: AES-256-GCM under a password or a keychain secret."""

import hashlib
import secrets
import unicodedata
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from boros_mcp.protocol.network import Address
from boros_mcp.protocol.signing import AgentIdentity
from boros_mcp.store.versioned import Versioned

# OWASP's minimum for scrypt: 128 MiB of memory for each guess.
SCRYPT_N = 2**17
_HEX = ConfigDict(frozen=True, ser_json_bytes="hex", val_json_bytes="hex")


class Scrypt(BaseModel):
    """Bounded, so that an edited file cannot make opening it exhaust the machine."""

    model_config = _HEX
    n: Literal[1024, 16384, 32768, 65536, 131072, 262144, 524288]
    r: Literal[8] = 8
    p: Literal[1] = 1
    salt: Annotated[bytes, Field(min_length=16, max_length=64)]

    @classmethod
    def fresh(cls) -> Self:
        return cls.model_validate({"n": SCRYPT_N, "salt": secrets.token_bytes(32)})

    def stretch(self, password: bytes) -> bytes:
        from cryptography.hazmat.primitives.kdf import scrypt

        return scrypt.Scrypt(self.salt, 32, self.n, self.r, self.p).derive(password)

    def derive(self, password: str) -> bytes:
        # Keyboards differ in how they compose an accented letter.
        return self.stretch(unicodedata.normalize("NFC", password).encode(errors="replace"))


class Box(Versioned):
    model_config = _HEX
    version: Literal[1] = 1
    nonce: Annotated[bytes, Field(min_length=12, max_length=12)]
    ciphertext: Annotated[bytes, Field(min_length=16, max_length=4096)]

    @classmethod
    def close(cls, secret: bytes, content: bytes, label: bytes) -> Self:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = secrets.token_bytes(12)
        return cls(nonce=nonce, ciphertext=AESGCM(secret).encrypt(nonce, content, label))

    def open(self, secret: bytes, label: bytes) -> bytes | None:
        """None for a wrong secret and for a changed byte alike: GCM cannot tell them apart."""
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        try:
            return AESGCM(secret).decrypt(self.nonce, self.ciphertext, label)
        except InvalidTag:
            return None


class Account(Versioned):
    """The part of a key file that is public."""

    upgrades = (dict,)  # Version 1 knew plain agents only.
    version: Literal[2] = 2
    chain_id: int
    owner: Address
    agent: Address
    module: Address | None = None

    @property
    def identity(self) -> AgentIdentity:
        return AgentIdentity(self.owner, self.agent, self.module)

    @property
    def label(self) -> bytes:
        """The key opens under this label alone, so an edit cannot point it at another module."""
        guard = f":{self.module}" if self.module else ""
        return f"boros-mcp key v1:{self.chain_id}:{self.owner}:{self.agent}{guard}".encode()

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.label).hexdigest()[:16]


class KeyFile(Account):
    # Catches a damaged address while the key is locked, before a tool reads the wrong account.
    checksum: str
    # Without a password, the secret is in the OS keychain.
    password: Scrypt | None
    key: Box

    @model_validator(mode="after")
    def _intact(self) -> Self:
        if self.checksum != self.digest:
            raise ValueError("the addresses do not match their checksum")
        return self
