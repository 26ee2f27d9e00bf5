"""Finds an account's agents in the Router's logs, while the page that needs them is on show."""

import asyncio
import contextvars
from collections.abc import Callable, Collection
from contextlib import suppress

from boros_mcp.agent.enrolment import approvals
from boros_mcp.agent.profile import Profile
from boros_mcp.execution import refund
from boros_mcp.protocol.abi import GUARD, ROUTER
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import decode_logs
from boros_mcp.protocol.guard import Guard, GuardRecipe
from boros_mcp.protocol.ids import ZERO_ADDRESS, pack_account, to_hex
from boros_mcp.protocol.network import ARBITRUM_ONE
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.rpc import Request, RpcRefused, RpcTimedOut, RpcUnavailable
from boros_mcp.venue.safes import read_guard
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.task import Task, Transaction

# Some days before block 362,039,621, in which Boros's market factory was created.
_BEFORE_BOROS = 360_000_000
_WIDEST_SPAN = 10_000_000  # What a public RPC of Arbitrum allows.
_AT_ONCE = 8
_MOST_REQUESTS = 200
_PATIENCE_SECONDS = 5

_SEARCHING = "Still searching the chain's history for other agents. You need not wait for it."
_INCOMPLETE = (
    "The RPC has not searched all of the chain's history, so an older agent may be missing. "
    "revoke_agent takes any agent's address."
)


class AgentSearch:
    """Newest blocks first. A block counts as searched only once the RPC has answered for it."""

    def __init__(self, chain: Chain, owner: str, on_news: Callable[[], None]) -> None:
        self.agents: set[str] = set()
        self._chain, self._on_news = chain, on_news
        account = pack_account(owner).ljust(32, b"\0")
        self._topics = [to_hex(ROUTER["AgentApproved"].topic), to_hex(account)]
        self._next_block = _BEFORE_BOROS if chain.network.router == ARBITRUM_ONE.router else 0
        self._unsearched: list[range] = []
        self._span, self._requests = _WIDEST_SPAN, 0
        self.is_complete = False
        self._announced: tuple[int, bool] | None = None
        self._run = self._start()

    @property
    def is_running(self) -> bool:
        return not self._run.done()

    @property
    def doubt(self) -> str:
        """To append to a result's text. Empty if every agent was found."""
        return "" if self.is_complete else f" {_INCOMPLETE}"

    @property
    def warnings(self) -> list[str]:
        """For a page that is still open."""
        return [] if self.is_complete else [_SEARCHING if self.is_running else _INCOMPLETE]

    async def catch_up(self) -> None:
        """Searches on to the newest block, for as long as a person in a hurry can wait."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await asyncio.wait([self._run])
                if not self.is_running:
                    self._run = self._start()
                await asyncio.wait([self._run])

    def stop(self) -> None:
        self._run.cancel()

    def _start(self) -> asyncio.Task[None]:
        self.is_complete = False
        run = asyncio.create_task(self._search(), context=contextvars.Context())
        run.add_done_callback(self._announce)
        return run

    def _announce(self, _: object) -> None:
        """Only news, because drawing the page again costs as many reads as planning the exit."""
        if (state := (len(self.agents), self.is_complete)) != self._announced:
            self._announced = state
            self._on_news()

    async def _search(self) -> None:
        with suppress(BorosError):
            end = (await self._chain.head()).number + 1
            if end > self._next_block:
                self._unsearched.append(range(self._next_block, end))
                self._next_block = end
            while self._unsearched:
                await self._round()
                if self._requests >= _MOST_REQUESTS:
                    break
            self.is_complete = not self._unsearched

    async def _round(self) -> None:
        rest, asked = list(self._unsearched), list[range]()
        while rest and len(asked) < _AT_ONCE:
            blocks = rest.pop()
            asked.insert(0, blocks[-self._span :])
            rest += [older] if (older := blocks[: -self._span]) else []
        self._requests += len(asked)
        results = await asyncio.gather(*map(self._read, asked), return_exceptions=True)
        failed = {blocks: error for blocks, error in zip(asked, results, strict=True) if error}
        self._unsearched = [*rest, *failed]
        for error in failed.values():
            if not isinstance(error, RpcRefused | RpcTimedOut) or self._span == 1:
                raise error
        if failed:
            self._span //= 10

    async def _read(self, blocks: range) -> None:
        first, last = hex(blocks[0]), hex(blocks[-1])
        query = {"address": [self._chain.network.router], "topics": self._topics}
        requests: list[Request] = [("eth_getLogs", [query | {"fromBlock": first, "toBlock": last}])]
        if blocks.stop == self._next_block:
            # A node that lags would report no logs for the blocks that it lacks.
            requests.insert(0, ("eth_getBlockByNumber", [last, False]))
        results = await self._chain.rpc.ask(*requests)
        if None in results:
            raise RpcUnavailable(f"it does not have block {blocks[-1]} yet")
        self.agents |= {event.args["agent"] for event in decode_logs(results[-1])}


class SearchingTask(Task):
    """A way out that may have to find the agents of whichever account connects."""

    is_way_out = True

    def __init__(self, profile: Profile, owner: str | None, facts: Facts | None = None) -> None:
        super().__init__(profile.venue.chain, owner, facts)
        self._keystore = profile.keystore
        self._searches: dict[str, AgentSearch] = {}
        self.hot_keys: set[str] = set()
        """Those among the agents found that are a guard's, of which the Router knows nothing."""

    def search(self, account: str) -> AgentSearch:
        if account not in self._searches:
            self._searches[account] = AgentSearch(self.chain, account, self.on_change)
        return self._searches[account]

    async def approved(self, account: str) -> dict[str, int]:
        """The expiry of each agent that is known so far, and not revoked."""
        known = self.search(account).agents | self._keystore.known_agents()
        agents, hot_key = await asyncio.gather(
            approvals(self.chain, account, known), self.hot_key(account)
        )
        return hot_key | agents

    def guard_revocation(self, account: str, agents: Collection[str]) -> Transaction | None:
        """With both a proof and a test of its effect, so that it can come last or not."""
        if self.hot_keys.isdisjoint(agents):
            return None

        async def is_revoked() -> bool:
            return not await self.hot_key(account)

        guard = self._guard(account)
        proof = ExpectedEvent.of(guard.address, GUARD["KeySet"], key=ZERO_ADDRESS)
        return Transaction("Revoke the guard's key", guard.revoke(), proof, is_revoked)

    async def return_ether(self, ended: Collection[str]) -> None:
        """Of the working key, if it is a guard's and among those that have ended."""
        if (working := self._keystore.identity()) and working.module and working.agent in ended:
            await refund.return_ether(self.chain, self._keystore)

    def _guard(self, account: str) -> Guard:
        """Its address follows from the Safe's, so a lost key file hides nothing."""
        module = self._keystore.module() if self._keystore.owner() == account else None
        return Guard(module) if module else GuardRecipe(self.chain.network, account).guard

    async def hot_key(self, account: str) -> dict[str, int]:
        status = await read_guard(self.chain, self._guard(account))
        if status is None or status.key == ZERO_ADDRESS:
            return {}
        self.hot_keys.add(status.key)
        return {status.key: status.expiry}

    def release(self) -> None:
        for search in self._searches.values():
            search.stop()
