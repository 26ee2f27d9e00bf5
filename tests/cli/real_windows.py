"""Windows's Python under Wine, against a sandbox on Linux: `pytest tests/cli/real_windows.py`.

A plain `pytest` leaves this file out. It needs micromamba, and Debian's wine, wine64 and
gcc-mingw-w64-x86-64-win32.
"""

import asyncio
import json
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from boros_mcp.sandbox.owner import complete_link
from tests.support import wine
from tests.support.client import ToolClient
from tests.support.rules import until
from tests.support.stops import stops_at_boros

pytestmark = [pytest.mark.newcomer, pytest.mark.timeout(900)]
LONG = {"marketId": 1, "side": "long"}


@pytest.fixture(scope="session")
def python():
    return wine.install(wine.ROOT / ".cache/windows")


@pytest.fixture
def env(python, sandbox, tmp_path):
    """With no home and no password, so that the key goes to Windows's own places."""
    given = {k: v for k, v in sandbox.env.items() if k not in ("BOROS_HOME", "BOROS_KEY_PASSWORD")}
    env = wine.variables(tmp_path / "windows", python) | given
    yield env
    subprocess.run(["wineserver", "--kill"], env=env)


@pytest.fixture
def log(tmp_path):
    """Wine's Python takes a pipe as a stream, but not a file."""
    with (tmp_path / "stderr.log").open("w") as file:
        copier = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file)
        yield copier.stdin
        copier.kill()


async def signed(client, tool, arguments=None):
    link = await client.call(tool, arguments)
    await complete_link(link["url"])
    outcome = await client.call("get_action", {"actionId": link["actionId"], "waitSeconds": 30})
    assert outcome["status"] == "succeeded"


async def test_the_main_job_with_the_credential_store_and_a_runner(python, env, log, sandbox):
    program = [str(python), "-m", "boros_mcp"]
    server = StdioServerParameters(command="wine", args=program, env=env)
    async with Client(stdio_client(server, log)) as mcp:
        client = ToolClient(mcp)
        await signed(client, "setup_agent")
        await signed(client, "deposit", {"tokenId": 2, "humanAmount": 2, "mode": "execute"})
        await client.call("pay_gas", {"amount": 5, "marketId": 1})
        bid = {"size": "5", "orderType": "limit", "limitApr": "7%", "stopLossApr": "5%"}
        await client.call("place_order", LONG | bid | {"mode": "execute"})
    (key,) = Path(env["WINEPREFIX"]).glob("drive_c/users/*/.boros-mcp/*/profiles/*/agent.key")
    assert json.loads(key.read_text()).get("password") is None

    # Another process has to find the key's secret in the credential store.
    streams = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
    await asyncio.create_subprocess_exec("wine", *program, "run", env=env, **streams)
    await sandbox.move_rate(1, "0.069")

    async def has_a_stop():
        return stops_at_boros(sandbox)

    await until(has_a_stop, 120)
    async with Client(stdio_client(server, log)) as mcp:
        client = ToolClient(mcp)
        assert await sandbox.position(1) == Decimal(5)
        await client.call("close_position", LONG | {"mode": "execute"})
        await signed(client, "withdraw", {"tokenId": 2, "humanAmount": 1})
        await signed(client, "revoke_agent")
    assert await sandbox.position(1) == 0 and not key.exists()
