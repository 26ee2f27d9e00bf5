"""Every tool over MCP and on the command line, and the targets that those calls answer for."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence

from bench.cases import Case, clear_orders
from bench.product import Failed, serving
from bench.report import Check, Target, console, print_timings
from bench.stage import Stage
from bench.timing import Sample, Timings, time_case

SECONDS_TO_WARM_UP = 3
OWN_MS = 1000
_ORDERS = ("place_order market", "place_order limit", "cancel_orders", "close_position")


async def measure(stage: Stage, cases: Sequence[Case], *, large: bool, cli: bool) -> list[Check]:
    account = "large" if large else "small"
    over_mcp, over_cli, failures = {}, {}, 0
    async with serving(stage.env) as server:
        await asyncio.sleep(SECONDS_TO_WARM_UP)
        for case in cases:
            try:
                warm = 1 if large else 9
                over_mcp[case.name] = await time_case(stage, server, case, cli=False, warm=warm)
                if cli and case.tool not in {name.split()[0] for name in over_cli}:
                    over_cli[case.name] = await time_case(stage, server, case, cli=True, warm=1)
            except Failed as failure:
                failures += 1
                console.print(f"FAILED on the {account} account: {failure}")
        await clear_orders(server)
    print_timings(f"The {account} account", over_mcp, over_cli)
    checks = [Check(Target.RUNS, f"{account} account", failures, 0, "failures")]
    for case in cases:
        if case.name in over_mcp:
            checks += _of_any_call(case, account, over_mcp[case.name].warm)
    return checks + list(counts(account, over_mcp))


def own_time(what: str, warm: Sample) -> Check:
    return Check(Target.SMALL, what, warm.own_ms, max(10, warm.wire_ms / 5), "own ms")


def _of_any_call(case: Case, account: str, warm: Sample) -> Iterator[Check]:
    what = f"{case.name}, {account}"
    if account == "small" and not case.is_bulk_work:
        yield own_time(case.name, warm)
    else:
        yield Check(Target.LARGE, what, warm.work_ms, OWN_MS, "own ms")
    most = 1500 if case.name.endswith("preview") else 10_000
    yield Check(Target.RESULT, what, warm.characters, most - 1, "characters")


def counts(account: str, timings: Mapping[str, Timings]) -> Iterator[Check]:
    warm = {name: each.warm for name, each in timings.items()}
    for name in filter(warm.get, _ORDERS):
        what = f"{name}, {account}"
        yield Check(Target.BEFORE_RELAY, what, warm[name].before_relay, 1, "round trips")
        yield Check(Target.UNTIL_RESULT, what, warm[name].round_trips, 3, "round trips")
    for kind in ("market", "limit"):
        steps = [warm.get(f"place_order {kind} preview"), warm.get(f"confirm_action {kind}")]
        if all(steps):
            units = sum(step.compute_units for step in steps)
            yield Check(
                Target.ORDER_UNITS, f"preview and confirm {kind}, {account}", units, 5, "units"
            )
    if many := warm.get("place_orders 80"):
        yield Check(
            Target.BATCH, f"before the relay, {account}", many.before_relay, 1, "round trips"
        )
        yield Check(
            Target.BATCH, f"until the result, {account}", many.round_trips, 3, "round trips"
        )
        if few := warm.get("place_orders 10"):
            growth = many.own_ms / few.own_ms
            yield Check(Target.GROWTH, f"80 orders against 10, {account}", growth, 8, "times")
    if portfolio := warm.get("get_portfolio_summary"):
        yield Check(Target.PORTFOLIO, account, portfolio.round_trips, 1, "round trips")
        yield Check(Target.PORTFOLIO, account, portfolio.compute_units, 3, "units")
