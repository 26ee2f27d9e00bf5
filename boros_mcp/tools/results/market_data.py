"""One market's book, trades, candles and indicators."""

from collections.abc import Sequence
from decimal import Decimal
from statistics import fmean
from typing import Self

from pydantic import ConfigDict, Field

from boros_mcp.protocol.text import clean
from boros_mcp.tools.framework.paging import Page
from boros_mcp.tools.framework.results import (
    Apr,
    Estimate,
    Part,
    Ratio,
    Result,
    RoughApr,
    SideWord,
    Time,
)
from boros_mcp.tools.results.markets import OfMarket, Unrounded, Volume
from boros_mcp.venue.api import series


class BookLevel(Part):
    apr: Apr
    size: Estimate
    total: Estimate


class OrderBook(Result, OfMarket):
    tick_size: Ratio
    as_of: Time
    long: tuple[BookLevel, ...]
    short: tuple[BookLevel, ...]
    left_out: str = ""


class MarketTrade(Part):
    time: Time
    direction: SideWord
    size: Estimate
    rate: RoughApr
    tx_hash: str


class MarketTrades(Page[MarketTrade], OfMarket):
    pass


class Span(Part):
    """A window without rows has none of these."""

    from_: Time | None = None
    to: Time | None = None
    count: int | None = None


class Series[R: Part](Result, OfMarket):
    summary: Span
    time_frame: series.TimeFrame
    items: tuple[R, ...]
    left_out: str = ""


class Candle(Part):
    time: Time
    open: RoughApr
    high: RoughApr
    low: RoughApr
    close: RoughApr
    volume: Volume
    synthetic: bool = False


class CandleSummary(Span):
    open: RoughApr | None = None
    high: RoughApr | None = None
    low: RoughApr | None = None
    close: RoughApr | None = None
    volume: Volume | None = None
    synthetic_count: int | None = None

    @classmethod
    def over(cls, candles: Sequence[series.Candle]) -> Self:
        if not candles:
            return cls()
        return cls.of(
            from_=candles[0].time,
            to=candles[-1].time,
            count=len(candles),
            open=candles[0].open,
            high=max(candle.high for candle in candles),
            low=min(candle.low for candle in candles),
            close=candles[-1].close,
            volume=sum(candle.volume for candle in candles),
            synthetic_count=sum(not candle.volume for candle in candles),
        )


class Candles(Series[Candle]):
    summary: CandleSummary


class IndicatorRow(Part):
    """It also has udma7, udma30 and so on, for the averages that were asked for."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, RoughApr] = Field(init=False)

    time: Time
    underlying_apr: RoughApr | None = None
    future_premium: RoughApr | None = None
    fear_greed_index: int | Unrounded | None = None
    fear_greed_classification: str | None = None
    asset_price: Unrounded | None = None

    @classmethod
    def at(cls, point: series.Point) -> Self:
        averages = (point.udma or {}).items()
        return cls.of(
            time=point.time,
            underlying_apr=point.u,
            future_premium=point.fp,
            fear_greed_index=point.fgi and point.fgi.index,
            fear_greed_classification=point.fgi and clean(point.fgi.name),
            asset_price=point.ap,
            **{f"udma{days}": mean for days, mean in averages if mean is not None},
        )


class Statistics(Part):
    last: int | Unrounded
    mean: RoughApr
    min: int | Unrounded
    max: int | Unrounded


class IndicatorSummary(Span):
    """It also has udma7, udma30 and so on, as the rows do."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Statistics] = Field(init=False)

    underlying_apr: Statistics | None = None
    future_premium: Statistics | None = None
    fear_greed_index: Statistics | None = None
    asset_price: Statistics | None = None

    @classmethod
    def over(cls, rows: Sequence[IndicatorRow]) -> Self:
        columns: dict[str, list[int | Decimal]] = {}
        for name, value in (cell for row in rows for cell in row):
            if isinstance(value, int | Decimal):
                columns.setdefault(name, []).append(value)
        statistics = {
            name: Statistics.of(last=each[-1], mean=fmean(each), min=min(each), max=max(each))
            for name, each in columns.items()
        }
        span = {"from_": rows[0].time, "to": rows[-1].time, "count": len(rows)} if rows else {}
        return cls.of(**span, **statistics)


class Indicators(Series[IndicatorRow]):
    summary: IndicatorSummary
    provisional_after: Time | None = None
