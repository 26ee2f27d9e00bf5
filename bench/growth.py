"""Time and memory at ten times the history, and memory over many calls."""

import asyncio
import time

from bench.cases import amount
from bench.every_tool import OWN_MS, SECONDS_TO_WARM_UP
from bench.product import serving
from bench.report import Check, Target, console
from bench.stage import HOURS_A_YEAR, Stage
from bench.timing import over_mcp
from boros_mcp.protocol.units import YEAR, time_text
from tests.support.trading import close, market

_HISTORY_CALLS = {
    "first explain_pnl": "explain_pnl",
    "explain_pnl again": "explain_pnl",
    "export_history": "export_history",
    "get_statement again": "get_statement",
    "first get_statement": "get_statement",
}
_CALLS = 10_000
_SETTLED_AFTER = 2000  # Until then caches and the allocator's pools fill.
_READS = ("get_markets", "get_assets", "get_limits", "get_action", "get_pnl_history", "get_tvl")


async def with_history(stage: Stage) -> list[Check]:
    """On the large account: a year of one position's settlements, then of all ten."""
    usual, tenfold = [await _history_figures(stage, positions) for positions in (1, 10)]
    rows = f"{10 * HOURS_A_YEAR:,} rows"
    return [
        *(
            Check(Target.LARGE, f"{n}, {rows}", tenfold[n], OWN_MS, "own ms")
            for n in _HISTORY_CALLS
        ),
        *(Check(Target.GROWTH, name, tenfold[name] / usual[name], 10, "times") for name in usual),
    ]


async def _history_figures(stage: Stage, positions: int) -> dict[str, float]:
    await stage.write_history(hours=HOURS_A_YEAR, positions=positions)
    async with serving(stage.env) as server:
        await asyncio.sleep(SECONDS_TO_WARM_UP)
        figures, year = {}, {"since": time_text(time.time() - YEAR)}
        for name, tool in _HISTORY_CALLS.items():
            if name.startswith("first"):
                stage.forget_history()
            arguments = year if tool == "get_statement" else {}
            figures[name] = (await over_mcp(stage, server, tool, arguments)).work_ms
        figures["memory afterwards"] = server.megabytes
    shown = ", ".join(f"{name} {figure:.0f}" for name, figure in figures.items())
    console.print(f"{positions * HOURS_A_YEAR:,} settlements, in own ms and MB: {shown}")
    return figures


async def over_many_calls(stage: Stage) -> list[Check]:
    """Of each 100 calls, 2 trade, 10 preview, 10 read the portfolio, and the rest other things."""
    random, megabytes = stage.random, {}
    async with serving(stage.sandbox.env) as server:
        for done in range(100, _CALLS + 1, 100):
            size = amount(random)
            calls = [("place_order", market(size)), ("close_position", close(size=size))]
            calls += [("place_order", market(amount(random), mode="simulate")) for _ in range(10)]
            calls += [("get_portfolio_summary", {})] * 10
            calls += [(tool, {}) for tool in random.choices(_READS, k=100 - len(calls))]
            for tool, arguments in calls:
                await server.text(tool, arguments)
            megabytes[done] = server.megabytes
    first, last = megabytes[_SETTLED_AFTER], megabytes[_CALLS]
    what = f"{first:.1f} MB after {_SETTLED_AFTER:,} calls, {last:.1f} MB at the end"
    return [Check(Target.ENDURANCE, what, last / first, 1.05, "times")]
