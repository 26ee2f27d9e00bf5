"""Verdicts, and how they are printed."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

from bench.timing import Timings

_WORST_SHOWN = 12

console = Console(width=150, highlight=False, markup=False)


class Target(StrEnum):
    BEFORE_RELAY = "Round trips before the relay"
    UNTIL_RESULT = "Round trips until the result"
    ORDER_UNITS = "Compute units of an order"
    GUARDED = "A guarded account's trade"
    BATCH = "A batch of 80 orders"
    PORTFOLIO = "Portfolio"
    SMALL = "Small account, warm"
    LARGE = "Large account, charts, exports"
    SPAWN = "Spawn until tools/list"
    FIRST_ORDER = "The first order"
    CLI = "Command line"
    TOOL_LIST = "Tool list"
    RESULT = "Size of a result"
    GROWTH = "Ten times the size"
    ENDURANCE = "Memory over 10,000 calls"
    REACTION = "From a block to the relay"
    RUNNER = "A runner with many rules"
    EVENTS = "The log of events"
    RUNS = "Every call succeeds"


class Check(NamedTuple):
    target: Target
    what: str
    measured: float
    allowed: float
    unit: str

    @property
    def holds(self) -> bool:
        return self.measured <= self.allowed

    @property
    def gap(self) -> float:
        return self.measured / self.allowed if self.allowed else 1 + self.measured


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def _print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence]) -> None:
    table = Table(*columns, title=title, title_justify="left", box=box.MARKDOWN)
    for row in rows:
        table.add_row(*(cell if isinstance(cell, str) else _figure(cell) for cell in row))
    console.print(table)


def _print_checks(title: str, checks: Iterable[Check]) -> None:
    _print_table(
        title,
        ("Verdict", "Target", "What", "Measured", "At most", "Unit"),
        (("holds" if check.holds else "MISSES", *check) for check in checks),
    )


def print_timings(title: str, mcp: Mapping[str, Timings], cli: Mapping[str, Timings]) -> None:
    def row(name: str) -> Sequence:
        cold, warm = mcp[name]
        commands = [each.ms for each in cli[name]] if name in cli else ["", ""]
        counts = (warm.round_trips, warm.compute_units, warm.characters)
        return (name, cold.ms, cold.own_ms, warm.ms, warm.own_ms, *counts, *commands)

    columns = ("Call", "Cold", "own", "Warm", "own", "Trips", "Units", "Characters", "CLI", "again")
    _print_table(f"{title} (times in ms)", columns, map(row, mcp))


def print_verdicts(checks: Sequence[Check]) -> None:
    worst_first = sorted(checks, key=lambda check: -check.gap)
    by_target = sorted(worst_first, key=lambda check: list(Target).index(check.target))
    misses = [check for check in worst_first if not check.holds]
    # A count that is just what it should be has no gap.
    close = [check for check in worst_first if check.gap < 1][:_WORST_SHOWN]
    _print_checks("The worst gaps first", misses + close)
    shown = []
    for _, group in groupby(by_target, key=lambda check: check.target):
        its = list(group)
        shown += its if len(its) <= _WORST_SHOWN else its[:3]
    _print_checks("Every target (of those that cover all tools, the three worst calls)", shown)
    console.print(f"{len(checks) - len(misses)} of {len(checks)} checks hold.")
