"""The one picture of an account: what it holds at a block, and what can still act on it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from boros_mcp.protocol.ids import MarketAcc, Side
from boros_mcp.protocol.state import AccountState, Position
from boros_mcp.protocol.units import Rate, Size, Usd
from boros_mcp.venue.chain import Head
from boros_mcp.venue.holdings import Holdings


class KnownStop(NamedTuple):
    order_id: str
    acc: MarketAcc
    market_id: int
    side: Side  # The one that closes.
    size: Size | None  # None is the whole position, whatever it is by then.


class UnlandedOrder(NamedTuple):
    """One that is signed, or about to be, and that the chain does not show."""

    acc: MarketAcc
    market_id: int
    side: Side
    size: Size
    rate: Rate


@dataclass(frozen=True)
class Picture:
    """A part that could not be read is None, never empty.

    Stops and gas live at Boros, so a verdict takes them as they were last known.
    """

    held: Holdings
    stops: tuple[KnownStop, ...] | None = None
    gas: Usd | None = None
    agent_expiry: int | None = None
    unlanded: tuple[UnlandedOrder, ...] = ()

    @property
    def head(self) -> Head:
        return self.held.head

    def position(self, acc: MarketAcc, market_id: int) -> Position:
        account = self.held.accounts.get(acc)
        return account.position(market_id) if account else Position(market_id)

    def with_accounts(self, accounts: Iterable[AccountState]) -> Self:
        changed = {**self.held.accounts, **{account.acc: account for account in accounts}}
        return replace(self, held=replace(self.held, accounts=changed))
