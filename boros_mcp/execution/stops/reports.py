"""The figures of a stop order's preview."""

from boros_mcp.execution.figures import StopTerms
from boros_mcp.execution.stops.plans import StopPlan
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import Rate
from boros_mcp.venue.api.kinds import kind_of_symbol
from boros_mcp.venue.holdings import Holdings

UNPROTECTED = "The position is not protected by this stop order."


def terms_of(plan: StopPlan, held: Holdings) -> StopTerms:
    market, size, liquidation = plan.market, plan.closed_size, plan.liquidation
    symbol = held.names[market.market_id].symbol
    pnl = None if plan.entry is None else market.value(size, Rate(plan.trigger - plan.entry))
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
