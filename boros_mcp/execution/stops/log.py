"""What the journal remembers of Boros's list of stop orders, to save requests for it."""

import time
from collections.abc import Collection

from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.records import Action
from boros_mcp.store.journal import Journal

_MARKETS = "marketsWithStops"
_EMPTY_CANCEL = "lastEmptyStopCancel"
_EMPTY_CANCEL_SECONDS = 60


class StopLog:
    def __init__(self, journal: Journal) -> None:
        self._journal, self.actions = journal, ActionLog(journal)

    def save(self, action: Action, placed_in: int | None = None) -> None:
        with self._journal.transaction(durable=True):
            self.actions.save(action)
            self._journal.set_fact(_EMPTY_CANCEL, None)
            if placed_in is not None:
                self.note_markets({placed_in}, among=set())

    def markets(self) -> set[int]:
        """Those last known to have a stop order. Other markets need no request to Boros."""
        return set(self._journal.fact(_MARKETS) or ())

    def note_markets(self, having: set[int], *, among: set[int] | None) -> None:
        """`among` are the markets that were looked at: None for all."""
        with self._journal.transaction(durable=True):
            old = self.markets()
            if (new := having | (set() if among is None else old - among)) != old:
                self._journal.set_fact(_MARKETS, sorted(new))

    def note_empty_cancel(self, market_id: int | None, live_ids: list[str]) -> None:
        self._journal.set_fact(_EMPTY_CANCEL, [time.time(), market_id, live_ids])

    def lately_found_nothing(self, market_id: int | None, order_ids: Collection[str]) -> bool:
        """Whether the list that a cancel has just read in vain holds nothing for this one."""
        at, looked_in, live_ids = self._journal.fact(_EMPTY_CANCEL) or (0, None, [])
        if not 0 <= time.time() - at < _EMPTY_CANCEL_SECONDS or looked_in not in (None, market_id):
            return False
        if order_ids:
            return set(order_ids).isdisjoint(live_ids)
        return not (self.markets() if market_id is None else self.markets() & {market_id})
