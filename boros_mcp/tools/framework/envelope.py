"""The one shape of every result."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from boros_mcp.protocol.errors import BorosError

_TEXT = {"type": "string"}
_OBJECT = {"type": "object"}


def output_schema(*, writes: bool) -> dict[str, Any]:
    statuses = ["previewed", "waiting_for_wallet", "succeeded", "failed", "unknown"]
    action = {"status": _TEXT | {"enum": statuses}, "actionId": _TEXT, "previewId": _TEXT}
    return {
        "type": "object",
        "properties": {
            "ok": {"type": "boolean"},
            "data": _OBJECT | {"properties": action | {"url": _TEXT}} if writes else _OBJECT,
            "error": _OBJECT | {"required": ["code", "message", "retryable", "hint"]},
            "warnings": {"type": "array", "items": _TEXT},
        },
        "required": ["ok"],
    }


@dataclass(frozen=True)
class Reply:
    envelope: dict[str, Any]
    images: list[tuple[str, bytes]] = field(default_factory=list)  # A name and a PNG.

    @classmethod
    def of_error(cls, error: BorosError) -> Self:
        return cls({"ok": False, "error": error.to_json()})

    @property
    def ok(self) -> bool:
        return bool(self.envelope["ok"])

    def text(self, *, pretty: bool = False) -> str:
        if pretty:
            return json.dumps(self.envelope, ensure_ascii=False, indent=2)
        return json.dumps(self.envelope, ensure_ascii=False, separators=(",", ":"))
