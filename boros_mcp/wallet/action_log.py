"""The audit trail of wallet actions: a small file each, so that damage stays local.

The emergency exit must work on a full or broken disk, so nothing here raises.
"""

import logging
import re
import secrets
import time
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from boros_mcp.files import private_directory, write_atomically

_log = logging.getLogger(__name__)


def new_id() -> str:
    """Ids sort by time."""
    return f"w_{time.time_ns() // 10**6:011x}{secrets.token_hex(3)}"


class StoredAction(BaseModel):
    version: Literal[1] = 1
    id: str
    tool: str
    status: str
    created: float
    summary: str = ""
    asked: dict[str, Any] = {}
    data: dict[str, Any] = {}
    error: dict[str, Any] | None = None
    trail: list[dict[str, str]] = []
    # For a preview, what builds the action. For a request that may still land, its proof.
    recipe: dict[str, Any] | None = None
    proof: dict[str, Any] | None = None
    landing: dict[str, Any] | None = None  # Of one that succeeded, to notice a reorganisation.


class WalletLog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unsaved: dict[str, StoredAction] = {}
        self._claims: dict[str, str] = {}

    def save(self, record: StoredAction) -> None:
        try:
            write_atomically(self._path(record.id), record.model_dump_json().encode())
            self._unsaved.pop(record.id, None)
        except OSError as error:
            _log.warning("The wallet action %s was not saved: %s", record.id, error.strerror)
            self._unsaved[record.id] = record

    def get(self, record_id: str) -> StoredAction | None:
        if record_id in self._unsaved or not re.fullmatch("wp?_[0-9a-f]{17}", record_id):
            return self._unsaved.get(record_id)
        try:
            return StoredAction.model_validate_json(self._path(record_id).read_bytes())
        except (OSError, ValueError):
            return None

    def recent(self, limit: int) -> list[StoredAction]:
        """Newest first, without previews."""
        try:
            ids = {path.stem for path in self._folder.glob("w_*.json")}
        except OSError:
            ids = set()
        ids |= {name for name in self._unsaved if name.startswith("w_")}
        return [record for name in sorted(ids, reverse=True)[:limit] if (record := self.get(name))]

    def drop_previews(self, older_than: float) -> None:
        try:
            for path in self._folder.glob("previews/*.json"):
                if time.time() - path.stat().st_mtime > older_than:
                    path.unlink()
        except OSError as error:
            _log.debug("Old previews were not removed: %s", error.strerror)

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

    def _path(self, record_id: str) -> Path:
        folder = self._folder / "previews" if record_id.startswith("wp_") else self._folder
        return folder / f"{record_id}.json"
