"""Every kind of refusal names a way forward, and the action passes once that is followed."""

from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

import pytest

from boros_mcp.risk.limits import LIMITS
from boros_mcp.sandbox.owner import complete_link
from tests.support.trading import close, limit, market, tighten


class Case(NamedTuple):
    tool: str
    asked: dict
    hint: str
    # Takes the client, the sandbox and the refusal's details. It may change the arguments.
    follow: Callable
    limits: dict | None = None
    before: Callable | None = None


def changing(**arguments):
    async def follow(client, sandbox, details):
        return arguments

    return follow


def waiting(seconds):
    async def follow(client, sandbox, details):
        await sandbox.advance(seconds)

    return follow


def calling(tool, arguments):
    async def call(client, sandbox, details=None):
        await client.call(tool, arguments)

    return call


async def what_is_left(client, sandbox, details):
    return {"size": details["leftInTokens"].split()[0]}


async def in_proportion(client, sandbox, details):
    needed, left = (Decimal(details[key].strip("$").replace(",", "")) for key in ("needed", "left"))
    return {"size": str(round(20 * left / needed * Decimal("0.98"), 2))}


async def lose(client, sandbox):
    await client.call("place_order", market("39"))
    await sandbox.move_rate(1, "0.07")


async def adding_collateral(client, sandbox, details):
    await sandbox.owner.deposit(2, 100)


async def signing_markets(client, sandbox, details):
    link = await client.call("change_limits", {"markets": details["marketsNeeded"]})
    await complete_link(link["url"])


def order(hint, follow, before=None, asked=None, **limits):
    return Case("place_order", asked or market("20"), hint, follow, limits, before)


def gas(amount):
    return {"amount": amount, "marketId": 1, "mode": "execute"}


OPEN = calling("place_order", market("10"))
CASES = {
    "orderMargin": order("Reduce the size", in_proportion, order_margin=100),
    "orderNotional": order("Reduce the size", what_is_left, asked=market("41")),
    "dailyMargin": order("Reduce the size", in_proportion, OPEN, daily_margin=400),
    "dailyNotional": order("Reduce the size", what_is_left, OPEN, daily_notional=40_000),
    "dailyCost": order("Reduce the size", in_proportion, OPEN, daily_cost=40),
    "rateBand": order(
        "closer to the mark",
        changing(limitApr="0.081"),
        asked=limit("1", "0.11"),
    ),
    "maxSlippage": order(
        "smaller slippage",
        changing(slippage=0.002),
        asked=market(slippage=0.005),
        max_slippage="0.002",
    ),
    "ammMinOutput": Case(
        "add_liquidity",
        {"marketId": 3, "humanCash": "0.2", "minLpOut": "1", "mode": "execute"},
        "Leave the minimum out",
        changing(minLpOut=None),
    ),
    "minHealth": order("add collateral", adding_collateral, min_health=300),
    "gasTopUp": Case("pay_gas", gas(11), "Top up less", changing(amount=9)),
    "dailyGas": Case(
        "pay_gas",
        gas(9),
        "Top up less",
        changing(amount=3),
        {"daily_gas": 12},
        calling("pay_gas", gas(8)),
    ),
    "ordersPerMinute": order("Wait a minute", waiting(60), OPEN, orders_per_minute=1),
    "submissionsPerMinute": order("Wait a minute", waiting(60), OPEN, submissions_per_minute=1),
    "maxExposure": order(
        "close a position", calling("close_position", close()), OPEN, max_exposure=60_000
    ),
    "dailyLoss": order("24 hours old", waiting(24 * 3600), lose, daily_loss=150),
    "markets": order(
        "change_limits with markets", signing_markets, calling("change_limits", {"markets": [2]})
    ),
}


async def refusal(client, sandbox, name):
    case = CASES[name]
    await tighten(client, **case.limits or {})
    if case.before:
        await case.before(client, sandbox)
    error = await client.fail(case.tool, case.asked)
    assert (error["code"], error["details"]["limit"]) == ("LIMIT_EXCEEDED", name)
    return error


def test_every_limit_has_a_case():
    # That one only widens rateBand.
    assert {each.wire_name for each in LIMITS.values()} - CASES.keys() == {"rateBandShare"}


@pytest.mark.parametrize("name", CASES)
async def test_the_way_forward_works(client, sandbox, name):
    case, error = CASES[name], await refusal(client, sandbox, name)
    assert case.hint in error["hint"]

    changes = await case.follow(client, sandbox, error["details"]) or {}

    asked = {key: value for key, value in (case.asked | changes).items() if value is not None}
    assert (await client.call(case.tool, asked))["status"] == "succeeded"


@pytest.mark.parametrize("name", [name for name in CASES if name != "markets"])
async def test_so_does_the_owners_approval(client, sandbox, name):
    error = await refusal(client, sandbox, name)
    assert "confirm_action" in error["hint"]
    sent = len(sandbox.relay.submissions)

    link = await client.call("confirm_action", {"previewId": error["details"]["previewId"]})
    await complete_link(link["url"])

    ended = await client.call("get_action", {"actionId": link["actionId"], "waitSeconds": 30})
    assert (ended["status"], len(sandbox.relay.submissions)) == ("succeeded", sent + 1)


async def test_a_spent_budget_is_not_answered_with_a_smaller_size(client, sandbox):
    await tighten(client, daily_notional=25_000)
    await client.call("place_order", market("10"))

    error = await client.fail("place_order", market("1"))

    assert "Reduce" not in error["hint"] and "wait up to 24 hours" in error["hint"]
    await sandbox.advance(hours=24)
    await client.call("place_order", market("1"))


async def test_a_ladder_too_large_to_replace_passes_once_it_is_cancelled(client):
    ladder = {"marketId": 1, "margin": "0.5 ETH", "levels": 4, "width": 0.002}

    async def quote():
        plan = await client.call("quote_ladder", ladder)
        return await client.call("confirm_action", {"previewId": plan["previewId"]})

    await quote()
    assert "first cancel resting orders" in (await client.call("quote_ladder", ladder))["decision"]

    await client.call("cancel_orders", {"marketId": 1, "cancelAll": True, "mode": "execute"})
    assert (await quote())["status"] == "succeeded"
