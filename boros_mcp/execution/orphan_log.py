"""The journal's resting closes, and the position that each close and stop order belongs to."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from pydantic import TypeAdapter

from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.outcomes import RestingClose
from boros_mcp.execution.position_history import Seen
from boros_mcp.execution.records import Action
from boros_mcp.protocol.ids import MarketAcc, Side
from boros_mcp.protocol.state import AccountState, Position
from boros_mcp.store.journal import Journal

_CLOSES = "restingCloses"
_SEEN = "positionsSeen"
_RESCANNED = 50  # So many actions are searched again, rather than write the journal for each.
_SIGHTINGS = TypeAdapter(dict[str, Seen])
_SCAN = TypeAdapter(tuple[int, list[str]])


class Close(NamedTuple):
    """A limit close that rests, or may yet. An action has at most one."""

    action_id: str
    acc: MarketAcc
    market_id: int
    side: Side
    order_ids: Collection[int]
    block: int | None  # The one that it landed in.

    def resting(self, position: Position) -> Iterator[RestingClose]:
        for order in position.orders:
            if order.id in self.order_ids:
                yield RestingClose(self.acc, self.market_id, order.id, order.size, order.rate)


class OrphanLog:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._actions = journal, ActionLog(journal)

    def closes(self, owner: str) -> list[Close]:
        """The oldest first. They are found among the actions, so a crash cannot lose one."""
        actions = filter(None, map(self._actions.action, self._close_ids()))
        return [
            c
            for action in actions
            if action.request.owner.lower() == owner.lower()
            for c in _closes(action)
        ]

    def closes_on(self, account: AccountState, market_id: int) -> list[RestingClose]:
        """Those that rest for the position as it stands."""
        position = account.position(market_id)
        return [
            resting
            for close in self.closes(account.acc.root)
            if (close.acc, close.market_id) == (account.acc, market_id)
            and close.side.sign * position.size < 0
            and not self.has_ended(close.action_id)
            for resting in close.resting(position)
        ]

    def seen(self) -> dict[str, Seen]:
        """By a stop order's id, or the id of a close's action."""
        return self._journal.checked_fact(_SEEN, _SIGHTINGS.validate_python) or {}

    def has_ended(self, key: str) -> bool:
        return bool((seen := self.seen().get(key)) and seen.has_ended)

    def note(self, seen: Mapping[str, Seen], over: Collection[str] = ()) -> None:
        """`over` are those that can no longer act."""
        with self._journal.transaction(durable=True):
            kept = {
                key: each for key, each in (self.seen() | dict(seen)).items() if key not in over
            }
            self._journal.set_fact(_SEEN, _SIGHTINGS.dump_python(kept, mode="json"))
            number, ids = self._scanned()
            self._journal.set_fact(_CLOSES, [number, [id_ for id_ in ids if id_ not in over]])

    def _scanned(self) -> tuple[int, list[str]]:
        """The number of the last action that was searched, and the closes up to there."""
        return self._journal.checked_fact(_CLOSES, _SCAN.validate_python) or (0, [])

    def _close_ids(self) -> list[str]:
        number, ids = self._scanned()
        latest, actions = self._actions.closes_after(number)
        found = [action.id for action in actions if any(_closes(action))]
        if found or latest - number > _RESCANNED:
            self._journal.set_fact(_CLOSES, [latest, ids + found])
        return [*ids, *found]


def _closes(action: Action) -> Iterator[Close]:
    for leg in action.legs:
        if leg.closing and leg.tif.rests:
            proof, acc = action.calls[leg.call].proof, leg.acc(action.request.owner)
            block = proof.block if proof else None if action.stage == "open" else 0
            ids = list(leg.resting) if proof else []
            yield Close(action.id, acc, leg.market_id, leg.side, ids, block)
