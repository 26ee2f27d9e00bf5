"""Things that happen to an account."""

from decimal import Decimal

from boros_mcp.sandbox.default_world import WETH
from tests.support.harness import exact
from tests.support.stops import give_api_key
from tests.support.trading import limit, market


async def rest_best_bid(client, sandbox, size, market_id=1):
    state = await sandbox.market(market_id)
    apr = exact(state.bids[0].rate + state.asks[0].rate) / 2
    return await client.call("place_order", limit(size, f"{apr:.6f}", market_id=market_id))


async def protected_long(client, sandbox, size="10"):
    await client.call("place_order", market(size))
    await give_api_key(sandbox, client)
    return await client.call(
        "place_stop_order", {"marketId": 1, "type": "stop_loss", "stopApr": 0.07}
    )


async def leave_no_spare_margin(sandbox):
    spare = (await sandbox.account()).free_margin * 9999 // 10_000
    await sandbox.owner.send(sandbox.contracts.router("requestVaultWithdrawal", WETH, spare))


async def liquidate_the_long(sandbox):
    sandbox.running.automatic = True
    apr = exact((await sandbox.account()).position(1).liquidation_rate) - Decimal("0.001")
    await sandbox.move_rate(1, apr)
    sandbox.running.automatic = False


async def logged(client, *kinds):
    """The oldest first."""
    items = (await client.call("get_events", {"limit": 50}))["items"]
    return [row for row in reversed(items) if not kinds or row["kind"] in kinds]
