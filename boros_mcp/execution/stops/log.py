"""Journals the actions on stop orders, and keeps what is known of those in step."""

import time
from collections.abc import Collection

from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.figures import StopListed
from boros_mcp.execution.held_stops import HeldStops
from boros_mcp.execution.known_stops import KnownStops, LiveStop
from boros_mcp.execution.records import Action
from boros_mcp.execution.stops.move_log import MoveLog
from boros_mcp.store.journal import Journal

_EMPTY_CANCEL = "lastEmptyStopCancel"
_EMPTY_CANCEL_SECONDS = 60


class StopLog:
    def __init__(self, journal: Journal) -> None:
        self._journal, self.actions = journal, ActionLog(journal)
        self.held = HeldStops(journal)
        self.known, self.moves = KnownStops(journal), MoveLog(journal)

    def save(self, action: Action, placed: LiveStop | None = None) -> None:
        """A stop order counts as live from before it is sent."""
        assert action.stop
        stop = action.stop
        with self._journal.transaction(durable=True):
            self.actions.save(action)
            self._journal.set_fact(_EMPTY_CANCEL, None)
            if placed:
                self.known.note_live([placed])
                self.moves.note_placed(action.agent, placed)
            ended = stop.acknowledged
            # One that Boros stored wrongly and would not cancel has failed, and is live.
            listed = stop.result.order_status if isinstance(stop.result, StopListed) else None
            if stop.places and stop.status == "failed" and not (listed and listed.is_active):
                ended = stop.order_ids
            self.known.note_ended(ended)
            self.moves.note_ended(ended)

    def expect_renewal(self, owner: str, old: str, new: str) -> None:
        placings = ((s, self.actions.placing(s.order_id)) for s in self.known.at_boros(owner))
        with self._journal.transaction(durable=True):
            self.moves.expect(old, new, [s for s, by in placings if by and by.agent == old])

    def note_empty_cancel(self, market_id: int | None, live_ids: list[str]) -> None:
        self._journal.set_fact(_EMPTY_CANCEL, [time.time(), market_id, live_ids])

    def lately_found_nothing(self, market_id: int | None, order_ids: Collection[str]) -> bool:
        """Whether the list that a cancel has just read in vain holds nothing for this one."""
        at, looked_in, live_ids = self._journal.fact(_EMPTY_CANCEL) or (0, None, [])
        if not 0 <= time.time() - at < _EMPTY_CANCEL_SECONDS or looked_in not in (None, market_id):
            return False
        if order_ids:
            return set(order_ids).isdisjoint(live_ids)
        markets = self.known.markets()
        return not (markets if market_id is None else markets & {market_id})
