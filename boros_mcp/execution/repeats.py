"""Holds an earlier outcome against today's account, before it answers a repeated request."""

from collections.abc import Sequence
from dataclasses import replace

from boros_mcp.execution import idempotency
from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.figures import AmmDeposit, AmmWithdrawal, CashMove, Minted
from boros_mcp.execution.legs import Leg
from boros_mcp.execution.outcomes import Outcome
from boros_mcp.execution.position_history import Seen, replayed
from boros_mcp.execution.records import Action
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.state import Position
from boros_mcp.protocol.units import amount_text, time_text
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.chain import Chain


class Repeats:
    def __init__(self, chain: Chain, log: ActionLog, stops: StopReader) -> None:
        self._chain, self._log, self._stops = chain, log, stops

    async def checked(self, earlier: Action, outcome: Outcome, name: str | None) -> Outcome:
        """Raises where the outcome no longer describes the account. `name` is the id's field."""
        outcome = replace(outcome, ran_at=earlier.at)
        if earlier.is_in_doubt or earlier.had_no_effect:
            return outcome
        if earlier.stop:
            if name and (reason := await self._stop_has_ended(earlier)):
                raise _outdated(earlier, name, reason)
            return outcome
        owner = earlier.request.owner
        legs = [leg for leg in earlier.legs if earlier.calls[leg.call].status == "succeeded"]
        state = await if_available(self._chain.snapshot(accs=[leg.acc(owner) for leg in legs]))
        if state is None:
            warn("The account could not be read, and may have changed since that action.")
            return outcome
        held = [state.accounts[leg.acc(owner)].position(leg.market_id) for leg in legs]
        if name and not idempotency.is_retry(self._log, earlier, state.head.time):
            later = [action for action in self._log.since(earlier) if action.status == "succeeded"]
            reason = _undone(earlier, later) or _orders_are_outdated(earlier, legs, held, later)
            if not reason and len(legs) == 1:
                reason = await if_available(self._has_ended(earlier, held[0], state.head.number))
            if reason:
                raise _outdated(earlier, name, reason)
        if not (outcome.after and outcome.after.position_after is not None and held):
            return outcome
        if (now := held[0].size) != outcome.after.position_after:
            warn(f"positionAfter is from that time. The position is now {amount_text(now)} YU.")
        return replace(outcome, position_now=now)

    async def _stop_has_ended(self, earlier: Action) -> str | None:
        assert earlier.stop
        owner = earlier.request.owner
        if not earlier.stop.places or earlier.status != "succeeded":
            return None
        if (live := await if_available(self._stops.active_now(owner))) is None:
            warn("Boros's list could not be read, so that stop order may have ended since.")
        elif earlier.stop.order_ids[0] not in {stop.order_id for stop in live}:
            return "its stop order is no longer live, and protects nothing"
        return None

    async def _has_ended(self, earlier: Action, position: Position, block: int) -> str | None:
        """Whether today's position is another than the one that the action left."""
        leg, then = earlier.legs[0], earlier.after and earlier.after.position_after
        if not (then and position.size and (proof := earlier.calls[leg.call].proof)):
            return None
        market = self._chain.contracts.market_address(leg.market_id)
        events = await self._chain.events([market], [], proof.block + 1, block)
        acc = leg.acc(earlier.request.owner)
        seen = replayed(Seen(proof.block, then, leg.resting), acc, events, block)
        if seen.has_ended and seen.size == position.size and not leg.tif.rests:
            return f"that position has ended, and market {leg.market_id} holds a new one"
        return None


def _orders_are_outdated(
    earlier: Action, legs: Sequence[Leg], held: Sequence[Position], later: Sequence[Action]
) -> str | None:
    """While any of its orders rests, an action still describes the account."""
    pairs = list(zip(legs, held, strict=True))
    if any(order.id in leg.resting for leg, position in pairs for order in position.orders):
        return None
    cancelled = {pair for action in later for call in action.calls for pair in call.cancelled}
    for leg, position in pairs:
        if any((leg.market_id, order_id) in cancelled for order_id in leg.resting):
            return "its order has been cancelled"
        then = earlier.after.position_after if earlier.after and len(legs) == 1 else None
        if then is None and not leg.closing and _is_two_sided(leg, legs):
            continue
        # Where the record has no position, an order is taken to have opened one.
        left = leg.position_after if leg.closing else leg.filled.size if then is None else then
        meant = (left + leg.side.sign * sum(leg.resting.values())) * leg.side.sign
        along = position.size * leg.side.sign
        if (meant > 0 and along <= 0) or (meant == 0 and along < 0):
            return f"the position in market {leg.market_id} is {amount_text(position.size)} YU"
    return None


def _is_two_sided(leg: Leg, legs: Sequence[Leg]) -> bool:
    return any(other.market_id == leg.market_id and other.side is not leg.side for other in legs)


def _undone(earlier: Action, later: Sequence[Action]) -> str | None:
    """Cash and liquidity that later actions have moved back."""
    did, since = earlier.preview.details, [action.preview.details for action in later]
    if isinstance(did, CashMove):
        moves = [d for d in since if isinstance(d, CashMove) and d.market_id == did.market_id]
        if sum(d.amount for d in moves if d.direction != did.direction) >= did.amount:
            return "that cash has been moved back"
    elif isinstance(did, AmmDeposit):
        minted = sum(c.effects.lp_out for c in earlier.calls if isinstance(c.effects, Minted))
        taken = (d for d in since if isinstance(d, AmmWithdrawal) and d.market_id == did.market_id)
        if sum(d.lp_removed for d in taken) >= max(1, minted):
            return "that liquidity has been removed"
    elif isinstance(did, AmmWithdrawal) and any(
        isinstance(d, AmmDeposit) and d.market_id == did.market_id for d in since
    ):
        return "liquidity has been added again"
    return None


def _outdated(earlier: Action, name: str, reason: str) -> InvalidParams:
    again = "use a new clientOrderId" if name == "clientOrderId" else "preview it again"
    return InvalidParams(
        name,
        f"it already ran, as {earlier.request.tool} at {time_text(earlier.at)} (action "
        f"{earlier.id}), and by now {reason}. Nothing new was signed.",
        hint=f"To do the same today, {again}. get_action shows the earlier outcome.",
        actionId=earlier.id,
    )
