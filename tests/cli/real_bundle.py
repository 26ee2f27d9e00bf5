"""The bundle, from its build to a paper trade: `pytest tests/cli/real_bundle.py`.

A plain `pytest` leaves this file out, because it installs every dependency afresh with uv.
"""

import asyncio
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from mcp import Client, StdioServerParameters

from boros_mcp.sandbox.npm import npm_package
from boros_mcp.sandbox.owner import complete_link
from boros_mcp.settings import Settings
from bundle.__main__ import PACKER, build
from tests.support.client import ToolClient

# Claude Desktop turns a manifest and the user's choices into a command with this function.
LAUNCH = """
const [library, extensionPath, choices] = process.argv.slice(1);
const { getMcpConfigForManifest } = await import(library);
const manifest = JSON.parse(fs.readFileSync(`${extensionPath}/manifest.json`));
const options = { manifest, extensionPath, systemDirs: {}, userConfig: JSON.parse(choices) };
console.log(JSON.stringify(await getMcpConfigForManifest(options)));
"""


def launch(folder, **choices):
    library = npm_package(PACKER) / "dist/index.js"
    command = ["node", "--input-type=module", "-e", LAUNCH, library, folder, json.dumps(choices)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


async def test_the_bundle_installs_itself_and_starts_with_paper_money(tmp_path):
    folder = tmp_path / "Claude Extensions"
    zipfile.ZipFile(await asyncio.to_thread(build, tmp_path)).extractall(folder)
    paper, real = launch(folder), Settings.load(launch(folder, paper_trading=False)["env"])
    assert not real.sandbox and real.rpc_url == Settings().rpc_url
    # The empty default would select the public RPC.
    env = os.environ | paper["env"] | {"ARBITRUM_RPC": os.environ["ARBITRUM_RPC"]}
    env.pop("PYTHONPATH", None)
    uv = str(Path(sys.executable).with_name(paper["command"]))

    async with Client(StdioServerParameters(command=uv, args=paper["args"], env=env)) as mcp:
        client = ToolClient(mcp)
        deposit = {"tokenId": 2, "humanAmount": 2, "mode": "execute"}
        for tool, arguments in (("setup_agent", {}), ("deposit", deposit)):
            link = await client.call(tool, arguments)
            await complete_link(link["url"])
            await client.call("get_action", {"actionId": link["actionId"], "waitSeconds": 30})
        await client.call("pay_gas", {"amount": 2, "marketId": 1})
        order = {"marketId": 1, "side": "long", "size": "0.5", "orderType": "market"}
        outcome = await client.call("place_order", order | {"mode": "execute"})

    assert outcome["positionAfter"] == "0.5"
