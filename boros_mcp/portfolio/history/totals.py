"""Adds entries up by token and by market."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from boros_mcp.portfolio.history.cache import Entry
from boros_mcp.protocol.units import Cash


class Sum(NamedTuple):
    amount: Cash = Cash(0)
    fees: Cash = Cash(0)
    entries: int = 0


ByKind = defaultdict[str, Sum]


def _by_kind() -> ByKind:
    return defaultdict(Sum)


@dataclass
class Totals:
    opening: Counter[int] = field(default_factory=Counter)
    """By token, all that came before the period."""
    tokens: defaultdict[int, ByKind] = field(default_factory=lambda: defaultdict(_by_kind))
    markets: defaultdict[tuple[int, int, bool], ByKind] = field(
        default_factory=lambda: defaultdict(_by_kind)
    )
    """By token, market and whether in cross margin."""
    sizes: Counter[tuple[int, int, bool]] = field(default_factory=Counter)
    """What all trades add up to, which shows whether any is missing."""


def add_up(entries: Iterable[tuple[Entry, int]], since: int = 0) -> Totals:
    totals = Totals()
    for (time, kind, token_id, amount, fee, market_id, is_cross, size, *_), count in entries:
        key = (token_id, market_id or 0, bool(is_cross))
        if kind == "trade":
            totals.sizes[key] += size or 0
        if time < since:
            totals.opening[token_id] += amount
            continue
        sums = [totals.tokens[token_id]]
        if kind in ("trade", "settlement", "entrance_fee"):
            sums.append(totals.markets[key])
        for by_kind in sums:
            was = by_kind[kind]
            by_kind[kind] = Sum(
                Cash(was.amount + amount), Cash(was.fees + fee), was.entries + count
            )
    return totals
