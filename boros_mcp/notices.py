"""The tool call in progress: any layer can add a warning to it, or report progress."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Progress = Callable[[float, float | None, str | None], Awaitable[None]]


class Asked(NamedTuple):
    """The call as the client made it, for the audit trail."""

    tool: str
    arguments: dict[str, Any]


@dataclass
class Notices:
    asked: Asked
    on_progress: Progress | None = None
    whole: bool = False
    warnings: list[str] = field(default_factory=list)
    images: list[tuple[str, bytes]] = field(default_factory=list)


_current: ContextVar[Notices | None] = ContextVar("notices", default=None)


@contextmanager
def collecting(
    asked: Asked, on_progress: Progress | None = None, *, whole: bool = False
) -> Iterator[Notices]:
    notices = Notices(asked, on_progress, whole)
    token = _current.set(notices)
    try:
        yield notices
    finally:
        _current.reset(token)


@contextmanager
def overheard() -> Iterator[list[str]]:
    """The call's warnings, for a result to carry. They are gathered outside a tool call too."""
    if notices := _current.get():
        yield notices.warnings
        return
    with collecting(asked()) as notices:
        yield notices.warnings


def asked() -> Asked:
    return notices.asked if (notices := _current.get()) else Asked("boros-mcp", {})


def wants_whole() -> bool:
    """Whether the caller is a program, which wants all of a list and not a model's page of it."""
    return bool((notices := _current.get()) and notices.whole)


def warn(message: str) -> None:
    """Outside text belongs in data fields: a model reads warnings as our own words."""
    if (notices := _current.get()) and message not in notices.warnings:
        notices.warnings.append(message)


def attach_image(name: str, png: bytes) -> None:
    if notices := _current.get():
        notices.images.append((name, png))


async def report_progress(done: float, total: float | None, message: str | None = None) -> None:
    if (notices := _current.get()) and notices.on_progress:
        await notices.on_progress(done, total, message)
