"""What a close may cost: its fee and a small allowance, and beyond those what dailyCost has left.

The allowance is a distance from the mark, so it goes with the size closed. However a position is
cut up, its parts have no more between them than the whole.
"""

from collections.abc import Iterator, Sequence

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.units import POINT, WAD, Cash, Rate, Size, Usd, percent_text
from boros_mcp.risk.breaches import Breach, over
from boros_mcp.risk.commitments import Allowance, Commitment, Usage
from boros_mcp.risk.limits import Limits

# Recorded books of Boros have three levels within 0.13 points of the mark, and its AMMs charge
# 0.1. A close that sweeps a book out to the default slippage averages 0.25 to 0.33.
_ALLOWANCE = 3 * POINT // 10
_SHARE_OF_MARK = 3 * POINT  # Spreads grow with the rate, as Boros's own bounds do.

WAYS_OUT = (
    "Take out less at a time. For a position, give that rate as limitApr, with timeInForce IOC to "
    "take what the book has or with closeType limit to rest, or use emergency_exit"
)
UNFILLED_CLOSE = (
    "See get_orderbook. Close less, take what is there with timeInForce IOC, or rest a limit "
    "close. A rate further from the mark is signed only as far as dailyCost covers it. Beyond "
    "that, its preview can be confirmed for the owner to approve."
)


def allowed_distance(mark: int) -> Rate:
    return Rate(max(_ALLOWANCE, abs(mark) * _SHARE_OF_MARK // WAD))


def allowance(market: MarketState, side: Side, size: Size, fee: Cash) -> Allowance:
    distance = allowed_distance(market.mark)
    cost = Cash(fee + market.value(size, distance))
    return Allowance(cost, Rate(market.mark + side.sign * distance))


def beyond_allowances(limits: Limits, closes: Sequence[Commitment]) -> Usd:
    return Usd(sum(limits.dollars(close.token_id, close.beyond_allowance) for close in closes))


def judge_closes(limits: Limits, usage: Usage, closes: Sequence[Commitment]) -> Iterator[Breach]:
    dear = [close for close in closes if close.beyond_allowance]
    if not (dear and (allowed := dear[0].allowance)):
        return
    always = f"At {percent_text(allowed.rate)} or better, a close needs no budget."
    if unpriced := {close.token_id for close in dear} - limits.prices.keys():
        problem = f"The owner's limits have no price for token {min(unpriced)}."
        yield Breach(limit="prices", message=f"{problem} {always}")
    needed = beyond_allowances(limits, dear)
    for breach in over(limits, "daily_cost", needed, usage.day.cost, dear[0].token_id):
        yield breach.model_copy(update={"message": f"{breach.message} {always}"})
