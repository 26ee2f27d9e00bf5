"""What an AMM vault is worth, and what it costs to enter and leave, from the chain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from boros_mcp.protocol.abi import AMM
from boros_mcp.protocol.amm import Amm, is_at_edge
from boros_mcp.protocol.ids import AMM_ACCOUNT, CROSS, ZERO_ADDRESS, MarketAcc, MarketStatus, Side
from boros_mcp.protocol.payoff import accrued
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.units import DAY, POINT, WAD, YEAR, Cash, Rate, Size, rate_of
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.chain import Chain

_NO_COST = "Boros has no record yet of what a holding cost, so its return is unknown."
AT_EDGE = (
    "has run to the edge of the rates that it quotes. It holds its largest position, all on one "
    "side, so each further move and each settlement against it costs the most"
)
_BOOK_LEVELS = 50
_COSTLY_DAY = 0.001
_SMALL_SHARE = 1000  # A round trip is priced for this fraction of the vault.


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
    curve: Amm
    is_at_edge: bool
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
        return self._of_value(self.market.value(self.size, POINT))

    @property
    def funding(self) -> Rate | None:
        return rate_of(self.listing.floating_apr)

    @property
    def daily_carry(self) -> int | None:
        """The share of its value that settlements add in a day, if today's rates last."""
        return None if self.funding is None else self._of_value(self._gain(0, self.funding, DAY))

    def loss_after(self, move: int) -> int:
        """The share of its value that goes if the mark moves so far, the worse way."""
        return -self._of_value(min(0, *(self._gain(m, None, 0) for m in (move, -move))))

    def change_after(self, move: int, funding: Rate | None = None, seconds: int = 0) -> Cash:
        """Of the holding's value. Funding is as it is now, unless it is given."""
        gain = self._gain(move, self.funding if funding is None else funding, seconds)
        return Cash(gain * self.held // self.total_lp)

    def _of_value(self, gain: int) -> int:
        return gain * WAD // self.total_value if self.total_value > 0 else 0

    def _gain(self, move: int, funding: Rate | None, seconds: int) -> int:
        """The mark moves, traders move the AMM to it, and what it then holds is settled."""
        market, size = self.market, int(self.size)
        mark, gain = Rate(market.mark + move), int(market.value(self.size, Rate(move)))
        for side in Side if self._trades else ():
            sold = Size(self.curve.size_until(side, mark) * side.sign)
            yearly = self.curve.cost(sold) - sold * mark // WAD
            gain, size = gain + yearly * market.time_to_maturity // YEAR, size - sold
        if funding is not None:
            seconds = min(seconds, market.time_to_maturity)
            gain += accrued(Size(size), Rate(funding - mark), seconds)
            gain -= accrued(Size(abs(size)), self.listing.settle_fee_rate, seconds)
        return max(gain, -self.total_value)

    def _cost_of_trading(self, size: int, lp_left: int) -> Cash | None:
        """Against the mark, from the book and from what is left of the AMM, the cheapest first.

        A deposit trades for its share of the AMM's position and hands it over, which pays the OTC
        fee. Leaving does the reverse. None where they cannot take so much.
        """
        market, config, side = self.market, self.market.config, Side.of(size)
        if not size or not market.time_to_maturity:
            return Cash(0)
        amm = self.curve.scaled(lp_left, self.total_lp) if self._trades else None
        amm = amm if amm and amm.floating and amm.fixed else None
        wanted, from_book, from_amm, yearly = abs(size), 0, 0, 0
        for level in market.asks if side is Side.LONG else market.bids:
            rate = level.rate + side.sign * config.taker_fee
            if amm:
                as_dear = Rate(rate - side.sign * (config.otc_fee + self.fee_rate))
                from_amm = min(wanted - from_book, amm.size_until(side, as_dear))
            taken = min(level.size, wanted - from_book - from_amm)
            from_book, yearly = from_book + taken, yearly + side.sign * taken * rate // WAD
        if from_amm := wanted - from_book:
            if not amm or from_amm > amm.capacity[side]:
                return None
            yearly += amm.cost(Size(side.sign * from_amm)) + from_amm * config.otc_fee // WAD
        spread = (yearly - size * market.mark // WAD) * market.time_to_maturity // YEAR
        return Cash(spread + market.fee(Size(size), config.otc_fee))

    @property
    def round_trip_cost(self) -> int | None:
        """As a share of a small deposit. None where nobody quotes."""
        size = self.size // _SMALL_SHARE
        entering, leaving = (self._cost_of_trading(each, self.total_lp) for each in (size, -size))
        if entering is None or leaving is None or self.total_value <= 0:
            return None
        return max(0, entering + leaving) * _SMALL_SHARE * WAD // self.total_value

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
        size = self.size * held // self.total_lp
        if (leaving := self._cost_of_trading(-size, self.total_lp - held)) is not None:
            after = Cash(value - leaving)
        if price := self.average_lp_price:
            paid = Cash(round(held * price))
            net = None if after is None else after / max(1, paid) - 1
            returns = Returns(price, paid, Cash(value - paid), value / max(1, paid) - 1, net)
        return AmmHolding(held, value, after, returns)

    @property
    def warnings(self) -> tuple[str, ...]:
        name, found = f"The vault of market {self.listing.market_id}", []
        if self.is_at_edge and self.market.time_to_maturity:
            found.append(f"{name} {AT_EDGE}. lpApy does not show that.")
        if (daily := -(self.daily_carry or 0) / WAD) >= _COSTLY_DAY:
            found.append(
                f"{name} loses {daily:.2%} of its value a day while funding stays where it is, "
                "on the wrong side of its position. lpApy does not show that."
            )
        return (*found, _NO_COST) if self.held and not self.average_lp_price else tuple(found)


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
    ids = [listing.market_id for listing in listings]
    snapshot = await chain.snapshot(ids, amms, reads, _BOOK_LEVELS)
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
            curve=Amm.from_state(state, sign, fee_rate),
            is_at_edge=is_at_edge(state),
        )
        vaults.append(vault)
    return vaults
