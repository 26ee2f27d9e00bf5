"""The markets that a strategy can choose from."""

import asyncio
from collections.abc import Iterable, Mapping

from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.text import plain_symbol, words_in
from boros_mcp.risk.markets import Markets, allows
from boros_mcp.strategies.coins import Contract, is_venue, legs
from boros_mcp.venue.api.directory import Asset, Listing
from boros_mcp.venue.api.kinds import Spread, Unknown, is_meant
from boros_mcp.venue.venue import Venue


async def live_markets(
    venue: Venue, within: Markets = None
) -> tuple[list[Listing], dict[int, Asset]]:
    live, assets = await asyncio.gather(venue.directory.markets(), venue.directory.collaterals())
    return [listing for listing in live if allows(within, listing.market_id)], assets


def matching(
    listings: Iterable[Listing], underlying: str | None, venues: Iterable[str] = ()
) -> list[Listing]:
    """A spread must fit with both its perps. A market of unknown kind never fits."""
    wanted, names = Contract.named(underlying) if underlying else None, list(venues)

    def fits(listing: Listing) -> bool:
        if not (perps := legs(listing)):
            return False
        if wanted and not all(wanted.fits(perp.contract) for perp in perps):
            return False
        at_venues = all(any(is_venue(name, perp.venue) for name in names) for perp in perps)
        return not names or at_venues or any(names_spread(name, listing) for name in names)

    return list(filter(fits, listings))


def names_spread(venue: str, listing: Listing) -> bool:
    """As in HL-GATE, or just spread."""
    return isinstance(listing.kind, Spread) and is_meant(listing.kind, words_in(venue))


def require_known_kind(listing: Listing, field: str) -> None:
    if isinstance(listing.kind, Unknown):
        raise InvalidParams(
            field,
            f"market {listing.market_id} is of a kind that this version does not know, so it "
            "cannot tell which funding it pays.",
            hint="Choose another market. place_order can still trade this one by its marketId.",
        )


def of_unknown_kind(listings: Iterable[Listing]) -> list[int]:
    return [listing.market_id for listing in listings if isinstance(listing.kind, Unknown)]


def margined_in(
    symbol: str, listings: Iterable[Listing], assets: Mapping[int, Asset]
) -> list[Listing]:
    tokens = {key for key, a in assets.items() if plain_symbol(a.symbol) == plain_symbol(symbol)}
    return [listing for listing in listings if listing.token_id in tokens]


def no_market(problem: str, listings: Iterable[Listing]) -> BorosError:
    """Says what there is instead."""
    listed: dict[str, set[str]] = {}
    for listing in listings:
        if not isinstance(listing.kind, Unknown):
            suffix = " spread" if isinstance(listing.kind, Spread) else ""
            listed.setdefault(Contract.of(listing).coin + suffix, set()).add(listing.venue)
    return BorosError(
        "MARKET_NOT_FOUND",
        problem,
        hint="details.listed has each coin's venues, and get_markets has their markets.",
        listed={name: sorted(venues) for name, venues in listed.items()},
    )
