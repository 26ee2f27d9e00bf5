"""A profile's key, approval and funds, read together."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from boros_mcp.agent import enrolment
from boros_mcp.agent.keystore import Protection
from boros_mcp.agent.profile import Profile
from boros_mcp.agent.readiness import Approval, approval_of
from boros_mcp.portfolio.positions import Portfolio
from boros_mcp.protocol.errors import BorosError, Problem


@dataclass(frozen=True)
class AgentState:
    approval: Approval | None = None  # None with no agent.
    key_problem: Problem | None = None
    halt: Problem | None = None  # Why only risk-reducing actions are signed.
    protection: Protection | None = None
    has_unprotected_original: bool = False


@dataclass(frozen=True)
class Readiness:
    owner: str | None
    agent: AgentState
    awaits_password: bool  # A new agent is approved, and its key is still staged.
    portfolio: Portfolio | None  # None with no owner.


async def status(profile: Profile, read: Callable[[str], Awaitable[Portfolio]]) -> Readiness:
    waiting = await enrolment.recover(profile)
    if not (owner := profile.keystore.owner()):
        return Readiness(None, await _agent(profile), bool(waiting), None)
    agent, portfolio = await asyncio.gather(_agent(profile), read(owner))
    return Readiness(owner, agent, bool(waiting), portfolio)


async def _agent(profile: Profile) -> AgentState:
    keystore, identity = profile.keystore, profile.keystore.identity()
    key = key_problem = halt = protection = None
    try:
        key = None if profile.settings.read_only else await keystore.key()
    except BorosError as error:
        key_problem = error.problem
    if identity is None:
        return AgentState(key_problem=key_problem)
    found = await approval_of(profile.venue.chain, identity)
    with suppress(BorosError):
        protection = keystore.protection()
    try:
        if key and found.is_approved:
            await profile.policy.require_sound(identity.owner, key)
    except BorosError as error:
        halt = error.problem
    return AgentState(found, key_problem, halt, protection, keystore.has_unprotected_original())
