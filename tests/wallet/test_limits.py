"""change_limits, and the owner's approval of one action."""

import pytest

from boros_mcp.protocol.errors import BorosError
from boros_mcp.sandbox.owner import complete_link, visit
from boros_mcp.wallet import link
from tests.wallet.helpers import ORDER, USDT, done, let_time_pass, limit, outcome, succeeded


async def test_tightening_is_immediate_and_loosening_waits_for_the_owner(client):
    started = await client.call("change_limits", {"orderNotional": "$5k", "dailyCost": 900})

    assert (started["tightened"], started["loosened"]) == (
        {"orderNotional": "5000"},
        {"dailyCost": "900"},
    )
    assert (await limit(client, "orderNotional"), await limit(client, "dailyCost")) == (
        "5000",
        "500",
    )
    await complete_link(started["url"], {"orderNotional": "999999"})
    assert (await limit(client, "orderNotional"), await limit(client, "dailyCost")) == (
        "5000",
        "900",
    )


async def test_a_higher_minimum_is_the_tighter_one(client):
    assert (await client.call("change_limits", {"minHealth": 2}))["status"] == "succeeded"
    assert (await client.call("change_limits", {"minHealth": 1.5}))[
        "status"
    ] == "waiting_for_wallet"


async def test_a_preview_changes_nothing_until_it_is_confirmed(client):
    preview = await client.call("change_limits", {"maxSlippage": "1%", "mode": "simulate"})
    assert not preview["needsOwnerSignature"] and await limit(client, "maxSlippage") == "0.02"

    await client.call("confirm_action", {"previewId": preview["previewId"]})

    assert await limit(client, "maxSlippage") == "0.01"


@pytest.mark.parametrize(
    "figures", [{"dailyCost": -1}, {"ammMinOutput": 0}, {"ordersPerMinute": 1.5}, {"rateBand": 2}]
)
async def test_a_figure_that_makes_no_sense_is_refused(client, figures):
    error = await client.fail("change_limits", figures)

    assert error["code"] == "INVALID_PARAMS" and error["details"]["field"] in figures


async def test_a_signature_does_not_undo_a_later_tightening(client):
    started = await client.call("change_limits", {"dailyCost": 900})
    async with visit(started["url"]) as page:
        signature = await page.ask_wallet(await page.next())
        await client.call("change_limits", {"orderNotional": 0})
        with pytest.raises(BorosError, match="changed since this page showed"):
            await page.answer(signature)
        assert await limit(client, "dailyCost") == "500"
        await page.complete()

    assert await limit(client, "dailyCost") == "900"
    assert await limit(client, "orderNotional") == "0"


@pytest.mark.fault("F18")
async def test_signing_again_ends_reduce_only(client, sandbox):
    next(sandbox.home.rglob("limits.json")).write_text("{}")
    assert (await client.call("agent_status"))["nextTool"] == "change_limits"

    await done(client, "change_limits")

    await client.call("place_order", ORDER)


@pytest.fixture
async def beyond(client):
    await client.call("change_limits", {"orderNotional": 100})
    return {
        "previewId": (await client.call("place_order", ORDER | {"mode": "simulate"}))["previewId"]
    }


async def test_an_approval_runs_one_action_and_loosens_nothing(client, sandbox, beyond):
    started = await client.call("confirm_action", beyond)
    assert (await client.call("confirm_action", beyond))["url"] == started["url"]

    await complete_link(started["url"])

    trade = await client.call(
        "get_action", {"actionId": (await succeeded(client, started))["tradeActionId"]}
    )
    assert trade["filledSize"] == "1" and await sandbox.position(1) == 1
    assert (await client.fail("place_order", ORDER | {"size": "2"}))["code"] == "LIMIT_EXCEEDED"


@pytest.mark.fault("F15")
async def test_a_signature_that_comes_after_the_link_has_expired_is_not_used(
    client, sandbox, beyond
):
    started = await client.call("confirm_action", beyond)
    async with visit(started["url"]) as page:
        signature = await page.ask_wallet(await page.next())
        await let_time_pass(client, link.LIFETIME_SECONDS)
        await page.answer(signature)

    assert (await outcome(client, started))["error"]["code"] == "LINK_EXPIRED"
    assert await sandbox.position(1) == 0


@pytest.mark.fault("F20")
async def test_an_approved_action_that_can_no_longer_fill_is_a_failure(client, sandbox, beyond):
    started = await client.call("confirm_action", beyond)
    await sandbox.maker.cancel_all(1)

    await complete_link(started["url"])

    assert (await outcome(client, started))["data"]["status"] == "failed"
    assert await sandbox.position(1) == 0


async def test_the_owner_can_approve_a_top_up_beyond_the_limits(client, sandbox):
    top_up = {"marketId": 5, "amount": 15, "mode": "simulate"}
    preview = await client.call("pay_gas", top_up)

    await done(client, "confirm_action", {"previewId": preview["previewId"]})

    assert await sandbox.cash(USDT) == 50_000 - 15
