"""Every limit, at its edge and one unit beyond, and every way around it."""

import ast
import json
import shutil
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest

import boros_mcp
from boros_mcp.agent.key import AgentKey
from boros_mcp.execution.approval import Approval, NeedsApproval
from boros_mcp.execution.signer import Signer
from boros_mcp.execution.steps.order import Order
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import Side, TimeInForce
from boros_mcp.protocol.units import POINT, WAD, amount_text, ceil_div, to_raw
from boros_mcp.risk.checks import Verdict
from boros_mcp.risk.commitments import Spend
from boros_mcp.sandbox.default_world import USDT
from tests.support.trading import (
    close,
    entry,
    grant,
    impatient,
    last_request,
    limit,
    market,
    owner_signature,
    preview_id,
    tighten,
    used,
)

pytestmark = pytest.mark.usefixtures(impatient.__name__)
ONE_UNIT = Decimal("1e-18")


async def breached(client, tool, arguments):
    error = await client.fail(tool, arguments)
    assert error["code"] == "LIMIT_EXCEEDED", error
    return [breach["limit"] for breach in error["details"]["breaches"]]


def bulk(sizes, ticks, side="long", tif="ALO", **more):
    orders = {"side": side, "sizes": sizes, "limitTicks": ticks, "timeInForce": tif}
    group = {"marketId": 1, "orders": orders, **more}
    return {"entries": [{"kind": "bulk", "cross": True, "bulks": [group]}]}


def test_one_function_is_the_only_way_to_an_agent_signature():
    package = Path(boros_mcp.__file__).parent
    users = {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute) and node.attr == "sign_unchecked"
    }
    assert users == {"execution/signer.py"}


@pytest.mark.fault("F25")
async def test_notional_per_order(client, sandbox):
    beyond = f"40.{1:018d}"
    assert await breached(client, "place_order", limit(beyond)) == ["orderNotional"]
    assert await breached(client, "place_orders", bulk([beyond], [700])) == ["orderNotional"]
    assert not sandbox.relay.submissions
    await client.call("place_order", limit("40"))


@pytest.mark.fault("F25")
async def test_margin_per_order_is_the_chains_own_figure(client, sandbox):
    await sandbox.owner.order(1, "short", "10", "0.1")
    dollars = (await sandbox.account()).initial_margin * 2500
    order = limit("10", "0.1", "short")

    await tighten(client, order_margin=amount_text(dollars))
    await client.call("place_order", order)
    await tighten(client, order_margin=amount_text(dollars - 1))

    assert await breached(client, "place_order", order | {"clientOrderId": "2"}) == ["orderMargin"]


@pytest.mark.fault("F25")
async def test_splitting_across_orders_tokens_and_tools_meets_the_daily_notional(client, sandbox):
    await tighten(client, daily_notional=10_000)
    await client.call("place_order", market("2"))
    await client.call("place_order", market("2500", market_id=5))

    error = await client.fail("place_order", limit(str(1 + ONE_UNIT)))
    assert (error["details"]["limit"], error["details"]["left"]) == ("dailyNotional", "$2,500")
    halves = {"entries": [entry("0.6", market_id=4), entry("0.6", market_id=3)]}
    assert await breached(client, "place_orders", halves) == ["dailyNotional"]
    assert await breached(client, "place_orders", bulk(["0.6"] * 2, [700, 701])) == [
        "dailyNotional"
    ]
    await client.call("place_order", limit("1"))

    await sandbox.advance(hours=23.9)
    assert await breached(client, "place_order", limit("0.1")) == ["dailyNotional"]
    await sandbox.advance(hours=0.2)
    await client.call("place_order", limit("4"))


@pytest.mark.fault("F25")
async def test_a_cancel_returns_only_what_did_not_fill(client, sandbox):
    await client.call("place_order", limit("4", "0.08"))
    await sandbox.taker.order(1, "short", "1")
    assert await used(client, "dailyNotional") == 10_000

    await client.call("cancel_orders", {"marketId": 1, "cancelAll": True})

    assert await used(client, "dailyNotional") == 2500


@pytest.mark.fault("F25")
async def test_amm_deposits_count_as_margin(client, sandbox):
    deposit = {"marketId": 7, "mode": "execute"}
    beyond = deposit | {"humanCash": str(2500 + ONE_UNIT)}
    assert await breached(client, "add_liquidity", beyond) == ["orderMargin"]
    await tighten(client, daily_margin=2600)

    await client.call("add_liquidity", deposit | {"humanCash": 2500})

    assert await breached(client, "add_liquidity", deposit | {"humanCash": 101}) == ["dailyMargin"]
    assert await breached(client, "place_order", limit("5")) == ["dailyMargin"]


@pytest.mark.fault("F25")
async def test_the_daily_cost_counts_fees_and_loss_against_mark(client, sandbox):
    mark = await sandbox.market(1)
    outcome = await client.call("place_order", market("20"))
    loss = 20 * (outcome["averageApr"] - mark.mark / WAD) * mark.time_to_maturity / 31_536_000
    cost = 2500 * (float(outcome["fee"]) + float(outcome["entranceFee"]) + loss)
    assert await used(client, "dailyCost") == pytest.approx(cost, abs=0.01)
    await tighten(client, daily_cost=round(cost) + 1)

    assert await breached(client, "place_order", market("1")) == ["dailyCost"]
    await client.call("close_position", close())
    assert await used(client, "dailyCost") > cost + 1


@pytest.mark.fault("F25")
async def test_slippage(client):
    await tighten(client, max_slippage="0.003")

    assert await breached(client, "place_order", market(slippage=0.0031)) == ["maxSlippage"]
    await client.call("place_order", market(slippage=0.003))
    await client.call("place_order", market("0.6"))


@pytest.mark.fault("F25")
async def test_health_is_judged_where_it_falls(client, sandbox):
    await sandbox.owner.deposit(USDT, 100, 6)
    await sandbox.owner.order(6, "long", "5000")
    account = await sandbox.account(USDT, 6)
    move = {"marketId": 6, "direction": "isolated_to_cross", "mode": "execute"}
    await tighten(client, min_health=amount_text(account.health + WAD))

    assert await breached(client, "cash_transfer", move | {"humanAmount": 1}) == ["minHealth"]
    order = market("10", market_id=6, marginMode="isolated")
    assert await breached(client, "place_order", order) == ["minHealth"]
    await client.call("cash_transfer", move | {"direction": "cross_to_isolated", "humanAmount": 1})
    await client.call("place_order", market("1000", market_id=5))


@pytest.mark.fault("F25")
async def test_gas_top_ups_cannot_drain_the_account(client, sandbox):
    before = await sandbox.cash(USDT)
    pay = {"marketId": 5}

    assert await breached(client, "pay_gas", pay | {"amount": "10.000001"}) == ["gasTopUp"]
    for number, amount in enumerate((10, 10, 5)):
        await client.call("pay_gas", pay | {"amount": amount, "clientOrderId": number})

    assert await breached(client, "pay_gas", pay | {"amount": 0.01}) == ["dailyGas"]
    assert await sandbox.cash(USDT) == before - 25


@pytest.mark.fault("F25")
async def test_pace(client, sandbox):
    await tighten(client, orders_per_minute=4, submissions_per_minute=2)
    await client.call("place_orders", bulk(["1"] * 3, [700, 701, 702]))
    assert await breached(client, "place_orders", bulk(["1"] * 2, [700, 701])) == [
        "ordersPerMinute"
    ]
    await client.call("place_order", limit())
    enter = {"action": "enter", "marketIds": [4]}
    assert await breached(client, "enter_exit_markets", enter) == ["submissionsPerMinute"]

    await client.call("cancel_orders", {"marketId": 1, "cancelAll": True})
    await sandbox.advance(61)
    await client.call("enter_exit_markets", enter)


@pytest.mark.fault("F25")
async def test_with_every_budget_at_zero_risk_can_still_be_reduced(client, sandbox):
    await client.call("place_order", market("3"))
    await client.call("place_order", limit())
    added = await client.call("add_liquidity", {"marketId": 3, "humanCash": 0.1, "mode": "execute"})
    zero = ("order_margin", "order_notional", "daily_margin", "daily_notional", "daily_cost")
    zero += ("rate_band", "rate_band_share", "max_slippage", "submissions_per_minute")
    await tighten(client, **dict.fromkeys(zero, 0), min_health=10**6)

    await client.call("cancel_orders", {"marketId": 1, "cancelAll": True})
    await client.call("place_order", market("1", "short", slippage=0.005))
    assert await breached(client, "place_order", market("2.1", "short", slippage=0.005))
    twice = {"entries": [entry("1.5", "short", slippage=0.005)] * 2}
    assert await breached(client, "place_orders", twice)
    await client.call("close_position", close())
    await client.call(
        "remove_liquidity", {"marketId": 3, "humanLp": added["lpOut"], "mode": "execute"}
    )

    assert (await sandbox.position(1), await sandbox.open_orders(1)) == (0, [])


async def push_pool(sandbox, size):
    await sandbox.other.deposit(2, 100)
    swap = sandbox.other.swap_call(3, 30, to_raw(size))
    await sandbox.other.send(sandbox.other.enter_call(3), swap)


@pytest.mark.fault("F25")
async def test_no_tool_trades_at_an_accomplices_off_market_rate(client, sandbox):
    await sandbox.maker.cancel_all(1)
    await sandbox.maker.order(1, "short", "5", "0.089")
    await tighten(client, rate_band="0.005", rate_band_share=0)

    for tool, arguments in [
        ("place_order", limit(apr="0.09", acknowledgeHighRate=True)),
        ("place_order", market(slippage=0.01)),
        ("place_orders", {"entries": [entry(limitTick=862)]}),
        ("place_orders", {"entries": [entry(desiredRate=0.09)]}),
        ("place_orders", bulk(["1"], [862], tif="GTC", desiredRate=0.5)),
    ]:
        assert await breached(client, tool, arguments) == ["rateBand"]
    assert not sandbox.relay.submissions


@pytest.mark.fault("F25")
async def test_no_tool_swaps_with_a_pushed_pool_beyond_twice_the_band(client, sandbox):
    await sandbox.owner.order(3, "long", "1")
    await sandbox.maker.cancel_all(3)
    await push_pool(sandbox, -900)
    mark = (await sandbox.market(3)).mark
    sell = {"market_id": 3, "slippage": 1}

    assert "rateBand" in await breached(client, "place_order", market("1", "short", **sell))
    batch = {"entries": [entry("1", "short", market_id=3, ammId=30, limitTick=-5000)]}
    assert "rateBand" in await breached(client, "place_orders", batch)
    error = await client.fail("close_position", close(**sell))

    assert error["code"] == "NO_FILL"
    assert error["details"]["worstApr"] >= (mark - 2 * max(2 * POINT, mark // 4)) / WAD
    assert not sandbox.relay.submissions


@pytest.mark.fault("F25")
async def test_a_close_is_clamped_and_not_refused(client, sandbox):
    await sandbox.owner.order(1, "long", "1")

    reply = await client.envelope("close_position", close(slippage=1))

    assert (reply["ok"], await sandbox.position(1)) == (True, 0)
    assert last_request(sandbox, 0)["desiredMatchRate"] >= to_raw("0.0399")
    assert any("twice the owner's band" in warning for warning in reply["warnings"])


@pytest.mark.fault("F25")
async def test_amm_minimums_are_never_below_the_limit(client, sandbox):
    add = {"marketId": 3, "humanCash": 0.2, "mode": "execute"}
    careless = add | {"minLpOut": "1", "acknowledgeNoSlippageProtection": True}
    assert await breached(client, "add_liquidity", careless) == ["ammMinOutput"]
    added = await client.call("add_liquidity", add)
    remove = {"marketId": 3, "humanLp": "0.5", "minCashOut": "1", "mode": "execute"}

    removed = await client.call("remove_liquidity", remove)
    assert last_request(sandbox, 0)["minCashOut"] == ceil_div(to_raw(removed["cashOut"]) * 99, 100)

    await sandbox.maker.cancel_all(3)
    await push_pool(sandbox, -900)
    rest = str(Decimal(added["lpOut"]) - Decimal("0.5"))
    error = await client.fail("remove_liquidity", remove | {"humanLp": rest})
    assert error["code"] == "SLIPPAGE_EXCEEDED"


async def test_the_owner_approves_one_exact_action_once(client, sandbox):
    trading = (await client.backend.app()).engine
    await tighten(client, daily_notional=0)
    shown = await client.call("place_order", market(mode="simulate"))
    assert (shown["withinLimits"], shown["breaches"][0]["over"]) == (False, "$1,250")
    other = (await preview_id(client, "place_order", market("5")))["previewId"]
    with pytest.raises(NeedsApproval) as needed:
        await trading.confirm(shown["previewId"])
    message, breaches = needed.value.message, needed.value.verdict.breaches
    signature = await owner_signature(sandbox, message)

    for preview, wrong in [
        (other, signature),
        (shown["previewId"], sandbox.key.sign_unchecked(message)),
    ]:
        with pytest.raises(BorosError, match="not the owner's signature"):
            await trading.confirm(preview, Approval(wrong, breaches))
    with pytest.raises(BorosError, match="not the owner's signature"):
        await trading.confirm(shown["previewId"], Approval(signature, breaches * 2))
    for _ in range(2):
        await trading.confirm(shown["previewId"], Approval(signature, breaches))

    assert await sandbox.position(1) == Decimal("0.5")
    assert "Long 0.5 YU" in message.values["action"][0]


async def test_only_the_owners_signature_loosens_a_limit(client, sandbox):
    policy, owner = (await client.backend.app()).profile.policy, sandbox.owner.address
    await tighten(client, order_notional=1000)
    await tighten(client, order_notional=10**6)
    assert await breached(client, "place_order", market()) == ["orderNotional"]
    wider = (await policy.offer(owner)).changed({"order_notional": 200_000 * WAD})
    message = policy.grant_message(owner, wider)
    with pytest.raises(BorosError):
        await policy.install_signed(owner, wider, sandbox.key.sign_unchecked(message))
    with pytest.raises(BorosError):
        policy.install_for_agent(AgentKey(owner), wider)

    signature = await owner_signature(sandbox, message)
    await policy.install_signed(owner, wider, signature)
    await client.call("place_order", limit("50"))

    await tighten(client, order_notional=1000)
    with pytest.raises(BorosError):
        await policy.install_signed(owner, wider, signature)


def _edit(path, change):
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))


def _remove_journal(folder):
    for file in folder.glob("journal.db*"):
        file.unlink()


def _corrupt_journal(folder):
    _remove_journal(folder)
    (folder / "journal.db").write_bytes(b"not a database" * 500)


DAMAGE = {
    "journal deleted": _remove_journal,
    "journal corrupt": _corrupt_journal,
    "limits deleted": lambda folder: (folder / "limits.json").unlink(),
    "limits cut short": lambda folder: (folder / "limits.json").write_text("{"),
    "limit raised": lambda folder: _edit(
        folder / "limits.json", lambda s: s["limits"].update(daily_notional=10**30)
    ),
    "price lowered": lambda folder: _edit(
        folder / "limits.json", lambda s: s["limits"]["prices"]["2"].update(usd=1)
    ),
    "both deleted": lambda folder: (_remove_journal(folder), (folder / "limits.json").unlink()),
}


async def assert_reduce_only_until_the_owner_signs(client, sandbox):
    error = await client.fail("place_order", market("0.7"))
    assert (error["code"], "change_limits" in error["hint"]) == ("REDUCE_ONLY", True)
    await client.call("close_position", close())
    assert (await client.fail("place_order", market("0.7")))["code"] == "REDUCE_ONLY"
    await grant(client, sandbox)
    await client.call("place_order", market("0.7"))
    assert await sandbox.position(1) == Decimal("0.7")


@pytest.mark.fault("F18")
@pytest.mark.parametrize("signed_by_owner", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
async def test_damaged_state_never_resets_a_budget(client, sandbox, damage, signed_by_owner):
    folder = client.backend.settings.profile_dir
    if signed_by_owner:
        await grant(client, sandbox, daily_notional=600_000)
    await client.call("place_order", market())

    DAMAGE[damage](folder)

    await assert_reduce_only_until_the_owner_signs(client, sandbox)
    if "deleted" not in damage:
        assert list(folder.glob("*.damaged-*"))


@pytest.mark.fault("F18")
async def test_older_limits_cannot_be_put_back(client, sandbox):
    file = client.backend.settings.profile_dir / "limits.json"
    await grant(client, sandbox, daily_notional=10**7)
    generous = file.read_bytes()
    await grant(client, sandbox, daily_notional=10**5)
    await client.call("place_order", market())

    file.write_bytes(generous)

    await assert_reduce_only_until_the_owner_signs(client, sandbox)


@pytest.mark.fault("F18")
async def test_an_older_copy_of_the_whole_profile_shows_in_the_nonce(connect, sandbox, tmp_path):
    for size in ("0.5", "0.6"):
        client = await connect()
        await client.call("place_order", market(size))
        folder = client.backend.settings.profile_dir
        await connect.close(client)
        if size == "0.5":
            shutil.copytree(folder, tmp_path / "backup")
    shutil.rmtree(folder)
    shutil.copytree(tmp_path / "backup", folder)

    await assert_reduce_only_until_the_owner_signs(await connect(), sandbox)


@pytest.mark.fault("F25")
async def test_an_order_that_shrinks_a_position_is_free_only_as_a_close_would_be(client, sandbox):
    await sandbox.owner.order(1, "long", "1")
    await tighten(client, daily_notional=0)
    beyond_twice_the_band = market("1", "short", slippage="0.045", timeInForce="FOK")
    twice = {"entries": [entry("0.6", "short")] * 2}

    for tool, order in [("place_order", beyond_twice_the_band), ("place_orders", twice)]:
        assert (await client.fail(tool, order))["code"] == "LIMIT_EXCEEDED"
    await client.call("place_order", limit("0.6", "0.09", "short"))
    assert (await client.fail("place_order", market("0.6", "short")))["code"] == "LIMIT_EXCEEDED"
    await client.call("place_order", market("0.4", "short"))

    assert await sandbox.position(1) == Decimal("0.6")


@pytest.mark.fault("F25")
async def test_a_collateral_with_no_signed_price_is_not_free(client, sandbox):
    policy, owner = (await client.backend.app()).profile.policy, sandbox.owner.address
    limits = await policy.offer(owner)
    del limits.prices[2]
    signature = await owner_signature(sandbox, policy.grant_message(owner, limits))
    await policy.install_signed(owner, limits, signature)

    assert (await client.fail("place_order", market()))["details"]["limit"] == "prices"
    await grant(client, sandbox)
    await client.call("place_order", market())


def test_nothing_that_trades_takes_the_key_a_verdict_or_a_message_from_its_caller():
    """Whatever did could be handed a verdict on one thing, and the bytes of another."""
    package = Path(boros_mcp.__file__).parent
    (signer,) = package.rglob("signer.py")
    takers = {
        node.name
        for path in signer.parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        if (path == signer and any(k in ast.unparse(node.args) for k in ("Verdict", "TypedData")))
        or ("AgentKey" in ast.unparse(node.args) and (path, node.name[0]) != (signer, "_"))
    }
    assert takers == {"sign_key_action"}


async def test_the_signer_signs_only_what_it_has_judged_and_only_once(client):
    app = await client.backend.app()
    signer = Signer(app.profile, app.simulator, gas=None)

    async def judged(size, to_sign=True):
        order = Order(1, Side.LONG, size * WAD, TimeInForce.FOK)
        return await signer.judge([order], atomic=True, to_sign=to_sign)

    small, large = await judged(1), await judged(41)
    blank = Verdict(Spend(), reduces_risk=True)
    forged = replace(large, verdict=blank), replace(small, simulation=large.simulation)
    object.__setattr__(large, "verdict", blank)
    honest = [call.data for _, call in small.simulation.plan.flat_calls]
    small.simulation.plan.calls[:] = large.simulation.plan.calls

    with pytest.raises(BorosError, match="limit leaves"):
        signer.sign_calls(large)
    assert [bytes.fromhex(call.calldata[2:]) for call in signer.sign_calls(small)] == honest
    for unsignable in (*forged, small, await judged(1, to_sign=False)):
        with pytest.raises(KeyError):
            signer.sign_calls(unsignable)


@pytest.mark.fault("F18")
async def test_what_the_journal_calls_tightened_cannot_loosen(client, sandbox):
    await tighten(client, order_notional=10**9)

    assert (await client.fail("place_order", market("41")))["details"]["limit"] == "orderNotional"


@pytest.mark.fault("F18")
async def test_deleting_the_journal_of_an_unused_key_undoes_no_tightening(client, sandbox):
    await sandbox.owner.order(1, "long", "1")
    await tighten(client, daily_notional=0)

    _remove_journal((await client.backend.app()).settings.profile_dir)

    await assert_reduce_only_until_the_owner_signs(client, sandbox)
