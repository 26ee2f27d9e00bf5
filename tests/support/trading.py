"""Shorthands for tests of the order path."""

import pytest

from boros_mcp.execution import follow_up
from boros_mcp.execution.calls import sender
from boros_mcp.protocol.abi import ROUTER
from boros_mcp.protocol.ids import from_hex
from boros_mcp.protocol.units import to_raw
from boros_mcp.sandbox.api.calldata import decode
from boros_mcp.venue import chain, rpc


def market(size="0.5", side="long", market_id=1, **more):
    order = {"marketId": market_id, "side": side, "size": size, "orderType": "market"}
    return order | {"mode": "execute"} | more


def limit(size="0.5", apr="0.07", side="long", market_id=1, **more):
    return market(size, side, market_id, orderType="limit", limitApr=apr, **more)


def close(side="long", market_id=1, **more):
    return {"marketId": market_id, "side": side, "mode": "execute"} | more


def entry(size="1", side="long", tif="FOK", market_id=1, **more):
    order = {"marketId": market_id, "side": side, "size": size, "timeInForce": tif}
    return {"kind": "single", "ammId": 0} | order | more


async def preview_id(client, tool, arguments):
    data = await client.call(tool, arguments | {"mode": "simulate"})
    return {"previewId": data["previewId"]}


async def tighten(client, **figures):
    app = await client.backend.app()
    app.profile.policy.tighten({name: to_raw(figure) for name, figure in figures.items()})


async def used(client, name):
    """How much of one limit is taken, in dollars or as a count."""
    report = await (await client.backend.app()).profile.policy.report()
    return next(round(row.used / 10**18, 2) for row in report.items if row.limit == name)


async def owner_signature(sandbox, message):
    if sandbox.key.identity.module:
        return await sandbox.safe.sign_message(message.digest)
    signed = await sandbox.ctx.rpc.call(
        "eth_signTypedData_v4", sandbox.owner.address, message.to_json()
    )
    return from_hex(signed)


async def grant(client, sandbox, **figures):
    """The owner signs the limits, with these figures changed."""
    policy, owner = (await client.backend.app()).profile.policy, sandbox.root
    limits = (await policy.offer(owner)).changed({n: to_raw(f) for n, f in figures.items()})
    signature = await owner_signature(sandbox, policy.grant_message(owner, limits))
    await policy.install_signed(owner, limits, signature)


def last_request(sandbox, position=-1):
    """The struct that the agent signed, in the relay's last submission."""
    calldata = from_hex(sandbox.relay.submissions[-1]["datas"][position]["calldata"])
    return ROUTER.by_selector[calldata[:4]].decode_input(calldata)[0]


def functions(sandbox):
    """Those that the relay's last submission calls."""
    return [decode(call["calldata"])[0] for call in sandbox.relay.submissions[-1]["datas"]]


def signatures(sandbox):
    return {call["signature"] for sent in sandbox.relay.submissions for call in sent["datas"]}


@pytest.fixture
def impatient(monkeypatch):
    """Waits are short, and open actions are settled only when the test asks."""
    monkeypatch.setattr(sender, "PAUSES", (0, 0.01, 0.01, 0.01, 0.01, 0.01))
    monkeypatch.setattr(chain, "LAG_PAUSES", (0.01,) * len(chain.LAG_PAUSES))
    monkeypatch.setattr(rpc, "THROTTLED_PAUSES", (0.01,))
    monkeypatch.setattr(follow_up.FollowUp, "start", lambda _: None)
