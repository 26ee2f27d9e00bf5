"""The one picture of an account: what it holds at a block, and what can still act on it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from boros_mcp.protocol.ids import MarketAcc, Side
from boros_mcp.protocol.state import AccountState, Position
from boros_mcp.protocol.units import Cash, Rate, Size, Usd
from boros_mcp.venue.chain import Head
from boros_mcp.venue.holdings import Holdings


class KnownStop(NamedTuple):
    order_id: str
    acc: MarketAcc
    market_id: int
    side: Side  # The one that closes.
    size: Size | None  # None is the whole position, whatever it is by then.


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

    @property
    def head(self) -> Head:
        return self.held.head

    def position(self, acc: MarketAcc, market_id: int) -> Position:
        account = self.held.accounts.get(acc)
        return account.position(market_id) if account else Position(market_id)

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
