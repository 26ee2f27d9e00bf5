"""Several processes on one agent key, and one that may only read."""

import asyncio
import signal
from decimal import Decimal

import pytest

from boros_mcp.agent.key import AgentKey
from boros_mcp.agent.keystore import Keystore
from boros_mcp.execution.calls import sender
from boros_mcp.store import lock
from boros_mcp.tools.framework.catalog import catalog
from tests.faults.audit import check_everything, journal_path, query
from tests.support.trading import close, limit, market, tighten

IMPATIENT_WAITER = {"store.lock:WAIT_SECONDS": 0.3}
CANCEL = {"marketId": 1, "cancelAll": True}


def nonces(sandbox):
    sent = sandbox.relay.submissions
    return [int(call["message"]["nonce"]) for body in sent for call in body["datas"]]


async def paused_at(step, child, arguments):
    child.trap(step, signal.SIGSTOP)
    order = asyncio.create_task(child.call("place_order", arguments))
    await child.paused()
    return order


@pytest.mark.fault("R5", "F14")
async def test_nonces_rise_while_the_clock_stands_still(children, sandbox):
    first, second = await children.start(), await children.start()
    frozen = {"timestamp": hex(await sandbox.now() + 600)}
    sandbox.rpc.rewrite("eth_getBlockByNumber", lambda block: block and block | frozen)
    # A refused call leaves the chain's nonce as it was, so only the journal knows of it.
    sandbox.relay.fail_next(400)
    assert not (await second.call("place_order", market("8")))["ok"]

    orders = ((first, "1"), (first, "2"), (second, "4"))
    replies = await asyncio.gather(*(by.call("place_order", market(size)) for by, size in orders))

    assert [reply["ok"] for reply in replies] == [True] * 3
    assert nonces(sandbox) == [int(frozen["timestamp"], 16) * 10**6 + n for n in range(4)]
    assert await sandbox.position(1) == 7


@pytest.mark.fault("F14")
async def test_two_processes_cannot_both_spend_the_last_of_a_budget(children, client, sandbox):
    await tighten(client, daily_notional=6000)
    holder, waiter = await children.start(), await children.start()
    await waiter.call("place_order", market(mode="simulate"))
    first = await paused_at("sign", holder, market("2"))
    second = asyncio.create_task(waiter.call("place_order", market("1")))
    await asyncio.wait([second], timeout=1)

    holder.signal(signal.SIGCONT)

    assert (await first)["ok"]
    assert (await second)["error"]["details"]["limit"] == "dailyNotional"
    assert await sandbox.position(1) == 2


@pytest.mark.fault("F14")
@pytest.mark.parametrize("step", ["write", "commit"])
async def test_behind_a_paused_holder_a_waiter_is_told_the_way_out(children, sandbox, step):
    holder = await children.start()
    order = await paused_at(step, holder, market("1"))
    waiter = await children.start(IMPATIENT_WAITER)

    busy = (await waiter.call("place_order", market("2")))["error"]

    assert (busy["code"], busy["retryable"], nonces(sandbox)) == ("BUSY", True, [])
    assert "emergency_exit" in busy["hint"]
    assert "warnings" not in await waiter.call("get_action")
    assert (await waiter.call("emergency_exit"))["data"]["status"] == "waiting_for_wallet"
    holder.signal(signal.SIGCONT)
    assert (await order)["ok"]
    assert (await waiter.call("place_order", market("2")))["ok"]
    assert (len(await check_everything(sandbox)), await sandbox.position(1)) == (2, 3)


@pytest.mark.fault("F14")
async def test_a_holder_that_wakes_late_resends_nothing_and_frees_the_lock(children, sandbox):
    assert (sender.GIVE_UP_SECONDS, lock.WAIT_SECONDS) == (25, 30)
    holder = await children.start({"execution.calls.sender:GIVE_UP_SECONDS": 0.2})
    waiter = await children.start()
    assert (await waiter.call("place_order", limit()))["ok"]
    sandbox.relay.drop_next_request()
    order = await paused_at("send", holder, market())
    cancel = asyncio.create_task(waiter.call("cancel_orders", CANCEL))
    await asyncio.sleep(0.3)

    holder.signal(signal.SIGCONT)

    assert (await order)["data"]["status"] == "unknown"
    assert (await cancel)["data"]["cancelledCount"] == 1
    assert (len(nonces(sandbox)), await sandbox.position(1)) == (3, 0)


@pytest.mark.fault("F3", "F14")
async def test_processes_share_the_api_budget_and_leave_its_reserve(children, sandbox):
    await sandbox.owner.order(1, "long", "1")
    await sandbox.owner.order(1, "long", "1", "0.07")
    sandbox.set_budget(100)
    servers = [await children.start(), await children.start()]

    for turn in range(100):
        page = {"marketId": 1 + turn // 50, "limit": 1 + turn % 50}
        reply = await servers[turn % 2].call("get_market_trades", page)
        if not reply["ok"]:
            break

    assert reply["error"]["code"] == "RATE_LIMITED"
    assert 50 <= sandbox.compute_units <= 60
    assert (await servers[0].call("place_order", market()))["error"]["code"] == "RATE_LIMITED"
    assert (await servers[0].call("cancel_orders", CANCEL))["ok"]
    assert (await servers[1].call("close_position", close()))["ok"]
    assert (await sandbox.position(1), await sandbox.open_orders(1)) == (0, [])


@pytest.mark.fault("F18")
@pytest.mark.parametrize("damage", ["'{'", "CAST(x'ff' AS TEXT)"])
async def test_a_damaged_record_still_lets_a_close_through(children, sandbox, damage):
    first, second = await children.start(), await children.start()
    await first.call("place_order", market("1"))
    await second.call("place_order", market("2"))
    query(sandbox, f"UPDATE action_records SET stage = 'open', record = {damage}")

    for server in (first, second):
        assert (await server.call("place_order", market()))["error"]["code"] == "REDUCE_ONLY"
    assert (await second.call("close_position", close()))["ok"]

    assert await sandbox.position(1) == 0
    assert list(journal_path(sandbox).parent.glob("journal.db.damaged-*"))


async def test_read_only_lists_and_runs_no_tool_that_writes(stdio, sandbox):
    server = await stdio("--read-only")
    writes = {name: tool for name, tool in catalog().items() if tool.writes}

    listed = (await server.mcp.list_tools()).tools

    assert {tool.name for tool in listed} == catalog().keys() - writes.keys()
    assert {
        "place_order",
        "confirm_action",
        "withdraw",
        "change_limits",
        "backtest",
    } <= writes.keys()
    for name, tool in writes.items():
        assert (await server.fail(name, tool.example))["code"] == "TOOL_DISABLED"
    assert not sandbox.relay.submissions


async def test_read_only_never_loads_the_key_even_to_fence(children, connect, sandbox, monkeypatch):
    trader = await children.start()
    await trader.call("place_order", market())
    sandbox.relay.hold_next()
    unknown = (await trader.call("place_order", market("1")))["data"]
    await trader.kill()
    await sandbox.advance(31)
    loads = []
    monkeypatch.setattr(Keystore, "_decrypt", lambda *_: loads.append("decrypted"))
    monkeypatch.setattr(AgentKey, "__init__", lambda *_: loads.append("built"))
    watcher = await connect(BOROS_READ_ONLY="1")

    for name, tool in watcher.backend.tools.items():
        if tool.module != "market" and name != "backtest":
            await watcher.envelope(name, tool.example)
    followed = await watcher.envelope("get_action", {"actionId": unknown["actionId"]})

    assert (loads, followed["data"]["status"]) == ([], "unknown")
    assert (len(sandbox.relay.submissions), await sandbox.position(1)) == (2, Decimal("0.5"))
