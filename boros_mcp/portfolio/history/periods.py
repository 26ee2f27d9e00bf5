"""A statement's period, from the words that people use for one. All days are in UTC."""

import calendar
import re
from datetime import UTC, datetime

from boros_mcp.protocol.parsing import unix_time
from boros_mcp.protocol.units import DAY

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_RANGE = re.compile(r"\s*(?:\.\.+|\u2013|\s-\s|\b(?:to|through|until)\b|(?<=[a-z])-(?=[a-z]))\s*")
_YEAR = re.compile(r"20\d\d")
_SPANS = {"month": 1, "quarter": 3, "year": 12}


def period(text: str, now: int) -> tuple[int, int]:
    """Its first second, and the first after it. A range includes its last month or day."""
    words = text.strip().lower().removeprefix("from ")
    words = re.sub(r"^(20\d\d-\d\d)[/:-](20\d\d-\d\d)$", r"\1..\2", words)
    first, *rest = _RANGE.split(words, maxsplit=1)
    if not rest:
        return _one(first, now, now)
    before = _one(rest[0], now, now)[1]
    since = _one(first, now, before - 1)[0]
    if since >= before:
        raise ValueError(f"{text!r} ends before it starts")
    return since, before


def _one(text: str, now: int, latest: int) -> tuple[int, int]:
    """A month or quarter without a year is the last one that had begun by `latest`."""
    match re.findall(r"q[1-4]|[a-z]+|\d+", re.sub(r"^(20\d\d)(\d\d)$", r"\1-\2", text)):
        case [("this" | "current" | "last" | "previous") as which, span] if span in _SPANS:
            months, back = _SPANS[span], which in ("last", "previous")
            return _months((_count(now) // months - back) * months, months)
        case [year] if _YEAR.fullmatch(year):
            return _months(int(year) * 12, 12)
        case [name] if not name.isdigit() and (part := _within_year(name)):
            return _months(_count(latest) - (_count(latest) - part[0]) % 12, part[1])
        case [year, name] | [name, year] if found := _of_year(year, name) or _of_year(name, year):
            return found
        case [_, _, _] if (day := unix_time(text)) % DAY == 0:
            return day, day + DAY
    raise ValueError(f"{text!r} does not name a month, quarter, year or day for certain")


def _of_year(year: str, name: str) -> tuple[int, int] | None:
    part = _within_year(name) if _YEAR.fullmatch(year) else None
    return _months(int(year) * 12 + part[0], part[1]) if part else None


def _within_year(name: str) -> tuple[int, int] | None:
    """The months before it, and its length."""
    if re.fullmatch("q[1-4]", name):
        return 3 * (int(name[1]) - 1), 3
    if re.fullmatch("0?[1-9]|1[0-2]", name):
        return int(name) - 1, 1
    named = (n for n, month in enumerate(_MONTHS) if len(name) > 2 and month.startswith(name))
    return next(((n, 1) for n in named), None)


def _count(time: int) -> int:
    moment = datetime.fromtimestamp(time, UTC)
    return moment.year * 12 + moment.month - 1


def _months(first: int, count: int) -> tuple[int, int]:
    since, before = (
        calendar.timegm((n // 12, n % 12 + 1, 1, 0, 0, 0)) for n in (first, first + count)
    )
    return since, before
