"""The parts of the picture that only the journal can give without another request."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from pydantic import TypeAdapter

from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.gas_reserve import KnownBalance
from boros_mcp.execution.known_stops import KnownStops
from boros_mcp.execution.records import Action
from boros_mcp.execution.steps.cash import Transfer
from boros_mcp.execution.steps.step import Step
from boros_mcp.portfolio.picture import KnownStop, Picture, Unlanded, UnlandedOrder
from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.units import Cash, Usd
from boros_mcp.store.journal import Journal, JournalUnavailable
from boros_mcp.venue.holdings import Holdings

_OUTLYING = "marketsBeyondCross"
_IDS = TypeAdapter(list[int])


class LastKnown:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._log = journal, ActionLog(journal)

    def stops(self, owner: str) -> tuple[KnownStop, ...] | None:
        if (live := KnownStops(self._journal).live(owner)) is None:
            return None
        return tuple(stop.as_known() for stop in live)

    def gas(self, owner: str) -> Usd | None:
        return KnownBalance(self._journal, owner).usd

    def may_land(self, owner: str) -> list[Action]:
        """Ask before the chain is read, so that one that lands meanwhile is not missed."""
        actions = self._log.in_stage("open")
        return [each for each in actions if each.can_still_land and each.request.owner == owner]

    def markets(self, may_land: list[Action]) -> list[int]:
        """Those to read for a picture, with the ones that a new process would be slow to find."""
        outlying = self._journal.checked_fact(_OUTLYING, _IDS.validate_python) or ()
        return [*outlying, *(market_id for action in may_land for market_id in action.markets)]

    def note_markets(self, held: Holdings) -> None:
        outlying = sorted({*held.amms, *(a.market_id for a in held.accounts if not a.is_cross)})
        if outlying != (self._journal.fact(_OUTLYING) or []):
            with suppress(JournalUnavailable):
                self._journal.set_fact(_OUTLYING, outlying)

    def picture(
        self,
        owner: str,
        held: Holdings,
        may_land: Sequence[Action] = (),
        agent_expiry: int | None = None,
    ) -> Picture:
        """`held` must have the markets of the actions that may land."""
        unlanded = tuple(_unlanded(action, held) for action in may_land)
        return Picture(held, self.stops(owner), self.gas(owner), agent_expiry, unlanded)


def _unlanded(action: Action, held: Holdings) -> Unlanded:
    owner, calls = action.request.owner, action.calls
    pending = {call.step for call in action.asked_calls if call.status != "succeeded"}
    orders = [
        UnlandedOrder(
            leg.acc(owner),
            leg.market_id,
            leg.side,
            *order,
        )
        for leg in action.legs
        if calls[leg.call].status != "succeeded"
        # A close that goes on to leave the market reverts unless it ends flat.
        and not (leg.closing and sum(call.step == calls[leg.call].step for call in calls) > 1)
        for order in leg.orders
    ]
    outflows = defaultdict[MarketAcc, Cash](lambda: Cash(0))
    for index, stored in enumerate(action.request.steps):
        if index in pending and stored["kind"] == Transfer.kind:
            step = Step.from_json(stored)
            assert isinstance(step, Transfer)
            source, _ = step.ends(owner, held.markets[step.market_id].token_id)
            outflows[source] = Cash(outflows[source] + abs(step.amount))
    of_orders = sum(spend.notional for leg in action.legs for spend in leg.reserved)
    return Unlanded(action.id, orders, outflows, Usd(action.reserved.notional - of_orders))
