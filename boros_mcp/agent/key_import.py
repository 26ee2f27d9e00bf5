"""Reads the key files of Pendle's TypeScript server. They are never written to."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from boros_mcp.agent.key import AgentIdentity, AgentKey
from boros_mcp.agent.key_file import Box, Scrypt
from boros_mcp.protocol.network import Address


class _Json(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, val_json_bytes="hex")


class _Addresses(_Json):
    root_address: Address
    agent_address: Address


class _Encrypted(_Json):
    password_protected: bool
    salt: bytes
    iv: bytes
    ciphertext: bytes
    tag: bytes


@dataclass(frozen=True)
class OriginalKey:
    identity: AgentIdentity
    has_password: bool
    _scrypt: Scrypt
    _box: Box

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        """Raises ValueError if the files are there and damaged."""
        try:
            public = _Addresses.model_validate_json((folder / "agent.json").read_bytes())
            stored = _Encrypted.model_validate_json((folder / "agent.enc").read_bytes())
        except FileNotFoundError:
            return None
        return cls(
            AgentIdentity(public.root_address, public.agent_address),
            stored.password_protected,
            Scrypt(n=16384, salt=stored.salt),
            Box(nonce=stored.iv, ciphertext=stored.ciphertext + stored.tag),
        )

    def open(self, password: str) -> AgentKey | None:
        """None for a wrong password. Raises ValueError if the two files do not belong together."""
        text = self._box.open(self._scrypt.stretch(password.encode(errors="replace")), b"")
        if text is None:
            return None
        key = AgentKey(self.identity.owner, bytes.fromhex(text.decode().removeprefix("0x")))
        if key.identity != self.identity:
            raise ValueError("agent.json names another agent than agent.enc holds")
        return key
