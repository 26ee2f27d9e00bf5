import json
from pathlib import Path

import pytest

from boros_mcp.protocol.abi import ROUTER
from boros_mcp.protocol.ids import from_hex, to_hex
from tests.events.scenes import leave_no_spare_margin, protected_long
from tests.faults.audit import journalled
from tests.support.guard import NOWHERE

BUILDER = "/v1/calldata-builder/agent"


@pytest.fixture
def doctor(cli):
    async def doctor(*options, **variables):
        run = await cli("doctor", "--json", *options, **variables)
        rows = run.json["data"]["items"]
        failed = {row["check"]: row for row in rows if row["state"] == "failed"}
        assert run.code == (1 if failed else 0)
        assert all(row["fix"] for row in rows if row["state"] in ("failed", "warning"))
        return {row["check"]: row["state"] for row in rows}, failed

    return doctor


async def test_a_working_set_up_passes_every_check_and_signs_nothing(cli, doctor, sandbox):
    await cli("setup", "cursor")

    states, _ = await doctor()

    assert set(states.values()) == {"ok"} and {"calldata", "agent", "cursor"} <= states.keys()
    assert not [path for path, _ in sandbox.api.requests if "send-txs" in path]


@pytest.mark.newcomer
async def test_a_newcomer_has_warnings_and_still_gets_the_checks_of_boros(doctor):
    states, failed = await doctor(BOROS_KEY_PASSWORD=None)

    assert not failed
    assert (states["key"], states["keychain"], states["agent"]) == ("warning", "warning", "skipped")
    assert states["calldata"] == states["replies"] == "ok"


async def test_without_a_network_the_local_checks_still_run(doctor):
    states, failed = await doctor(ARBITRUM_RPC=NOWHERE, BOROS_API_URL=NOWHERE)

    assert failed.keys() == {"rpc", "api"}
    assert (states["calldata"], states["key"]) == ("skipped", "ok")


def another_tick(reply):
    function, (call,) = ROUTER["placeSingleOrder"], reply["calls"]
    if from_hex(call["calldata"]).startswith(function.selector):
        (request,) = function.decode_input(from_hex(call["calldata"]))
        request["order"]["tick"] += 1
        call["calldata"] = to_hex(function.encode(request))


FAULTS = {
    "rpc": (lambda s: s.rpc.claim_chain_id(1), "chain 1"),
    "clock": (lambda s: s.rpc.stale(10**9), "clock says"),
    "contracts": (lambda s: s.rpc.lose_contracts(), "no Boros Router"),
    "api": (lambda s: s.api.rewrite("/v1/assets", lambda _: {"results": [{}]}), "malformed"),
    "listings": (
        lambda s: s.api.lie_about("/v1/markets", {"marketId": 2}, {"imData.tickStep": 9}),
        "market 2's tick step",
    ),
    "replies": (lambda s: s.api.rewrite("/v1/markets/trades", lambda _: {}), "get_market_trades"),
    "calldata": (
        lambda s: s.api.rewrite(f"{BUILDER}/place-order", another_tick),
        "differs in: tick",
    ),
}


@pytest.mark.parametrize("check", FAULTS)
async def test_a_fault_of_boros_fails_its_own_check(doctor, sandbox, check):
    inject, cause = FAULTS[check]
    inject(sandbox)

    _, failed = await doctor()

    assert failed.keys() == {check}
    assert cause in failed[check]["detail"]


async def test_every_kind_of_call_is_compared(doctor, sandbox):
    def flip_last_bit(reply):
        call = (reply.get("calls") or reply["executeParams"])[-1]
        call["calldata"] = f"{call['calldata'][:-1]}{int(call['calldata'][-1], 16) ^ 1:x}"

    sandbox.api.rewrite(BUILDER, flip_last_bit)

    _, failed = await doctor()

    kinds = "a bulk order,a cancel in,an entry,an exit,a cash transfer,a gas top-up,removal"
    assert [kind for kind in kinds.split(",") if kind not in failed["calldata"]["detail"]] == []


async def test_the_probe_lands_one_journalled_call_that_changes_nothing(doctor, sandbox):
    before = [await sandbox.account(token_id) for token_id in sandbox.world.tokens]

    states, _ = await doctor("--probe")

    (action,) = journalled(sandbox)
    (call,) = action.calls
    assert (states["probe"], await sandbox.agent_nonce()) == ("ok", call.nonce)
    assert [await sandbox.account(token_id) for token_id in sandbox.world.tokens] == before
    assert (call.proof is not None, await sandbox.gas_balance()) == (True, 19.99)


@pytest.mark.parametrize("fault", ["no gas", "a false success", "read-only"])
async def test_the_probe_takes_nobodys_word(doctor, sandbox, fault):
    if fault == "no gas":
        await sandbox.set_gas_balance(0)
    elif fault == "a false success":
        claim = {"txHash": "0x" + "ab" * 32, "status": "success", "index": 0}
        sandbox.relay.fail_next(201, [claim], times=3)

    states, _ = await doctor("--probe", BOROS_READ_ONLY=str(fault == "read-only"))

    assert (states["probe"], await sandbox.agent_nonce()) == ("failed", 0)


async def test_faults_of_the_account_and_the_computer_are_each_named(doctor, sandbox):
    await sandbox.advance(days=31)
    await sandbox.set_gas_balance(0)
    (limits,) = Path(sandbox.env["BOROS_HOME"]).rglob("limits.json")
    limits.write_text("{")
    (moved := Path.home() / ".cursor/mcp.json").parent.mkdir()
    moved.write_text(json.dumps({"mcpServers": {"boros": {"command": "/gone/boros-mcp"}}}))

    _, failed = await doctor(BOROS_KEY_PASSWORD="wrong")

    assert failed.keys() == {"key", "agent", "limits", "gas", "cursor"}
    assert "expired" in failed["agent"]["detail"]


async def test_it_warns_of_what_the_reports_warn_of_and_names_no_figure(cli, client, sandbox):
    await protected_long(client, sandbox, "13")
    await sandbox.owner.approve_agent(sandbox.agent, await sandbox.now() + 3600)
    await leave_no_spare_margin(sandbox)

    rows = {row["check"]: row for row in (await cli("doctor", "--json")).json["data"]["items"]}

    assert rows["account"]["detail"] == "These need attention: low health."
    assert [rows[name]["state"] for name in ("account", "agent")] == ["warning", "warning"]


@pytest.mark.fault("F33")
async def test_the_report_is_safe_to_paste(cli, sandbox):
    (broken := Path.home() / ".cursor/mcp.json").parent.mkdir()
    broken.write_text('{"token": planted}')
    rpc = sandbox.env["ARBITRUM_RPC"]
    sandbox.api.fail("/v1/accounts", 400, {"message": f"planted {sandbox.owner.address}"})

    run = await cli("doctor", ARBITRUM_RPC=f"{rpc}?key=planted", BOROS_KEY_PASSWORD="planted")

    report = (run.stdout + run.stderr).lower()
    assert "~/.cursor/mcp.json" in report and "fix:" in report
    for private in ("planted", "127.0.0.1", sandbox.owner.address[2:], str(Path.home())):
        assert private not in report
