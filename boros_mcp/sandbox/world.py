"""What a sandbox knows beside its chain: listings, prices and the venues' funding feeds."""

import math
import zlib
from bisect import bisect_right
from statistics import fmean

from pydantic import BaseModel

from boros_mcp.protocol.network import Network
from boros_mcp.protocol.units import DAY

SETTLEMENT_DELAY = 30
"""How long after a period's end its funding is paid."""


class Token(BaseModel):
    """A collateral token."""

    token_id: int
    address: str
    symbol: str
    decimals: int
    asset: str
    """The key of its price in `World.usd_prices`: "ETH" for WETH."""


class Amm(BaseModel):
    amm_id: int
    address: str
    market_acc: str
    is_positive: bool


class Perp(BaseModel):
    venue: str
    pair: str
    """The API's `metadata.name`: "ETHUSDC", "ETH Spread"."""
    asset: str
    feed: str
    """Its key in `World.feeds`, which is the API's `fundingRateSymbol`."""


class Market(Perp):
    """The facts about a market that never change. All else is read from the chain."""

    market_id: int
    address: str
    oracle: str
    token_id: int
    name: str
    symbol: str
    is_isolated_only: bool
    maturity: int
    tick_step: int
    period: int
    """Seconds between settlements."""
    amm: Amm | None = None
    legs: tuple[Perp, Perp] | None = None
    """A spread market pays the first one's funding minus the second's."""


class Feed(BaseModel):
    """A venue's funding rate as an APR: a smooth made-up series, until the owner sets it."""

    symbol: str
    venue: str
    asset: str
    period: int
    mean: float
    changes: list[tuple[int, float]] = []
    """(time, APR) pairs, oldest first. Each holds for the periods that end after its time."""
    _legs: tuple[Feed, Feed] | None = None

    def fix(self, now: int, apr: float) -> None:
        """A spread stays the difference of its legs: the second is held, and the first is set."""
        if self._legs:
            first, second = self._legs
            held = second.apr(now - now % second.period + second.period)
            second.fix(now, held)
            first.fix(now, held + apr)
        else:
            self.changes.append((now, apr))

    def apr(self, period_end: int) -> float:
        """The rate paid for the period that ends then. Any time has one, however long ago."""
        if self._legs:
            first, second = (
                fmean(map(leg.apr, range(period_end, period_end - self.period, -leg.period)))
                for leg in self._legs
            )
            return round(first - second, 12)
        passed = bisect_right(self.changes, period_end - 1, key=lambda change: change[0])
        if passed:
            return self.changes[passed - 1][1]
        phase = zlib.crc32(self.symbol.encode())
        days = period_end / DAY
        swing = sum(
            height * math.sin(phase * length + math.tau * days / length)
            for height, length in ((0.012, 23.0), (0.008, 4.7), (0.005, 0.9))
        )
        return round(self.mean + swing, 6)


class World(BaseModel):
    network: Network
    tokens: dict[int, Token]
    markets: dict[int, Market]
    feeds: dict[str, Feed]
    usd_prices: dict[str, float]
    """By asset: "ETH", "BTC"."""
    first_block: int = 0
    """Where indexing starts. On a fork, the first block of our own."""
    bookless: set[int] = set()
    """The markets that the maker does not quote."""
    emptied: set[int] = set()
    """The matured markets whose books and positions are no longer on the chain."""

    def link_spreads(self) -> None:
        for market in self.markets.values():
            if market.legs:
                first, second = (self.feeds[leg.feed] for leg in market.legs)
                self.feeds[market.feed]._legs = first, second

    def model_post_init(self, _: object) -> None:
        self.link_spreads()

    def token_price(self, token_id: int) -> float:
        return self.usd_prices[self.tokens[token_id].asset]
