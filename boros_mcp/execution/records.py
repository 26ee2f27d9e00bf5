"""What the journal keeps of a preview and of an action. A change here is a new journal format."""

import secrets
from typing import Any, Literal

from pydantic import BaseModel

from boros_mcp.execution.figures import (
    AccountAfter,
    Expected,
    Minted,
    Redeemed,
    StopListed,
    StopsCancelled,
)
from boros_mcp.execution.legs import Leg
from boros_mcp.execution.outcomes import Status
from boros_mcp.execution.snapshot import order_key
from boros_mcp.protocol.errors import Problem
from boros_mcp.protocol.units import Cash, Size, Usd
from boros_mcp.risk.checks import Judgement
from boros_mcp.risk.commitments import Spend
from boros_mcp.venue.api.stops import Cancellation, Placement
from boros_mcp.venue.hot_key import Bid

# "relay" is the route of Router calls, also where a hot key sends them itself.
RouteName = Literal["relay", "stops", "wallet"]
# "open" is still followed and "closed" never changes. A "final" call changes only through a
# reorganisation, and a "final" stop order, which is unknown, only when somebody asks about it.
Stage = Literal["open", "final", "closed"]
# The engine itself asks for fences, and cancels orphans.
Asker = Literal["caller", "engine", "rule"]
Json = dict[str, Any]
FENCE = "fence"
PREVIEW_SECONDS = 600
_ENTERING = "enterExitMarkets"


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


class Request(BaseModel):
    """What was asked for, with every bound fixed."""

    owner: str
    tool: str
    arguments: Json
    by: Asker = "caller"
    rule: str | None = None  # The one that asks, or that starts with the caller's order.
    way_out: bool = False
    route: RouteName = "relay"
    steps: list[Json] = []
    atomic: bool = True
    fingerprint: str | None = None
    client_order_id: str | None = None


class Preview(BaseModel):
    id: str
    at: int  # Chain time, as are all times here.
    request: Request
    lines: list[str]
    left_out: dict[int, Problem] = {}

    @property
    def expires(self) -> int:
        return self.at + PREVIEW_SECONDS


class Proof(BaseModel):
    tx_hash: str
    block: int
    block_hash: str


class SignedCall(BaseModel):
    step: int
    function: str
    account: str
    calldata: str
    connection_id: str
    nonce: int  # In a transaction, how many its key has sent once that has landed.
    signature: str
    status: Status = "unknown"
    error: Problem | None = None
    proof: Proof | None = None  # Of its success.
    reverted_in: Proof | None = None  # A hot key's transaction.
    effects: Minted | Redeemed | None = None
    cancelled: list[tuple[int, int]] = []  # Market and order id.
    executed: bool = False  # Its nonce was seen as the agent's latest, so it must have run.
    in_unreadable_tx: bool = False

    @property
    def mined_in(self) -> Proof | None:
        return self.proof or self.reverted_in

    @property
    def has_landed(self) -> bool:
        """A relayed call that fails leaves its nonce unused. A reverted transaction uses it."""
        return self.status == "succeeded" or self.reverted_in is not None


class TopUp(BaseModel):
    """The payment that got a way out past an empty gas balance. It is the action's last call."""

    paid: Cash
    collateral: str
    dollars: Usd  # As meant, which is what the allowance for such payments counts.
    counted: Usd  # At the limits' price, which is what `dailyGas` counts.


class SentTransaction(BaseModel):
    """The hot key's, which holds all of an action's calls. They need no signature of their own."""

    hash: str
    raw: str
    bid: Bid
    deadline: int  # The guard refuses it in any later block.
    paid: int = 0  # Wei.


class StopDelivery(BaseModel):
    """A stop order or a cancellation of some. They have no nonce and no receipt."""

    order_ids: list[str]
    bodies: list[Placement | Cancellation]  # As sent to Boros, with the agent's signatures.
    tick_step: int = 0
    position: Size = Size(0)  # The one that the order was placed for.
    acknowledged: list[str] = []  # The ids whose cancellation Boros has accepted.
    status: Status = "unknown"
    result: StopListed | StopsCancelled | None = None
    error: Problem | None = None

    @property
    def places(self) -> bool:
        # Nothing is sent of one that the runner holds.
        return "placeMsg" in self.bodies[0] if self.bodies else isinstance(self.result, StopListed)


class Action(BaseModel):
    id: str
    at: int
    agent: str
    request: Request
    preview_id: str | None = None
    preview: Expected = Expected()
    verdict: Judgement
    lines: list[str] = []
    markets: list[int] = []
    orders: int = 0
    calls: list[SignedCall] = []
    stop: StopDelivery | None = None  # In place of calls, on the route of stop orders.
    tx: SentTransaction | None = None  # In place of the relay, for a guarded account.
    top_up: TopUp | None = None
    nonces_spent: bool = False  # The relay would not take its calls again, with the top-up.
    left_out: dict[int, Problem] = {}  # Entries of a non-atomic batch that failed their preview.
    legs: list[Leg] = []
    reserved: Spend = Spend()
    cancels: dict[str, int] = {}  # "market:order id" to its unfilled size at the preview.
    late_fills: dict[str, int] = {}  # How much of those filled before the cancel landed.
    after: AccountAfter | None = None
    signed_at_block: int = 0
    searched_to_block: int = 0  # No open call of ours landed up to here.
    decided_by_block: int | None = None  # None of them can land after here.
    decided_by_hash: str | None = None
    changed_at: int = 0
    landed: int = 0  # How many calls had succeeded by then.
    history: list[tuple[int, Status]] = []
    stage: Stage = "open"

    @property
    def is_fence(self) -> bool:
        return self.request.tool == FENCE

    @property
    def asked_calls(self) -> list[SignedCall]:
        """Those that decide the status: not a top-up, nor the exit behind a close that landed."""
        closed = {
            self.calls[leg.call].step
            for leg in self.legs
            if leg.closing and self.calls[leg.call].status == "succeeded"
        }
        own = self.calls[:-1] if self.top_up else self.calls
        return [call for call in own if call.function != _ENTERING or call.step not in closed]

    @property
    def cancelled_sizes(self) -> dict[str, Size]:
        """By "market:order id": how much of each order its cancels really took off the book."""
        keys = (order_key(*pair) for call in self.calls for pair in call.cancelled)
        return {key: Size(self.cancels.get(key, 0) - self.late_fills.get(key, 0)) for key in keys}

    @property
    def may_have_paid(self) -> bool:
        return self.top_up is not None and self.calls[-1].status != "failed"

    @property
    def is_in_doubt(self) -> bool:
        """While any of the relay's is, nothing that adds risk is signed."""
        return self.stage == "open" and self.status == "unknown" and not self.is_fence

    @property
    def can_still_land(self) -> bool:
        """Also true of a call that the relay says has failed, since its nonce is unused."""
        undecided = self.stage == "open" and self.decided_by_block is None
        return undecided and not all(call.has_landed for call in self.calls)

    @property
    def status(self) -> Status:
        if self.stop:
            return self.stop.status
        if not self.calls:  # A cancel that found nothing, and so was not sent.
            return "succeeded"
        statuses = {call.status for call in self.asked_calls}
        if "unknown" in statuses:
            return "unknown"
        failed = "failed" in statuses or self.left_out or not self._took_effect
        return "failed" if failed else "succeeded"

    @property
    def had_no_effect(self) -> bool:
        return self.status == "failed" and not self._took_effect

    @property
    def _took_effect(self) -> bool:
        """An order that neither fills nor rests succeeds on the chain, and does nothing."""
        for index, call in enumerate(self.calls[:-1] if self.top_up else self.calls):
            legs = [leg for leg in self.legs if leg.call == index]
            if call.status != "succeeded" or (self.legs and call.function == _ENTERING):
                continue
            if not legs or call.cancelled or any(leg.filled.size or leg.resting for leg in legs):
                return True
        return False
