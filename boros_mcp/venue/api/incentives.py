"""What Boros pays to makers and to providers of liquidity."""

from collections.abc import Hashable

from pydantic import AliasPath, Field

from boros_mcp.venue.api.client import Api
from boros_mcp.venue.api.records import Number, RawSize, Record, Time, parsed


class RestingIncentive(Record):
    incentive_range: Number
    budget_per_hour: Number
    current_in_range_liquidity: RawSize
    current_capped_distribution_per_hour: Number
    current_eligible_share: Number
    accumulated_reward: Number


class FillIncentive(Record):
    user_maker_volume: Number
    total_maker_volume: Number
    total_epoch_reward: Number
    avg_reward_per_yu: Number


class FeeRebate(Record):
    fee_share_rate: Number
    current_epoch_rebate: Number
    taker_fee_contribution: Number


class MakerIncentives(Record):
    epoch: Time = Field(alias="epochTimestamp")
    long: RestingIncentive = Field(validation_alias=AliasPath("addLiquidityIncentive", "long"))
    short: RestingIncentive = Field(validation_alias=AliasPath("addLiquidityIncentive", "short"))
    filled_volume_incentive: FillIncentive
    maker_fee_rebate: FeeRebate


async def maker_incentives(
    api: Api, market_id: int, maker: str | None = None, max_age: float = 0, version: Hashable = None
) -> MakerIncentives:
    """A maker's own figures are 0 when none is named."""
    path = f"incentives/maker-incentives/campaigns/{market_id}"
    answer = await api.get(
        path, {"maker": maker}, cost=2 if maker else 1, max_age=max_age, version=version
    )
    return parsed(MakerIncentives, answer)


class MarketRewards(Record):
    market_id: int
    pendle_rewards: Number = Field(validation_alias=AliasPath("allTimeRewards", "pendleRewards"))
    swap_fee_rewards: Number = Field(validation_alias=AliasPath("allTimeRewards", "swapFeeRewards"))


class AmmRewards(Record):
    accrued_amount_in_usd: Number
    unclaimed_amount_in_usd: Number
    per_market: list[MarketRewards]


async def amm_rewards(api: Api, user: str) -> AmmRewards:
    return parsed(AmmRewards, await api.get("incentives/amm-incentives", {"user": user}))
