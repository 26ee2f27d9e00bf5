"""What the relay can be told to do wrong with a submission. `sandbox.faults` sets these."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Mischief:
    """Applies to one submission."""

    hold: bool = False
    skip_simulation: bool = False
    omit: int | None = None
    merge_before: list[bytes] = field(default_factory=list)
    merge_after: list[bytes] = field(default_factory=list)
    before_broadcast: Callable[[], Awaitable[object]] | None = None
    after_broadcast: Callable[[], Awaitable[object]] | None = None


@dataclass
class RelaySwitches:
    upcoming: Mischief = field(default_factory=Mischief)
    refused_functions: set[str] = field(default_factory=set)
    gas_refusal_spends_nonces: bool = False
    held: list[Callable[[], Awaitable[list[dict[str, Any]]]]] = field(default_factory=list)

    def take(self) -> Mischief:
        mischief, self.upcoming = self.upcoming, Mischief()
        return mischief
