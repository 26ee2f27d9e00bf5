"""An API or an RPC that fails, lags or lies, and a clock that is wrong."""

import time
from decimal import Decimal

import pytest

from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.venue.api import client as api
from tests.support.trading import (
    close,
    entry,
    impatient,
    last_request,
    limit,
    market,
    preview_id,
    used,
)

pytestmark = pytest.mark.usefixtures(impatient.__name__)
BOOK = {"marketId": 1}


def requests_to(sandbox, path):
    return sum(sent.startswith(path) for sent, _ in sandbox.api.requests)


@pytest.mark.fault("F3")
async def test_a_429_reports_the_wait_and_closes_go_on(client, sandbox):
    await client.call("place_order", market())
    sandbox.api.throttle("/v1/markets/trades")

    errors = [await client.fail("get_market_trades", BOOK) for _ in range(2)]

    assert [error["code"] for error in errors] == ["RATE_LIMITED"] * 2
    assert 0 < errors[1]["details"]["retryAfterSeconds"] <= 60
    assert requests_to(sandbox, "/v1/markets/trades") == 1
    assert (await client.fail("place_order", market("1")))["code"] == "RATE_LIMITED"
    await client.call("close_position", close())
    assert (await sandbox.position(1), len(sandbox.relay.submissions)) == (0, 2)


@pytest.mark.fault("F3")
async def test_reads_are_retried_and_then_fail_fast(client, sandbox, monkeypatch):
    monkeypatch.setattr(api, "_RETRY_AFTER_SECONDS", (0.01, 0.01))
    sandbox.api.fail("/v1/total-value-locked", 502, times=2)
    await client.call("get_tvl")
    sandbox.api.fail("/v1/markets/trades", 503)

    errors = [await client.fail("get_market_trades", BOOK) for _ in range(6)]

    assert {error["code"] for error in errors} == {"API_UNAVAILABLE"}
    assert requests_to(sandbox, "/v1/markets/trades") <= 4 * 3
    assert "paused" in errors[-1]["message"]


@pytest.mark.fault("F3")
async def test_a_throttled_order_is_not_retried(client, sandbox):
    sandbox.relay.throttle_next()

    reply = await client.envelope("place_order", market())

    assert (reply["data"]["status"], reply["error"]["code"]) == ("failed", "RATE_LIMITED")
    assert len(sandbox.relay.submissions) == 1


async def test_a_close_needs_no_listing_from_the_api(client, sandbox):
    await sandbox.owner.order(3, "long", "1")
    sandbox.api.fail("/v1/markets", 404)
    sandbox.api.fail("/v1/assets", 404)

    await client.call("close_position", close(market_id=3))

    assert await sandbox.position(3) == 0


@pytest.mark.fault("F8")
@pytest.mark.parametrize("status", [None, 429, 503])
async def test_with_the_rpc_down_nothing_is_signed_or_shown_as_empty(client, sandbox, status):
    await client.call("place_order", market())
    sandbox.rpc.down(status)

    for tool, arguments in [
        ("place_order", market("1")),
        ("close_position", close()),
        ("get_positions", {}),
    ]:
        error = await client.fail(tool, arguments)
        assert (error["code"], "emergency_exit" in error["hint"]) == ("RPC_UNAVAILABLE", True)
    assert len(sandbox.relay.submissions) == 1


@pytest.mark.fault("F8")
async def test_with_the_rpc_down_after_sending_the_outcome_waits_for_it(connect, client, sandbox):
    async def outage():
        sandbox.rpc.down()

    sandbox.relay.after_next_broadcast(outage)
    data = (await client.envelope("place_order", market()))["data"]
    assert data["status"] == "unknown"
    sandbox.rpc.clear()

    later = await (await connect()).call("get_action", {"actionId": data["actionId"]})

    assert [step["status"] for step in later["audit"]["history"]] == ["unknown", "succeeded"]
    assert await sandbox.position(1) == Decimal(later["filledSize"])


@pytest.mark.fault("F8", "F15")
async def test_a_stale_head_allows_closes_only(client, sandbox):
    await sandbox.owner.order(1, "long", "1")
    sandbox.rpc.stale(DAY)

    error = await client.fail("place_order", market())
    read = await client.envelope("get_positions")

    assert (error["code"], "this computer's clock" in error["message"]) == ("REDUCE_ONLY", True)
    assert any(" s old" in warning for warning in read["warnings"])
    await client.call("close_position", close())
    assert await sandbox.position(1) == 0


@pytest.mark.fault("F8")
async def test_a_lagging_node_is_polled_for_the_receipt(client, sandbox):
    async def fall_behind():
        sandbox.rpc.lag(2, requests=8)

    sandbox.relay.after_next_broadcast(fall_behind)
    await client.call("place_order", market())
    sandbox.rpc.lag(1, requests=3)
    await client.call("place_order", market("1"))

    assert await sandbox.position(1) == Decimal("1.5")


@pytest.mark.fault("F8", "F23")
async def test_a_lagging_node_cannot_make_a_close_reverse_the_position(client, sandbox):
    await sandbox.owner.order(1, "long", "3")
    await sandbox.ctx.rpc.call("anvil_mine", 30, 0)
    await client.call("close_position", close(size="2"))
    sandbox.rpc.lag(20)

    assert (await client.fail("close_position", close(size="2.5")))["retryable"]
    assert await sandbox.position(1) == 1


@pytest.mark.fault("F9")
async def test_the_wrong_chain_is_named_and_nothing_is_signed(client, sandbox):
    preview = await preview_id(client, "place_order", market())
    sandbox.rpc.claim_chain_id(1)
    wrong_id = await client.fail("confirm_action", preview)
    sandbox.rpc.clear()
    sandbox.rpc.lose_contracts()
    no_code = await client.fail("confirm_action", preview)

    assert "chain 1," in wrong_id["message"]
    assert f"chain {sandbox.network.chain_id}" in wrong_id["message"]
    assert (no_code["code"], "no Boros Router" in no_code["message"]) == ("WRONG_CHAIN", True)
    assert not sandbox.relay.submissions


@pytest.mark.fault("F9")
async def test_live_never_sees_the_sandboxs_key(connect, sandbox):
    live = await connect(BOROS_DEPLOYMENT=None, BOROS_SANDBOX_WALLET=None)

    assert (await live.fail("place_order", market()))["code"] == "AGENT_NOT_SETUP"
    error = await live.fail("get_positions", {"userAddress": sandbox.owner.address})
    assert (error["code"], "42161" in error["message"]) == ("WRONG_CHAIN", True)


@pytest.mark.fault("F10")
@pytest.mark.parametrize("noticed_by", ["get_action", "the next order"])
async def test_a_reorganised_order_is_unknown_again(client, sandbox, noticed_by):
    before = await sandbox.snapshot()
    action = {"actionId": (await client.call("place_order", market()))["actionId"]}
    await sandbox.reorg(before)

    if noticed_by == "the next order":
        assert (await client.fail("place_order", market("1")))["code"] == "REDUCE_ONLY"
    assert (await client.envelope("get_action", action))["data"]["status"] == "unknown"
    await sandbox.advance(31)
    assert (await client.fail("get_action", action))["code"] == "NOT_EXECUTED"

    await client.call("place_order", market("1"))
    nonces = [int(sent["datas"][0]["message"]["nonce"]) for sent in sandbox.relay.submissions]
    assert nonces == sorted(set(nonces))
    assert await sandbox.position(1) == 1


@pytest.mark.fault("F10")
async def test_a_finalized_action_is_not_checked_again(client, sandbox):
    action = {"actionId": (await client.call("place_order", market()))["actionId"]}
    await sandbox.ctx.rpc.call("anvil_mine", 100, 0)
    await client.call("get_action", action)
    sandbox.rpc.down()

    assert (await client.call("get_action", action))["audit"]["proved"][0]["finalized"]


@pytest.mark.fault("F11")
@pytest.mark.parametrize(
    ("lie", "named"),
    [
        ({"imData.tickStep": 9}, "tick step"),
        ({"tokenId": 3}, "token"),
        ({"extConfig.ammId": 70}, "AMM"),
        ({"extConfig.ammId": 999}, "AMM"),
        ({"data.markApr": 0.5}, "mark rate"),
    ],
)
async def test_what_the_api_says_of_a_market_is_never_signed(client, sandbox, lie, named):
    sandbox.api.lie_about("/v1/markets", {"marketId": 1}, lie)

    reply = await client.envelope("place_order", limit(apr="0.07"))

    (order,) = await sandbox.open_orders(1)
    assert 0 <= 7 * WAD // 100 - order.rate < WAD // 5000
    assert last_request(sandbox)["order"]["ammId"] == 0
    assert any(f"disagree on the {named}" in warning for warning in reply["warnings"])


@pytest.mark.fault("F11")
async def test_a_false_price_widens_no_limit(client, sandbox):
    sandbox.api.lie_about("/v1/assets", {"tokenId": 2}, {"usdPrice": "1", "decimals": 6})

    assert (await client.fail("place_order", market("41")))["code"] == "LIMIT_EXCEEDED"
    await client.call("pay_gas", {"amount": 10, "marketId": 1})
    assert last_request(sandbox)["amount"] == 10 * WAD // 2500


@pytest.mark.fault("F11")
async def test_a_size_in_dollars_is_priced_in_the_chains_collateral(client, sandbox):
    sandbox.api.lie_about("/v1/markets", {"marketId": 1}, {"tokenId": 3})

    await client.call("place_order", market("$20"))

    assert await sandbox.position(1) == Decimal("0.008")


@pytest.mark.fault("F11")
async def test_a_size_in_dollars_is_refused_at_an_implausible_price(client, sandbox):
    sandbox.api.lie_about("/v1/assets", {"tokenId": 2}, {"usdPrice": "25"})

    error = await client.fail("place_order", market("$500"))

    assert ("YU" in error["hint"], await sandbox.position(1)) == (True, 0)


@pytest.mark.fault("F15")
@pytest.mark.parametrize("years", [-1, 1])
async def test_a_wrong_clock_moves_no_nonce_budget_or_preview(client, sandbox, monkeypatch, years):
    await client.call("place_order", market("1"))
    preview = await preview_id(client, "close_position", close(size="0.25"))
    real = time.time
    with monkeypatch.context() as clock:
        # The sandbox runs in this process, so only the product's modules get the false clock.
        false = type(
            "Clock", (), {"time": lambda: real() + years * 365 * DAY, "monotonic": time.monotonic}
        )
        for module in ("venue.chain", "venue.api.budget", "protocol.clock", "risk.policy"):
            clock.setattr(f"boros_mcp.{module}.time", false)

        closed = await client.envelope("confirm_action", preview)
        opened = await client.envelope("place_order", market("2"))
        spent = await used(client, "dailyNotional")

    assert closed["ok"]
    assert any("this computer's clock" in warning for warning in closed["warnings"])
    assert (opened["ok"], spent) == ((True, 7500) if years < 0 else (False, 2500))
    assert abs(await sandbox.agent_nonce() / 10**6 - await sandbox.now()) < 120


@pytest.mark.fault("F8")
async def test_a_node_that_answers_from_a_later_block_hides_no_fill(client, sandbox):
    sandbox.relay.hold_next()
    batch = {"entries": [entry(market_id=1), entry(market_id=4)]}
    action_id = (await client.envelope("place_orders", batch))["data"]["actionId"]
    landed = []

    async def land_during_the_call(call, ask):
        if call["method"] == "eth_call" and call["params"][1] != "latest" and not landed:
            landed.append(await sandbox.relay.release())
            return await ask({**call, "params": [call["params"][0], "latest"]})
        return await ask(call)

    sandbox.rpc.distort(land_during_the_call)
    outcome = await client.call("get_action", {"actionId": action_id})

    assert landed
    assert [leg["filledSize"] for leg in outcome["legs"]] == ["1", "1"]


@pytest.mark.fault("F3")
async def test_liquidity_comes_out_while_the_api_lists_no_market(connect, sandbox):
    adding = {"marketId": 3, "humanCash": 0.5, "mode": "execute"}
    added = await (await connect()).call("add_liquidity", adding)
    sandbox.api.fail("/v1/markets", 400)

    removal = {"marketId": 3, "humanLp": added["lpOut"], "mode": "execute"}
    removed = await (await connect()).call("remove_liquidity", removal)

    assert float(removed["cashOut"]) > 0.49
