"""A guard has one key, so each profile has a Safe, and nobody loses a key or funds unawares."""

import pytest

from boros_mcp.sandbox.owner import sign_link, visit
from tests.wallet.helpers import ORDER, WETH, done, opened, succeeded

pytestmark = pytest.mark.newcomer
GUARDED = {"guarded": True, "marketIds": [1]}
DEPOSIT = {"tokenId": WETH, "humanAmount": 5, "mode": "execute"}
LONG = ORDER | {"size": "0.5"}


async def signed(client, sandbox, arguments, **form) -> tuple[dict, str]:
    """As `sandbox sign` does it. Gives the result and its warnings."""
    started = await client.call("setup_agent", arguments)
    assert (await sign_link(started["url"], sandbox.network.chain_id, form))["ok"]
    await succeeded(client, started)
    ended = await client.envelope("get_action", {"actionId": started["actionId"]})
    return ended["data"], " ".join(ended.get("warnings", ()))


async def test_a_second_profile_gets_a_safe_of_its_own(connect, sandbox):
    eth, btc = await connect(BOROS_PROFILE="eth"), await connect(BOROS_PROFILE="btc")
    first = await done(eth, "setup_agent", GUARDED)
    await done(eth, "deposit", DEPOSIT)

    second, said = await signed(btc, sandbox, {"guarded": True, "marketIds": [2]})

    assert second["rootAddress"] != first["rootAddress"] and second["markets"] == [2]
    assert f"{first['rootAddress']}, with 5 WETH on Boros" in said and "profile eth" in said
    await eth.call("place_order", LONG)
    assert (await btc.call("get_positions"))["items"] == []

    await done(eth, "revoke_agent")  # It keeps its Safe all the same.
    third = await done(await connect(BOROS_PROFILE="third"), "setup_agent", GUARDED)
    assert third["rootAddress"] not in (first["rootAddress"], second["rootAddress"])
    assert (await done(eth, "setup_agent"))["rootAddress"] == first["rootAddress"]


async def test_taking_a_safe_names_the_key_that_ends_and_starts_no_tug_of_war(connect, sandbox):
    eth, btc = await connect(BOROS_PROFILE="eth"), await connect(BOROS_PROFILE="btc")
    first = await done(eth, "setup_agent", GUARDED)
    await done(eth, "deposit", DEPOSIT)

    second, said = await signed(btc, sandbox, GUARDED, safe=first["rootAddress"])

    assert second["rootAddress"] == first["rootAddress"]
    assert second["replaces"] == first["agentAddress"] and "ended the key of profile eth" in said
    assert "ask before calling setup_agent" in (await eth.fail("place_order", LONG))["hint"]
    refused = await eth.fail("setup_agent", GUARDED)
    assert refused["code"] == "AGENT_CHANGED" and "profile btc" in refused["message"]
    forced = await eth.envelope("setup_agent", {"force": True})
    assert "ends the key of profile btc" in " ".join(forced["warnings"])


async def test_the_word_new_passes_over_a_free_safe(client, sandbox):
    first = await done(client, "setup_agent", GUARDED)
    await done(client, "revoke_agent")

    second, said = await signed(client, sandbox, GUARDED, safe="new")

    assert second["rootAddress"] != first["rootAddress"] and first["rootAddress"] in said


async def test_the_page_leads_back_to_a_safe_whose_key_is_lost(
    client, connect, browser, metamask, tmp_path
):
    lost = await done(client, "setup_agent", GUARDED)
    await done(client, "deposit", DEPOSIT)
    afresh = await connect(BOROS_HOME=tmp_path / "another-computer", BOROS_SANDBOX_WALLET=None)

    started, tab = await opened(afresh, browser, metamask, "setup_agent", GUARDED)
    await tab.shows("New Safe", "5 WETH on Boros", "as after losing its key")
    await tab.inspect("guard-further-safe")
    await tab.fill("A Safe that you already have", lost["rootAddress"])
    await tab.shows("so this ends the key", "which this computer does not have")
    await tab.inspect("guard-takeover")
    await tab.click("Set it up")

    assert (await succeeded(afresh, started))["rootAddress"] == lost["rootAddress"]


async def test_a_link_whose_limits_have_changed_is_not_handed_out_again(client):
    await done(client, "setup_agent", GUARDED)
    stale = await client.call("setup_agent", {"force": True})
    async with visit(stale["url"]) as page:
        await page.state()
    assert (await client.call("setup_agent", {"force": True}))["url"] == stale["url"]

    await done(client, "change_limits", {"orderNotional": 150_000})

    assert (await done(client, "setup_agent", {"force": True}))["actionId"] != stale["actionId"]
