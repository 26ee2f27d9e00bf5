"""A market's order book and trades, and the calls that Boros would build to trade on it."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AliasChoices, Field, Strict, model_validator

from boros_mcp.protocol.rpc_results import Data
from boros_mcp.protocol.state import Level
from boros_mcp.protocol.units import Rate, to_wad
from boros_mcp.venue.api.client import Api
from boros_mcp.venue.api.records import Number, Page, RawSize, Record, Sync, Time, cost_of, parsed

MOST_LEVELS = 50


class BookSide(Record):
    buckets: list[Annotated[Number, Strict()]] = Field(alias="ia")
    sizes: list[RawSize] = Field(alias="sz")

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.buckets) != len(self.sizes):
            raise ValueError("each bucket has one size")
        return self

    def levels(self, tick_size: float) -> list[Level]:
        width, pairs = to_wad(tick_size), zip(self.buckets, self.sizes, strict=True)
        return [Level(Rate(round(bucket) * width), size) for bucket, size in pairs]


class Book(Record):
    long: BookSide
    short: BookSide
    sync_status: Sync


async def order_book(api: Api, market_id: int, tick_size: float, *, with_amm: bool) -> Book:
    query = {"marketId": market_id, "tickSize": tick_size, "includeAmm": with_amm}
    return parsed(Book, await api.get("markets/order-book", query, cost=2))


class PublicTrade(Record):
    time: Time = Field(alias="blockTimestamp")
    size: Number  # The taker's, so a short is negative.
    rate: Number
    tx_hash: str


async def trades(api: Api, market_id: int, limit: int, token: str | None) -> Page[PublicTrade]:
    query = {"marketId": market_id, "limit": limit, "resumeToken": token}
    return parsed(Page[PublicTrade], await api.get("markets/trades", query, cost=cost_of(limit)))


class BuiltCall(Record):
    calldata: Data
    account_id: int


class _Built(Record):
    calls: list[BuiltCall] = Field(validation_alias=AliasChoices("calls", "executeParams"))


async def built_calls(api: Api, route: str, body: Mapping[str, Any]) -> list[BuiltCall]:
    """Only to compare with our own calldata. None of it is ever signed."""
    return parsed(_Built, await api.get(f"calldata-builder/agent/{route}", body=body)).calls
