"""The markets that have an AMM, and what the API adds to the chain's figures for them."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from boros_mcp.portfolio.amm_shares import Vault, read_vaults
from boros_mcp.portfolio.picture import Picture
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import AMM_ACCOUNT, MAIN_ACCOUNT
from boros_mcp.protocol.units import Cash
from boros_mcp.venue.api.amms import AmmState, amm_states, average_lp_prices
from boros_mcp.venue.api.directory import NAMES_SECONDS, PRICE_SECONDS, Listing
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.cache import Cache
from boros_mcp.venue.venue import Venue

_PAID_SECONDS = 600


def _no_amm(what: str) -> BorosError:
    hint = "get_vault_info lists the markets that have one."
    return BorosError("AMM_NOT_FOUND", f"{what}.", hint=hint)


async def market(venue: Venue, market_id: int, max_age: float = NAMES_SECONDS) -> Listing:
    listing = await venue.directory.market(market_id, max_age)
    if not listing.amm_id:
        raise _no_amm(f"Market {market_id} has no AMM")
    return listing


async def markets(venue: Venue, *, matured: bool) -> list[Listing]:
    listed = await venue.directory.markets(matured=matured, max_age=PRICE_SECONDS)
    return sorted((each for each in listed if each.amm_id), key=lambda each: -each.maturity)


async def market_of(venue: Venue, amm_id: int) -> Listing:
    for matured in (False, True):
        for listing in await markets(venue, matured=matured):
            if listing.amm_id == amm_id:
                return listing
    raise _no_amm(f"There is no AMM {amm_id}")


async def state(venue: Venue, market_id: int) -> AmmState:
    if found := (await amm_states(venue.api, [market_id])).get(market_id):
        return found
    raise _no_amm(f"Boros lists no AMM for market {market_id}")


async def vaults(
    venue: Venue, listings: Sequence[Listing], holder: str | None, account_id: int
) -> list[Vault]:
    found, states = await asyncio.gather(
        read_vaults(venue.chain, listings, holder, _lp_account(account_id)),
        amm_states(venue.api, [listing.market_id for listing in listings]),
    )
    yields, prices = {i: each.lp_apy for i, each in states.items()}, dict[int, float]()
    if holder and any(vault.held for vault in found):
        prices = await _lp_prices(venue, holder, account_id)
    return [
        replace(each, lp_apy=yields.get(i), average_lp_price=prices.get(i))
        for each, i in zip(found, (listing.market_id for listing in listings), strict=True)
    ]


def _lp_account(account_id: int) -> int:
    """The main account's liquidity is held by account 255."""
    return AMM_ACCOUNT if account_id == MAIN_ACCOUNT else account_id


async def _lp_prices(venue: Venue, holder: str, account_id: int) -> dict[int, float]:
    """Boros does not say under which id it files what a holder paid, so each is tried."""
    with suppress(BorosError):
        for id_ in dict.fromkeys([account_id, _lp_account(account_id)]):
            if prices := await average_lp_prices(venue.api, holder, id_):
                return prices
    return {}


class VaultCosts:
    """What vault holdings cost. Only Boros knows, so it is asked seldom while they stand."""

    def __init__(self, venue: Venue) -> None:
        self._venue, self._prices = venue, Cache[dict[int, float]]()

    async def added_to(self, picture: Picture, owner: str) -> Picture:
        held = tuple((i, share.lp) for i, share in sorted(picture.held.amms.items()) if share.lp)
        if not held:
            return picture
        ask = partial(_lp_prices, self._venue, owner, MAIN_ACCOUNT)
        prices = await if_available(self._prices.get((owner, held), _PAID_SECONDS, ask)) or {}
        paid = {i: Cash(round(lp * prices[i])) for i, lp in held if prices.get(i)}
        return replace(picture, paid=paid)
