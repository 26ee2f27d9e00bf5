"""The wallet's small files: those of format 1, newer ones, and previews without a journal."""

import json
import time

import pytest

from boros_mcp.sandbox.owner import complete_link
from boros_mcp.store.lock import TradingLock
from tests.wallet.helpers import DEPOSIT, ORDER, WETH, succeeded

OLD = "w_00000000000abcdef"
AGENT = "0x" + "ab" * 20
STOP = {"orderId": "0x" + "12" * 32, "marketId": 1, "orderType": "stop_loss", "side": "short"}
STOP |= {"size": "all", "stopApr": 0.0625, "status": "pending"}
SHOWN_BY_FORMAT_1 = {
    "withdraw": {
        "tokenId": 1,
        "symbol": "WBTC",
        "humanAmount": "0.00000001",
        "pendingWithdrawal": "1.00000001",
        "cooldownSeconds": 900,
        "availableAt": "2090-01-02T01:15:05Z",
    },
    "revoke_agent": {
        "revoked": [AGENT],
        "isCurrentMcpAgent": False,
        "stopsEnded": [STOP, STOP | {"size": "1.5"}],
    },
    "setup_agent": {"agentAddress": AGENT, "expiryDate": None, "stopsEnded": None},
    "emergency_exit": {
        "remaining": [{"marketId": 1, "isCross": True, "size": "0", "openOrders": 2}],
        "remainingAgents": [],
    },
    "change_limits": {"tightened": {}, "loosened": {"maxSlippage": "0.03"}},
    "confirm_action": {"tradeActionId": "a_1", "filledSize": "60", "averageApr": 0.081},
}


@pytest.fixture
async def store(client):
    folder = (await client.backend.app()).settings.profile_dir / "wallet"

    def write(name, **fields):
        path = folder / ("previews" if name.startswith("wp_") else "") / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        record = {"version": 1, "id": name, "status": "succeeded", "created": time.time()}
        record |= {"summary": "", "asked": {"tool": "x", "arguments": {}}, "data": {}, "trail": []}
        record |= dict.fromkeys(["error", "recipe", "proof", "landing"])
        path.write_text(json.dumps(record | fields))
        return path

    return write


async def test_actions_of_format_1_show_what_they_showed(client, store):
    for tool, data in SHOWN_BY_FORMAT_1.items():
        store(OLD, tool=tool, data=data)

        shown = await client.call("get_action", {"actionId": OLD})

        assert shown.keys() - data.keys() == {"status", "actionId", "tool", "at", "asked", "trail"}
        assert {name: shown[name] for name in data} == data


async def test_a_preview_of_format_1_opens_one_link(client, store):
    recipe = {"token_id": WETH, "raw_amount": 0, "human_amount": 15 * 10**17, "market_id": None}
    store(preview_id := "wp_00000000000abcdef", tool="deposit", status="previewed", recipe=recipe)

    first = await client.call("confirm_action", {"previewId": preview_id})
    await complete_link(first["url"])
    await succeeded(client, first)
    again = await client.call("confirm_action", {"previewId": preview_id})

    assert (first["tool"], first["humanAmount"]) == ("deposit", "1.5")
    assert (again["actionId"], again["status"]) == (first["actionId"], "succeeded")


async def test_a_newer_action_is_refused_and_left_alone_and_blocks_no_other(client, store):
    path = store(OLD, tool="deposit", version=99)
    before = path.read_bytes()

    error = await client.fail("get_action", {"actionId": OLD})
    started = await client.call("deposit", DEPOSIT)
    listed = (await client.call("get_action"))["items"]

    assert error["code"] == "NEWER_FORMAT"
    assert (listed[0]["actionId"], listed[0]["url"]) == (started["actionId"], started["url"])
    assert path.read_bytes() == before


async def test_the_exit_is_previewed_and_confirmed_without_journal_or_lock(connect, sandbox):
    trader = await connect()
    await trader.call("place_order", ORDER)
    settings = (await trader.backend.app()).settings
    await connect.close(trader)
    for path in settings.profile_dir.glob("journal.db*"):
        path.unlink()
    (settings.profile_dir / "journal.db").mkdir()
    client = await connect()

    async with TradingLock(settings.profile_dir / "trading.lock"):
        preview = await client.call("emergency_exit", {"mode": "simulate"})
        started = await client.call("confirm_action", {"previewId": preview["previewId"]})
        await complete_link(started["url"])
        ended = await succeeded(client, started)

    assert [call["call"] for call in preview["calls"]] == ["revoke", "close"]
    assert (ended["remaining"], len(ended["revoked"])) == ([], 1)
