"""The tools as commands, in a real child process."""

import asyncio
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import aiohttp
import pytest

from boros_mcp.cli.exits import exit_code
from boros_mcp.cli.main import COMMANDS
from boros_mcp.cli.main import cli as root
from boros_mcp.cli.names import command_name
from boros_mcp.cli.tool_command import example_line, tool_command
from boros_mcp.sandbox.owner import complete_link
from boros_mcp.tools.framework.arguments import parse_arguments
from boros_mcp.tools.framework.catalog import catalog
from boros_mcp.tools.framework.definition import load
from tests.support.client import COMMAND, run_cli, spawn
from tests.support.guard import NOWHERE

ORDER = shlex.split("place-order --market-id 1 --side long --size 0.5 --order-type market")


def test_help_lists_every_command_and_each_tools_help_has_an_example(invoke):
    listing = invoke("--help").stdout

    for name in COMMANDS:
        assert f"\n  {name} " in listing
        assert invoke(name, "--help").exit_code == 0
    for name in map(command_name, catalog()):
        assert f"\n  {name}" in listing
        assert f"boros-mcp {name}" in invoke(name, "--help").stdout.partition("Example:")[2]


def test_help_imports_no_heavy_library():
    traced = [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"]

    imports = subprocess.run(traced, capture_output=True, text=True, check=True).stderr

    assert "boros_mcp.tools.framework.catalog" in imports
    assert not re.search(r"\| +(mcp|pydantic|aiohttp|rich|asyncio)$", imports, re.MULTILINE)


async def test_an_order_starts_opening_the_key_before_it_imports_the_http_client(cli):
    run = await cli(*ORDER, "--yes", PYTHONPROFILEIMPORTTIME="1")

    imported = [line.split()[-1] for line in run.stderr.splitlines() if "import time:" in line]
    assert run.code == 0
    assert imported.index("boros_mcp.agent.keystore") < imported.index("aiohttp")


def test_no_parameter_is_hidden_by_another_option():
    for tool in catalog().values():
        names = [n for p in tool_command(tool).params for n in (*p.opts, *p.secondary_opts)]
        assert len(names) == len(set(names)), tool.name


async def test_each_example_means_the_same_as_a_command_and_over_mcp(client, monkeypatch):
    app, requests = await client.backend.app(), []
    monkeypatch.setattr("boros_mcp.cli.tool_run.run_tool", requests.append)
    for name, tool in catalog().items():
        root.main(shlex.split(example_line(tool))[1:], standalone_mode=False)

        params = load(name).params
        typed = await parse_arguments(app, params, requests.pop().arguments)
        assert typed == await parse_arguments(app, params, tool.example), name


async def test_json_is_the_envelope_that_a_client_gets(cli, client):
    run = await cli("--json", "get_markets", "--marketIds", "1,2", "--market-ids", "3")

    assert (run.code, run.stderr) == (0, "")
    assert run.json == await client.envelope("get_markets", {"marketIds": [1, 2, 3]})


async def test_people_get_a_table_with_percentages_in_any_encoding(cli):
    run = await cli("get-markets", PYTHONIOENCODING="ascii")

    assert "Mark" in run.stdout and "-3.00%" in run.stdout
    assert "\x1b" not in run.stdout


@pytest.mark.parametrize(
    ("arguments", "variables", "code", "error"),
    [
        (["get-markets", "--limit", "many"], {}, 2, "INVALID_PARAMS"),
        (["get-markets", "--bogus"], {}, 2, "INVALID_PARAMS"),
        (["get-marquets"], {}, 2, "INVALID_PARAMS"),
        ([*ORDER, "--yes", "--size", "5"], {}, 2, "INVALID_PARAMS"),
        ([*ORDER, "--yes", "--limit-apr", ""], {}, 2, "INVALID_PARAMS"),
        ([*ORDER, "--yes", "--profile", ""], {}, 2, "INVALID_PARAMS"),
        (["--read-only", *ORDER, "--yes"], {}, 3, "TOOL_DISABLED"),
        ([*ORDER, "--yes", "--read-only"], {}, 3, "TOOL_DISABLED"),
        ([*ORDER[:6], "60", *ORDER[7:], "--yes"], {}, 3, "LIMIT_EXCEEDED"),
        (["get-markets"], {"BOROS_API_URL": NOWHERE}, 5, "API_UNAVAILABLE"),
        ([*ORDER, "--yes"], {"BOROS_KEY_PASSWORD": None}, 7, "AGENT_LOCKED"),
        ([*ORDER, "--yes", "--profile", "other"], {}, 7, "AGENT_NOT_SETUP"),
    ],
    ids=lambda value: " ".join(value)[-30:] if isinstance(value, list) else "",
)
async def test_the_exit_code_says_what_kind_of_failure(
    cli, sandbox, arguments, variables, code, error
):
    run = await cli(*arguments, "--json", **variables)

    assert (run.code, run.json["error"]["code"]) == (code, error)
    assert await sandbox.position(1) == 0


async def test_an_error_for_people_goes_to_stderr_and_names_commands(cli):
    run = await cli("get-orderbook", "--market-id", "99")

    assert run.stdout == ""
    assert "--market-id" in run.stderr and "get-markets" in run.stderr


async def test_off_a_terminal_an_order_is_only_previewed_until_told(cli, sandbox):
    preview = await cli(*ORDER, "--json", stdin="y\n")
    overruled = await cli(*ORDER, "--mode", "simulate", "--yes")
    assert (preview.json["data"]["status"], overruled.code) == ("previewed", 0)
    assert await sandbox.position(1) == 0

    confirmed = await cli("confirm-action", "--preview-id", preview.json["data"]["previewId"])
    assert confirmed.code == 0 and await sandbox.position(1) == Decimal("0.5")

    assert (await cli("close-position", *ORDER[1:5], "--yes")).code == 0
    assert await sandbox.position(1) == 0


class Terminal:
    def __init__(self, master, process):
        self.master, self.process, self.screen = master, process, ""

    async def until(self, pattern):
        while not re.search(pattern, self.screen):
            self.screen += (await asyncio.to_thread(os.read, self.master, 4096)).decode("latin-1")

    async def exit_code(self):
        with pytest.raises(OSError):  # Reading fails once the other end has closed.
            await self.until("(?!)")
        return await self.process.wait()


@pytest.fixture
def terminal(sandbox):
    master, slave = os.openpty()
    started = []

    async def start(*arguments, **variables):
        env = os.environ | sandbox.env | {"TERM": "xterm"} | variables
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        process = await asyncio.create_subprocess_exec(
            *COMMAND, *arguments, env=env, start_new_session=True, **streams
        )
        os.close(slave)
        started.append(process)
        return Terminal(master, process)

    yield start
    for process in started:
        if process.returncode is None:
            process.kill()
    os.close(master)


@pytest.mark.parametrize(("answer", "code", "size"), [(b"y\n", 0, "0.5"), (b"\n", 1, "0")])
async def test_on_a_terminal_a_trade_is_shown_and_asked_about(
    terminal, sandbox, answer, code, size
):
    session = await terminal(*ORDER)
    await session.until("y/N")
    assert "Average APR" in session.screen and await sandbox.position(1) == 0

    os.write(session.master, answer)

    assert await session.exit_code() == code
    assert await sandbox.position(1) == Decimal(size)


async def test_a_terminal_is_asked_for_the_keys_password(terminal, sandbox):
    password = sandbox.env["BOROS_KEY_PASSWORD"]
    session = await terminal(*ORDER, "--mode", "execute", BOROS_KEY_PASSWORD="")
    await session.until("Password")

    os.write(session.master, f"{password}\n".encode())

    assert await session.exit_code() == 0 and password not in session.screen
    assert await sandbox.position(1) == Decimal("0.5")


async def test_a_cancel_asks_too_and_ctrl_c_declines(terminal, sandbox):
    await sandbox.owner.order(1, "long", "1", "0.07")
    session = await terminal("cancel-orders", "--market-id", "1", "--cancel-all")
    await session.until("y/N")

    session.process.send_signal(signal.SIGINT)

    assert await session.exit_code() == 130
    assert len(await sandbox.open_orders(1)) == 1


async def link_in(stream):
    while not (found := re.search(rb"http://127\S+", line := await stream.readline())):
        assert line
    return found[0].decode()


async def test_a_wallet_action_waits_for_the_owner_and_prints_one_envelope(sandbox):
    before = await sandbox.cash(2)
    deposit = ("deposit", "--token-id", "2", "--human-amount", "1", "--yes", "--json")
    process = await spawn(sandbox.env, *deposit, "--modules", "wallet")

    await complete_link(await link_in(process.stderr))

    stdout, _ = await process.communicate()
    assert (process.returncode, json.loads(stdout)["data"]["status"]) == (0, "succeeded")
    assert await sandbox.cash(2) == before + 1


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ([*ORDER[:6], "60", *ORDER[7:]], "Filled size\\W.*60"),
        (["deposit", "--token-id", "2", "--human-amount", "1"], "Tx hash"),
    ],
    ids=["order beyond the limits", "deposit"],
)
async def test_a_terminal_leads_from_the_question_to_the_wallet(terminal, command, result):
    session = await terminal(*command)
    await session.until("y/N")
    os.write(session.master, b"y\n")
    await session.until(r"http://127\S+\s")

    await complete_link(re.search(r"http://127\S+", session.screen)[0])

    assert await session.exit_code() == 0
    assert re.search(result, session.screen.partition("succeeded")[2])


async def test_the_dashboard_stays_up_until_ctrl_c(sandbox):
    process = await spawn(sandbox.env, "open-dashboard")
    url = await link_in(process.stdout)
    await process.stderr.readline()

    async with aiohttp.ClientSession() as session, session.get(url) as page:
        assert page.status == 200

    process.send_signal(signal.SIGINT)
    assert await process.wait() == 0


def test_an_unknown_outcome_never_asks_a_script_to_try_again():
    error = {"code": "RPC_UNAVAILABLE", "retryable": True}

    assert exit_code({"ok": False, "error": error, "data": {"status": "unknown"}}) == 4


async def test_a_picture_becomes_a_file(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    run = await cli("get-orderbook", "--market-id", "1", "--chart", "--json")

    (path,) = map(Path, run.json["data"]["images"])
    assert path.parent == tmp_path and path.read_bytes().startswith(b"\x89PNG")


async def test_a_watch_runs_until_health_falls(cli, sandbox):
    assert (await cli("assess-risk", "--min-health", "1000")).code == 0
    watch = await spawn(sandbox.env, "assess-risk", "--min-health", "1000", "--watch", "1")
    assert b"no positions" in await watch.stdout.readline()

    await sandbox.owner.order(1, "long", "20", "0.09")

    _, stderr = await watch.communicate()
    assert watch.returncode == 6 and b"below 1000" in stderr
    assert (await cli("assess-risk", "--min-health", "1.5")).code == 0


async def test_a_watch_that_cannot_see_gives_up(cli):
    watch = ("assess-risk", "--min-health", "2", "--watch", "1", "--json")

    run = await cli(*watch, ARBITRUM_RPC=NOWHERE)

    assert (run.code, len(run.stdout.splitlines())) == (5, 3)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("place-o", "place-order"),
        ("place-order --lim", "--limit-apr"),
        ("place-order --side s", "short"),
        ("setup claude-d", "claude-desktop"),
    ],
)
async def test_bash_completes_commands_options_and_choices(typed, offered):
    script = (await run_cli({}, "completion", "bash")).stdout
    words = f"COMP_WORDS=(boros-mcp {typed}); COMP_CWORD={len(typed.split())}"
    complete = f'{script}\n{words}; _boros_mcp_completion boros-mcp; echo "${{COMPREPLY[*]}}"'
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    shell = await asyncio.to_thread(
        subprocess.run, ["bash", "-c", complete], env={"PATH": path}, capture_output=True, text=True
    )

    assert offered in shell.stdout.split()
