"""A matured market keeps one of an account's ten slots until it is left."""

import pytest

from boros_mcp.sandbox.default_world import WETH, Blueprint
from tests.support.trading import entry, market

ASKS = {"side": "short", "sizes": ["1"], "limitTicks": [800], "timeInForce": "GTC"}
WAYS_IN = {
    "single": ("place_order", market()),
    "batch": ("place_orders", {"entries": [entry(), entry(market_id=3)]}),
    "bulk": ("place_orders", {"entries": [{"bulks": [{"marketId": 1, "orders": ASKS}]}]}),
    "enter": ("enter_exit_markets", {"action": "enter", "marketIds": [1]}),
}


@pytest.mark.parametrize("way", WAYS_IN)
async def test_an_eleventh_market_takes_the_place_of_matured_ones(client, sandbox, way):
    terms = [Blueprint("Gate", f"ETH{n}", WETH, 2 if n < 2 else 60, "0.08") for n in range(10)]
    ids = await sandbox.add_markets(terms[:1]) + await sandbox.add_markets(terms[1:], quoted=False)
    await sandbox.owner.order(ids[0], "long", "1")
    await sandbox.owner.send(*map(sandbox.owner.enter_call, ids[1:]))
    tool, arguments = WAYS_IN[way]
    assert (await client.fail(tool, arguments))["code"] == "TOO_MANY_MARKETS"
    await sandbox.advance(days=3)

    data = await client.call(tool, arguments)

    assert data.get("steps", [data])[0]["leftMaturedMarkets"] == ids[:2]
    assert (await sandbox.account()).positions.keys() - {3} == {1, *ids[2:]}
