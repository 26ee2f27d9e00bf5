"""The next step of a close that the runner makes itself, in a market that may be fast or thin."""

from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.execution.steps.order import Order
from boros_mcp.portfolio.rule import Rule
from boros_mcp.protocol.ids import MarketAcc, Side, TimeInForce
from boros_mcp.protocol.units import Rate, Size
from boros_mcp.risk.close_cost import allowed_distance
from boros_mcp.risk.limits import DEFAULT_SLIPPAGE
from boros_mcp.rules.kind import ANY_REFUSAL, Do
from boros_mcp.rules.view import View

_MOST_DOUBLINGS = 4


def closing(
    rule: Rule,
    view: View,
    acc: MarketAcc,
    market_id: int,
    side: Side,
    size: Size,
    *,
    all_or_none: bool = False,
) -> Do:
    """It never rests, so it cannot open the other side later. Each miss widens its bound."""
    position = view.picture.position(acc, market_id)
    mark, orders = view.market(market_id).mark, position.orders
    cause = rule.error.code if rule.error else None
    # Those on its side would open a position behind it, and Boros lets it trade with no other.
    resting = sum(order.size for order in orders if order.side is side)
    crowds = size + resting > position.closable(side)
    if ids := tuple(o.id for o in orders if (crowds if o.side is side else cause == "SELF_TRADE")):
        cancel = Cancel(market_id, ids, cross=acc.is_cross)
        return Do([cancel], "make room", way_out=True, tolerates=ANY_REFUSAL)
    is_over_budget = cause == "LIMIT_EXCEEDED"  # What is near the mark can be taken for free.
    # The chain itself keeps a fill-or-kill of the whole position from reversing it.
    is_first = not (rule.failures or rule.filled(market_id, side).size)
    order = Order(
        market_id,
        side,
        size,
        TimeInForce.FOK if is_first or all_or_none else TimeInForce.IOC,
        cross=acc.is_cross,
        limit_rate=Rate(mark + side.sign * allowed_distance(mark)) if is_over_budget else None,
        slippage=Rate(DEFAULT_SLIPPAGE * 2 ** min(max(0, rule.failures - 1), _MOST_DOUBLINGS)),
        closing=True,
        at_market=True,
    )
    return Do([order], "close", way_out=True, tolerates=ANY_REFUSAL)
