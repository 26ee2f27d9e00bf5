"""The emergency exit, with everything else broken."""

import shutil

import pytest

from boros_mcp.protocol.ids import MarketStatus, Trade
from boros_mcp.protocol.units import DAY, POINT, WAD, amount_text
from boros_mcp.sandbox.actors import AGENT
from boros_mcp.sandbox.owner import complete_link, visit
from tests.support.guard import NOWHERE
from tests.wallet.helpers import ORDER, USDT, WETH, done, outcome, succeeded

pytestmark = pytest.mark.fault("F36")


@pytest.fixture
async def offline(connect):
    return await connect(BOROS_API_URL=NOWHERE)


async def test_the_exit_needs_no_api_key_or_journal(connect, sandbox):
    owner = sandbox.owner
    await owner.approve_agent(AGENT, await sandbox.now() + 100)
    await owner.deposit(USDT, 1000, 6)
    for market_id, side, size in [
        (1, "long", "3"),
        (2, "short", "0.1"),
        (6, "long", "900"),
        (7, "short", "500"),
    ]:
        await owner.order(market_id, side, size)
    await owner.order(1, "short", "1", "0.1")
    await owner.order(4, "long", "1", "0.05")
    await sandbox.advance(200)
    shutil.rmtree(sandbox.home)
    sandbox.home.write_text("Not even a folder.")

    ended = await done(await connect(BOROS_API_URL=NOWHERE), "emergency_exit")

    assert sorted(ended["revoked"]) == sorted([AGENT, sandbox.agent]) and ended["remaining"] == []
    assert await sandbox.agent_expiry() == await sandbox.agent_expiry(AGENT) == 0
    for market_id in (1, 2, 4, 6, 7):
        assert await sandbox.position(market_id) == 0 and not await sandbox.open_orders(market_id)
    assert await sandbox.cash(USDT, 6) == 0


async def test_a_preview_lists_the_steps_and_does_nothing(offline, sandbox):
    await sandbox.owner.order(1, "short", "2")

    preview = await offline.call("emergency_exit", {"mode": "simulate"})

    revoke, close = preview["calls"]
    assert (revoke["call"], close["call"], close["filledSize"]) == ("revoke", "close", "2")
    assert 0.08 < close["worstApr"] <= 0.12
    assert await sandbox.position(1) == -2


@pytest.mark.parametrize("trouble", ["empty book", "paused", "shrunk"])
async def test_a_close_that_fails_after_signing_leaves_the_revocation(offline, sandbox, trouble):
    await sandbox.owner.order(1, "long", "2")
    await sandbox.owner.order(4, "long", "1")
    started = await offline.call("emergency_exit")
    async with visit(started["url"]) as page:
        request = await page.next()
        if trouble == "empty book":
            await sandbox.maker.cancel_all(1)
        elif trouble == "paused":
            await sandbox.set_status(1, MarketStatus.PAUSED)
        else:
            await sandbox.owner.order(1, "short", "1.5")
        await page.answer(await page.ask_wallet(request))

    ended = await outcome(offline, started)

    left = "0.5" if trouble == "shrunk" else "2"
    assert ended["error"]["code"] == "PARTIAL" and ended["data"]["localKeyCleared"]
    assert [(r["marketId"], r["side"], r["size"]) for r in ended["data"]["remaining"]] == [
        (1, "long", left)
    ]
    assert await sandbox.agent_expiry() == await sandbox.position(4) == 0


async def test_a_thin_book_takes_what_it_can_and_no_off_market_bid(offline, sandbox):
    await sandbox.owner.order(1, "long", "3")
    await sandbox.maker.cancel_all(1)
    await sandbox.other.deposit(WETH, 5)
    await sandbox.other.order(1, "long", "1", "0.079")
    await sandbox.other.order(1, "long", "5", "0.01")
    started = await offline.call("emergency_exit")

    await complete_link(started["url"])

    assert (await outcome(offline, started))["data"]["remaining"][0]["size"] == "2"
    assert await sandbox.position(1) == 2


async def test_the_exit_works_with_no_agent_and_with_nothing_left(offline, sandbox):
    await sandbox.owner.revoke_agent(sandbox.agent)
    await sandbox.owner.order(1, "long", "1", "0.05")

    assert (await done(offline, "emergency_exit"))["txHash"]
    assert not await sandbox.open_orders(1)
    assert "txHash" not in await done(offline, "emergency_exit")


async def test_an_rpc_that_refuses_log_searches_still_revokes_the_known_agent(offline, sandbox):
    sandbox.rpc.fail("eth_getLogs", "block range is too wide")
    started = await offline.call("emergency_exit")

    await complete_link(started["url"])

    assert "older agent may be missing" in (await succeeded(offline, started))["message"]
    assert await sandbox.agent_expiry() == 0


@pytest.mark.parametrize(
    ("market_id", "side", "size"), [(3, "long", "5"), (7, "short", "900"), (10, "long", "900")]
)
async def test_the_amm_takes_a_close_where_the_book_is_empty(
    client, offline, sandbox, market_id, side, size
):
    await client.call("place_order", ORDER | {"marketId": market_id, "side": side, "size": size})
    await sandbox.owner.order(1, "long", "1")
    await sandbox.maker.cancel_all(market_id)

    ended = await done(offline, "emergency_exit")

    assert ended["remaining"] == []
    assert await sandbox.position(market_id) == await sandbox.position(1) == 0


async def test_the_amm_is_not_pushed_past_the_worst_rate(offline, sandbox):
    await sandbox.other.deposit(WETH, 20)
    await sandbox.other.order(3, "short", "400", "0.11")
    await sandbox.owner.order(3, "long", "400")
    await sandbox.maker.cancel_all(3)
    _, close = (await offline.call("emergency_exit", {"mode": "simulate"}))["calls"]
    started = await offline.call("emergency_exit")

    await complete_link(started["url"])

    assert (await outcome(offline, started))["error"]["code"] == "PARTIAL"
    assert 0 < await sandbox.position(3) < 400
    swap = (await sandbox.events("SingleOrderExecuted"))[-1]
    assert Trade.unpack(swap.args["matched"]).rate / WAD >= close["worstApr"]


async def test_the_book_takes_the_close_once_the_amm_has_stopped(offline, sandbox):
    await sandbox.owner.order(7, "short", "900")
    await sandbox.advance((await sandbox.market(7)).time_to_maturity - DAY)
    await sandbox.other.deposit(USDT, 1000)
    await sandbox.other.order(
        7, "short", "900", amount_text((await sandbox.market(7)).mark + POINT // 2)
    )

    await done(offline, "emergency_exit")

    assert await sandbox.position(7) == 0
