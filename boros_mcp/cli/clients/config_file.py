"""A client's settings file: read as it was saved, changed in one place, written back safely."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self

import click

from boros_mcp.cli.clients import json_text, toml_text, yaml_text
from boros_mcp.files import write_atomically

_BYTE_ORDER_MARK = "\ufeff"
_MAX_BYTES = 64 * 2**20


class _Syntax(Protocol):
    def parse(self, text: str) -> Any: ...
    def put(self, text: str, path: Sequence[str], value: Any) -> str: ...
    def drop(self, text: str, path: Sequence[str]) -> str: ...


_SYNTAXES: dict[str, _Syntax] = {".toml": toml_text, ".yaml": yaml_text}


class UnusableFile(click.ClickException):
    def __init__(self, path: Path, cause: str, fix: str) -> None:
        super().__init__(f"{path} was left alone, because {cause}. {fix}")


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    saved: str
    """The text on disk, with its byte-order mark and line ends."""
    text: str
    """The text with our edits, without the mark and with plain line feeds."""
    data: dict[str, Any]
    edits: tuple[tuple[Sequence[str], Any], ...] = ()
    """Each key that we set, with its value. None removes it."""

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            if path.stat().st_size > _MAX_BYTES:
                raise UnusableFile(path, "it is larger than 64 MiB", "Edit it by hand.")
            saved = path.read_bytes().decode("utf-8")
        except FileNotFoundError:
            saved = ""
        except UnicodeDecodeError as error:
            raise UnusableFile(path, "it is not UTF-8 text", "Save it as UTF-8.") from error
        except OSError as error:
            raise UnusableFile(path, "it cannot be read", f"{error.strerror}.") from error
        text = _normalised(saved)
        try:
            data = _syntax(path).parse(text)
        except (ValueError, RecursionError) as error:
            cause = str(error).replace("<string>:", "line ")
            raise UnusableFile(path, f"it does not parse ({cause})", "Fix it first.") from error
        if not isinstance(data, dict):
            raise UnusableFile(path, "it does not hold named settings", "Fix it first.")
        return cls(path, saved, text, data)

    @property
    def changed(self) -> bool:
        return self.text != _normalised(self.saved)

    def section(self, path: Sequence[str]) -> dict[str, Any]:
        """The settings under a key; none if it is missing."""
        found = self.data
        for key in path:
            inner = found.get(key)
            if inner is not None and not isinstance(inner, dict):
                cause = f'its "{key}" does not hold named settings'
                raise UnusableFile(self.path, cause, "Fix it first.")
            found = inner or {}
        return found

    def merge(self, path: Sequence[str], settings: dict[str, Any]) -> Self:
        """Sets these settings under a key, and keeps whatever else the user has put there."""
        if not self.section(path):
            return self._edited(_syntax(self.path).put(self.text, path, settings), path, settings)
        merged = self
        for key, value in settings.items():
            inner = (*path, key)
            if isinstance(value, dict):
                merged = merged.merge(inner, value)
            elif self.section(path).get(key) != value:
                text = _syntax(self.path).put(merged.text, inner, value)
                merged = merged._edited(text, inner, value)
        return merged

    def without(self, path: Sequence[str]) -> Self:
        if path[-1] not in self.section(path[:-1]):
            return self
        return self._edited(_syntax(self.path).drop(self.text, path), path, None)

    def diff(self) -> str:
        """Made from our edits alone: any line of the file itself may hold a secret."""
        added, removed = "", []
        for path, value in self.edits:
            if value is None:
                removed.append(f"-{'.'.join(path)}")
            else:
                added = _syntax(self.path).put(added, path, value)
        return "\n".join([str(self.path), *removed, *(f"+{line}" for line in added.splitlines())])

    def back_up(self) -> Path | None:
        if not self.saved:
            return None
        backup = self.path.with_name(f"{self.path.name}.boros-mcp.bak")
        write_atomically(backup, self.saved.encode())
        return backup

    def require_writable(self) -> None:
        if self.path.exists() and not (
            self.path.stat().st_mode & stat.S_IWUSR and os.access(self.path, os.W_OK)
        ):
            raise UnusableFile(self.path, "it is read-only", "--dry-run shows what to change.")

    def write(self) -> None:
        target = self.path.resolve()
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o600
        mark = _BYTE_ORDER_MARK if self.saved.startswith(_BYTE_ORDER_MARK) else ""
        text = self.text.replace("\n", "\r\n") if "\r\n" in self.saved else self.text
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, (mark + text).encode())
        target.chmod(mode)

    def _edited(self, text: str, path: Sequence[str], value: Any) -> Self:
        """Accepts an edit only if the text then means what it did, but for that one key."""
        with suppress(ValueError):
            edited = replace(self, text=text, data=_syntax(self.path).parse(text))
            holds = edited.section(path[:-1]).get(path[-1]) == value
            if holds and _others(edited.data, path) == _others(self.data, path):
                return replace(edited, edits=(*self.edits, (path, value)))
        fix = "`boros-mcp setup json` prints the entry, to add or remove by hand."
        raise UnusableFile(self.path, "its layout cannot be edited safely", fix)


def _others(data: dict[str, Any], path: Sequence[str]) -> dict[str, Any]:
    """Everything but one key, and but the sections that hold nothing else."""
    rest = {key: value for key, value in data.items() if key != path[0]}
    if path[1:] and (inner := _others(data.get(path[0]) or {}, path[1:])):
        rest[path[0]] = inner
    return rest


def _syntax(path: Path) -> _Syntax:
    return _SYNTAXES.get(path.suffix, json_text)


def _normalised(saved: str) -> str:
    return saved.removeprefix(_BYTE_ORDER_MARK).replace("\r\n", "\n")
