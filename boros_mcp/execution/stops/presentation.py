"""Stop orders as the model reads them."""

from boros_mcp.execution.records import Json
from boros_mcp.execution.stops.log import StopAction
from boros_mcp.execution.stops.plans import StopPlan
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import amount_text, rate_number, rounded_text, time_text
from boros_mcp.venue.api.kinds import kind_of_symbol
from boros_mcp.venue.api.stops import Stop
from boros_mcp.venue.holdings import Holdings

UNPROTECTED = "The position is not protected by this stop order."


def plan_data(plan: StopPlan, held: Holdings) -> Json:
    market, size, liquidation = plan.market, plan.closed_size, plan.liquidation
    pnl = None if plan.entry is None else market.value(size, plan.trigger - plan.entry)
    return {
        "orderType": plan.kind.word,
        "marketId": market.market_id,
        "symbol": held.names[market.market_id].symbol,
        "isSpreadMarket": kind_of_symbol(held.names[market.market_id].symbol).is_spread,
        "positionSide": Side.of(size).word,
        "size": amount_text(abs(size)),
        "closesWholePosition": plan.size is None,
        "collateral": held.token_symbols.get(market.token_id),
        "marginMode": "cross" if plan.account.acc.is_cross else "isolated",
        "stopApr": rate_number(plan.trigger),
        "markApr": rate_number(market.mark),
        "entryApr": None if plan.entry is None else rate_number(plan.entry),
        "pnlAtTrigger": None if pnl is None else rounded_text(pnl),
        "liquidationApr": None if liquidation is None else rate_number(liquidation),
        "triggerToLiquidationApr": None
        if liquidation is None
        else rate_number(abs(liquidation - plan.trigger)),
        "note": "It has no price protection: once triggered it fills whole at any rate, or not at "
        "all. pnlAtTrigger is before fees and carry, and shrinks towards maturity. It stays armed "
        "after the agent expires, and ends when the agent is revoked.",
    }


def stop_row(stop: Stop) -> Json:
    """`side` is the one that closes."""
    whole = stop.is_close_position
    return {
        "orderId": stop.order_id,
        "marketId": stop.market_id,
        "orderType": stop.order_type.word,
        "side": stop.side.word,
        "size": "all" if whole else amount_text(stop.placed_size),
        "stopApr": round(stop.stop_apr, 8),
        "status": stop.status.word,
    }


def outcome_data(action: StopAction) -> Json:
    data = {"status": action.status, "actionId": action.id, **action.preview, **action.result}
    if action.status == "succeeded":
        return data
    return data | {"error": action.error or _unknown(action).to_json()}


def _unknown(action: StopAction) -> BorosError:
    return BorosError(
        "OUTCOME_UNKNOWN",
        "The position may not be protected: the order was sent, but Boros does not list it yet."
        if action.places
        else "The cancellation was sent, but Boros does not confirm it yet.",
        hint="Call get_action with this actionId, or make the same call again, which is safe.",
    )


def audit_data(action: StopAction) -> Json:
    request = action.request
    return {
        "asked": {"at": time_text(action.at), "tool": request.tool, "arguments": request.arguments},
        "judged": action.verdict,
        "signed": {"agent": action.agent, "orderIds": action.order_ids},
    }


def summary_data(action: StopAction) -> Json:
    return {
        "actionId": action.id,
        "at": time_text(action.at),
        "tool": action.request.tool,
        "status": action.status,
        "summary": action.line,
    }
