"""An account with something of everything, and a working call of every tool on it."""

from boros_mcp.tools.framework.catalog import catalog
from tests.support.stops import give_api_key
from tests.support.trading import limit, market


async def busy_account(sandbox, client) -> dict[str, dict]:
    await give_api_key(sandbox, client)
    placed = await client.call("place_order", market("1"))
    await client.call("place_order", limit())
    await client.call("add_liquidity", {"marketId": 3, "humanCash": 0.2, "mode": "execute"})
    calls = {name: dict(tool.example) for name, tool in catalog().items()}
    await client.call("place_stop_order", calls["place_stop_order"] | {"mode": "execute"})
    now = await sandbox.settle(1)
    calls["get_action"] = {"actionId": placed["actionId"]}
    calls["get_gas_info"] = {}
    calls["get_settlement_summary"] |= {"fromTimestamp": now - 86400, "toTimestamp": now}
    # It only tightens at once, which would leave the tools after it nothing to do.
    calls["change_limits"] = calls.pop("change_limits")
    return calls
