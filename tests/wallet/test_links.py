"""Tokens, origins and proofs, at the level of the pages' routes."""

import asyncio
import json
import logging
from decimal import Decimal

import aiohttp
import pytest
from yarl import URL

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import CROSS, to_hex
from boros_mcp.sandbox.actors import OTHER, OWNER
from boros_mcp.sandbox.owner import complete_link, visit
from boros_mcp.settings import Settings
from boros_mcp.tools.framework.dispatch import call_tool
from boros_mcp.wallet import link
from boros_mcp.wiring import App
from tests.support.client import spawn
from tests.support.guard import NOWHERE
from tests.wallet.helpers import (
    DEPOSIT,
    ORDER,
    WETH,
    allow,
    done,
    let_time_pass,
    outcome,
    succeeded,
)

WITHDRAW = {"tokenId": WETH, "humanAmount": 1}


async def fetch(url, method="GET", **options):
    async with aiohttp.ClientSession() as session, session.request(method, url, **options) as reply:
        return reply.status, await reply.text(), reply.headers


async def status(client, started):
    return (await outcome(client, started, wait=0))["data"]["status"]


@pytest.mark.fault("F27")
async def test_every_bad_token_gets_the_same_refusal(connect):
    earlier = await connect()
    before_restart = URL((await earlier.call("withdraw", WITHDRAW))["url"]).name
    await connect.close(earlier)
    client = await connect()
    spent = await client.call("deposit", DEPOSIT)
    await complete_link(spent["url"])
    expired = await client.call("withdraw", WITHDRAW)
    await let_time_pass(client, link.LIFETIME_SECONDS)
    live = URL((await client.call("revoke_agent"))["url"])
    board = URL((await client.call("open_dashboard"))["url"])
    async with visit(str(live)) as page:
        watching = URL(page.watch).name
    origin = str(live.origin())

    tokens = [URL(spent["url"]).name, URL(expired["url"]).name, before_restart, board.name]
    tokens += [watching, "A" * 43, live.name[:-1], "%C3%A9"]
    replies = [await fetch(f"{origin}/w/{token}") for token in tokens]
    replies += [
        await fetch(f"{origin}/w/{token}/next", "POST", headers={"Origin": origin}, json={})
        for token in tokens
    ]
    replies += [await fetch(f"{origin}/{kind}/{live.name}") for kind in "dr"]

    assert {(code, text) for code, text, _ in replies} == {(404, replies[0][1])}
    assert len(live.name) >= 43 and (await fetch(live))[0] == 200
    assert (await outcome(client, expired))["error"]["code"] == "LINK_EXPIRED"


@pytest.mark.fault("F27", "F29")
@pytest.mark.parametrize("tool", ["change_limits", "setup_agent"])
async def test_a_token_without_the_owners_signature_changes_nothing(client, sandbox, tool):
    arguments = {"orderNotional": 10**6} if tool == "change_limits" else {"force": True}
    started = await client.call(tool, arguments)
    before = await client.call("get_limits")

    async with visit(started["url"]) as page:
        for forge in (lambda _: "0x", lambda _: "nonsense", by_other(sandbox), on_mainnet(sandbox)):
            typed = json.loads((await page.next({"revokeOld": "off"}))["params"][1])
            forged = forge(typed)
            with pytest.raises(BorosError, match="not this account's signature"):
                await page.answer(forged if isinstance(forged, str) else await forged)

    assert await status(client, started) == "waiting_for_wallet"
    assert await client.call("get_limits") == before
    assert not await sandbox.events("AgentApproved")


def by_other(sandbox):
    return lambda typed: sandbox.ctx.rpc.call("eth_signTypedData_v4", OTHER, typed)


def on_mainnet(sandbox):
    return lambda typed: sandbox.ctx.rpc.call(
        "eth_signTypedData_v4", OWNER, typed | {"domain": typed["domain"] | {"chainId": 1}}
    )


@pytest.mark.fault("F29")
async def test_the_server_checks_account_and_chain_itself(client):
    async with visit((await client.call("deposit", DEPOSIT))["url"]) as page:
        page.account = OTHER
        with pytest.raises(BorosError, match="not the owner's wallet"):
            await page.next()
        page.account, page.chain_id = OWNER, 1
        with pytest.raises(BorosError, match="on chain 1"):
            await page.next()


@pytest.mark.fault("F28")
async def test_only_the_expected_new_event_completes_a_deposit(client, sandbox):
    used = (await done(client, "deposit", DEPOSIT))["txHash"]
    older = (await sandbox.owner.deposit(WETH, "1.5"))["transactionHash"]
    await allow(sandbox, 15 * 10**17)
    started = await client.call("deposit", DEPOSIT)

    async def reverted():
        call = sandbox.contracts.router("vaultDeposit", 0, WETH, CROSS, 10**30)
        sent = {"from": OTHER, "to": call.target, "data": to_hex(call.data), "gas": hex(10**6)}
        return await sandbox.node.mined(await sandbox.ctx.rpc.call("eth_sendTransaction", sent))

    async def given(tx_hash):
        return {"transactionHash": tx_hash}

    async with visit(started["url"]) as page:
        for wrong in (
            given(used),
            given(older),
            reverted(),
            sandbox.other.approve_agent(OWNER, 2**40),
            sandbox.other.deposit(WETH, "1.5"),
        ):
            request = await page.next()
            await page.answer((await wrong)["transactionHash"])
            waiting = (await outcome(client, started, wait=0))["data"]
            assert "did not carry out this step" in waiting["progress"]
        assert f"1.5 WETH was deposited to cross margin of {OTHER}" in waiting["progress"]
        tx_hash = await page.ask_wallet(request)

    assert (await succeeded(client, started))["txHash"] == tx_hash


@pytest.mark.fault("F28")
async def test_one_log_completes_one_action_across_processes(connect, sandbox):
    await allow(sandbox)
    clients = [await connect(), await connect()]
    started = [await client.call("deposit", DEPOSIT) for client in clients]

    async with visit(started[0]["url"]) as first, visit(started[1]["url"]) as second:
        request, _ = await first.next(), await second.next()
        tx_hash = await first.ask_wallet(request)
        await first.answer(tx_hash)
        await second.answer(tx_hash)

    statuses = [await status(*pair) for pair in zip(clients, started, strict=True)]
    assert sorted(statuses) == ["succeeded", "waiting_for_wallet"]


@pytest.mark.fault("F28")
async def test_a_transaction_that_reverts_is_a_failure(client, sandbox):
    started = await client.call("withdraw", {"tokenId": WETH, "humanAmount": 20})
    async with visit(started["url"]) as page:
        (sent,) = (await page.next())["params"]
        await sandbox.owner.order(1, "long", "1")
        tx_hash = await sandbox.ctx.rpc.call("eth_sendTransaction", sent | {"gas": hex(10**6)})
        await page.answer(tx_hash)

    assert (await outcome(client, started))["error"]["code"] == "EXECUTION_REVERTED"


@pytest.mark.fault("F30", "R14")
async def test_a_transaction_that_lands_after_a_restart_is_found(connect, sandbox):
    await allow(sandbox)
    first = await connect()
    started = await first.call("deposit", DEPOSIT)
    async with visit(started["url"]) as page:
        (sent,) = (await page.next())["params"]
    await connect.close(first)
    second = await connect()
    assert (await outcome(second, started, wait=0))["error"]["code"] == "OUTCOME_UNKNOWN"
    assert "may still go through" in (await second.envelope("deposit", DEPOSIT))["warnings"][0]

    tx_hash = await sandbox.ctx.rpc.call("eth_sendTransaction", sent)

    assert (await succeeded(second, started))["txHash"] == tx_hash


@pytest.mark.fault("F8", "F30")
async def test_an_rpc_outage_delays_a_result_and_does_not_lose_it(client, sandbox):
    started = await client.call("withdraw", WITHDRAW)
    async with visit(started["url"]) as page:
        tx_hash = await sandbox.ctx.rpc.call("eth_sendTransaction", *(await page.next())["params"])
        sandbox.rpc.down()
        await page.answer(tx_hash)
    sandbox.rpc.clear()

    assert (await succeeded(client, started))["txHash"] == tx_hash


@pytest.mark.fault("F32")
async def test_foreign_hosts_and_origins_are_refused_and_spend_nothing(client):
    started = await client.call("deposit", DEPOSIT)
    url = URL(started["url"])
    own, rebound = str(url.origin()), f"evil.example:{url.port}"

    refusals = [
        await fetch(url, headers={"Host": rebound}),
        await fetch(url, headers={"Origin": "http://evil.example"}),
        await fetch(url / "decline", "POST"),
        await fetch(url / "decline", "OPTIONS", headers={"Origin": "http://evil.example"}),
        await fetch(
            url / "decline", "POST", headers={"Host": rebound, "Origin": f"http://{rebound}"}
        ),
    ]
    for origin in ("null", "http://evil.example", "http://127.0.0.1:1", own + ".evil.example"):
        refusals.append(await fetch(url / "decline", "POST", headers={"Origin": origin}))
    page = await fetch(url)

    assert {code for code, _, _ in refusals} == {403}
    assert (await fetch(url / "decline"))[0] == 405
    for _, _, headers in [*refusals, page, await fetch(f"{own}/static/action.js")]:
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert (headers["Cache-Control"], headers["Referrer-Policy"]) == ("no-store", "no-referrer")
        assert not [name for name in headers if name.startswith("Access-Control")]
    runner = (await client.backend.app()).wallet._pages._runner
    assert runner.addresses == [("127.0.0.1", url.port)]
    await complete_link(started["url"])
    await succeeded(client, started)


@pytest.mark.fault("F32")
async def test_behind_a_public_origin_only_that_origin_is_answered(sandbox):
    async with App(Settings.load(sandbox.env), public_origin="https://boros.example") as app:
        url = URL((await call_tool(app, "deposit", DEPOSIT)).envelope["data"]["url"])
        local = f"http://127.0.0.1:{await app.wallet.start()}{url.path}"

        assert str(url.origin()) == "https://boros.example"
        assert (await fetch(local))[0] == 403
        assert (await fetch(local, headers={"Host": "boros.example"}))[0] == 200


@pytest.mark.fault("F34")
async def test_the_loopbacks_input_limits(client):
    links = [
        await client.call("withdraw", WITHDRAW | {"humanAmount": f"0.{n + 10}"}) for n in range(16)
    ]
    url = URL(links[0]["url"])

    async def posted(body):
        return (
            await fetch(url / "next", "POST", headers={"Origin": str(url.origin())}, data=body)
        )[0]

    assert (await client.fail("withdraw", WITHDRAW))["code"] == "TOO_MANY_LINKS"
    assert (await client.call("emergency_exit"))["url"]
    assert await posted(" " * 16385) == 413
    for body in ("{", "[]", '{"account": "me"}', '{"form": {"a": 1}}', "[" * 9000, b"\xff"):
        assert await posted(body) == 400
    await complete_link(links[0]["url"])
    await succeeded(client, links[0])


@pytest.mark.fault("F33")
async def test_no_secret_reaches_a_page_a_result_a_log_or_a_file(
    connect, sandbox, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG)
    secrets = [sandbox.key.reveal().hex(), "planted-password", "planted-credential"]
    client = await connect(
        BOROS_KEY_PASSWORD=None,
        ARBITRUM_RPC=sandbox.env["ARBITRUM_RPC"] + "?key=planted-credential",
    )
    url = (await client.fail("place_order", ORDER))["details"]["url"]
    seen = [(await fetch(url))[1], (await fetch((await client.call("deposit", DEPOSIT))["url"]))[1]]

    async def break_down(password):
        raise RuntimeError(password)

    async with visit(url) as page:
        with pytest.raises(BorosError) as wrong:
            await page.next({"password": "planted-password"})
        with monkeypatch.context() as patch, pytest.raises(aiohttp.ClientResponseError):
            patch.setattr((await client.backend.app()).profile.keystore, "unlock", break_down)
            await page.next({"password": secrets[1]})
        await page.next({"password": sandbox.env["BOROS_KEY_PASSWORD"]})
        seen += [str(wrong.value.to_json()), str(await page.state())]
    _, writer = await asyncio.open_connection("127.0.0.1", URL(url).port)
    writer.write(f"GET {URL(url).path}\x00 HTTP/9\r\n\r\n".encode())
    seen += [str(await client.envelope(tool)) for tool in ("agent_status", "get_action")]
    writer.close()
    stored = b"".join(p.read_bytes() for p in sandbox.home.rglob("*") if p.is_file())
    everything = "".join([*seen, caplog.text]).encode() + stored

    assert "A page failed with RuntimeError" in caplog.text
    assert not [secret for secret in secrets if secret.encode() in everything]
    assert sandbox.key.reveal() not in stored and URL(url).name.encode() not in stored
    assert caplog.text.count(URL(url).name) == 1


@pytest.mark.fault("R11", "F35")
async def test_a_noisy_launcher_that_fails_disturbs_nothing(stdio, tmp_path):
    launcher, opened = tmp_path / "launcher", tmp_path / "opened"
    launcher.write_text(
        f'#!/bin/sh\necho noise; echo "$1 $BOROS_KEY_PASSWORD" > {opened}; exit 1\n'
    )
    launcher.chmod(0o700)
    quiet = dict.fromkeys(("BOROS_NO_BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))
    client = await stdio(BROWSER=launcher, **quiet)

    started = await client.call("deposit", DEPOSIT)

    while not opened.exists() or not opened.read_text():  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    assert opened.read_text().split() == [started["url"]]
    assert started["url"] in stdio.log.read_text() and "noise" not in stdio.log.read_text()
    await complete_link(started["url"])
    await succeeded(client, started)


async def test_the_command_line_waits_for_the_wallet(sandbox):
    process = await spawn(
        sandbox.env, "withdraw", "--token-id", "2", "--human-amount", "1", "--json"
    )
    while not (line := (await process.stderr.readline()).decode()).startswith("http"):
        assert line

    await complete_link(line.strip())

    stdout, _ = await process.communicate()
    assert json.loads(stdout)["data"]["status"] == "succeeded" and process.returncode == 0
    assert await sandbox.cash(WETH) == Decimal(19)


async def test_arbitrum_one_never_gets_the_built_in_wallet(tmp_path):
    env = {"BOROS_HOME": str(tmp_path), "ARBITRUM_RPC": NOWHERE, "BOROS_API_URL": NOWHERE}
    env |= {"BOROS_SANDBOX_WALLET": NOWHERE, "BOROS_NO_BROWSER": "1"}
    async with App(Settings.load(env)) as app:
        url = (await call_tool(app, "emergency_exit", {})).envelope["data"]["url"]
        _, html, _ = await fetch(url)
        proxied = await fetch(f"{url}/wallet", "POST", headers={"Origin": str(URL(url).origin())})

    assert "Arbitrum One" in html and "Sandbox" not in html and NOWHERE not in html
    assert proxied[0] == 404
