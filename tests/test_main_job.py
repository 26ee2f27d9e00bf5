"""A newcomer's whole job, from approval to withdrawal, over a bad connection.

Each step is checked against the chain, which the test reads directly.
"""

import asyncio
import json
import os
from decimal import Decimal

import pytest

from boros_mcp.protocol.ids import Trade
from boros_mcp.sandbox.api.endpoints import api_keys as keys
from boros_mcp.sandbox.api.endpoints.api_keys import NEW_KEY_SECONDS
from boros_mcp.sandbox.default_world import USDT, WETH
from boros_mcp.sandbox.owner import complete_link
from tests.support.harness import exact
from tests.support.stops import stops_at_boros
from tests.support.trading import close, limit, market

SEED = int(os.environ.get("BOROS_TEST_SEED", "0"))
DEPOSIT = Decimal(2)


@pytest.fixture
def bad_network(proxy):
    """The seed sets which requests are cut off. With an odd one, they take effect first."""
    proxy.throttle(rpc=25, api=25)
    proxy.lag(3)
    proxy.drop(rpc=3 + (SEED + 2) % 5, api=4 + SEED // 2 % 4, delivered=SEED % 2 == 1)
    return proxy


async def ended(client, reply):
    """Waits, as an assistant is told to, for an action whose result is not known yet."""
    if (data := reply.get("data", {})).get("status") in ("unknown", "waiting_for_wallet"):
        reply = await client.envelope(
            "get_action", {"actionId": data["actionId"], "waitSeconds": 45}
        )
    assert reply["ok"] and reply["data"]["status"] == "succeeded", json.dumps(reply)
    return reply["data"]


async def by_agent(client, tool, arguments):
    reply = await client.envelope(tool, arguments)
    assert "url" not in reply.get("data", {}), reply
    return await ended(client, reply)


async def by_wallet(client, tool, arguments=None):
    started = await client.call(tool, arguments)
    await complete_link(started["url"])
    return await ended(client, {"data": started})


async def positions(client):
    rows = (await client.call("get_positions"))["items"]
    return {row["marketId"]: Decimal(row["signedSize"]) for row in rows}


async def last_trade(sandbox):
    """The owner's newest order: its market, its size and its fee."""
    order = (await sandbox.events("SingleOrderExecuted"))[-1].args
    return (
        order["marketId"],
        exact(Trade.unpack(order["matched"]).size),
        exact(order["takerOtcFee"]),
    )


@pytest.mark.newcomer
async def test_from_approval_to_withdrawal(sandbox, bad_network, stdio, monkeypatch):
    monkeypatch.setattr(keys, "NEW_KEY_SECONDS", NEW_KEY_SECONDS)
    sandbox.set_budget(200)
    client = await stdio(**bad_network.env)
    wallet = await sandbox.owner.wallet_balance(WETH)

    # Approve, deposit and pay for gas.
    assert (await client.call("agent_status"))["nextTool"] == "setup_agent"
    agent = (await by_wallet(client, "setup_agent"))["agentAddress"]
    assert await sandbox.agent_expiry(agent) > await sandbox.now()
    await by_wallet(client, "deposit", {"token": "WETH", "humanAmount": "2", "mode": "execute"})
    assert await sandbox.cash(WETH) == DEPOSIT
    await by_wallet(client, "vault_pay_treasury", {"tokenId": USDT, "humanAmount": 5})
    assert await sandbox.gas_balance() == pytest.approx(5)
    assert (await client.call("agent_status"))["ready"]

    # Preview a trade in the spread market, and confirm it.
    listed = (await client.call("get_markets"))["items"]
    (spread,) = (row["marketId"] for row in listed if row["isSpreadMarket"])
    preview = await client.call("place_order", market("4", "short", spread, mode="simulate"))
    assert await sandbox.position(spread) == 0
    sold = await by_agent(client, "confirm_action", {"previewId": preview["previewId"]})
    assert await positions(client) == {spread: -4}
    assert await sandbox.position(spread) == -4
    assert await last_trade(sandbox) == (spread, -4, Decimal(sold["fee"]))
    assert sold["averageApr"] == pytest.approx(preview["averageApr"])

    # Open an outright, and protect it at once with the account's first stop-loss.
    await by_agent(client, "place_order", market("10"))
    stop = await by_agent(
        client, "place_stop_order", {"marketId": 1, "type": "stop_loss", "stopApr": 0.07}
    )
    assert await sandbox.position(1) == 10
    assert stops_at_boros(sandbox) == {stop["orderId"]: "pending"}
    assert any(exchange.status == 401 for exchange in sandbox.api.exchanges)

    # Rest an order, and cancel it.
    rested = await by_agent(client, "place_order", limit("1", "0.06"))
    assert [str(order.id) for order in await sandbox.open_orders(1)] == rested["orderIds"]
    shown = {row["orderId"] for row in (await client.call("get_orders"))["items"]}
    assert shown == {stop["orderId"], *rested["orderIds"]}
    await by_agent(client, "cancel_orders", {"marketId": 1, "cancelAll": True})
    assert await sandbox.open_orders(1) == []

    # The rate falls through the stop.
    await sandbox.move_rate(1, "0.069")
    (fired,) = await sandbox.events("ConditionalOrderExecuted")
    assert "0x" + fired.args["orderHash"].hex() == stop["orderId"]
    assert await sandbox.position(1) == 0

    # Close the spread with no gas balance, amid other reads.
    await sandbox.set_gas_balance(0)
    reads = ("get_collateral", "get_orders", "get_markets", "assess_risk", "get_limits")
    *_, closed = await asyncio.gather(
        *map(client.call, reads), by_agent(client, "close_position", close("short", spread))
    )
    assert await positions(client) == {}
    assert await sandbox.position(spread) == 0
    assert await last_trade(sandbox) == (spread, 4, Decimal(closed["fee"]))
    _, top_up = await sandbox.events("PayTreasury")
    assert top_up.tx_hash == closed["txHash"] and await sandbox.gas_balance() > 0

    # Withdraw what is left.
    left = await sandbox.cash(WETH)
    withdrawal = await by_wallet(client, "withdraw", {"token": "WETH", "all": True})
    await sandbox.advance(withdrawal["cooldownSeconds"] + 60)
    assert await sandbox.cash(WETH) == 0
    assert await sandbox.owner.wallet_balance(WETH) == wallet - DEPOSIT + left

    # Requests were cut off, and no resend ran twice.
    assert len(await sandbox.events("SingleOrderExecuted")) == 4
    assert len(await sandbox.events("VaultDeposit")) == 1
    assert {trip.service for trip in bad_network.trips if trip.fault == "dropped"} == {"rpc", "api"}
