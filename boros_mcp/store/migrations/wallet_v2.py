"""Reads the wallet's files of format 1, which held results as the tools showed them."""

from datetime import datetime
from typing import Any

from pydantic.alias_generators import to_snake

from boros_mcp.protocol.units import to_raw, to_wad

Json = dict[str, Any]

_AMOUNTS = ("humanAmount", "collateralBalance", "pendingWithdrawal", "cancelledAmount", "size")


def action(old: Json) -> Json:
    def facts(data: Json) -> Json:
        of_the_agent = old["tool"] in ("confirm_action", "place_stop_order", "cancel_stop_orders")
        return {"as_stored": data} if of_the_agent else _exact(data)

    landing = old["landing"]
    return {name: old[name] for name in ("id", "tool", "status", "created", "summary")} | {
        "asked": old["asked"],
        "facts": facts(old["data"]),
        "error": old["error"],
        "trail": [(_seconds(entry["at"]), entry["event"]) for entry in old["trail"]],
        "proof": old["proof"],
        "landing": landing and landing | {"facts": facts(landing["facts"])},
    }


def preview(old: Json) -> Json:
    steps = [{"kind": old["tool"], **(old["recipe"] or {})}]
    request = {"owner": "", "tool": old["tool"], "arguments": {}, "steps": steps}
    preview = {"id": old["id"], "at": int(old["created"]), "request": request, "lines": []}
    return {"preview": preview, "confirmed_as": old["data"].get("actionId")}


def _exact(shown: Json) -> Json:
    return {to_snake(name): _value(name, value) for name, value in shown.items()}


def _value(name: str, value: Any) -> Any:
    if value is None or value == "all":
        return value
    if name in _AMOUNTS:
        return to_raw(value)
    if name in ("availableAt", "expiryDate"):
        return _seconds(value)
    if name in ("tightened", "loosened", "limits"):
        return {to_snake(rule): to_raw(figure) for rule, figure in value.items()}
    if name in ("remaining", "stopsEnded"):
        return [_exact(row) for row in value]
    return to_wad(value) if name == "stopApr" else value


def _seconds(text: str) -> int:
    return int(datetime.fromisoformat(text).timestamp())
