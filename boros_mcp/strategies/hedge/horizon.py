"""How long a hedge must last: to a date, to a month as in "until March", or for "3 months"."""

import re
from calendar import monthrange
from collections.abc import Iterable
from contextlib import suppress
from datetime import MAXYEAR, UTC, datetime
from typing import NamedTuple

from boros_mcp.protocol import parsing
from boros_mcp.protocol.units import DAY

_LAYOUTS = ("%B", "%b", "%B %Y", "%b %Y", "%Y-%m")
_SPAN = re.compile(r"(?:for |in )?(\d{1,3}|an?|one) ?(day|week|month|year)s?", re.ASCII)


class Month(NamedTuple):
    month: int
    year: int | None  # None is the next such month, the present one included.

    def end(self, now: int, maturities: Iterable[int]) -> int:
        """The last maturity to come in the month, or else the month's last day."""
        today = datetime.fromtimestamp(now, UTC)
        year = self.year or today.year + (self.month < today.month)
        start, after = (
            int(datetime(year + months // 12, months % 12 + 1, 1, tzinfo=UTC).timestamp())
            for months in (self.month - 1, self.month)
        )
        within = (each for each in maturities if max(start, now + 1) <= each < after)
        return max(within, default=after - DAY)


class Span(NamedTuple):
    """From now, by the chain's clock."""

    months: int
    days: int

    def end(self, now: int, _maturities: Iterable[int]) -> int:
        today = datetime.fromtimestamp(now, UTC)
        years, month = divmod(today.month - 1 + self.months, 12)
        year, month = today.year + years, month + 1
        day = min(today.day, monthrange(year, month)[1])
        return int(today.replace(year, month, day).timestamp()) + self.days * DAY


Until = int | Month | Span
_UNITS = {"day": Span(0, 1), "week": Span(0, 7), "month": Span(1, 0), "year": Span(12, 0)}


def read_horizon(value: object) -> Until:
    text = " ".join(str(value).replace(",", " ").split())
    if match := _SPAN.fullmatch(text.lower()):
        count, unit = int(match[1]) if match[1].isdigit() else 1, _UNITS[match[2]]
        return Span(count * unit.months, count * unit.days)
    for layout in _LAYOUTS:
        with suppress(ValueError):
            named = datetime.strptime(text, layout).replace(tzinfo=UTC)
            if named.year < MAXYEAR:
                return Month(named.month, named.year if "%Y" in layout else None)
    return parsing.unix_time(value)
