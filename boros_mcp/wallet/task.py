"""Something that the owner is asked to do on a page, and what the wallet is asked for it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.signing import TypedData
from boros_mcp.venue.chain import Chain
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.screen import Guidance, Screen, Section
from boros_mcp.wallet.wallet_rpc import WalletRpc

Data = dict[str, Any]
Form = Mapping[str, str]


@dataclass(frozen=True)
class Transaction:
    """With a `proof` it ends the task. With `until` it only prepares for the next request."""

    step: str
    call: Call
    proof: ExpectedEvent | None = None
    until: Callable[[], Awaitable[bool]] | None = None
    gas: int | None = None


@dataclass(frozen=True)
class Signature:
    step: str
    message: TypedData


@dataclass(frozen=True)
class Ending:
    """How a task ended. `headline`, `text` and `sections` are for the page, `data` for the tool."""

    headline: str
    text: str = ""
    data: Data = field(default_factory=dict)
    sections: Sequence[Section] = ()
    error: BorosError | None = None
    unknown: bool = False

    @property
    def status(self) -> str:
        return "unknown" if self.unknown else "failed" if self.error else "succeeded"


class Stray(NamedTuple):
    """An event of the expected kind that is not the expected one."""

    account: str
    happened: str


class Guide(Protocol):
    async def guidance(self, owner: str | None) -> Guidance: ...

    async def follow(self, owner: str, form: Form) -> "Task": ...


class Task:
    tool = ""
    title = ""
    button = "Sign"
    needs_wallet = True
    dangerous = False
    is_way_out = False
    guide: Guide | None = None
    wallet_rpc: WalletRpc | None = None

    def __init__(self, chain: Chain, owner: str | None, facts: Data | None = None) -> None:
        """Without an owner, the wallet that signs first is the owner.

        `facts` go in the tool's result. Two tasks with the same tool and facts are one request.
        """
        self.chain = chain
        self.owner = owner
        self.facts = facts or {}
        self.on_change: Callable[[], None] = lambda: None
        """Has an open page drawn again."""

    @property
    def summary(self) -> str:
        """For lists of actions."""
        return self.title

    async def preview(self) -> Data:
        """What `mode: "simulate"` adds to the facts."""
        return {}

    async def begin(self) -> Ending | None:
        """Runs before a link is opened. With an outcome, no link is needed."""
        return None

    async def screen(self, account: str | None) -> Screen:
        raise NotImplementedError

    async def next(self, account: str, form: Form) -> Transaction | Signature | Ending:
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


def obstacle(code: str, message: str, hint: str) -> BorosError:
    """A refusal that the page shows. The link stays open."""
    return BorosError(code, message, hint=hint)
