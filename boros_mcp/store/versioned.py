"""JSON files that name their format: an older one is upgraded, and a newer one left alone."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from boros_mcp.files import write_atomically
from boros_mcp.protocol.errors import BorosError

# One call reads the key's file and the limits' several times, in case they have changed.
_REMEMBERED = 8


class NewerFormat(BorosError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            "NEWER_FORMAT",
            f"A newer boros-mcp wrote {path}. It was left as it is.",
            hint="Upgrade boros-mcp and restart your client.",
        )


class Versioned(BaseModel, frozen=True):
    """A subclass declares `version: Literal[N] = N`, and one upgrade for each earlier version."""

    upgrades: ClassVar[Sequence[Callable[[Any], Any]]] = ()  # From one's JSON to the next one's.
    version: int

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None where there is no file. A damaged one raises ValueError."""
        try:
            with path.open("rb", buffering=0) as file:
                return cls.parse(file.read(), path)
        except FileNotFoundError:
            return None

    @classmethod
    def read_if_sound(cls, path: Path) -> Self | None:
        """None also where it is damaged or cannot be read, but never where it is newer."""
        with suppress(OSError, ValueError):
            return cls.read(path)
        return None

    @classmethod
    @lru_cache(_REMEMBERED)
    def parse(cls, data: bytes, path: Path) -> Self:
        stored = from_json(data)
        try:
            version = stored.get("version", 1)
            if version > cls.__pydantic_fields__["version"].default:
                raise NewerFormat(path)
            for number, upgrade in enumerate(cls.upgrades[version - 1 :], version + 1):
                stored = upgrade(stored) | {"version": number}
        except (AttributeError, LookupError, TypeError) as error:
            raise ValueError("it is not in the format that it names") from error
        return cls.model_validate_json(to_json(stored))

    def write(self, path: Path, indent: int | None = None) -> None:
        self.read_if_sound(path)  # Refuses to replace a newer file.
        write_atomically(path, self.model_dump_json(indent=indent).encode())
