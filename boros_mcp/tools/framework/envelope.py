"""The one shape of every result."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from boros_mcp.protocol.errors import BorosError


def output_schema(data: dict[str, Any]) -> dict[str, Any]:
    properties = {
        "ok": {"type": "boolean"},
        "data": data,
        "error": {"type": "object", "required": ["code", "message", "retryable", "hint"]},
        "warnings": {"type": "array", "items": {"type": "string"}},
    }
    return {"type": "object", "properties": properties, "required": ["ok"]}


@dataclass(frozen=True)
class Reply:
    envelope: dict[str, Any]
    images: Sequence[tuple[str, bytes]] = ()  # A name and a PNG.

    @classmethod
    def of_error(cls, error: BorosError) -> Self:
        warnings = {"warnings": list(error.warnings)} if error.warnings else {}
        return cls({"ok": False, "error": error.to_json(), **warnings})

    @property
    def ok(self) -> bool:
        return bool(self.envelope["ok"])

    def text(self, *, pretty: bool = False) -> str:
        if pretty:
            return json.dumps(self.envelope, ensure_ascii=False, indent=2)
        return json.dumps(self.envelope, ensure_ascii=False, separators=(",", ":"))
