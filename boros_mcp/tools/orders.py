"""Placing, closing and cancelling single orders."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Literal

from pydantic import Field

from boros_mcp.execution.quotes import quote
from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.execution.steps.order import Order
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.ids import Side, TimeInForce
from boros_mcp.tools.brackets import Bracketed, run_bracketed
from boros_mcp.tools.choices import THE_ONLY_ONE, only_book, only_position
from boros_mcp.tools.framework.catalog import Effect
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import (
    Address,
    MarketId,
    Mode,
    OrderId,
    OrderRate,
    Params,
    SideParam,
    SizeParam,
    Slippage,
    TimeInForceParam,
    one_of,
)
from boros_mcp.tools.results.actions import Quote, Trade
from boros_mcp.tools.writes import Acknowledgement, InMarginAccount, Repeatable, Write, run
from boros_mcp.wiring import App

OrderType = Literal["market", "limit"]
MAX_CANCEL_IDS = 1000


class _Terms(Params):
    limit_apr: OrderRate | None = Field(
        None, description="0.08 is 8%. Needed for limit; an extra worst rate for market"
    )
    slippage: Slippage | None = None
    time_in_force: TimeInForceParam | None = Field(
        None, description="Default FOK for market, GTC for limit. ALO is post-only"
    )
    include_amm: bool = True

    def order(self, market_id: int, kind: OrderType, side: Side) -> Order:
        """Without its size, which may depend on a price."""
        default = TimeInForce.FOK if kind == "market" else TimeInForce.GTC
        tif = default if self.time_in_force is None else self.time_in_force
        if kind == "limit" and self.limit_apr is None:
            raise InvalidParams("limitApr", "a limit order needs it.", hint="Give it: 0.08 is 8%.")
        if kind == "market" and tif.rests:
            raise InvalidParams(
                "timeInForce", "a market order cannot rest.", hint="Use FOK or IOC, or a limit."
            )
        return Order(
            market_id,
            side,
            None,
            tif,
            limit_rate=self.limit_apr,
            slippage=self.slippage,
            use_amm=self.include_amm,
            at_market=kind == "market",
        )


class _InMarket(Params):
    market_id: MarketId


class _InOnlyMarket(Params):
    market_id: MarketId | None = Field(None, description=THE_ONLY_ONE)


class _Opening(_Terms, _InMarket):
    side: SideParam
    size: SizeParam | None = None
    margin: SizeParam | None = Field(None, description="Or the margin it takes: '0.1 ETH', '$500'")
    order_type: OrderType

    def resolver(self, app: App, cross: bool | None = None) -> Callable[[], Awaitable[list[Order]]]:
        one_of(size=self.size, margin=self.margin)
        order = replace(self.order(self.market_id, self.order_type, self.side), cross=cross)
        if self.margin:
            return partial(app.amounts.margined, order, self.margin)
        return partial(app.amounts.sized, order, self.size)


class PlaceOrder(Bracketed, Repeatable, InMarginAccount, _Opening):
    mode: Mode = "simulate"
    acknowledge_high_rate: Acknowledgement = False


@tool(
    "trading",
    Effect.TRADES,
    core=True,
    example={"marketId": 1, "side": "long", "size": "0.5", "orderType": "market"},
)
async def place_order(app: App, args: PlaceOrder) -> Trade:
    """Open or add to a position. A long pays the fixed rate and receives funding.

    Previews by default: then confirm_action. To reduce a position,
    use close_position. Isolated margin needs a cash_transfer first: simulate_place_order gives
    marginRequired. If the status is "unknown", the order may still land: do not place it
    again, call get_action. With stopLossApr or takeProfitApr, tell the owner rule.runner.
    """
    resolve = args.resolver(app, args.cross)
    if args.has_bracket:
        return await run_bracketed(app, args, *await resolve())
    return await run(app, args, resolve)


class ClosePosition(Repeatable, InMarginAccount, _Terms, _InOnlyMarket):
    mode: Mode = "simulate"
    side: SideParam | None = Field(None, description="Of the position. Default: the one held")
    size: SizeParam | None = Field(None, description="YU, or dollars as '$5k'. Default: all of it")
    close_type: OrderType = "market"


@tool("trading", Effect.TRADES, core=True, example={"marketId": 1}, way_out=True)
async def close_position(app: App, args: ClosePosition) -> Trade:
    """Close all or part of a position, never more than is held. A usual close needs no budget.

    Previews by default: then confirm_action. Beside a stop order,
    use a take_profit and not a limit close. Stops are cancelled with the position.
    """
    if (market_id := args.market_id) is None:
        # It joins the terms, or the next such close, in another market, would pass for a retry.
        market_id, _ = place = await only_position(app, args.cross, args.side)
        args = args.model_copy(update=place._asdict())
    held = Side.LONG if args.side is None else args.side
    order = args.order(market_id, args.close_type, held.opposite)
    order = replace(order, cross=args.cross, closing=True)
    if args.side is None:
        return await run(app, args, lambda: app.amounts.close_of(app.owner(), order, args.size))
    return await run(app, args, lambda: app.amounts.sized(order, args.size))


class SimulatePlaceOrder(_Opening):
    user_address: Address | None = Field(None, description="Adds this account's health afterwards")


@tool(
    "market",
    public=True,
    example={"marketId": 1, "side": "short", "size": "$50k", "orderType": "market"},
)
async def simulate_place_order(app: App, args: SimulatePlaceOrder) -> Quote:
    """Quote an order of any size on the chain, with no account: fill, fee, margin, break-even."""
    (order,) = await args.resolver(app)()
    expected = await quote(app.simulator, app.venue.holdings, order, args.user_address)
    return Quote.of_expected(expected)


class CancelOrders(_InOnlyMarket, Write, InMarginAccount):
    order_ids: list[OrderId] = Field([], max_length=MAX_CANCEL_IDS, description="Or cancelAll")
    cancel_all: bool = False
    atomic: bool = True


@tool("trading", Effect.TRADES, core=True, example={"marketId": 1, "cancelAll": True}, way_out=True)
async def cancel_orders(app: App, args: CancelOrders) -> Trade:
    """Cancel resting orders in one market. Only ids under cancelledOrderIds were cancelled."""
    one_of(orderIds=args.order_ids or None, cancelAll=args.cancel_all)
    if (market_id := args.market_id) is None:
        market_id, _ = place = await only_book(app, args.cross, args.order_ids)
        args = args.model_copy(update=place._asdict())
    step = Cancel(market_id, tuple(args.order_ids), args.cancel_all, args.cross)
    return await run(app, args, [step], atomic=args.atomic)
