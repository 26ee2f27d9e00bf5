"""What a sandbox deployment is made of. Amounts and rates are raw 18-decimal integers."""

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from boros_mcp.protocol.units import WAD


class _Spec(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True)


class HubSpec(_Spec):
    max_entered_markets: int = 10
    global_cooldown: int = 900
    crit_hr: int = Field(default=WAD * 4 // 10, alias="critHR")
    risky_thres_hr: int = Field(default=WAD * 7 // 10, alias="riskyThresHR")
    max_iteration_add_liquidity: int = 50
    eps_add_liquidity: int = 10**14


class TokenSpec(_Spec):
    token_id: int
    symbol: str
    decimals: int
    market_entrance_fee: int
    min_cash_cross: int
    min_cash_isolated: int


class LiquidationSpec(_Spec):
    base: int = WAD // 4
    slope: int = WAD // 2
    fee_rate: int = 5 * 10**14


class MarketConfigSpec(_Spec):
    """The defaults are the example values of Boros's API description."""

    max_open_orders: int = 80
    hard_oi_cap: int = Field(default=20_000 * WAD, alias="hardOICap")
    taker_fee: int = 5 * 10**14
    otc_fee: int = 5 * 10**14
    liq_settings: LiquidationSpec = LiquidationSpec()
    k_im: int = Field(default=476190476190476190, alias="kIM")
    k_mm: int = Field(default=333333333333333333, alias="kMM")
    t_thresh: int = 604_800
    max_rate_deviation_factor: int = Field(default=1500, alias="maxRateDeviationFactorBase1e4")
    closing_order_bound: int = Field(default=1000, alias="closingOrderBoundBase1e4")
    lo_upper_const: int = Field(default=40, alias="loUpperConstBase1e4")
    lo_upper_slope: int = Field(default=10_667, alias="loUpperSlopeBase1e4")
    lo_lower_const: int = Field(default=-40, alias="loLowerConstBase1e4")
    lo_lower_slope: int = Field(default=9333, alias="loLowerSlopeBase1e4")
    status: int = 2


class MarketSpec(_Spec):
    """A market. Its funding periods end at `maturity`, and every `update_period` before it."""

    market_id: int
    name: str
    symbol: str | None = None
    token_id: int
    is_isolated_only: bool = False
    maturity: int
    tick_step: int = 2
    i_tick_thresh: int = 583
    seed_traded_tick: int
    mark_window: int = 300
    settle_fee_rate: int = 10**15
    update_period: int = 28_800
    max_update_delay: int = 900
    config: MarketConfigSpec = MarketConfigSpec()


class AmmSeedSpec(_Spec):
    min_abs_rate: int
    max_abs_rate: int
    cut_off_timestamp: int
    initial_abs_rate: int
    initial_size: int
    flip_liquidity: int
    initial_cash: int


class AmmSpec(_Spec):
    amm_id: int
    market_id: int
    is_positive: bool = True
    fee_rate: int = 10**15
    oracle_implied_rate_window: int = 300
    total_supply_cap: int = 2**127
    seed: AmmSeedSpec
