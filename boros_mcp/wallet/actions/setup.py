"""Decides what `setup_agent` leads to: an approval, a guard, an unlocking, or nothing."""

from typing import Literal

from boros_mcp.agent import enrolment, readiness
from boros_mcp.agent.profile import Profile
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.units import DAY, Usd
from boros_mcp.wallet.actions import stop_sections
from boros_mcp.wallet.actions.agent_approval import ApproveAgent
from boros_mcp.wallet.actions.guard.setup import GuardSetup
from boros_mcp.wallet.actions.unlocking import EACH_COMMAND, Unlock
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.task import Ending, Task, WalletStep

_WORTH_RENEWING = DAY // 2  # So that a repeat of the call that has just renewed asks for nothing.


class SetupStep(WalletStep, frozen=True):
    kind: Literal["setup_agent"] = "setup_agent"
    days: int
    asks_for_days: bool = False  # They were given, and are not just the default.
    force: bool
    guarded: bool | None = None  # None is whichever the profile has.
    market_ids: tuple[int, ...] = ()
    cap_usd: Usd | None = None

    async def task(self, profile: Profile, stops: StopReader) -> Task:
        instead = None if self.force else await _instead_of_a_new_agent(profile, stops, self)
        current, has_guard = profile.keystore.identity(), profile.keystore.module() is not None
        is_guarded = has_guard if self.guarded is None else self.guarded
        if current and is_guarded != has_guard:
            kind = "a guarded account" if has_guard else "a plain agent"
            raise InvalidParams(
                "guarded",
                f"this profile has {kind}, whose funds are in another Boros account.",
                hint="Use another --profile, or first withdraw and call revoke_agent.",
            )
        if not is_guarded:
            if self.market_ids:
                hint = "Pass guarded=true, or see change_limits for a plain agent's markets."
                raise InvalidParams("marketIds", "only a guard lists markets.", hint=hint)
            if self.cap_usd:
                hint = "Pass guarded=true, or see change_limits for a plain agent's limits."
                raise InvalidParams("capUsd", "only a guard has a cap.", hint=hint)
            return instead or ApproveAgent(profile, stops, self.days)
        # Changing a guard takes the owner's wallet, and not the key.
        if instead and not (current and (self.guarded or self.market_ids or self.cap_usd)):
            return instead
        return GuardSetup(
            profile, stops, self.days, self.market_ids, new_key=self.force, cap=self.cap_usd
        )


class AlreadySetUp(Task):
    tool, title = "setup_agent", "Keep the agent that is already approved"

    def __init__(self, reader: StopReader, owner: str, facts: Facts) -> None:
        super().__init__(reader.venue.chain, owner, facts)
        self._reader = reader

    async def begin(self) -> Ending:
        """A renewal that was cut short may have left stop orders to move."""
        agent = self.facts.agent_address
        assert self.owner and agent
        moved, _ = await stop_sections.move(self, self._reader, self.owner, agent)
        advice = (
            "An approved agent is already in use, and its expiry is unchanged. To renew it, pass "
            "an expiryDays that ends later. To replace it, pass force=true."
        )
        advice = f"{advice} {self.facts.message or ''}".strip()
        return Ending("", facts=moved | Facts(message=advice, next_tool="agent_status"))


async def _instead_of_a_new_agent(
    profile: Profile, stops: StopReader, step: SetupStep
) -> Task | None:
    if await enrolment.recover(profile):
        return Unlock(profile)
    if not (current := profile.keystore.identity()):
        return None
    chain, owner = profile.venue.chain, current.owner
    if not (approval := await readiness.approval_of(chain, current)).is_approved:
        return None
    is_later = step.days * DAY - approval.seconds_remaining > _WORTH_RENEWING
    if is_later and step.asks_for_days:
        return None
    facts = Facts(agent_address=current.agent, root_address=owner, expiry_date=approval.expiry_time)
    try:
        await profile.keystore.key()
    except BorosError as error:
        if error.code != "AGENT_LOCKED":
            raise
        if not profile.is_for_one_command:
            return Unlock(profile)
        facts |= Facts(message=f"{error.message} {EACH_COMMAND}")
    return None if is_later and approval.needs_renewal else AlreadySetUp(stops, owner, facts)
