"""What the owner's approval of one action waives: the breaches that its page showed."""

from collections.abc import Sequence
from fractions import Fraction

from boros_mcp.risk.breaches import Breach

# Rates and prices move while a person reads and signs.
DRIFT_PERCENT = 5
_DRIFT = Fraction(DRIFT_PERCENT, 100)


def covers(shown: Sequence[Breach], found: Sequence[Breach]) -> bool:
    return all(any(_covers(old, new) for old in shown if old.limit == new.limit) for new in found)


def _covers(old: Breach, new: Breach) -> bool:
    """The distance to the limit counts too, as the limit or its use may have changed."""
    if old.needed and old.over and new.needed and new.over:
        size = _figure(old.needed)
        worse = max(_figure(new.needed) - size, _figure(new.over) - _figure(old.over))
    elif old.value and old.least and new.value and new.least:
        size, raised = _figure(old.value), _figure(new.least) - _figure(old.least)
        worse = size - _figure(new.value) + max(raised, Fraction(0))
    else:
        return old == new
    return worse <= abs(size) * _DRIFT


def _figure(text: str) -> Fraction:
    return Fraction(text.translate(str.maketrans("", "", "$%,")))
