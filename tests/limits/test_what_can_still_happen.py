"""A verdict counts what rests, what can fire and what may still land."""

from decimal import Decimal

import pytest

from boros_mcp.execution.stops import sender
from boros_mcp.sandbox.default_world import USDT
from tests.support.stops import give_api_key, stops_at_boros
from tests.support.trading import close, entry, grant, impatient, limit, market, tighten, used

pytestmark = pytest.mark.usefixtures(impatient.__name__)
STOP = {"marketId": 1, "type": "stop_loss", "stopApr": 0.0799}
ISOLATED = {"market_id": 6, "marginMode": "isolated"}


@pytest.fixture
async def long(client, sandbox, monkeypatch):
    """$25,000 in market 1, which no budget has seen."""
    monkeypatch.setattr(sender, "_READ_BACK_PAUSES", (0,))
    await sandbox.owner.order(1, "long", "10")
    await give_api_key(sandbox, client)


async def breaches(client, tool, arguments):
    error = await client.fail(tool, arguments)
    assert error["code"] == "LIMIT_EXCEEDED", error
    return {breach["limit"]: breach for breach in error["details"]["breaches"]}


def transfer(amount, direction="cross_to_isolated"):
    return {"marketId": 6, "direction": direction, "humanAmount": amount, "mode": "execute"}


@pytest.mark.parametrize("stop_first", [False, True])
@pytest.mark.parametrize(
    "ask",
    [
        ("close_position", close(closeType="limit", limitApr="0.0804")),
        ("place_order", limit("10", "0.0804", "short")),
    ],
    ids=["close", "order"],
)
async def test_a_stop_and_an_order_that_closes_open_nothing_unseen(
    client, sandbox, long, ask, stop_first
):
    await tighten(client, daily_notional=0)
    calls = [ask, ("place_stop_order", STOP)]
    first, second = reversed(calls) if stop_first else calls

    await client.call(*first)
    await client.envelope(*second)
    await sandbox.move_rate(1, "0.079")
    await sandbox.move_rate(1, "0.082")

    assert await sandbox.position(1) == 0


async def test_a_stop_is_charged_for_what_the_orders_behind_it_would_open(client, sandbox, long):
    await sandbox.owner.order(1, "short", "4", "0.09")

    preview = await client.call("place_stop_order", STOP | {"mode": "simulate"})
    await client.call("place_stop_order", STOP)
    await client.call("place_stop_order", STOP | {"stopApr": 0.07})

    assert (preview["withinLimits"], preview.get("reducesRisk")) == (True, None)
    assert await used(client, "dailyNotional") == 10_000


async def test_a_refused_stop_passes_once_the_orders_are_cancelled(client, sandbox, long):
    await sandbox.owner.order(1, "short", "4", "0.09")
    await tighten(client, daily_notional=0)

    error = await client.fail("place_stop_order", STOP)
    assert (error["code"], error["details"]["needed"]) == ("LIMIT_EXCEEDED", "$10,000")
    assert "cancel_orders" in error["hint"]
    assert not stops_at_boros(sandbox)

    await client.call("cancel_orders", {"marketId": 1, "cancelAll": True})
    await client.call("place_stop_order", STOP)
    await client.call("close_position", close(size="3"))
    assert await sandbox.position(1) == 7


@pytest.mark.parametrize(
    ("size", "filled", "opened"), [("10", "10", 10), ("10", "4", 4), ("6", "6", 2), ("4", "4", 0)]
)
async def test_a_close_is_charged_if_the_one_it_replaces_fills_first(
    client, sandbox, long, size, filled, opened
):
    def ask_at(tick):
        orders = {"side": "short", "sizes": [size], "limitTicks": [tick], "timeInForce": "ALO"}
        bulk = {"marketId": 1, "orders": orders, "cancelData": {"isAll": True, "isStrict": False}}
        return {"entries": [{"kind": "bulk", "cross": True, "bulks": [bulk]}]}

    await client.call("place_orders", ask_at(772))
    await client.call("place_orders", ask_at(771))
    assert await used(client, "dailyNotional") == 0
    sandbox.relay.before_next_broadcast(lambda: sandbox.taker.order(1, "long", filled))

    await client.call("place_orders", ask_at(773))

    assert await sandbox.position(1) == 10 - int(filled)
    assert await used(client, "dailyNotional") == opened * 2500


async def test_a_resting_order_is_judged_by_the_health_that_its_fill_leaves(client, sandbox):
    await sandbox.owner.deposit(USDT, 1000, 6)
    await tighten(client, min_health=3)

    found = await breaches(client, "place_order", limit("90000", "0.139", **ISOLATED))
    await client.call("place_order", limit("40000", "0.139", **ISOLATED))
    more = await breaches(client, "place_order", limit("10000", "0.138", **ISOLATED))

    await sandbox.owner.cancel_all(6)
    await sandbox.owner.order(6, "long", "90000")
    health = (await sandbox.account(USDT, 6)).health / 1e18
    assert [*found] == [*more] == ["minHealth"]
    assert health < float(found["minHealth"]["value"]) < health * 1.2


async def test_cash_that_backs_resting_orders_stays(client, sandbox):
    await sandbox.owner.deposit(USDT, 1000, 6)
    await sandbox.owner.order(6, "long", "40000", "0.139")
    await tighten(client, min_health=3)

    found = await breaches(client, "cash_transfer", transfer(300, "isolated_to_cross"))

    assert [*found] == ["minHealth"]


async def test_cash_moved_from_behind_a_position_is_margin_committed(client, sandbox):
    await sandbox.owner.order(5, "long", "400000")

    found = await breaches(client, "cash_transfer", transfer(40_000))
    await client.call("cash_transfer", transfer(2000))
    await client.call("cash_transfer", transfer(2000, "isolated_to_cross"))

    assert [*found] == ["orderMargin", "dailyMargin"]
    assert await used(client, "dailyMargin") == 2000


async def test_a_rescue_passes_in_every_state_and_is_no_way_to_drain(client, sandbox):
    await sandbox.owner.order(5, "long", "400000")
    await sandbox.owner.deposit(USDT, 1000, 6)
    await sandbox.owner.order(6, "long", "90000")
    await tighten(client, order_margin=0, daily_margin=0, submissions_per_minute=0)
    ((await client.backend.app()).settings.profile_dir / "limits.json").unlink()

    await client.call("cash_transfer", transfer(3000))

    assert (await sandbox.account(USDT, 6)).health > 5 * 10**18
    for amount in (40_000, "0.01"):
        assert (await client.fail("cash_transfer", transfer(amount)))["code"] == "REDUCE_ONLY"


@pytest.mark.parametrize("sizes", [("3", "2"), ("2", "3")])
async def test_one_signature_for_the_figure_shown_admits_the_whole_plan(client, sandbox, sizes):
    await tighten(client, order_margin=1, order_notional=1)
    batch = {"entries": [entry(size, tif="ALO", limitTick=700) for size in sizes]}

    found = await breaches(client, "place_orders", batch)
    needed = {name: each["needed"].strip("$").replace(",", "") for name, each in found.items()}
    await grant(
        client, sandbox, order_margin=needed["orderMargin"], order_notional=needed["orderNotional"]
    )

    await client.call("place_orders", batch)
    assert Decimal(needed["orderNotional"]) == 7500


async def test_an_account_that_cannot_be_read_whole_is_only_reduced(client, sandbox):
    await sandbox.owner.order(1, "long", "2")
    await sandbox.owner.order(5, "long", "1000")
    await sandbox.ctx.rpc.call("anvil_setCode", sandbox.contracts.market_address(5), "0x5f5ffd")

    error = await client.fail("place_order", market())
    await client.call("close_position", close())

    assert (error["code"], await sandbox.position(1)) == ("REDUCE_ONLY", 0)
