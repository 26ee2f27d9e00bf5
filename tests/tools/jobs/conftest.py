from decimal import Decimal

import pytest

from boros_mcp.protocol.ids import FIndex
from boros_mcp.protocol.units import DAY
from boros_mcp.sandbox.default_world import Blueprint
from tests.support.trading import grant

BUDGETS = ("order_margin", "order_notional", "daily_margin", "daily_notional", "daily_cost")


@pytest.fixture
async def raised_limits(client, sandbox):
    await grant(client, sandbox, **dict.fromkeys(BUDGETS, 10**7))


class Typical(Blueprint):
    """With the 8.004% margin floor of the worked examples."""

    def spec(self, market_id, start):
        return super().spec(market_id, start).model_copy(update={"i_tick_thresh": 770})


@pytest.fixture
def list_markets(sandbox):
    """Lists ETH markets with whole days left, and 1,000 YU a side one tick from each rate."""

    async def list_markets(*terms):
        await sandbox.advance(DAY - await sandbox.now() % DAY + 60)
        blueprints = [Typical(venue, "ETHUSDT", 2, days, apr) for venue, days, apr in terms]
        market_ids = await sandbox.add_markets(blueprints, quoted=False)
        await sandbox.running.market_makers.join(market_ids)
        for market_id, (*_, apr) in zip(market_ids, terms, strict=True):
            for side in ("long", "short"):
                await sandbox.maker.order(market_id, side, 1000, apr)
        return market_ids

    return list_markets


async def confirm(client, plan):
    outcome = await client.call("confirm_action", {"previewId": plan["previewId"]})
    assert outcome["status"] == "succeeded"
    return outcome


async def funding_index(sandbox, market_id):
    packed = await sandbox.read(sandbox.contracts.market(market_id, "getLatestFIndex"))
    return FIndex.unpack(packed).floating


def near(figure, tolerance):
    return pytest.approx(Decimal(str(figure)), abs=Decimal(str(tolerance)))


async def picture(client, name, arguments):
    _, image = (await client.mcp.call_tool(name, arguments | {"chart": True})).content
    return image
