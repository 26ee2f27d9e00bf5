"""The profile's API key. Its secret is encrypted with the agent key.

Its id is kept in the clear, so that the owner can revoke it without the agent key, and so that
a profile without one is recognised without unlocking anything.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from boros_mcp.files import write_atomically
from boros_mcp.protocol.errors import BorosError
from boros_mcp.store.keystore import Keystore
from boros_mcp.venue.stops import ApiKey

_SECRET = "api-key"


class NoApiKey(BorosError):
    def __init__(self) -> None:
        super().__init__(
            "API_KEY_MISSING",
            "Stop orders need an API key from Boros, and this profile has none.",
            hint="place_stop_order gives the owner a link that creates one.",
        )


class _Issued(BaseModel):
    version: Literal[1] = 1
    owner: str
    key_id: str


class ApiKeyStore:
    def __init__(self, folder: Path, keystore: Keystore) -> None:
        self._path = folder / "api-key.json"
        self._keystore = keystore

    def key_id(self, owner: str) -> str | None:
        try:
            issued = _Issued.model_validate_json(self._path.read_bytes())
        except (OSError, ValueError):
            return None
        return issued.key_id if issued.owner == owner else None

    async def key(self, owner: str) -> ApiKey:
        stored = await self._keystore.secret(_SECRET) if self.key_id(owner) else None
        if stored is None:
            raise NoApiKey
        return ApiKey.model_validate_json(stored)

    async def keep(self, owner: str, key: ApiKey) -> None:
        """The id comes first, so that a key whose secret is lost can still be revoked."""
        issued = _Issued(owner=owner, key_id=key.key_id)
        write_atomically(self._path, issued.model_dump_json().encode())
        await self._keystore.keep_secret(_SECRET, key.model_dump_json(by_alias=True).encode())

    @asynccontextmanager
    async def carried_over(self, owner: str) -> AsyncIterator[None]:
        """Around the change to a new agent key. If the old one is locked, the secret is lost."""
        key = None
        with suppress(BorosError):
            key = await self.key(owner)
        yield
        with suppress(BorosError, OSError):
            if key:
                await self.keep(owner, key)

    def forget(self) -> None:
        self._path.unlink(missing_ok=True)
