"""Boros's stop-order service."""

from collections.abc import Mapping
from typing import Annotated, Any, TypedDict, final
from urllib.parse import urlsplit

from eth_hash.auto import keccak
from pydantic import Field, PlainValidator

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import Side, from_hex, to_hex
from boros_mcp.protocol.order_codes import OrderStatus, OrderType
from boros_mcp.protocol.rpc_results import Hash
from boros_mcp.protocol.stops import StopOrder
from boros_mcp.protocol.units import Size
from boros_mcp.venue.api.client import Api, ApiRefused, ApiUnavailable
from boros_mcp.venue.api.keys import ApiKey
from boros_mcp.venue.api.records import ROWS_PER_UNIT, Acc, Page, Record, Time, parsed

_WRITE_COST = 5

Bytes = Annotated[bytes, PlainValidator(lambda text: from_hex(str(text)))]


class ApiKeyRejected(BorosError):
    def __init__(self) -> None:
        super().__init__(
            "API_KEY_REJECTED",
            "Boros does not accept this server's API key. It may be too new, or this computer's "
            "clock may be a minute or more off. Stop orders that exist are still armed.",
            hint="Check the clock, and try again in a minute.",
        )


class Stop(Record):
    """A stop order as Boros lists it."""

    order_id: Hash
    market_acc: Acc
    market_id: int
    side: Side
    status: OrderStatus
    order_type: OrderType
    stop_apr: float
    placed_size: Size
    unfilled_size: Size
    tick: int
    is_close_position: bool
    block_timestamp: Time


class _Request(Record):
    account: Bytes
    cross: bool
    market_id: int
    side: int
    tif: int
    size: int
    tick: int
    reduce_only: bool
    salt: int = Field(ge=0, lt=2**256)
    expiry: int = Field(ge=0, lt=2**64)


class Prepared(Record):
    """What Boros proposes for signing. Nothing in it is checked yet."""

    req: _Request
    offchain_condition: Bytes

    @property
    def order(self) -> StopOrder:
        return StopOrder(**dict(self.req), condition_hash=keccak(self.offchain_condition))


@final
class Placement(TypedDict):
    """Under Boros's names, because it is stored, and sent again, exactly as it was first sent."""

    agent: str
    placeMsg: dict[str, str]
    placeSignature: str
    request: dict[str, bool | int | str]
    offchainCondition: str
    type: int
    closePosition: bool


@final
class Cancellation(TypedDict):
    agent: str
    orderIds: list[str]
    cancelSignature: str


class StopService:
    def __init__(self, api: Api, key: ApiKey) -> None:
        self._api = api
        self._key = key

    async def page(
        self, limit: int, token: str | None = None, *, market_id: int | None, is_active: bool | None
    ) -> Page[Stop]:
        query = {"marketId": market_id, "isActive": is_active, "limit": limit, "resumeToken": token}
        return parsed(Page[Stop], await self._get("stop-orders", query))

    async def active(self, market_id: int | None = None) -> list[Stop]:
        stops: dict[str, Stop] = {}
        token = None
        while True:
            known = len(stops)
            found = await self.page(ROWS_PER_UNIT, token, market_id=market_id, is_active=True)
            stops |= {stop.order_id: stop for stop in found.results}
            if not (token := found.resume_token):
                return list(stops.values())
            if len(stops) == known:
                raise ApiUnavailable("its pages repeat")

    async def probe(self) -> None:
        """Returns if Boros accepts the key."""
        await self._get("stop-orders", {"limit": 1})

    async def find(self, order_id: str) -> Stop | None:
        try:
            answer = await self._get("stop-orders/detail", {"orderId": order_id})
        except ApiRefused as refusal:
            if refusal.status == 404:
                return None
            raise
        return parsed(Stop, answer, "result")

    async def prepare(
        self, market_id: int, side: Side, kind: OrderType, trigger: str, size: Size, *, cross: bool
    ) -> Prepared:
        """A size of 0 is the whole position, whatever that is when the order fires."""
        query = {
            "marketId": market_id,
            "isCross": cross,
            "side": side.value,
            "type": kind.value,
            "closePosition": not size,
            "size": size,
            "stopApr": trigger,
        }
        return parsed(Prepared, await self._get("stop-orders/prepare", query))

    async def send(self, body: Placement | Cancellation) -> None:
        """After ApiUnavailable it may have taken effect. One id that is not live fails a cancel."""
        path = "stop-orders/place" if "placeMsg" in body else "stop-orders/cancel"
        try:
            await self._api.post(
                path, body, cost=_WRITE_COST, headers=lambda: self._headers("POST", path)
            )
        except ApiRefused as refusal:
            raise _named(refusal) from None

    def _headers(self, method: str, path: str) -> dict[str, str]:
        full_path = f"{urlsplit(self._api.base_url).path}/v1/{path}"
        return {"x-pendle-auth": self._key.token(method, full_path)}

    async def _get(self, path: str, query: Mapping[str, Any]) -> Any:
        try:
            return await self._api.get(path, query, headers=lambda: self._headers("GET", path))
        except ApiRefused as refusal:
            raise _named(refusal) from None


def _named(refusal: ApiRefused) -> BorosError:
    return ApiKeyRejected() if refusal.status == 401 else refusal


def placement(
    prepared: Prepared, kind: OrderType, agent: str, signature: str, *, whole: bool
) -> Placement:
    request = prepared.req.model_dump(by_alias=True, exclude={"account"})
    return {
        "agent": agent,
        "placeMsg": {"actionHash": to_hex(prepared.order.hash)},
        "placeSignature": signature,
        "request": request | {name: str(request[name]) for name in ("size", "salt", "expiry")},
        "offchainCondition": to_hex(prepared.offchain_condition),
        "type": kind.value,
        "closePosition": whole,
    }
