"""Has commit 6ce1679 write profile.tar.xz, through the interfaces that its users have.

The archive stands for what users have stored, so never write it again to make a test pass.
The imports below are that commit's. Run this from a checkout of it, with Debian's faketime:

    PYTHONPATH=. faketime --exclude-monotonic '2090-01-02 01:00 UTC' python PATH/write_profile.py

A paper account catches up with the wall clock, but never goes back. So one from 2090 opens as it
was left on any earlier day, with its markets live and its agent, API key and tokens unexpired.
"""

import asyncio
import json
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import aiohttp
from aiohttp import web
from filelock import AsyncFileLock

from boros_mcp.sandbox.actors import OWNER, private_key
from boros_mcp.sandbox.loopback import serve
from boros_mcp.sandbox.owner import complete_link
from tests.server.http.connector import Connector
from tests.server.http.served import Served
from tests.support.client import over_stdio, run_cli, spawn
from tests.support.guard import NOWHERE

ARCHIVE = Path(__file__).with_name("profile.tar.xz")
SIGNED = {"orderNotional": 300_000, "orderMargin": 8000, "dailyMargin": 30_000, "dailyCost": 900}
TIGHTENED = {"orderNotional": 200_000, "maxSlippage": 0.01}
LONG = {"marketId": 1, "side": "long", "orderType": "market"}
QUOTE = {"marketId": 4, "side": "long", "size": "1", "timeInForce": "ALO", "rate": 0.06}
BULK = {"side": "short", "sizes": ["1", "2"], "limitTicks": [760, 770], "timeInForce": "ALO"}
# By clientOrderId.
REQUESTS = {
    "gas": ("pay_gas", {"amount": 5, "marketId": 1}),
    "order": ("place_order", LONG | {"size": "10"}),
    "dollars": ("place_order", LONG | {"marketId": 3, "side": "short", "size": "$5k"}),
    "resting": ("place_order", LONG | {"size": "3", "orderType": "limit", "limitApr": 0.07}),
    "close": ("close_position", {"marketId": 1, "side": "long", "size": "2"}),
    "batch": ("place_orders", {"entries": [QUOTE, QUOTE | {"rate": 0.059}]}),
    "bulk": (
        "place_orders",
        {"entries": [{"kind": "bulk", "cross": True, "bulks": [{"marketId": 4, "orders": BULK}]}]},
    ),
    "transfer": (
        "cash_transfer",
        {"marketId": 6, "direction": "cross_to_isolated", "humanAmount": 500},
    ),
    "isolated": ("place_order", LONG | {"marketId": 6, "size": "2000", "marginMode": "isolated"}),
    "add": ("add_liquidity", {"marketId": 3, "humanCash": 0.2}),
    "remove": ("remove_liquidity", {"marketId": 3, "humanLp": 0.05}),
}
INTERRUPTED = LONG | {"size": "1.5", "clientOrderId": "interrupted", "mode": "execute"}


async def signed(client, tool, arguments):
    started = await client.call(tool, arguments | {"mode": "execute"})
    await complete_link(started["url"])
    ended = await client.call("get_action", {"actionId": started["actionId"], "waitSeconds": 30})
    assert ended["status"] == "succeeded", ended
    return ended


async def trade(client, env):
    await signed(client, "setup_agent", {})
    deposit = await signed(client, "deposit", {"tokenId": 2, "humanAmount": 20})
    await signed(client, "deposit", {"tokenId": 3, "humanAmount": 5000})
    await signed(client, "change_limits", SIGNED)
    await client.call("change_limits", TIGHTENED)
    actions = {}
    for name, (tool, given) in REQUESTS.items():
        arguments = given | {"clientOrderId": name, "mode": "execute"}
        outcome = await client.call(tool, arguments)
        assert outcome["status"] == "succeeded", outcome
        actions[name] = {"tool": tool, "arguments": arguments, "outcome": outcome}
    loss = {"marketId": 1, "type": "stop_loss", "stopApr": 0.06}
    stop = await signed(client, "place_stop_order", loss)
    # Funding is paid, and nothing but its id marks a request as a repeat any longer.
    assert (await run_cli(env, "sandbox", "advance", "8h")).code == 0
    return {
        "actions": actions,
        "deposit": deposit,
        "stop": stop,
        "preview": await client.call("place_order", LONG | {"marketId": 3, "size": "0.5"}),
        "limits": await client.call("get_limits"),
        "positions": await client.call("get_positions"),
        "orders": await client.call("get_orders"),
        "history": await client.call("get_action"),
    }


async def sign_in(env, log):
    served = await Served.start(env, ["--owner", OWNER], log)
    try:
        await served.until_listening()
        connector = Connector(served, private_key(OWNER))
        await connector.register()
        tokens = await connector.sign_in()
    finally:
        await served.stop()
    return {"origin": served.origin, "owner": OWNER, "clientId": connector.client_id} | tokens


async def interrupt_an_order(session, env):
    """Kills the command once the relay has sent its order, and before it hears of that."""
    api = env["BOROS_API_URL"]

    async def forward(request):
        body, headers = await request.read(), {"Content-Type": "application/json"}
        url = api + request.raw_path
        async with session.request(request.method, url, data=body, headers=headers) as reply:
            answer = await reply.json()
        if request.path.endswith("/bulk-calls"):
            command.kill()
        return web.json_response(answer, status=reply.status)

    async with serve([web.route("*", "/{path:.*}", forward)]) as proxy:
        command = await spawn(
            env | {"BOROS_API_URL": proxy},
            *("place-order", "--market-id=1", "--side=long", "--order-type=market", "--size=1.5"),
            *("--client-order-id=interrupted", "--yes"),
        )
        said = await command.communicate()
    assert command.returncode < 0, said
    (journal,) = Path(env["BOROS_HOME"]).rglob("journal.db")
    with closing(sqlite3.connect(journal)) as db:
        (record,) = db.execute("SELECT record FROM actions ORDER BY number DESC").fetchone()
    action = json.loads(record)
    assert {call["status"] for call in action["calls"]} == {"unknown"}
    return {"actionId": action["id"], "arguments": INTERRUPTED}


def without_traces(member):
    if member.name.endswith((".log", ".lock")):
        return None
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


async def main(scratch):
    home = scratch / "home"
    env = dict.fromkeys(("ARBITRUM_RPC", "BOROS_API_URL", "BOROS_ARCHIVE_URL"), NOWHERE) | {
        "BOROS_HOME": str(home),
        "BOROS_NO_BROWSER": "1",
        "BOROS_CU_PER_MINUTE": "100000",
        "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
    }
    paper = env | {"BOROS_SANDBOX": "1"}
    async with aiohttp.ClientSession() as session:
        async with over_stdio(paper, log=scratch / "stdio.log") as client:
            await client.call("get_markets")
            # This keeps the sandbox up once the server, which would settle the order, has gone.
            stay = await session.ws_connect((home / "sandbox/host.url").read_text() + "/stay")
            direct = env | await stay.receive_json()
            oauth = await sign_in(paper, scratch / "http.log")
            seen = await trade(client, paper)
        seen |= {"oauth": oauth, "unknown": await interrupt_an_order(session, direct)}
        await stay.close()
    (scratch / "seen.json").write_text(json.dumps(seen, indent=1))
    async with AsyncFileLock(home / "sandbox/host.lock"):
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            for name in ("home", "seen.json"):
                archive.add(scratch / name, name, filter=without_traces)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
