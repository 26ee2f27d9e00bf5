"""Providers that throttle, nodes that lag, connections that die and a budget that is spent."""

import asyncio
from decimal import Decimal

import pytest

from boros_mcp.protocol.units import WAD
from boros_mcp.venue import chain, http
from boros_mcp.venue.api import client as api
from boros_mcp.venue.api import indexer
from tests.support.trading import close, limit, market, preview_id
from tests.wallet.helpers import DEPOSIT, done

STOP = {"marketId": 1, "type": "stop_loss", "stopApr": 0.05}
READS = [
    ("get_positions", {}),
    ("get_portfolio_summary", {}),
    ("get_collateral", {}),
    ("get_orders", {}),
    ("assess_risk", {}),
    ("get_orderbook", {"marketId": 1}),
    ("get_entered_markets", {}),
    ("get_vault_info", {"marketId": 3}),
    ("simulate_place_order", {"marketId": 1, "side": "long", "size": "1", "orderType": "market"}),
    ("agent_status", {}),
]


def reading(client, reads=READS):
    return asyncio.gather(*(client.call(*read) for read in reads))


async def sizes(client):
    return [Decimal(row["size"]) for row in (await client.call("get_positions"))["items"]]


async def spend_the_share(client):
    await (await client.backend.app()).venue.api.budget.block(60)
    assert (await client.fail("get_tvl"))["code"] == "RATE_LIMITED"


@pytest.fixture
def brief_lag(monkeypatch):
    monkeypatch.setattr(chain, "LAG_PAUSES", (0.01, 0.01), raising=False)


async def test_ten_parallel_reads_make_at_most_fifteen_rpc_calls(connect, sandbox, proxy):
    await sandbox.owner.order(1, "long", "1")
    client, calls = await connect(**proxy.env), []
    for _ in ("cold", "warm"):
        proxy.reset()
        positions, *_ = await reading(client)
        calls.append(proxy.rpc_calls)
        assert [row["size"] for row in positions["items"]] == ["1"]

    assert max(calls) <= 15


async def test_reads_that_pass_a_gas_cap_only_together_are_all_answered(client, sandbox):
    await sandbox.owner.order(1, "long", "1")
    lengths = []

    async def capped(call, ask):
        if call["method"] == "eth_call":
            lengths.append(len(call["params"][0]["data"]))
            if lengths[-1] > most:
                return {"id": call["id"], "error": {"code": -32000, "message": "out of gas"}}
        return await ask(call)

    await reading(client)
    most = float("inf")
    sandbox.rpc.distort(capped)
    for read in READS:
        await client.call(*read)
    most = max(lengths)

    await reading(client)

    assert max(lengths) > most


async def test_a_read_does_not_join_one_that_left_before_a_fill(client, sandbox):
    await client.call("get_positions")
    answered, release = asyncio.Event(), asyncio.Event()

    async def hold_the_first(call, ask):
        reply = await ask(call)
        if call["method"] == "eth_call" and not answered.is_set():
            answered.set()
            await release.wait()
        return reply

    sandbox.rpc.distort(hold_the_first)
    early = asyncio.create_task(sizes(client))
    await answered.wait()
    await client.call("place_order", market())

    assert await sizes(client) == [Decimal("0.5")]
    release.set()
    await early


@pytest.mark.parametrize("allowance", [25, 8])
async def test_under_a_throttle_nine_reads_and_a_close_all_finish(
    connect, sandbox, proxy, allowance
):
    await sandbox.owner.order(1, "long", "1")
    client = await connect(**proxy.env)
    proxy.throttle(rpc=allowance)

    reads = reading(client, READS[:9])
    await client.call("close_position", close())

    assert not reads.done()
    await reads
    assert await sandbox.position(1) == 0
    assert proxy.faults("throttled") or allowance == 25


async def test_throttled_reads_leave_the_calls_to_a_close(connect, sandbox, proxy):
    client = await connect(**proxy.env)
    await client.call("place_order", market())
    proxy.throttle(rpc=0)
    reads = reading(client, READS[:5])
    closing = asyncio.create_task(client.call("close_position", close()))
    while proxy.faults("throttled") < 4:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    proxy.throttle(rpc=25)

    await closing
    assert not reads.done()
    assert (await reads)[0]["items"] == []


async def test_a_short_429_from_the_api_is_waited_out(client, sandbox):
    await sandbox.owner.order(1, "long", "1")
    for path in ("/v1/total-value-locked", "/v1/send-txs/bulk-calls"):
        sandbox.api.fail(path, 429, headers={"Retry-After": "1"}, times=1)

    await asyncio.gather(client.call("get_tvl"), client.call("close_position", close()))

    assert await sandbox.position(1) == 0


@pytest.mark.parametrize("first", ["close", "read"])
async def test_connections_that_fell_silent_fail_nothing(
    connect, sandbox, proxy, monkeypatch, first
):
    client = await connect(**proxy.env)
    await client.call("place_order", market())
    await reading(client)
    monkeypatch.setattr(http, "SILENCE_SECONDS", 1, raising=False)
    proxy.silence()

    if first == "read":
        await reading(client)
    await client.call("close_position", close())

    assert proxy.faults("silenced")
    assert (await sandbox.position(1), len(sandbox.relay.submissions)) == (0, 2)


@pytest.mark.parametrize("only", [None, "eth_call", "eth_getBlockByNumber"])
async def test_a_read_waits_for_a_node_that_lacks_our_fill(connect, proxy, only):
    client = await connect(**proxy.env)
    await client.call("place_order", market())
    proxy.lag(3, only=only)

    assert await sizes(client) == [Decimal("0.5")]


@pytest.mark.parametrize("only", [None, "eth_call"])
async def test_another_process_says_that_the_node_is_behind(
    client, connect, proxy, only, brief_lag
):
    await client.call("place_order", market())
    proxy.lag(3, catches_up=False, only=only)
    other = await connect(**proxy.env)

    for tool, arguments in [
        ("get_positions", {}),
        ("assess_risk", {}),
        ("place_order", market("1")),
        ("close_position", close()),
        ("place_stop_order", STOP),
    ]:
        error = await other.fail(tool, arguments)
        assert (error["code"], error["retryable"]) == ("RPC_UNAVAILABLE", True), tool
        assert "last transaction" in error["message"]


async def test_a_deposit_counts_as_our_last_transaction(client, connect, proxy, brief_lag):
    await done(client, "deposit", DEPOSIT)
    proxy.lag(8, catches_up=False)  # The sandbox may have mined some idle blocks since.

    error = await (await connect(**proxy.env, BOROS_READ_ONLY="1")).fail("get_collateral")

    assert "last transaction" in error["message"]


async def test_a_figure_in_flight_from_the_api_is_not_shared_after_a_receipt(client, sandbox):
    answered, release = asyncio.Event(), asyncio.Event()

    async def hold(_, proceed):
        response = await proceed()
        answered.set()
        await release.wait()
        return response

    sandbox.api.intercept("/v1/accounts/gas-balance", hold, times=1)
    app = await client.backend.app()
    early = asyncio.create_task(indexer.gas_balance(app.venue.api, app.owner()))
    await answered.wait()
    await client.call("pay_gas", {"amount": 5, "marketId": 1})
    late = asyncio.create_task(indexer.gas_balance(app.venue.api, app.owner()))
    await asyncio.sleep(0)
    release.set()

    assert await late > await early + 4 * WAD


async def test_a_command_right_after_a_fill_shows_it(client, cli, proxy):
    await client.call("place_order", market())
    proxy.lag(3)

    run = await cli("get-positions", "--json", **proxy.env)

    assert [row["size"] for row in run.json["data"]["items"]] == ["0.5"]


async def test_the_ways_out_run_on_a_node_that_never_catches_up(connect, sandbox, proxy, brief_lag):
    client = await connect(**proxy.env)
    await client.call("place_order", market())
    await client.call("place_order", limit(market_id=4, apr="0.05"))
    await sandbox.ctx.rpc.call("anvil_mine", 5, 0)
    await client.call("pay_gas", {"amount": 1, "marketId": 1})
    proxy.lag(3, catches_up=False, only="eth_call")

    partial = await client.fail("close_position", close(size="0.25"))
    await client.call("cancel_orders", {"marketId": 4, "cancelAll": True})
    await client.call("close_position", close())

    assert partial["retryable"]
    assert (await sandbox.position(1), await sandbox.open_orders(4)) == (0, [])


async def test_a_chain_that_replaced_ours_is_not_waited_for(client, sandbox):
    before = await sandbox.snapshot()
    await sandbox.ctx.rpc.call("anvil_mine", 50, 0)
    await client.call("place_order", market())
    await sandbox.revert(before)
    await sandbox.advance(600)

    assert await sizes(client) == []


@pytest.mark.parametrize("late_replies", [1, 3])
async def test_boros_s_records_are_read_again_until_they_hold_our_fill(
    client, sandbox, monkeypatch, late_replies
):
    monkeypatch.setattr(api, "INDEX_PAUSES", (0, 0), raising=False)
    await client.call("place_order", market())

    def late(page):
        page["results"] = []
        page["syncStatus"]["blockNumber"] = sandbox.first_block - 1

    sandbox.api.rewrite("/v1/accounts/orders", late, times=late_replies)
    reply = await client.envelope("get_orders", {"isActive": False})

    warned = any("last transaction" in warning for warning in reply.get("warnings", []))
    assert (len(reply["data"]["items"]), warned) == ((1, False) if late_replies == 1 else (0, True))


@pytest.mark.parametrize("confirmed", [False, True])
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("remove_liquidity", {"marketId": 3, "all": True, "mode": "execute"}),
        ("remove_liquidity", {"marketId": 3, "humanLp": "0.001", "mode": "execute"}),
        ("close_position", close(size="$500")),
    ],
)
async def test_every_way_out_runs_on_a_spent_budget(
    client, connect, sandbox, tool, arguments, confirmed
):
    await sandbox.owner.order(1, "long", "1")
    await client.call("add_liquidity", {"marketId": 3, "humanCash": "0.2", "mode": "execute"})
    if confirmed:
        tool, arguments = "confirm_action", await preview_id(client, tool, arguments)
    await spend_the_share(client)

    assert (await (await connect()).call(tool, arguments))["status"] == "succeeded"


async def test_confirming_a_new_order_does_not_reach_the_reserve(client, connect):
    preview = await preview_id(client, "place_order", market())
    await spend_the_share(client)

    assert (await (await connect()).fail("confirm_action", preview))["code"] == "RATE_LIMITED"


async def test_cancels_of_nothing_leave_the_reserve_alone(client, sandbox):
    await client.call("place_order", market())
    await spend_the_share(client)

    for _ in range(2):
        outcome = await client.call("cancel_orders", {"marketId": 1, "cancelAll": True})

    assert (outcome["cancelledCount"], len(sandbox.relay.submissions)) == (0, 1)


async def test_stop_cancels_of_nothing_leave_the_reserve_to_real_ones(client, sandbox):
    await client.call("place_order", market())
    await spend_the_share(client)
    order_id = (await client.call("place_stop_order", STOP))["orderId"]
    sandbox.api.requests.clear()

    for number in range(1, 6):
        await client.fail("cancel_stop_orders", {"orderIds": [f"0x{number:064x}"]})
    assert len(sandbox.api.requests) == 1

    cancelled = await client.call("cancel_stop_orders", {"orderIds": [order_id]})
    assert cancelled["status"] == "succeeded"


async def test_dropped_connections_fail_no_read_and_no_close(connect, sandbox, proxy):
    await sandbox.owner.order(1, "long", "1")
    client = await connect(**proxy.env)
    proxy.drop(rpc=3, api=4, delivered=True)

    await asyncio.gather(reading(client), client.call("close_position", close()))

    assert (await sandbox.position(1), proxy.faults("dropped") > 1) == (0, True)
