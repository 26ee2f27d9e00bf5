"""The one picture of an account: what it holds at a block, and what can still act on it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

from boros_mcp.portfolio.rule import Rule
from boros_mcp.protocol.ids import MarketAcc, Side
from boros_mcp.protocol.order_codes import OrderType
from boros_mcp.protocol.state import AccountState, Position
from boros_mcp.protocol.units import Cash, Rate, Size, Usd, to_wad
from boros_mcp.venue.api.stops import Stop
from boros_mcp.venue.chain import Head
from boros_mcp.venue.guard import Guarded
from boros_mcp.venue.holdings import Holdings

HeldState = Literal["held_by_runner", "held_until_chat_ends", "no_runner", "stranded"]
"""Of a guarded account's. The guard would refuse a stranded one's close."""
StopState = Literal["live", "void", "no_gas", "unknown", HeldState]
"""Boros lists them all as pending. A void one's agent is revoked, and no_gas cannot be paid for."""


class KnownStop(NamedTuple):
    order_id: str
    acc: MarketAcc
    market_id: int
    side: Side  # The one that closes.
    size: Size | None  # None is the whole position, whatever it is by then.
    # A verdict needs none of these.
    kind: OrderType = OrderType.STOP_LOSS
    trigger: Rate | None = None
    state: StopState = "live"

    @classmethod
    def of(cls, stop: Stop, state: StopState) -> Self:
        size = None if stop.is_close_position else stop.placed_size
        where = (stop.market_acc, stop.market_id, stop.side)
        return cls(stop.order_id, *where, size, stop.order_type, Rate(to_wad(stop.stop_apr)), state)


class UnlandedOrder(NamedTuple):
    acc: MarketAcc
    market_id: int
    side: Side
    size: Size
    rate: Rate


class Unlanded(NamedTuple):
    """What an action that is signed, or about to be, may do beyond what the chain shows."""

    action_id: str | None
    orders: Sequence[UnlandedOrder] = ()
    outflows: Mapping[MarketAcc, Cash] = {}
    amm_notional: Usd = Usd(0)


@dataclass(frozen=True)
class Picture:
    """A part that could not be read is None, never empty.

    Stops and gas live at Boros, so a verdict takes them as they were last known.
    """

    held: Holdings
    stops: tuple[KnownStop, ...] | None = None
    gas: Usd | None = None
    agent_expiry: int | None = None
    unlanded: tuple[Unlanded, ...] = ()
    stops_last_seen: tuple[KnownStop, ...] | None = None  # Only where their list failed to load.
    guard: Guarded | None = None  # Of a guarded account, whose gas is its hot key's ETH.
    to_roll: Mapping[int, int] = field(default_factory=dict)  # By market, by standing rolls.
    paused: Sequence[Rule] = ()
    paid: Mapping[int, Cash] = field(default_factory=dict)  # For vault holdings, where it is known.

    @property
    def head(self) -> Head:
        return self.held.head

    @property
    def stops_to_show(self) -> tuple[KnownStop, ...]:
        return self.stops or self.stops_last_seen or ()

    @property
    def is_exposed(self) -> bool:
        """Whether a position or an order stands in a market that has not matured."""
        in_use = (p.market_id for _, p in self.held.entered() if p.size or p.orders)
        return any(self.held.markets[market_id].time_to_maturity for market_id in in_use)

    def position(self, acc: MarketAcc, market_id: int) -> Position:
        account = self.held.accounts.get(acc)
        return account.position(market_id) if account else Position(market_id)

    def will_roll(self, market_id: int) -> bool:
        """Whether standing rolls are set to carry all that is held there past its maturity."""
        held = sum(abs(p.size) for _, p in self.held.positions() if p.market_id == market_id)
        return 0 < held <= self.to_roll.get(market_id, 0)

    def with_guard(self, guard: Guarded | None) -> Self:
        if guard is None:
            return self
        return replace(self, guard=guard, gas=guard.balance_usd, agent_expiry=guard.expiry)

    def without(self, action_ids: Collection[str]) -> Self:
        """As it would be once these actions could no longer land."""
        return replace(
            self, unlanded=tuple(u for u in self.unlanded if u.action_id not in action_ids)
        )

    def without_orders(self, acc: MarketAcc, market_id: int, order_ids: Collection[int]) -> Self:
        if not order_ids:
            return self
        account, position = self.held.accounts[acc], self.position(acc, market_id)
        kept = replace(position, orders=tuple(o for o in position.orders if o.id not in order_ids))
        return self.with_accounts(
            [replace(account, positions={**account.positions, market_id: kept})]
        )

    def with_accounts(self, accounts: Iterable[AccountState]) -> Self:
        changed = {**self.held.accounts, **{account.acc: account for account in accounts}}
        return replace(self, held=replace(self.held, accounts=changed))
