"""Catching up on fills that nothing watched, and a log of 100,000 events."""

import asyncio

from bench.cases import amount
from bench.every_tool import OWN_MS, SECONDS_TO_WARM_UP, own_time
from bench.journal import journal_of
from bench.product import serving
from bench.report import Check, Target, console
from bench.stage import Stage
from bench.timing import median, over_mcp
from boros_mcp.events.event import Event, Urgency
from boros_mcp.events.log import EventLog
from boros_mcp.protocol.units import WAD, YEAR
from tests.support.trading import market

_FILLS, _EVENTS = 100, 100_000


async def measure(stage: Stage) -> list[Check]:
    return [*await _catching_up(stage), *await _with_a_long_log(stage)]


async def _catching_up(stage: Stage) -> list[Check]:
    async with serving(stage.sandbox.env) as server:
        await server.call("get_events", {})
    for n in range(_FILLS):
        await stage.sandbox.owner.order(1, ("long", "short")[n % 2], amount(stage.random))
    async with serving(stage.env) as server:
        await server.call("get_assets", {})
        took = await over_mcp(stage, server, "get_events", {})
    journal = journal_of(stage.env)
    found = EventLog(journal).newest(stage.sandbox.root, 2 * _FILLS)
    journal.database.close()
    fills = sum(event.kind == "fill" and abs(event.size) < WAD for event in found)
    console.print(
        f"Catching up on {_FILLS} fills: {took.ms:.0f} ms, {took.round_trips} round trips, "
        f"{took.compute_units} units"
    )
    what = f"catching up on {_FILLS} fills"
    return [
        Check(Target.EVENTS, what, took.work_ms, OWN_MS, "own ms"),
        Check(Target.EVENTS, what, max(0, _FILLS - fills), 0, "missed"),
    ]


async def _with_a_long_log(stage: Stage) -> list[Check]:
    """Every call looks for urgent events, so a long log could slow them all."""
    journal, owner, now = journal_of(stage.env), stage.sandbox.root, await stage.sandbox.now()
    log, fill = EventLog(journal), Event(key="", owner=owner, at=0, kind="fill", market_id=1)
    with journal.transaction():
        for n in range(_EVENTS):
            at, size = now - YEAR + n * (YEAR // _EVENTS), stage.random.randrange(WAD)
            figures = {"size": size, "rate": WAD // 12, "urgency": Urgency.NOTICE}
            log.add(fill.changed(key=f"bench:{n}", at=at, **figures))
    journal.database.close()
    calls = {
        "get_events": dict,
        "get_portfolio_summary": dict,
        "place_order": lambda: market(amount(stage.random)),
    }
    checks = []
    async with serving(stage.env) as server:
        await asyncio.sleep(SECONDS_TO_WARM_UP)
        for tool, arguments in calls.items():
            _, *warm = [await over_mcp(stage, server, tool, arguments()) for _ in range(6)]
            check = own_time(f"{tool}, {_EVENTS:,} events", median(warm))
            console.print(f"{check.what}: {sum(s.cpu_ms for s in warm) / len(warm):.0f} ms of CPU")
            checks.append(check._replace(target=Target.EVENTS))
    return checks
