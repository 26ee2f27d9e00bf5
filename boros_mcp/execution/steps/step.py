"""One thing that the agent is asked to do, from the request to its calls and their meaning."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any, ClassVar, Self

from pydantic import TypeAdapter

from boros_mcp.execution.figures import StepDetails
from boros_mcp.execution.legs import Leg
from boros_mcp.execution.snapshot import ChainSnapshot
from boros_mcp.execution.steps.bounds import InstantFill
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.state import AccountState
from boros_mcp.protocol.units import Rate
from boros_mcp.risk.commitments import Commitment

After = Mapping[MarketAcc, AccountState]


@dataclass(frozen=True)
class Forecast:
    """A leg's `call` counts from the step's own first call."""

    legs: list[Leg] = field(default_factory=list)
    commitments: list[Commitment] = field(default_factory=list)  # Other than the legs' orders.
    details: StepDetails | None = None
    line: str | None = None  # In plain words, where the legs do not say it.
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Step(ABC):
    """Its `kind` and its fields' names are stored, and signed in an approval: they never change."""

    kind: ClassVar[str]
    _kinds: ClassVar[dict[str, type[Step]]] = {}

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind:
            cls.kind, Step._kinds[kind] = kind, cls

    @property
    @abstractmethod
    def markets(self) -> Sequence[int]: ...

    @property
    def touches(self) -> Sequence[int]:
        """The markets that must be among the profile's own."""
        return self.markets

    def fix_bounds(self, snapshot: ChainSnapshot) -> Self:
        """Checks the request and fixes its bounds. A bound once fixed is never widened."""
        return self

    @abstractmethod
    def margin_accounts(self, snapshot: ChainSnapshot) -> Sequence[MarketAcc]:
        """The margin accounts that the step changes."""

    @abstractmethod
    def calls(self, snapshot: ChainSnapshot) -> list[Call]: ...

    def accepts(self, guess: Self, returns: Sequence[Any]) -> bool:
        """Whether the same request, pinned on older facts and then simulated, will do as well."""
        return guess == self

    def with_minimums(self, snapshot: ChainSnapshot, returns: Sequence[Any]) -> Self:
        """Fixes the bounds that only a simulation can give."""
        return self

    def instant_fill(self, snapshot: ChainSnapshot, returns: Sequence[Any]) -> InstantFill | None:
        """Of a step that signs one worst average rate for all that it trades."""
        return None

    def held_to(self, rate: Rate) -> Self:
        """With that average rate, if it is the tighter one."""
        return self

    @abstractmethod
    def forecast(
        self, snapshot: ChainSnapshot, returns: Sequence[Any], after: After
    ) -> Forecast: ...

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, **asdict(self)}

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> Step:
        return _adapter(stored["kind"]).validate_python(stored)

    @staticmethod
    def prepare_parsers() -> None:
        for kind in Step._kinds:
            _adapter(kind)


@dataclass(frozen=True)
class MarketStep(Step):
    market_id: int

    @property
    def markets(self) -> Sequence[int]:
        return [self.market_id]


@cache
def _adapter(kind: str) -> TypeAdapter[Step]:
    return TypeAdapter(Step._kinds[kind])
