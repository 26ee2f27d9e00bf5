"""An archive in Boros's layout: the sandbox's own markets so far, and a few made-up past ones."""

import io
import json
import math
import zipfile
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cache
from itertools import groupby

from aiohttp import web

from boros_mcp.protocol.units import DAY, HOUR, WAD, time_text
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.errors import ApiError
from boros_mcp.sandbox.api.index import indexed
from boros_mcp.sandbox.api.index.records import MarketLog
from boros_mcp.sandbox.api.params import Params
from boros_mcp.sandbox.api.routes import ARCHIVE_PREFIX, Json, Routes
from boros_mcp.sandbox.world import SETTLEMENT_DELAY, Feed

routes = Routes(ARCHIVE_PREFIX)
_FIRST_PAST_ID = 9001
_PAST_MATURITIES = ((2026, 3, 27), (2026, 4, 24), (2026, 5, 29))
_PAST_FEEDS = (
    Feed(symbol="hyperliquid-btc", venue="Hyperliquid", asset="BTC", period=HOUR, mean=0.1),
    Feed(symbol="okx-eth", venue="OKX", asset="ETH", period=8 * HOUR, mean=0.06),
)
Files = dict[str, bytes]
_HALF_SPREAD = 0.0004


def packed(kind: str, folder: str, rows: Iterable[Json]) -> Files:
    """Rows in order of time, as one ZIP a month."""
    files = {}
    for month, of_month in groupby(rows, lambda row: row["datetime"][:7]):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            text = "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in of_month)
            archive.writestr(zipfile.ZipInfo(f"{month}.ndjson"), text, zipfile.ZIP_DEFLATED)
        files[f"{kind}/{folder}/{month}.ndjson.zip"] = buffer.getvalue()
    return files


def _stamp(time: int) -> Json:
    return {"timestamp": time, "datetime": time_text(time), "blockNumber": 0}


def settlement_row(time: int, apr: float, tx_hash: str = "0x" + "00" * 32) -> Json:
    return _stamp(time) | {"settlementApr": apr, "txHash": tx_hash}


def quote_row(time: int, mark: float) -> Json:
    """The book is taken to have stood evenly around the mark."""
    return (
        _stamp(time)
        | dict.fromkeys(("midApr", "markApr", "lastTradedApr"), mark)
        | {"bestBid": round(mark - _HALF_SPREAD, 6), "bestAsk": round(mark + _HALF_SPREAD, 6)}
        | dict.fromkeys(("ammImpliedApr", "notionalOI", "latestSettlementApr"))
    )


def made_up_market(market_id: int, feed: Feed, maturity: int, lifetime: int) -> Files:
    """A market that was never on the chain. Like real ones, it misses a settlement."""
    date = datetime.fromtimestamp(maturity, UTC)
    folder = f"{market_id}-{feed.venue}-{feed.asset}-{date:%d%b%Y}".upper()
    listed = maturity - lifetime
    missed = maturity - 20 * feed.period

    def settlements() -> Iterator[Json]:
        yield settlement_row(listed + 900, 0)
        for end in range(listed + feed.period, maturity + 1, feed.period):
            ends = (missed, end) if end - feed.period == missed else (end,)
            if end != missed:
                yield settlement_row(end + SETTLEMENT_DELAY, sum(map(feed.apr, ends)) / len(ends))

    def mark(time: int) -> float:
        return round(feed.mean + 0.02 * math.sin(market_id * 2 + time / HOUR / 170), 6)

    quotes = (quote_row(time, mark(time)) for time in range(listed + HOUR, maturity, HOUR))
    return packed("settlement", folder, settlements()) | packed("market-data", folder, quotes)


class FileQuery(Params):
    path: str


class Published(dict[int, tuple[int, Files]]):
    """By market id, its files and how many settlements they hold."""


@cache
def _past() -> Files:
    files: Files = {}
    dates = [int(datetime(*date, tzinfo=UTC).timestamp()) for date in _PAST_MATURITIES]
    markets = ((feed, date) for feed in _PAST_FEEDS for date in dates)
    for market_id, (feed, maturity) in enumerate(markets, _FIRST_PAST_ID):
        files |= made_up_market(market_id, feed, maturity, 42 * DAY)
    return files


def _history(log: MarketLog, folder: str) -> Files:
    settlements = [settlement_row(log.fundings[0].start, 0)] + [
        settlement_row(each.at.time, each.rate / WAD, each.at.event.tx_hash)
        for each in log.fundings
    ]
    trades = [trade for trade in log.trades if trade.on_book]
    quotes = [
        quote_row(hour, trades[earlier - 1].rate / WAD)
        for hour in range(log.fundings[0].start, log.fundings[-1].end, HOUR)
        if (earlier := bisect_right(trades, hour, key=lambda trade: trade.at.time))
    ]
    files = packed("settlement", folder, settlements)
    return files | packed("market-data", folder, quotes)


async def _files(ctx: Context) -> Files:
    index, published, files = await indexed(ctx), ctx.cache(Published), dict(_past())
    for market_id, log in index.markets.items():
        if not log.fundings:
            continue
        if market_id not in published or published[market_id][0] != len(log.fundings):
            folder = f"{market_id}-{ctx.world.markets[market_id].symbol}"
            published[market_id] = len(log.fundings), _history(log, folder)
        files |= published[market_id][1]
    return files


@routes.get("/files.json", cost=0)
async def manifest(ctx: Context) -> list[Json]:
    return [{"path": path, "size": len(data)} for path, data in (await _files(ctx)).items()]


@routes.get(r"/{path:.+\.zip}", cost=0)
async def file(ctx: Context, params: FileQuery) -> web.Response:
    if (data := (await _files(ctx)).get(params.path)) is None:
        raise ApiError.plain(404, "Not Found")
    return web.Response(body=data, content_type="application/zip")
