"""The form of a job's answer, and of the figures in it."""

from collections.abc import Iterable
from typing import Any

from boros_mcp.protocol.units import DAY, WAD, amount_text, rounded_text, time_text
from boros_mcp.strategies.markets import Market
from boros_mcp.strategies.quotes import Quote
from boros_mcp.tools.framework.definition import Data
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.api.kinds import Spread

UNKNOWN = "unknown"


def apr(rate: int | None) -> float | None:
    return None if rate is None else round(rate / WAD, 6)


def ratio(value: int | None) -> float | None:
    return None if value is None else round(value / WAD, 4)


def days(seconds: int) -> float:
    return round(seconds / DAY, 1)


def amount(value: int | None) -> str:
    return UNKNOWN if value is None else rounded_text(value)


def dollars(value: int | None) -> str:
    return UNKNOWN if value is None else rounded_text(value, 2)


def named(listing: Listing) -> str:
    """For a sentence. A spread says what it pays."""
    if isinstance(kind := listing.kind, Spread):
        return f"the spread {listing.symbol}, on {kind.meaning}"
    return listing.symbol


def market_row(market: Market) -> Data:
    return {
        "marketId": market.id,
        "symbol": market.listing.symbol,
        "isSpreadMarket": market.listing.kind.is_spread,
        "collateral": market.collateral.symbol,
    }


def leg_row(market: Market, quote: Quote) -> Data:
    return market_row(market) | {
        "side": quote.side.word,
        "size": amount_text(quote.size),
        "sizeUsd": dollars(market.usd(quote.size)),
        "averageApr": apr(quote.rate) if quote.size else None,
        "lastFillApr": apr(quote.worst) if quote.size else None,
    }


def thin_book(market: Market, quote: Quote) -> str:
    return (
        f"Market {market.id} can fill only {amount(quote.size)} of {amount(quote.wanted)} YU "
        f"{quote.side.word} within its limit on deviation from the mark."
    )


def answer(
    decision: str, figures: Data, assumptions: Iterable[Any], gaps: Iterable[Any], read_at: int
) -> Data:
    """Assumptions and gaps that do not apply may be given as anything false."""
    notes = {"gaps": gaps, "assumptions": assumptions}
    kept = {name: list(dict.fromkeys(filter(None, lines))) for name, lines in notes.items()}
    shown = {name: lines for name, lines in kept.items() if lines}
    if figures.get("preview", {}).get("withinLimits") is False:
        decision += " That is beyond the owner's limits, so confirming asks for their approval."
    return {"decision": decision, **figures, **shown, "asOf": time_text(read_at)}
