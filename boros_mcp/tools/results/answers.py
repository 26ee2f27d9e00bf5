"""What the results of all strategies share: a decision, its figures and its assumptions."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator

from boros_mcp.protocol.units import DAY
from boros_mcp.strategies.markets import Market
from boros_mcp.tools.framework.results import Json, Part, Result, Time
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.api.kinds import Spread

# Lines that do not apply may be given as anything false.
Notes = Annotated[tuple[str, ...], BeforeValidator(lambda x: tuple(dict.fromkeys(filter(None, x))))]
_AFTER_THE_FIGURES = ("previewId", "preview", "notPreviewed", "gaps", "assumptions", "asOf")


class Answer(Result):
    """`gaps` says what could not be found out, or was left out."""

    decision: str
    gaps: Notes = ()
    assumptions: Notes = ()
    as_of: Time

    def to_json(self) -> Json:
        shown = super().to_json()
        last = {name: shown.pop(name) for name in _AFTER_THE_FIGURES if name in shown}
        return shown | last


class InMarket(Part):
    market_id: int
    symbol: str
    is_spread_market: bool | None
    collateral: str


def in_market(market: Market) -> InMarket:
    listing, token = market.listing, market.collateral.symbol
    return InMarket.of(listing, is_spread_market=listing.kind.is_spread, collateral=token)


def days(seconds: int) -> float:
    return round(seconds / DAY, 1)


def named(listing: Listing) -> str:
    """For a sentence. A spread says what it pays."""
    if isinstance(kind := listing.kind, Spread):
        return f"the spread {listing.symbol}, on {kind.meaning}"
    return listing.symbol


def left_out(of_unknown_kind: Sequence[int]) -> str:
    ids = list(of_unknown_kind)
    return f"Markets {ids} are left out: their kind is unknown." if ids else ""
