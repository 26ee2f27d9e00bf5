"""What an AMM vault is worth, and what it costs to enter and leave, from the chain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from boros_mcp.protocol.abi import AMM
from boros_mcp.protocol.ids import AMM_ACCOUNT, CROSS, ZERO_ADDRESS, MarketAcc, MarketStatus, Side
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.units import POINT, WAD, Cash, Rate, Size
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.chain import Chain

_NO_COST = "Boros has no record yet of what a holding cost, so its return is unknown."


def room_in(supply_cap: int, total_lp: int, total_value: Cash) -> Cash:
    return Cash(max(0, supply_cap - total_lp) * total_value // total_lp)


class Returns(NamedTuple):
    average_lp_price: float
    paid: Cash
    pnl: Cash
    return_fraction: float
    return_after_exit_fraction: float | None


class AmmHolding(NamedTuple):
    total_lp: int
    value: Cash
    value_after_exit: Cash | None  # None where nobody quotes.
    returns: Returns | None


@dataclass(frozen=True)
class Vault:
    listing: Listing
    market: MarketState
    total_value: Cash  # Cash, plus the position at the mark.
    size: Size
    implied_rate: Rate
    lowest_rate: Rate
    highest_rate: Rate
    cut_off: int
    fee_rate: Rate
    total_lp: int
    supply_cap: int
    is_withdraw_only: bool
    entrance_fee: Cash
    held: int  # The holder's LP tokens.
    lp_apy: float | None = None  # These two are the API's.
    average_lp_price: float | None = None

    @property
    def _trades(self) -> bool:
        return not self.is_withdraw_only and self.market.settled_at < self.cut_off

    @property
    def accepts_deposits(self) -> bool:
        return self._trades and self.market.status is MarketStatus.GOOD and self.room > 0

    @property
    def lp_price(self) -> Cash:
        return Cash(self.total_value * WAD // self.total_lp)

    @property
    def room(self) -> Cash:
        return room_in(self.supply_cap, self.total_lp, self.total_value)

    @property
    def sensitivity(self) -> int:
        """The share of its value that the vault gains when the mark rises by a point."""
        gain = self.market.value(self.size, POINT)
        return gain * WAD // self.total_value if self.total_value > 0 else 0

    def _best_rate(self, side: Side) -> Rate | None:
        """What a small taker gets after fees, from the book or the AMM, as the Router routes."""
        config = self.market.config
        book = self.market.asks if side is Side.LONG else self.market.bids
        offers = [level.rate + side.sign * config.taker_fee for level in book[:1]]
        if self._trades:
            offers.append(self.implied_rate + side.sign * (config.otc_fee + self.fee_rate))
        return min(map(Rate, offers), key=lambda rate: rate * side.sign, default=None)

    def _cost_of_trading(self, size: Size) -> Cash | None:
        """Against the mark. A deposit trades for its share of the AMM's position and hands it
        over, which pays the OTC fee. Leaving does the reverse.
        """
        market = self.market
        if not size or not market.time_to_maturity:
            return Cash(0)
        if (rate := self._best_rate(Side.of(size))) is None:
            return None
        fee = market.fee(size, market.config.otc_fee)
        return Cash(market.value(size, Rate(rate - market.mark)) + fee)

    @property
    def round_trip_cost(self) -> int | None:
        """As a share of the deposit. None where nobody quotes."""
        entering = self._cost_of_trading(self.size)
        leaving = self._cost_of_trading(Size(-self.size))
        if entering is None or leaving is None or self.total_value <= 0:
            return None
        return max(0, entering + leaving) * WAD // self.total_value

    @property
    def days_to_recover_cost(self) -> float | None:
        cost, apy = self.round_trip_cost, self.lp_apy or 0
        return 365 * cost / WAD / apy if cost is not None and apy > 0 else None

    def returned_at_once(self, deposit: int) -> Cash | None:
        """What leaving straight away gives back, after a first entry's fee."""
        if (cost := self.round_trip_cost) is None:
            return None
        return Cash(deposit - deposit * cost // WAD - (0 if self.held else self.entrance_fee))

    @property
    def holding(self) -> AmmHolding | None:
        if not (held := self.held):
            return None
        value, after, returns = Cash(held * self.total_value // self.total_lp), None, None
        if (leaving := self._cost_of_trading(Size(-self.size))) is not None:
            after = Cash(held * (self.total_value - leaving) // self.total_lp)
        if price := self.average_lp_price:
            paid = Cash(round(held * price))
            net = None if after is None else after / max(1, paid) - 1
            returns = Returns(price, paid, Cash(value - paid), value / max(1, paid) - 1, net)
        return AmmHolding(held, value, after, returns)

    @property
    def warnings(self) -> tuple[str, ...]:
        return (_NO_COST,) if self.held and not self.average_lp_price else ()


async def read_vaults(
    chain: Chain, listings: Sequence[Listing], holder: str | None, account_id: int
) -> list[Vault]:
    """In one round trip. Every listing must have an AMM."""
    amms, reads = [], []
    for listing in listings:
        address, token_id, market_id = str(listing.amm_address), listing.token_id, listing.market_id
        amms.append(MarketAcc.of(address, token_id, market_id, AMM_ACCOUNT))
        reads += [
            *(AMM.call(address, view) for view in ("readState", "feeRate", "totalSupplyCap")),
            chain.contracts.market(market_id, "getDelevLiqNonce", amms[-1]),
            chain.contracts.hub("getCashFeeData", token_id),
        ]
        for where in (market_id, CROSS):
            acc = MarketAcc.of(holder or ZERO_ADDRESS, token_id, where, account_id)
            reads.append(AMM.call(address, "balanceOf", acc))
    snapshot = await chain.snapshot([listing.market_id for listing in listings], amms, reads)
    answers, vaults = iter(snapshot.extra), []
    for listing, amm in zip(listings, amms, strict=True):
        state, fee_rate, cap, interventions, fees, *held = (next(answers) for _ in range(7))
        account = snapshot.accounts[amm]
        sign = -1 if listing.amm_is_positive is False else 1
        low, high = sorted(sign * state[edge] for edge in ("minAbsRate", "maxAbsRate"))
        vault = Vault(
            listing,
            snapshot.markets[listing.market_id],
            total_value=account.equity,
            size=account.position(listing.market_id).size,
            implied_rate=sign * state["normFixedAmount"] * WAD // state["totalFloatAmount"],
            lowest_rate=low,
            highest_rate=high,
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
