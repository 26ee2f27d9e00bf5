"""A wallet step, and the task that it becomes: a page, and what the wallet is asked on it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from pydantic import BaseModel

from boros_mcp.agent.profile import Profile
from boros_mcp.execution import route
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.protocol import safe
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import Problem
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.signing import TypedData
from boros_mcp.venue.chain import Chain
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.outcomes import Status
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.screen import Guidance, Screen, Section
from boros_mcp.wallet.wallet_rpc import WalletRpc

Form = Mapping[str, str]


@dataclass(frozen=True)
class Transaction:
    """With a `proof` it ends the task. With `until` it only prepares for the next request."""

    step: str
    call: Call | safe.Transaction
    proof: ExpectedEvent | None = None
    until: Callable[[], Awaitable[bool]] | None = None
    gas: int | None = None
    after: Sequence[Transaction] = ()
    """The preparations that remain. A Safe makes them in the same transaction where it can."""
    is_wallets_own: bool = False
    """The wallet sends it as itself, even where it acts for a Safe."""

    def then(self, last: Transaction | None) -> Transaction:
        return (
            replace(last, after=[replace(self, proof=None)]) if last else replace(self, until=None)
        )

    @property
    def plain(self) -> safe.Transaction:
        return safe.Transaction.of(self.call) if isinstance(self.call, Call) else self.call


@dataclass(frozen=True)
class Signature:
    step: str
    message: TypedData


@dataclass(frozen=True)
class Ending:
    """`headline`, `text` and `sections` are for the page, and `facts` for the tool."""

    headline: str
    text: str = ""
    facts: Facts = field(default_factory=Facts)
    sections: Sequence[Section] = ()
    error: Problem | None = None
    unknown: bool = False

    @property
    def status(self) -> Status:
        return "unknown" if self.unknown else "failed" if self.error else "succeeded"


class Stray(NamedTuple):
    """An event of the expected kind that is not the expected one."""

    account: str
    happened: str


class Guide(Protocol):
    async def guidance(self, owner: str | None) -> Guidance: ...

    async def follow(self, owner: str, form: Form) -> Task: ...


class Task:
    tool = ""
    title = ""
    button = "Sign"
    needs_wallet = True
    dangerous = False
    is_way_out = False
    adds_up = False
    """Sent twice, its transaction moves funds twice."""
    is_in_doubt = False
    """The link sets it while an earlier request for the last transaction may still land."""
    signer: str | None = None
    """The link sets it to the connected wallet, while that acts for a Safe which it owns."""
    guide: Guide | None = None
    wallet_rpc: WalletRpc | None = None
    move_stops: Callable[[], Awaitable[bool]] | None = None
    """The route sets it. It is the engine's."""

    def __init__(self, chain: Chain, owner: str | None, facts: Facts | None = None) -> None:
        """Without an owner, the wallet that signs first is the owner.

        `facts` go in the tool's result. Two tasks with the same tool and facts are one request.
        """
        self.chain = chain
        self.owner = owner
        self.facts = facts or Facts()
        self.on_change: Callable[[], None] = lambda: None
        """Has an open page drawn again."""
        self.is_outdated: Callable[[], bool] = lambda: False
        """Whether what its page showed has changed since, so that asking again needs a new link."""

    @property
    def facts_so_far(self) -> Facts:
        return self.facts | Facts(user_address=self.owner) if self.owner else self.facts

    @property
    def summary(self) -> str:
        """For lists of actions."""
        return self.title

    async def preview(self) -> Facts:
        """What `mode: "simulate"` adds to the facts."""
        return Facts()

    async def begin(self) -> Ending | None:
        """Runs before a link is opened. With an outcome, no link is needed."""
        return None

    async def screen(self, account: str | None) -> Screen:
        raise NotImplementedError

    async def consequence(self, account: str | None, form: Form) -> str:
        """`Screen.consequence`, for the form as it is filled in now."""
        return ""

    async def next(self, account: str, form: Form) -> Transaction | Signature | Ending:
        """A BorosError from here is shown on the page, and the link stays open."""
        raise NotImplementedError

    async def signed(self, request: Signature, signature: bytes) -> Ending | ExpectedEvent | None:
        """Takes a verified signature. Gives the end, an event to wait for, or None to go on."""
        raise NotImplementedError

    async def proved(self, account: str, event: Event) -> Ending:
        raise NotImplementedError

    async def stray(self, event: Event) -> Stray | None:
        return None

    def release(self) -> None:
        """Ends any work in the background, once the preview is made or the link is over."""

    async def abandon(self) -> None:
        """Called when the task has ended for certain without effect."""


class WalletStep(BaseModel, route.WalletStep, ABC, frozen=True):
    """What was asked for. A preview stores it, so its `kind` and its fields' names never change."""

    @abstractmethod
    async def task(self, profile: Profile, stops: StopReader) -> Task: ...
