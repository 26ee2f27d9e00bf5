"""All of one sub-account's entries, from Boros's lists and the chain."""

import asyncio
import heapq
import sqlite3
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Hashable, Iterator
from contextlib import asynccontextmanager, closing
from functools import partial
from operator import attrgetter

from msgspec.structs import replace

from boros_mcp.notices import warn
from boros_mcp.portfolio.history import entries
from boros_mcp.portfolio.history.cache import NEVER, Entry, HistoryCache, Mark, place_and_day, total
from boros_mcp.portfolio.history.sync import Stream, Syncer, at_once
from boros_mcp.portfolio.history.vaults import MOVES, VaultBooks
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MAIN_ACCOUNT, MarketAcc, pack_account, to_hex
from boros_mcp.protocol.units import HOUR, Cash, time_text
from boros_mcp.settings import Settings
from boros_mcp.venue.api import indexer, payments
from boros_mcp.venue.api.records import ROWS_PER_UNIT
from boros_mcp.venue.chain import Head
from boros_mcp.venue.venue import Venue

INDEXER_PAUSES = (0.5, 1, 1.5, 2, 3)  # Each look costs a compute unit.
_time = attrgetter("time")


class Ledger:
    def __init__(
        self, venue: Venue, cache: HistoryCache, syncer: Syncer, owner: str, account_id: int
    ) -> None:
        self.markets: list[tuple[MarketAcc, int]] = []
        """Every margin account and market that was ever entered."""
        self.now = 0
        self.cache = cache
        self.owner, self.account_id = owner, account_id
        self.vaults = VaultBooks(venue, cache, syncer, owner)
        self._chain, self._holdings, self._syncer = venue.chain, venue.holdings, syncer
        self._venue, self._api = venue, venue.api
        self._account = pack_account(owner, account_id)
        self._streams: list[Stream] = []
        self._settlements = f"settlements {to_hex(self._account)}"  # That stream's name.
        self._fills: dict[tuple[MarketAcc, int], Stream] = {}
        self._transfers: list[Entry] = []
        self._entrances: list[Entry] = []

    async def update(self, since: int = 0) -> None:
        """Afterwards the entries from `since` on are complete."""
        holdings = self._holdings
        self.markets = await holdings.ever_entered(self.owner, self.account_id)
        token_ids = sorted({market.token_id for market in holdings.markets.values()})
        fees = [self._chain.contracts.hub("getCashFeeData", token_id) for token_id in token_ids]
        state = await self._chain.snapshot(extra=fees)
        self.now = state.head.time
        self._fills = {
            (acc, id_): entries.fills_stream(self._venue, acc, id_, holdings.markets[id_].maturity)
            for acc, id_ in self.markets
        }
        transfers, *others = self._whole_account(since)
        self._streams = [*others, *self._fills.values()]
        await self._syncer.update([transfers, *self._streams])

        # Boros lists no entrance fees. Each is put at today's size, and at the first order.
        entrance = dict(zip(token_ids, (d["marketEntranceFee"] for d in state.extra), strict=True))
        for (acc, market_id), stream in self._fills.items():
            if fee := entrance[acc.token_id]:
                time = await self._entered_at(acc, market_id, stream)
                paid = Entry(time, "entrance_fee", acc.token_id, -fee, fee, market_id, acc.is_cross)
                self._entrances.append(replace(paid, status="estimated"))
        self._entrances.sort(key=_time)
        self._transfers = list(self.cache.entries(transfers.name))
        if self.account_id == MAIN_ACCOUNT:
            self._transfers = await self.vaults.book(self._transfers, entrance)
        else:  # Only the main account holds vaults. To any other, such a move is a transfer.
            self._transfers = [
                replace(entry, kind="amm_transfer") if entry.kind in MOVES else entry
                for entry in self._transfers
            ]

    @property
    def market_ids(self) -> set[int]:
        return {market_id for _, market_id in self.markets} | self.vaults.tokens.keys()

    def complete_before(self, head: Head) -> int:
        """The first second whose entries may be missing, as seen from `head`."""
        indexed = self._syncer.indexed
        return indexed.timestamp + 1 if indexed and indexed.block_number < head.number else NEVER

    def warn_if_behind(self, head: Head, before: int) -> int:
        if (reached := self.complete_before(head)) < before:
            warn(
                f"Boros's history reaches only to {time_text(reached - 1)}, so any later trade, "
                "settlement or transfer is missing. Ask again shortly."
            )
        return reached

    def entries(self, since: int = 0, before: int = NEVER, daily: bool = False) -> Iterator[Entry]:
        """Oldest first, without holding them all. `daily` joins a position's settlements by day."""
        kept = (self._transfers, self._entrances)
        few = ([entry for entry in each if since <= entry.time < before] for each in kept)
        names = [stream.name for stream in self._streams]
        if daily:
            names.remove(self._settlements)
        many = (self.cache.entries(name, since, before) for name in names)
        days = self._settled_days(since, before) if daily else []
        return heapq.merge(*few, *many, days, key=_time)

    def _settled_days(self, since: int, before: int) -> list[Entry]:
        """Each has the time of the day's last settlement, and the mean of the rates."""
        parts, counts = defaultdict(list), Counter[Hashable]()
        for entry, count in self.cache.sums(self._settlements, since, before):
            if since <= entry.time < before:
                parts[day := place_and_day(entry)].append(entry)
                counts[day] += count
        days = ((total(alike), counts[day]) for day, alike in parts.items())
        return sorted((replace(e, rate=round((e.rate or 0) / n, 12)) for e, n in days), key=_time)

    def trades(self, acc: MarketAcc, market_id: int, before: int = NEVER) -> Iterator[Entry]:
        listed = self.cache.entries(self._fills[acc, market_id].name, 0, before)
        return (entry for entry in listed if entry.kind == "trade")

    def sums(self, since: int, before: int) -> Iterator[tuple[Entry, int]]:
        """All entries, like ones as one with their number. No sum spans an end of the period."""
        yield from ((entry, 1) for entry in (*self._transfers, *self._entrances))
        for stream in self._streams:
            yield from self.cache.sums(stream.name, since, before)

    async def _entered_at(self, acc: MarketAcc, market_id: int, fills: Stream) -> int:
        """A first trade without a fee filled an order that had rested, perhaps for long."""
        first = next(self.trades(acc, market_id), None)
        if first and first.fee:
            return first.time
        name = f"entry {fills.name}"
        if kept := next(self.cache.entries(name), None):
            return kept.time
        feed = indexer.orders(self.owner, self.account_id).where(marketId=market_id)
        orders = (await feed.read(self._api, ROWS_PER_UNIT)).results
        times = [order.placed_timestamp for order in orders if order.market_acc == acc]
        time = min([first.time if first else self.now, fills.ends_at, *times])
        if time < self.now:
            self.cache.keep(name, Entry(time, "entry", 0, Cash(0)))
        return time

    def _whole_account(self, since: int) -> list[Stream]:
        owner, account_id, account = self.owner, self.account_id, to_hex(self._account)
        return [
            Stream(
                f"transfers {account}",
                indexer.transfers(owner, account_id),
                lambda row: Mark(row.block_timestamp, row.transfer_log_id),
                at_once(lambda rows: (e for r in rows for e in entries.of_transfer(r, account_id))),
            ),
            Stream(
                self._settlements,
                payments.settlements(owner, account_id),
                lambda row: Mark(row.timestamp, row.id),
                at_once(partial(map, entries.of_settlement)),
                since,
            ),
            Stream(
                f"gas {account}",
                indexer.gas_entries(owner),
                lambda row: Mark(row.block_timestamp, f"{row.tx_hash} {row.action_type}"),
                lambda rows: entries.of_gas(self._chain, self._account, rows, self.now),
                since,
            ),
        ]


async def wait_for_indexer(venue: Venue, owner: str, before: int) -> Head:
    """Gives Boros some seconds to list all that the chain has now, if the period needs it."""
    head = await venue.chain.head()
    for pause in (0, *INDEXER_PAUSES) if before > head.time - HOUR else ():
        await asyncio.sleep(pause)
        sync = (await indexer.transfers(owner, MAIN_ACCOUNT).read(venue.api, 1)).sync_status
        if not sync or sync.block_number >= head.number or sync.timestamp >= before:
            break
    return head


@asynccontextmanager
async def open_ledger(
    venue: Venue, settings: Settings, owner: str, account_id: int, since: int = 0
) -> AsyncIterator[Ledger]:
    folder = settings.network_dir / "cache"
    try:
        with closing(HistoryCache(folder)) as cache:
            syncer = Syncer(venue.api, cache, units=settings.cu_per_minute // 2)
            ledger = Ledger(venue, cache, syncer, owner, account_id)
            await ledger.update(since)
            yield ledger
    except (OSError, sqlite3.Error) as error:
        raise BorosError(
            "STORAGE_FAILED",
            f"The history could not be stored under {settings.home}.",
            hint=f"Check that the disk has room and is writable. {folder} may be deleted.",
            cause=str(error),
        ) from None
