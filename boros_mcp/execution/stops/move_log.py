"""The stop orders that a renewal hands on, noted before the owner's wallet is asked."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Literal

from pydantic import BaseModel

from boros_mcp.execution.known_stops import LiveStop
from boros_mcp.store.journal import Journal

_MOVES = "stopMoves"
# "waiting" still works under its old agent. "due" is void, and is tried again. "needless" has
# fired, or its position has ended. "refused" is void, and cannot be placed as it was.
State = Literal["waiting", "due", "moved", "needless", "refused"]


class Move(BaseModel):
    stop: LiveStop
    agent: str  # The one that signed it.
    state: State = "waiting"
    reason: str = ""
    successor: LiveStop | None = None

    @property
    def is_open(self) -> bool:
        return self.state in ("waiting", "due")

    @property
    def is_unprotected(self) -> bool:
        return self.state in ("due", "refused")


class Renewals(BaseModel):
    """An agent that is approved after a revocation is no heir, so it revives nothing."""

    heirs: dict[str, str] = {}  # Each key that was put up for approval, and the one it replaces.
    moves: dict[str, Move] = {}  # By order id.


class MoveLog:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def read(self) -> Renewals:
        return self._journal.checked_fact(_MOVES, Renewals.model_validate) or Renewals()

    def inherited(self, agent: str) -> list[Move]:
        """Those of earlier agents that are still to be moved to this one."""
        stored = self.read()
        moves = stored.moves.values() if agent in stored.heirs else ()
        return [move for move in moves if move.is_open and move.agent != agent]

    def expect(self, old: str, new: str, stops: Collection[LiveStop]) -> None:
        with self._editing() as stored:
            moves = [*self.inherited(old), *(Move(stop=stop, agent=old) for stop in stops)]
            stored.moves = {move.stop.order_id: move for move in moves}
            stored.heirs = {n: o for n, o in stored.heirs.items() if old in (n, o)} | {new: old}

    def note(self, move: Move) -> None:
        with self._editing() as stored:
            stored.moves[move.stop.order_id] = move

    def note_placed(self, agent: str, stop: LiveStop) -> None:
        """The old agent goes on working while the wallet is being asked."""
        with self._editing() as stored:
            if agent in stored.heirs.values():
                stored.moves[stop.order_id] = Move(stop=stop, agent=agent)

    def note_ended(self, order_ids: Collection[str]) -> None:
        with self._editing() as stored:
            for order_id in stored.moves.keys() & {*order_ids}:
                if stored.moves[order_id].is_open:
                    stored.moves[order_id].state = "needless"

    @contextmanager
    def _editing(self) -> Iterator[Renewals]:
        with self._journal.transaction(durable=True):
            stored = self.read()
            yield stored
            if stored != self.read():
                self._journal.set_fact(_MOVES, stored.model_dump(mode="json"))
