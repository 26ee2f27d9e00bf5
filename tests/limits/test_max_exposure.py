"""The limit on all that is held, whoever opened it."""

import pytest

from boros_mcp.protocol.ids import MarketAcc, Side
from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.default_world import USDT
from boros_mcp.venue.holdings import HoldingsReader
from tests.support.trading import close, impatient, limit, market, tighten

pytestmark = pytest.mark.usefixtures(impatient.__name__)
DEPOSIT = {"marketId": 7, "humanCash": 500, "mode": "execute"}


async def room(client):
    """The dollars that maxExposure leaves, as a refusal states them."""
    preview = await client.call("place_order", limit("39", mode="simulate"))
    (breach,) = preview["breaches"]
    assert breach["limit"] == "maxExposure"
    return float(breach["left"].strip("$").replace(",", ""))


async def owners_deposit(sandbox):
    """From the main account, where Boros's own app would use sub-account 255."""
    side = Side.of((await pool(sandbox)).position(7).size)
    request = (True, 70, True, 500 * WAD, 1, side, side.sign * WAD)
    await sandbox.owner.send(sandbox.contracts.router("addLiquiditySingleCashToAmm", request))


async def pool(sandbox):
    acc = MarketAcc(await sandbox.read(sandbox.contracts.router("ammIdToAcc", 70)))
    return (await sandbox.chain.snapshot(accs=[acc])).accounts[acc]


async def test_it_sums_the_far_end_of_every_account_and_market(client, sandbox):
    await tighten(client, max_exposure=50_000)
    assert await room(client) == 50_000

    await sandbox.owner.order(4, "long", "2")
    await sandbox.owner.order(4, "long", "1", "0.06")
    await sandbox.owner.order(4, "short", "4", "0.08")
    await sandbox.owner.deposit(USDT, 500, 6)
    await sandbox.owner.order(6, "short", "12000", "0.15")

    assert await room(client) == 50_000 - 7500 - 12_000
    rows = (await client.call("get_limits"))["items"]
    assert [float(row["used"]) for row in rows if row["limit"] == "maxExposure"] == [19_500]
    await sandbox.advance(days=29)
    assert await room(client) == 50_000 - 12_000


async def test_beyond_it_only_what_raises_it_is_refused(client, sandbox):
    await sandbox.owner.order(1, "long", "10")
    await tighten(client, max_exposure=20_000)

    error = await client.fail("place_order", market("1"))
    await client.call("place_order", limit("12", "0.09", "short"))
    await client.call("cancel_orders", {"marketId": 1, "cancelAll": True})
    await client.call("close_position", close(size="3"))
    await client.call("place_order", market("1"))

    assert error["details"]["limit"] == "maxExposure"
    assert await sandbox.position(1) == 8


@pytest.mark.parametrize("by_owner", [False, True])
async def test_a_share_of_an_amm_counts(client, sandbox, by_owner):
    await tighten(client, max_exposure=50_000)
    reader = HoldingsReader(sandbox.chain)
    before, size = await reader.read(sandbox.owner.address), (await pool(sandbox)).position(7).size
    assert await room(client) == 50_000

    await (owners_deposit(sandbox) if by_owner else client.call("add_liquidity", DEPOSIT))

    after = await reader.read(sandbox.owner.address)
    share = ((await pool(sandbox)).position(7).size - size) / WAD
    assert after.amms[7].size / WAD == pytest.approx(share, rel=0.1)
    assert await room(client) == pytest.approx(50_000 - abs(after.amms[7].size) / WAD, abs=1)
    assert 0 < before.value[USDT] - after.value[USDT] < 10 * WAD


async def test_a_deposit_into_an_amm_is_refused_beyond_it(client):
    await tighten(client, max_exposure=100)

    assert (await client.fail("add_liquidity", DEPOSIT))["details"]["limit"] == "maxExposure"


@pytest.mark.parametrize("lands", [False, True])
async def test_an_order_that_failed_counts_until_it_is_fenced(client, sandbox, lands):
    await tighten(client, max_exposure=10_000)
    await client.call("place_order", market("0.4"))
    sandbox.relay.fail_next(400)
    await client.fail("place_order", market("3"))
    failed = len(sandbox.relay.submissions) - 1
    if lands:
        sandbox.relay.before_next_broadcast(lambda: sandbox.relay.replay(failed))

    second = await client.envelope("place_order", market("5000", market_id=5))

    assert second["ok"] is not lands
    assert await sandbox.position(1) * 2500 + await sandbox.position(5) == (8500 if lands else 6000)


async def test_outlying_holdings_cost_no_round_trip(connect, sandbox, proxy):
    proxy.delay = 0.05
    await sandbox.owner.deposit(USDT, 500, 6)
    await sandbox.owner.order(6, "long", "1000")
    await owners_deposit(sandbox)
    await (await connect()).call("place_order", market("1"))
    client, trips = await connect(**proxy.env), []

    for size in ("2", "3"):
        proxy.reset()
        await client.call("place_order", market(size))
        trips.append(proxy.round_trips_before_relay)

    assert (trips, len(proxy.trips), proxy.compute_units) == ([2, 1], 3, 5)
