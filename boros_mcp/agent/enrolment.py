"""Puts an approved agent key to work together with its limits, also after a crash."""

from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from boros_mcp.agent.key import AgentIdentity, AgentKey
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import from_hex
from boros_mcp.protocol.units import DAY
from boros_mcp.risk.limits import Limits
from boros_mcp.wallet.actions.revocation import approvals
from boros_mcp.wiring import App


class Terms(BaseModel):
    """What the owner agreed to on the page. It is staged with the key."""

    version: Literal[1] = 1
    limits: Limits
    limits_signature: str | None = None
    replaces: str | None


async def stage(
    app: App,
    key: AgentKey,
    limits: Limits,
    password: str | None = None,
    limits_signature: str | None = None,
) -> Terms:
    current = app.profile.keystore.identity()
    terms = Terms(
        limits=limits,
        limits_signature=limits_signature,
        replaces=current.agent if current else None,
    )
    await app.profile.keystore.stage(key, password, terms.model_dump_json().encode())
    return terms


async def activate(app: App, key: AgentKey, terms: Terms) -> None:
    """The key stays staged until the end, so a crash at any point is made good by `recover`."""
    owner, agent = key.identity.owner, key.identity.agent
    async with app.profile.lock:
        if key.identity not in app.profile.keystore.staged():
            return  # Another process has finished it.
        app.profile.keystore.activate(key)
        if not terms.limits_signature or not await _install_signed(app, owner, terms):
            beyond = app.profile.policy.needs_owner_signature(owner, terms.limits)
            defaults = Limits.defaults({}).figures
            limits = terms.limits.tightened(defaults) if beyond else terms.limits
            app.profile.policy.install_for_agent(key, limits)
        await app.profile.keystore.unstage(agent)


async def _install_signed(app: App, owner: str, terms: Terms) -> bool:
    """The signature is void if the limits were changed meanwhile. The defaults then cap them."""
    try:
        await app.profile.policy.install_signed(
            owner, terms.limits, from_hex(terms.limits_signature or "")
        )
    except BorosError as error:
        if error.code != "INVALID_SIGNATURE":
            raise
        return False
    return True


async def enrol(app: App, key: AgentKey) -> None:
    await activate(
        app, key, await stage(app, key, await app.profile.policy.offer(key.identity.owner))
    )


async def recover(app: App, password: str | None = None) -> AgentIdentity | None:
    """Finishes a set-up that was cut short. Gives an approved key that it could not open."""
    if app.settings.read_only:
        return None
    for staged in app.profile.keystore.staged():
        if not await approvals(app.venue.chain, staged.owner, [staged.agent]):
            if app.profile.keystore.staged_age(staged.agent) > DAY:
                await app.profile.keystore.unstage(staged.agent)
            continue
        try:
            key, note = await app.profile.keystore.open_staged(staged.agent, password)
        except BorosError as error:
            if password:
                raise
            if error.code in ("AGENT_LOCKED", "WRONG_PASSWORD"):
                return staged
            continue
        current = app.profile.keystore.identity()
        with suppress(ValueError):
            terms = Terms.model_validate_json(note)
            # A key that was set up later has taken this one's place.
            if current is None or current.agent in (terms.replaces, staged.agent):
                await activate(app, key, terms)
    return None
