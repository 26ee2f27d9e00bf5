"""Finds an account's agents, and withdraws their approval."""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from boros_mcp.protocol.abi import ROUTER, Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import MAIN_ACCOUNT, pack_account, to_hex
from boros_mcp.store.keystore import Keystore
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.rpc import RpcUnavailable
from boros_mcp.wallet.proof import Proof
from boros_mcp.wallet.screen import Row, Screen, Section, date_text
from boros_mcp.wallet.task import Data, Form, Outcome, Task, Transaction, obstacle

_SEARCH_SECONDS = 8
_FIRST_SPAN = 2**14
INCOMPLETE = (
    "The RPC did not search all of the chain's history in time, so an older agent may be missing. "
    "revoke_agent takes any agent's address."
)


class Search(NamedTuple):
    agents: set[str]
    is_complete: bool


async def search_agents(chain: Chain, owner: str) -> Search:
    """From approval events, newest first, for as long as a person in a hurry can wait."""
    topics = [to_hex(ROUTER["AgentApproved"].topic), to_hex(pack_account(owner).ljust(32, b"\0"))]
    agents: set[str] = set()
    last, span = (await chain.head()).number, _FIRST_SPAN
    with suppress(TimeoutError, RpcUnavailable):
        async with asyncio.timeout(_SEARCH_SECONDS):
            while last >= 0:
                first = max(0, last - span)
                events = await chain.events([chain.network.router], topics, first, last)
                agents |= {event.args["agent"] for event in events}
                last, span = first - 1, span * 16
    return Search(agents, last < 0)


async def approvals(chain: Chain, owner: str, agents: Iterable[str]) -> dict[str, int]:
    """The expiry of each agent that is not revoked. An expired one's stop orders still run."""
    asked = sorted(agents)
    expiries = await chain.read(*(chain.contracts.agent_expiry(owner, agent) for agent in asked))
    return {agent: expiry for agent, expiry in zip(asked, expiries, strict=True) if expiry}


def revoking(chain: Chain, owner: str, agents: Collection[str]) -> tuple[Call, Proof]:
    call = chain.contracts.router("revokeAgent", (owner, MAIN_ACCOUNT, sorted(agents)))
    event, account = ROUTER["AgentRevoked"], pack_account(owner)
    return call, Proof.of(chain.network.router, event, account=account, agent=min(agents))


async def forget(keystore: Keystore, owner: str, agents: Iterable[str]) -> bool:
    """Destroys the keys of revoked agents, and says whether the working one was among them."""
    before = keystore.identity()
    if keystore.owner() == owner:
        with suppress(OSError):
            for agent in agents:
                await keystore.forget(agent)
    return before is not None and keystore.identity() is None


class Revoke(Task):
    tool, title, button = "revoke_agent", "Revoke the agent", "Revoke"

    def __init__(
        self, chain: Chain, keystore: Keystore, owner: str | None, agent: str | None
    ) -> None:
        """Without an agent, as when the key is lost, all that the chain shows are revoked."""
        super().__init__(chain, owner, {"agentAddress": agent} if agent else {})
        self._keystore = keystore
        self._agent = agent
        self._searches: dict[str, Search] = {}
        self._asked: Collection[str] = ()

    async def preview(self) -> Data:
        return {"agents": list(await self._approved(self.owner))} if self.owner else {}

    async def begin(self) -> None:
        if self.owner and self._agent:
            await self._approved(self.owner)

    async def screen(self, account: str | None) -> Screen:
        lead = "From the moment that this is confirmed, the agent can sign nothing for you."
        effects = Section(
            "What it changes",
            points=[
                "The agent's stop orders end, and its key is deleted from this computer.",
                "Your funds, positions and resting orders stay as they are.",
            ],
        )
        if account is None:
            return Screen(lead, sections=[effects])
        try:
            approved = await self._approved(account)
        except BorosError as refusal:
            return Screen(lead, obstacle=refusal.message)
        rows = [
            row
            for agent, expiry in approved.items()
            for row in (Row("Agent", agent), Row("Approved until", date_text(expiry), "Revoked"))
        ]
        search = self._searches.get(account)
        warnings = [INCOMPLETE] if search and not search.is_complete else []
        return Screen(lead, None, [Section("", rows), effects], warnings, steps=[self.title])

    async def next(self, account: str, form: Form) -> Transaction:
        self._asked = await self._approved(account)
        return Transaction(self.title, *revoking(self.chain, account, self._asked))

    async def proved(self, account: str, event: Event) -> Outcome:
        cleared = await forget(self._keystore, account, self._asked)
        data = {
            "revoked": list(self._asked),
            "isCurrentMcpAgent": cleared,
            "localKeyCleared": cleared,
            "message": "Its stop orders have ended. Positions and resting orders remain.",
        }
        text = "The agent can no longer act for you. Your positions and resting orders remain."
        return Outcome("Revoked", text, data)

    async def _approved(self, account: str) -> dict[str, int]:
        if not self._agent and account not in self._searches:
            self._searches[account] = await search_agents(self.chain, account)
        agents = [self._agent] if self._agent else self._searches[account].agents
        if approved := await approvals(self.chain, account, agents):
            return approved
        raise obstacle(
            "AGENT_NOT_APPROVED",
            "There is nothing to revoke: the chain shows no such approval for this account.",
            "See agent_status. setup_agent approves a new agent.",
        )
