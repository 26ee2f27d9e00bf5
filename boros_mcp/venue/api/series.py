"""A market's candles and indicators, oldest first."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from pydantic import AliasPath, Field

from boros_mcp.protocol.units import DAY, HOUR
from boros_mcp.venue.api.client import Api, within_budget
from boros_mcp.venue.api.records import Number, Page, Record, Time, parsed

TimeFrame = Literal["5m", "1h", "1d", "1w"]
WIDTHS = {"5m": 300, "1h": HOUR, "1d": DAY, "1w": 7 * DAY}
MOST_CANDLES = 200
MOST_POINTS = 500
GENESIS = 1_753_334_471  # Nothing happened on Boros before this.


class Window(NamedTuple):
    """Boros gives only the latest buckets of a long window, so a `whole` one takes more reads."""

    market_id: int
    time_frame: TimeFrame
    start: int
    end: int | None = None
    whole: bool = False

    def query(self, end: int | None) -> dict[str, Any]:
        times = {"startTimestamp": self.start, "endTimestamp": end}
        return {"marketId": self.market_id, "timeFrame": self.time_frame, **times}


class Candle(Record):
    time: Time = Field(alias="ts")
    open: Number = Field(alias="o")
    high: Number = Field(alias="h")
    low: Number = Field(alias="l")
    close: Number = Field(alias="c")
    volume: Number = Field(alias="v")


class FearGreed(Record):
    index: int | Number = Field(alias="v")
    name: str = Field(alias="vc")


class Point(Record):
    """The indicators of one bucket, under the names by which they are selected."""

    time: Time = Field(alias="ts")
    u: Number | None = None
    fp: Number | None = None
    fgi: FearGreed | None = None
    ap: Number | None = None
    udma: dict[int, Number | None] | None = None  # By the number of days.


class Indicators(Record):
    points: list[Point] = Field(alias="results")
    settled_until: Time | None = Field(
        None, validation_alias=AliasPath("metadata", "uLastSettledTimestamp")
    )


async def _backwards[Bucket: (Candle, Point)](
    window: Window, most: int, read: Callable[[int | None], Awaitable[list[Bucket]]]
) -> list[Bucket]:
    buckets = page = await read(window.end)
    while window.whole and len(page) >= most and (first := buckets[0].time) > window.start:
        earlier = await within_budget(partial(read, first - 1))
        page = [each for each in earlier if each.time < first]
        buckets = page + buckets
    return buckets


async def candles(api: Api, window: Window) -> list[Candle]:
    async def read(end: int | None) -> list[Candle]:
        if window.whole and end is not None and end < GENESIS:
            return []
        answer = await api.get("markets/ohlcv", window.query(end), cost=2)
        return parsed(Page[Candle], answer).results

    return await _backwards(window, MOST_CANDLES, read)


async def indicators(
    api: Api, window: Window, select: Sequence[str], max_age: float = 0
) -> Indicators:
    """`select` holds any of u, fp, fgi, ap and the likes of udma:7;30, at one unit each."""
    pages: list[Indicators] = []

    async def read(end: int | None) -> list[Point]:
        # Boros fills gaps forward, so nothing comes before a bucket that is blank.
        if pages and pages[-1].points[0].model_dump(exclude_none=True).keys() == {"time"}:
            return []
        query = window.query(end) | {"select": select}
        answer = await api.get("indicators", query, cost=len(select), max_age=max_age)
        pages.append(parsed(Indicators, answer))
        return pages[-1].points

    points = await _backwards(window, MOST_POINTS, read)
    return pages[0].model_copy(update={"points": points})
