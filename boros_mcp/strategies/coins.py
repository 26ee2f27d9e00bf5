"""Tells when two names mean one coin, venue or perp."""

import re
from typing import NamedTuple

from boros_mcp.protocol.text import plain_symbol
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.api.kinds import Outright, Spread, Unknown, plain_venue

_CONTRACT = re.compile(r"(?:[A-Z]{2,4}:)?(.+?)[ /_-]?(USD[TC]?)?(?::USD[TC]?)?")
_SUFFIX = re.compile(r"(\.P|[ _-]?(PERPETUAL|PERP|SWAP)|(?<=USDT)M)$")


def is_venue(text: str, venue: str) -> bool:
    """Also in longer forms, such as Binance Futures and gate.io."""
    typed, listed = plain_venue(text), plain_venue(venue)
    return min(len(typed), len(listed)) > 2 and (
        typed.startswith(listed) or listed.startswith(typed)
    )


class Contract(NamedTuple):
    """A perp. Those of one coin in USDT and in USDC pay separate funding."""

    coin: str
    quote: str | None

    @classmethod
    def named(cls, symbol: str) -> Contract:
        """Reads ETH, ETHUSDT, ETH/USDT:USDT, ETH-USDT-SWAP and ETH-PERP."""
        match = _CONTRACT.fullmatch(_SUFFIX.sub("", symbol.strip().upper()))
        return cls(plain_symbol(match[1]), match[2]) if match else cls("", None)

    @classmethod
    def of(cls, listing: Listing, leg: Outright | None = None) -> Contract:
        """By the symbol: Hyperliquid's one ETH perp is ETH there, and ETHUSDC only for display."""
        perp = leg or listing.kind
        named = cls.named(perp.perp) if isinstance(perp, Outright) else cls("", None)
        return cls(plain_symbol(listing.underlying or named.coin), named.quote)

    @property
    def name(self) -> str:
        return self.coin + (self.quote or "")

    def fits(self, other: Contract) -> bool:
        either = None in (self.quote, other.quote)
        return self.coin == other.coin and (either or self.quote == other.quote)


class Leg(NamedTuple):
    """A perp whose funding a market pays to its longs, or with a sign of -1 takes from them."""

    venue: str
    contract: Contract
    sign: int
    symbol: str  # As in the market's own.

    @property
    def perp(self) -> tuple[str, Contract]:
        """Equal in every market that follows this perp."""
        return plain_venue(self.venue), self.contract


def legs(listing: Listing) -> list[Leg]:
    """One for an outright, two for a spread, and none for a market of unknown kind."""
    if isinstance(kind := listing.kind, Unknown):
        return []
    perps = kind.legs if isinstance(kind, Spread) else [(kind, 1)]
    return [Leg(perp.venue, Contract.of(listing, perp), sign, perp.perp) for perp, sign in perps]


def feed(listing: Listing) -> str:
    """Equal for markets that pay the same funding."""
    known = None if isinstance(listing.kind, Unknown) else listing.feed
    return f"{listing.venue} {listing.kind.is_spread} {known or listing.market_id}"
