"""Takes wallet actions to their end as an assistant and the owner would."""

from boros_mcp.protocol.abi import TOKEN, Call, Entry
from boros_mcp.sandbox.owner import complete_link

WBTC, WETH, USDT = 1, 2, 3
DEPOSIT = {"tokenId": WETH, "humanAmount": "1.5", "mode": "execute"}
ORDER = {"marketId": 1, "side": "long", "size": "1", "orderType": "market", "mode": "execute"}
RESTING = ORDER | {"orderType": "limit", "limitApr": 0.07, "size": "5"}


async def outcome(client, started: dict, wait: float = 20) -> dict:
    """The envelope of get_action, once the action has ended."""
    arguments = {"actionId": started["actionId"], "waitSeconds": wait}
    return await client.envelope("get_action", arguments)


async def succeeded(client, started: dict) -> dict:
    ended = await outcome(client, started)
    assert ended["ok"] and ended["data"]["status"] == "succeeded", ended
    return ended["data"]


async def done(client, tool: str, arguments: dict | None = None, form: dict | None = None) -> dict:
    started = await client.call(tool, arguments)
    assert started["status"] == "waiting_for_wallet"
    await complete_link(started["url"], form)
    return await succeeded(client, started)


async def opened(client, browser, wallet, tool: str, arguments: dict | None = None):
    """The tool's reply, and its page with the wallet connected."""
    started = await client.call(tool, arguments)
    tab = await browser.open(started["url"], wallet)
    await tab.connect(wallet.name)
    return started, tab


async def limit(client, name: str) -> str:
    rows = (await client.call("get_limits"))["items"]
    return next(row["value"] for row in rows if row["limit"] == name)


async def let_time_pass(client, seconds: float) -> None:
    """Ages the open links by the wall clock alone, as a laptop's sleep does."""
    for link in (await client.backend.app()).wallet._records:
        link.opened = link.opened._replace(wall=link.opened.wall - seconds)


async def give(sandbox, token_id: int, address: str, amount: int) -> None:
    """From the owner's wallet."""
    token, inputs = sandbox.world.tokens[token_id], [{"type": "address"}, {"type": "uint256"}]
    transfer = Entry({"type": "function", "name": "transfer", "inputs": inputs})
    data = transfer.encode(address, amount * 10**token.decimals)
    await sandbox.owner.send(Call(token.address, transfer, data))


async def allow(sandbox, amount=10**20):
    token = sandbox.world.tokens[WETH].address
    await sandbox.owner.send(TOKEN.call(token, "approve", sandbox.network.router, amount))
