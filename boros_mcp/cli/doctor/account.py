"""Checks of the owner's account, from the picture that every report shows.

They name no size, address or exact time, by which a reader could find the account on the chain.
"""

import asyncio

from boros_mcp.agent.readiness import gas_level
from boros_mcp.cli.doctor.findings import Finding
from boros_mcp.portfolio.attention import Kind, needs_attention
from boros_mcp.portfolio.picture import Picture
from boros_mcp.protocol.units import WAD, cents_text, time_text
from boros_mcp.venue.api.stops import Stop
from boros_mcp.wiring import App

_NO_AGENT = Finding("skipped", "There is no agent.")
# The first three have checks of their own, and doctor never asks for the list of stop orders.
_NOT_REPEATED: tuple[Kind, ...] = ("agent_ending", "agent_ended", "low_gas", "stops_unknown")


async def _picture(app: App, *, with_gas: bool = False) -> Picture:
    """Its stop orders are those last seen, since listing them can sign for a new API key."""
    unlisted = asyncio.Future[list[Stop] | None]()
    unlisted.set_result(None)
    return await app.pictures.read(app.owner(), ask_boros=with_gas, listing=unlisted)


async def agent(app: App) -> Finding:
    if not app.profile.keystore.identity():
        return _NO_AGENT
    picture, renew = await _picture(app), "Run setup_agent to approve a new one."
    if not picture.agent_expiry:
        return Finding("failed", "It is revoked, or was never approved.", renew)
    day, kinds = time_text(picture.agent_expiry)[:10], [a.kind for a in needs_attention(picture)]
    if "agent_ended" in kinds:
        return Finding("failed", f"It expired on {day}.", renew)
    if "agent_ending" in kinds:
        return Finding("warning", f"It expires on {day}.", renew)
    return Finding("ok", f"It is approved until {day}.")


async def limits(app: App) -> Finding:
    if not (identity := app.profile.keystore.identity()):
        return _NO_AGENT
    await app.profile.policy.require_sound(identity.owner, None)
    return Finding("ok", "The owner's limits and the journal can be read.")


async def gas(app: App) -> Finding:
    if not app.profile.keystore.identity():
        return _NO_AGENT
    picture = await _picture(app, with_gas=True)
    if (usd := picture.gas) is None:
        if picture.guard:
            return Finding("warning", "The limits have no price for ETH.", "Run change_limits.")
        return Finding("failed", "Boros did not give the balance.", "Run get_gas_info to see why.")
    if (level := gas_level(usd)) == "enough":
        return Finding("ok", f"The balance is about ${usd / WAD:.0f}.")
    fix = "Top it up with pay_gas or vault_pay_treasury."
    if picture.guard:
        fix = "Send a little ETH to the hot key, whose address agent_status gives."
    detail = f"The balance is {cents_text(usd)}."
    return Finding("warning" if level == "low" else "failed", detail, fix)


async def attention(app: App) -> Finding:
    if not app.profile.keystore.identity():
        return _NO_AGENT
    found = (each.kind for each in needs_attention(await _picture(app)))
    if kinds := [kind for kind in dict.fromkeys(found) if kind not in _NOT_REPEATED]:
        detail = f"These need attention: {', '.join(kinds).replace('_', ' ')}."
        return Finding("warning", detail, "Run get_portfolio_summary for each one's next step.")
    return Finding("ok", "No position, stop order or vault needs attention.")
