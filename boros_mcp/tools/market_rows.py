"""What the market-data tools share: how they name a market and show the API's numbers."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from boros_mcp.protocol.units import rounded_or_none, rounded_text, to_wad
from boros_mcp.tools.framework.listing import Row
from boros_mcp.venue.api.client import ApiUnavailable
from boros_mcp.venue.api.directory import Labels, Listing
from boros_mcp.wiring import App

_P = ParamSpec("_P")
_T = TypeVar("_T")


def from_api(handler: Callable[_P, Awaitable[_T]]) -> Callable[_P, Awaitable[_T]]:
    """For a tool that shows an API reply: one of another shape is Boros's fault, and says so."""

    @wraps(handler)
    async def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        try:
            return await handler(*args, **kwargs)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as fault:
            raise ApiUnavailable("its reply is malformed") from fault

    return guarded


async def with_market(app: App, market_id: int, read: Awaitable[_T]) -> tuple[Listing, Labels, _T]:
    """Looks the market up during the read. An unknown market outranks the read's own error."""
    market, labels, answer = await asyncio.gather(
        app.venue.directory.market(market_id),
        app.venue.directory.labels(),
        read,
        return_exceptions=True,
    )
    return _unless_failed(market), _unless_failed(labels), _unless_failed(answer)


def _unless_failed(outcome: _T | BaseException) -> _T:
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def heading(market: Listing, labels: Labels) -> Row:
    return {
        "marketId": market.market_id,
        "marketSymbol": market.symbol,
        "isSpreadMarket": market.kind.is_spread,
        "collateral": labels.token(market.token_id),
    }


def market_fields(labels: Labels, market_id: int) -> Row:
    """The heading, or the id alone where the market's name could not be had."""
    market = labels.markets.get(market_id)
    return heading(market, labels) if market else {"marketId": market_id}


def apr(value: float | None) -> float | None:
    return None if value is None else round(value, 6)


def units(value: float | str | None, places: int = 8) -> str | None:
    """A plain number of the API as an amount."""
    return None if value is None else rounded_text(to_wad(value), places)


def usd(labels: Labels, token_id: int, amount: int) -> str | None:
    return rounded_or_none(labels.usd(token_id, amount), 2)


def present(row: dict[str, Any]) -> Row:
    return {name: value for name, value in row.items() if value is not None}
