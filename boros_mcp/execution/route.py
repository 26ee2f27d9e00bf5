"""What the engine is asked, and what it needs of each way by which steps reach Boros."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from boros_mcp.execution.outcomes import Previewed
from boros_mcp.execution.records import Action, Asker, Preview, Request


@dataclass(frozen=True)
class Ask:
    """Who asks for what, before anything that depends on the market or the account is resolved."""

    tool: str
    arguments: Mapping[str, object]  # As they were given, for the audit trail.
    by: Asker = "caller"
    rule: str | None = None
    way_out: bool = False  # It ends or protects a position, so it goes ahead of other actions.
    atomic: bool = True
    client_order_id: str | None = None
    terms: object = None  # What makes two requests the same one. By default, their steps.
    # The terms of an earlier request's arguments, as this release reads them.
    terms_of: Callable[[Mapping[str, object]], Awaitable[object]] | None = None


class WalletStep:
    """The base of the steps that the owner's wallet signs."""


@dataclass(frozen=True)
class Proposal[D]:
    """Steps that have been checked, and for which nothing is signed or sent yet."""

    request: Request  # With the steps as they are stored, every bound fixed.
    at: int  # By the route's clock, against which its previews expire.
    draft: D  # What the route needs to show or deliver it.
    lines: Sequence[str] = ()  # In plain words.


class Log(Protocol):
    """Where the wallet's previews are kept."""

    def add_preview(self, preview: Preview) -> None: ...

    def preview(self, preview_id: str) -> Preview | None: ...

    def confirmed_as(self, preview_id: str) -> str | None:
        """The id of the action that ran the preview."""


class Route[P, O](Protocol):
    """Its type arguments are what it makes of a preview and of a delivery."""

    @property
    def preview_prefix(self) -> str: ...

    def steps_of(self, request: Request) -> Sequence[Any]:
        """Reads back what `propose` stored."""

    async def propose(
        self, request: Request, steps: Sequence[Any], *, to_run: bool
    ) -> Proposal[Any]:
        """Raises the reason where the steps cannot run. Without `to_run`, it only looks."""

    def previewed(self, proposal: Proposal[Any], preview: Preview) -> P: ...

    async def deliver(self, proposal: Proposal[Any], preview: Preview | None) -> O:
        """Records the action, as the one that ran `preview`, and only then sends it."""


class AgentRoute(Route[Previewed, Action], Protocol):
    """The signer signs for it, and the journal holds its actions.

    Whatever runs or proves an action is called under the trading lock, except for `attempt`.
    """

    async def attempt[T](self, steps: Sequence[Any], work: Callable[[], Awaitable[T]]) -> T:
        """Surrounds `work`, which takes the lock, with whatever must not hold it."""

    async def settle(self) -> None:
        """Learns what it can of the earlier actions that a new one depends on."""

    async def repeated(
        self, request: Request, preview: Preview | None, proposal: Proposal[Any] | None
    ) -> Action | None:
        """The earlier action that still answers the request. No proposal means it was refused."""

    async def prove(self, only: Action | None, *, recheck: bool) -> None:
        """Journals what became of one action that was asked about, or else of all open ones.

        With `recheck`, it also looks whether outcomes that were proved still stand.
        """


class WalletRoute[P, O, S](Route[P, O], Protocol):
    """It keeps its own records, so that the emergency exit works when nothing else does."""

    @property
    def log(self) -> Log: ...

    async def prove(self, action_id: str, wait: float) -> O | None:
        """Finds out what became of an action, waiting that many seconds while it is undecided."""

    def recent(self, limit: int) -> Sequence[S]: ...
