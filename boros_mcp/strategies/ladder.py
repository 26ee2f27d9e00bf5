"""Post-only orders spread through the range in which Boros pays makers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from boros_mcp.protocol import margin
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.state import OpenOrder
from boros_mcp.protocol.ticks import limit_tick, tick_to_rate
from boros_mcp.protocol.units import POINT, WAD, ceil_div
from boros_mcp.strategies.markets import Market, reported, scaled, tidy_size
from boros_mcp.strategies.references import optional
from boros_mcp.strategies.stress import Standing
from boros_mcp.venue.api.client import Api

DEFAULT_WIDTH = POINT // 2
_CAMPAIGN_SECONDS = 60
_DRIFT_ROOM = 10  # A tenth of the range stays empty, so that a small move drops no order out.


class Track(NamedTuple):
    """One side's reward for resting orders."""

    range: int
    per_hour: int  # PENDLE, after Boros's cap.
    liquidity: int

    def daily_reward(self, size: int, replaced: int = 0) -> int:
        """Own size dilutes the reward. `replaced` is own size that the liquidity still counts."""
        others = max(self.liquidity - replaced, 0)
        return 24 * self.per_hour * size // (others + size) if size else 0


class Campaign(NamedTuple):
    tracks: Mapping[Side, Track]
    rebate_share: int | None
    epoch_reward: int | None  # PENDLE, shared by what makers have filled in the epoch.
    epoch_volume: int | None

    def fill_reward(self, size: int) -> int | None:
        if self.epoch_reward is None or self.epoch_volume is None:
            return None
        return self.epoch_reward * size // (self.epoch_volume + size)


async def read_campaign(api: Api, market_id: int) -> Campaign | None:
    path = f"incentives/maker-incentives/campaigns/{market_id}"
    answer = await optional(api, path, {}, _CAMPAIGN_SECONDS)

    def track(row: Mapping[str, Any]) -> Track:
        width, hourly = map(
            scaled, (row["incentiveRange"], row["currentCappedDistributionPerHour"])
        )
        if width is None or hourly is None:
            raise ValueError
        return Track(width, hourly, int(row["currentInRangeLiquidity"]))

    try:
        return Campaign(
            {side: track(answer["addLiquidityIncentive"][side.word]) for side in Side},
            scaled(answer["makerFeeRebate"]["feeShareRate"]),
            scaled(answer["filledVolumeIncentive"]["totalEpochReward"]),
            scaled(answer["filledVolumeIncentive"]["totalMakerVolume"]),
        )
    except (KeyError, TypeError, ValueError):
        return None


class Rung(NamedTuple):
    side: Side
    rate: int
    size: int


@dataclass(frozen=True)
class Ladder:
    market: Market
    campaign: Campaign | None
    budget: int  # Collateral, for margin and the entrance fee.
    sides: Sequence[Side]
    levels: int
    width: int | None  # Else the incentive range.

    @cached_property
    def mid(self) -> int:
        """The one that Boros reports, because the range is measured from it."""
        state = self.market.state
        if (mid := reported(self.market.listing, "midApr")) is not None:
            return mid
        return (
            (state.bids[0].rate + state.asks[0].rate) // 2
            if state.bids and state.asks
            else state.mark
        )

    @cached_property
    def rungs(self) -> list[Rung]:
        """Of one size. Only the worse side needs margin, so both sides share the budget."""
        state, rates = self.market.state, {side: self._rates(side) for side in self.sides}
        probe = 10**12 * WAD
        dearest = max(sum(state.initial_margin(probe, r) for r in each) for each in rates.values())
        spare = max(0, self.budget - self.market.entrance_fee - self.levels)
        size = tidy_size(spare * probe // dearest)
        return [Rung(side, rate, size) for side, each in rates.items() for rate in each]

    @property
    def replaced(self) -> list[OpenOrder]:
        return [order for order in self.market.position.orders if order.side in self.sides]

    @property
    def margin(self) -> int:
        def needed(side: Side) -> int:
            return sum(self.market.state.initial_margin(r.size, r.rate) for r in self.on(side))

        return max(map(needed, self.sides))

    @property
    def daily_reward(self) -> int | None:
        if self.campaign is None:
            return None

        def earning(orders: Sequence[Rung | OpenOrder], side: Side) -> int:
            return sum(o.size for o in orders if o.side is side and self.in_range(side, o.rate))

        tracks = self.campaign.tracks
        return sum(
            tracks[side].daily_reward(earning(self.rungs, side), earning(self.replaced, side))
            for side in self.sides
        )

    def on(self, side: Side) -> list[Rung]:
        return [rung for rung in self.rungs if rung.side is side]

    def in_range(self, side: Side, rate: int) -> bool | None:
        if self.campaign is None:
            return None
        return side.sign * (self.mid - rate) <= self.campaign.tracks[side].range

    def if_filled(self, side: Side) -> tuple[int, Standing]:
        """The position and the account, once one whole side has filled and the mark is unmoved.

        An account with less than the budget is taken to have been topped up to it.
        """
        market, account, held = self.market, self.market.account, self.market.position
        state, rungs = market.state, self.on(side)
        size = held.size + side.sign * sum(rung.size for rung in rungs)
        equity = max(account.equity if account else 0, self.budget) - market.entrance_fee
        equity += sum(state.value(side.sign * r.size, state.mark - r.rate) for r in rungs)
        elsewhere = (account.maintenance_margin if account else 0) - held.maintenance_margin
        return size, Standing(equity, elsewhere + margin.maintenance_margin(state, size))

    def _rates(self, side: Side) -> list[int]:
        """Distinct ticks, nearest first. There are fewer levels where the range has fewer ticks."""
        state, step = self.market.state, self.market.state.tick_step
        width = self.width
        if width is None:
            paid = self.campaign.tracks[side].range if self.campaign else 0
            width = paid - paid // _DRIFT_ROOM or DEFAULT_WIDTH
        facing = state.asks if side is Side.LONG else state.bids
        caps = [self.mid, state.rate_bound(side), *(level.rate for level in facing[:1])]
        # No order lies on the inner tick, so none crosses the book or meets the other side.
        inner = limit_tick(min(caps) if side is Side.LONG else max(caps), side, step)
        outer = limit_tick(self.mid - side.sign * width, side.opposite, step)
        span = max(1, side.sign * (inner - outer))
        count = min(self.levels, span)
        offsets = (ceil_div(span * level, count) for level in range(1, count + 1))
        return [tick_to_rate(inner - side.sign * offset, step) for offset in offsets]
