"""Candles and indicators: a summary of the whole window, with its latest rows."""

import asyncio
import time
from collections.abc import Sequence
from itertools import dropwhile
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from boros_mcp.notices import wants_whole, warn
from boros_mcp.protocol.units import time_text
from boros_mcp.tools import charts
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.paging import leading, up_to
from boros_mcp.tools.framework.params import MarketId, Params, Time
from boros_mcp.tools.results.market_data import (
    Candle,
    Candles,
    CandleSummary,
    IndicatorRow,
    Indicators,
    IndicatorSummary,
)
from boros_mcp.tools.results.markets import heading
from boros_mcp.venue.api import series
from boros_mcp.wiring import App

_USUAL_CHARACTERS = 7_000
_MOST_ROWS = 200


def _fits(limit: int) -> int:
    if limit > _MOST_ROWS and not wants_whole():
        raise ValueError(f"it is at most {_MOST_ROWS}; for a longer time, widen timeFrame")
    return limit


_Rows = Annotated[
    int,
    Field(ge=1),
    AfterValidator(_fits),
    WithJsonSchema({"type": "integer", "minimum": 1, "maximum": _MOST_ROWS}),
]


class _Series(Params):
    market_id: MarketId
    time_frame: series.TimeFrame = "1h"
    limit: int
    start_timestamp: Time | None = None
    end_timestamp: Time | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.end_timestamp is not None and self.end_timestamp < (self.start_timestamp or 0):
            raise ValueError("endTimestamp: it is before startTimestamp")
        return self

    def window(self) -> series.Window:
        start = self.start_timestamp
        if start is None:
            # One spare bucket, in case Boros's clock is a little behind ours.
            end = min(time.time(), self.end_timestamp or time.time())
            start = max(0, int(end) - (self.limit + 1) * series.WIDTHS[self.time_frame])
        whole = wants_whole()
        return series.Window(self.market_id, self.time_frame, start, self.end_timestamp, whole)

    def within[Bucket: (series.Candle, series.Point)](
        self, buckets: list[Bucket], most: int
    ) -> list[Bucket]:
        """Boros drops the start of a window of over `most` buckets without a word."""
        if self.start_timestamp is None:
            return buckets[-self.limit :]
        if len(buckets) >= most and buckets[0].time > self.start_timestamp and not wants_whole():
            warn(
                f"Boros gives {most} buckets at most, so the summary starts at "
                f"{time_text(buckets[0].time)}. For more, widen timeFrame or lower endTimestamp."
            )
        return buckets

    def shown(self, rows: Sequence[Candle | IndicatorRow]) -> dict[str, Any]:
        """The latest rows, as fields of a `Series`."""
        if "limit" in self.model_fields_set:
            items = leading(rows[::-1][: self.limit], self.limit)[::-1]
        else:
            items = leading(rows[::-1], len(rows), _USUAL_CHARACTERS)[::-1]
        fields: dict[str, Any] = {"time_frame": self.time_frame, "items": items}
        if omitted := len(rows) - len(items):
            fields["left_out"] = (
                f"{omitted} earlier rows, which the summary covers. To see them, "
                f"set endTimestamp before {time_text(items[0].time.timestamp())}."
            )
        return fields


class GetMarketOhlcv(_Series):
    limit: _Rows = 50


@tool("market", public=True, example={"marketId": 1, "timeFrame": "1d", "limit": 3})
async def get_market_ohlcv(app: App, args: GetMarketOhlcv) -> Candles:
    """Candles of the traded fixed rate, oldest first, with a summary. Volume is in YU. A
    `synthetic` candle had no trade and repeats the last close. No candle is a quote.
    """
    read = series.candles(app.venue.api, args.window())
    labels, found = await app.venue.directory.labelling(args.market_id, read)
    candles = _once_traded(args.within(found, series.MOST_CANDLES))
    rows = [Candle.of(candle, synthetic=not candle.volume) for candle in candles]
    summary = CandleSummary.over(candles)
    return Candles.of(**heading(labels, args.market_id), **args.shown(rows), summary=summary)


def _once_traded(candles: Sequence[series.Candle]) -> list[series.Candle]:
    """Before a market's first trade Boros sends zeros, which are not rates. After it, 0 is one."""
    return list(dropwhile(lambda candle: not (candle.volume or candle.close), candles))


class GetMarketIndicators(_Series):
    select: list[Literal["u", "fp", "fgi", "ap", "udma"]] = Field(min_length=1)
    udma_periods: list[Annotated[int, up_to(365)]] = Field([7, 30], max_length=10)
    limit: _Rows = 20
    chart: bool = False


@tool("market", core=True, public=True, example={"marketId": 1, "select": ["u"], "limit": 3})
async def get_market_indicators(app: App, args: GetMarketIndicators) -> Indicators:
    """History with a summary. select: u, the venue's funding APR; udma, its averages over
    udmaPeriods days; fp, futures premium; fgi, fear and greed; ap, the asset's USD price.

    chart draws implied against funding. Past funding is no forecast.
    """
    names = dict.fromkeys([*args.select, *(["u"] if args.chart else [])])
    averages = "udma:" + ";".join(map(str, dict.fromkeys(args.udma_periods or [7, 30])))
    select = [averages if name == "udma" else name for name in names]
    api, window = app.venue.api, args.window()
    reads = asyncio.gather(
        series.indicators(api, window, select),
        series.candles(api, window) if args.chart else asyncio.sleep(0, list[series.Candle]()),
    )
    labels, (found, candles) = await app.venue.directory.labelling(args.market_id, reads)
    points = args.within(found.points, series.MOST_POINTS)
    if absent := [name for name in names if all(getattr(each, name) is None for each in points)]:
        warn(f"Boros has no {', '.join(absent)} for this window.")
    if args.chart and points:
        closes = [(c.time, c.close) for c in _once_traded(candles) if c.time >= points[0].time]
        funding = [(point.time, point.u) for point in points if point.u is not None]
        symbol = labels.market(args.market_id)
        await charts.attach("rates", charts.rate_history(symbol, closes, funding))
    rows = [IndicatorRow.at(point) for point in points]
    return Indicators.of(
        **heading(labels, args.market_id),
        **args.shown(rows),
        summary=IndicatorSummary.over(rows),
        provisional_after=("u" in names and found.settled_until) or None,
    )
