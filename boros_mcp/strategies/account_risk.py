"""How near each margin account is to liquidation, and what would put that right."""

from collections.abc import Awaitable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from boros_mcp.portfolio.picture import Picture
from boros_mcp.portfolio.positions import Portfolio, priced
from boros_mcp.protocol import margin
from boros_mcp.protocol.state import AccountState
from boros_mcp.protocol.ticks import tick_to_rate
from boros_mcp.protocol.units import WAD, Cash, Rate, rate_of
from boros_mcp.strategies import stress
from boros_mcp.strategies.markets import reported
from boros_mcp.strategies.stress import Funding, Projection, Scenario, StressedPosition
from boros_mcp.venue.api.directory import LIVE_SECONDS, Listing
from boros_mcp.venue.api.kinds import Outright, Unknown, kind_of_symbol
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.holdings import Holdings
from boros_mcp.venue.venue import Venue


class Liquidation(NamedTuple):
    """Where one mark liquidates the account, while the others stay put."""

    liquidation_apr: Rate
    other_liquidation_apr: Rate | None
    distance_points: int
    distance_in_daily_ranges: float | None
    liquidation_penalty: Cash


class PositionRisk(NamedTuple):
    held: StressedPosition
    symbol: str | None
    is_spread_market: bool | None
    liquidation: Liquidation | None


@dataclass(frozen=True)
class AccountRisk:
    state: AccountState
    collateral: str
    positions: Sequence[PositionRisk]
    projection: Projection
    scenario: Scenario
    target: int  # The health to keep.

    @property
    def top_up_now(self) -> Cash:
        return stress.depositable(self.projection.top_up(Scenario(), self.target))

    @cached_property
    def top_up(self) -> Cash:
        return stress.depositable(self.projection.top_up(self.scenario, self.target))

    @cached_property
    def lowest_health(self) -> int:
        return min(s.health for s in self.projection.path(self.scenario) if s.health is not None)


class StressTest(NamedTuple):
    accounts: Sequence[AccountRisk]  # The weakest first.
    portfolio: Portfolio


async def stress_test(
    venue: Venue, reading: Awaitable[Picture], scenario: Scenario, target: int
) -> StressTest:
    now = await priced(venue, reading)
    held = now.held
    # The chain alone gives health and liquidation rates, so the API may fail.
    listings = await if_available(venue.directory.by_ids(held.markets, LIVE_SECONDS)) or {}
    accounts = []
    for acc, state in held.accounts.items():
        if positions := list(_positions(state, held, listings)):
            symbol = held.token_name(acc.token_id)
            projection = Projection(state.cash, [each.held for each in positions], held.head.time)
            accounts.append(AccountRisk(state, symbol, positions, projection, scenario, target))
    accounts.sort(key=lambda account: account.state.health or 0)
    return StressTest(accounts, now)


def _positions(
    account: AccountState, holdings: Holdings, listings: Mapping[int, Listing]
) -> Iterator[PositionRisk]:
    for market_id, position in account.positions.items():
        if not position.maintenance_margin:
            continue
        listing, name, funding = listings.get(market_id), holdings.names.get(market_id), None
        kind = listing.kind if listing else kind_of_symbol(name.symbol) if name else Unknown()
        if listing and (rate := rate_of(listing.floating_apr)) is not None:
            funding = Funding(rate, listing.settle_fee_rate, listing.period)
        market = margin.as_charged(holdings.markets[market_id], position)
        held = StressedPosition(market, position.size, funding, isinstance(kind, Outright))
        liquidation = _liquidation(account, held, listing)
        yield PositionRisk(held, name.symbol if name else None, kind.is_spread, liquidation)


def _liquidation(
    account: AccountState, held: StressedPosition, listing: Listing | None
) -> Liquidation | None:
    market = held.market
    roots = margin.liquidation_rates(account, market).in_reach(market.mark)
    if (nearest := roots.nearest(market.mark)) is None:
        return None
    health = min(account.health or 0, WAD)
    distance = abs(nearest - market.mark) if health == WAD else 0
    daily_range = (listing and rate_of(reported(listing).daily_volatility)) or 0
    in_ranges = distance / daily_range if daily_range >= tick_to_rate(1, market.tick_step) else None
    at_liquidation = replace(market, mark=nearest) if distance else market
    other = next((root for root in roots if root not in (None, nearest)), None)
    penalty = stress.liquidation_penalty(at_liquidation, held.size, health)
    return Liquidation(nearest, other, distance * 100, in_ranges, penalty)
