"""Withdraws the approval of an account's agents, which ends their stop orders and the API key."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from boros_mcp.agent.enrolment import approvals
from boros_mcp.agent.keystore import Keystore
from boros_mcp.agent.profile import Profile
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.portfolio.rule_log import RuleLog
from boros_mcp.protocol.abi import ROUTER, Call
from boros_mcp.protocol.errors import BorosError, Problem
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import MAIN_ACCOUNT, pack_account
from boros_mcp.protocol.units import date_text
from boros_mcp.store.journal import JournalUnavailable
from boros_mcp.venue.api.stops import Stop
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.chain import Chain
from boros_mcp.wallet.actions import stop_sections
from boros_mcp.wallet.actions.agent_search import SearchingTask
from boros_mcp.wallet.actions.stop_sections import stops_ended, stops_of
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.network_fee import network_fee
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.screen import NetworkFee, Row, Screen, Section
from boros_mcp.wallet.task import Ending, Form, Task, Transaction, WalletStep

KEYS_ETHER = "The old key's ETH goes to your Safe. If that key is locked or lost, so is its ETH."


def revoking(chain: Chain, owner: str, agents: Collection[str]) -> tuple[Call, ExpectedEvent]:
    call = chain.contracts.router("revokeAgent", (owner, MAIN_ACCOUNT, sorted(agents)))
    event, account = ROUTER["AgentRevoked"], pack_account(owner)
    return call, ExpectedEvent.of(chain.network.router, event, account=account, agent=min(agents))


async def forget(keystore: Keystore, owner: str, agents: Iterable[str]) -> bool:
    """Destroys the keys of revoked agents, and says whether the working one was among them."""
    before = keystore.identity()
    if keystore.owner() == owner:
        with suppress(OSError):
            for agent in agents:
                await keystore.forget(agent)
            if keystore.identity() is None:
                # Or one of these would take over, once the wallet confirms an old prompt.
                for staged in keystore.staged():
                    await keystore.unstage(staged.agent)
    return before is not None and keystore.identity() is None


def end_rules(profile: Profile, owner: str) -> None:
    """Without a journal there is no rule that could act."""
    with suppress(JournalUnavailable):
        RuleLog(profile.journal).end(owner, "revoked")


def _agents_section(title: str, approved: Mapping[str, int], after: str | None = None) -> Section:
    rows = [
        row
        for agent, expiry in approved.items()
        for row in (Row("Agent", agent), Row("Approved until", date_text(expiry), after))
    ]
    return Section(title, rows)


def _others_section(others: Mapping[str, int]) -> list[Section]:
    listed = _agents_section("Other agents, which stay approved", others)
    advice = "To end one of these too, ask your assistant to revoke it by its address."
    return [listed, Section("", points=[advice])] if others else []


def _others_text(others: Collection[str]) -> str:
    return f" Still approved: {', '.join(others)}." if others else ""


class RevokeStep(WalletStep, frozen=True):
    kind: Literal["revoke_agent"] = "revoke_agent"
    agent: str | None

    async def task(self, profile: Profile, stops: StopReader) -> Task:
        current = profile.keystore.identity()
        return Revoke(profile, stops, self.agent or (current.agent if current else None))


class Revoke(SearchingTask):
    tool, title, button = "revoke_agent", "Revoke the agent", "Revoke"

    def __init__(self, profile: Profile, reader: StopReader, agent: str | None) -> None:
        """The working agent takes with it every other of which this profile has had a key.

        Without an agent, as when the key is lost, all that the chain shows are revoked.
        """
        facts = Facts(agent_address=agent) if agent else None
        super().__init__(profile, profile.keystore.owner(), facts)
        self._profile, self._reader = profile, reader
        self._agent = agent
        working = profile.keystore.identity()
        self._is_working = bool(working and working.agent == agent)
        self._asked: tuple[str, ...] = ()
        self._stops: list[Stop] | None = None
        self._revoked_key: str | None = None

    async def preview(self) -> Facts:
        if not self.owner:
            return Facts()
        agents = await self._to_revoke(self.owner)
        if self._agent:
            await self.search(self.owner).catch_up()
        facts = Facts(agents=agents) | self._coverage(self.owner)
        if others := await self._others(self.owner, agents):
            facts |= Facts(remaining_agents=tuple(others))
        return facts | stops_ended(await self._read_stops(self.owner, agents))

    async def begin(self) -> None:
        if self.owner and self._agent:
            await self._to_revoke(self.owner)

    async def screen(self, account: str | None) -> Screen:
        lead = "From the moment that this is confirmed, the agent can sign nothing for you."
        effects = Section(
            "What it changes",
            points=[
                "The agent's stop orders and rules end, and its key is deleted from this computer.",
                "Your funds, positions and resting orders stay as they are.",
            ],
        )
        if account is None:
            return Screen(lead, sections=[effects], fee=NetworkFee())
        search = self.search(account)
        warnings, may_find_more = search.warnings, search.is_running and not self._agent
        if not (approved := await self._targets(account)) and not may_find_more:
            return Screen(lead, obstacle=(await self._nothing(account)).message)
        ending = await self._read_stops(account, approved)
        stops = await stop_sections.listed(self._reader.venue, account, "This ends", ending)
        others = _others_section(await self._others(account, approved))
        sections = [_agents_section("", approved, "Revoked"), effects, *stops, *others]
        if not self.hot_keys.isdisjoint(approved):
            warnings = [*warnings, KEYS_ETHER]
        fee = await network_fee(self, account, self._revoking(account, approved))
        return Screen(lead, None, sections, warnings, steps=[self.title], fee=fee)

    async def next(self, account: str, form: Form) -> Transaction:
        self._asked = await self._to_revoke(account)
        await self._read_stops(account, self._asked)
        if self._key_id(account):
            # Now, while the agent can still sign. An API that is down must not keep it alive.
            with suppress(OSError):
                revoked = await if_available(self._reader.keys.revoke(account))
                self._revoked_key = revoked or self._revoked_key
        asked = self._revoking(account, self._asked)
        assert asked
        return asked

    def _revoking(self, account: str, agents: Collection[str]) -> Transaction | None:
        plain = [agent for agent in agents if agent not in self.hot_keys]
        router = Transaction(self.title, *revoking(self.chain, account, plain)) if plain else None
        if guard := self.guard_revocation(account, agents):
            return replace(guard, step=guard.step if router else self.title).then(router)
        return router

    async def proved(self, account: str, event: Event) -> Ending:
        key_id = self._key_id(account)  # A new one, if stops were listed while the wallet asked.
        await self.search(account).catch_up()
        left = [agent for agent in await self._targets(account) if agent not in self._asked]
        others = await self._others(account, self._asked)
        await self.return_ether(self._asked)
        cleared, doubt = await forget(self._keystore, account, self._asked), self._doubt(account)
        if cleared:
            end_rules(self._profile, account)
        facts = Facts(
            revoked=self._asked,
            is_current_mcp_agent=cleared,
            local_key_cleared=cleared,
            message="Its stop orders have ended. Positions and resting orders remain."
            + _others_text(others)
            + doubt,
        )
        if others:
            facts |= Facts(remaining_agents=tuple(others))
        facts |= self._coverage(account) | stops_ended(self._stops)
        if key_id:
            facts |= Facts(api_key_revoked=key_id == self._revoked_key)
        if facts.api_key_revoked:
            with suppress(OSError):
                self._reader.keys.forget()
        sections = _others_section(others)
        if working := self._keystore.identity():  # A renewal may have left the old agent approved.
            moved, shown = await stop_sections.move(self, self._reader, account, working.agent)
            facts, sections = facts | moved, [*shown, *sections]
        else:
            title, venue = "No longer protecting your positions", self._reader.venue
            sections += await stop_sections.listed(venue, account, title, self._stops)
        if left:
            text = (
                f"Another agent was found after the wallet was asked, and is still approved.{doubt}"
            )
            error = Problem("PARTIAL", text, "Call revoke_agent again.")
            still = _agents_section("Still approved", others)
            return Ending("An agent remains", text, facts, [still], error)
        text = "The agent can no longer act for you. Your positions and resting orders remain."
        text += " You can still withdraw, or have your assistant set up a new agent."
        return Ending("Revoked", text + doubt, facts, sections)

    def _key_id(self, owner: str) -> str | None:
        working = self._keystore.identity()
        stays = working and self._agent and working.agent != self._agent
        return None if stays else self._reader.keys.key_id(owner)

    async def _read_stops(self, owner: str, agents: Collection[str]) -> list[Stop] | None:
        if not self._revoked_key:
            self._stops = await stops_of(self._reader, owner, agents)
        return self._stops

    async def _targets(self, account: str) -> dict[str, int]:
        if not self._agent:
            return await self.approved(account)
        own = self._keystore.known_agents() if self._is_working else set()
        hot = {key: at for key, at in (await self.hot_key(account)).items() if key == self._agent}
        return hot | await approvals(self.chain, account, {self._agent, *own})

    async def _others(self, account: str, targets: Collection[str]) -> dict[str, int]:
        approved = await self.approved(account)
        return {agent: expiry for agent, expiry in approved.items() if agent not in targets}

    async def _to_revoke(self, account: str) -> tuple[str, ...]:
        if not self._agent:
            await self.search(account).catch_up()
        if approved := await self._targets(account):
            return tuple(approved)
        if self._agent:
            await self.search(account).catch_up()
        raise await self._nothing(account)

    async def _nothing(self, account: str) -> BorosError:
        return BorosError(
            "AGENT_NOT_APPROVED",
            "There is nothing to revoke: the chain shows no such approval for this account."
            + _others_text(await self.approved(account))
            + self._doubt(account),
            hint="See agent_status. setup_agent approves a new agent.",
        )

    def _doubt(self, account: str) -> str:
        return self.search(account).doubt

    def _coverage(self, account: str) -> Facts:
        return Facts(all_agents_found=not self._doubt(account))
