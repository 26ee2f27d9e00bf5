"""`boros-mcp sandbox sign`, as a script uses it."""

import json
import subprocess
import sys

import pytest

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import DAY
from boros_mcp.sandbox.anvil import SANDBOX_CHAIN_ID
from boros_mcp.sandbox.owner import sign_link
from tests.cli.test_commands import link_in
from tests.support.client import run_cli, spawn
from tests.support.guard import NOWHERE
from tests.support.processes import all_end
from tests.wallet.helpers import DEPOSIT, ORDER, give, limit, outcome, succeeded


@pytest.fixture
def sign(cli):
    async def sign(url, *fields, **variables):
        options = [f"--field={field}" for field in fields]
        return await cli("sandbox", "sign", url, "--json", *options, **variables)

    return sign


async def refusal(url, chain_id=SANDBOX_CHAIN_ID, **form) -> BorosError:
    with pytest.raises(BorosError) as refused:
        await sign_link(url, chain_id, form)
    return refused.value


async def test_it_takes_both_steps_of_a_deposit_and_only_once(sign, client, sandbox):
    before, started = await sandbox.cash(), await client.call("deposit", DEPOSIT)

    run = await sign(started["url"])

    assert (run.code, run.json) == (0, {"ok": True, "data": {"status": "succeeded"}})
    await succeeded(client, started)
    again = await sign(started["url"])
    assert (again.code, again.json["error"]["code"]) == (1, "LINK_EXPIRED")
    assert float(await sandbox.cash() - before) == 1.5


@pytest.mark.newcomer
async def test_it_fills_in_a_form_and_signs_nothing_for_a_wrong_field(sign, client, sandbox):
    started = await client.call("setup_agent")

    assert "expiryDays" in (await refusal(started["url"], expiryDay="3")).hint
    assert "whole number" in (await refusal(started["url"], expiryDays="0")).message
    assert (await sign(started["url"], "expiryDays")).code == 2
    assert (await sign(started["url"], "expiryDays=3", "orderNotional=1234")).code == 0

    agent = (await client.call("agent_status"))["agentAddress"]
    left = await sandbox.agent_expiry(agent) - await sandbox.now()
    assert left == pytest.approx(3 * DAY, abs=600)
    assert await limit(client, "orderNotional") == "1234"


async def test_a_checkbox_is_on_or_off(client, sandbox):
    url = (await client.call("setup_agent", {"force": True}))["url"]

    assert (await refusal(url, revokeOld="true")).hint == "Give on or off."
    assert (await sign_link(url, SANDBOX_CHAIN_ID, {"revokeOld": "off"}))["ok"]
    assert await sandbox.agent_expiry() > 0


async def test_it_unlocks_a_key_with_its_password(connect, sandbox):
    client = await connect(BOROS_KEY_PASSWORD=None)
    url = (await client.fail("place_order", ORDER))["details"]["url"]

    await sign_link(url, SANDBOX_CHAIN_ID, {"password": sandbox.env["BOROS_KEY_PASSWORD"]})

    assert (await client.call("place_order", ORDER))["filledSize"] == "1"


async def test_it_completes_an_emergency_exit_whose_rpc_is_down(connect, sandbox):
    await sandbox.owner.order(1, "long", "1")
    client = await connect(ARBITRUM_RPC=NOWHERE)
    started = await client.call("emergency_exit")

    assert (await sign_link(started["url"], SANDBOX_CHAIN_ID, {}))["ok"]

    assert (await sandbox.position(1), await sandbox.agent_expiry()) == (0, 0)


async def test_a_step_that_cannot_be_taken_exits_with_its_cause(sign, client, sandbox):
    started = await client.call("deposit", DEPOSIT)
    await give(sandbox, 2, sandbox.other.address, int(await sandbox.owner.wallet_balance(2)))

    run = await sign(started["url"])

    assert run.code == 1
    assert "WETH" in run.json["error"]["message"]


async def test_an_action_that_ends_badly_is_no_success(client, monkeypatch):
    from boros_mcp.wallet import failures
    from boros_mcp.wallet.actions.transfers import deposits

    async def reverted(*_):
        return failures.REVERTED

    started = await client.call("deposit", DEPOSIT)
    monkeypatch.setattr(deposits.Deposit, "next", reverted)

    envelope = await sign_link(started["url"], SANDBOX_CHAIN_ID, {})

    assert (envelope["ok"], envelope["data"]["status"]) == (False, "failed")
    assert envelope["error"] == (await outcome(client, started))["error"]


async def test_a_link_of_another_chain_or_without_the_wallet_is_refused(sign, connect, sandbox):
    client, before = await connect(), await sandbox.cash()
    url = (await client.call("deposit", DEPOSIT))["url"]
    another = sandbox.network.model_copy(update={"chain_id": 31338}).model_dump_json()

    run = await sign(url, BOROS_DEPLOYMENT=another)

    assert (run.code, run.json["error"]["code"]) == (1, "WRONG_CHAIN")
    assert (await refusal((await client.call("open_dashboard"))["url"])).code == "INVALID_PARAMS"
    await connect.close(client)
    walletless = await connect(BOROS_SANDBOX_WALLET=None)
    url = (await walletless.call("deposit", DEPOSIT))["url"]
    assert (await refusal(url)).code == "SANDBOX_UNAVAILABLE"
    assert await sandbox.cash() == before


@pytest.mark.parametrize(
    "url",
    [
        "http://wallet.invalid/w/token",
        "http://127.0.0.1.invalid/w/token",
        "http://127.0.0.1@wallet.invalid/w/token",
        "127.0.0.1/w/token",
        "http://[",
        "",
    ],
)
async def test_a_link_that_is_not_on_loopback_is_never_opened(url, monkeypatch):
    monkeypatch.setattr("boros_mcp.sandbox.owner.visit", pytest.fail)

    assert (await refusal(url)).code == "INVALID_PARAMS"


async def test_a_script_sets_up_the_paper_account(tmp_path):
    env = {"BOROS_HOME": str(tmp_path)}
    waiting = await spawn(env, "--sandbox", "setup-agent", "--yes", "--json")
    try:
        run = await run_cli(env, "--sandbox", "sandbox", "sign", await link_in(waiting.stderr))
        assert (run.code, "succeeded" in run.stdout) == (0, True), run
        stdout, _ = await waiting.communicate()
    finally:
        if waiting.returncode is None:
            waiting.kill()

    assert (waiting.returncode, json.loads(stdout)["data"]["status"]) == (0, "succeeded")
    await all_end(tmp_path)


def test_a_client_of_a_running_sandbox_does_not_load_web3():
    clients = "boros_mcp.cli.sandbox, boros_mcp.cli.stdio, boros_mcp.cli.tool_run, boros_mcp.wiring"
    script = f"import sys, {clients}; print(sorted({{'web3', 'eth_account'}} & set(sys.modules)))"

    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
