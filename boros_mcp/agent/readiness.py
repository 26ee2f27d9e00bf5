"""What stands between the owner and a trade, in the order in which to deal with it."""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple

from boros_mcp.agent import enrolment
from boros_mcp.agent.key import AgentIdentity
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MAIN_ACCOUNT
from boros_mcp.protocol.units import DAY, expiry_text
from boros_mcp.venue.api import indexer
from boros_mcp.venue.api.indexer import LOW_GAS_USD
from boros_mcp.venue.best_effort import if_available
from boros_mcp.wallet.screen import span_text
from boros_mcp.wiring import App

Data = dict[str, Any]
_RENEW_WITHIN = 3 * DAY


class Item(NamedTuple):
    step: str
    ok: bool | None  # None where it could not be checked.
    detail: str
    next_tool: str | None = None


async def approval(app: App, owner: str, agent: str, account_id: int = MAIN_ACCOUNT) -> Data:
    read = app.venue.chain.contracts.agent_expiry(owner, agent, account_id)
    snapshot = await app.venue.chain.snapshot(extra=[read])
    (expiry,) = snapshot.extra
    left = max(0, expiry - snapshot.head.time)
    return {
        "agentAddress": agent,
        "accountId": account_id,
        "isApproved": left > 0,
        "isExpired": expiry > 0 and not left,
        "expiryTime": expiry,
        "expiryDate": expiry_text(expiry),
        "secondsRemaining": left,
        "daysRemaining": left // DAY,
    }


async def status(app: App) -> Data:
    waiting = await enrolment.recover(app)
    identity, owner = app.profile.keystore.identity(), app.profile.keystore.owner()
    data: Data = {"configured": identity is not None, "chainId": app.venue.network.chain_id}
    data |= {
        "network": app.venue.network.name,
        "profile": app.settings.profile,
        "rootAddress": owner,
    }
    (facts, agent, expiry), collateral, gas = await asyncio.gather(
        _agent(app, identity), _collateral(app, owner), _gas(app, owner)
    )
    if waiting:
        detail = "A new agent is approved, and needs its password to finish the set-up."
        agent = Item("agent", False, detail, "setup_agent")
    items = [agent, collateral, gas, expiry]
    missing = next((item for item in items if item.ok is False), None)
    ready = all(item.ok is not False for item in items[:3]) and not app.settings.read_only
    return {
        "ready": ready,
        "message": missing.detail if missing else "Ready to trade." if ready else "Read-only.",
        "nextTool": missing.next_tool if missing else None,
        "checklist": [{"step": i.step, "ok": i.ok, "detail": i.detail} for i in items],
        **data,
        **facts,
    }


async def _agent(app: App, identity: AgentIdentity | None) -> tuple[Data, Item, Item]:
    problem = await _key_problem(app)
    if identity is None:
        damaged = problem and problem.code != "AGENT_NOT_SETUP"
        detail = (
            f"{problem.message} {problem.hint}" if problem and damaged else "No agent is set up."
        )
        return {}, Item("agent", False, detail, "setup_agent"), Item("expiry", None, "No agent.")
    facts = await approval(app, identity.owner, identity.agent)
    facts["locked"] = problem is not None or app.settings.read_only
    with suppress(BorosError):
        protection = facts["keyProtection"] = app.profile.keystore.protection()
        facts["passwordProtected"] = protection == "password"
    if app.profile.keystore.has_unprotected_original():
        facts["securityWarning"] = (
            "The original server's agent.enc has no password, so whoever can read it has the key. "
            "setup_agent with force=true replaces and revokes it."
        )
        warn(facts["securityWarning"])
    left = facts["secondsRemaining"]
    if not left:
        lapsed = "has expired, but its stop orders are live" if facts["isExpired"] else "is revoked"
        agent = Item("agent", False, f"The agent {lapsed}. Approve a new one.", "setup_agent")
        return facts, agent, Item("expiry", False, "Not approved.", "setup_agent")
    advice = "" if left > _RENEW_WITHIN else " Renew it with setup_agent and force=true."
    expiry = Item("expiry", not advice, f"Approved for {span_text(left)}.{advice}", "setup_agent")
    if problem:
        return (
            facts,
            Item("agent", False, f"{problem.message} {problem.hint}", "setup_agent"),
            expiry,
        )
    if not app.settings.read_only and (halt := await _halt(app, identity)):
        return facts, Item("agent", False, f"{halt.message} {halt.hint}", "change_limits"), expiry
    return facts, Item("agent", True, "Approved on-chain."), expiry


async def _key_problem(app: App) -> BorosError | None:
    try:
        if not app.settings.read_only:
            await app.profile.keystore.key()
    except BorosError as error:
        return error
    return None


async def _halt(app: App, identity: AgentIdentity) -> BorosError | None:
    try:
        return (
            await app.profile.policy.current(identity.owner, await app.profile.keystore.key())
        ).problem
    except BorosError as error:
        return error


async def _collateral(app: App, owner: str | None) -> Item:
    held = await app.venue.holdings.read(owner) if owner else None
    if held and any(account.equity > 0 for account in held.accounts.values()):
        return Item("collateral", True, "There is collateral on Boros.")
    return Item("collateral", False, "There is no collateral on Boros yet.", "deposit")


async def _gas(app: App, owner: str | None) -> Item:
    usd = await if_available(indexer.gas_balance(app.venue.api, owner)) if owner else 0
    if usd is None:
        return Item("gas", None, "Boros's API gave no answer, so the gas balance is unknown.")
    advice = "" if usd >= LOW_GAS_USD else " Top it up with pay_gas."
    return Item("gas", usd > 0, f"The gas balance is ${usd:.2f}.{advice}", "pay_gas")
