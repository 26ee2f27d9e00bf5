"""The most that the agent's own actions can cost in 24 hours, apart from market moves."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from boros_mcp.portfolio.picture import Picture
from boros_mcp.portfolio.worst_case import largest_sizes
from boros_mcp.protocol.abi import AMM
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import ZERO_ADDRESS
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.units import WAD, YEAR, Rate, Size, Usd, ceil_div, usd_text
from boros_mcp.risk.close_cost import allowed_distance
from boros_mcp.risk.limits import Limits
from boros_mcp.risk.markets import allows
from boros_mcp.venue.venue import Venue

AUTOMATIC_GAS = Usd(10 * WAD)  # What top-ups behind the ways out may take, beside `dailyGas`.


class MarketTerms(NamedTuple):
    market: MarketState
    amm_distance: Rate | None  # From the mark to the far end of its AMM's range, with its fee.

    @property
    def close_rate(self) -> Rate:
        config = self.market.config
        # A liquidity removal pays to take over its share of the pool, and again to close it.
        takeover = 0 if self.amm_distance is None else config.otc_fee
        fee = max(config.taker_fee, config.otc_fee) + takeover
        return Rate(fee + allowed_distance(self.market.mark))

    @property
    def stop_rate(self) -> Rate:
        """The contracts hold a fill on the book near the mark, but an AMM's only to its range."""
        config = self.market.config
        distance = max(self.market.max_deviation, self.amm_distance or 0)
        return Rate(max(config.taker_fee, config.otc_fee) + distance)

    def cost(self, notional: int, rate: Rate) -> int:
        return ceil_div(notional * rate * self.market.time_to_maturity, WAD * YEAR)


class CostTerms(NamedTuple):
    markets: Sequence[MarketTerms]
    held: Mapping[int, Size]  # By token, in the worst case.


class WorstDailyCost(NamedTuple):
    budget: Usd  # Opening, AMM deposits and entrance fees, and closes beyond their allowance.
    closes: Usd  # Their fees and allowances.
    stops: Usd  # How much more it is if stop orders do the closing.
    gas: Usd

    @property
    def total(self) -> Usd:
        return Usd(sum(self))


def worst_daily_cost(limits: Limits, terms: CostTerms) -> WorstDailyCost:
    """All that can be closed in a day, closed in the dearest market, in whole dollars.

    Exposure counts the larger side of a market, yet its bids and its asks can fill in turn. So
    twice the exposure can be closed, and also all that the day opens.
    """
    held = sum(limits.dollars(token_id, size) for token_id, size in terms.held.items())
    closable = 2 * max(limits.max_exposure, held) + limits.daily_notional
    markets = [each for each in terms.markets if allows(limits.markets, each.market.market_id)]
    closes = max((each.cost(closable, each.close_rate) for each in markets), default=0)
    stops = max((each.cost(closable, each.stop_rate) for each in markets), default=0)
    parts = limits.daily_cost, closes, max(0, stops - closes), limits.daily_gas + AUTOMATIC_GAS
    return WorstDailyCost(*(Usd(ceil_div(part, WAD) * WAD) for part in parts))


def worst_cost_sentence(limits: Limits, terms: CostTerms | None) -> str:
    if terms is None:
        return (
            "The most that these limits can cost in a day is unknown: the markets cannot be read."
        )
    worst = worst_daily_cost(limits, terms)
    return (
        "At these limits and in today's markets, your assistant's own actions can cost at most "
        f"{usd_text(worst.total)} in 24 hours, apart from market moves, and never more than you "
        "have on Boros. That is if stop orders all fill at the worst rate that Boros allows. "
        f"Without stop orders it is {usd_text(worst.total - worst.stops)}."
    )


async def read_cost_terms(venue: Venue, owner: str | None) -> CostTerms | None:
    """From the chain alone, so that the API cannot make the number look smaller."""
    try:
        reader = venue.holdings
        held = await reader.read(owner or ZERO_ADDRESS)
        live = [i for i, market in reader.markets.items() if market.maturity > held.head.time]
        addresses = {i: reader.pools[i].root for i in live if i in reader.pools}
        views = ("readState", "impliedRate", "feeRate")
        pools = [[AMM.call(address, view) for view in views] for address in addresses.values()]
        state, (_, reads) = await asyncio.gather(
            venue.chain.snapshot(live), venue.chain.simulate(pools)
        )
    except BorosError:
        return None
    distances = {}
    for market_id, read in zip(addresses, reads, strict=True):
        if isinstance(read, list):  # An AMM that has stopped trading has no rate.
            pool, rate, fee = read
            ends = (pool[end] * (1 if rate > 0 else -1) for end in ("minAbsRate", "maxAbsRate"))
            distances[market_id] = fee + max(abs(e - state.markets[market_id].mark) for e in ends)
    return CostTerms(
        [MarketTerms(m, distances.get(i)) for i, m in state.markets.items()],
        largest_sizes(Picture(held)),
    )
