import json

from boros_mcp.protocol.guard import Guard, GuardStatus
from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.network import Network
from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.default_world import MARKETS, WETH
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.http import Http
from boros_mcp.venue.rpc import Rpc
from tests.sandbox.test_command import foreground
from tests.support.client import run_cli


async def test_a_guarded_sandbox_has_a_funded_safe_whose_key_is_stored(tmp_path):
    async with foreground(tmp_path, "--ready", "--guarded") as up:
        agent = (await run_cli(up["env"], "agent-status", "--json")).json["data"]
        network, http = Network(**json.loads(up["env"]["BOROS_DEPLOYMENT"])), Http()
        chain = Chain(Rpc(http, up["env"]["ARBITRUM_RPC"]), network)
        acc = MarketAcc.of(agent["rootAddress"].lower(), WETH)
        (read,) = await chain.read(Guard(agent["moduleAddress"]).status())
        account = (await chain.snapshot(accs=[acc])).accounts[acc]
        await http.close()

    status = GuardStatus.from_read(read)
    assert (status.key, status.enabled) == (agent["agentAddress"].lower(), True)
    assert (status.markets.keys(), account.cash) == (MARKETS.keys(), 20 * WAD)


async def test_guarded_alone_is_refused():
    run = await run_cli({}, "sandbox", "--json", "--guarded")

    assert run.json["error"]["message"] == "--guarded: it goes with --ready."
