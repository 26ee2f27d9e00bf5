"""Markets as a plan needs them: the listing, the chain's book and AMM, and the trader's terms."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from boros_mcp.notices import warn
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.amm import Amm
from boros_mcp.protocol.contracts import Contracts
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import AMM_ACCOUNT, CROSS, MarketAcc, MarketStatus, Side
from boros_mcp.protocol.margin import with_factors
from boros_mcp.protocol.payoff import accrued, break_even
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.state import AccountState, MarketState, Position
from boros_mcp.protocol.text import plain_symbol
from boros_mcp.protocol.units import DAY, WAD, Cash, Rate, Size, Usd, rate_of, to_wad
from boros_mcp.strategies import quotes
from boros_mcp.strategies.coins import Contract, legs
from boros_mcp.strategies.quotes import Quote
from boros_mcp.venue.api.directory import Asset, Listing, MarketStats
from boros_mcp.venue.api.kinds import Outright, Spread
from boros_mcp.venue.chain import Chain, market_state, succeeded

_LEVELS_PER_CALL = 400  # A side. RPCs cap the gas of one eth_call.
_SIZE_DIGITS = 8


@dataclass(frozen=True)
class Market:
    listing: Listing
    state: MarketState  # With the trader's own margin factors and fees.
    amm: Amm | None
    collateral: Asset
    read_at: int
    entrance_fees: tuple[Cash, Cash]  # Of the cross and the isolated account. Each pays once.
    min_isolated_cash: Cash
    accounts: tuple[AccountState, ...] = ()  # The trader's cross and isolated account.
    prefers_isolated: bool = False

    @property
    def id(self) -> int:
        return self.listing.market_id

    @property
    def seconds(self) -> int:
        return self.state.time_to_maturity

    @property
    def days_left(self) -> float:
        return round(max(0, self.state.maturity - self.read_at) / DAY, 1)

    @property
    def closed(self) -> str | None:
        """Why no position can be opened, if none can."""
        if not self.seconds:
            return "matured"
        names = {MarketStatus.PAUSED: "paused", MarketStatus.CLOSE_ONLY: "close-only"}
        return names.get(self.state.status)

    @property
    def account(self) -> AccountState | None:
        """Where a new order goes: cross margin, unless the trader is isolated here already."""
        if not self.accounts:
            return None
        cross, isolated = self.accounts
        in_cross, alone = (account.position(self.id) for account in self.accounts)
        if in_cross.size or in_cross.orders:
            return cross
        must = self.state.isolated_only or self.prefers_isolated
        return isolated if must or alone.size or alone.orders else cross

    @property
    def is_cross(self) -> bool:
        return self.account.acc.is_cross if self.account else not self.state.isolated_only

    @property
    def entrance_fee(self) -> Cash:
        return self.entrance_fees[not self.is_cross]

    @property
    def position(self) -> Position:
        return self.account.position(self.id) if self.account else Position(self.id)

    @property
    def held(self) -> Size:
        return Size(sum(account.position(self.id).size for account in self.accounts))

    @property
    def margined_in_its_coin(self) -> bool:
        return plain_symbol(self.collateral.symbol) == Contract.of(self.listing).coin

    @property
    def coin_price(self) -> Usd | None:
        """Of the underlying, in dollars."""
        if self.margined_in_its_coin:
            return self.collateral.price
        return Usd(to_wad(reported(self.listing).asset_mark_price or 0)) or None

    @property
    def is_spread(self) -> bool:
        return isinstance(self.listing.kind, Spread)

    def elapsed_funding(self, listings: Iterable[Listing]) -> Cash:
        """What a spread's next settlement pays on one YU for hours that the perps have settled.

        It settles as seldom as its slower venue. The outrights in `listings` tell each venue's
        period and its latest rate, which stands for those hours.
        """
        outrights = {legs(m)[0].perp: m for m in listings if isinstance(m.kind, Outright)}
        total = 0
        for leg in legs(self.listing) if self.is_spread else ():
            if outright := outrights.get(leg.perp):
                seconds = self.read_at % max(self.listing.period, 1)
                seconds -= self.read_at % max(outright.period, 1)
                latest = rate_of(outright.floating_apr) or Rate(0)
                total += accrued(Size(leg.sign * WAD), latest, seconds)
        return Cash(total)

    def usd(self, amount: int) -> Usd:
        """Of cash or of a size, as one YU is one unit of the collateral."""
        return Usd(amount * self.collateral.price // WAD)

    def size_worth(self, usd: Usd) -> Size:
        return tidy_size(usd * WAD // self.collateral.price)

    def quote(self, side: Side, size: Size) -> Quote:
        return quotes.quote(self.state, self.amm, side, size)

    def depth(self, side: Side) -> Size:
        return quotes.depth(self.state, self.amm, side)

    def all_in(self, quote: Quote) -> Rate:
        """The fixed rate after every fee, held to maturity."""
        return break_even(quote.side, quote.rate, quote.fee_rate, self.listing.settle_fee_rate)

    def impact(self, quote: Quote) -> Cash:
        """What the fill loses against the mark."""
        return self.state.value(quote.signed_size, Rate(quote.rate - self.state.mark))


def tidy_size(size: int) -> Size:
    """Drops the digits that a conversion by price makes up."""
    unit: int = 10 ** max(0, len(str(size)) - _SIZE_DIGITS)
    return Size(size // unit * unit)


def reported(listing: Listing) -> MarketStats:
    """They inform a plan, so where they are malformed they are missing, and do not stop it."""
    try:
        return listing.figures
    except BorosError:
        return MarketStats()


async def read_markets(
    chain: Chain,
    listings: Sequence[Listing],
    collaterals: Mapping[int, Asset],
    trader: str | None = None,
    depth: int = 100,
) -> list[Market]:
    """One round trip, and no compute units."""
    for listing in listings:
        if not (asset := collaterals.get(listing.token_id)) or not asset.price:
            raise BorosError(
                "API_UNAVAILABLE",
                f"Boros lists no price for the collateral of market {listing.market_id}.",
                hint="Try again shortly, or ask about other markets.",
            )

    async def read(part: Sequence[Listing]) -> list[Market]:
        groups = [g for listing in part for g in _reads(chain.contracts, listing, trader, depth)]
        head, results = await chain.simulate(groups)
        step = len(groups) // len(part)
        own = (results[i : i + step] for i in range(0, len(groups), step))
        return [_market(m, collaterals[m.token_id], trader, head.time, next(own)) for m in part]

    size = max(1, _LEVELS_PER_CALL // depth)
    parts = (listings[i : i + size] for i in range(0, len(listings), size))
    return [market for part in await asyncio.gather(*map(read, parts)) for market in part]


def _accs(listing: Listing, trader: str) -> list[MarketAcc]:
    return [MarketAcc.of(trader, listing.token_id, where) for where in (CROSS, listing.market_id)]


def _reads(
    contracts: Contracts, listing: Listing, trader: str | None, depth: int
) -> list[Sequence[Call]]:
    market_id, amm = listing.market_id, listing.amm_address if listing.amm_id else None
    groups = [
        MarketState.reads(contracts, market_id, depth),
        Amm.reads(amm) if amm else [],
        [contracts.hub("getCashFeeData", listing.token_id)],
    ]
    for acc in _accs(listing, trader) if trader else ():
        other = MarketAcc.of(amm, listing.token_id, market_id, AMM_ACCOUNT) if amm else acc
        # Alone in its group, a cross account is read once for all its markets.
        groups.append([contracts.explorer("getUserInfo", acc)])
        groups.append(
            [
                contracts.hub("hasEnteredMarketBefore", acc, market_id),
                contracts.market(market_id, "getMarginFactor", acc),
                contracts.market(market_id, "getBestFeeRates", acc, other),
            ]
        )
    return groups


def _market(
    listing: Listing,
    collateral: Asset,
    trader: str | None,
    now: int,
    results: Sequence[list[Any] | Revert],
) -> Market:
    reads, amm_reads, cash_fees, *own = results
    state, (fees,) = market_state(listing.market_id, reads), succeeded(cash_fees)
    amm = None
    if isinstance(amm_reads, Revert):
        if amm_reads.name != "AMMCutOffReached":
            warn(f"The AMM of market {listing.market_id} could not be read, so it is left out.")
    elif amm_reads and state.time_to_maturity:
        amm = Amm.from_reads(amm_reads)
    fee = fees["marketEntranceFee"]
    market = Market(listing, state, amm, collateral, now, (fee, fee), fees["minCashIsolated"])
    if not trader:
        return market
    infos, answers = (list(map(succeeded, own[first::2])) for first in (0, 1))
    pairs = zip(_accs(listing, trader), infos, strict=True)
    accounts = tuple(AccountState.from_user_info(acc, info) for acc, (info,) in pairs)
    in_cross, alone = (Cash(0 if has_paid else fee) for has_paid, *_ in answers)
    market = replace(market, accounts=accounts, entrance_fees=(in_cross, alone))
    *_, factors, (taker_fee, otc_fee) = answers[not market.is_cross]
    state = replace(state, config=state.config._replace(taker_fee=taker_fee, otc_fee=otc_fee))
    return replace(market, state=with_factors(state, *factors))
