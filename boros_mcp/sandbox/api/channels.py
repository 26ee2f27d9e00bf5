"""What each channel of Boros's stream says about a run of blocks."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import NamedTuple

from boros_mcp.protocol.ids import from_hex, pack_account, to_hex
from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.endpoints.order_book import BookQuery, order_book
from boros_mcp.sandbox.api.errors import ApiError
from boros_mcp.sandbox.api.index.indexer import Index
from boros_mcp.sandbox.api.index.records import AccountLog, Logged
from boros_mcp.sandbox.api.quotes import market_rows
from boros_mcp.sandbox.api.routes import Json

_STATISTICS = (
    *("markApr", "midApr", "lastTradedApr", "floatingApr", "longYieldApr"),
    *("volume24h", "notionalOI", "nextSettlementTime"),
)
_MARKET_DATA = {"mk": "markApr", "mid": "midApr", "lt": "lastTradedApr", "oi": "notionalOI"}
_MAY_BE_ABSENT = {
    "nst": "nextSettlementTime",
    "bb": "bestBid",
    "ba": "bestAsk",
    "ai": "ammImpliedApr",
}


class Update(NamedTuple):
    channel: str
    event: str
    payload: Json | str


async def updates(
    ctx: Context, index: Index, channels: set[str], after: int
) -> AsyncIterator[Update]:
    """From the blocks after that one. A name that Boros would not know gets nothing."""
    names = [(channel, *channel.partition(":")[::2]) for channel in sorted(channels)]
    for channel, kind, rest in names:
        with suppress(LookupError, ValueError):
            for event, payload in _from_index(index, channel, kind, rest, after):
                yield Update(channel, event, payload)
    quoted = {rest for _, kind, rest in names if kind in ("market-data", "statistics")}
    markets = [market for id_, market in ctx.world.markets.items() if str(id_) in quoted]
    for row in await market_rows(ctx, markets) if markets else ():
        data, market_id = row["data"], row["marketId"]
        short = {"mId": market_id, "bn": index.block, "bt": index.time}
        short |= {key: data[name] for key, name in _MARKET_DATA.items()}
        short |= {key: data[name] for key, name in _MAY_BE_ABSENT.items() if data.get(name)}
        yield Update(f"market-data:{market_id}", "market-data-update", short)
        channel = f"statistics:{market_id}"
        yield Update(channel, f"{channel}:update", {n: data[n] for n in _STATISTICS if n in data})
    for channel, kind, rest in names:
        if kind in ("orderbook", "orderbook-include-amm"):
            with suppress(ApiError, ValueError):
                (market, width), has_amm = rest.split(":"), kind != "orderbook"
                query = {"marketId": market, "tickSize": width, "includeAmm": has_amm}
                book = await order_book(ctx, BookQuery.model_validate(query))
                yield Update(channel, f"{kind}-update" if has_amm else f"{channel}:update", book)


def _from_index(
    index: Index, channel: str, kind: str, rest: str, after: int
) -> Iterator[tuple[str, Json | str]]:
    if rest != rest.lower():
        return
    if kind == "market-trade":
        for trade in index.markets[int(rest)].trades:
            if trade.at.event.block > after:
                where = {"blockTimestamp": trade.at.time, "txHash": trade.at.event.tx_hash}
                yield (
                    f"{channel}:update",
                    {"rate": trade.rate / WAD, "size": trade.size / WAD} | where,
                )
    elif kind == "account-updates":
        yield from _account_updates(index.account(pack_account(rest)), after)
    elif kind == "account":
        log = index.account(from_hex(rest))
        events = {event for event, _ in _account_updates(log, after)}
        changes = {
            "Position": "position-update" in events,
            "LimitOrder": "order-update" in events,
            "Collateral": any(transfer.at.event.block > after for transfer in log.transfers),
        }
        yield from ((f"{channel}:update", what) for what, has in changes.items() if has)


def _account_updates(log: AccountLog, after: int) -> Iterator[tuple[str, Json]]:
    def where(at: Logged, market_id: int) -> Json:
        event = at.event
        return {
            "ei": at.event_index,
            "bn": event.block,
            "bt": at.time,
            "tx": event.tx_hash,
            "mId": market_id,
        }

    for (acc, market_id), position in log.positions.items():
        for fill in (each for each in position.fills if each.at.event.block > after):
            old, new = fill.before, fill.after
            figures = {"prs": old.size, "pts": new.size, "prf": old.rate, "ptf": new.rate}
            texts = {key: str(value or 0) for key, value in figures.items()}
            yield "position-update", where(fill.at, market_id) | {"ma": to_hex(acc)} | texts
    for order in (each for each in log.orders if each.updated.event.block > after):
        sizes = {"oId": str(order.order_id), "ps": str(order.size), "us": str(order.unfilled)}
        codes = {"sd": order.side, "tk": order.tick, "ot": order.kind, "os": order.status}
        yield "order-update", where(order.updated, order.market_id) | sizes | codes
