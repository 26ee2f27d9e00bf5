"""The highest price that each token was lately seen at, shared by all processes of a profile.

A real fall cannot be told from a false one, so a high counts for a day. That day ends at the last
price seen, so it does not run out while the API is down.
"""

import time
from collections.abc import Mapping

from pydantic import TypeAdapter

from boros_mcp.notices import warn
from boros_mcp.protocol.units import Usd, usd_text
from boros_mcp.risk.limits import Limits
from boros_mcp.store.journal import Journal

_FACT = "price highs"
_HOURS = 24
_Highs = dict[str, dict[str, int]]  # By token, and then by the hour since 1970.
_HIGHS = TypeAdapter(_Highs)


class PriceHighs:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def including(self, today: Mapping[int, Usd]) -> dict[int, Usd]:
        """Writes only a new hour's price, or a new high of this hour."""
        if (highs := self._read()) != _with(highs, today):
            with self._journal.transaction():
                highs = _with(self._read(), today)
                self._journal.set_fact(_FACT, highs)
        return {int(token_id): Usd(max(hours.values())) for token_id, hours in highs.items()}

    @property
    def have_lapsed(self) -> bool:
        """Whether no price has been seen for a day."""
        seen = [int(hour) for hours in self._read().values() for hour in hours]
        return bool(seen) and _hour() - max(seen) > _HOURS

    def forget(self) -> None:
        self._journal.set_fact(_FACT, {})

    def _read(self) -> _Highs:
        return self._journal.checked_fact(_FACT, _HIGHS.validate_python) or {}


def warn_of_rise(limits: Limits) -> None:
    """Of a quarter or more, which may be what a refusal comes from."""
    for token_id, price in limits.prices.items():
        if 4 * price.usd >= 5 * price.signed:
            warn(
                f"Token {token_id} counts at {usd_text(price.usd)}, its high of 24 hours, and was "
                f"signed at {usd_text(price.signed)}. If it has fallen since, call change_limits "
                "with no figures, so that the owner signs today's prices."
            )


def _hour() -> int:
    return int(time.time()) // 3600


def _with(highs: _Highs, today: Mapping[int, Usd]) -> _Highs:
    now, highs = _hour(), dict(highs)
    for token_id, price in today.items():
        seen = highs.get(str(token_id), {})
        hours = {hour: high for hour, high in seen.items() if abs(now - int(hour)) <= _HOURS}
        highs[str(token_id)] = hours | {str(now): max(price, hours.get(str(now), 0))}
    return highs
