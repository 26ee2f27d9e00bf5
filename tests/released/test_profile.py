"""What commit 6ce1679 stored opens whole, and needs no new signature.

write_profile.py made the archive, whose seen.json holds what that commit answered. These tests
share one paper account and reach it only as users do. None depends on another's having run.
"""

import json
import tarfile
from decimal import Decimal
from pathlib import Path

import pytest

from tests.server.http.served import Served
from tests.support import guard
from tests.support.client import Holder, over_stdio

ARCHIVE = Path(__file__).with_name("profile.tar.xz")
with tarfile.open(ARCHIVE) as _archive:
    SEEN = json.load(_archive.extractfile("seen.json"))
ACTIONS, STOP, UNKNOWN = SEEN["actions"], SEEN["stop"], SEEN["unknown"]
LONG = {"marketId": 1, "side": "long", "orderType": "market", "mode": "execute"}
# Prose may be reworded, and these figures describe the account at the time of asking.
MAY_CHANGE = {"label", "summary", "note", "healthAfter", "freeMarginAfter", "liquidationApr"}


def assert_kept(old, new):
    """Every field of the old answer is in the new one, which may have more."""
    if isinstance(old, dict):
        assert old.keys() - MAY_CHANGE <= new.keys()
        for name in old.keys() - MAY_CHANGE:
            assert_kept(old[name], new[name])
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_kept(*pair)
    else:
        assert new == old


def by(field, listing):
    return {row[field]: row for row in listing["items"]}


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="tar")
    return {
        "BOROS_HOME": str(folder / "home"),
        "BOROS_SANDBOX": "1",
        "BOROS_CU_PER_MINUTE": "100000",
    }


@pytest.fixture(scope="module")
async def paper(env, tmp_path_factory):
    """A server on the profile. `found` has its answers from before any test traded."""
    holder, user = Holder(), tmp_path_factory.mktemp("user")
    with pytest.MonkeyPatch.context() as patch:
        guard.isolate(patch, user)
        client = await holder.enter(over_stdio(env, log=user / "server.log"))
    try:
        waiting = {"actionId": UNKNOWN["actionId"], "waitSeconds": 45}
        client.found = {"unknown": await client.call("get_action", waiting)}
        for tool in ("get_limits", "get_positions", "get_orders", "get_action"):
            client.found[tool] = await client.call(tool)
        yield client
    finally:
        await holder.close()


async def size(client, market_id):
    return Decimal(by("marketId", await client.call("get_positions"))[market_id]["signedSize"])


async def latest_action(client):
    return (await client.call("get_action"))["items"][0]["actionId"]


async def test_the_limits_are_as_signed_and_then_tightened(paper):
    limits = paper.found["get_limits"]
    rows = by("limit", limits)

    assert (limits["grantedBy"], limits["reduceOnly"]) == ("owner", False)
    assert (rows["orderMargin"]["value"], rows["dailyCost"]["value"]) == ("8000", "900")
    assert (rows["orderNotional"]["value"], rows["maxSlippage"]["value"]) == ("200000", "0.01")
    for name, old in by("limit", SEEN["limits"]).items():
        assert rows[name]["value"] == old["value"], name
    assert_kept(SEEN["limits"]["prices"], limits["prices"])


async def test_the_budgets_count_what_was_spent(paper):
    old, new = by("limit", SEEN["limits"]), by("limit", paper.found["get_limits"])

    def added(name):
        return Decimal(new[name]["used"]) - Decimal(old[name]["used"])

    # The interrupted order came after the old figures: 1.5 ETH at $2,500.
    assert (added("dailyNotional"), added("dailyGas")) == (3750, 0)
    assert 0 < added("dailyMargin") < 50 and 0 < added("dailyCost") < 2


async def test_the_paper_account_has_its_positions_and_orders(paper):
    positions = by("marketId", paper.found["get_positions"])
    orders = by("orderId", paper.found["get_orders"])

    held = {market: (row["signedSize"], row["isCross"]) for market, row in positions.items()}
    assert held == {1: ("9.5", True), 3: ("-2", True), 6: ("2000", False)}
    assert positions[6]["fixedApr"] == ACTIONS["isolated"]["outcome"]["averageApr"]
    assert len(orders) == 6
    assert_kept(by("orderId", SEEN["orders"]), orders)


async def test_the_unknown_action_is_settled_and_does_not_trade_again(paper):
    settled, before = paper.found["unknown"], await size(paper, 1)

    again = await paper.call("place_order", UNKNOWN["arguments"])

    assert (settled["status"], settled["filledSize"]) == ("succeeded", "1.5")
    assert (again["actionId"], again["txHash"]) == (UNKNOWN["actionId"], settled["txHash"])
    assert await size(paper, 1) == before


@pytest.mark.parametrize("name", ACTIONS)
async def test_a_client_order_id_returns_its_first_outcome(paper, name):
    first, before = ACTIONS[name], (await latest_action(paper), await size(paper, 1))

    assert_kept(first["outcome"], await paper.call(first["tool"], first["arguments"]))
    assert (await latest_action(paper), await size(paper, 1)) == before


async def test_a_client_order_id_is_still_refused_for_another_order(paper):
    error = await paper.fail("place_order", ACTIONS["order"]["arguments"] | {"size": "11"})

    assert error["code"] == "INVALID_PARAMS"
    assert error["details"]["actionId"] == ACTIONS["order"]["outcome"]["actionId"]


async def test_the_history_lists_every_old_action(paper):
    listed = by("actionId", paper.found["get_action"])

    assert_kept(by("actionId", SEEN["history"]), listed)
    assert listed[UNKNOWN["actionId"]]["status"] == "succeeded"


async def test_an_old_order_stop_and_wallet_action_are_shown(paper):
    for old in (ACTIONS["order"]["outcome"], SEEN["deposit"], STOP):
        assert_kept(old, await paper.call("get_action", {"actionId": old["actionId"]}))
    stop = await paper.call("get_action", {"actionId": STOP["stopActionId"]})
    assert (stop["status"], stop["orderId"]) == ("succeeded", STOP["orderId"])


async def test_the_old_preview_can_be_confirmed(paper):
    done = await paper.call("confirm_action", {"previewId": SEEN["preview"]["previewId"]})

    assert (done["status"], done["filledSize"]) == ("succeeded", "0.5")
    assert await size(paper, 3) == Decimal("-1.5")


async def test_the_stop_and_the_resting_order_can_be_cancelled(paper):
    (resting,) = ACTIONS["resting"]["outcome"]["orderIds"]
    assert by("orderId", await paper.call("get_orders")).keys() >= {STOP["orderId"], resting}

    await paper.call("cancel_stop_orders", {"orderIds": [STOP["orderId"]]})
    await paper.call("cancel_orders", {"marketId": 1, "orderIds": [resting]})

    assert (await paper.call("get_orders", {"marketId": 1}))["items"] == []


async def test_an_order_beyond_the_default_limits_fills_up_to_the_tightened_ones(paper):
    before = await size(paper, 1)

    # The default is $100,000. The owner signed $300,000, which was tightened to $200,000.
    refused = await paper.fail("place_order", LONG | {"size": "$210k"})
    filled = await paper.call("place_order", LONG | {"size": "$110k"})

    assert refused["code"] == "LIMIT_EXCEEDED"
    assert (filled["status"], filled["filledSize"]) == ("succeeded", "44")
    assert await size(paper, 1) == before + 44


async def test_the_oauth_client_is_still_signed_in_and_refreshes(paper, env, tmp_path):
    old = SEEN["oauth"]
    # Tokens are bound to the public address, so the server stands as if behind a proxy there.
    options = "--owner", old["owner"], "--public-url", old["origin"]
    served = await Served.start(env, options, tmp_path / "http.log")
    try:
        await served.until_listening()
        served.http.headers["Host"] = old["origin"].removeprefix("http://")
        grant = {"grant_type": "refresh_token", "refresh_token": old["refresh_token"]}
        with_old = await served.post(old["access_token"])
        renewed = await served.http.post("/token", data=grant | {"client_id": old["clientId"]})
        assert renewed.status_code == 200, renewed.text
        with_new = await served.post(renewed.json()["access_token"])
        with_none = await served.post()
    finally:
        await served.stop()

    assert renewed.json()["scope"] == old["scope"]
    assert "place_order" in with_old.text and "place_order" in with_new.text
    assert with_none.status_code == 401
