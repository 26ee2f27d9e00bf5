"""The most that a guard's stolen key can cost in dollars, over all its markets and with its ETH."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from boros_mcp.protocol.guard import GuardLimit
from boros_mcp.protocol.guard_risk import GuardedMarket, safe_collateral
from boros_mcp.protocol.ids import CROSS, MarketAcc
from boros_mcp.protocol.state import AccountState, MarketState
from boros_mcp.protocol.units import DAY, POINT, WAD, Cash, Rate, Size, Usd, ceil_div
from boros_mcp.venue.api.directory import Asset
from boros_mcp.venue.guard import Guarded
from boros_mcp.venue.holdings import Holdings
from boros_mcp.venue.venue import Venue

_FAR = 100 * POINT  # Past the rate floor, where margin grows fastest.


class Loss(NamedTuple):
    """The most that a stolen key can cost, whatever is deposited."""

    in_a_day: Usd
    until_expiry: Usd
    per_point: Usd  # That rates go beyond the closing corridors.


@dataclass(frozen=True)
class LossTerms:
    markets: Mapping[int, MarketState]
    assets: Mapping[int, Asset]
    entrance_fees: Mapping[int, Cash]  # By token.

    @classmethod
    async def read(cls, venue: Venue, market_ids: Sequence[int]) -> Self:
        assets = await venue.directory.collaterals()
        fees = [venue.chain.contracts.hub("getCashFeeData", token_id) for token_id in assets]
        snapshot = await venue.chain.snapshot(market_ids, extra=fees)
        entrance = (Cash(each["marketEntranceFee"]) for each in snapshot.extra)
        return cls(snapshot.markets, assets, dict(zip(assets, entrance, strict=True)))

    def loss(self, limits: Sequence[GuardLimit], held: Holdings, lifetime: int, wei: int) -> Loss:
        """With less than its safe collateral an account can lose all of it, and that is less."""
        price = next((a.price for a in self.assets.values() if a.symbol in ("WETH", "ETH")), 0)
        ether = ceil_div(wei * price, WAD * WAD) * WAD
        totals = [ether, ether, 0]
        for (token_id, _), (markets, elsewhere) in self._by_account(limits, held).items():
            far, further = (safe_collateral(markets, lifetime, Rate(_FAR + p)) for p in (0, POINT))
            day, life = (safe_collateral(markets, s) for s in (min(DAY, lifetime), lifetime))
            for i, cash in enumerate((day + elsewhere, life + elsewhere, further - far)):
                totals[i] += cash * self.assets[token_id].price // WAD
        return Loss(*(Usd(ceil_div(total, WAD) * WAD) for total in totals))

    def _by_account(
        self, limits: Sequence[GuardLimit], held: Holdings
    ) -> dict[tuple[int, int], tuple[list[GuardedMarket], int]]:
        """Each margin account's guarded markets, and the margin of its other positions."""
        accounts = {_key(acc): account for acc, account in held.accounts.items()}
        groups = defaultdict[tuple[int, int], list[GuardedMarket]](list)
        for limit in limits:
            market = self.markets[limit.market_id]
            key = (market.token_id, CROSS if limit.cross else limit.market_id)
            # What is open may be more than the cap, from before it or by the owner's own hand.
            cap = Size(max(limit.cap, _open_size(accounts.get(key), limit.market_id)))
            fee = self.entrance_fees[market.token_id]
            groups[key].append(GuardedMarket(market, replace(limit, cap=cap), entrance_fee=fee))
        found: dict[tuple[int, int], tuple[list[GuardedMarket], int]] = {}
        for key, markets in groups.items():
            ids = {each.limit.market_id for each in markets}
            positions = accounts[key].positions.values() if key in accounts else ()
            found[key] = (
                markets,
                sum(p.maintenance_margin for p in positions if p.market_id not in ids),
            )
        return found


async def loss_now(venue: Venue, guard: Guarded) -> Loss | None:
    """Under the limits in force. None if the key has no power, or a collateral has no price."""
    terms, held = await asyncio.gather(
        LossTerms.read(venue, list(guard.markets)), venue.holdings.read(guard.key.owner)
    )
    priced = {token_id for token_id, asset in terms.assets.items() if asset.price}
    lifetime = guard.expiry - held.head.time
    if lifetime <= 0 or any(market.token_id not in priced for market in guard.markets.values()):
        return None
    limits = [guard.status.markets[market_id].limit for market_id in guard.markets]
    return terms.loss(limits, held, lifetime, guard.balance)


def _key(acc: MarketAcc) -> tuple[int, int]:
    return acc.token_id, acc.market_id


def _open_size(account: AccountState | None, market_id: int) -> int:
    """The position, with the resting orders of whichever side takes it furthest."""
    if account is None:
        return 0
    position = account.position(market_id)
    return max(
        sign * position.size + sum(o.size for o in position.orders if o.side.sign == sign)
        for sign in (1, -1)
    )
