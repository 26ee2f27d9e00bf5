"""Brings the history cache up to date, within a share of the API's budget."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from boros_mcp.notices import report_progress
from boros_mcp.portfolio.history.cache import NEVER, Entry, Gap, HistoryCache, Mark, Progress
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import DAY
from boros_mcp.venue.api.budget import WINDOW_SECONDS, RateLimited
from boros_mcp.venue.api.client import Api, ApiRefused, ApiUnavailable
from boros_mcp.venue.api.records import LARGEST_PAGE, Page, Sync, bulk_limit, cost_of

_MOST_SECONDS = 25  # One more request can take 10, and a call must end within 45.
_STREAMS_AT_ONCE = 16


class Pages(Protocol):
    async def read(self, api: Api, limit: int, token: str | None = None) -> Page[Any]: ...


@dataclass(frozen=True)
class Stream:
    name: str
    feed: Pages
    mark: Callable[[Any], Mark]
    entries: Callable[[Sequence[Any]], Awaitable[list[Entry]]]
    since: int = 0  # Older rows are not needed this time.
    ends_at: int = NEVER  # A market's maturity: it has no rows from long after that.


def at_once(
    convert: Callable[[Sequence[Any]], Iterable[Entry]],
) -> Callable[[Sequence[Any]], Awaitable[list[Entry]]]:
    """For rows that need no word from the chain."""

    async def convert_all(rows: Sequence[Any]) -> list[Entry]:
        return list(convert(rows))

    return convert_all


class _Paused(Exception):
    def __init__(self, seconds: int) -> None:
        self.seconds = seconds


class Syncer:
    """For one call. What it has fetched is kept, so a call that stops is carried on by the next."""

    def __init__(self, api: Api, cache: HistoryCache, units: int) -> None:
        self._api = api
        self._cache = cache
        self._units = max(units, cost_of(LARGEST_PAGE) + 1)
        self._deadline = time.monotonic() + _MOST_SECONDS
        self._slots = asyncio.Semaphore(_STREAMS_AT_ONCE)
        self._rows = 0
        self.indexed: Sync | None = None
        """The earliest block that any list was complete to."""

    async def update(self, streams: Sequence[Stream]) -> None:
        outcomes = await asyncio.gather(*map(self._update, streams), return_exceptions=True)
        waits = []
        for outcome in outcomes:
            if isinstance(outcome, _Paused):
                waits.append(outcome.seconds)
            elif isinstance(outcome, RateLimited):
                waits.append(outcome.details["retryAfterSeconds"])
            elif outcome is not None:
                raise outcome
        if waits:
            raise BorosError(
                "RATE_LIMITED",
                f"The history is not complete yet, so there is no result. {self._rows:,} more rows "
                "are saved, and the rest of Boros's API budget is left for trading.",
                hint=f"Call again in {max(waits)} s. It carries on where it stopped.",
                retryAfterSeconds=max(waits),
            )

    async def _update(self, stream: Stream) -> None:
        cache, name = self._cache, stream.name
        if not cache.progress(name).gaps and cache.has_pending(name):
            cache.forget(name)
        has_newest = restarted = False
        tokens_used: set[str | None] = set()
        while not (old := cache.progress(name)).is_final:
            gaps = old.gaps if has_newest else (Gap(None, NEVER, old.newest), *old.gaps)
            if not gaps or gaps[0].reached < stream.since:
                return
            page = await self._page(stream, gaps[0].token, may_be_stale=not restarted)
            step = page and _advance(stream, old, gaps, page)
            if not page or not step:
                # The cache does not join up with Boros's list: a reorg, or another chain.
                if restarted:
                    raise ApiUnavailable("its history changes from page to page")
                cache.forget(name)
                has_newest, restarted, tokens_used = False, True, set()
                continue
            new, rows = step
            sync = page.sync_status
            if sync and (not self.indexed or sync.block_number < self.indexed.block_number):
                self.indexed = sync
            if cache.extend(name, old, new, await stream.entries(rows)):
                if gaps[0].token in tokens_used:
                    cache.forget(name)
                    raise ApiUnavailable("its pages repeat")
                tokens_used.add(gaps[0].token)
                has_newest, self._rows = True, self._rows + len(rows)
                await report_progress(self._rows, None, "Rows of history fetched")

    async def _page(
        self, stream: Stream, token: str | None, *, may_be_stale: bool
    ) -> Page[Any] | None:
        """None where Boros no longer takes a token that was saved."""
        limit = bulk_limit(token)
        async with self._slots:
            if time.monotonic() > self._deadline:
                raise _Paused(1)
            if self._units < cost_of(limit):
                raise _Paused(WINDOW_SECONDS)
            self._units -= cost_of(limit)
            try:
                return await stream.feed.read(self._api, limit, token)
            except ApiRefused as refusal:
                if token and may_be_stale and refusal.status == 400:
                    return None
                raise


def _advance(
    stream: Stream, old: Progress, gaps: tuple[Gap, ...], page: Page[Any]
) -> tuple[Progress, list[Any]] | None:
    """The progress after a page of the first gap, and the page's new rows."""
    (gap, *rest), rows = gaps, page.results
    marks = [stream.mark(row) for row in (rows if gap.until else rows[:1] + rows[-1:])]
    reached = marks[-1].time if marks else gap.reached
    newest = marks[0] if marks and gap.token is None else old.newest
    if gap.until in marks:
        rows = rows[: marks.index(gap.until)]
    elif gap.until and (not page.resume_token or reached < gap.until.time):
        return None
    elif page.resume_token:
        rest.insert(0, Gap(page.resume_token, reached, gap.until))
    over = gap.token is None and (page.indexed_until or 0) > stream.ends_at + DAY
    return Progress(newest=newest, gaps=tuple(rest), is_final=bool(over) and not rest), rows
