"""Which fills were liquidations, and what each cost.

Boros lists one as a plain fill without a fee. Its penalty lies in the rate, which is off the mark.
"""

from collections import defaultdict
from collections.abc import Iterable

from boros_mcp.protocol.ids import to_hex
from boros_mcp.protocol.payoff import accrued
from boros_mcp.protocol.units import Cash, Rate, Size, ceil_div, to_wad
from boros_mcp.venue.api.activity import liquidations
from boros_mcp.venue.api.indexer import Fill
from boros_mcp.venue.api.records import ROWS_PER_UNIT
from boros_mcp.venue.venue import Venue


def _may_be_forced(fill: Fill) -> bool:
    reduces = fill.prev_position_s * fill.side.sign < 0
    return reduces and not (fill.fee or fill.is_limit_order_trade)


async def penalties(venue: Venue, fills: Iterable[Fill]) -> dict[str, Cash]:
    """By the id of each fill that was a liquidation. Most lists have none, and cost nothing."""
    suspects, found = defaultdict[int, list[Fill]](list), {}
    for fill in filter(_may_be_forced, fills):
        suspects[fill.market_id].append(fill)
    for market_id, rows in suspects.items():
        window = market_id, min(f.timestamp for f in rows), max(f.timestamp for f in rows)
        listed = await liquidations(venue.api, *window, ROWS_PER_UNIT)
        if len(listed) >= ROWS_PER_UNIT:
            listed = await liquidations(venue.api, *window, None)
        marks = {(e.tx_hash.lower(), e.violator.market_acc.lower()): e.rate for e in listed}
        market = await venue.directory.market(market_id)
        for fill in rows:
            if (mark := marks.get((fill.tx_hash.lower(), to_hex(fill.market_acc)))) is not None:
                # The contract counts from the last settlement.
                left = ceil_div(market.maturity - fill.timestamp, market.period) * market.period
                off = Rate((to_wad(fill.trade_rate) - to_wad(mark)) * fill.side.sign)
                found[fill.id] = Cash(max(0, accrued(Size(fill.trade_size), off, left)))
    return found
