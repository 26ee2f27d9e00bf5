"""What calls cost in round trips, compute units and characters. bench/ measures their time."""

import asyncio
import json
from random import Random

import pytest

from bench.cases import batch, cases
from bench.stage import Stage
from boros_mcp.protocol.clock import Moment
from boros_mcp.tools.framework.catalog import Effect, catalog
from tests.support.trading import limit, market

# Round trips and compute units of a second call, where either is above 1.
DEARER = {
    "get_events": (2, 0),
    "get_leaderboard": (1, 2),
    "get_limits": (2, 0),
    "get_maker_incentives": (1, 2),  # With the owner as maker.
    "get_market_ohlcv": (1, 2),
    "get_on_chain_events": (1, 3),
    "get_orderbook": (1, 2),
    "get_portfolio_summary": (1, 2),
    "get_transaction_history": (2, 3),
    "explain_pnl": (4, 7),
    "find_arbitrage": (3, 1),
    "plan_hedge": (3, 1),  # Each of these plans closes something here, and asks for its entry rate.
    "quote_ladder": (2, 0),
    "quote_ladder standing": (3, 0),
    "roll_position": (3, 1),
    "roll_position standing": (2, 0),
}


def characters(value) -> int:
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False))


@pytest.fixture
async def stage(sandbox, proxy):
    stage = Stage(sandbox, proxy, Random(1))
    await stage.open_small_account()
    return stage


@pytest.mark.parametrize(("toolset", "most"), [("full", 55_000), ("core", 35_000)])
async def test_the_tool_list_is_short(connect, toolset, most):
    tools = (await (await connect(BOROS_TOOLSET=toolset)).mcp.list_tools()).tools
    seen = [
        {"name": t.name, "description": t.description, "inputSchema": t.input_schema} for t in tools
    ]

    assert characters(seen) <= most


async def test_every_read_keeps_to_its_costs(stage, connect, proxy, monkeypatch):
    monkeypatch.setattr(Moment, "age", 0.001)  # However slow the machine, nothing kept expires.
    proxy.delay = 0.05
    client, costs = await connect(**proxy.env), {}
    for case in cases():
        if catalog()[case.tool].effect is Effect.READS and not case.is_bulk_work:
            arguments = await case.prepare(client, stage.random)
            await client.call(case.tool, arguments)
            proxy.reset()
            assert characters(await client.envelope(case.tool, arguments)) < 10_000, case.name
            costs[case.name] = (proxy.round_trips, proxy.compute_units)

    assert {name: cost for name, cost in costs.items() if max(cost) > 1} == DEARER


@pytest.mark.parametrize("order", [market, limit])
async def test_a_preview_and_its_confirmation_cost_only_the_relay(connect, proxy, order):
    client = await connect(**proxy.env)
    await client.call("place_order", market("1"))
    proxy.reset()

    preview = await client.envelope("place_order", order(mode="simulate"))
    await client.call("confirm_action", {"previewId": preview["data"]["previewId"]})

    assert characters(preview) < 1500
    assert (len(proxy.trips), proxy.compute_units) == (1 + 3, 5)


async def test_eighty_orders_take_the_round_trips_of_one(connect, sandbox, proxy):
    client = await connect(**proxy.env)
    await client.call("place_order", market("1"))
    proxy.reset()

    await client.call("place_orders", batch(Random(1), 80))

    assert (proxy.round_trips_before_relay, len(proxy.trips), proxy.compute_units) == (1, 3, 5)
    assert len(await sandbox.open_orders(1)) == 80


async def test_identical_reads_in_flight_share_a_request(connect, proxy):
    client = await connect(**proxy.env)
    await client.call("get_limits")
    proxy.reset()

    await asyncio.gather(*(client.call("get_tvl") for _ in range(5)))

    assert len(proxy.trips) == len({trip.path for trip in proxy.trips}) > 0


async def test_a_server_gets_ready_for_one_unit_and_its_first_order_imports_nothing(stdio, proxy):
    client = await stdio(**proxy.env, BOROS_LOG_LEVEL="debug", PYTHONPROFILEIMPORTTIME="1")
    while "backend: Ready." not in (before := stdio.log.read_text()):  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    assert proxy.compute_units == 1

    await client.call("place_order", market())

    assert "import time:" in before
    assert "import time:" not in stdio.log.read_text().removeprefix(before)


async def test_plans_over_all_markets_work_on_a_large_account(stage, client):
    await stage.enlarge()

    for tool in ("quote_ladder", "find_arbitrage", "roll_position", "get_portfolio_summary"):
        assert characters(await client.call(tool, catalog()[tool].example)) < 10_000


async def test_a_preview_beyond_the_nodes_gas_cap_says_so_and_signs_nothing(client, sandbox):
    await client.call("place_order", market(mode="simulate"))

    async def capped(call, ask):
        if call["method"] == "eth_call":
            call["params"][0]["gas"] = hex(3_000_000)
        return await ask(call)

    sandbox.rpc.distort(capped)
    error = await client.fail("place_orders", batch(Random(1), 80))

    assert "gas" in error["message"]
    assert not sandbox.relay.submissions
