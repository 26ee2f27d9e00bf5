"""Candles and indicators: a summary of the whole window, with its latest rows."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from itertools import dropwhile
from statistics import fmean
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from boros_mcp.notices import warn
from boros_mcp.protocol.text import clean
from boros_mcp.protocol.units import DAY, time_text
from boros_mcp.tools import charts
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.listing import Row
from boros_mcp.tools.framework.paging import fitting, up_to
from boros_mcp.tools.framework.params import MarketId, Params, Time
from boros_mcp.tools.market_rows import apr, from_api, heading, present, units, with_market
from boros_mcp.wiring import App

_WIDTHS = {"5m": 300, "1h": 3600, "1d": DAY, "1w": 7 * DAY}
_USUAL_CHARACTERS = 7_000
_MOST_CANDLES = 200
_MOST_INDICATOR_ROWS = 500

Point = Mapping[str, Any]


class _Series(Params):
    market_id: MarketId
    time_frame: Literal["5m", "1h", "1d", "1w"] = "1h"
    limit: int
    start_timestamp: Time | None = None
    end_timestamp: Time | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.end_timestamp is not None and self.end_timestamp < (self.start_timestamp or 0):
            raise ValueError("endTimestamp: it is before startTimestamp")
        return self

    async def read(self, app: App, path: str, cost: int, **query: Any) -> Any:
        start = self.start_timestamp
        if start is None:
            # One spare bucket, in case Boros's clock is a little behind ours.
            end = min(time.time(), self.end_timestamp or time.time())
            start = max(0, int(end) - (self.limit + 1) * _WIDTHS[self.time_frame])
        window = {"startTimestamp": start, "endTimestamp": self.end_timestamp}
        query |= {"marketId": self.market_id, "timeFrame": self.time_frame, **window}
        return await app.venue.api.get(path, query, cost=cost)

    def within(self, points: Sequence[Point], most: int) -> Sequence[Point]:
        """Boros drops the start of a window of over `most` buckets without a word."""
        if self.start_timestamp is None:
            return points[-self.limit :]
        if len(points) >= most and points[0]["ts"] > self.start_timestamp:
            warn(
                f"Boros gives {most} buckets at most, so this answer starts at "
                f"{time_text(points[0]['ts'])}. For more, widen timeFrame or lower endTimestamp."
            )
        return points

    def shown(self, rows: list[Row]) -> Data:
        if "limit" in self.model_fields_set:
            items = fitting(rows[::-1][: self.limit])[::-1]
        else:
            items = fitting(rows[::-1], _USUAL_CHARACTERS)[::-1]
        data: Data = {"timeFrame": self.time_frame, "items": items}
        if omitted := len(rows) - len(items):
            data["leftOut"] = (
                f"{omitted} earlier rows, which the summary covers. To see them, "
                f"set endTimestamp before {items[0]['time']}."
            )
        return data


def _span(rows: list[Row]) -> Row:
    return {"from": rows[0]["time"], "to": rows[-1]["time"], "count": len(rows)} if rows else {}


class GetMarketOhlcv(_Series):
    limit: Annotated[int, up_to(200)] = 50


@tool("market", public=True, example={"marketId": 1, "timeFrame": "1d", "limit": 3})
@from_api
async def get_market_ohlcv(app: App, args: GetMarketOhlcv) -> Data:
    """Candles of the traded fixed rate, oldest first, with a summary. Volume is in YU. A
    `synthetic` candle had no trade and repeats the last close. No candle is a quote.
    """
    market, labels, answer = await with_market(
        app, args.market_id, args.read(app, "markets/ohlcv", 2)
    )
    candles = _once_traded(args.within(answer["results"], _MOST_CANDLES))
    rows = [
        {"time": time_text(candle["ts"])}
        | {name: apr(candle[name[0]]) for name in ("open", "high", "low", "close")}
        | {"volume": units(candle["v"], 4)}
        | ({} if candle["v"] else {"synthetic": True})
        for candle in candles
    ]
    summary = _span(rows)
    if candles:
        summary |= {
            "open": apr(candles[0]["o"]),
            "high": apr(max(candle["h"] for candle in candles)),
            "low": apr(min(candle["l"] for candle in candles)),
            "close": apr(candles[-1]["c"]),
            "volume": units(sum(candle["v"] for candle in candles), 4),
            "syntheticCount": sum(not candle["v"] for candle in candles),
        }
    return heading(market, labels) | {"summary": summary} | args.shown(rows)


def _once_traded(candles: Sequence[Point]) -> list[Point]:
    """Before a market's first trade Boros sends zeros, which are not rates. After it, 0 is one."""
    return list(dropwhile(lambda candle: not (candle["v"] or candle["c"]), candles))


class GetMarketIndicators(_Series):
    select: list[Literal["u", "fp", "fgi", "ap", "udma"]] = Field(min_length=1)
    udma_periods: list[Annotated[int, up_to(365)]] = Field([7, 30], max_length=10)
    limit: Annotated[int, up_to(200)] = 20
    chart: bool = False


def _indicator_row(point: Point) -> Row:
    mood, averages = point.get("fgi") or {}, point.get("udma") or {}
    return present(
        {
            "time": time_text(point["ts"]),
            "underlyingApr": apr(point.get("u")),
            "futurePremium": apr(point.get("fp")),
            "fearGreedIndex": mood.get("v"),
            "fearGreedClassification": clean(mood["vc"]) if mood else None,
            "assetPrice": point.get("ap"),
        }
        | {f"udma{int(days)}": apr(mean) for days, mean in averages.items()}
    )


def _statistics(rows: list[Row]) -> Row:
    series: dict[str, list[float]] = {}
    for row in rows:
        for name, value in row.items():
            if not isinstance(value, str):
                series.setdefault(name, []).append(value)
    return {
        name: {"last": each[-1], "mean": apr(fmean(each)), "min": min(each), "max": max(each)}
        for name, each in series.items()
    }


@tool("market", core=True, public=True, example={"marketId": 1, "select": ["u"], "limit": 3})
@from_api
async def get_market_indicators(app: App, args: GetMarketIndicators) -> Data:
    """History with a summary. select: u, the venue's funding APR; udma, its averages over
    udmaPeriods days; fp, futures premium; fgi, fear and greed; ap, the asset's USD price.

    chart draws implied against funding. Past funding is no forecast.
    """
    names = dict.fromkeys([*args.select, *(["u"] if args.chart else [])])
    averages = "udma:" + ";".join(map(str, dict.fromkeys(args.udma_periods or [7, 30])))
    select = [averages if name == "udma" else name for name in names]
    reads = [args.read(app, "indicators", len(select), select=select)]
    reads += [args.read(app, "markets/ohlcv", 2)] if args.chart else []
    market, labels, (answer, *implied) = await with_market(
        app, args.market_id, asyncio.gather(*reads)
    )
    points = args.within(answer["results"], _MOST_INDICATOR_ROWS)
    if absent := [name for name in names if all(point.get(name) is None for point in points)]:
        warn(f"Boros has no {', '.join(absent)} for this window.")
    if args.chart and points:
        candles = [c for c in _once_traded(implied[0]["results"]) if c["ts"] >= points[0]["ts"]]
        closes = [(candle["ts"], candle["c"]) for candle in candles]
        funding = [(point["ts"], point["u"]) for point in points if point.get("u") is not None]
        await charts.attach("rates", charts.rate_history(market.symbol, closes, funding))
    rows = [_indicator_row(point) for point in points]
    data = heading(market, labels) | {"summary": _span(rows) | _statistics(rows)}
    if "u" in names and (settled := answer["metadata"].get("uLastSettledTimestamp")):
        data["provisionalAfter"] = time_text(settled)
    return data | args.shown(rows)
