"""A limit that an action would pass, in the words that the owner is shown."""

from collections.abc import Iterator

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from boros_mcp.protocol.units import (
    WAD,
    amount_text,
    ceil_div,
    percent_text,
    rounded_text,
    usd_text,
)
from boros_mcp.risk.limits import LIMITS, Limits

_CENT = WAD // 100
_RETURNS = "first cancel resting orders, which frees their share, or wait up to 24 hours"
_BUDGETS = ("dailyMargin", "dailyNotional", "dailyCost")
WAYS_FORWARD = {
    "dailyMargin": f"Reduce the size, {_RETURNS}",
    "dailyNotional": f"Reduce the size, {_RETURNS}",
    "dailyCost": f"Reduce the size or the slippage, {_RETURNS}",
    "dailyLoss": "Closes and cancels still pass. Wait until the loss is 24 hours old",
    "rateBand": "Use a rate closer to the mark",
    "maxSlippage": "Use a smaller slippage",
    "ammMinOutput": "Leave the minimum out, and it is derived from the preview",
    "minHealth": "Reduce the size, cancel resting orders or add collateral",
    "maxExposure": "Reduce the size, or first cancel resting orders or close a position",
    "gasTopUp": "Top up less, or from the wallet with vault_pay_treasury",
    "dailyGas": "Top up less, or from the wallet with vault_pay_treasury",
    "ordersPerMinute": "Wait a minute",
    "submissionsPerMinute": "Wait a minute",
    "prices": "Call change_limits with no figures, so that the owner signs today's prices",
}

AS_STORED = ConfigDict(
    frozen=True, alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True
)


class Breach(BaseModel):
    """Its figures are worded as in its message, because the owner approves exactly those."""

    model_config = AS_STORED
    limit: str
    message: str
    needed: str | None = None
    left: str | None = None
    over: str | None = None
    left_in_tokens: str | None = None
    value: str | None = None
    least: str | None = None


def way_forward(limit: str, left: str | None) -> str:
    if limit in _BUDGETS and left == usd_text(0):  # No size is small enough.
        return f"Nothing is left, so {_RETURNS}"
    return WAYS_FORWARD.get(limit, "Reduce the size")


def over(
    limits: Limits, name: str, needed: int, used: int = 0, token_id: int = 0
) -> Iterator[Breach]:
    left = max(0, getattr(limits, name) - used)
    if needed <= left:
        return
    if LIMITS[name].unit == "usd":  # So that a limit raised to the figure shown is enough.
        needed = ceil_div(needed, _CENT) * _CENT
    figures = {"needed": needed, "left": left, "over": needed - left}
    described = {key: _text(name, figure) for key, figure in figures.items()}
    if price := limits.prices.get(token_id):
        described["left_in_tokens"] = f"{amount_text(limits.tokens(token_id, left))} {price.symbol}"
    problem = f"this needs {described['needed']}, and the limit leaves {described['left']}"
    yield _breach(name, problem, described)


def under(limits: Limits, name: str, value: int) -> Iterator[Breach]:
    if value < (least := getattr(limits, name)):
        described = {"value": _text(name, value), "least": _text(name, least)}
        problem = f"this gives {described['value']}, and the limit is {described['least']}"
        yield _breach(name, problem, described)


def _breach(name: str, problem: str, figures: dict[str, str]) -> Breach:
    limit = LIMITS[name]
    return Breach(limit=limit.wire_name, message=f"{limit.label}: {problem}.", **figures)


def _text(name: str, figure: int) -> str:
    unit = LIMITS[name].unit
    if unit == "usd":
        return usd_text(figure)
    return percent_text(figure) if unit == "rate" else rounded_text(figure, 4)
