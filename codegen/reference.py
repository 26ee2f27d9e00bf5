"""docs/tools.md."""

import json
from collections.abc import Iterator
from typing import Any

from boros_mcp.settings import MODULES
from boros_mcp.tools.framework.catalog import Effect, ToolInfo

_SIGNER = {
    Effect.READS: "Signs nothing",
    Effect.TRADES: "The agent signs",
    Effect.ASKS_WALLET: "The owner's wallet signs",
}
_TABLE_HEAD = "| Parameter | Type | Default | Meaning |\n|---|---|---|---|"
_INTRODUCTION = """# Tools

Generated from the tools' definitions by `make generate`.

Each tool is also a command: `get_markets` is `boros-mcp get-markets`, and `marketId` is
`--market-id`. In [Python](library.md) it is `boros.get_markets(market_id=…)`. A tool marked *core*
is in `--toolset core`. [Results](results.md) describes the envelope, the units and the forms that
arguments may take.
"""


def render_page(tools: list[ToolInfo]) -> str:
    lines = [_INTRODUCTION]
    for module in MODULES:
        lines.append(f"## Module `{module}`\n")
        for tool in (tool for tool in tools if tool.module == module):
            lines.append(f"### {tool.name}\n")
            marks = [_SIGNER[tool.effect], "saves a file" * tool.saves_file, "core" * tool.core]
            lines.append(f"*{'; '.join(filter(None, marks))}.*\n")
            lines.append(tool.description.replace("\n", "\n\n") + "\n")
            if rows := list(_parameter_rows(tool.input_schema)):
                lines += [_TABLE_HEAD, *rows, ""]
            if tool.example:
                lines.append(f"Example: `{json.dumps(tool.example)}`\n")
    return "\n".join(lines)


def _parameter_rows(schema: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        item = field.get("items", field)
        kind = ", ".join(f"`{choice}`" for choice in item.get("enum", [])) or item["type"]
        kind = f"list of {kind}" if "items" in field else kind
        default = f"`{json.dumps(field['default'])}`" if "default" in field else ""
        default = "required" if name in schema.get("required", []) else default
        meaning = field.get("description", item.get("description", "")).replace("|", "\\|")
        yield f"| `{prefix}{name}` | {kind} | {default} | {meaning} |"
        yield from _parameter_rows(item, f"{prefix}{name}{'[]' if 'items' in field else ''}.")
