"""The list of tools, as generated from their definitions.

Start-up and --help read this instead of importing the tools, which takes longer than a bare
server's whole start. `make generate` rewrites it.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

CATALOG_PATH = Path(__file__).with_name("catalog.json")


class Effect(StrEnum):
    READS = "reads"
    TRADES = "trades"  # The agent signs.
    ASKS_WALLET = "asks_wallet"  # Returns a link on which the owner signs.


@dataclass(frozen=True)
class ToolInfo:
    name: str
    description: str
    input_schema: dict[str, Any]
    result_schema: dict[str, Any]
    effect: Effect
    module: str
    core: bool
    public: bool
    saves_file: bool
    example: dict[str, Any]
    source: str  # The Python module that defines it.

    @property
    def writes(self) -> bool:
        return self.effect is not Effect.READS or self.saves_file


@cache
def catalog() -> dict[str, ToolInfo]:
    rows = json.loads(CATALOG_PATH.read_bytes())
    return {row["name"]: ToolInfo(**row | {"effect": Effect(row["effect"])}) for row in rows}


@cache
def offered(
    modules: tuple[str, ...], toolset: str, *, read_only: bool, public: bool = False
) -> Mapping[str, ToolInfo]:
    """The tools that a server with these settings lists, and the only ones that it runs."""
    chosen = {
        name: info
        for name, info in catalog().items()
        if info.module in modules and (info.core or toolset == "full")
    }
    # A write may hand back an id that only get_action can follow up.
    if any(info.effect is not Effect.READS for info in chosen.values()):
        chosen |= {n: i for n, i in catalog().items() if n == "get_action"}
    return {
        name: info
        for name, info in chosen.items()
        if not (info.writes and (read_only or public)) and (info.public or not public)
    }
