"""How soon a new process is useful, against a bare server of the SDK."""

import asyncio
import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from bench.cases import amount
from bench.every_tool import SECONDS_TO_WARM_UP
from bench.product import COMMAND, command_line, serving
from bench.report import Check, Target, console
from bench.stage import Stage
from bench.timing import over_cli, over_mcp
from tests.support.trading import market

_BARE = (sys.executable, str(Path(__file__).with_name("bare_server.py")))
_ROUNDS = 9


async def measure(stage: Stage) -> list[Check]:
    return [*await _spawns(stage), *await _first_order(stage), *await _tool_lists(stage)]


async def _spawns(stage: Stage) -> list[Check]:
    """They take turns, so that a change in the machine's load meets them all."""
    runs = defaultdict(list)
    for _ in range(_ROUNDS):
        for name, command in (("bare", _BARE), ("server", COMMAND)):
            async with serving(stage.env, command) as server:
                runs[f"{name} MB"].append(server.megabytes)
                runs[f"{name} ms"].append(server.seconds_to_list * 1000)
        runs["--help ms"].append((await over_cli(stage, "--help")).ms)
        runs["get-markets ms"].append((await over_cli(stage, "get-markets")).ms)
        order = command_line("place_order", market(amount(stage.random)))
        runs["place-order ms"].append((await over_cli(stage, *order)).ms)
    usual = {name: median(figures) for name, figures in runs.items()}
    console.print("Start-up:", ", ".join(f"{name} {x:.0f}" for name, x in usual.items()))

    def against_bare(target: Target, name: str, allowed: float) -> Check:
        ratio = usual[name] / usual[f"bare {name.split()[-1]}"]
        return Check(target, name, ratio, allowed, "times the bare server's")

    return [
        against_bare(Target.SPAWN, "server ms", 1.2),
        against_bare(Target.SPAWN, "server MB", 1.3),
        against_bare(Target.CLI, "--help ms", 0.5),
        against_bare(Target.CLI, "get-markets ms", 1),
        against_bare(Target.CLI, "place-order ms", 2),
    ]


async def _first_order(stage: Stage) -> list[Check]:
    with tempfile.NamedTemporaryFile() as file:
        log = Path(file.name)
        async with serving(stage.env | {"PYTHONPROFILEIMPORTTIME": "1"}, stderr=file) as server:
            await asyncio.sleep(SECONDS_TO_WARM_UP - server.seconds_to_list)
            before = len(log.read_text().splitlines())
            order = await over_mcp(stage, server, "place_order", market(amount(stage.random)))
            lines = log.read_text().splitlines()[before:]
    imported = [line.split()[-1] for line in lines if line.startswith("import time:")]
    console.print(f"The first order: {order.ms:.0f} ms, {order.own_ms:.0f} our own.", *imported[:9])
    return [
        Check(Target.FIRST_ORDER, "3 s after spawn", len(imported), 0, "imports"),
        Check(Target.BEFORE_RELAY, "the first order", order.before_relay, 2, "round trips"),
    ]


async def _tool_lists(stage: Stage) -> list[Check]:
    checks = []
    for toolset, allowed in (("full", 55_000), ("core", 35_000)):
        async with serving(stage.env | {"BOROS_TOOLSET": toolset}) as server:
            seen = [{k: t[k] for k in ("name", "description", "inputSchema")} for t in server.tools]
        size = len(json.dumps(seen, separators=(",", ":"), ensure_ascii=False))
        checks.append(
            Check(Target.TOOL_LIST, f"{toolset}, {len(seen)} tools", size, allowed, "characters")
        )
    return checks
