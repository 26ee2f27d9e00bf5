"""What a call means when it names no market or token: the only one that fits."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from boros_mcp.portfolio.positions import collaterals
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.state import AccountState, Position
from boros_mcp.protocol.units import WAD, Usd, amount_text, floored_text, usd_text
from boros_mcp.risk.markets import allows
from boros_mcp.tools.framework.params import MarginMode
from boros_mcp.venue.holdings import Holdings
from boros_mcp.venue.safes import read_tokens
from boros_mcp.wiring import App

THE_ONLY_ONE = "Default: the only one"
Whereabouts = Literal["held as margin", "being withdrawn", "paid to the Safe"]


class Place(NamedTuple):
    market_id: int
    margin_mode: MarginMode


def _only[T](field: str, choices: Mapping[T, dict[str, Any]], what: str, none: BorosError) -> T:
    if len(choices) == 1:
        return next(iter(choices))
    if not choices:
        raise none
    raise InvalidParams(
        field,
        f"it is needed, as {len(choices)} {what}.",
        hint=f"Call again with the {field} of one of details.candidates. Nothing was signed.",
        candidates=list(choices.values()),
    )


def _live(held: Holdings, cross: bool | None) -> Iterable[tuple[Place, Position]]:
    for account, position in held.entered():
        is_cross = account.acc.is_cross
        if cross in (None, is_cross) and held.markets[position.market_id].time_to_maturity:
            yield Place(position.market_id, "cross" if is_cross else "isolated"), position


def _named(held: Holdings, place: Place) -> dict[str, Any]:
    symbol = held.market_name(place.market_id)
    return {"marketId": place.market_id, "marginMode": place.margin_mode, "symbol": symbol}


async def only_position(app: App, cross: bool | None, side: Side | None = None) -> Place:
    held = await app.venue.holdings.read(app.owner())
    choices = {
        place: _named(held, place)
        | {"side": Side.of(p.size).word, "size": amount_text(abs(p.size))}
        for place, p in _live(held, cross)
        if p.size and side in (None, Side.of(p.size))
    }
    none = BorosError(
        "NO_POSITION",
        "No such position is open in any market. Nothing was signed.",
        hint="See get_positions. If one has ended, get_events says how.",
    )
    return _only("marketId", choices, "positions are open", none)


async def only_book(app: App, cross: bool | None, order_ids: Collection[int]) -> Place:
    """Where these orders rest, or any if none is named. An id is unique only in its market."""
    held = await app.venue.holdings.read(app.owner())
    choices = {
        place: _named(held, place) | {"orders": count}
        for place, position in _live(held, cross)
        if (count := sum(not order_ids or order.id in order_ids for order in position.orders))
    }
    none = BorosError(
        "ORDER_NOT_FOUND",
        "No such order rests in any market, so nothing was cancelled.",
        hint="See get_orders. Stop orders are cancelled with cancel_stop_orders.",
    )
    return _only("marketId", choices, "books hold such orders, and a call covers one", none)


async def only_vault(app: App) -> int:
    held = await app.venue.holdings.read(app.owner())
    choices = {i: {"marketId": i, "symbol": held.market_name(i)} for i in held.amms}
    none = InvalidParams("marketId", "the account holds no LP tokens.", hint="See get_vault_info.")
    return _only("marketId", choices, "vaults are held", none)


async def only_payer(app: App, usd: Usd, *, cross: bool) -> int:
    """A market that stands for the one margin account with `usd` free."""
    held, assets = await app.venue.holdings.read(app.owner()), await collaterals(app.venue)
    within = app.markets_to_plan_in()
    listed = [m for m in await app.simulator.listings() if allows(within, m.market_id)]
    latest = {listing.token_id: listing.market_id for listing in listed}

    def can_pay(account: AccountState) -> bool:
        price = asset.price if (asset := assets.get(account.acc.token_id)) else None
        return account.free_margin * price >= usd * WAD if price else account.free_margin > 0

    choices = {
        market_id: {
            "marketId": market_id,
            "collateral": held.token_name(acc.token_id),
            "free": floored_text(account.free_margin),
        }
        for acc, account in held.accounts.items()
        if acc.is_cross == cross and can_pay(account)
        if (market_id := latest.get(acc.token_id) if cross else acc.market_id)
    }
    none = BorosError(
        "INSUFFICIENT_MARGIN",
        f"No {'cross' if cross else 'isolated'} margin account was found with {usd_text(usd)} "
        "free. Nothing was signed.",
        hint="See get_collateral. Give a smaller amount or a marketId, or use vault_pay_treasury.",
    )
    return _only("marketId", choices, "margin accounts could pay", none)


async def only_token(app: App, owner: str | None, state: Whereabouts) -> int:
    held = await app.venue.holdings.read(owner := app.owner(owner))
    ids = set(held.withdrawals)
    if state == "held as margin":
        ids = {acc.token_id for acc, account in held.accounts.items() if account.equity > 0}
    elif state == "paid to the Safe":
        ids |= {i for i, amount in (await read_tokens(app.venue, owner)).items() if amount}
    choices = {i: {"tokenId": i, "symbol": held.token_name(i)} for i in sorted(ids)}
    hint = "See get_collateral, or name the token."
    none = InvalidParams("tokenId", f"it is needed, as no token is {state}.", hint=hint)
    return _only("tokenId", choices, f"tokens are {state}", none)
