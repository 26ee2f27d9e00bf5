"""Realised profit and loss over time, as the points of a chart."""

from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from boros_mcp.agent.profile import Profile
from boros_mcp.portfolio.history.cache import NEVER, Entry
from boros_mcp.portfolio.history.ledger import open_ledger, wait_for_indexer
from boros_mcp.portfolio.history.pnl import EARNINGS
from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MAIN_ACCOUNT
from boros_mcp.protocol.units import DAY, WAD, Usd
from boros_mcp.venue.api.directory import Asset
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.cache import Cache
from boros_mcp.venue.holdings import Holdings

DAYS = 30
WIDTH, HEIGHT = 600, 160
_KEPT_SECONDS = 600
_MOST_READS, _READS_SECONDS = 6, 300


class Curve(NamedTuple):
    """Dollars at today's prices. `points` and `zero` are in the chart's own coordinates."""

    points: str
    zero: float
    start: int
    lowest: Usd
    highest: Usd
    total: Usd


class Chart(NamedTuple):
    curve: Curve | None  # None without any earnings.
    until: int | None = None  # Where the account has changed since.
    days: int = DAYS
    width: int = WIDTH
    height: int = HEIGHT


def curve(entries: Iterable[Entry], assets: Mapping[int, Asset], now: int) -> Curve | None:
    totals: dict[int, int] = {}
    start = total = 0
    for entry in entries:
        if entry.kind in EARNINGS and (asset := assets.get(entry.token_id)):
            start = start or entry.time
            total += entry.amount * asset.price // WAD
            totals[min(WIDTH, (entry.time - start) * WIDTH // max(1, now - start))] = total
    if not totals:
        return None
    lowest, highest = min(0, *totals.values()), max(0, *totals.values())

    def height(dollars: int) -> float:
        return round((highest - dollars) / max(1, highest - lowest) * HEIGHT, 1)

    # Money moves in steps, so each level holds until the next.
    steps, level = [], 0
    for x, dollars in (totals | {WIDTH: total}).items():
        steps += [f"{x},{height(level)}", f"{x},{height(dollars)}"]
        level = dollars
    return Curve(" ".join(steps), height(0), start, Usd(lowest), Usd(highest), Usd(total))


class _Read(NamedTuple):
    holdings: Hashable
    chart: Chart
    until: int
    at: Moment


class Charts:
    """Reads the history again when the chain shows that cash or a position has changed."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._last: dict[str, _Read] = {}
        self._tries = deque[Moment](maxlen=_MOST_READS)
        self._limited: Moment | None = None
        self._reading = Cache[None]()

    async def of(self, owner: str, held: Holdings) -> Chart | None:
        """None until the history has been read once."""
        holdings = _what_earnings_change(held)
        last = self._last.get(owner)
        if not last or last.holdings != holdings or last.at.age > _KEPT_SECONDS:
            await if_available(self._reading.get(owner, 0, partial(self._read, owner, holdings)))
        if not (last := self._last.get(owner)):
            return None
        return last.chart if last.holdings == holdings else last.chart._replace(until=last.until)

    async def _read(self, owner: str, holdings: Hashable) -> None:
        """An open tab must leave the API's budget to trading."""
        if len(self._tries) == _MOST_READS and self._tries[0].age < _READS_SECONDS:
            return
        if self._limited and self._limited.age < _KEPT_SECONDS:
            return
        self._tries.append(Moment.now())
        venue, settings = self._profile.venue, self._profile.settings
        try:
            head = await wait_for_indexer(venue, owner, NEVER)
            since = head.time - DAYS * DAY
            async with open_ledger(venue, settings, owner, MAIN_ACCOUNT, since) as ledger:
                assets = await venue.directory.collaterals()
                chart = Chart(curve(ledger.entries(since), assets, ledger.now))
        except BorosError as error:
            if error.code == "RATE_LIMITED":  # A long history is read a part at a time.
                self._limited = Moment.now()
            return
        reached = ledger.complete_before(head)
        until = min(ledger.now, reached - 1)
        self._last[owner] = _Read(
            holdings if reached == NEVER else None, chart, until, Moment.now()
        )


def _what_earnings_change(held: Holdings) -> Hashable:
    return (
        frozenset((acc, account.cash) for acc, account in held.accounts.items()),
        frozenset((account.acc, each.market_id, each.size) for account, each in held.positions()),
    )
