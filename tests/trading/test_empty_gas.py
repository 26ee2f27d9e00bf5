"""The ways out, for an account whose gas balance is empty."""

from decimal import Decimal

import pytest

from boros_mcp.protocol.units import WAD, amount_text
from boros_mcp.sandbox.api.errors import ApiError
from boros_mcp.sandbox.default_world import USDT, WBTC, WETH
from tests.faults.audit import check_everything
from tests.support.faults.api import hang_up
from tests.support.trading import (
    close,
    entry,
    functions,
    impatient,
    limit,
    market,
    preview_id,
    tighten,
    used,
)

pytestmark = [pytest.mark.usefixtures(impatient.__name__), pytest.mark.fault("F4")]
CANCEL = {"marketId": 1, "cancelAll": True}


async def withdraw_all_but(sandbox, token_id, kept=0):
    scale = 10 ** (18 - sandbox.world.tokens[token_id].decimals)
    free = (await sandbox.account(token_id)).free_margin - kept
    await sandbox.owner.send(
        sandbox.contracts.router("requestVaultWithdrawal", token_id, free // scale)
    )


async def fall_below_initial_margin(sandbox, *, other_cash):
    await sandbox.owner.order(1, "long", "10")
    await sandbox.owner.order(4, "long", "0.1")
    await withdraw_all_but(sandbox, WETH)
    for token_id in () if other_cash else (WBTC, USDT):
        await withdraw_all_but(sandbox, token_id)
    await sandbox.move_rate(1, "0.07")
    assert (await sandbox.account()).free_margin < -WAD // 200
    await sandbox.set_gas_balance(0)


@pytest.mark.parametrize("balance", [0, 0.004, -2.5])
@pytest.mark.parametrize(("size", "left"), [({}, 0), ({"size": "0.4"}, Decimal("0.6"))])
async def test_a_close_carries_its_own_top_up(client, sandbox, balance, size, left):
    await client.call("place_order", market("1"))
    await sandbox.set_gas_balance(balance)

    reply = await client.envelope("close_position", close(**size))

    data, dollars = reply["data"], 1 - min(0, balance)
    assert (data["status"], data["final"], await sandbox.position(1)) == ("succeeded", True, left)
    assert functions(sandbox)[0] == "placeSingleOrder" and functions(sandbox)[-1] == "payTreasury"
    assert Decimal(data["gasTopUp"]["paid"]) == Decimal(str(dollars)) / 2500
    assert any("gas balance" in warning for warning in reply["warnings"])
    assert await used(client, "dailyGas") == dollars
    assert 0.9 < await sandbox.gas_balance() < 1
    assert len(await check_everything(sandbox)) == 2


async def test_a_cancel_and_a_removal_get_through_a_spent_budget(client, sandbox):
    await client.call("place_order", limit())
    await client.call("add_liquidity", {"marketId": 3, "humanCash": 1, "mode": "execute"})
    await client.call("pay_gas", {"marketId": 1, "amount": 10})
    await tighten(client, daily_gas=0, gas_top_up=0)

    await sandbox.set_gas_balance(0)
    assert (await client.call("cancel_orders", CANCEL))["cancelledCount"] == 1
    await sandbox.set_gas_balance(0)
    removed = await client.call("remove_liquidity", {"marketId": 3, "all": True, "mode": "execute"})

    assert Decimal(removed["cashOut"]) > Decimal("0.99")
    assert await used(client, "dailyGas") == 12


async def test_an_isolated_account_pays_for_its_own_close_on_the_command_line(cli, sandbox):
    await sandbox.owner.deposit(USDT, 500, 6)
    await sandbox.owner.order(6, "long", "1000")
    await sandbox.set_gas_balance(0)
    cross = await sandbox.cash(USDT)

    run = await cli("close-position", "--market-id=6", "--side=long", "--yes")

    assert (run.code, await sandbox.position(6), await sandbox.cash(USDT)) == (0, 0, cross)
    assert "1 USDT0 was paid" in " ".join((run.stdout + run.stderr).split())


async def test_another_collateral_pays_below_initial_margin(client, sandbox):
    await fall_below_initial_margin(sandbox, other_cash=True)

    data = await client.call("close_position", close(size="0.1"))

    assert (data["gasTopUp"]["status"], await sandbox.position(1)) == ("succeeded", Decimal("9.9"))
    assert data["gasTopUp"]["collateral"] != "WETH"
    assert await sandbox.gas_balance() == 0.98


async def test_a_market_listed_under_the_wrong_collateral_pays_no_more(client, sandbox):
    await fall_below_initial_margin(sandbox, other_cash=True)
    sandbox.api.lie_about("/v1/markets", {"marketId": 2}, {"tokenId": USDT})

    await client.call("close_position", close(size="0.1"))

    assert await sandbox.gas_balance() == 0.98


@pytest.mark.parametrize(("market_id", "size"), [(1, {"size": "0.1"}), (4, {})])
async def test_a_close_lands_although_nothing_can_pay(client, sandbox, market_id, size):
    await fall_below_initial_margin(sandbox, other_cash=False)
    before = await sandbox.position(market_id)

    reply = await client.envelope("close_position", close(market_id=market_id, **size))

    assert (reply["ok"], reply["data"]["final"]) == (True, True)
    assert reply["data"]["gasTopUp"]["status"] == "failed"
    assert any("vault_pay_treasury" in warning for warning in reply["warnings"])
    assert await sandbox.position(market_id) == before - Decimal("0.1")
    assert (await client.call("close_position", close()))["gasTopUp"]["status"] == "succeeded"
    assert (await sandbox.position(1), await sandbox.gas_balance() > 0) == (0, True)
    await client.call("get_action", {"actionId": reply["data"]["actionId"]})
    assert await used(client, "dailyGas") < 1.1


async def test_an_atomic_pair_is_not_split_to_get_it_through(client, sandbox):
    await fall_below_initial_margin(sandbox, other_cash=False)
    entries = [entry("0.1", "short"), entry("0.05", "short", market_id=4)]

    error = await client.fail("place_orders", {"entries": entries})

    assert (error["code"], await sandbox.position(1)) == ("INSUFFICIENT_GAS", 10)
    await client.call("place_orders", {"entries": entries, "atomic": False})
    assert await sandbox.position(1) == Decimal("9.9")


@pytest.mark.fault("F7", "F22")
@pytest.mark.parametrize("spends_nonces", [False, True])
@pytest.mark.parametrize("previewed", [False, True])
@pytest.mark.parametrize("fault", ["none", "the refused one is sent", "the reply is lost"])
async def test_a_partial_close_lands_once(client, sandbox, spends_nonces, previewed, fault):
    await client.call("place_order", market("1"))
    await sandbox.set_gas_balance(0)
    if spends_nonces:
        sandbox.relay.spend_nonces_on_gas_refusal()
    if fault == "the refused one is sent":
        sandbox.relay.before_next_broadcast(lambda: sandbox.relay.replay(1))
    elif fault == "the reply is lost":
        sandbox.relay.after_next_broadcast(lambda: lose_this_reply(sandbox))
    request = ("close_position", close(size="0.3"))
    if previewed:
        request = ("confirm_action", await preview_id(client, *request))

    first = await client.call(*request)
    for index in range(len(sandbox.relay.submissions)):
        await sandbox.relay.replay(index)
    again = await client.call(*request)

    assert (again["actionId"], again["duplicate"]) == (first["actionId"], True)
    assert (await sandbox.position(1), len(await sandbox.events("PayTreasury"))) == (
        Decimal("0.7"),
        1,
    )
    assert await used(client, "dailyGas") == 1


@pytest.mark.fault("F7", "F22")
@pytest.mark.parametrize("spends_nonces", [False, True])
@pytest.mark.parametrize("topped_up", [False, True])
async def test_a_close_whose_request_is_cut_off_lands_once(
    client, sandbox, spends_nonces, topped_up
):
    async def cut_once(request, proceed):
        if cuts or (len(functions(sandbox)) > 1) != topped_up:
            return await proceed()
        cuts.append(request)
        return hang_up(request)

    await client.call("place_order", market("1"))
    await sandbox.set_gas_balance(0)
    if spends_nonces:
        sandbox.relay.spend_nonces_on_gas_refusal()
    cuts = []
    sandbox.api.intercept("/v1/send-txs/bulk-calls", cut_once)

    await client.call("close_position", close(size="0.3"))
    for index in range(len(sandbox.relay.submissions)):
        await sandbox.relay.replay(index)

    assert cuts and await sandbox.position(1) == Decimal("0.7")
    assert len(await sandbox.events("PayTreasury")) == 1


@pytest.mark.fault("F1", "F5")
async def test_a_gas_refusal_does_not_unsay_a_call_that_landed(client, sandbox):
    async def refuse_the_copies():
        sandbox.relay.fail_next(400, {"message": "Insufficient gas balance"})
        sandbox.relay.fail_next(400, {"message": "Invalid nonce"})
        await lose_this_reply(sandbox)

    await sandbox.owner.order(1, "long", "1")
    await sandbox.owner.order(4, "long", "1")
    sandbox.relay.forget_traces()
    sandbox.relay.omit_next_call(1)
    sandbox.relay.after_next_broadcast(refuse_the_copies)
    entries = [entry("0.3", "short"), entry("0.3", "short", market_id=4)]

    reply = await client.envelope("place_orders", {"entries": entries, "atomic": False})

    assert (await sandbox.position(1), await sandbox.position(4)) == (Decimal("0.7"), 1)
    assert [call["status"] for call in reply["data"]["calls"]] == ["succeeded", "unknown"]
    assert await sandbox.events("PayTreasury") == []


async def lose_this_reply(sandbox):
    raise ApiError.plain(502, "Bad Gateway")


@pytest.mark.fault("F7", "F23")
async def test_a_fence_in_the_way_of_a_close_is_paid_for(client, sandbox):
    await client.call("place_order", market("1"))
    sandbox.relay.fail_next(201, [{"error": "[SIMULATE] Slippage too high"}])
    await client.fail("close_position", close(size="0.7"))
    await sandbox.set_gas_balance(0)

    reply = await client.envelope("close_position", close(size="0.6"))
    await sandbox.relay.replay(1)

    assert (reply["ok"], await sandbox.position(1)) == (True, Decimal("0.4"))
    assert any("gas balance" in warning for warning in reply["warnings"])


async def test_nothing_but_a_way_out_buys_gas(client, sandbox):
    await client.call("place_order", market())
    await sandbox.set_gas_balance(0)

    for _ in range(2):
        await client.envelope("place_order", market("1"))
    await client.envelope("cancel_orders", CANCEL)

    assert (await sandbox.position(1), await sandbox.events("PayTreasury")) == (Decimal("0.5"), [])


@pytest.mark.fault("F11", "F25")
async def test_a_relay_that_always_wants_gas_gets_ten_dollars_a_day(client, sandbox):
    await sandbox.owner.order(1, "long", "1")

    async def attempt(tool, arguments):
        await sandbox.set_gas_balance(-1000)
        return (await client.envelope(tool, arguments))["ok"]

    async def cancel():
        await sandbox.owner.order(1, "long", "0.1", "0.07")
        return await attempt("cancel_orders", CANCEL)

    assert [await cancel() for _ in range(3)] == [True, True, False]
    closes = [await attempt("close_position", close(size=f"0.0{n}")) for n in (1, 2, 3)]
    assert closes == [True, True, False]
    paid = sum(event.args["amount"] for event in await sandbox.events("PayTreasury"))
    assert amount_text(paid * 2500) == "10"
    await sandbox.advance(hours=25)
    assert await attempt("close_position", close())


async def test_the_top_up_can_be_the_culprit(client, sandbox):
    await client.call("place_order", market("1"))
    await sandbox.set_gas_balance(0)
    aborted = {"error": "[SIMULATE] Batch aborted: requireSuccess=true but some calls failed"}
    await client.fail("place_order", market("2"))
    sandbox.relay.fail_next(201, [aborted, aborted, {"error": "[SIMULATE] Not enough margin"}])

    await client.call("close_position", close())

    assert (await sandbox.position(1), len(await sandbox.events("PayTreasury"))) == (0, 1)


async def test_a_warm_close_with_gas_asks_nothing_more(connect, proxy):
    client = await connect(**proxy.env)
    await client.call("place_order", market("1"))
    proxy.reset()

    await client.call("close_position", close())

    assert (proxy.round_trips_before_relay, len(proxy.trips), proxy.compute_units) == (1, 3, 5)
