"""The program as a child process: its streams, its settings and its end."""

import asyncio
import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from boros_mcp.settings import Settings
from tests.support.client import run_cli, spawn
from tests.support.guard import NOWHERE

DEPOSIT = {"tokenId": 2, "humanAmount": 1, "mode": "execute"}
SWITCHES = {name: f.alias for name, f in Settings.model_fields.items() if f.annotation is bool}

# Python imports this at start-up. It makes a library print, within a handler, in every way it can.
NOISE = """
import os, subprocess, sys

def noise():
    print("noise from print")
    sys.__stdout__.write("noise from a buffer\\n")
    os.write(1, b"noise from C\\n")
    subprocess.run(["/bin/echo", "noise from a child"])

if "boros_mcp" in sys.orig_argv:
    import aiohttp
    request = aiohttp.ClientSession._request

    def noisy_request(*args, **options):
        noise()
        return request(*args, **options)

    aiohttp.ClientSession._request = noisy_request
"""


class RawClient:
    """Speaks JSON-RPC by hand, because the SDK's client would skip a line that is not."""

    def __init__(self, process):
        self.process, self.last_id = process, 0
        self.log = asyncio.create_task(process.stderr.read())

    @classmethod
    async def start(cls, env, *options):
        client = cls(await spawn(env, *options))
        me = {"name": "test", "version": "1"}
        await client.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=me)
        client.send(method="notifications/initialized")
        return client

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def ask(self, method, **params):
        self.last_id += 1
        self.send(id=self.last_id, method=method, params=params)
        while (message := json.loads(await self.process.stdout.readline())).get("id") is None:
            assert message["jsonrpc"] == "2.0"
        return message["result"]

    async def call(self, name, **arguments):
        return (await self.ask("tools/call", name=name, arguments=arguments))["structuredContent"]

    async def leave(self):
        """What is left on stdout once the server has ended by itself."""
        self.process.stdin.close()
        rest = await self.process.stdout.read()
        assert await self.process.wait() == 0
        return rest


@pytest.fixture
def noisy(sandbox, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(NOISE)
    launcher = tmp_path / "browser"
    launcher.write_text(f'#!/bin/sh\necho noise; echo noise >&2\ntouch "{launcher}.ran"\nexit 1\n')
    launcher.chmod(0o755)
    return sandbox.env | {
        "PYTHONPATH": str(tmp_path),
        "PYTHONUNBUFFERED": "",
        "BROWSER": str(launcher),
        "DISPLAY": "",
        "WAYLAND_DISPLAY": "",
        "BOROS_NO_BROWSER": "0",
        "BOROS_LOG_LEVEL": "debug",
    }


async def launcher_has_run(env):
    while not Path(env["BROWSER"] + ".ran").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.05)


@pytest.mark.fault("F35", "R11")
async def test_the_servers_stdout_holds_only_messages_whatever_prints(noisy):
    client = await RawClient.start(noisy)

    assert (await client.call("get_markets"))["ok"]
    link = await client.call("deposit", **DEPOSIT)
    await launcher_has_run(noisy)
    assert (await client.call("get_assets"))["ok"]

    assert link["data"]["url"].startswith("http://127.0.0.1:")
    assert await client.leave() == b""
    assert len(set(re.findall(b"noise from .*", await client.log))) == 4


@pytest.mark.fault("F35")
async def test_json_output_parses_whatever_prints(noisy):
    for command in ("get-markets", "doctor"):
        run = await run_cli(noisy, command, "--json")

        assert run.json["ok"]
        assert len(set(re.findall("noise from .*", run.stderr))) == 4


@pytest.mark.fault("F35", "R11")
async def test_a_wallet_action_gives_its_link_on_stderr_and_one_envelope(noisy):
    deposit = ("deposit", "--token-id", "2", "--human-amount", "1", "--yes", "--json")
    process = await spawn(noisy, *deposit)
    while not (line := await process.stderr.readline()).startswith(b"http://127.0.0.1:"):
        assert line
    await launcher_has_run(noisy)

    process.send_signal(signal.SIGINT)

    stdout, _ = await process.communicate()
    assert (process.returncode, json.loads(stdout)["error"]["code"]) == (130, "INTERRUPTED")


@pytest.mark.fault("R10")
@pytest.mark.parametrize("field", SWITCHES)
def test_a_switch_means_what_it_says_or_stops_the_start(invoke, monkeypatch, field):
    variable = SWITCHES[field]
    for text, meaning in [("false", False), ("0", False), ("TRUE", True), (" Off ", False)]:
        assert getattr(Settings.load({variable: text}), field) is meaning
    monkeypatch.setenv(variable, "maybe")

    for command in ((), ("get-markets",), ("setup", "cursor")):
        result = invoke(*command)
        assert (result.exit_code, result.stdout) == (2, "")
        assert variable in result.stderr


@pytest.mark.fault("R10")
@pytest.mark.parametrize(("text", "code"), [("false", 0), ("TRUE", 3), ("maybe", 2)])
async def test_only_a_clear_no_to_read_only_permits_trading(cli, sandbox, text, code):
    order = ("--market-id", "1", "--side", "long", "--size", "1", "--order-type", "market")

    run = await cli("place-order", *order, "--yes", BOROS_READ_ONLY=text)

    assert (run.code, await sandbox.position(1)) == (code, 0 if code else 1)


async def test_the_server_starts_without_a_network_and_with_a_damaged_key(sandbox):
    (key,) = Path(sandbox.env["BOROS_HOME"]).rglob("agent.key")
    key.write_text("{")
    client = await RawClient.start(sandbox.env | {"BOROS_API_URL": NOWHERE})

    markets = await client.call("get_markets")
    cancel = await client.call("cancel_orders", marketId=1, cancelAll=True)

    assert markets["error"]["code"] == "API_UNAVAILABLE"
    assert cancel["error"]["code"] == "KEY_FILE_DAMAGED"
    await client.leave()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_the_server_ends_on_a_signal_without_a_traceback(number):
    client = await RawClient.start({})
    await client.call("get_markets")

    client.process.send_signal(number)

    assert await asyncio.wait_for(client.process.wait(), 30) == 0
    assert b"Traceback" not in await client.log


@pytest.mark.fault("F13")
async def test_a_signal_lets_an_order_in_flight_reach_its_outcome(sandbox, cli):
    client = await RawClient.start(sandbox.env)

    async def signal_first(_, proceed):
        client.process.terminate()
        await asyncio.sleep(0.3)
        assert client.process.returncode is None
        return await proceed()

    sandbox.api.intercept("/v1/send-txs", signal_first, times=1)
    order = {"marketId": 1, "side": "long", "size": "1", "orderType": "market", "mode": "execute"}
    client.send(id=9, method="tools/call", params={"name": "place_order", "arguments": order})

    assert await client.process.wait() == 0
    (action,) = (await cli("get-action", "--json")).json["data"]["items"]
    assert (action["status"], await sandbox.position(1)) == ("succeeded", 1)


async def test_a_sandbox_that_is_slow_to_start_does_not_hold_up_the_handshake(tmp_path):
    anvil = tmp_path / "anvil"
    anvil.write_text(f"#!{sys.executable}\nimport time\ntime.sleep(20)\n")
    anvil.chmod(0o755)
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}

    client = await RawClient.start(env, "--sandbox", "--modules", "market")

    assert (await client.ask("tools/list"))["tools"]
    assert await client.leave() == b""
