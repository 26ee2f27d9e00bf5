"""What a close may cost: the rest of dailyCost, and beyond it a fee and a small allowance."""

from decimal import Decimal

import pytest

from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.owner import complete_link
from tests.support.harness import exact
from tests.support.trading import close, entry, last_request, market, preview_id, tighten, used
from tests.wallet.helpers import done, succeeded

ETH_USD = 2500


async def thin_book(sandbox, size=200, near=0, far="0.069"):
    """The owner is long, and all but `near` of the bids lie far below the mark of 8%."""
    await sandbox.maker.cancel_all(1)
    await sandbox.maker.order(1, "short", size, "0.0801")
    await sandbox.owner.order(1, "long", size)
    await sandbox.advance(600)
    await sandbox.maker.order(1, "long", 400, far)
    if near:
        await sandbox.maker.order(1, "long", near, "0.079")


async def equity_usd(sandbox):
    return exact((await sandbox.account()).equity) * ETH_USD


async def allowance_usd(sandbox, size):
    """The taker fee of 0.05 points and the allowance of 0.3, until maturity."""
    return exact((await sandbox.market(1)).value(size * WAD, 35 * WAD // 10_000)) * ETH_USD


ORDERS = {"side": "short", "timeInForce": "FOK", "sizes": [200], "limitTicks": [667]}
BULK = {"marketId": 1, "orders": ORDERS}
DEAR_CLOSES = {
    "market": ("close_position", close(slippage=0.04)),
    "limit": ("close_position", close(closeType="limit", limitApr=0.0689)),
    "order": ("place_order", market("200", "short", slippage=0.02)),
    "batch": ("place_orders", {"entries": [entry("100", "short", rate=0.0689)] * 2}),
    "bulk": ("place_orders", {"entries": [{"kind": "bulk", "bulks": [BULK]}]}),
}


@pytest.mark.fault("L6")
@pytest.mark.parametrize("kind", DEAR_CLOSES)
async def test_a_close_into_a_thin_book_is_held_to_the_daily_cost(client, sandbox, kind):
    await thin_book(sandbox, far="0.0692")

    error = await client.fail(*DEAR_CLOSES[kind])

    assert (error["code"], error["details"]["limit"]) == ("LIMIT_EXCEEDED", "dailyCost")
    assert (await sandbox.position(1), sandbox.relay.submissions) == (200, [])


@pytest.mark.fault("L6")
async def test_splitting_a_close_does_not_multiply_its_allowance(client, sandbox):
    await thin_book(sandbox)
    before = await equity_usd(sandbox)

    for piece in range(10):
        await client.envelope(
            "close_position", close(size="20", slippage=0.04, clientOrderId=f"piece-{piece}")
        )

    closed = 200 - int(await sandbox.position(1))
    assert 0 < closed < 200
    assert before - await equity_usd(sandbox) <= 500 + await allowance_usd(sandbox, closed)


async def test_resting_closes_share_what_is_left(client, sandbox):
    await thin_book(sandbox)
    await tighten(client, daily_cost=60)
    resting = close(closeType="limit", limitApr=0.075, size="40")

    await client.call("close_position", resting | {"clientOrderId": "first"})
    error = await client.fail("close_position", resting | {"clientOrderId": "second"})

    assert error["details"]["limit"] == "dailyCost"


async def test_the_signed_rate_is_held_when_the_book_is_pulled_on_the_way(client, sandbox):
    await thin_book(sandbox, near=200)
    before = await equity_usd(sandbox)

    async def pull():
        await sandbox.maker.cancel_all(1)
        await sandbox.maker.order(1, "long", 400, "0.069")

    sandbox.relay.before_next_broadcast(pull)
    reply = await client.envelope("close_position", close(slippage=0.03))

    assert (reply["ok"], await sandbox.position(1)) == (False, 200)
    assert await equity_usd(sandbox) == before
    assert 0.072 < last_request(sandbox, 0)["desiredMatchRate"] / WAD < 0.073


@pytest.mark.parametrize(
    ("market_id", "side", "size"),
    [(1, "long", 160), (2, "short", 1), (3, "short", 40), (7, "long", 10**5), (9, "long", 40)],
)
async def test_an_ordinary_close_needs_no_budget(client, sandbox, market_id, side, size):
    await sandbox.owner.order(market_id, side, size)
    await tighten(client, daily_cost=0, max_slippage=0)

    await client.call("close_position", close(side, market_id))

    assert await sandbox.position(market_id) == 0


async def test_each_way_that_the_refusal_names_works(client, sandbox):
    await thin_book(sandbox, near=30)
    await tighten(client, daily_cost=0)

    unfilled = await client.fail("close_position", close())
    assert "widen slippage" not in unfilled["hint"] and "owner" in unfilled["hint"]
    refused = await client.fail("close_position", close(slippage=0.02))
    rate = Decimal(refused["message"].split("At ")[1].split("%")[0]) / 100

    await client.call("close_position", close(size="10"))
    await client.call("close_position", close(timeInForce="IOC", limitApr=str(rate)))
    assert await sandbox.position(1) == 170
    await client.call("close_position", close(closeType="limit", limitApr=str(rate), size="20"))
    assert len(await sandbox.open_orders(1)) == 1

    refused = await client.fail("close_position", close(slippage=0.02, size="100"))
    link = await client.call("confirm_action", {"previewId": refused["details"]["previewId"]})
    await complete_link(link["url"])
    await succeeded(client, link)
    assert await sandbox.position(1) == 70

    await sandbox.maker.order(1, "long", 70, "0.076")
    await done(client, "emergency_exit", {"mode": "execute"})
    assert await sandbox.position(1) == 0


async def test_a_removal_signs_no_worse_a_rate_than_it_is_charged_for(client, sandbox):
    await client.call("add_liquidity", {"marketId": 3, "humanCash": 1, "mode": "execute"})
    deposit = last_request(sandbox, 1)
    await tighten(client, daily_cost=0)
    spent, mark = await used(client, "dailyCost"), (await sandbox.market(3)).mark

    removal = await preview_id(client, "remove_liquidity", {"marketId": 3, "all": True})
    await client.call("confirm_action", removal)

    for request in (deposit, last_request(sandbox, 0)):
        assert abs(request["desiredSwapRate"] - mark) <= 33 * WAD // 10_000
    assert await used(client, "dailyCost") > spent
