"""Puts an approved agent key to work together with its limits, also after a crash."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from boros_mcp.agent.key import AgentIdentity, AgentKey
from boros_mcp.agent.profile import Profile
from boros_mcp.portfolio.rule_log import RuleLog
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import from_hex
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.units import DAY
from boros_mcp.risk.limits import Limits
from boros_mcp.store.journal import JournalUnavailable
from boros_mcp.store.migrations import limits_v2
from boros_mcp.store.versioned import Versioned
from boros_mcp.venue.chain import Chain, succeeded

_AWAITS_SIGNERS_SECONDS = 14 * DAY


class Terms(Versioned, frozen=True):
    """What the owner agreed to on the page. It is staged with the key."""

    upgrades = (limits_v2.add_lines,)
    version: Literal[2] = 2
    limits: Limits
    lines: tuple[str, ...]
    limits_signature: str | None = None
    replaces: str | None
    serial: int | None = None  # The limits' next one, when the page showed them.


async def agent_expiries(chain: Chain, owner: str, agents: Iterable[str]) -> dict[str, int]:
    asked = sorted(agents)
    keys = (AgentIdentity(owner, agent) for agent in asked)
    return dict(zip(asked, await expiries(chain, keys), strict=True))


async def approvals(chain: Chain, owner: str, agents: Iterable[str]) -> dict[str, int]:
    """The expiry of each agent that is not revoked. An expired one's stop orders still run."""
    found = await agent_expiries(chain, owner, agents)
    return {agent: expiry for agent, expiry in found.items() if expiry}


async def expiries(chain: Chain, keys: Iterable[AgentIdentity]) -> list[int]:
    reads = [*map(chain.contracts.key_expiry, keys)]
    return await chain.read(*reads) if reads else []


async def _end_revoked_rules(profile: Profile, owner: str) -> None:
    """Once a new agent is approved, an earlier revocation would look like part of the renewal."""
    with suppress(JournalUnavailable):
        log, module = RuleLog(profile.journal), profile.keystore.module()
        rules = [rule for rule in log.open(owner) if rule.is_live]
        keys = list({AgentIdentity(owner, rule.agent, module) for rule in rules if rule.agent})
        found = zip(keys, await expiries(profile.venue.chain, keys), strict=True)
        if revoked := {key.agent for key, expiry in found if not expiry}:
            log.end(owner, "revoked", [rule.id for rule in rules if rule.agent in revoked])


async def is_approved(chain: Chain, key: AgentIdentity) -> bool:
    _, (read,) = await chain.simulate([[chain.contracts.key_expiry(key)]])
    is_undeployed = isinstance(read, Revert) and read.name == "AddressEmptyCode"
    return not is_undeployed and bool(succeeded(read)[0])


async def stage(
    profile: Profile,
    key: AgentKey,
    limits: Limits,
    password: str | None = None,
    limits_signature: str | None = None,
    serial: int | None = None,
) -> Terms:
    await _end_revoked_rules(profile, key.identity.owner)
    current = profile.keystore.identity()
    terms = Terms(
        limits=limits,
        lines=tuple(limits.lines()),
        limits_signature=limits_signature,
        replaces=current.agent if current else None,
        serial=serial,
    )
    await profile.keystore.stage(key, password, terms.model_dump_json().encode())
    return terms


async def activate(profile: Profile, key: AgentKey, terms: Terms) -> None:
    """The key stays staged until the end, so a crash at any point is made good by `recover`."""
    owner, agent = key.identity.owner, key.identity.agent
    async with profile.lock:
        if key.identity not in profile.keystore.staged():
            return  # Another process has finished it.
        profile.keystore.activate(key)
        if not terms.limits_signature or not await _install_signed(profile, owner, terms):
            limits = terms.limits
            if terms.serial not in (None, profile.policy.next_serial()):
                # The page did not show what was tightened while the wallet was open.
                limits = limits.capped_by((await profile.policy.current(owner, None)).limits)
            if profile.policy.needs_owner_signature(owner, limits):
                limits = limits.capped_by(Limits.defaults({}))
            profile.policy.install_for_agent(key, limits)
        await profile.keystore.unstage(agent)


async def _install_signed(profile: Profile, owner: str, terms: Terms) -> bool:
    """The signature is void if the limits were changed meanwhile. The defaults then cap them."""
    try:
        await profile.policy.install_signed(
            owner, terms.limits, from_hex(terms.limits_signature or ""), terms.lines
        )
    except BorosError as error:
        if error.code != "INVALID_SIGNATURE":
            raise
        return False
    return True


async def enrol(profile: Profile, key: AgentKey) -> None:
    limits = await profile.policy.offer_for_agent(key.identity.owner)
    await activate(profile, key, await stage(profile, key, limits))


async def recover(profile: Profile, password: str | None = None) -> AgentIdentity | None:
    """Finishes a set-up that was cut short. Gives an approved key that it could not open."""
    if profile.settings.read_only:
        return None
    for staged in profile.keystore.staged():
        if not await is_approved(profile.venue.chain, staged):
            if profile.keystore.staged_age(staged.agent) > _AWAITS_SIGNERS_SECONDS:
                await profile.keystore.unstage(staged.agent)
            continue
        try:
            key, note = await profile.keystore.open_staged(staged.agent, password)
        except BorosError as error:
            if password:
                raise
            if error.code in ("AGENT_LOCKED", "WRONG_PASSWORD"):
                return staged
            continue
        current = profile.keystore.identity()
        with suppress(ValueError):
            terms = Terms.parse(note, profile.keystore.path.with_name("staged"))
            # A key that was set up later has taken this one's place.
            if current is None or current.agent in (terms.replaces, staged.agent):
                await activate(profile, key, terms)
    return None
