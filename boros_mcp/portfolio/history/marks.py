"""A market's mark and time to maturity at a past moment.

A public RPC keeps no old state, and Boros lists no past marks. But the mark is a function of the
fills on the book, and Boros lists the contracts' events, so it is worked out as the contract did.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from boros_mcp.portfolio.history.cache import Entry, HistoryCache
from boros_mcp.protocol.ids import FIndex, order_tick
from boros_mcp.protocol.ticks import tick_to_rate
from boros_mcp.protocol.units import WAD, YEAR, Cash, Rate, trunc_div
from boros_mcp.venue.api.activity import (
    ContractEvent,
    SettlementQuery,
    contract_events,
    settlements,
)
from boros_mcp.venue.api.client import Api, ApiRefused, ApiUnavailable
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.api.event_data import BookFill, IndexUpdate
from boros_mcp.venue.api.records import parsed
from boros_mcp.venue.venue import Venue

_FILLS = ("LimitOrderFilled", "LimitOrderPartiallyFilled")
_PAGE, _MOST_PAGES = 1000, 4
_NEGLIGIBLE = 1e-12


class PastMarket(NamedTuple):
    mark: Rate
    time_to_maturity: int

    def value(self, size: int, cost: int = 0) -> Cash:
        """Of a position that pays `cost` a year."""
        return Cash((size * self.mark // WAD - cost) * self.time_to_maturity // YEAR)


def mark_from(fills: Sequence[tuple[int, int]], window: int, at: int) -> int | None:
    """`fills` are times and rates, newest first. None if they do not reach far enough back.

    After each fill the mark moves in a straight line to its rate, and arrives after `window`.
    """
    steps, weight = [], 1.0
    for time, rate in fills:
        elapsed, at = min(window, at - time), time
        steps.append((elapsed, rate))
        weight *= 1 - elapsed / window
        if weight < _NEGLIGIBLE:
            mark = rate
            for seconds, target in reversed(steps):
                mark = trunc_div(target * seconds + mark * (window - seconds), window)
            return mark
    return None


async def markets_before(
    venue: Venue, cache: HistoryCache, market_ids: Iterable[int], before: int
) -> dict[int, PastMarket]:
    """In the last second before a time that Boros has indexed. Unknown ones are left out."""
    found, wanted = {}, []

    def name(listing: Listing) -> str:
        return f"mark {listing.address} {listing.maturity} {before}"

    for listing in (await venue.directory.by_ids(market_ids)).values():
        if kept := next(cache.entries(name(listing)), None):
            found[listing.market_id] = PastMarket(Rate(kept.amount), kept.size or 0)
        else:
            wanted.append(listing)
    with suppress(ApiUnavailable, ApiRefused):
        async for listing, past in _work_out(venue, wanted, before - 1):
            found[listing.market_id] = past
            entry = Entry(before, "mark", 0, Cash(past.mark), size=past.time_to_maturity)
            cache.keep(name(listing), entry)
    return found


async def _work_out(
    venue: Venue, listings: Sequence[Listing], at: int
) -> AsyncIterator[tuple[Listing, PastMarket]]:
    if not listings:
        return
    views = ("getImpliedRate", "getMarketConfig")
    reads = [venue.chain.contracts.market(m.market_id, view) for m in listings for view in views]
    answers, block = await asyncio.gather(
        venue.chain.read(*reads), _block_after(venue.api, listings, at)
    )
    shares = len(listings) > 1
    updates = _Search(venue.api, ("FIndexUpdated",), block, at, shares=shares)
    fills = _Search(venue.api, _FILLS, block, at, shares=shares)
    for listing, implied, config in zip(listings, answers[::2], answers[1::2], strict=True):
        mark, _, traded_at, window = implied
        if not config["useImpliedAsMarkRate"]:
            continue
        settled_at = await updates.find(listing, _settled_at)
        if traded_at + window > at:
            mark = await fills.find(listing, _mark_solver(listing, window, at))
        if mark is not None and settled_at is not None:
            yield listing, PastMarket(mark, max(0, listing.maturity - settled_at))


def _settled_at(events: Sequence[ContractEvent]) -> int | None:
    return FIndex.unpack(parsed(IndexUpdate, events[0].data).new_index).time if events else None


def _mark_solver(
    listing: Listing, window: int, at: int
) -> Callable[[Sequence[ContractEvent]], int | None]:
    def solve(events: Sequence[ContractEvent]) -> int | None:
        ticks = ((each.time, order_tick(parsed(BookFill, each.data).order_id)) for each in events)
        rates = [(time, tick_to_rate(tick, listing.tick_step)) for time, tick in ticks]
        return mark_from(rates, window, at)

    return solve


async def _block_after(api: Api, listings: Sequence[Listing], at: int) -> int | None:
    """Events are asked for by block, and the next settlement names one. None is the latest."""
    listing = min(listings, key=lambda each: each.period)
    query = SettlementQuery([listing], [listing.market_id], at - 2 * listing.period, at)
    rows = await settlements(api, query, max_age=0)
    return min((row.event_index // 10**6 for row in rows if row.block_timestamp > at), default=None)


class _Search:
    """Looks back through events. One page of all markets' events serves the busy ones."""

    def __init__(
        self, api: Api, names: Sequence[str], block: int | None, at: int, *, shares: bool
    ) -> None:
        self._api, self._names, self._block, self._at = api, names, block, at
        self._shared: list[ContractEvent] | None = None if shares else []

    async def find(
        self, listing: Listing, solve: Callable[[Sequence[ContractEvent]], int | None]
    ) -> int | None:
        address = listing.address.lower()
        if self._shared is None:
            self._shared = await self._further(None, [], dict.fromkeys(self._names), {})
        answer = solve([each for each in self._shared if each.source_address.lower() == address])
        read: list[ContractEvent] = []
        tokens: dict[str, str | None] = dict.fromkeys(self._names)
        reached: dict[str, int] = {}
        for _ in range(_MOST_PAGES):
            if answer is not None or not tokens:
                break
            answer = solve(await self._further(address, read, tokens, reached))
        return answer

    async def _further(
        self,
        source: str | None,
        read: list[ContractEvent],
        tokens: dict[str, str | None],
        reached: dict[str, int],
    ) -> list[ContractEvent]:
        """Reads a page more of each name. Gives the events newest first, as far as none lacks."""
        asked: Mapping[str, str | None] = dict(tokens)
        pages = await asyncio.gather(
            *(
                contract_events(self._api, name, source, (None, self._block), _PAGE, token)
                for name, token in asked.items()
            )
        )
        for name, page in zip(asked, pages, strict=True):
            read += page.events
            if page.resume_token and page.events:
                tokens[name], reached[name] = page.resume_token, page.events[-1].block_number
            else:
                del tokens[name]
        floor = max((reached[name] for name in tokens), default=-1)
        whole = (each for each in read if each.block_number > floor and each.time <= self._at)
        return sorted(whole, key=lambda each: (each.block_number, each.log_index), reverse=True)
