"""The journal's record of stop orders placed and cancelled. They have no nonce and no receipt."""

import time
from collections.abc import Collection

from pydantic import BaseModel

from boros_mcp.execution.figures import StopListed, StopsCancelled, StopsNotLive, StopTerms
from boros_mcp.execution.outcomes import Status
from boros_mcp.execution.records import Json, Request
from boros_mcp.protocol.errors import Problem
from boros_mcp.risk.checks import Judgement
from boros_mcp.store.journal import Journal

_MARKETS = "marketsWithStops"
_EMPTY_CANCEL = "lastEmptyStopCancel"
_EMPTY_CANCEL_SECONDS = 60


class StopAction(BaseModel):
    id: str
    at: int  # Chain time.
    agent: str
    request: Request
    preview_id: str | None
    line: str
    preview: StopTerms | StopsNotLive | None
    verdict: Judgement
    order_ids: list[str]
    bodies: list[Json]  # As sent to Boros, with the agent's signatures.
    tick_step: int = 0
    acknowledged: list[str] = []  # The ids whose cancellation Boros has accepted.
    status: Status = "unknown"
    result: StopListed | StopsCancelled | None = None
    error: Problem | None = None

    @property
    def places(self) -> bool:
        return "placeMsg" in self.bodies[0]


class StopLog:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def save(self, action: StopAction) -> None:
        placed = action.order_ids[0] if action.places else None
        row = (action.id, action.preview_id, action.request.fingerprint, placed)
        with self._journal.transaction(durable=True) as db:
            db.execute(
                "INSERT INTO stop_records VALUES (NULL, ?, ?, ?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE "
                "SET preview_id = excluded.preview_id, record = excluded.record",
                (*row, action.model_dump_json()),
            )
            self._journal.set_fact(_EMPTY_CANCEL, None)

    def action(self, action_id: str) -> StopAction | None:
        return self._latest("id", action_id)

    def of_preview(self, preview_id: str) -> StopAction | None:
        return self._latest("preview_id", preview_id)

    def with_fingerprint(self, fingerprint: str) -> StopAction | None:
        return self._latest("fingerprint", fingerprint)

    def placing(self, order_id: str) -> StopAction | None:
        return self._latest("order_id", order_id)

    def recent(self, limit: int) -> list[StopAction]:
        return self._select("true ORDER BY number DESC LIMIT ?", limit)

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

    def _latest(self, column: str, value: str) -> StopAction | None:
        return next(iter(self._select(f"{column} = ? ORDER BY number DESC LIMIT 1", value)), None)

    def _select(self, condition: str, value: str | int) -> list[StopAction]:
        query = f"SELECT record FROM stop_records WHERE {condition}"
        return self._journal.read(StopAction.model_validate_json, query, value)
