"""Whom a request is for. A tool call takes its lane once, and every layer below reads it here."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto

from boros_mcp.protocol.errors import BorosError


class Lane(Enum):
    WAY_OUT = auto()  # It may use the budget's reserve, and waits for no other request.
    ORDINARY = auto()
    READING = auto()  # It signs nothing, so it may wait a moment to share a request.


class Claim(Enum):
    """On Boros's compute units. A rule that acts unasked never gets the reserve."""

    ASKED = auto()
    PROTECTING = auto()  # It may use the units that are kept for rules.
    ROUTINE = auto()


@dataclass(eq=False)
class Errand:
    lane: Lane
    lag: BorosError | None = None  # Set once a way out has gone on with a node that is behind.


_current: ContextVar[Errand | None] = ContextVar("errand", default=None)
_claim: ContextVar[Claim] = ContextVar("claim", default=Claim.ASKED)
_under_way: set[Errand] = set()


@contextmanager
def in_lane(lane: Lane) -> Iterator[Errand]:
    errand = Errand(lane)
    token = _current.set(errand)
    _under_way.add(errand)
    try:
        yield errand
    finally:
        _under_way.remove(errand)
        _current.reset(token)


@contextmanager
def way_out(applies: bool = True) -> Iterator[None]:
    """For work that ends or protects a position, where its tool is not always a way out."""
    if not applies or is_way_out():
        yield
        return
    with in_lane(Lane.WAY_OUT):
        yield


@contextmanager
def claiming(claim: Claim) -> Iterator[None]:
    token = _claim.set(claim)
    try:
        yield
    finally:
        _claim.reset(token)


def current_claim() -> Claim:
    return _claim.get()


def errand() -> Errand:
    """A task or a server that outlives the call which started it does not keep that lane."""
    current = _current.get()
    return current if current and current in _under_way else Errand(Lane.ORDINARY)


def is_way_out() -> bool:
    return errand().lane is Lane.WAY_OUT


def under_way(lane: Lane) -> int:
    return sum(each.lane is lane for each in _under_way)
