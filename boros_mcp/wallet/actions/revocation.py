"""Withdraws the approval of an account's agents."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from boros_mcp.agent.enrolment import approvals
from boros_mcp.agent.keystore import Keystore
from boros_mcp.protocol.abi import ROUTER, Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import MAIN_ACCOUNT, pack_account
from boros_mcp.venue.chain import Chain
from boros_mcp.wallet.actions.agent_search import SearchingTask
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.screen import Row, Screen, Section, date_text
from boros_mcp.wallet.task import Data, Ending, Form, Transaction, obstacle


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
    return before is not None and keystore.identity() is None


class Revoke(SearchingTask):
    tool, title, button = "revoke_agent", "Revoke the agent", "Revoke"

    def __init__(
        self, chain: Chain, keystore: Keystore, owner: str | None, agent: str | None
    ) -> None:
        """Without an agent, as when the key is lost, all that the chain shows are revoked."""
        super().__init__(chain, owner, {"agentAddress": agent} if agent else {})
        self._keystore = keystore
        self._agent = agent
        self._asked: Collection[str] = ()

    async def preview(self) -> Data:
        if not self.owner:
            return {}
        return {"agents": await self._to_revoke(self.owner), **self._coverage(self.owner)}

    async def begin(self) -> None:
        if self.owner and self._agent:
            await self._to_revoke(self.owner)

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
        search = None if self._agent else self.search(account)
        warnings, may_find_more = (search.warnings, search.is_running) if search else ([], False)
        if not (approved := await self._approved(account)) and not may_find_more:
            return Screen(lead, obstacle=self._nothing(account).message)
        rows = [
            row
            for agent, expiry in approved.items()
            for row in (Row("Agent", agent), Row("Approved until", date_text(expiry), "Revoked"))
        ]
        return Screen(lead, None, [Section("", rows), effects], warnings, steps=[self.title])

    async def next(self, account: str, form: Form) -> Transaction:
        self._asked = await self._to_revoke(account)
        return Transaction(self.title, *revoking(self.chain, account, self._asked))

    async def proved(self, account: str, event: Event) -> Ending:
        left = []
        if not self._agent:
            await self.search(account).catch_up()
            left = [agent for agent in await self._approved(account) if agent not in self._asked]
        cleared, doubt = await forget(self._keystore, account, self._asked), self._doubt(account)
        data = {
            "revoked": list(self._asked),
            "isCurrentMcpAgent": cleared,
            "localKeyCleared": cleared,
            "message": f"Its stop orders have ended. Positions and resting orders remain.{doubt}",
            **self._coverage(account),
        }
        if left:
            text = (
                f"Another agent was found after the wallet was asked, and is still approved.{doubt}"
            )
            error = BorosError("PARTIAL", text, hint="Call revoke_agent again.")
            still = Section("Still approved", [Row("Agent", agent) for agent in left])
            return Ending(
                "An agent remains", text, data | {"remainingAgents": left}, [still], error
            )
        text = "The agent can no longer act for you. Your positions and resting orders remain."
        return Ending("Revoked", text + doubt, data)

    async def _approved(self, account: str) -> dict[str, int]:
        """Among those known so far."""
        if self._agent:
            return await approvals(self.chain, account, [self._agent])
        known = self.search(account).agents | self._keystore.known_agents()
        return await approvals(self.chain, account, known)

    async def _to_revoke(self, account: str) -> list[str]:
        if not self._agent:
            await self.search(account).catch_up()
        if approved := await self._approved(account):
            return list(approved)
        raise self._nothing(account)

    def _nothing(self, account: str) -> BorosError:
        return obstacle(
            "AGENT_NOT_APPROVED",
            "There is nothing to revoke: the chain shows no such approval for this account."
            + self._doubt(account),
            "See agent_status. setup_agent approves a new agent.",
        )

    def _doubt(self, account: str) -> str:
        return "" if self._agent else self.search(account).doubt

    def _coverage(self, account: str) -> Data:
        return {} if self._agent else {"allAgentsFound": not self._doubt(account)}
