"""Stop-loss and take-profit orders."""

from typing import Literal

from pydantic import Field

from boros_mcp.execution.outcomes import Outcome
from boros_mcp.execution.stops.plans import CancelRequest, StopRequest
from boros_mcp.protocol.order_codes import OrderType
from boros_mcp.tools.choices import THE_ONLY_ONE, only_position
from boros_mcp.tools.framework.catalog import Effect
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import (
    Amount,
    MarginMode,
    MarketId,
    Rate,
    SizeParam,
    StopOrderId,
    one_of,
)
from boros_mcp.tools.results.actions import StopAction
from boros_mcp.tools.rules import rule_of
from boros_mcp.tools.writes import Write, act
from boros_mcp.wiring import App


class PlaceStopOrder(Write):
    market_id: MarketId | None = Field(None, description=THE_ONLY_ONE)
    type: Literal["stop_loss", "take_profit"]
    stop_apr: Rate | None = Field(None, description="The trigger: 0.08 is 8%")
    pnl: Amount | None = Field(
        None, description="Or the loss or profit against entry, positive, in the collateral"
    )
    size: SizeParam | None = Field(None, description="YU, or '$5k'. Default: the whole position")
    margin_mode: MarginMode | None = None


@tool(
    "trading",
    Effect.TRADES,
    core=True,
    example={"marketId": 1, "type": "stop_loss", "stopApr": 0.06},
    way_out=True,
)
async def place_stop_order(app: App, args: PlaceStopOrder) -> StopAction:
    """Have Boros close an open position when the rate reaches a trigger, even with this server off.

    A long's stop_loss is below the mark and its take_profit above; a short's the reverse. It
    fills at any rate, or not at all. It turns a resting close into a take_profit, and is
    cancelled when the position ends. Nothing is protected unless the status is succeeded.
    On a guarded account the runner holds it instead, so it fires only while that runs.
    """
    one_of(stopApr=args.stop_apr, pnl=args.pnl)
    if (market_id := args.market_id) is None:
        cross = args.margin_mode == "cross" if args.margin_mode else None
        market_id, _ = place = await only_position(app, cross)
        args = args.model_copy(update=place._asdict())
    request = StopRequest(
        market_id=market_id,
        kind=OrderType[args.type.upper()],
        trigger=args.stop_apr,
        pnl=args.pnl,
        size=await app.amounts.size(market_id, args.size) if args.size else None,
        cross=args.margin_mode == "cross" if args.margin_mode else None,
    )
    action = await act(app, args, [request])
    rule = await rule_of(app, action) if isinstance(action, Outcome) else None
    return StopAction.of_action(action, **({"rule": rule} if rule else {}))


class CancelStopOrders(Write):
    order_ids: list[StopOrderId] = Field([], max_length=200, description="Or cancelAll")
    cancel_all: bool = False
    market_id: MarketId | None = None


@tool("trading", Effect.TRADES, core=True, example={"cancelAll": True, "marketId": 1}, way_out=True)
async def cancel_stop_orders(app: App, args: CancelStopOrders) -> StopAction:
    """Cancel stop-loss and take-profit orders, which get_orders lists.

    cancelAll without marketId removes the protection of every position.
    """
    one_of(orderIds=args.order_ids or None, cancelAll=args.cancel_all)
    request = CancelRequest(order_ids=tuple(args.order_ids), market_id=args.market_id)
    return StopAction.of_action(await act(app, args, [request]))
