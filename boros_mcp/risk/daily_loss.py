"""How far the account's value has fallen in 24 hours, from readings of it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

from pydantic import BaseModel

from boros_mcp.protocol.units import DAY, WAD, Cash, Rate, Size, Usd, usd_text
from boros_mcp.risk.breaches import Breach, over
from boros_mcp.risk.limits import Limits
from boros_mcp.venue.holdings import Holdings

READING_SECONDS = 900
# Across a longer gap little of a fall would be counted, and its transfers take long to find.
_LONGEST_GAP = 3 * DAY


class Marked(NamedTuple):
    """What the wallet holds in one market."""

    token_id: int
    mark: Rate
    size: Size
    per_rate: Cash  # What it gains if the mark rises by 100% APR.
    paper_gain: Cash = Cash(0)  # What moves of the mark have added to it since it was opened.

    def gain_since(self, mark: int) -> int:
        return self.per_rate * (self.mark - mark) // WAD


class Reading(NamedTuple):
    block: int
    time: int
    value: dict[int, Cash]  # By token.
    markets: dict[int, Marked]

    @classmethod
    def of(cls, held: Holdings, previous: Reading | None = None) -> Self:
        sizes = Counter({market_id: int(share.size) for market_id, share in held.amms.items()})
        for _, position in held.positions():
            sizes[position.market_id] += position.size
        markets = {}
        for market_id, market in held.markets.items():
            size = Size(sizes[market_id])
            marked = Marked(market.token_id, market.mark, size, market.value(size, Rate(WAD)))
            if marked.per_rate and previous and (last := previous.markets.get(market_id)):
                # The gain on what has been closed is no longer on paper.
                kept = min(abs(size), abs(last.size)) if size * last.size > 0 else 0
                gain = last.paper_gain * kept // abs(last.size) if kept else 0
                marked = marked._replace(paper_gain=Cash(gain + marked.gain_since(last.mark)))
            markets[market_id] = marked
        head = held.head
        return cls(head.block, head.time, held.value, markets)


class Flow(NamedTuple):
    """A deposit or, if negative, a withdrawal."""

    block: int
    token_id: int
    amount: Cash


class Skipped(NamedTuple):
    """Blocks that were too many for the RPC to search, and the time of the last."""

    first: int
    last: int
    time: int


class ValueLog(BaseModel):
    readings: list[Reading]  # Oldest first. Only the first can be more than a day old.
    flows: list[Flow] = []
    searched_to: int  # The block up to which flows and fired stops are known.
    searched_at: int
    skipped: Skipped | None = None

    def add(self, reading: Reading) -> None:
        readings, start = [*self.readings], reading.time - DAY
        if reading.block < readings[-1].block:  # From a node that lags.
            return
        # The latest is always kept, since a loss that it shows must not seem to come later.
        if len(readings) > 1 and reading.time - readings[-2].time < READING_SECONDS:
            readings.pop()
        readings.append(reading)
        while readings[1].time <= start:
            del readings[0]
        self.readings = readings
        self.flows = [flow for flow in self.flows if flow.block > readings[0].block]
        if self.skipped and self.skipped.time <= readings[0].time:
            self.skipped = None

    def skip(self, first: int, now: Reading) -> None:
        """Sets blocks aside, so that they do not keep every later one from being searched."""
        self.skipped = Skipped(self.skipped.first if self.skipped else first, now.block, now.time)
        self.searched_to, self.searched_at = now.block, now.time

    def start_with(self, reading: Reading) -> None:
        self.readings = [reading, *(each for each in self.readings if each.time > reading.time)]

    def around_day_start(self, now: Reading) -> tuple[Reading, Reading]:
        return self.readings[0], (*self.readings, now)[1]

    def has_long_gap(self, now: Reading) -> bool:
        first, second = self.around_day_start(now)
        return second.time - first.time > _LONGEST_GAP

    def day_start(self, now: Reading, rates: Mapping[int, Rate]) -> Reading:
        """A reading for the start of the 24 hours, worked back from the one after it.

        `rates` tell when the marks moved. They are the API's word, so each is held between the
        marks that were read. All other change is taken to have come evenly.
        """
        first, second = self.around_day_start(now)
        start, gap = now.time - DAY, second.time - first.time
        value, markets = Counter[int](second.value), dict(second.markets)
        rest = self._fallen(first, second)
        for market_id, rate in rates.items():
            held, was = markets[market_id], first.markets[market_id].mark
            mark = sorted((was, rate, held.mark))[1]
            gain = held.gain_since(mark)
            value[held.token_id] -= gain
            rest[held.token_id] += held.gain_since(was)
            markets[market_id] = held._replace(mark=mark, paper_gain=Cash(held.paper_gain - gain))
        for token_id, fall in rest.items() if gap <= _LONGEST_GAP else ():
            value[token_id] += fall * (second.time - start) // gap
        return Reading(second.block, start, {i: Cash(v) for i, v in value.items()}, markets)

    def loss(self, limits: Limits, now: Reading) -> Usd:
        """A fall between two readings is taken to have come evenly."""
        start = now.time - DAY
        first, second = self.around_day_start(now)
        fall = self.fall(limits, first, now)
        if first.time < start < second.time:
            later = self.fall(limits, second, now)
            fall += (later - fall) * (start - first.time) // (second.time - first.time)
        return Usd(max(0, fall))

    def fall(self, limits: Limits, then: Reading, now: Reading) -> int:
        """In dollars. It is worked out in tokens, so a token's own price plays no part."""
        # Anyone can move the mark of a thin book, so a gain on paper offsets only a loss on paper.
        on_paper = Counter[int]()
        for market_id, held in now.markets.items():
            before = then.markets[market_id].paper_gain if market_id in then.markets else 0
            on_paper[held.token_id] += min(max(0, held.paper_gain), held.paper_gain - before)
        return _dollars(limits, self._fallen(then, now)) + max(0, _dollars(limits, on_paper))

    def _fallen(self, then: Reading, now: Reading) -> Counter[int]:
        fallen = Counter[int](then.value)
        fallen.subtract(now.value)
        for flow in self.flows:
            if then.block < flow.block <= now.block:
                fallen[flow.token_id] += flow.amount
        return fallen


def loss_breaches(limits: Limits, loss: int) -> Iterator[Breach]:
    for breach in over(limits, "daily_loss", loss):
        message = (
            f"The account has lost {breach.needed} in 24 hours, and beyond "
            f"{usd_text(limits.daily_loss)} no risk is added."
        )
        yield breach.model_copy(update={"message": message})


def _dollars(limits: Limits, by_token: Mapping[int, int]) -> int:
    return sum(limits.dollars(token_id, amount) for token_id, amount in by_token.items())
