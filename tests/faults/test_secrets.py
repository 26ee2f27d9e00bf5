"""The key, its password, the RPC's credential and signed calls stay where they belong."""

import base64
import json
import stat

import pytest
from aiohttp import web

from boros_mcp.sandbox.runtime import KEY_PASSWORD
from tests.faults.audit import journal_path, journalled
from tests.support.trading import close, market, signatures

CREDENTIAL = "planted-rpc-credential"


def secrets_of(sandbox):
    key = sandbox.key.reveal()
    forms = [key.hex(), key.hex().upper(), str(int.from_bytes(key)), repr(key)[2:-1]]
    return [*forms, base64.b64encode(key).decode(), KEY_PASSWORD, CREDENTIAL]


@pytest.mark.fault("F33")
async def test_no_secret_shows_when_trading_goes_wrong_at_debug_level(children, sandbox):
    rpc = sandbox.env["ARBITRUM_RPC"].replace("//", f"//user:{CREDENTIAL}@") + f"?key={CREDENTIAL}"
    child = await children.start(ARBITRUM_RPC=rpc, BOROS_LOG_LEVEL="debug")
    relay, replies = sandbox.relay, []

    async def echo_the_submission(request, _):
        (call,) = (await request.json())["datas"]
        return web.json_response({"message": f"Bad signature {call['signature']}"}, status=400)

    async def stop_rpc():
        sandbox.rpc.down()

    faults = [
        lambda: None,
        sandbox.rpc.down,
        lambda: sandbox.rpc.down(401),
        lambda: sandbox.rpc.fail("eth_call", f"{rpc} is over its quota"),
        lambda: sandbox.rpc.rewrite("eth_call", lambda _: {"asked at": rpc}),
        lambda: sandbox.rpc.rewrite("eth_getTransactionReceipt", lambda _: {"status": rpc}),
        lambda: (relay.drop_next_reply(), sandbox.rpc.rewrite("eth_getLogs", lambda _: [rpc])),
        lambda: relay.after_next_broadcast(stop_rpc),
        lambda: sandbox.api.intercept("/v1/send-txs/bulk-calls", echo_the_submission, times=1),
        lambda: relay.garble_next(times=3),
    ]
    for number, fault in enumerate(faults, 1):
        fault()
        replies.append(await child.call("place_order", market(f"0.{number}1")))
        replies += [await child.call(name) for name in ("get_limits", "agent_status")]
        sandbox.clear_faults()
    replies.append(await child.call("close_position", close()))
    for action in journalled(sandbox):
        replies.append(await child.call("get_action", {"actionId": action.id}))
    child.close_stdin()
    await child.ended()

    codes = {reply["error"]["code"] for reply in replies if not reply["ok"]}
    assert {"RPC_UNAVAILABLE", "OUTCOME_UNKNOWN", "RELAY_REFUSED"} <= codes
    shown = json.dumps(replies) + children.log.read_text()
    assert [each for each in secrets_of(sandbox) if each in shown] == []
    assert [each for each in signatures(sandbox) if each[2:66] in shown] == []
    stored = b"".join(path.read_bytes() for path in sandbox.home.rglob("*") if path.is_file())
    sent = b"".join(body for _, body in sandbox.api.requests)
    assert [each for each in secrets_of(sandbox) if each.encode() in stored + sent] == []
    assert sandbox.key.reveal() not in stored


@pytest.mark.fault("F33")
async def test_a_crash_in_the_signer_shows_where_but_not_what(client, sandbox, monkeypatch, caplog):
    def crash(key, _):
        raise ValueError(key.reveal().hex())

    monkeypatch.setattr("boros_mcp.agent.key.AgentKey.sign_unchecked", crash)
    caplog.set_level("DEBUG", "boros_mcp")

    error = await client.fail("place_order", market())

    assert (error["code"], "in crash" in caplog.text) == ("INTERNAL_ERROR", True)
    assert sandbox.key.reveal().hex() not in json.dumps(error) + caplog.text


@pytest.mark.fault("F33")
async def test_a_new_journal_is_for_its_user_alone(children, sandbox):
    await sandbox.owner.order(1, "long", "1")
    for copied in journal_path(sandbox).parent.glob("journal.db*"):
        copied.unlink()

    assert (await (await children.start()).call("close_position", close()))["ok"]

    files = list(journal_path(sandbox).parent.glob("journal.db*"))
    assert [stat.S_IMODE(path.stat().st_mode) for path in files] == [0o600] * 3
    assert signatures(sandbox) == {call.signature for call in journalled(sandbox)[0].calls}
