"""What a market pays: one perp's funding, one perp's less another's, or something unknown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from boros_mcp.protocol.text import plain_symbol

_SAME_VENUE = {"hl": "hyperliquid", "okex": "okx"}
_LEG = r"([A-Z0-9.]+)-([\w.:+]+(?:-USD[TC]?)?(?:-SWAP|-PERP)?)"
_SYMBOL = re.compile(rf"{_LEG}(?:-{_LEG})?-\d\d?[A-Z]{{3}}\d{{4}}", re.IGNORECASE | re.ASCII)
_QUOTE = re.compile("(?<=.)-?(USD[TC]?)?(-SWAP|-PERP)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Outright:
    venue: str
    perp: str  # As the market's symbol has it: ETHUSDT, or ETH where a coin has one perp.

    is_spread = False


@dataclass(frozen=True)
class Spread:
    """A long receives the first perp's funding and pays the second's."""

    first: Outright
    second: Outright

    is_spread = True

    @property
    def legs(self) -> tuple[tuple[Outright, int], tuple[Outright, int]]:
        """Each perp, with the sign of its funding in the spread."""
        return (self.first, 1), (self.second, -1)

    @property
    def meaning(self) -> str:
        return f"{self.first.venue}'s funding minus {self.second.venue}'s"


@dataclass(frozen=True)
class Unknown:
    """It can be traded by id, but nothing is inferred from its name."""

    is_spread: bool | None = None


Kind = Outright | Spread | Unknown


def plain_venue(name: str) -> str:
    letters = re.sub("[^a-z0-9]", "", name.lower())
    return _SAME_VENUE.get(letters, letters)


def kind_of_symbol(symbol: str) -> Kind:
    """For the chain and the archive, which give only the symbol."""
    if not (parts := _SYMBOL.fullmatch(symbol)):
        return Unknown()
    first = Outright(parts[1].title(), parts[2])
    if parts[3] is None:
        return first
    second = Outright(parts[3].title(), parts[4])
    coins = {plain_symbol(_QUOTE.sub("", leg.perp)) for leg in (first, second)}
    return Spread(first, second) if len(coins) == 1 and first.venue != second.venue else Unknown()


def kind_of_row(symbol: str, is_spread: object, platform: str, platform_id: str) -> Kind:
    """The API's flag and platform must bear the symbol out, since the sign rests on them."""
    kind = kind_of_symbol(symbol)
    if isinstance(kind, Outright) and is_spread in (None, False):
        return Outright(platform or kind.venue, kind.perp)
    if isinstance(kind, Spread) and is_spread in (None, True):
        venues = [plain_venue(leg.venue) for leg, _ in kind.legs]
        if venues == list(map(plain_venue, platform_id.split("-"))):
            return kind
    return Unknown(True if is_spread is True else None)


def is_meant(kind: Kind, words: Sequence[str]) -> bool:
    """Whether words that fit a market's name also ask for its kind.

    A spread takes the word "spread" or both its venues, and never in the opposite order, which
    would be the opposite trade.
    """
    if not isinstance(kind, Spread):
        return isinstance(kind, Outright)
    venues = [plain_venue(leg.venue) for leg, _ in kind.legs]
    named = [word for word in dict.fromkeys(map(plain_venue, words)) if word in venues]
    return named == venues or ("spread" in words and len(named) < len(venues))
