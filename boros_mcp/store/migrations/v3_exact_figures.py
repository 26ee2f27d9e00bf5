"""Turns the display JSON that actions kept into exact figures.

A figure that was rounded for display keeps its rounded value, and so is shown as before.
"""

import re
import sqlite3
from datetime import datetime
from functools import cache
from typing import Any

from boros_mcp.store.migrations.rewriting import rewrite

Stored = dict[str, Any]

_FILL = (
    *("marketId", "symbol", "isSpreadMarket", "side", "size", "collateral", "sizeUsd"),
    *("marginMode", "timeInForce", "markApr", "worstApr", "filledSize", "restingSize"),
    *("averageApr", "fee", "costAgainstMark", "cancelledSize"),
)
_PAYOFF = ("marginRequired", "breakEvenApr", "scenarios")
_AFTER = ("healthAfter", "freeMarginAfter", "positionAfter", "liquidationApr")
_AMOUNTS = (
    *("size", "sizeUsd", "filledSize", "restingSize", "fee", "costAgainstMark", "cancelledSize"),
    *("marginRequired", "freeMarginAfter", "positionAfter", "entranceFee", "amount", "paid"),
    *("creditUsd", "cashIn", "lpOut", "minLpOut", "lpRemoved", "cashOut", "minCashOut"),
    "pnlAtTrigger",
)
_NUMBERS = (
    *("markApr", "worstApr", "averageApr", "breakEvenApr", "liquidationApr", "healthAfter"),
    *("stopApr", "entryApr", "triggerToLiquidationApr"),
)
_SIDES = ("long", "short")
_STATUSES = (
    *("open", "cancelled", "filled", "expired", "purged"),
    *("pending", "executing", "retrying", "failed"),
)


def migrate(db: sqlite3.Connection) -> None:
    rewrite(db, "action_records", _action)
    rewrite(db, "stop_records", _stop)


def _action(action: Stored) -> Stored:
    shown, after = action["preview"], action["after"]
    legs = shown.get("legs", [shown] if "timeInForce" in shown else [])
    errors = [*action["left_out"].values(), *(call["error"] for call in action["calls"])]
    for error in filter(None, errors):
        del error["retryable"]  # It follows from the code.
    action["preview"] = {
        "legs": [_exact(leg, _FILL) for leg in legs],
        "details": _exact(action.pop("details")),
        "payoff": _exact(shown, _PAYOFF),
        "would_cancel": shown.get("wouldCancel", 0),
        "left_out": action["left_out"],
        "after": _after(shown),
    }
    action["after"] = _after(after)
    for call in action["calls"]:
        call["effects"] = _exact(call["effects"])
    if top_up := action.get("top_up"):
        top_up["paid"] = _amount(top_up["paid"])
    if close := next((leg for leg in action["legs"] if leg["closing"]), None):
        held_sign = 1 if _SIDES[close["side"]] == "short" else -1
        remaining = held_sign * _amount(after.get("remainingSize", "0"))
        close["position_after"] = (
            _amount(after["positionAfter"]) if "reversed" in after else remaining
        )
    return action


def _stop(stop: Stored) -> Stored:
    stop["preview"].pop("note", None)
    stop["preview"], stop["result"] = _exact(stop["preview"]), _exact(stop["result"])
    return stop


def _after(shown: Stored) -> Stored | None:
    """A close that reversed added `positionAfter` on its own, which its leg now holds."""
    names = _AFTER if "liquidationApr" in shown else _AFTER[:2]
    return _exact(shown, names)


def _exact(shown: Stored, names: tuple[str, ...] | None = None) -> Stored | None:
    exact = {}
    for name in names or shown:
        if name in shown:
            value, read = shown[name], _READERS.get(name)
            exact[_snake(name)] = read(value) if read and value is not None else value
    if "symbol" in exact:
        exact.setdefault("is_spread_market", None)
    return exact or None


@cache
def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def _amount(text: str) -> int:
    whole, _, decimals = text.partition(".")
    return int(whole + decimals.ljust(18, "0"))


def _number(value: float) -> int:
    return _amount(f"{value:.8f}")


def _fee(text: str) -> tuple[int, str]:
    amount, _, collateral = text.partition(" ")
    return _amount(amount), collateral


_READERS: Stored = {
    **dict.fromkeys(_AMOUNTS, _amount),
    **dict.fromkeys(_NUMBERS, _number),
    **dict.fromkeys(("side", "positionSide"), _SIDES.index),
    "timeInForce": ("GTC", "IOC", "FOK", "ALO", "SOFT_ALO").index,
    "orderType": ("limit", "market", "take_profit", "stop_loss").index,
    "orderStatus": _STATUSES.index,
    "expiresAt": lambda text: int(datetime.fromisoformat(text).timestamp()),
    "scenarios": lambda rows: [(_number(r["meanFundingApr"]), _amount(r["pnl"])) for r in rows],
    "entranceFees": lambda texts: [*map(_fee, texts)],
    "skippedStaleIds": lambda ids: [*map(int, ids)],
    "steps": lambda steps: [*map(_exact, steps)],
}
