"""Carries a margin account forward through rate moves and settlements."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from boros_mcp.protocol import margin
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.payoff import accrued
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.units import POINT, WAD, Cash, Rate, Size, ceil_div

USUAL_MOVE = Rate(5 * POINT)  # What an account should survive, unless its owner says otherwise.
_SMALLEST_DEPOSIT = 10**12  # One unit of a 6-decimal token.


class Funding(NamedTuple):
    rate: Rate
    fee_rate: Rate
    period: int


class StressedPosition(NamedTuple):
    market: MarketState  # With the account's own margin factors.
    size: Size
    funding: Funding | None  # Where it is unknown, time stands still for this position.
    is_outright: bool = True

    def under(self, scenario: Scenario) -> tuple[Rate, Rate | None]:
        """The move of its mark, and its funding.

        What all venues do together says nothing of the gap between two, so a spread takes both
        against its holder, and never offsets an outright.
        """
        against, move, funding = -Side.of(self.size).sign, scenario.move, scenario.funding
        if self.is_outright:
            return Rate(against * abs(move)) if scenario.adverse else move, funding
        return Rate(against * abs(move)), funding and Rate(against * abs(funding))

    def carry(self, seconds: int) -> Cash | None:
        """What settlements add to equity before their fee, while the mark stays put."""
        if self.funding is None:
            return None
        seconds = min(seconds, self.market.time_to_maturity)
        return accrued(self.size, Rate(self.funding.rate - self.market.mark), seconds)

    @property
    def sensitivity(self) -> Cash:
        """What one point on the mark is worth."""
        return self.market.value(Size(abs(self.size)), POINT)


class Scenario(NamedTuple):
    move: Rate = Rate(0)
    adverse: bool = False  # Each mark moves against its holder, instead of all one way.
    funding: Rate | None = None  # Else each market's current rate.
    seconds: int = 0


class Standing(NamedTuple):
    equity: Cash
    margin: Cash

    @property
    def health(self) -> int | None:
        return self.equity * WAD // self.margin if self.margin else None

    def shortfall(self, target: int) -> Cash:
        return Cash(ceil_div(target * self.margin, WAD) - self.equity)


@dataclass(frozen=True)
class Projection:
    cash: Cash
    positions: Sequence[StressedPosition]
    now: int

    def after(self, scenario: Scenario) -> Standing:
        """Marks move at once. Funding is paid, and time to maturity falls, once a period."""
        equity, required = int(self.cash), 0
        for held in self.positions:
            market, size, funding, _ = held
            move, assumed = held.under(scenario)
            elapsed = 0
            if funding and scenario.seconds:
                periods = (self.now + scenario.seconds - market.settled_at) // funding.period
                elapsed = min(max(periods, 0) * funding.period, market.time_to_maturity)
                equity += accrued(size, funding.rate if assumed is None else assumed, elapsed)
                equity -= accrued(Size(abs(size)), funding.fee_rate, elapsed)
            moved = replace(
                market, mark=Rate(market.mark + move), settled_at=market.settled_at + elapsed
            )
            equity += moved.value(size, moved.mark)
            required += margin.maintenance_margin(moved, size)
        return Standing(Cash(equity), Cash(required))

    def path(self, scenario: Scenario) -> list[Standing]:
        """The moments of the scenario at which the account can be at its worst."""
        return [self.after(scenario._replace(seconds=s)) for s in self._turns(scenario.seconds)]

    def top_up(self, scenario: Scenario, target: int) -> Cash:
        """The cash that keeps health at `target` all through the scenario."""
        return Cash(max(0, *(standing.shortfall(target) for standing in self.path(scenario))))

    def size_cut(self, scenario: Scenario, target: int) -> int | None:
        """The share of every position to close at the mark instead. None if all is not enough."""
        if not (shortfall := self.top_up(scenario, target)):
            return 0
        fees = sum(e.market.fee(e.size, e.market.config.taker_fee) for e in self.positions)
        if (if_closed := self.after(Scenario()).equity - fees) < 0:
            return None
        return ceil_div(shortfall * WAD, shortfall + if_closed)

    def seconds_to_liquidation(self, scenario: Scenario) -> int | None:
        """None if the account lasts until its last maturity."""

        def is_liquidated(seconds: int) -> bool:
            standing = self.after(scenario._replace(seconds=seconds))
            return standing.margin > 0 and standing.equity < standing.margin

        safe = 0
        for turn in self._turns(max(e.market.maturity for e in self.positions) - self.now):
            if is_liquidated(turn):
                return safe + bisect_left(range(safe, turn), True, key=is_liquidated)
            safe = turn
        return None

    def _turns(self, horizon: int) -> list[int]:
        """Equity and margin are straight lines in time, but for these points."""
        turns = {0, max(horizon, 0)}
        for market, _, funding, _ in self.positions:
            for left in (market.config.shortest_horizon, market.config.last_stretch, 0):
                turn = market.maturity - left - self.now
                turns |= {turn - 1, turn, turn + (funding.period if funding else 0)}
        return sorted(turn for turn in turns if 0 <= turn <= max(horizon, 0))


def depositable(amount: int) -> Cash:
    """Rounded up, to an amount that any collateral can be deposited in."""
    return Cash(ceil_div(amount, _SMALLEST_DEPOSIT) * _SMALLEST_DEPOSIT)


def liquidation_penalty(market: MarketState, size: Size, health: int) -> Cash:
    """What a full liquidation costs the holder. Boros's fee on it falls on the liquidator."""
    factor = market.config.penalty(health)
    return Cash(margin.maintenance_margin(market, size) * max(factor, 0) // WAD)


def collateral_to_survive(market: MarketState, size: Size, rate: Rate, move: Rate) -> Cash:
    """What it takes to open `size` at `rate` and outlast an adverse `move` of the mark."""
    impact = market.value(size, Rate(rate - market.mark))
    at_entry = margin.initial_margin(market, size) + max(0, impact)
    alone = Projection(Cash(-market.value(size, rate)), [StressedPosition(market, size, None)], 0)
    return Cash(max(at_entry, alone.top_up(Scenario(move, adverse=True), WAD)))
