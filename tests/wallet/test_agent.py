"""Approving, renewing and revoking the agent, and its checklist."""

import pytest

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import DAY
from boros_mcp.sandbox.actors import AGENT, OTHER
from boros_mcp.sandbox.owner import complete_link, visit
from boros_mcp.wallet import pending_tx
from tests.wallet.crashing_setup import crash
from tests.wallet.helpers import ORDER, done, limit, outcome, succeeded

RENEW = {"force": True}
KEEP_OLD = {"revokeOld": "off"}


@pytest.mark.fault("F12")
@pytest.mark.parametrize(
    ("after", "is_renewed"),
    [
        ("agent.keystore:Keystore.stage", False),
        ("venue.api.client:Api.post", True),
        ("agent.keystore:Keystore._set_aside", True),
        ("agent.keystore:Keystore.activate", True),
        ("risk.policy:LimitPolicy.install_for_agent", True),
    ],
)
async def test_a_working_key_survives_a_kill_at_each_step(connect, sandbox, after, is_renewed):
    await crash(sandbox.env, after)
    client = await connect()

    status = await client.call("agent_status")

    assert status["ready"] and (status["agentAddress"] != sandbox.agent) == is_renewed
    assert await limit(client, "orderNotional") == ("7000" if is_renewed else "100000")
    await client.call("place_order", ORDER)
    assert await sandbox.agent_nonce(status["agentAddress"]) > 0


@pytest.mark.fault("F12")
@pytest.mark.newcomer
async def test_a_key_approved_just_before_a_kill_is_finished_with_its_password(connect, sandbox):
    password = {"password": "long enough", "passwordAgain": "long enough"}
    env = sandbox.env | {"BOROS_KEY_PASSWORD": ""}
    await crash(env, "venue.api.client:Api.post", **password)
    client = await connect(BOROS_KEY_PASSWORD=None)
    assert "needs its password" in (await client.call("agent_status"))["message"]

    await done(client, "setup_agent", form=password)

    status = await client.call("agent_status")
    assert status["checklist"][0]["ok"] and await sandbox.agent_expiry(status["agentAddress"])
    assert len({event.args["agent"] for event in await sandbox.events("AgentApproved")}) == 1


async def test_setup_leaves_a_working_agent_alone(client, sandbox):
    answer = await client.call("setup_agent")

    assert (answer["status"], answer["agentAddress"]) == ("succeeded", sandbox.agent)
    assert "url" not in answer


@pytest.mark.fault("F19")
async def test_the_checklist_follows_the_agent_to_its_expiry(client, sandbox):
    await sandbox.owner.approve_agent(sandbox.agent, await sandbox.now() + 600)
    soon = await client.call("agent_status")
    assert soon["ready"] and soon["nextTool"] == "setup_agent" and "Renew" in soon["message"]

    await sandbox.advance(700)
    expired = await client.call("agent_status")
    assert expired["isExpired"] and not expired["ready"] and "stop orders" not in expired["message"]

    renewed = await done(client, "setup_agent", {"expiryDays": 365})
    assert renewed["revoked"] == [sandbox.agent] and await sandbox.agent_expiry() == 0
    assert (await client.call("agent_status"))["daysRemaining"] in (364, 365)


async def test_a_gasless_renewal_says_that_the_old_agent_is_still_approved(client, sandbox):
    renewed = await done(client, "setup_agent", RENEW, KEEP_OLD)
    assert f"{sandbox.agent} is still approved" in renewed["message"]

    revoked = await done(client, "revoke_agent", {"agentAddress": sandbox.agent})

    assert not revoked["localKeyCleared"] and await sandbox.agent_expiry() == 0
    assert [path.name for path in sandbox.home.rglob("*.key")] == ["agent.key"]
    await client.call("place_order", ORDER)


@pytest.mark.newcomer
async def test_limits_beyond_the_defaults_take_a_second_signature(client):
    ended = await done(client, "setup_agent", form={"orderNotional": "300000", "maxSlippage": "1"})

    assert len([step for step in ended["trail"] if "signed" in step["event"]]) == 2
    assert await limit(client, "orderNotional") == "300000"
    assert await limit(client, "maxSlippage") == "0.01"

    renewed = await done(client, "setup_agent", RENEW, KEEP_OLD)
    assert len([step for step in renewed["trail"] if "signed" in step["event"]]) == 1
    assert await limit(client, "orderNotional") == "300000"


@pytest.mark.newcomer
@pytest.mark.parametrize(
    "form",
    [
        {"expiryDays": "0"},
        {"expiryDays": "366"},
        {"expiryDays": "1.5"},
        {"dailyCost": ""},
        {"dailyCost": "-1"},
        {"dailyCost": "1e400"},
        {"ammMinOutput": "0"},
        {"password": "long enough", "passwordAgain": "long enuff"},
    ],
)
async def test_a_form_with_a_mistake_stages_no_key(client, sandbox, form):
    async with visit((await client.call("setup_agent"))["url"]) as page:
        with pytest.raises(BorosError, match="needs"):
            await page.next(form)

    assert not list(sandbox.home.rglob("*.key"))


@pytest.mark.newcomer
@pytest.mark.parametrize("trouble", ["refuses", "is down", "pretends"])
async def test_without_the_relay_the_wallet_sends_the_approval(
    client, sandbox, monkeypatch, trouble
):
    monkeypatch.setattr(pending_tx, "RELAY_SECONDS", 0.2)
    pretence = {"approveAgentResult": {"txHash": "0x" + "ab" * 32, "status": "success"}}
    reply = {"refuses": (400,), "is down": (503,), "pretends": (201, pretence)}[trouble]
    sandbox.api.fail("/v1/send-txs/approve", *reply)
    started = await client.call("setup_agent")

    async with visit(started["url"]) as page:
        try:
            await page.answer(await page.ask_wallet(await page.next()))
        except BorosError as refusal:
            assert "send it from your wallet" in refusal.hint
        assert (await page.settled())["phase"] == "ready"
        assert not (await client.call("agent_status"))["configured"]
        await page.complete()

    assert await sandbox.agent_expiry((await succeeded(client, started))["agentAddress"])


@pytest.mark.newcomer
async def test_a_hardware_wallets_signature_is_accepted(client, sandbox):
    started = await client.call("setup_agent")
    async with visit(started["url"]) as page:
        signature = await page.ask_wallet(await page.next())
        await page.answer(f"{signature[:-2]}{int(signature[-2:], 16) - 27:02x}")

    assert await sandbox.agent_expiry((await succeeded(client, started))["agentAddress"])


async def test_a_declined_renewal_keeps_the_working_key_and_no_other(client, sandbox):
    started = await client.call("setup_agent", RENEW)
    async with visit(started["url"]) as page:
        await page.next()
        await page.post(f"{page.watch}/answer", {"rejected": True})

    assert (await outcome(client, started))["error"]["code"] == "USER_CANCELLED"
    assert [path.name for path in sandbox.home.rglob("*.key")] == ["agent.key"]
    await client.call("place_order", ORDER)


async def test_any_agent_can_be_looked_up(client, sandbox):
    await sandbox.other.approve_agent(AGENT, await sandbox.now() + 2 * DAY + 600)

    found = await client.call("agent_status", {"agentAddress": AGENT, "userAddress": OTHER})

    assert (found["isApproved"], found["daysRemaining"]) == (True, 2)
    assert not (await client.call("agent_status", {"agentAddress": AGENT}))["isApproved"]
    assert (await client.fail("revoke_agent", {"agentAddress": AGENT}))[
        "code"
    ] == "AGENT_NOT_APPROVED"


async def test_profiles_keep_agents_and_limits_apart(connect, sandbox):
    first, second = await connect(), await connect(BOROS_PROFILE="second")
    assert not (await second.call("agent_status"))["configured"]

    await done(second, "setup_agent", form={"orderNotional": "1"})

    assert (await first.call("agent_status"))["agentAddress"] == sandbox.agent
    assert (await second.fail("place_order", ORDER))["code"] == "LIMIT_EXCEEDED"
    await first.call("place_order", ORDER)


async def test_another_process_takes_up_a_renewal_and_a_revocation(connect, sandbox):
    trader, owner = await connect(), await connect()
    await trader.call("place_order", ORDER)

    agent = (await done(owner, "setup_agent", RENEW))["agentAddress"]
    await trader.call("place_order", ORDER | {"size": "2"})
    assert await sandbox.agent_nonce(agent) > 0

    await complete_link((await owner.call("revoke_agent"))["url"])
    assert (await trader.fail("place_order", ORDER))["code"] == "AGENT_NOT_SETUP"


async def test_an_agent_approved_for_ever_can_be_revoked_on_the_page(client, sandbox):
    await sandbox.owner.approve_agent(OTHER, 2**64 - 1)

    revoked = await done(client, "revoke_agent", {"agentAddress": OTHER})

    assert revoked["revoked"] == [OTHER]


async def test_the_working_agent_approved_for_ever_can_be_kept_or_renewed(client, sandbox):
    agent = (await client.call("agent_status"))["agentAddress"]
    await sandbox.owner.approve_agent(agent, 2**64 - 1)

    assert (await client.call("setup_agent"))["expiryDate"] is None
    assert (await done(client, "setup_agent", RENEW))["revoked"] == [agent]
