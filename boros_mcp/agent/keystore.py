"""The profile's agent key on disk.

A new key is first staged beside the working one, and replaces it atomically once the chain
has approved it. A key file that is replaced is set aside, never overwritten.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from boros_mcp.agent import keychain
from boros_mcp.agent.key import AgentIdentity, AgentKey
from boros_mcp.agent.key_errors import (
    AgentLocked,
    KeychainLocked,
    KeyDamaged,
    KeyExposed,
    NewerKey,
    PasswordRequired,
    WrongPassword,
)
from boros_mcp.agent.key_file import Account, Box, KeyFile, Scrypt
from boros_mcp.agent.key_import import OriginalKey
from boros_mcp.files import may_exist, private_directory, write_atomically
from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import AgentNotSetUp, BorosError
from boros_mcp.store.versioned import NewerFormat

Protection = Literal["keychain", "password", "none"]
_FREE_ATTEMPTS = 3
_LONGEST_PAUSE = 60


def _read(path: Path) -> KeyFile | None:
    try:
        return KeyFile.read(path)
    except NewerFormat as newer:
        raise NewerKey(newer) from None
    except OSError, ValueError:
        raise KeyDamaged(path) from None


def _open_box(path: Path, key: AgentKey, name: str) -> bytes | None:
    box = Box.read_if_sound(path)
    return box.open(key.seal(b"secrets"), name.encode()) if box else None


def _keychain_entry(account: Account) -> str:
    return f"{account.chain_id}:{account.agent}"


class Keystore:
    def __init__(
        self,
        folder: Path,
        chain_id: int,
        *,
        password: str | None = None,
        read_only: bool = False,
        original: Path | None = None,
        on_import: Callable[[AgentKey], Awaitable[None]] | None = None,
    ) -> None:
        """`original` is where Pendle's server keeps its key; `on_import` runs once for that key."""
        self.path = folder / "agent.key"
        self._folder = folder
        self._chain_id = chain_id
        self._password = password
        self._read_only = read_only
        self._original_folder = original
        self._on_import = on_import
        self._open: AgentKey | None = None
        self._opening = asyncio.Lock()
        self._refused: KeyFile | OriginalKey | None = None
        self._failures = 0
        self._last_failure = Moment.now()

    def identity(self) -> AgentIdentity | None:
        """Who the agent is, without touching the secret. A damaged file still has an identity."""
        try:
            found = self._find()
        except KeyDamaged:
            account = self._last_account()
            return account.identity if account else None
        return found.identity if found else None

    def owner(self) -> str | None:
        """The owner stays known after a revocation, so that the account can still be emptied."""
        known = self.identity() or self._last_account()
        return known.owner if known else None

    def module(self) -> str | None:
        """Of a guarded account. Like its owner, it stays known after a revocation."""
        known = self.identity() or self._last_account()
        return known.module if known else None

    def protection(self) -> Protection | None:
        found = self._find()
        if isinstance(found, KeyFile):
            return "password" if found.password else "keychain"
        if found is None:
            return None
        return "password" if found.has_password else "none"

    def has_unprotected_original(self) -> bool:
        """Whether the working key also lies in a file of Pendle's server that has no password."""
        with contextlib.suppress(OSError, ValueError):
            original = OriginalKey.find(self._original_folder) if self._original_folder else None
            if original and original.identity == self.identity():
                return not original.has_password
        return False

    async def key(self) -> AgentKey:
        async with self._opening:
            found = self._openable()
            if self._open and self._open.identity == found.identity:
                return self._open
            wrong = AgentLocked("BOROS_KEY_PASSWORD is wrong, or the key file is damaged.")
            if found == self._refused:
                raise wrong
            try:
                return await self._unlock(found, self._password)
            except WrongPassword:
                self._refused = found
                raise wrong from None

    async def key_if_open(self) -> AgentKey | None:
        with contextlib.suppress(BorosError):
            return await self.key()
        return None

    async def unlock(self, password: str) -> AgentKey:
        """Opens the key for as long as this process lives."""
        async with self._attempt():
            return await self._unlock(self._openable(), password)

    async def needs_password(self) -> bool:
        """Whether the owner must choose a password for a new key."""
        return not self._password and not await keychain.is_available()

    async def stage(self, key: AgentKey, password: str | None = None, note: bytes = b"") -> None:
        """Saves a key beside the working one, so that a crash after its approval loses nothing.

        `note` is what finishing the set-up will need. Only the key itself opens it.
        """
        KeyFile.read_if_sound(self.path)  # Refuses to replace a newer one, before it is approved.
        account = self._account(key.identity)
        scrypt = None
        if password := password or self._password:
            scrypt = Scrypt.fresh()
            secret = await asyncio.to_thread(scrypt.derive, password)
        else:
            # Not random: two processes that import one key at once write to the same entry.
            secret = key.seal(b"keychain")
            if not await keychain.write(_keychain_entry(account), secret):
                raise PasswordRequired
        stored = KeyFile(
            **account.model_dump(),
            checksum=account.digest,
            password=scrypt,
            key=Box.close(secret, key.reveal(), account.label),
        )
        path = self._staged_path(account.agent)
        Box.close(key.seal(b"secrets"), note, b"staged").write(path.with_suffix(".note"))
        stored.write(path)

    def staged(self) -> list[AgentIdentity]:
        found = []
        for path in sorted((self._folder / "staged").glob("*.key")):
            with contextlib.suppress(KeyDamaged):
                if stored := _read(path):
                    found.append(stored.identity)
        return found

    def staged_age(self, agent: str) -> float:
        with contextlib.suppress(FileNotFoundError):
            return time.time() - self._staged_path(agent).stat().st_mtime
        return 0

    async def open_staged(self, agent: str, password: str | None = None) -> tuple[AgentKey, bytes]:
        """The key and its note."""
        path = self._staged_path(agent)
        if self._read_only or not (stored := _read(path)):
            raise AgentNotSetUp
        async with self._attempt() if password else contextlib.nullcontext():
            key = await self._decrypt(stored, password or self._password)
        if (note := _open_box(path.with_suffix(".note"), key, "staged")) is None:
            raise KeyDamaged(path)
        return key, note

    def activate(self, key: AgentKey) -> None:
        """Makes a staged key the working one. Hold the trading lock, and unstage it afterwards."""
        if self.identity() != key.identity:
            self._set_aside()
        write_atomically(self.path, self._staged_path(key.identity.agent).read_bytes())
        self._remember(key.identity)
        self._open = key

    async def unstage(self, agent: str) -> None:
        await self._destroy(self._staged_path(agent))

    def known_agents(self) -> set[str]:
        """Every agent of which this profile has or had a key."""
        paths = [*self._folder.glob("staged/0x*.key"), *self._folder.glob("replaced/0x*.key")]
        paths += self._folder.glob("one-time/0x*")
        current = self.identity()
        return {path.name[:42] for path in paths} | ({current.agent} if current else set())

    def note_one_time(self, agent: str) -> None:
        """Its key is not kept, but a revocation must end it too."""
        (private_directory(self._folder / "one-time") / agent).touch()

    async def forget(self, agent: str) -> None:
        """Destroys every copy of a key that the chain has revoked."""
        (self._folder / "one-time" / agent).unlink(missing_ok=True)
        if (identity := self.identity()) and identity.agent == agent:
            self._remember(identity)
            with contextlib.suppress(NewerFormat):
                self._set_aside()
                self.path.unlink(missing_ok=True)
            self._open = None
        for path in [self._staged_path(agent), *self._folder.glob(f"replaced/{agent}-*.key")]:
            await self._destroy(path)

    async def secret(self, name: str) -> bytes | None:
        """A small secret kept with the agent key. It ends with that key."""
        return _open_box(self._secret_path(name), await self.key(), name)

    async def keep_secret(self, name: str, value: bytes) -> None:
        box = Box.close((await self.key()).seal(b"secrets"), value, name.encode())
        box.write(self._secret_path(name))

    @contextlib.asynccontextmanager
    async def _attempt(self) -> AsyncIterator[None]:
        """One guess at a time, and a growing pause after wrong ones."""
        async with self._opening:
            excess = self._failures - _FREE_ATTEMPTS
            wait = min(2**excess, _LONGEST_PAUSE) - self._last_failure.age if excess >= 0 else 0
            if wait > 0:
                raise BorosError(
                    "TOO_MANY_ATTEMPTS",
                    f"After {self._failures} wrong passwords, the next try must wait.",
                    hint=f"Try again in {int(wait) + 1} s.",
                )
            try:
                yield
            except WrongPassword:
                self._failures += 1
                self._last_failure = Moment.now()
                raise
            self._failures = 0

    def _find(self) -> KeyFile | OriginalKey | None:
        stored = _read(self.path)
        if stored or not self._original_folder:
            return stored
        try:
            original = OriginalKey.find(self._original_folder)
        except OSError, ValueError:
            raise KeyDamaged(self._original_folder / "agent.enc") from None
        is_ended = original and may_exist(self._mark(original.identity, "ended"))
        return None if is_ended else original

    def _openable(self) -> KeyFile | OriginalKey:
        if self._read_only:
            raise BorosError(
                "READ_ONLY",
                "This server is read-only, and never opens the agent key.",
                hint="Start it without --read-only to trade.",
            )
        found = self._find()
        if found is None:
            raise AgentNotSetUp
        if isinstance(found, KeyFile):
            if found.chain_id != self._chain_id:
                raise KeyDamaged(self.path)
            if os.name == "posix" and self.path.stat().st_mode & 0o077:
                raise KeyExposed(self.path)
        return found

    async def _unlock(self, found: KeyFile | OriginalKey, password: str | None) -> AgentKey:
        if isinstance(found, KeyFile):
            self._open = await self._decrypt(found, password)
        else:
            self._open = await self._import(found, password)
        return self._open

    async def _decrypt(self, stored: KeyFile, password: str | None) -> AgentKey:
        if stored.password is None:
            if not (secret := await keychain.read(_keychain_entry(stored))):
                raise KeychainLocked
        elif password:
            secret = await asyncio.to_thread(stored.password.derive, password)
        else:
            raise AgentLocked
        if (raw := stored.key.open(secret, stored.label)) is None:
            raise WrongPassword if stored.password else KeyDamaged(self.path)
        return AgentKey(stored.owner, raw, stored.module)

    async def _import(self, original: OriginalKey, password: str | None) -> AgentKey:
        assert self._original_folder
        if original.has_password and not password:
            raise AgentLocked
        password = password if password and original.has_password else ""
        try:
            key = await asyncio.to_thread(original.open, password)
        except ValueError:
            raise KeyDamaged(self._original_folder / "agent.json") from None
        if key is None:
            raise WrongPassword if password else KeyDamaged(self._original_folder / "agent.enc")
        if not (mark := self._mark(key.identity, "imported")).exists():
            if self._on_import:
                await self._on_import(key)
            write_atomically(mark, b"")
        self._remember(key.identity)
        # With nothing to protect a copy, the key is read from the original's file each time.
        with contextlib.suppress(PasswordRequired, FileNotFoundError):
            await self.stage(key, password)
            self.activate(key)
            await self.unstage(key.identity.agent)
        return key

    def _set_aside(self) -> None:
        KeyFile.read_if_sound(self.path)  # A newer one stays where it is.
        if not (identity := self.identity()) and not may_exist(self.path):
            return
        if identity and self._original_folder:
            write_atomically(self._mark(identity, "ended"), b"")
        if may_exist(self.path):
            name = f"{identity.agent if identity else 'damaged'}-{time.time_ns()}.key"
            write_atomically(self._folder / "replaced" / name, self.path.read_bytes())

    async def _destroy(self, path: Path) -> None:
        with contextlib.suppress(KeyDamaged):
            stored, current = _read(path), self.identity()
            if stored and not stored.password and not (current and current.agent == stored.agent):
                await keychain.delete(_keychain_entry(stored))
            path.unlink(missing_ok=True)
            path.with_suffix(".note").unlink(missing_ok=True)

    def _account(self, identity: AgentIdentity) -> Account:
        return Account(chain_id=self._chain_id, **asdict(identity))

    def _remember(self, identity: AgentIdentity) -> None:
        with contextlib.suppress(NewerFormat):
            self._account(identity).write(self._folder / "account.json")

    def _last_account(self) -> Account | None:
        with contextlib.suppress(NewerFormat):
            return Account.read_if_sound(self._folder / "account.json")
        return None

    def _mark(self, identity: AgentIdentity, event: str) -> Path:
        """Outside the profile, so that deleting it does not earn the same key fresh budgets."""
        return self._folder.parent / ".keys" / f"{identity.agent}.{event}"

    def _staged_path(self, agent: str) -> Path:
        return self._folder / "staged" / f"{agent}.key"

    def _secret_path(self, name: str) -> Path:
        return self._folder / "secrets" / f"{name}.json"
