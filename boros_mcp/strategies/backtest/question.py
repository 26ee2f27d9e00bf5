"""What a backtest is asked, and the market parameters that it needs. Nothing here is signed, so
the figures are floats.
"""

from dataclasses import dataclass, replace
from typing import Self

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.ticks import tick_to_rate
from boros_mcp.protocol.units import WAD
from boros_mcp.venue.api.directory import Listing

MARGIN_MULTIPLE = 2  # Of the initial margin, where no margin is given.


@dataclass(frozen=True)
class Question:
    """`size` and `margin` are in one unit, and so is every amount of the answer."""

    side: Side
    size: float
    unit: str  # "yu", "usd" or a token's symbol.
    words: str = ""
    market_ids: tuple[int, ...] = ()
    seconds_before_maturity: int | None = None
    not_before: int = 0
    fixed_apr: float | None = None
    margin: float | None = None
    folder: str | None = None
    terms_like: int | None = None  # A market whose fees and margin stand in for unknown ones.


@dataclass(frozen=True)
class Terms:
    """All are unknown for a market that Boros's API does not describe."""

    collateral: str | None = None
    period: int | None = None
    maturity: int | None = None  # The archive gives only the date.
    taker_fee: float | None = None
    settle_fee: float | None = None
    initial_factor: float | None = None
    maintenance_factor: float | None = None
    shortest_horizon: int | None = None
    rate_floor: float | None = None
    terms_assumed: bool = False

    @classmethod
    def borrowed_from(cls, listing: Listing) -> Self:
        """Another market's fees and margin, but not its collateral or its dates."""
        return replace(cls.of(listing, None), period=None, maturity=None, terms_assumed=True)

    @classmethod
    def of(cls, listing: Listing, collateral: str | None) -> Self:
        config = listing.config
        return cls(
            collateral,
            listing.period,
            listing.maturity,
            taker_fee=config.taker_fee / WAD,
            settle_fee=listing.settle_fee_rate / WAD,
            initial_factor=config.initial_factor / WAD,
            maintenance_factor=config.maintenance_factor / WAD,
            shortest_horizon=config.shortest_horizon,
            rate_floor=tick_to_rate(listing.floor_tick, listing.tick_step) / WAD,
        )
