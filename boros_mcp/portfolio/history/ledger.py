"""All of one sub-account's entries, from Boros's lists and the chain."""

import heapq
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, closing
from functools import partial
from operator import attrgetter
from typing import Any

from boros_mcp.portfolio.history import entries
from boros_mcp.portfolio.history.cache import NEVER, Entry, HistoryCache, Mark
from boros_mcp.portfolio.history.sync import Stream, Syncer
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MarketAcc, pack_account, to_hex
from boros_mcp.settings import Settings
from boros_mcp.venue.api import indexer
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.holdings import HoldingsReader
from boros_mcp.venue.venue import Venue

_time = attrgetter("time")


def _at_once(
    convert: Callable[[Sequence[Any]], Iterable[Entry]],
) -> Callable[[Sequence[Any]], Awaitable[list[Entry]]]:
    """For rows that need no word from the chain."""

    async def convert_all(rows: Sequence[Any]) -> list[Entry]:
        return list(convert(rows))

    return convert_all


class Ledger:
    def __init__(self, chain: Chain, cache: HistoryCache, owner: str, account_id: int) -> None:
        self.markets: list[tuple[MarketAcc, int]] = []
        """Every margin account and market that was ever entered."""
        self.now = 0
        self._chain = chain
        self._cache = cache
        self._owner, self._account_id = owner, account_id
        self._account = pack_account(owner, account_id)
        self._streams: list[Stream] = []
        self._entrances: list[Entry] = []

    async def update(self, holdings: HoldingsReader, syncer: Syncer, since: int = 0) -> None:
        """Afterwards the entries from `since` on are complete."""
        self.markets = await holdings.ever_entered(self._owner, self._account_id)
        token_ids = sorted({acc.token_id for acc, _ in self.markets})
        fees = [self._chain.contracts.hub("getCashFeeData", token_id) for token_id in token_ids]
        state = await self._chain.snapshot(extra=fees)
        self.now = state.head.time
        fills = [
            self._fills(acc, market_id, holdings.markets[market_id].maturity)
            for acc, market_id in self.markets
        ]
        self._streams = [*self._whole_account(since), *fills]
        await syncer.update(self._streams)

        # Boros lists no entrance fees. Each is put at today's size, and at the first trade.
        entrance = dict(zip(token_ids, (d["marketEntranceFee"] for d in state.extra), strict=True))
        for (acc, market_id), stream in zip(self.markets, fills, strict=True):
            first = next(iter(self._cache.entries(stream.name)), None)
            time = first.time if first else min(self.now, stream.ends_at)
            if fee := entrance[acc.token_id]:
                paid = Entry(time, "entrance_fee", acc.token_id, -fee, fee, market_id, acc.is_cross)
                self._entrances.append(paid._replace(status="estimated"))

    def entries(self, since: int = 0, before: int = NEVER) -> Iterator[Entry]:
        """Oldest first, without holding them all."""
        entrances = [entry for entry in self._entrances if since <= entry.time < before]
        transfers, *others = (self._cache.entries(s.name, since, before) for s in self._streams)
        parts = (transfers, sorted(entrances, key=_time), *others)
        return heapq.merge(*parts, key=_time)

    def sums(self, split_at: int) -> Iterator[tuple[Entry, int]]:
        """Like entries as one, with their number. No sum spans `split_at`."""
        yield from ((entry, 1) for entry in self._entrances)
        for stream in self._streams:
            yield from self._cache.sums(stream.name, split_at)

    def _fills(self, acc: MarketAcc, market_id: int, maturity: int) -> Stream:
        return Stream(
            f"fills {to_hex(acc)} {market_id} {maturity}",
            indexer.fills(acc, market_id),
            lambda row: Mark(row.timestamp, row.id),
            _at_once(partial(map, entries.of_fill)),
            ends_at=maturity,
        )

    def _whole_account(self, since: int) -> list[Stream]:
        owner, account_id, account = self._owner, self._account_id, to_hex(self._account)
        return [
            Stream(
                f"transfers {account}",
                indexer.transfers(owner, account_id),
                lambda row: Mark(row.block_timestamp, row.transfer_log_id),
                _at_once(
                    lambda rows: (e for r in rows for e in entries.of_transfer(r, account_id))
                ),
                since,
            ),
            Stream(
                f"settlements {account}",
                indexer.payments(owner, account_id),
                lambda row: Mark(row.timestamp, row.id),
                _at_once(partial(map, entries.of_settlement)),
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


@asynccontextmanager
async def open_ledger(
    venue: Venue, settings: Settings, owner: str, account_id: int, since: int = 0
) -> AsyncIterator[Ledger]:
    folder = settings.network_dir / "cache"
    try:
        with closing(HistoryCache(folder)) as cache:
            ledger = Ledger(venue.chain, cache, owner, account_id)
            syncer = Syncer(venue.api, cache, units=settings.cu_per_minute // 2)
            await ledger.update(venue.holdings, syncer, since)
            yield ledger
    except (OSError, sqlite3.Error) as error:
        raise BorosError(
            "STORAGE_FAILED",
            f"The history could not be stored under {settings.home}.",
            hint=f"Check that the disk has room and is writable. {folder} may be deleted.",
            cause=str(error),
        ) from None
