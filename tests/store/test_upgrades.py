"""What a profile stores outlives a change of release, in either direction."""

import json
import sqlite3
from contextlib import closing, contextmanager, nullcontext
from decimal import Decimal

import pytest

from boros_mcp.agent.key import AgentKey
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import to_hex
from boros_mcp.protocol.units import WAD
from boros_mcp.risk.limits import LIMITS, Limits
from boros_mcp.sandbox.owner import complete_link
from boros_mcp.server.http.oauth.store import TokenStore
from boros_mcp.store.migrations.limits_v2 import add_lines
from tests.faults.audit import journal_path, query
from tests.support.trading import close, grant, market, owner_signature

STOP = {"marketId": 1, "type": "stop_loss", "stopApr": 0.07, "mode": "execute"}


def folder(sandbox):
    return journal_path(sandbox).parent


def edit(path, change):
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))


def reword(monkeypatch):
    for name, limit in LIMITS.items():
        monkeypatch.setitem(LIMITS, name, limit._replace(label=f"Now: {limit.label.upper()}"))


async def in_force(client):
    report = await client.call("get_limits")
    assert report["reduceOnly"] is False
    return {row["limit"]: row["value"] for row in report["items"]}


@pytest.mark.parametrize("stage", ["open", "closed"])
async def test_a_record_that_does_not_parse_costs_no_other_action(connect, sandbox, stage):
    client, order = await connect(), market("1", clientOrderId="kept")
    first = await client.call("place_order", order)
    odd = await client.call("place_order", market("2"))
    await connect.close(client)
    change = "stage = ?, record = json_remove(record, '$.agent')"
    query(sandbox, f"UPDATE action_records SET {change} WHERE id = ?", stage, odd["actionId"])
    client = await connect()

    listed = (await client.call("get_action"))["items"]

    assert not list(folder(sandbox).glob("*.damaged-*"))
    assert first["actionId"] in [row["actionId"] for row in listed]
    assert (await client.call("place_order", order))["actionId"] == first["actionId"]
    assert (await client.fail("place_order", market("0.7")))["code"] == "REDUCE_ONLY"
    await client.call("close_position", close())
    await grant(client, sandbox)
    await client.call("place_order", market("0.7"))
    assert await sandbox.position(1) == Decimal("0.7")


async def test_nothing_is_added_to_an_open_action_that_cannot_be_read(client, sandbox):
    await client.call("place_order", market("1"))
    query(sandbox, "UPDATE action_records SET stage = 'open', record = '{}'")

    assert (await client.fail("place_order", market("2")))["code"] == "REDUCE_ONLY"


def as_version_1(stored):
    stored.pop("lines", None)
    stored["version"] = 1
    for name in ("max_exposure", "daily_loss", "markets"):
        del stored["limits"][name]


@contextmanager
def lines_of_version_1(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Limits, "lines", lambda it: add_lines({"limits": it.model_dump()})["lines"])
        yield


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("signer", ["agent", "owner"])
async def test_reworded_labels_void_no_signature(connect, sandbox, monkeypatch, signer, version):
    client = await connect()
    policy = (await client.backend.app()).profile.policy
    with lines_of_version_1(monkeypatch) if version == 1 else nullcontext():
        if signer == "owner":
            await grant(client, sandbox, daily_notional=600_000, max_exposure=1_200_000)
        else:
            policy.install_for_agent(sandbox.key, await policy.default_limits())
    before = await in_force(client)
    if version == 1:
        edit(folder(sandbox) / "limits.json", as_version_1)

    reword(monkeypatch)
    client = await connect()

    assert await in_force(client) == before
    await client.call("place_order", market())


@pytest.mark.parametrize(("notional", "cost"), [(600_000, 900), (20_000, 100)])
async def test_limits_that_were_added_later_start_from_the_signed_ones_and_stay(
    connect, sandbox, monkeypatch, notional, cost
):
    client = await connect()
    with lines_of_version_1(monkeypatch):
        later = {"max_exposure": 2 * notional, "daily_loss": 5 * cost}
        await grant(client, sandbox, daily_notional=notional, daily_cost=cost, **later)
    edit(folder(sandbox) / "limits.json", as_version_1)
    client = await connect()

    for change in ({"dailyNotional": 0, "dailyCost": 0}, {"dailyNotional": 10**7}):
        if url := (await client.call("change_limits", change)).get("url"):
            await complete_link(url)
        figures = await in_force(client)
        assert figures["dailyNotional"] == str(change["dailyNotional"])
        assert (figures["maxExposure"], figures["dailyLoss"]) == (str(2 * notional), str(5 * cost))
    assert (await client.call("get_limits"))["markets"] == "all"


def _raise_in_both(stored):
    stored["limits"]["order_margin"] *= 10
    stored["lines"][0] += "0"


def _swap(stored):
    limits = stored["limits"]
    limits["order_margin"], limits["daily_margin"] = limits["daily_margin"], limits["order_margin"]


EDITS = {
    "a line and its figure": _raise_in_both,
    "two figures swapped": _swap,
    "a tight figure removed": lambda stored: stored["limits"].pop("daily_cost"),
    "a price added": lambda s: s["limits"]["prices"].update({"9": {"symbol": "X", "usd": 1}}),
    "an old file": lambda s: (as_version_1(s), s["limits"].update(daily_cost=10**30)),
}


@pytest.mark.parametrize("change", EDITS)
async def test_figures_that_were_not_signed_are_void(client, sandbox, change):
    await grant(client, sandbox, daily_cost=100)

    edit(folder(sandbox) / "limits.json", EDITS[change])

    assert (await client.fail("place_order", market()))["code"] == "REDUCE_ONLY"


async def test_a_set_up_that_version_1_left_staged_is_finished(connect, sandbox, monkeypatch):
    profile, owner = (await (await connect()).backend.app()).profile, sandbox.owner.address
    limits = (await profile.policy.offer(owner)).changed({"daily_cost": 900 * WAD})
    with lines_of_version_1(monkeypatch):
        signature = await owner_signature(sandbox, profile.policy.grant_message(owner, limits))
    terms = {"limits": limits.model_dump(), "limits_signature": to_hex(signature)}
    as_version_1(terms)
    note = json.dumps(terms | {"version": 1, "replaces": None})
    await profile.keystore.stage(AgentKey(owner, sandbox.key.reveal()), note=note.encode())

    reword(monkeypatch)
    client = await connect()
    await client.call("agent_status")

    assert (await in_force(client))["dailyCost"] == "900"


def make_newer(path):
    """Returns its bytes."""
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA user_version=999")
    else:
        edit(path, lambda stored: stored.update(version=999))
    return path.read_bytes()


def says_upgrade(error):
    return "newer boros-mcp" in error["message"] and "Upgrade" in error["hint"]


@pytest.mark.parametrize("name", ["agent.key", "limits.json", "journal.db"])
async def test_a_newer_file_is_refused_and_left_alone(connect, sandbox, name):
    client = await connect()
    await client.call("place_order", market("1"))
    await connect.close(client)
    newer, client = make_newer(path := folder(sandbox) / name), await connect()

    assert says_upgrade(await client.fail("place_order", market("2")))

    profile = (await client.backend.app()).profile
    with pytest.raises(BorosError, match="newer boros-mcp"):
        await profile.policy.offer(sandbox.owner.address)
        await profile.keystore.stage(AgentKey(sandbox.owner.address))
    assert (await client.call("get_positions"))["items"]
    assert (await client.call("emergency_exit", {"mode": "simulate"}))["status"] == "previewed"
    if name == "limits.json":
        await client.call("close_position", close())
    await profile.keystore.forget(sandbox.key.identity.agent)
    assert path.read_bytes() == newer


@pytest.mark.parametrize("name", ["api-key.json", "secrets/api-key.json"])
async def test_a_newer_api_key_is_refused_and_left_alone(connect, sandbox, name):
    client = await connect()
    await client.call("place_order", market("2"))
    await client.call("place_stop_order", STOP)
    await connect.close(client)
    newer, client = make_newer(path := folder(sandbox) / name), await connect()

    assert says_upgrade(await client.fail("place_stop_order", STOP | {"size": "0.5"}))

    for way_out in ("emergency_exit", "revoke_agent"):
        assert (await client.call(way_out, {"mode": "simulate"}))["status"] == "previewed"
    assert "newer boros-mcp" in str((await client.envelope("get_orders"))["warnings"])
    await client.call("close_position", close())
    assert path.read_bytes() == newer


def test_a_newer_oauth_store_is_refused_and_left_alone(tmp_path):
    TokenStore(tmp_path).close()
    newer = make_newer(tmp_path / "oauth.db")

    with pytest.raises(BorosError) as refused:
        TokenStore(tmp_path)

    assert says_upgrade(refused.value.to_json())
    assert (tmp_path / "oauth.db").read_bytes() == newer
