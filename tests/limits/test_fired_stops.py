"""What a stop order costs when it fires is taken from the day's budget."""

import pytest

from boros_mcp.protocol.ids import Trade
from boros_mcp.protocol.units import WAD
from tests.support.stops import give_api_key
from tests.support.trading import market, used

STOP = {"marketId": 1, "type": "stop_loss", "stopApr": 0.07}


@pytest.fixture
async def fired(connect, sandbox):
    """The stop fires while no process runs. Gives its fee in dollars, and its fill."""
    await sandbox.owner.order(1, "long", "100")
    client = await connect()
    await give_api_key(sandbox, client)
    await client.call("place_stop_order", STOP)
    await connect.close(client)
    await sandbox.move_rate(1, "0.0699")
    (event,) = await sandbox.events("ConditionalOrderExecuted")
    return event


async def cost_against(sandbox, event, mark):
    filled, state = Trade.unpack(event.args["matched"]), await sandbox.market(1)
    loss = state.value(filled.size, filled.rate - mark)
    assert loss > 0
    return (event.args["takerOtcFee"] + loss) * 2500 / WAD


async def test_it_is_charged_once_for_a_day(fired, connect, sandbox):
    reads = [sandbox.contracts.market(1, "getMarkRateView")]
    _, ((mark,),) = await sandbox.chain.simulate([reads], fired.block)
    cost = pytest.approx(await cost_against(sandbox, fired, mark), abs=0.02)
    first, second = await connect(), await connect()

    assert [await used(each, "dailyCost") for each in (first, second, first)] == [cost] * 3
    await sandbox.advance(hours=23)
    assert await used(first, "dailyCost") == cost
    await sandbox.advance(hours=1.1)
    assert await used(first, "dailyCost") == 0


async def test_the_trigger_stands_for_a_mark_that_the_node_has_dropped(fired, connect, sandbox):
    await sandbox.ctx.rpc.call("anvil_mine", 70, 0)

    cost = await cost_against(sandbox, fired, 7 * WAD // 100)

    assert await used(await connect(), "dailyCost") == pytest.approx(cost, rel=0.02)


async def test_the_next_order_finds_the_budget_spent(fired, connect):
    client = await connect()
    await client.call("change_limits", {"dailyCost": 20, "mode": "execute"})

    error = await client.fail("place_order", market("0.1"))

    assert error["details"]["limit"] == "dailyCost"


async def test_one_that_fired_over_a_day_ago_takes_nothing(fired, connect, sandbox):
    await sandbox.advance(hours=25)

    assert await used(await connect(), "dailyCost") == 0
