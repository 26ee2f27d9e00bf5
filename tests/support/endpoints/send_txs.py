"""What became of a relayed transaction."""

from functools import partial

from boros_mcp.protocol.abi import ROUTER
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import Side, Trade, from_hex, to_hex
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.errors import ApiError
from boros_mcp.sandbox.api.params import Hash, Params
from boros_mcp.sandbox.api.relay import call_logs, call_statuses
from boros_mcp.sandbox.api.routes import Json, Routes
from boros_mcp.sandbox.node import Receipt, succeeded

routes = Routes()
_route = partial(routes.post, cost=5, status=201)


class TxQuery(Params):
    tx_hash: Hash


@_route("/v1/send-txs/tx-status")
async def tx_status(ctx: Context, params: TxQuery) -> Json:
    return (await _status(ctx, params.tx_hash))[0]


@_route("/v1/send-txs/tx-status-with-events")
async def tx_status_with_events(ctx: Context, params: TxQuery) -> Json:
    status, receipt = await _status(ctx, params.tx_hash)
    logs = call_logs(ctx, receipt)
    for call in status["statuses"]:
        events = logs[call["index"]].events if logs else []
        for name, field in _REPORTED.items():
            call[field] = [_event_row(ctx, event) for event in events if event.name == name]
    return status


_REPORTED = {
    "LimitOrderPlaced": "limitOrdersPlaced",
    "LimitOrderCancelled": "limitOrdersCancelled",
    "MarketOrdersFilled": "marketOrdersExecuted",
}


def _event_row(ctx: Context, event: Event) -> Json:
    market = next((m for m in ctx.world.markets.values() if m.address == event.emitter), None)
    row: Json = {"marketAddress": event.emitter, "marketId": market and market.market_id}
    if event.name != "MarketOrdersFilled":
        lists = (name for name in ("orderIds", "sizes") if name in event.args)
        return row | {name: [str(number) for number in event.args[name]] for name in lists}
    size = Trade.unpack(event.args["totalTrade"]).size
    return row | {
        "orderId": str(event.block * 10**6 + event.log_index),
        "user": to_hex(event.args["user"]),
        "side": Side.of(size),
        "size": str(abs(size)),
    }


async def _status(ctx: Context, tx_hash: str) -> tuple[Json, Receipt]:
    receipt, sent = await ctx.rpc.batch(
        [("eth_getTransactionReceipt", [tx_hash]), ("eth_getTransactionByHash", [tx_hash])]
    )
    aggregate = ROUTER["tryAggregate"]
    if receipt is None or not from_hex(sent["input"]).startswith(aggregate.selector):
        raise ApiError.plain(400, "Transaction not found")
    _, calls = aggregate.decode_input(from_hex(sent["input"]))
    block = await ctx.rpc.call("eth_getBlockByNumber", receipt["blockNumber"], False)
    status = {
        "status": "success" if succeeded(receipt) else "reverted",
        "blockNumber": int(block["number"], 16),
        "blockTimestamp": int(block["timestamp"], 16),
        "statuses": await call_statuses(ctx, receipt, len(calls)),
    }
    return status, receipt
