"""A local copy of account history, so that Boros is asked for each row only once.

A year of one hourly position costs 44 of the 200 compute units that a minute has. The copy can
be deleted at any time, and is then fetched again.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from pydantic import BaseModel

from boros_mcp.protocol.units import DAY, Cash
from boros_mcp.store.database import Database, Format

NEVER = 2**62

# A row for each entry would cost more than fetching and parsing it. So a row holds a run of them,
# oldest first, and their sums. A stream's runs do not overlap, except at their first and last time.
_CREATE = (
    "CREATE TABLE IF NOT EXISTS streams (name TEXT PRIMARY KEY, progress TEXT)",
    """CREATE TABLE IF NOT EXISTS runs (
        stream TEXT, first INTEGER, last INTEGER, has_pending INTEGER, sums BLOB, entries BLOB)""",
    "CREATE INDEX IF NOT EXISTS runs_in_order ON runs (stream, first, last)",
)
_FORMAT = Format([_CREATE], "NORMAL", on_damage="discard", wait_seconds=10, page_size=16384)
_RUN_LENGTH = 1000
_WITHIN = "FROM runs WHERE stream = ? AND last >= ? AND first < ?"
_OLDEST_FIRST = "ORDER BY first, last, rowid"


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One event in an account. Token 0 is the gas balance, which is in dollars."""

    time: int
    kind: str
    token_id: int
    amount: Cash  # Its effect on the balance, after the fee.
    fee: Cash = Cash(0)
    market_id: int | None = None
    is_cross: bool | None = None
    size: int | None = None
    rate: float | None = None
    status: str | None = None
    tx_hash: str | None = None
    id: str | None = None
    funding: Cash | None = None  # Of a settlement: its floating leg, negative where it was paid.


class Mark(NamedTuple):
    """Names one of Boros's rows."""

    time: int
    key: str


class Gap(NamedTuple):
    """Rows still to fetch: from `token`, which is at time `reached`, back to the row `until`."""

    token: str | None
    reached: int
    until: Mark | None


class Progress(BaseModel, frozen=True):
    newest: Mark | None = None
    gaps: tuple[Gap, ...] = ()  # The newest first.
    is_final: bool = False


class HistoryCache:
    """Each stream is one of Boros's lists, under a name of the caller's."""

    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / "history-v5.db", _FORMAT)

    def close(self) -> None:
        self._database.close()

    def progress(self, stream: str) -> Progress:
        row = next(self._rows("SELECT progress FROM streams WHERE name = ?", stream), None)
        return Progress.model_validate_json(row[0]) if row else Progress()

    def extend(self, stream: str, old: Progress, new: Progress, entries: Sequence[Entry]) -> bool:
        """Takes entries newest first. False if another call has moved the stream on from `old`."""
        with self._database.transaction():
            if self.progress(stream) != old:
                return False
            self._set(stream, new)
            if entries:
                self._merge(stream, entries)
        return True

    def keep(self, stream: str, entry: Entry) -> None:
        """For a single fact about the past that took requests to work out."""
        self.extend(stream, Progress(), Progress(is_final=True), [entry])

    def forget(self, stream: str) -> None:
        with self._database.transaction():
            self._set(stream, Progress())
            self._write("DELETE FROM runs WHERE stream = ?", stream)

    def has_pending(self, stream: str) -> bool:
        query = "SELECT 1 FROM runs WHERE stream = ? AND has_pending LIMIT 1"
        return any(self._rows(query, stream))

    def entries(self, stream: str, since: int = 0, before: int = NEVER) -> Iterator[Entry]:
        """Oldest first, read as they are used."""
        nearby = self._runs(stream, since, before)
        return (entry for entry in nearby if since <= entry.time < before)

    def sums(self, stream: str, since: int, before: int = NEVER) -> Iterator[tuple[Entry, int]]:
        """All entries, some as the `total` of a place and day, with their number. No sum spans an
        end of the period.
        """
        query = f"""
            SELECT sums, CASE WHEN first < ?2 AND last >= ?2 OR first < ?3 AND last >= ?3
                THEN entries END
            FROM runs WHERE stream = ?1 {_OLDEST_FIRST}
        """
        for sums, split_run in self._rows(query, stream, since, before):
            if split_run:
                yield from ((entry, 1) for entry in _parsed(split_run))
            else:
                yield from _parsed_sums(sums)

    def _runs(self, stream: str, since: int, before: int) -> Iterator[Entry]:
        """All of each run that reaches into the period."""
        query = f"SELECT entries {_WITHIN} {_OLDEST_FIRST}"
        rows = self._rows(query, stream, since, before)
        return chain.from_iterable(_parsed(entries) for (entries,) in rows)

    def _merge(self, stream: str, newest_first: Sequence[Entry]) -> None:
        """Pages can overlap. Runs that these entries reach into are written anew with them."""
        times = list(map(_time, newest_first))
        first, last = min(times), max(times)
        new = _new(reversed(newest_first), self._runs(stream, first, last + 1))
        # Most pages end within a second, and a run that they only touch can stay as it is.
        overlapped = (stream, first + 1, last)
        merged = sorted(chain(self._runs(*overlapped), new), key=_time)
        self._write(f"DELETE {_WITHIN}", *overlapped)
        for start in range(0, len(merged), _RUN_LENGTH):
            run = merged[start : start + _RUN_LENGTH]
            pending = "pending" in map(_status, run)
            row = (stream, run[0].time, run[-1].time, pending, _packed(_sums(run)), _packed(run))
            self._write("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?)", *row)

    def _set(self, stream: str, progress: Progress) -> None:
        self._write("REPLACE INTO streams VALUES (?, ?)", stream, progress.model_dump_json())

    def _rows(self, query: str, *values: object) -> Iterator[Any]:
        with self._database.reading() as db:
            yield from db.execute(query, values)

    def _write(self, statement: str, *values: object) -> None:
        with self._database.transaction() as db:
            db.execute(statement, values)


_time, _status = attrgetter("time"), attrgetter("status")
# As JSON, since amounts overflow SQLite's integers.
_packed = msgspec.json.encode
_parsed = msgspec.json.Decoder(list[Entry]).decode
_parsed_sums = msgspec.json.Decoder(list[tuple[Entry, int]]).decode


def _new(entries: Iterable[Entry], stored: Iterable[Entry]) -> list[Entry]:
    """Boros gives gas charges no id, and one transaction can have several that are alike."""
    new: dict[object, Entry] = {}
    for number, entry in enumerate(entries):
        new.setdefault(number if entry.id is None else (entry.time, entry.id), entry)
    for entry in stored:
        new.pop((entry.time, entry.id), None)
    return list(new.values())


def place_and_day(entry: Entry) -> Hashable:
    return entry.time // DAY, entry.kind, entry.token_id, entry.market_id, entry.is_cross


def total(alike: Sequence[Entry]) -> Entry:
    """The last one, with the sums of all. A settlement's size is what was held, so it stays."""
    amount = fee = size = funding = 0
    rate = 0.0
    for entry in alike:
        amount += entry.amount
        fee += entry.fee
        size += entry.size or 0
        rate += entry.rate or 0
        funding += entry.funding or 0
    last = alike[-1]
    held = last.size if last.kind == "settlement" else size
    return replace(last, amount=amount, fee=fee, size=held, rate=rate, funding=funding)


def _sums(run: Sequence[Entry]) -> list[tuple[Entry, int]]:
    groups = defaultdict(list)
    for entry in run:
        groups[place_and_day(entry)].append(entry)
    return [(total(alike), len(alike)) for alike in groups.values()]
