"""What shells, clients and notebooks do around the program: closed pipes and odd variables."""

import asyncio
import json
import os
from decimal import Decimal
from pathlib import Path

import pytest

from tests.cli.test_commands import ORDER
from tests.support.client import COMMAND, run_cli
from tests.support.guard import NOWHERE

OFFLINE = {"ARBITRUM_RPC": NOWHERE, "BOROS_API_URL": NOWHERE}


async def test_a_trade_whose_reader_is_gone_exits_with_its_outcome(sandbox):
    async def exit_code(*arguments, stdout, stderr=None):
        env = os.environ | sandbox.env
        process = await asyncio.create_subprocess_exec(
            *COMMAND, *arguments, "--yes", env=env, stdout=stdout, stderr=stderr
        )
        return await process.wait()

    reader, closed = os.pipe()
    os.close(reader)
    too_large = [word.replace("0.5", "100") for word in ORDER]
    with os.fdopen(os.open("/dev/full", os.O_WRONLY), "w") as full, os.fdopen(closed, "w"):
        assert await exit_code(*ORDER, stdout=closed) == 0
        # The same order again is a duplicate, and warns on stderr.
        assert await exit_code(*ORDER, stdout=closed, stderr=closed) == 0
        assert await exit_code(*too_large, "--json", stdout=full) == 3

    assert await sandbox.position(1) == Decimal("0.5")


async def test_an_empty_list_is_as_if_left_out(client):
    every = [row["marketId"] for row in (await client.call("get_markets"))["items"]]

    for nothing in ([], "[]", " "):
        listed = await client.call("get_markets", {"marketIds": nothing})
        assert [row["marketId"] for row in listed["items"]] == every
    assert (await client.call("get_orders", {"orderType": []}))["items"] == []
    # It never stands for "all" where that would act.
    for tool in ("cancel_orders", "cancel_stop_orders"):
        refusal = await client.fail(tool, {"marketId": 1, "orderIds": []})
        assert refusal["code"] == "INVALID_PARAMS"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("BOROS_HOME", "${HOME}/.boros-mcp"),
        ("BOROS_HOME", "%USERPROFILE%\\.boros-mcp"),
        ("BOROS_HOME", "$HOME/.boros-mcp"),
        ("BOROS_HTTP_TOKEN", "{env:TOKEN}"),
        ("ARBITRUM_RPC", "http://127.0.0.1:1/${RPC_KEY}"),
    ],
)
def test_a_variable_left_unexpanded_is_refused_by_name(invoke, monkeypatch, name, value):
    monkeypatch.setenv(name, value)

    run = invoke("setup", "json", "--dry-run")

    assert run.exit_code == 2 and name in run.output and value not in run.output


async def test_a_home_that_is_a_file_is_named(tmp_path):
    (file := tmp_path / "file").touch()

    run = await run_cli(OFFLINE | {"BOROS_HOME": str(file)}, "--sandbox", "get-markets")

    assert run.code == 2 and "BOROS_HOME" in run.stderr and "Traceback" not in run.stderr


def test_a_dry_run_shows_nothing_of_a_neighbour_on_the_same_line(invoke, home):
    (path := home / ".cursor" / "mcp.json").parent.mkdir()
    theirs = {"command": "npx", "env": {"TOKEN": "their-secret"}}
    path.write_text(json.dumps({"mcpServers": {"other": theirs}}))
    adding = invoke("setup", "cursor", "--dry-run").stdout
    ours = {"command": "boros-mcp", "env": {"BOROS_KEY_PASSWORD": "our-secret"}}
    path.write_text(json.dumps({"mcpServers": {"other": theirs, "boros": ours}}))

    changing = invoke("setup", "cursor", "--read-only", "--dry-run").stdout
    removing = invoke("disconnect", "cursor", "--dry-run").stdout

    assert "secret" not in adding + changing + removing
    assert '"boros"' in adding and "--read-only" in changing and "-mcpServers.boros" in removing


async def test_a_chart_is_drawn_under_a_notebooks_settings(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\n")
    backend = "module://matplotlib_inline.backend_inline"

    run = await cli("get-orderbook", "--market-id", "1", "--chart", "--json", MPLBACKEND=backend)

    assert run.code == 0 and Path(run.json["data"]["images"][0]).read_bytes()[:4] == b"\x89PNG"
