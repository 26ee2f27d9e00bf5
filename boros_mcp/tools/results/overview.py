"""Boros as a whole: its rankings and programmes, and what has happened on it."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import Field

from boros_mcp.tools.framework.paging import Page
from boros_mcp.tools.framework.results import (
    SHOWN_IF_GIVEN,
    Amount,
    Dollars,
    Estimate,
    Part,
    Result,
    RoughApr,
    SideWord,
    Time,
    as_number,
)
from boros_mcp.tools.results.markets import OfMarket, Unrounded

Period = Literal["7d", "30d", "all_time"]


class StrategyLeg(Part):
    market_id: int
    name: str
    platform_name: str | None = None
    is_spread_market: bool | None = None
    implied_apr: RoughApr


class Strategy(Part):
    asset_symbol: str
    collateral: str
    days_to_maturity: Annotated[Decimal, *as_number(1)]
    long_market: StrategyLeg
    short_market: StrategyLeg
    implied_apr_spread: RoughApr
    max_perp_leverage: int | float
    apr_times_max_leverage: RoughApr


class LockedToken(Part):
    symbol: str
    balance: Amount
    usd_price: Estimate
    token_in_usd: Dollars = Field(serialization_alias="tokenInUSD")


class LockedValue(Result):
    total_in_usd: Dollars = Field(serialization_alias="totalInUSD")
    items: tuple[LockedToken, ...]


class Standing(Part):
    rank: int | None = None
    root: str | None = None
    account_id: int | None = None
    roi: RoughApr | None = None
    pnl: Estimate | None = None
    net_balance: Estimate | None = None
    trading_volume: Estimate | None = None


class _Board(Part):
    period: Period
    token_id: int
    amount_symbol: str
    snapshot: Time | None = None
    user_address: str | None = None
    user_in_leaderboard: bool | None = None


class Leaderboard(Page[Standing], Standing, _Board):
    """A list of standings, or the standing of the one wallet that was looked up."""

    items: Annotated[tuple[Standing, ...], SHOWN_IF_GIVEN] = ()


class RestingIncentive(Part):
    incentive_range: RoughApr
    current_in_range_liquidity: Estimate
    budget_per_hour: Estimate
    current_capped_distribution_per_hour: Estimate
    accumulated_reward: Estimate | None = None
    current_eligible_share: RoughApr | None = None


class RestingIncentives(Part):
    long: RestingIncentive
    short: RestingIncentive


class FillIncentive(Part):
    total_maker_volume: Estimate
    total_epoch_reward: Estimate
    avg_reward_per_yu: Estimate
    user_maker_volume: Estimate | None = None


class FeeRebate(Part):
    fee_share_rate: Unrounded
    current_epoch_rebate: Estimate | None = None
    taker_fee_contribution: Estimate | None = None


class MakerIncentives(Result, OfMarket):
    maker: str | None = None
    epoch: Time
    add_liquidity_incentive: RestingIncentives
    filled_volume_incentive: FillIncentive
    maker_fee_rebate: FeeRebate


class MarketSettlement(Part):
    market_id: int
    period_timestamp: Time
    settlement_apr: RoughApr
    total_notional_size: Estimate
    total_settled_value: Estimate
    total_fee: Estimate


class SettlementTotal(OfMarket):
    count: int
    mean_apr: RoughApr
    total_fee: Estimate


class SettlementSummary(Page[MarketSettlement]):
    by_market: tuple[SettlementTotal, ...] | None = None  # On the first page.


class Liquidation(OfMarket):
    occurred_at: Time
    size: Estimate
    side: SideWord
    rate: RoughApr
    trade_rate: RoughApr
    size_left: Estimate
    violator: str
    liquidator: str
    tx_hash: str


class Liquidations(Result):
    items: tuple[Liquidation, ...]
    left_out: str = ""


class ContractEvent(Part):
    time: Time
    event_name: str
    source_address: str
    block_number: int
    log_index: int
    tx_hash: str
    data: Mapping[str, Any] | None
