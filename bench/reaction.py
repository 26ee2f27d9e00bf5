"""From the block that meets a rule's condition until the relay has the signed call."""

import asyncio
import time
from statistics import median, quantiles

import aiohttp

from bench.cases import amount
from bench.every_tool import SECONDS_TO_WARM_UP
from bench.product import Failed, Server, running_rules, serving
from bench.report import Check, Target, console
from bench.stage import Stage
from boros_mcp.protocol.ids import Side, TimeInForce, to_hex
from boros_mcp.protocol.ticks import MIN_TICK, limit_tick, tick_to_rate
from boros_mcp.protocol.units import amount_text, to_raw
from boros_mcp.sandbox.default_world import WETH
from tests.support.rules import until

_SAMPLES, _SILENT_SAMPLES = 20, 6
_LOOP_SECONDS = 0.5
_SLICE, _SLICES, _TURN_SECONDS = "0.1", 80, 61
# The runner paces its passes once a burst is spent, and a trade takes about four.
_REST_SECONDS = 1.5


class _Bids:
    """A stranger who bids inside the spread, which is the condition for selling."""

    def __init__(self, stage: Stage, tick: int):
        self._stage, self._tick = stage, tick
        self.round_trips: list[int] = []

    async def ms_until_relayed(self, size: str, phase: float) -> float:
        """The clock starts as the bid is sent to the node, so it includes the block's making."""
        sandbox, proxy = self._stage.sandbox, self._stage.proxy
        held, stranger = await sandbox.position(1), sandbox.other
        bid = stranger.orders_call(1, Side.LONG, TimeInForce.ALO, [(self._tick, to_raw(size))])
        await asyncio.sleep(self._stage.random.uniform(0, phase))
        proxy.reset()
        started = time.perf_counter()
        await stranger.send(bid)

        async def relayed():
            answered = (trip for trip in proxy.trips if trip.ended < time.perf_counter())
            return next((trip for trip in answered if trip.path.endswith("/bulk-calls")), None)

        trip = await until(relayed)
        if await sandbox.position(1) >= held:
            raise Failed("The order that went to the relay sold nothing.")
        self.round_trips.append(proxy.round_trips_before_relay)
        # Half of a request's delay is its way there.
        return (trip.started + proxy.delay / 2 - started) * 1000


async def measure(stage: Stage) -> list[Check]:
    sandbox = stage.sandbox
    await sandbox.other.deposit(WETH, 10)
    await sandbox.other.send(sandbox.other.enter_call(1))
    market = await sandbox.market(1)
    tick = limit_tick((market.bids[0].rate + market.asks[0].rate) // 2, Side.LONG, market.tick_step)
    bids, rate = _Bids(stage, tick), amount_text(tick_to_rate(tick - 1, market.tick_step))
    async with serving(stage.env) as server:
        await asyncio.sleep(SECONDS_TO_WARM_UP)
        loop = await _with_a_loop(stage, server, bids, rate)
        await _start_rule(server, rate)
    await sandbox.advance(_SLICES // 2 * _TURN_SECONDS)

    async def samples(count: int, phase: float) -> list[float]:
        found = []
        for _ in range(count):
            await sandbox.advance(_TURN_SECONDS // 2)  # The rule pauses between slices.
            await asyncio.sleep(_REST_SECONDS)
            found.append(await bids.ms_until_relayed(_SLICE, phase))
        return found

    async with running_rules(stage.env, sandbox):
        rule = await samples(_SAMPLES, _LOOP_SECONDS)
        trips = median(bids.round_trips[-_SAMPLES:])
        sandbox.running.stream.is_silent = True
        silent = await samples(_SILENT_SAMPLES, 2)
    for name, ms in (("A rule", rule), ("A 500 ms loop", loop), ("A rule, no stream", silent)):
        figures = f"median {median(ms):.0f}, 95th percentile {_p95(ms):.0f}, most {max(ms):.0f}"
        console.print(f"{name}, from the block to the relay in ms: {figures}")
    return [
        Check(Target.REACTION, "95th percentile", _p95(rule), 250, "ms"),
        Check(Target.REACTION, "a look and a simulation", trips, 2, "round trips"),
        Check(Target.REACTION, "against a 500 ms loop", _p95(rule) / _p95(loop), 1, "times"),
        Check(Target.REACTION, "the slowest with no stream", max(silent), 3000, "ms"),
    ]


def _p95(figures: list[float]) -> float:
    return quantiles(figures, n=20, method="inclusive")[-1]


async def _start_rule(server: Server, rate: str) -> None:
    """Beside a stop order a closing slice never rests, so it is taken as soon as a bid allows."""
    await server.call("place_stop_order", {"marketId": 1, "type": "stop_loss", "stopApr": 0.04})
    terms = {"marketId": 1, "close": True, "limitApr": rate, "mode": "execute"}
    sizes = {"size": amount_text(_SLICES * to_raw(_SLICE)), "slice": _SLICE}
    await server.call("work_order", terms | sizes | {"hours": (_SLICES + 2) * _TURN_SECONDS / 3600})


async def _with_a_loop(stage: Stage, server: Server, bids: _Bids, rate: str) -> list[float]:
    """It reads the best bid twice a second, and sells through a warm server."""
    call = stage.sandbox.contracts.market(1, "getNextNTicks", Side.LONG, MIN_TICK, 1)
    params = [{"to": call.target, "data": to_hex(call.data)}, "latest"]
    request = {"jsonrpc": "2.0", "id": 1, "method": "eth_call", "params": params}
    order = {"marketId": 1, "side": "short", "orderType": "limit", "limitApr": rate}
    order |= {"timeInForce": "FOK", "mode": "execute"}

    async def best_bid() -> str:
        async with session.post(stage.env["ARBITRUM_RPC"], json=request) as reply:
            return (await reply.json())["result"]

    async def sell(size: str) -> None:
        while True:
            tick = asyncio.create_task(asyncio.sleep(_LOOP_SECONDS))
            if await best_bid() != usual:
                await server.call("place_order", order | {"size": size})
                return
            await tick

    found = []
    async with aiohttp.ClientSession() as session:
        usual = await best_bid()
        for _ in range(_SAMPLES):
            size = amount(stage.random, 0.05)
            ms, _ = await asyncio.gather(bids.ms_until_relayed(size, _LOOP_SECONDS), sell(size))
            found.append(ms)
    return found
