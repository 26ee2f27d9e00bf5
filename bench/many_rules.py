"""What a runner with 200 rules on 40 markets costs while nothing happens."""

import asyncio
import signal
import sys
import time
from pathlib import Path

import psutil

from bench.cases import amount
from bench.product import running_rules, serving
from bench.report import Check, Target, console
from bench.stage import Stage
from boros_mcp.protocol.units import DAY, time_text
from boros_mcp.sandbox.default_world import WETH, Blueprint
from tests.support.proxy import Trip, in_sequence
from tests.support.rules import until
from tests.support.trading import limit

_RULES, _MARKETS, _BRACKETS = 200, 40, 5
_HURRIED = (sys.executable, str(Path(__file__).with_name("hurried_runner.py")))
_SETTLING_SECONDS, _IDLE_SECONDS = 5, 20
_STEPS, _DAYS_A_STEP, _PASSES_A_STEP = 6, 5, 60
_SETTLED_AFTER = 3  # Until then caches fill, and the first trade loads the engine's code.


async def measure(stage: Stage) -> list[Check]:
    await _make_rules(stage)
    return [*await _idle(stage), *await _over_a_month(stage)]


async def _make_rules(stage: Stage) -> None:
    """Three standing rolls, five brackets whose entries rest, and alerts of each sort."""
    sandbox, now = stage.sandbox, await stage.sandbox.now()
    count = _MARKETS - len(sandbox.world.markets)
    blueprints = [Blueprint("OKX", f"COIN{n}", WETH, 84, "0.08") for n in range(count)]
    await sandbox.add_markets(blueprints, quoted=False)
    await sandbox.owner.approve_agent(sandbox.agent, now + 90 * DAY)
    async with serving(sandbox.env) as server:
        for market_id in stage.positions:
            terms = {"marketId": market_id, "until": time_text(now + 200 * DAY), "limitApr": 0.2}
            plan = await server.call("roll_position", terms | {"daysBefore": 14})
            await server.call("confirm_action", {"previewId": plan["previewId"]})
        for _ in range(_BRACKETS):
            await server.call("place_order", limit(amount(stage.random)) | {"stopLossApr": 0.02})
        for n in range(_RULES - len(stage.positions) - _BRACKETS):
            market_id, far = n % _MARKETS + 1, f"{60 + n}%"
            spread = {"spreadAbove": far, "otherMarketId": market_id % _MARKETS + 1}
            level = ({"markAbove": far}, {"fundingAbove": far}, spread)[n % 3]
            await server.call("set_alert", {"marketId": market_id} | level)


async def _idle(stage: Stage) -> list[Check]:
    proxy = stage.proxy

    async def share_of_a_core() -> float:
        await asyncio.sleep(_SETTLING_SECONDS)
        proxy.reset()
        started, used = time.perf_counter(), sum(process.cpu_times()[:2])
        await asyncio.sleep(_IDLE_SECONDS)
        return (sum(process.cpu_times()[:2]) - used) / (time.perf_counter() - started)

    async with running_rules(stage.env, stage.sandbox) as child:
        process = psutil.Process(child.pid)
        # For five minutes after a trade the mark moves in every block, and each move wakes it.
        await stage.sandbox.taker.order(1, "long", "1")
        console.print(f"A runner while a mark moves: {await share_of_a_core():.2%} of a core")
        await stage.sandbox.advance(360)
        share = await share_of_a_core()
        idle, units = f"idle, {len(proxy.trips)} requests", proxy.compute_units
        # A message of the stream can start a pass at once, which would look like a second trip.
        stage.sandbox.running.stream.is_silent = True
        await asyncio.sleep(1)
        proxy.reset()
        await asyncio.sleep(_SETTLING_SECONDS)
        passes, stage.sandbox.running.stream.is_silent = _bursts(proxy.trips), False
    what = f"{_RULES} rules on {_MARKETS} markets"
    return [
        Check(Target.RUNNER, f"a pass, {what}", max(map(in_sequence, passes)), 1, "round trips"),
        Check(Target.RUNNER, idle, 100 * share, 1, "% of a core"),
        Check(Target.RUNNER, idle, units, 0, "units"),
    ]


def _bursts(trips: list[Trip]) -> list[list[Trip]]:
    """An idle runner's passes are two seconds apart."""
    bursts: list[list[Trip]] = []
    for trip in trips:
        if not bursts or trip.started - bursts[-1][-1].ended > 1:
            bursts.append([])
        bursts[-1].append(trip)
    return bursts


async def _over_a_month(stage: Stage) -> list[Check]:
    """One of the positions is rolled on the way, and its market matures."""
    sandbox, proxy, figures = stage.sandbox, stage.proxy, []
    proxy.delay = 0

    async def has_passed() -> bool:
        return len(proxy.trips) >= _PASSES_A_STEP

    async with running_rules(stage.env, sandbox, _HURRIED) as child:
        process = psutil.Process(child.pid)
        for _ in range(_STEPS):
            await sandbox.advance(days=_DAYS_A_STEP)
            proxy.reset()
            await until(has_passed)
            child.send_signal(signal.SIGUSR1)
            figures.append((process.memory_info().rss / 2**20, int(await child.stdout.readline())))
    console.print("A runner's month:", ", ".join(f"{mb:.1f} MB in {n:,}" for mb, n in figures))
    (first, objects), (last, objects_after) = figures[_SETTLED_AFTER - 1], figures[-1]
    return [
        Check(Target.RUNNER, f"a month: {first:.1f} to {last:.1f} MB", last / first, 1.05, "times"),
        Check(Target.RUNNER, "a month: Python's objects", objects_after / objects, 1.02, "times"),
        Check(Target.RUNS, "the roll on the way", abs(await sandbox.position(4)), 0, "YU left"),
    ]
