"""The one exception that reaches users, with a stable code and a next step."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

RETRYABLE = frozenset({"API_UNAVAILABLE", "BUSY", "RATE_LIMITED", "RPC_UNAVAILABLE", "TIMEOUT"})


@dataclass(frozen=True)
class Problem:
    """An error as a value, which an outcome carries and the journal keeps."""

    code: str
    message: str
    hint: str
    details: Mapping[str, object] = field(default_factory=dict)

    @property
    def retryable(self) -> bool:
        return self.code in RETRYABLE

    def error(self) -> BorosError:
        return BorosError(self.code, self.message, hint=self.hint, **self.details)


class BorosError(Exception):
    """`message` and `hint` are our own words. Text from outside goes in `details`."""

    def __init__(self, code: str, message: str, *, hint: str, **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.details = details
        self.warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.code}: {self.message} {self.hint}"

    def with_warnings(self, warnings: Iterable[str]) -> BorosError:
        error = self.problem.error()
        error.warnings = tuple(warnings)
        return error

    @property
    def problem(self) -> Problem:
        return Problem(self.code, self.message, self.hint, self.details)

    def to_json(self) -> dict[str, Any]:
        error = {
            "code": self.code,
            "message": self.message,
            "retryable": self.code in RETRYABLE,
            "hint": self.hint,
        }
        return error | {"details": self.details} if self.details else error


class InvalidParams(BorosError):
    def __init__(self, field: str, problem: str, *, hint: str, **details: Any) -> None:
        super().__init__("INVALID_PARAMS", f"{field}: {problem}", hint=hint, field=field, **details)


class InvalidSetting(BorosError):
    def __init__(self, problem: str, hint: str) -> None:
        super().__init__("INVALID_SETTING", problem, hint=hint)


class MarketNotFound(BorosError):
    def __init__(self, market: int | str) -> None:
        super().__init__(
            "MARKET_NOT_FOUND",
            f"marketId: there is no market {market!r}.",
            hint="List the markets with get_markets.",
        )


class ExtraMissing(BorosError):
    def __init__(self, what: str, extra: str) -> None:
        super().__init__(
            "EXTRA_MISSING",
            f"{what} needs the `{extra}` extra.",
            hint=f"Install it: pip install 'boros-mcp[{extra}]'",
        )


class AgentNotSetUp(BorosError):
    def __init__(self) -> None:
        super().__init__(
            "AGENT_NOT_SETUP",
            "No account is connected yet.",
            hint="Call setup_agent. To only read an account, pass its userAddress.",
        )
