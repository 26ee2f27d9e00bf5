"""Markets and margin accounts as the chain reports them, with the contracts' arithmetic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.contracts import Contracts
from boros_mcp.protocol.ids import MarketAcc, MarketStatus, Side, order_side
from boros_mcp.protocol.payoff import accrued
from boros_mcp.protocol.ticks import MAX_TICK, MIN_TICK, tick_to_rate
from boros_mcp.protocol.units import WAD, YEAR, Cash, Rate, Size, ceil_div, trunc_div

_BASIS = 10_000


class Level(NamedTuple):
    rate: Rate
    size: Size


class RateBand(NamedTuple):
    """A bound on limit rates, in basis points: of the mark, or beside it if below the floor."""

    slope: int
    offset: int


class MarketConfig(NamedTuple):
    """What we use of getMarketConfig(). Factors are scaled by 10**18."""

    status: MarketStatus
    taker_fee: Rate
    otc_fee: Rate
    initial_factor: int
    maintenance_factor: int
    shortest_horizon: int  # Margin is charged for at least this many seconds.
    deviation_bps: int
    upper: RateBand
    lower: RateBand
    penalty_base: int
    penalty_slope: int
    closing_bps: int = 0  # Bounds the rate of a close by an account under its initial margin.

    @classmethod
    def from_read(cls, read: Mapping[str, Any]) -> Self:
        return cls(
            status=MarketStatus(read["status"]),
            taker_fee=read["takerFee"],
            otc_fee=read["otcFee"],
            initial_factor=read["kIM"],
            maintenance_factor=read["kMM"],
            shortest_horizon=read["tThresh"],
            deviation_bps=read["maxRateDeviationFactorBase1e4"],
            upper=RateBand(read["loUpperSlopeBase1e4"], read["loUpperConstBase1e4"]),
            lower=RateBand(read["loLowerSlopeBase1e4"], read["loLowerConstBase1e4"]),
            penalty_base=read["liqSettings"]["base"],
            penalty_slope=read["liqSettings"]["slope"],
            closing_bps=read["closingOrderBoundBase1e4"],
        )

    @property
    def last_stretch(self) -> int:
        """The seconds before maturity in which a position on the mark's side needs less margin."""
        return ceil_div(self.shortest_horizon * self.maintenance_factor, WAD)

    def penalty(self, health: int) -> int:
        """The share of the freed maintenance margin that a liquidation costs."""
        return min(self.penalty_base + self.penalty_slope * (WAD - health) // WAD, health)


@dataclass(frozen=True, slots=True)
class MarketState:
    market_id: int
    token_id: int
    isolated_only: bool
    maturity: int
    tick_step: int
    rate_floor: Rate
    settled_at: int
    config: MarketConfig
    mark: Rate
    bids: tuple[Level, ...]  # Best first, without the AMM, as deep as was asked for.
    asks: tuple[Level, ...]

    @staticmethod
    @lru_cache(maxsize=512)
    def reads(contracts: Contracts, market_id: int, depth: int = 1) -> tuple[Call, ...]:
        return (
            contracts.market(market_id, "descriptor"),
            contracts.market(market_id, "getMarketConfig"),
            contracts.market(market_id, "getMarkRateView"),
            contracts.market(market_id, "getNextNTicks", Side.LONG, MIN_TICK, depth),
            contracts.market(market_id, "getNextNTicks", Side.SHORT, MAX_TICK, depth),
        )

    @classmethod
    def from_reads(cls, results: Sequence[Any]) -> Self:
        descriptor, config, mark, *book = results
        isolated_only, token_id, market_id, maturity, step, floor_tick, settled_at = descriptor
        bids, asks = (
            tuple(Level(tick_to_rate(tick, step), size) for tick, size in zip(*side, strict=True))
            for side in book
        )
        terms = (market_id, token_id, isolated_only, maturity, step, tick_to_rate(floor_tick, step))
        return cls(*terms, settled_at, MarketConfig.from_read(config), mark, bids, asks)

    @property
    def status(self) -> MarketStatus:
        return self.config.status

    @property
    def time_to_maturity(self) -> int:
        """Counted from the last settlement, not from the clock."""
        return max(0, self.maturity - self.settled_at)

    def value(self, size: Size, rate: Rate) -> Cash:
        """What `size` at `rate` comes to by maturity, in cash."""
        return accrued(size, rate, self.time_to_maturity)

    def fee(self, size: Size, fee_rate: Rate) -> Cash:
        return Cash(ceil_div(abs(size) * fee_rate * self.time_to_maturity, WAD * YEAR))

    def initial_margin(self, size: Size, rate: Rate) -> Cash:
        """For a position or an order on its own."""
        return self.margin(self.weight(size, rate), self.config.initial_factor)

    def weight(self, size: Size, rate: Rate) -> int:
        return abs(size) * max(abs(rate), self.rate_floor) // WAD

    def margin(self, weight: int, factor: int) -> Cash:
        horizon = max(self.time_to_maturity, self.config.shortest_horizon)
        return Cash(ceil_div(weight * factor * horizon, WAD * YEAR))

    def rate_bound(self, side: Side) -> Rate:
        """The worst rate that the unfilled part of an order may have."""
        sign = -1 if self.mark < 0 else 1
        band = self.config.upper if side.sign == sign else self.config.lower
        mark = abs(self.mark)
        if mark >= self.rate_floor:
            return Rate(sign * trunc_div(mark * band.slope, _BASIS))
        return Rate(sign * (mark + band.offset * WAD // _BASIS))

    @property
    def max_deviation(self) -> Rate:
        """How far from the mark a fill on the book may lie."""
        return Rate(max(abs(self.mark), self.rate_floor) * self.config.deviation_bps // _BASIS)

    @property
    def closing_distance(self) -> Rate:
        """How far from the mark the limit of a close may lie, if it is to need no free margin."""
        return Rate(max(abs(self.mark), self.rate_floor) * self.config.closing_bps // _BASIS)


class OpenOrder(NamedTuple):
    id: int
    size: Size
    rate: Rate

    @property
    def side(self) -> Side:
        return order_side(self.id)


@dataclass(frozen=True, slots=True)
class Position:
    """One entered market of a margin account. Its signed size may be zero."""

    market_id: int
    size: Size = Size(0)
    value: Cash = Cash(0)
    liquidation_rate: Rate = Rate(0)  # The Explorer's estimate; 0 where it found none.
    initial_margin: Cash = Cash(0)
    maintenance_margin: Cash = Cash(0)
    orders: tuple[OpenOrder, ...] = ()

    def closable(self, side: Side) -> Size:
        """How much of it an order on `side` can close."""
        return Size(max(0, -side.sign * self.size))


@dataclass(frozen=True, slots=True)
class AccountState:
    acc: MarketAcc
    cash: Cash  # Not a balance: a long pays its whole fixed leg up front.
    positions: Mapping[int, Position]
    free_margin: Cash

    @classmethod
    def from_user_info(cls, acc: MarketAcc, info: Mapping[str, Any]) -> Self:
        positions = {
            row["marketId"]: Position(
                row["marketId"],
                row["signedSize"],
                row["positionValue"],
                row["liquidationApr"],
                row["initialMargin"],
                row["maintMargin"],
                tuple(OpenOrder(o["id"], o["size"], o["rate"]) for o in row["orders"]),
            )
            for row in info["positions"]
        }
        return cls(acc, info["totalCash"], positions, info["availableInitialMargin"])

    def position(self, market_id: int) -> Position:
        return self.positions.get(market_id) or Position(market_id)

    @property
    def equity(self) -> Cash:
        return Cash(self.cash + sum(position.value for position in self.positions.values()))

    @property
    def initial_margin(self) -> Cash:
        return Cash(sum(position.initial_margin for position in self.positions.values()))

    @property
    def maintenance_margin(self) -> Cash:
        return Cash(sum(position.maintenance_margin for position in self.positions.values()))

    @property
    def health(self) -> int | None:
        """Equity over maintenance margin: liquidation below 1, and None with no position."""
        required = self.maintenance_margin
        return self.equity * WAD // required if required else None
