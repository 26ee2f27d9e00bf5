"""What the index holds. Sizes, rates and cash are raw integers, and lists are oldest first."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import FIndex, MarketAcc, Side, Trade
from boros_mcp.protocol.order_codes import OrderStatus, OrderType
from boros_mcp.protocol.units import WAD, YEAR, Size, ceil_div, trunc_div


class Logged(NamedTuple):
    """An event, and where and when it happened."""

    event: Event
    time: int
    block_hash: str

    @property
    def event_index(self) -> int:
        """The API's `eventIndex`."""
        return self.event.block * 1_000_000 + self.event.log_index

    @property
    def id(self) -> str:
        return f"{self.block_hash}-{self.event.log_index}"


class PublicTrade(NamedTuple):
    """One taker's sweep of the book, or swap with the AMM."""

    at: Logged
    size: Size  # Signed by the taker's side.
    rate: int
    on_book: bool


class Funding(NamedTuple):
    """One settlement of a market. It covers several periods where some were missed."""

    at: Logged
    start: int
    end: int
    floating: int  # Received per unit of long size.
    fee: int  # Paid per unit of size.
    open_interest: int  # One side's.

    @property
    def rate(self) -> int:
        return trunc_div(self.floating * YEAR, self.end - self.start)


class Fill(NamedTuple):
    """A change to one position. `before` and `after` hold its size and its cost basis."""

    at: Logged
    trade: Trade
    fee: int
    pnl: int  # Realised, net of the fee.
    before: Trade
    after: Trade
    order_id: int | None  # Of the resting order, for a maker.
    fundings_before: int  # How often the market had settled.
    time_to_maturity: int


class Liquidation(NamedTuple):
    at: Logged
    liquidator: MarketAcc
    violator: MarketAcc
    liquidator_fill: Fill
    violator_fill: Fill


class Payment(NamedTuple):
    """One settlement of one position."""

    funding: Funding
    position: PositionLog
    size: int
    fixed: int  # What a long pays; negative for a short.
    floating: int
    fee: int
    cumulative: int  # Before fees, as Boros counts it.
    since_open: int


@dataclass
class OrderLog:
    placed: Logged
    acc: MarketAcc
    market_id: int
    order_id: int
    kind: OrderType
    side: Side
    tick: int
    size: int
    status: OrderStatus = OrderStatus.OPEN

    def __post_init__(self) -> None:
        self.updated, self.unfilled = self.placed, self.size

    def end(self, at: Logged, status: OrderStatus) -> None:
        self.updated, self.unfilled, self.status = at, 0, status


Place = tuple[Literal["wallet", "cross_account", "isolated_account", "amm"], int | None]


@dataclass(slots=True)
class Transfer:
    at: Logged
    token_id: int
    amount: int
    source: Place
    target: Place
    status: Literal["pending", "success", "failed"] = "success"


@dataclass(slots=True)
class MarketLog:
    market_id: int
    maturity: int
    tick_step: int
    latest: FIndex | None = None
    open_interest: int = 0
    trades: list[PublicTrade] = field(default_factory=list)
    fundings: list[Funding] = field(default_factory=list)
    liquidations: list[Liquidation] = field(default_factory=list)
    resting: dict[int, OrderLog] = field(default_factory=dict)

    @property
    def time_to_maturity(self) -> int:
        return self.maturity - self.latest.time if self.latest else 0


@dataclass(slots=True, eq=False)
class PositionLog:
    acc: MarketAcc
    market: MarketLog
    fills: list[Fill] = field(default_factory=list)
    realised: int = 0
    settled: int = 0  # Before fees, up to the last call of `new_payments`.
    _since_open: int = 0
    _next_fill: int = 0
    _next_funding: int = 0

    @property
    def held(self) -> Trade:
        return self.fills[-1].after if self.fills else Trade()

    def add(self, at: Logged, trade: Trade, fee: int, order_id: int | None = None) -> Fill:
        before, market = self.held, self.market
        reduces = before.size * trade.size < 0
        closed = min(abs(before.size), abs(trade.size)) if reduces else 0
        # The cost of the closed size, when it was opened and now. They have opposite signs.
        costs = sum(trunc_div(t.cost * closed, abs(t.size)) for t in (before, trade) if closed)
        left = market.time_to_maturity
        pnl = -costs * left // YEAR - fee
        after = Trade(Size(before.size + trade.size), before.cost + trade.cost - costs)
        fill = Fill(at, trade, fee, pnl, before, after, order_id, len(market.fundings), left)
        self.fills.append(fill)
        self.realised += pnl
        market.open_interest += max(after.size, 0) - max(before.size, 0)
        return fill

    def new_payments(self) -> list[Payment]:
        """Those since the last call. They are worked out only for accounts that are asked for."""
        payments, fills, fundings = [], self.fills, self.market.fundings
        for number in range(max(self._next_funding, fills[0].fundings_before), len(fundings)):
            while self._next_fill < len(fills) and fills[self._next_fill].fundings_before <= number:
                if fills[self._next_fill].before.size * fills[self._next_fill].after.size <= 0:
                    self._since_open = 0
                self._next_fill += 1
            size, cost = fills[self._next_fill - 1].after
            if not size:
                continue
            funding = fundings[number]
            fixed = cost * (funding.end - funding.start) // YEAR
            floating, fee = size * funding.floating // WAD, ceil_div(abs(size) * funding.fee, WAD)
            self.settled += floating - fixed
            self._since_open += floating - fixed
            payments.append(
                Payment(funding, self, size, fixed, floating, fee, self.settled, self._since_open)
            )
        self._next_funding = len(fundings)
        return payments


@dataclass(slots=True)
class AccountLog:
    """One sub-account of a wallet."""

    orders: list[OrderLog] = field(default_factory=list)
    positions: dict[tuple[MarketAcc, int], PositionLog] = field(default_factory=dict)
    transfers: list[Transfer] = field(default_factory=list)
    accs: set[MarketAcc] = field(default_factory=set)
    _payments: dict[int | None, list[Payment]] = field(default_factory=dict)

    def payments(self, market_id: int | None = None) -> list[Payment]:
        new = [payment for each in self.positions.values() for payment in each.new_payments()]
        for payment in sorted(new, key=lambda payment: payment.funding.at.event_index):
            for key in (None, payment.position.market.market_id):
                self._payments.setdefault(key, []).append(payment)
        return self._payments.get(market_id, [])
