"""What an account holds now. The chain gives every size and margin; the API adds entry rates."""

import asyncio
from collections.abc import Awaitable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, cast

from boros_mcp.portfolio.picture import Picture
from boros_mcp.portfolio.worst_case import Filled, health_if_filled, if_filled
from boros_mcp.protocol.ids import MAIN_ACCOUNT, MarketAcc, Side
from boros_mcp.protocol.margin import liquidation_rate
from boros_mcp.protocol.state import AccountState, MarketState, Position
from boros_mcp.protocol.units import WAD, Cash, Rate, Size, Usd, to_wad
from boros_mcp.venue.api import indexer, records
from boros_mcp.venue.api.directory import Asset, Labels
from boros_mcp.venue.api.kinds import kind_of_symbol
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.holdings import Holdings, Withdrawal
from boros_mcp.venue.venue import Venue

_PRICE_SECONDS = 600
_NOT_INDEXED = (
    "Boros's indexer has not seen the latest trade yet, so its entry rate and PnL are "
    "unknown for some seconds. Sizes and margins are current."
)


def total_or_none[Money: (Cash, Usd)](amounts: Iterable[Money | None]) -> Money | None:
    """Unknown where any part is."""
    parts = list(amounts)
    return None if None in parts else cast(Money, sum(filter(None, parts)))


class HeldIn(NamedTuple):
    """The margin account and the market of a position, an order or a fill, with their names."""

    market_acc: MarketAcc
    market_id: int
    market_symbol: str
    is_spread_market: bool | None
    market_name: str | None
    collateral: str

    @classmethod
    def listed(cls, labels: Labels, acc: MarketAcc, id_: int) -> Self:
        name = listing.name if (listing := labels.markets.get(id_)) else None
        token = labels.token(acc.token_id)
        return cls(acc, id_, labels.market(id_), labels.is_spread(id_), name, token)


@dataclass(frozen=True)
class HeldPosition:
    """One market that a margin account has entered. Its size may be zero."""

    held_in: HeldIn
    account: AccountState
    state: Position
    market: MarketState
    indexed: indexer.ActivePosition | None  # Only where the indexer has the size right.

    @property
    def is_matured(self) -> bool:
        return not self.market.time_to_maturity

    @property
    def is_open(self) -> bool:
        return bool(self.state.size) and not self.is_matured

    @property
    def side(self) -> Side | None:
        return Side.of(self.state.size) if self.state.size else None

    @property
    def fixed_apr(self) -> Rate | None:
        return Rate(to_wad(self.indexed.fixed_apr)) if self.indexed else None

    @property
    def liquidation_apr(self) -> Rate | None:
        return liquidation_rate(self.account, self.market)

    @property
    def unrealised_pnl(self) -> Cash | None:
        if not self.is_open:
            return Cash(0)
        if (entry := self.fixed_apr) is None:
            return None
        return Cash(self.state.value - self.market.value(self.state.size, entry))


class Balance(NamedTuple):
    """All the margin accounts of one collateral."""

    collateral: str
    token_id: int
    net_balance: Cash
    initial_margin: Cash
    available_margin: Cash
    unrealised_pnl: Cash | None
    withdrawal: Withdrawal | None
    in_vaults: Cash  # Beside `net_balance`.


class HeldVault(NamedTuple):
    market_id: int
    market_symbol: str
    collateral: str
    value: Cash
    value_usd: Usd | None
    size: Size


@dataclass(frozen=True)
class Portfolio:
    """A picture with the API's prices and entry rates."""

    picture: Picture
    assets: Mapping[int, Asset]
    indexed: records.Page[indexer.ActivePosition] | None = None

    @property
    def held(self) -> Holdings:
        return self.picture.held

    def token(self, token_id: int) -> str:
        if asset := self.assets.get(token_id):
            return asset.symbol
        return self.held.token_name(token_id)

    def usd(self, token_id: int, amount: int | None) -> Usd | None:
        asset = self.assets.get(token_id)
        if amount is None or not asset or not asset.price:
            return None
        return Usd(amount * asset.price // WAD)

    @cached_property
    def entered(self) -> tuple[HeldPosition, ...]:
        rows = self.indexed.results if self.indexed else ()
        listed = {(row.market_acc, row.market_id, row.signed_size): row for row in rows}
        found = []
        for account, state in self.held.entered():
            acc, id_ = account.acc, state.market_id
            market, (name, symbol) = self.held.markets[id_], self.held.names[id_]
            is_spread = kind_of_symbol(symbol).is_spread
            held_in = HeldIn(acc, id_, symbol, is_spread, name, self.token(acc.token_id))
            indexed = listed.get((acc, id_, state.size)) if state.size else None
            found.append(HeldPosition(held_in, account, state, market, indexed))
        return tuple(found)

    @property
    def positions(self) -> list[HeldPosition]:
        """Those with a size. It stays on record after maturity, until the market is exited."""
        return [position for position in self.entered if position.state.size]

    def entered_by(self, account: AccountState) -> list[HeldPosition]:
        return [position for position in self.entered if position.account is account]

    @property
    def accounts(self) -> list[AccountState]:
        """The least healthy first."""
        return sorted(self.held.accounts.values(), key=lambda a: (a.health is None, a.health))

    @property
    def lowest_health(self) -> int | None:
        return next((account.health for account in self.accounts), None)

    @property
    def net_balance_usd(self) -> Usd | None:
        """With the vaults, and without what is being withdrawn."""
        accounts = (self.usd(account.acc.token_id, account.equity) for account in self.accounts)
        return total_or_none([*accounts, self.vaults_usd])

    @property
    def pending_withdrawals_usd(self) -> Usd | None:
        return total_or_none(self.usd(i, each.amount) for i, each in self.held.withdrawals.items())

    @property
    def vaults(self) -> list[HeldVault]:
        return [
            HeldVault(
                market_id,
                self.held.names[market_id].symbol,
                self.token(share.token_id),
                share.value,
                self.usd(share.token_id, share.value),
                share.size,
            )
            for market_id, share in sorted(self.held.amms.items())
        ]

    @property
    def vaults_usd(self) -> Usd | None:
        return total_or_none(vault.value_usd for vault in self.vaults)

    @cached_property
    def if_filled(self) -> list[Filled]:
        return if_filled(self.picture)

    def health_if_filled(self, account: AccountState) -> int | None:
        """None where it has no open orders."""
        has_orders = any(position.orders for position in account.positions.values())
        return health_if_filled(self.picture, account.acc) if has_orders else None

    @property
    def lowest_health_if_filled(self) -> int | None:
        """None where there are no open orders."""
        healths = (health_if_filled(self.picture, acc) for acc in self.held.accounts)
        has_orders = any(each.state.orders and not each.is_matured for each in self.entered)
        return min((h for h in healths if h is not None), default=None) if has_orders else None

    @property
    def token_ids(self) -> list[int]:
        return sorted(self.held.value)

    def balance(self, token_id: int) -> Balance:
        accounts = [a for a in self.held.accounts.values() if a.acc.token_id == token_id]
        return Balance(
            self.token(token_id),
            token_id,
            Cash(sum(account.equity for account in accounts)),
            Cash(sum(account.initial_margin for account in accounts)),
            Cash(sum(account.free_margin for account in accounts)),
            total_or_none(p.unrealised_pnl for p in self.entered if p.market.token_id == token_id),
            self.held.withdrawals.get(token_id),
            Cash(sum(s.value for s in self.held.amms.values() if s.token_id == token_id)),
        )

    @property
    def warnings(self) -> tuple[str, ...]:
        lags = self.indexed and any(each.is_open and not each.indexed for each in self.entered)
        return (_NOT_INDEXED,) if lags else ()


async def collaterals(venue: Venue) -> Mapping[int, Asset]:
    return await if_available(venue.directory.collaterals(_PRICE_SECONDS)) or {}


async def priced(venue: Venue, reading: Awaitable[Holdings | Picture]) -> Portfolio:
    """Without entry rates, which cost a compute unit."""
    read, assets = await asyncio.gather(reading, collaterals(venue))
    return Portfolio(read if isinstance(read, Picture) else Picture(read), assets)


async def load(
    venue: Venue,
    owner: str,
    account_id: int = MAIN_ACCOUNT,
    picture: Awaitable[Picture] | None = None,
) -> Portfolio:
    """Without a `picture`, it has only what the chain holds."""
    indexed = indexer.active_positions(venue.api, owner, account_id)
    now, rows = await asyncio.gather(
        priced(venue, picture or venue.holdings.read(owner, account_id)),
        if_available(indexed, "entry rates and PnL are unknown"),
    )
    return replace(now, indexed=rows)
