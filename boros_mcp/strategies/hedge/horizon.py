"""How long a hedge must last: to a date, or to a month, as in "until March"."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import MAXYEAR, UTC, datetime
from typing import NamedTuple

from boros_mcp.protocol import parsing
from boros_mcp.protocol.units import DAY

_LAYOUTS = ("%B", "%b", "%B %Y", "%b %Y", "%Y-%m")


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


def read_horizon(value: object) -> int | Month:
    text = " ".join(str(value).replace(",", " ").split())
    for layout in _LAYOUTS:
        with suppress(ValueError):
            named = datetime.strptime(text, layout).replace(tzinfo=UTC)
            if named.year < MAXYEAR:
                return Month(named.month, named.year if "%Y" in layout else None)
    return parsing.unix_time(value)
