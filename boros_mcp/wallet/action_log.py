"""Wallet actions and their previews: a small file each, so that damage stays local.

The emergency exit must work on a full or broken disk, so no write here raises.
"""

import logging
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from boros_mcp.execution.records import Preview
from boros_mcp.files import private_directory
from boros_mcp.notices import Asked
from boros_mcp.protocol.errors import Problem
from boros_mcp.store.migrations import wallet_v2
from boros_mcp.store.versioned import NewerFormat, Versioned
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.outcomes import Status, TrailEntry
from boros_mcp.wallet.proof import ExpectedEvent, Landing
from boros_mcp.wallet.repeats import Repeats

_KEEP_PREVIEWS_SECONDS = 3600

_log = logging.getLogger(__name__)


def new_id() -> str:
    """Ids sort by time."""
    return f"w_{time.time_ns() // 10**6:011x}{secrets.token_hex(3)}"


class StoredAction(Versioned, frozen=True):
    upgrades = (wallet_v2.action, dict)  # Version 3 only adds fields.
    version: Literal[3] = 3
    id: str
    tool: str
    status: Status
    created: float
    summary: str
    asked: Asked
    facts: Facts = Facts()
    error: Problem | None = None
    trail: tuple[TrailEntry, ...] = ()
    proof: ExpectedEvent | None = None  # Of a request that may still land.
    landing: Landing | None = None  # Of one that succeeded, to notice a reorganisation.
    repeats: Repeats | None = None
    lifetime: int = 600  # Of its link, in seconds.
    ended_at: int | None = None  # By the chain's clock.

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)


class _StoredPreview(Versioned, frozen=True):
    upgrades = (wallet_v2.preview, dict)  # Version 3 only adds fields.
    version: Literal[3] = 3
    preview: Preview
    confirmed_as: str | None


class WalletLog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unsaved: dict[str, Versioned] = {}
        self._claims: dict[str, str] = {}

    def save(self, record: StoredAction) -> None:
        self._write(record.id, record)

    def get(self, action_id: str) -> StoredAction | None:
        return self._read(action_id, StoredAction) if action_id.startswith("w_") else None

    def recent(self, limit: int) -> list[StoredAction]:
        """Newest first, without those that a newer release wrote."""
        ids, found = {name for name in self._unsaved if name.startswith("w_")}, []
        with suppress(OSError):
            ids |= {path.stem for path in self._folder.glob("w_*.json")}
        for name in sorted(ids, reverse=True)[:limit]:
            with suppress(NewerFormat):
                found.append(self.get(name))
        return [record for record in found if record]

    def add_preview(self, preview: Preview, confirmed_as: str | None = None) -> None:
        with suppress(OSError):
            for path in self._folder.glob("previews/*.json"):
                if time.time() - path.stat().st_mtime > _KEEP_PREVIEWS_SECONDS:
                    path.unlink()
        self._write(preview.id, _StoredPreview(preview=preview, confirmed_as=confirmed_as))

    def preview(self, preview_id: str) -> Preview | None:
        stored = self._read(preview_id, _StoredPreview)
        return stored.preview if stored else None

    def confirmed_as(self, preview_id: str) -> str | None:
        stored = self._read(preview_id, _StoredPreview)
        return stored.confirmed_as if stored else None

    def claim(self, tx_hash: str, log_index: int, action_id: str) -> bool:
        """Gives a log to the first action that asks for it, in whichever process."""
        if not re.fullmatch("0x[0-9a-fA-F]{64}", tx_hash):
            return False
        name = f"{tx_hash.lower()}-{log_index}"
        if name not in self._claims:
            self._claims[name] = action_id
            try:
                with (private_directory(self._folder / "logs") / name).open("x") as file:
                    file.write(action_id)
            except FileExistsError:
                self._claims[name] = self._claimant(name) or action_id
            except OSError as error:
                _log.warning("The proof of %s was not saved: %s", action_id, error.strerror)
        return self._claims[name] == action_id

    def _claimant(self, name: str) -> str | None:
        try:
            return (self._folder / "logs" / name).read_text() or "another process"
        except OSError:
            return None

    def _write(self, name: str, stored: Versioned) -> None:
        try:
            stored.write(self._path(name))
            self._unsaved.pop(name, None)
        except OSError as error:
            _log.warning("The wallet action %s was not saved: %s", name, error.strerror)
            self._unsaved[name] = stored

    def _read[Stored: (StoredAction, _StoredPreview)](
        self, name: str, kind: type[Stored]
    ) -> Stored | None:
        if isinstance(unsaved := self._unsaved.get(name), kind):
            return unsaved
        is_id = re.fullmatch("wp?_[0-9a-f]{16,17}", name)
        return kind.read_if_sound(self._path(name)) if is_id else None

    def _path(self, record_id: str) -> Path:
        folder = self._folder / "previews" if record_id.startswith("wp_") else self._folder
        return folder / f"{record_id}.json"
