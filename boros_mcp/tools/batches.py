"""Many orders in one transaction."""

from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from boros_mcp.execution.steps.bulk import Bulk, Group
from boros_mcp.execution.steps.order import Order
from boros_mcp.execution.steps.step import Step
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.ticks import MAX_TICK, MIN_TICK
from boros_mcp.tools.framework.catalog import Effect
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import (
    MarketId,
    OrderId,
    OrderRate,
    Params,
    SideParam,
    SizeParam,
    Slippage,
    TimeInForceParam,
)
from boros_mcp.tools.orders import MAX_CANCEL_IDS
from boros_mcp.tools.results.actions import Trade
from boros_mcp.tools.writes import Acknowledgement, InMarginAccount, Repeatable, run
from boros_mcp.wiring import App

MAX_ORDERS = 100
Tick = Annotated[int, Field(ge=MIN_TICK, le=MAX_TICK)]


def _at_most_one(**options: object) -> None:
    if all(value is not None for value in options.values()):
        names = " and ".join(options)
        raise InvalidParams(names, "they cannot be given together.", hint="Leave one out.")


class _Guarded(Params):
    market_id: MarketId
    desired_rate: OrderRate | None = Field(None, description="Worst average fill; or slippage")
    slippage: Slippage | None = None

    def model_post_init(self, _: Any) -> None:
        _at_most_one(desiredRate=self.desired_rate, slippage=self.slippage)


class Single(InMarginAccount, _Guarded):
    kind: Literal["single"] = "single"
    side: SideParam
    size: SizeParam
    time_in_force: TimeInForceParam
    limit_tick: Tick | None = None
    rate: OrderRate | None = Field(None, description="The limit, 0.08 is 8%; or limitTick")
    amm_id: int | None = Field(None, ge=0, description="0: book only. Default: the market's AMM")
    pre_cancel_order_id: OrderId | None = None

    def model_post_init(self, context: Any) -> None:
        _at_most_one(limitTick=self.limit_tick, rate=self.rate)
        super().model_post_init(context)

    async def step(self, app: App) -> Step:
        return Order(
            self.market_id,
            self.side,
            await app.amounts.size(self.market_id, self.size),
            self.time_in_force,
            self.cross,
            limit_rate=self.rate,
            slippage=self.slippage,
            use_amm=self.amm_id != 0,
            limit_tick=self.limit_tick,
            desired_rate=self.desired_rate,
            amm_id=self.amm_id or 0,
            replaces=self.pre_cancel_order_id or 0,
        )


class Orders(Params):
    side: SideParam
    sizes: list[SizeParam] = Field(min_length=1, max_length=MAX_ORDERS)
    limit_ticks: list[Tick] = Field(min_length=1, max_length=MAX_ORDERS)
    time_in_force: TimeInForceParam


class CancelData(Params):
    ids: list[OrderId] = Field([], max_length=MAX_CANCEL_IDS)
    is_all: bool = False
    is_strict: bool = False


class BulkGroup(_Guarded):
    orders: Orders
    cancel_data: CancelData | None = None

    async def group(self, app: App) -> Group:
        orders, cancel = self.orders, self.cancel_data or CancelData()
        return Group(
            self.market_id,
            orders.side,
            orders.time_in_force,
            tuple([await app.amounts.size(self.market_id, size) for size in orders.sizes]),
            tuple(orders.limit_ticks),
            tuple(cancel.ids),
            cancel.is_all,
            cancel.is_strict,
            self.desired_rate,
            self.slippage,
        )


class BulkEntry(Params):
    kind: Literal["bulk"] = "bulk"
    cross: bool = True
    bulks: list[BulkGroup] = Field(min_length=1, max_length=MAX_ORDERS)

    async def step(self, app: App) -> Step:
        return Bulk(tuple([await bulk.group(app) for bulk in self.bulks]), self.cross)


def _kind(entry: Any) -> str:
    is_bulk = isinstance(entry, dict) and any(str(key).lower() == "bulks" for key in entry)
    return "bulk" if is_bulk else "single"


Entry = Annotated[
    Annotated[Single, Tag("single")] | Annotated[BulkEntry, Tag("bulk")], Discriminator(_kind)
]


class PlaceOrders(Repeatable):
    entries: list[Entry] = Field(min_length=1, max_length=MAX_ORDERS)
    atomic: bool = Field(True, description="One failure undoes all")
    acknowledge_high_rate: Acknowledgement = False

    def model_post_init(self, _: Any) -> None:
        count = sum(
            1 if isinstance(entry, Single) else sum(len(bulk.orders.sizes) for bulk in entry.bulks)
            for entry in self.entries
        )
        if count > MAX_ORDERS:
            raise InvalidParams(
                "entries",
                f"they hold {count} orders, and the limit is {MAX_ORDERS}.",
                hint="Split them.",
            )

    async def steps(self, app: App) -> list[Step]:
        return [await entry.step(app) for entry in self.entries]


_BID = {"kind": "single", "marketId": 1, "side": "long", "size": "1", "timeInForce": "ALO"}


@tool(
    "trading",
    Effect.TRADES,
    example={"entries": [_BID | {"rate": 0.07}, _BID | {"rate": 0.069}], "mode": "simulate"},
)
async def place_orders(app: App, args: PlaceOrders) -> Trade:
    """Place up to 100 orders in one transaction. It executes at once unless mode is simulate.

    A single entry needs marketId, side, size, timeInForce and, if it can rest, a rate. A bulk
    entry has cross and bulks, trades on the book only and can cancel first.
    """
    return await run(app, args, partial(args.steps, app), atomic=args.atomic)
