"""Measures the installed product against its targets. The exit code is 1 if any is missed."""

import argparse
import asyncio
import gc
import os
import platform
import sys
import time

from bench import event_log, every_tool, growth, guarded, library, many_rules, reaction, start_up
from bench.cases import cases
from bench.report import Check, console, print_verdicts
from bench.stage import staged

# Each of these changes its account or the clock, and so has a sandbox to itself.
_APART = {"events": event_log, "reaction": reaction, "rules": many_rules}
PARTS = ("start", "library", "small", "memory", "guarded", *_APART, "large", "history")


async def run(options: argparse.Namespace) -> list[Check]:
    parts, checks = options.parts or PARTS, []
    chosen = [case for case in cases() if not options.tools or case.tool in options.tools]
    if {"start", "library", "small", "memory"} & set(parts):
        async with staged(options.seed) as stage:
            if "start" in parts:
                checks += await start_up.measure(stage)
            if "library" in parts:
                checks += await library.measure(stage, chosen)
            if "small" in parts:
                checks += await every_tool.measure(stage, chosen, large=False, cli=options.cli)
            if "memory" in parts:
                checks += await growth.over_many_calls(stage)
    for name in filter(parts.__contains__, _APART):
        async with staged(options.seed) as stage:
            checks += await _APART[name].measure(stage)
    if "guarded" in parts:
        async with staged(options.seed, is_guarded=True) as stage:
            checks += await guarded.measure(stage, chosen)
    if {"large", "history"} & set(parts):
        async with staged(options.seed) as stage:
            await stage.enlarge()
            gc.freeze()
            if "large" in parts:
                checks += await every_tool.measure(stage, chosen, large=True, cli=options.cli)
            if "history" in parts:
                checks += await growth.with_history(stage)
    return checks


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--parts", nargs="+", choices=PARTS, help="only these; by default all")
    tools = sorted({case.tool for case in cases()})
    parser.add_argument("--tools", nargs="+", choices=tools, metavar="TOOL", help="only these")
    parser.add_argument(
        "--no-cli", dest="cli", action="store_false", help="time tools over MCP only"
    )
    options, started = parser.parse_args(), time.monotonic()
    console.print(
        f"Seed {options.seed}, Python {platform.python_version()}, {os.cpu_count()} cores, "
        f"load {os.getloadavg()[0]:.1f}"
    )
    checks = asyncio.run(run(options))
    print_verdicts(checks)
    console.print(f"It took {time.monotonic() - started:.0f} s.")
    return 0 if all(check.holds for check in checks) else 1


sys.exit(main())
