"""All that the rules decide on."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

from boros_mcp.portfolio.picture import Picture
from boros_mcp.portfolio.rule import OwnOrder, Rule
from boros_mcp.protocol.errors import MarketNotFound
from boros_mcp.protocol.ids import CROSS, MarketAcc
from boros_mcp.protocol.state import Level, MarketState, Position
from boros_mcp.protocol.units import Cash, Rate, Size, Usd
from boros_mcp.risk.commitments import Spend, Usage
from boros_mcp.risk.limits import Limits
from boros_mcp.strategies.markets import Market

BOOK_LEVELS = 20


@dataclass(frozen=True)
class Wants:
    """Market ids. One that is named anywhere gets its mark, its best bid and its best ask."""

    markets: Collection[int] = ()
    books: Collection[int] = ()  # BOOK_LEVELS deep.
    amms: Collection[int] = ()
    funding: Collection[int] = ()
    successors: Collection[int] = ()  # Their list costs compute units, so only when it is needed.
    budgets: Collection[int] = ()  # Where it sizes its steps to what the owner's limits leave.

    @property
    def all(self) -> set[int]:
        return {*self.markets, *self.books, *self.amms, *self.funding, *self.budgets}

    @classmethod
    def union(cls, each: Iterable[Wants]) -> Wants:
        parts = zip(*(vars(one).values() for one in each), strict=True)
        return cls(*(frozenset().union(*part) for part in parts))


class Amm(NamedTuple):
    rate: Rate | None  # None once it has stopped trading.
    fee_rate: Rate  # A taker pays it, and the market's OTC fee.
    float_size: Size  # Trading a share of this moves its rate by about as large a share.
    room: Cash  # For deposits, so 0 if it takes none.


class Budgets(NamedTuple):
    """Unverified, so good for sizing a step. The engine judges it all the same."""

    limits: Limits
    usage: Usage
    weekly_units: int  # Of Boros's compute units, those that routine work may use.

    @property
    def left(self) -> Spend:
        """Of the 24 hours."""
        used = zip(Spend._fields, self.usage.day, strict=True)
        return Spend(*(Usd(max(0, getattr(self.limits, f"daily_{n}") - x)) for n, x in used))


_UNREAD = Budgets(Limits.defaults({}), Usage(), 0)


class OrderStatus(IntEnum):
    CANCELLED = 0
    OPEN = 1
    FILLED = 2
    PURGED = 3


@dataclass(frozen=True)
class View:
    """The picture's stops and gas are as last known, since a pass spends no compute units."""

    owner: str
    picture: Picture
    amms: Mapping[int, Amm] = field(default_factory=dict)  # A market without one is left out.
    funding: Mapping[int, Rate] = field(default_factory=dict)  # Of the last settled period.
    # A market, then its later maturities. One that could not be read is left out.
    successors: Mapping[int, Sequence[Market]] = field(default_factory=dict, kw_only=True)
    # The rest is the runner's own.
    orders: Mapping[tuple[int, int], tuple[OrderStatus, Size]] = field(default_factory=dict)
    fired: Collection[str] = ()
    expiries: Mapping[str, int] = field(default_factory=dict)
    agent: str | None = None
    rules: Sequence[Rule] = ()  # All those of the pass.
    budgets: Budgets = _UNREAD  # Only where a rule wants them.

    @property
    def now(self) -> int:
        return self.picture.head.time

    @property
    def block(self) -> int:
        return self.picture.head.block

    @property
    def markets(self) -> Mapping[int, MarketState]:
        return self.picture.held.markets

    def market(self, market_id: int) -> MarketState:
        if market_id not in self.markets:
            raise MarketNotFound(market_id)
        return self.markets[market_id]

    def symbol(self, market_id: int) -> str:
        return self.picture.held.market_name(market_id)

    def token(self, token_id: int) -> str:
        return self.picture.held.token_name(token_id)

    def amm_rate(self, market_id: int) -> Rate | None:
        return self.amms[market_id].rate if market_id in self.amms else None

    def acc(self, market_id: int, cross: bool | None = None) -> MarketAcc:
        """With `cross` None, cross margin wherever the market and the guard allow it."""
        market, guard = self.market(market_id), self.picture.guard
        if cross is None and guard and (limit := guard.limit(market_id)):
            cross = limit.cross
        isolated = market.isolated_only if cross is None else not cross
        return MarketAcc.of(self.owner, market.token_id, market_id if isolated else CROSS)

    def position(self, market_id: int, cross: bool | None = None) -> Position:
        return self.picture.position(self.acc(market_id, cross), market_id)


def without(market: MarketState, orders: Sequence[OwnOrder]) -> MarketState:
    """The book as others make it. A rule that saw its own orders would follow itself."""
    own = Counter[Rate]()
    for order in orders:
        own[order.rate] += order.size

    def others(levels: Sequence[Level]) -> tuple[Level, ...]:
        return tuple(Level(r, Size(size - own[r])) for r, size in levels if size > own[r])

    return replace(market, bids=others(market.bids), asks=others(market.asks))
