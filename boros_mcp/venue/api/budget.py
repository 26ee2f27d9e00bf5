"""Boros's compute units, counted once for all processes on this machine."""

import logging
import math
import sqlite3
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from boros_mcp.protocol.errors import BorosError
from boros_mcp.store.database import Database, Format
from boros_mcp.venue.lanes import Claim, current_claim

WINDOW_SECONDS = 60
REJOIN_SECONDS = 1.0
_MOST_UNSHARED = 1000
_RESERVE = 40
# While rules may trade, these parts of the ordinary minute and week wait for steps that protect.
_KEPT_OF_MINUTE, _KEPT_OF_WEEK = 8, 40
_HOUR = 3600
_WEEK_HOURS = 168
# Boros's week holds 2,000 minutes' worth, and once it is spent the relay takes no cancel either.
# So a tenth of it is kept back.
_ORDINARY_MINUTES_A_WEEK = 1800
_CREATE = (
    "CREATE TABLE IF NOT EXISTS spent_v1 (until REAL, units INTEGER)",
    "CREATE INDEX IF NOT EXISTS spent_v1_until ON spent_v1 (until, units)",
    "CREATE TABLE IF NOT EXISTS week_v1 (hour INTEGER PRIMARY KEY, units INTEGER)",
)
_CREATE_KEPT = ("CREATE TABLE IF NOT EXISTS kept_v1 (until REAL)",)
# The wait is short, because the whole process waits with it.
_FORMAT = Format([_CREATE, _CREATE_KEPT], "OFF", on_damage="discard", wait_seconds=0.25)

logger = logging.getLogger(__name__)


class RateLimited(BorosError):
    def __init__(self, wait: float) -> None:
        seconds = max(1, math.ceil(wait))
        super().__init__(
            "RATE_LIMITED",
            f"Boros's API budget is used up for the next {seconds} s.",
            hint=f"Wait {seconds} s and try again. Boros also has a weekly budget, which 40 units "
            "a minute use up; emergency_exit needs neither.",
            retryAfterSeconds=seconds,
        )


def wait_after_429(headers: Mapping[str, str]) -> float:
    """Boros documents none of these headers, but Pendle's other API sends the resets."""
    week = "weekly-" if headers.get("x-ratelimit-weekly-remaining") == "0" else ""
    for name, start in (("Retry-After", 0), (f"x-ratelimit-{week}reset", time.time())):
        text = headers.get(name, "")
        if text.isdecimal() and len(text) <= 10 and 0 < int(text) - start <= _WEEK_HOURS * _HOUR:
            return int(text) - start
    return WINDOW_SECONDS


def ordinary_share(per_minute: int) -> int:
    """What reads and new orders may use. The rest is kept for cancels, closes and traces."""
    return per_minute - min(_RESERVE, per_minute // 2)


def weekly_share(per_minute: int) -> int:
    return per_minute * _ORDINARY_MINUTES_A_WEEK


class Budget(Protocol):
    async def take(self, units: int, *, urgent: bool = False) -> None:
        """Counts units, or raises RateLimited. Urgent units are never refused here."""

    async def block(self, seconds: float) -> None:
        """Refuses ordinary units for a while, after Boros has answered 429."""

    def keep_for_rules(self) -> None:
        """For the next minute, holds some ordinary units back for rules that protect."""


class _Entry(NamedTuple):
    until: float
    units: int
    charged: int  # To the week.


class LocalBudget:
    """A sliding minute and week, which never allow more than Boros's fixed ones do."""

    def __init__(self, per_minute: int, path: Path | None) -> None:
        self._share = ordinary_share(per_minute)
        self._week_share = weekly_share(per_minute)
        self._shared = Database(path, _FORMAT) if path else None
        self._own = Database(None, _FORMAT)
        self._unshared: list[_Entry] = []  # Counted while the shared file could not be used.
        self._shared_from = 0.0

    async def take(self, units: int, *, urgent: bool = False) -> None:
        entry = _Entry(time.time() + WINDOW_SECONDS, units, units)
        self._count(entry, checked=not urgent or current_claim() is not Claim.ASKED)

    async def block(self, seconds: float) -> None:
        until = time.time() + min(seconds, WINDOW_SECONDS)
        self._count(_Entry(until, self._share, charged=0), checked=False)

    def keep_for_rules(self) -> None:
        with suppress(OSError, sqlite3.Error), (self._shared or self._own).transaction() as db:
            db.execute("DELETE FROM kept_v1")
            db.execute("INSERT INTO kept_v1 VALUES (?)", (time.time() + WINDOW_SECONDS,))

    def _count(self, entry: _Entry, *, checked: bool) -> None:
        """A locked, full or read-only disk must not stop a cancel, nor end the sharing for good."""
        if self._shared and not 0 < self._shared_from - time.time() <= REJOIN_SECONDS:
            try:
                while self._unshared:
                    self._record(self._shared, self._unshared[-1], checked=False)
                    self._unshared.pop()
                self._record(self._shared, entry, checked=checked)
                return
            except OSError, sqlite3.Error:
                if not self._unshared:
                    logger.warning("The shared API budget is unusable; counting alone for now.")
                self._shared_from = time.time() + REJOIN_SECONDS
        self._record(self._own, entry, checked=checked)
        if self._shared:
            self._unshared = [*self._unshared[-_MOST_UNSHARED:], entry]

    def _record(self, database: Database, entry: _Entry, *, checked: bool) -> None:
        with database.transaction() as db:
            now = time.time()
            # Rows too far ahead are left from before the clock was set back.
            stale = "DELETE FROM spent_v1 WHERE until <= ? OR until > ?"
            db.execute(stale, (now, now + WINDOW_SECONDS + 1))
            used = db.execute("SELECT total(units) FROM spent_v1").fetchone()[0]
            is_kept = "SELECT 1 FROM kept_v1 WHERE until - ? BETWEEN 0 AND ?"
            keeps = current_claim() is not Claim.PROTECTING and bool(
                db.execute(is_kept, (now, WINDOW_SECONDS + 1)).fetchone()
            )
            share = self._share - keeps * (self._share // _KEPT_OF_MINUTE)
            if checked and used and (excess := used + entry.units - share) > 0:
                for until, freed in db.execute("SELECT * FROM spent_v1 ORDER BY until").fetchall():
                    if (excess := excess - freed) <= 0:
                        raise RateLimited(until - now)
                raise RateLimited(WINDOW_SECONDS)
            db.execute("INSERT INTO spent_v1 VALUES (?, ?)", (entry.until, entry.units))
            week = self._week_share - keeps * (self._week_share // _KEPT_OF_WEEK)
            self._record_week(db, now, entry.charged, week if checked else math.inf)

    def _record_week(self, db: sqlite3.Connection, now: float, units: int, share: float) -> None:
        hour = int(now // _HOUR)
        db.execute("DELETE FROM week_v1 WHERE hour < ? OR hour > ?", (hour - _WEEK_HOURS, hour))
        used, oldest = db.execute("SELECT total(units), min(hour) FROM week_v1").fetchone()
        if used and used + units > share:
            raise RateLimited((oldest + _WEEK_HOURS + 1) * _HOUR - now)
        db.execute(
            "INSERT INTO week_v1 VALUES (?, ?) ON CONFLICT (hour) DO UPDATE SET units = units + ?",
            (hour, units, units),
        )

    def close(self) -> None:
        self._own.close()
        if self._shared:
            self._shared.close()
