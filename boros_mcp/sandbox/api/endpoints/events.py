"""Liquidations, and the decoded events themselves."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from boros_mcp.portfolio.history.marks import mark_from
from boros_mcp.protocol.ids import MarketAcc, order_tick, to_hex
from boros_mcp.protocol.ticks import tick_to_rate
from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.index import indexed
from boros_mcp.sandbox.api.index.records import Fill, Liquidation, Logged, MarketLog
from boros_mcp.sandbox.api.params import Address, Paged, cost_of_page, page
from boros_mcp.sandbox.api.routes import Json, Routes

routes = Routes()
_GENESIS = 1_753_334_471
_FOREVER = 2**53
_LAST_FILLED = {"LimitOrderFilled": "to", "LimitOrderPartiallyFilled": "orderId"}


class LiquidationsQuery(Paged):
    market_id: int | None = None
    from_timestamp: int = Field(_GENESIS, ge=_GENESIS)
    to_timestamp: int = _FOREVER


class EventsQuery(Paged):
    limit: int = Field(10, ge=1, le=5000)
    event_name: str | None = None
    source_address: Address | None = None
    from_block_number: int = 0
    to_block_number: int = _FOREVER


@routes.get("/v1/events/liquidation-events", cost=cost_of_page)
async def liquidation_events(ctx: Context, params: LiquidationsQuery) -> Json:
    found = [
        (log, liquidation)
        for log in (await indexed(ctx)).markets.values()
        if params.market_id in (None, log.market_id)
        for liquidation in log.liquidations
        if params.from_timestamp <= liquidation.at.time <= params.to_timestamp
    ]
    found.sort(key=lambda each: -each[1].at.event_index)
    rows = [
        _liquidation(log, each, await _mark(ctx, log, each.at))
        for log, each in found[: params.limit]
    ]
    return {"liquidationEvents": rows}


async def _mark(ctx: Context, log: MarketLog, at: Logged) -> int:
    """No event carries it. It is the rates of the book's fills, averaged over time."""
    ((*_, window),) = await ctx.chain.read(ctx.contracts.market(log.market_id, "getImpliedRate"))
    fills = [
        (each.time, tick_to_rate(order_tick(each.event.args[_LAST_FILLED[name]]), log.tick_step))
        for each in reversed((await indexed(ctx)).events)
        if (name := each.event.name) in _LAST_FILLED
        and each.event.emitter == at.event.emitter
        and each.event_index < at.event_index
    ]
    if not fills:
        return 0
    return mark_from([*fills, (fills[-1][0] - window, fills[-1][1])], window, at.time) or 0


def _liquidation(log: MarketLog, liquidation: Liquidation, mark: int) -> Json:
    at, trade = liquidation.at, liquidation.liquidator_fill.trade
    return {
        "marketId": log.market_id,
        "blockNumber": at.event.block,
        "timestamp": at.time,
        "txHash": at.event.tx_hash,
        "size": trade.size / WAD,
        "rate": mark / WAD,
        "tradeRate": (trade.rate or 0) / WAD,
        "violator": _party(liquidation.violator, liquidation.violator_fill),
        "liquidator": _party(liquidation.liquidator, liquidation.liquidator_fill),
    }


def _party(acc: MarketAcc, fill: Fill) -> Json:
    return {
        "marketAcc": to_hex(acc),
        "prevPositionRate": (fill.before.rate or 0) / WAD,
        "prevPositionSize": fill.before.size / WAD,
        "postPositionRate": (fill.after.rate or 0) / WAD,
        "postPositionSize": fill.after.size / WAD,
    }


@routes.get("/v1/on-chain-events", cost=3)
async def on_chain_events(ctx: Context, params: EventsQuery) -> Json:
    matching = [
        at
        for at in (await indexed(ctx)).events
        if params.event_name in (None, at.event.name)
        and params.source_address in (None, at.event.emitter)
        and params.from_block_number <= at.event.block <= params.to_block_number
    ]
    found = page(matching, params)
    return {"events": [_event(at) for at in found["results"]], "resumeToken": found["resumeToken"]}


def _event(at: Logged) -> Json:
    return {
        "eventName": at.event.name,
        "id": at.id,
        "sourceAddress": at.event.emitter,
        "blockNumber": at.event.block,
        "logIndex": at.event.log_index,
        "txHash": at.event.tx_hash,
        "blockHash": at.block_hash,
        "blockTimestamp": at.time,
        "eventIndex": at.event_index,
        "isFinalized": True,
        "data": _as_json(at.event.args),
    }


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _as_json(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    if isinstance(value, bytes):
        return to_hex(value)
    return value if isinstance(value, bool) else str(value)
