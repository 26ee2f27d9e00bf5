"""AMMs, as a trader and as a provider of liquidity sees them."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from boros_mcp.portfolio import amm_shares
from boros_mcp.protocol.text import clean
from boros_mcp.protocol.units import POINT, WAD
from boros_mcp.tools.framework.paging import Page
from boros_mcp.tools.framework.results import (
    SHOWN_IF_GIVEN,
    Amount,
    Apr,
    Dollars,
    Estimate,
    IfGiven,
    Part,
    Result,
    RoughApr,
    Time,
    as_number,
)
from boros_mcp.tools.results.account import FineRatio
from boros_mcp.tools.results.markets import OfMarket, heading
from boros_mcp.venue.api.amms import AmmState
from boros_mcp.venue.api.directory import Labels, Listing

BASIS = (
    "Values are at the mark rate, now. A round trip is priced for a small amount, so a large "
    "one pays more. lpApy is Boros's own figure, and no promise. Returns leave out PENDLE: see "
    "get_amm_user_rewards."
)
ORDER = (
    "By maturity, the latest first. This is no ranking. Weigh lpApy against daysToRecoverCost and "
    "the risk: a vault loses when the rate trends (lossAtFivePointsFraction, the worse way), and "
    "pays or earns the funding on its position (dailyCarryFraction, at today's rates)."
)
_STOPPED = "This AMM no longer trades, so its rate is not a quote. It allows only withdrawals."
_NO_CAP = 2**126


class AmmInfo(Result):
    amm_id: int
    market_id: int
    market_name: str
    collateral: str
    is_positive: bool
    fee_rate: Apr
    implied_rate: RoughApr
    disabled: bool
    is_cut_off_reached: bool
    min_abs_rate: Apr
    max_abs_rate: Apr
    cut_off_timestamp: Time
    total_value: Amount
    total_lp: Amount
    lp_price: Estimate | None = None
    lp_apy: RoughApr
    state: Mapping[str, Any]
    implied_rate_percent: str
    total_float_amount: Amount
    norm_fixed_amount: Amount
    maturity: Time
    seed_time: Time
    latest_f_time: Time
    disabled_at: Time | None = None
    disabled_reason: str | None = None
    total_supply_cap: Amount

    @classmethod
    def read(cls, amm: AmmState, market: Listing, labels: Labels) -> Self:
        curve = amm.curve
        return cls.of(
            amm,
            curve,
            market_name=market.name,
            collateral=labels.token(market.token_id),
            lp_price=amm.lp_price or None,
            implied_rate_percent=f"{amm.implied_rate:.4%}",
            disabled_at=curve.disabled_at or None,
            disabled_reason=clean(curve.disabled_reason or "") or None,
            warnings=[_STOPPED] if curve.disabled or curve.is_cut_off_reached else [],
        )


class VaultDeposit(Part):
    amount: Amount
    fits: bool
    back_today: Estimate | None
    back_today_usd: Dollars | None

    @classmethod
    def read(cls, vault: amm_shares.Vault, labels: Labels, amount: int) -> Self:
        back = vault.returned_at_once(amount)
        usd = None if back is None else labels.usd(vault.listing.token_id, back)
        fits = vault.accepts_deposits and amount <= vault.room
        return cls.of(amount=amount, fits=fits, back_today=back, back_today_usd=usd)


class VaultHolding(Part):
    total_lp: Amount
    value: Estimate | None = None
    value_after_exit: IfGiven[Estimate] = None
    average_lp_price: Estimate | None = None
    paid: Estimate | None = None
    pnl: Estimate | None = None
    return_fraction: RoughApr | None = None
    return_after_exit_fraction: IfGiven[RoughApr] = None


class Vault(OfMarket):
    is_spread_market: bool | None = None
    token_id: int
    amm_id: int
    accepts_deposits: bool
    lp_apy: RoughApr | None = None
    lp_price: Estimate
    total_value: Estimate
    total_value_usd: Dollars | None = None
    filled_fraction: FineRatio
    room: Literal["unlimited"] | Estimate
    cut_off: Time
    round_trip_cost_fraction: FineRatio | None = None
    days_to_recover_cost: Annotated[Decimal, *as_number(1)] | None = None
    total_lp: Estimate
    total_supply_cap: Estimate | None = None
    implied_rate: Apr
    lowest_rate: Apr
    highest_rate: Apr
    distance_to_edge_apr: Apr
    pool_position: Estimate
    value_change_per_point_fraction: FineRatio
    loss_at_five_points_fraction: FineRatio
    daily_carry_fraction: FineRatio | None = None
    entrance_fee: Estimate
    deposit: VaultDeposit | None = None
    user: VaultHolding | None = None

    @classmethod
    def read(cls, vault: amm_shares.Vault, labels: Labels, deposit: int | None, user: bool) -> Self:
        """`user` shows the holder's part even where it is empty."""
        market, rate, is_capped = vault.listing, vault.implied_rate, vault.supply_cap < _NO_CAP
        holder = VaultHolding.of(total_lp=0) if user else None
        if holding := vault.holding:
            holder = VaultHolding.of(holding, holding.returns)
        return cls.of(
            vault,
            market,
            **heading(labels, market.market_id),
            total_value_usd=labels.usd(market.token_id, vault.total_value),
            filled_fraction=vault.total_lp * WAD // max(1, vault.supply_cap),
            room=vault.room if is_capped else "unlimited",
            round_trip_cost_fraction=vault.round_trip_cost,
            total_supply_cap=vault.supply_cap if is_capped else None,
            distance_to_edge_apr=min(rate - vault.lowest_rate, vault.highest_rate - rate),
            pool_position=vault.size,
            value_change_per_point_fraction=vault.sensitivity,
            loss_at_five_points_fraction=vault.loss_after(5 * POINT),
            daily_carry_fraction=vault.daily_carry,
            deposit=None if deposit is None else VaultDeposit.read(vault, labels, deposit),
            user=holder,
        )


class VaultInfo(Page[Vault]):
    """`vault` where one market was asked for, and otherwise `items`."""

    items: Annotated[tuple[Vault, ...], SHOWN_IF_GIVEN] = ()
    vault: Vault | None = None
    basis: str
    order: str | None = None


class MarketRewards(OfMarket):
    pendle_rewards: Estimate
    swap_fee_rewards: Estimate


class AmmRewards(Result):
    user_address: str
    accrued_amount_in_usd: Dollars
    unclaimed_amount_in_usd: Dollars
    items: tuple[MarketRewards, ...]
