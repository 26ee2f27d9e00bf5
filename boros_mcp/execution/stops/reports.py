"""The figures of a stop order's preview, and its outcome, audit and summary."""

from boros_mcp.execution.figures import StopTerms
from boros_mcp.execution.outcomes import ActionSummary, Audit, Outcome
from boros_mcp.execution.stops.log import StopAction
from boros_mcp.execution.stops.plans import StopPlan
from boros_mcp.protocol.errors import Problem
from boros_mcp.protocol.ids import Side
from boros_mcp.venue.api.kinds import kind_of_symbol
from boros_mcp.venue.holdings import Holdings

UNPROTECTED = "The position is not protected by this stop order."


def terms_of(plan: StopPlan, held: Holdings) -> StopTerms:
    market, size, liquidation = plan.market, plan.closed_size, plan.liquidation
    symbol = held.names[market.market_id].symbol
    pnl = None if plan.entry is None else market.value(size, plan.trigger - plan.entry)
    return StopTerms(
        order_type=plan.kind,
        market_id=market.market_id,
        symbol=symbol,
        is_spread_market=kind_of_symbol(symbol).is_spread,
        position_side=Side.of(size),
        size=abs(size),
        closes_whole_position=plan.size is None,
        collateral=held.token_symbols.get(market.token_id),
        margin_mode="cross" if plan.account.acc.is_cross else "isolated",
        stop_apr=plan.trigger,
        mark_apr=market.mark,
        entry_apr=plan.entry,
        pnl_at_trigger=pnl,
        liquidation_apr=liquidation,
        trigger_to_liquidation_apr=None if liquidation is None else abs(liquidation - plan.trigger),
    )


def outcome_of(action: StopAction) -> Outcome:
    error = None if action.status == "succeeded" else action.error or _unknown(action)
    effects = (action.result,) if action.result else ()
    return Outcome(action.status, action.id, error, action.preview, effects)


def _unknown(action: StopAction) -> Problem:
    return Problem(
        "OUTCOME_UNKNOWN",
        "The position may not be protected: the order was sent, but Boros does not list it yet."
        if action.places
        else "The cancellation was sent, but Boros does not confirm it yet.",
        hint="Call get_action with this actionId, or make the same call again, which is safe.",
    )


def audit_of(action: StopAction) -> Audit:
    request, ids = action.request, tuple(action.order_ids)
    return Audit(action.at, request.tool, request.arguments, action.verdict, action.agent, ids)


def summary_of(action: StopAction) -> ActionSummary:
    return ActionSummary(action.id, action.at, action.request.tool, action.status, action.line)
