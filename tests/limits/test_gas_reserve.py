"""The gas balance is kept for stop orders and closes."""

import pytest

from tests.support.trading import close, functions, impatient, limit, market

pytestmark = pytest.mark.usefixtures(impatient.__name__)
CANCEL = {"marketId": 1, "cancelAll": True}
STOP = {"marketId": 1, "type": "stop_loss", "stopApr": 0.075, "mode": "execute"}


async def protected_position(client, sandbox, gas):
    await sandbox.set_gas_balance(gas)
    await sandbox.owner.order(1, "long", "10")
    await client.call("place_stop_order", STOP)


async def stop_fires(sandbox):
    await sandbox.move_rate(1, "0.07")
    await sandbox.advance(60)
    return await sandbox.position(1) <= 0


@pytest.mark.fault("L7")
async def test_a_cancel_of_nothing_is_not_sent(client, sandbox):
    await protected_position(client, sandbox, gas=0.05)

    replies = [await client.call("cancel_orders", CANCEL) for _ in range(8)]

    assert (sandbox.relay.submissions, await sandbox.gas_balance()) == ([], 0.05)
    assert {(reply["status"], reply["cancelledCount"]) for reply in replies} == {("succeeded", 0)}
    kept = await client.call("get_action", {"actionId": replies[0]["actionId"]})
    assert (kept["status"], await stop_fires(sandbox)) == ("succeeded", True)


@pytest.mark.parametrize("entered", [True, False])
@pytest.mark.parametrize("which", [{"cancelAll": True}, {"orderIds": ["9223372036854775809"]}])
async def test_a_cancel_of_nothing_ends_an_order_that_could_land(client, sandbox, which, entered):
    await client.call("place_order", market(market_id=1 if entered else 4))
    sandbox.relay.fail_next(201, [{"error": "[SIMULATE] Slippage too high"}])
    await client.fail("place_order", limit())

    for _ in range(3):
        await client.envelope("cancel_orders", {"marketId": 1} | which)
    assert len(sandbox.relay.submissions) == 3
    await sandbox.relay.replay(1)

    assert await sandbox.open_orders(1) == []


@pytest.mark.fault("L7")
@pytest.mark.parametrize("loop", ["orders", "entries", "tiny top-ups"])
async def test_no_loop_spends_the_gas_that_a_stop_needs(client, sandbox, loop):
    await protected_position(client, sandbox, gas=0.27)

    def request(turn):
        if loop == "orders":
            return "place_order", limit(f"0.1{turn}", "0.05")
        if loop == "entries":
            return "enter_exit_markets", {
                "marketIds": [4],
                "action": "exit" if turn % 2 else "enter",
            }
        return "pay_gas", {"marketId": 1, "amount": f"0.000{turn + 10}"}

    replies = [await client.envelope(*request(turn)) for turn in range(12)]

    errors = [reply["error"] for reply in replies if not reply["ok"]]
    assert errors[0]["code"] == "INSUFFICIENT_GAS" and "pay_gas" in errors[0]["hint"]
    assert await sandbox.gas_balance() >= 0.2
    await client.call("pay_gas", {"marketId": 1, "amount": 1})
    await client.call("place_order", limit("0.3", "0.05"))
    assert await stop_fires(sandbox)


async def test_partial_closes_top_up_before_they_reach_the_reserve(client, sandbox):
    await protected_position(client, sandbox, gas=0.25)

    replies = [await client.call("close_position", close(size=f"0.1{n}")) for n in range(8)]

    assert sum("gasTopUp" in reply for reply in replies) == 1
    assert await sandbox.gas_balance() > 1


async def test_with_no_top_up_left_only_a_whole_close_takes_the_reserve(
    client, sandbox, monkeypatch
):
    monkeypatch.setattr("boros_mcp.execution.gas.AUTOMATIC_GAS", 0)
    await protected_position(client, sandbox, gas=0.15)

    error = await client.fail("close_position", close(size="1"))
    reply = await client.envelope("close_position", close())

    assert (error["code"], await sandbox.position(1)) == ("INSUFFICIENT_GAS", 0)
    assert any("pay_gas" in warning for warning in reply["warnings"])


async def test_a_top_up_from_the_wallet_is_seen_at_once(client, sandbox):
    await protected_position(client, sandbox, gas=0.1)
    await client.fail("place_order", market())

    await sandbox.set_gas_balance(5)
    await client.call("place_order", market())

    assert functions(sandbox) == ["placeSingleOrder"]


async def test_a_whole_close_takes_the_reserve_while_an_order_rests(client, sandbox, monkeypatch):
    monkeypatch.setattr("boros_mcp.execution.gas.AUTOMATIC_GAS", 0)
    await protected_position(client, sandbox, gas=0.15)
    await sandbox.owner.order(1, "long", "1", "0.05")

    await client.call("close_position", close())

    assert await sandbox.position(1) == 0


async def test_the_reserve_keeps_no_orphan_on_the_book(client, sandbox, monkeypatch):
    monkeypatch.setattr("boros_mcp.execution.gas.AUTOMATIC_GAS", 0)
    await sandbox.set_gas_balance(0.15)
    await sandbox.owner.order(1, "long", "10")
    await sandbox.owner.order(1, "long", "1", "0.05")
    await client.call("close_position", close(closeType="limit", limitApr=0.085))
    await sandbox.owner.order(1, "short", "10")

    assert await (await client.backend.app()).engine._cancel_orphans()

    assert [order.side.word for order in await sandbox.open_orders(1)] == ["long"]
