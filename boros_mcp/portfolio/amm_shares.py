"""What an AMM vault is worth, and what it costs to enter and leave, from the chain."""

from collections.abc import Sequence
from dataclasses import dataclass

from boros_mcp.protocol.abi import AMM
from boros_mcp.protocol.ids import AMM_ACCOUNT, CROSS, ZERO_ADDRESS, MarketAcc, MarketStatus, Side
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.units import POINT, WAD
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.chain import Chain


@dataclass(frozen=True)
class Vault:
    listing: Listing
    market: MarketState
    value: int  # Cash, plus the position at the mark.
    size: int
    rate: int
    rate_range: tuple[int, int]
    cut_off: int
    fee_rate: int
    total_lp: int
    supply_cap: int
    is_withdraw_only: bool
    entrance_fee: int
    held: int  # The holder's LP tokens.

    @property
    def _trades(self) -> bool:
        return not self.is_withdraw_only and self.market.settled_at < self.cut_off

    @property
    def accepts_deposits(self) -> bool:
        return self._trades and self.market.status is MarketStatus.GOOD and self.room > 0

    @property
    def lp_price(self) -> int:
        return self.value * WAD // self.total_lp

    @property
    def room(self) -> int:
        return max(0, self.supply_cap - self.total_lp) * self.value // self.total_lp

    @property
    def sensitivity(self) -> int:
        """The share of its value that the vault gains when the mark rises by a point."""
        return self.market.value(self.size, POINT) * WAD // self.value if self.value > 0 else 0

    def _best_rate(self, side: Side) -> int | None:
        """What a small taker gets after fees, from the book or the pool, as the Router routes."""
        config, book = (
            self.market.config,
            self.market.asks if side is Side.LONG else self.market.bids,
        )
        offers = [level.rate + side.sign * config.taker_fee for level in book[:1]]
        if self._trades:
            offers.append(self.rate + side.sign * (config.otc_fee + self.fee_rate))
        return min(offers, key=lambda rate: rate * side.sign, default=None)

    def _cost_of_trading(self, size: int) -> int | None:
        """Against the mark. A deposit trades for its share of the pool's position and hands it
        over, which pays the OTC fee. Leaving does the reverse.
        """
        market = self.market
        if not size or not market.time_to_maturity:
            return 0
        if (rate := self._best_rate(Side.of(size))) is None:
            return None
        return market.value(size, rate - market.mark) + market.fee(size, market.config.otc_fee)

    @property
    def round_trip_cost(self) -> int | None:
        """As a share of the deposit. None where nobody quotes."""
        entering, leaving = self._cost_of_trading(self.size), self._cost_of_trading(-self.size)
        if entering is None or leaving is None or self.value <= 0:
            return None
        return max(0, entering + leaving) * WAD // self.value

    def returned_at_once(self, deposit: int) -> int | None:
        """What leaving straight away gives back, after a first entry's fee."""
        if (cost := self.round_trip_cost) is None:
            return None
        return deposit - deposit * cost // WAD - (0 if self.held else self.entrance_fee)

    @property
    def held_value(self) -> int:
        return self.held * self.value // self.total_lp

    @property
    def held_value_after_exit(self) -> int | None:
        leaving = self._cost_of_trading(-self.size)
        return None if leaving is None else self.held * (self.value - leaving) // self.total_lp


async def read_vaults(
    chain: Chain, listings: Sequence[Listing], holder: str | None, account_id: int
) -> list[Vault]:
    """In one round trip. Every listing must have an AMM."""
    pools, reads = [], []
    for listing in listings:
        address, token_id, market_id = str(listing.amm_address), listing.token_id, listing.market_id
        pools.append(MarketAcc.of(address, token_id, market_id, AMM_ACCOUNT))
        reads += [
            *(AMM.call(address, view) for view in ("readState", "feeRate", "totalSupplyCap")),
            chain.contracts.market(market_id, "getDelevLiqNonce", pools[-1]),
            chain.contracts.hub("getCashFeeData", token_id),
        ]
        for where in (market_id, CROSS):
            acc = MarketAcc.of(holder or ZERO_ADDRESS, token_id, where, account_id)
            reads.append(AMM.call(address, "balanceOf", acc))
    snapshot = await chain.snapshot([listing.market_id for listing in listings], pools, reads)
    answers, vaults = iter(snapshot.extra), []
    for listing, pool in zip(listings, pools, strict=True):
        state, fee_rate, cap, interventions, fees, *held = (next(answers) for _ in range(7))
        account = snapshot.accounts[pool]
        sign = 1 if listing.row["extConfig"].get("isPositiveAMM", True) else -1
        low, high = sorted(sign * state[edge] for edge in ("minAbsRate", "maxAbsRate"))
        vault = Vault(
            listing,
            snapshot.markets[listing.market_id],
            value=account.equity,
            size=account.position(listing.market_id).size,
            rate=sign * state["normFixedAmount"] * WAD // state["totalFloatAmount"],
            rate_range=(low, high),
            cut_off=state["cutOffTimestamp"],
            fee_rate=fee_rate,
            total_lp=state["totalLp"],
            supply_cap=cap,
            is_withdraw_only=interventions != 0,
            entrance_fee=fees["marketEntranceFee"],
            held=sum(held),
        )
        vaults.append(vault)
    return vaults
