"""Post-only orders spread through the range in which Boros pays makers."""

import asyncio
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from boros_mcp.execution.steps.bulk import Bulk, Group
from boros_mcp.execution.steps.step import Step
from boros_mcp.protocol import margin, parsing
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.ids import Side, TimeInForce
from boros_mcp.protocol.payoff import accrued
from boros_mcp.protocol.state import OpenOrder
from boros_mcp.protocol.ticks import limit_tick, tick_to_rate
from boros_mcp.protocol.units import (
    POINT,
    WAD,
    Cash,
    Rate,
    Size,
    Usd,
    ceil_div,
    rounded_text,
    to_wad,
)
from boros_mcp.risk.markets import Markets
from boros_mcp.strategies import choice
from boros_mcp.strategies.markets import Market, read_markets, tidy_size
from boros_mcp.strategies.references import order_gas_usd
from boros_mcp.strategies.steps import funding
from boros_mcp.strategies.stress import Standing
from boros_mcp.venue.api.client import Api
from boros_mcp.venue.api.directory import LIVE_SECONDS, Asset, Listing
from boros_mcp.venue.api.incentives import RestingIncentive, maker_incentives
from boros_mcp.venue.api.refusals import MIN_ORDER_USD
from boros_mcp.venue.venue import Venue

DEFAULT_WIDTH = POINT // 2
_FILLED_HEALTH = 16 * WAD // 10  # A little above the default of `minHealth`.
MOST_CAMPAIGNS = 60  # A compute unit each.
_CAMPAIGN_SECONDS = 60
_DRIFT_ROOM = 10  # A tenth of the range stays empty, so that a small move drops no order out.


class Track(NamedTuple):
    """One side's reward for resting orders."""

    range: Rate
    per_hour: int  # PENDLE, after Boros's cap.
    liquidity: Size

    def daily_reward(self, size: Size, replaced: Size) -> int:
        """Own size dilutes the reward. `replaced` is own size that the liquidity still counts."""
        others = max(self.liquidity - replaced, 0)
        return 24 * self.per_hour * size // (others + size) if size else 0


class Campaign(NamedTuple):
    tracks: Mapping[Side, Track]
    rebate_share: int
    epoch_reward: int  # PENDLE, shared by what makers have filled in the epoch.
    epoch_volume: Size

    def fill_reward(self, size: Size) -> int:
        return self.epoch_reward * size // (self.epoch_volume + size)


async def read_campaign(api: Api, market_id: int, version: Hashable = None) -> Campaign | None:
    try:
        terms = await maker_incentives(api, market_id, max_age=_CAMPAIGN_SECONDS, version=version)
    except BorosError:
        return None

    def track(side: RestingIncentive) -> Track:
        hourly = to_wad(side.current_capped_distribution_per_hour)
        return Track(Rate(to_wad(side.incentive_range)), hourly, side.current_in_range_liquidity)

    fills = terms.filled_volume_incentive
    return Campaign(
        {Side.LONG: track(terms.long), Side.SHORT: track(terms.short)},
        to_wad(terms.maker_fee_rebate.fee_share_rate),
        to_wad(fills.total_epoch_reward),
        Size(to_wad(fills.total_maker_volume)),
    )


class FilledSide(NamedTuple):
    side: Side
    position: Size
    health: int | None
    rebate: Cash | None
    pendle_for_fills: int | None


class Rung(NamedTuple):
    side: Side
    rate: Rate
    size: Size


@dataclass(frozen=True)
class Ladder:
    market: Market
    campaign: Campaign | None
    budget: Cash  # Collateral, for the margin of the position and the orders, and the entrance fee.
    sides: Sequence[Side]
    levels: int
    width: Rate | None  # Else the incentive range.

    @cached_property
    def mid_apr(self) -> Rate:
        """From the same block as the book, by Boros's rule: the AMM's rate if inside the spread."""
        state, amm = self.market.state, self.market.amm
        pool = Rate(amm.sign * amm.fixed * WAD // amm.floating) if amm else None
        if not (state.bids and state.asks):
            return state.mark if pool is None else pool
        bid, ask = state.bids[0].rate, state.asks[0].rate
        return pool if pool is not None and bid <= pool <= ask else Rate((bid + ask) // 2)

    @cached_property
    def rungs(self) -> list[Rung]:
        """Only the worse side needs margin, so both sides share the budget.

        The side that adds to the position has what the position leaves of it, if that makes orders.
        """
        rates, probe = {side: self._rates(side) for side in self.sides}, Size(10**12 * WAD)
        margins = {side: self._margin(probe, each) for side, each in rates.items()}
        spare, rungs = self.budget - self.market.entrance_fee - self.levels, list[Rung]()
        if not self.market.is_cross:  # Nothing but the budget stands behind its fills.
            config = self.market.state.config
            share = (
                config.initial_factor * WAD * WAD // (config.maintenance_factor * _FILLED_HEALTH)
            )
            spare = spare * min(share, WAD) // WAD
        for side, each in rates.items():
            taken = self.held_margin if self.market.position.size * side.sign > 0 else 0
            most = min(
                spare * probe // max(margins.values()), (spare - taken) * probe // margins[side]
            )
            size = tidy_size(max(0, most))
            if self.market.usd(size) >= MIN_ORDER_USD:
                rungs += [Rung(side, rate, size) for rate in each]
        return rungs

    @property
    def quoted_sides(self) -> list[Side]:
        return [side for side in self.sides if self.on(side)]

    @property
    def held_margin(self) -> Cash:
        return margin.initial_margin(self.market.state, self.market.position.size)

    @property
    def replaced(self) -> list[OpenOrder]:
        return [order for order in self.market.position.orders if order.side in self.sides]

    @property
    def margin(self) -> Cash:
        """Of the position and the new orders together."""
        return margin.initial_margin(self.market.state, self.market.position.size, self.rungs)

    @property
    def pendle_per_day(self) -> int | None:
        if self.campaign is None:
            return None

        def earning(orders: Sequence[Rung | OpenOrder], side: Side) -> Size:
            paid = (o for o in orders if o.side is side and self.in_range(side, o.rate))
            return Size(sum(order.size for order in paid))

        return sum(
            self.campaign.tracks[s].daily_reward(earning(self.rungs, s), earning(self.replaced, s))
            for s in self.sides
        )

    def on(self, side: Side) -> list[Rung]:
        return [rung for rung in self.rungs if rung.side is side]

    def in_range(self, side: Side, rate: Rate) -> bool | None:
        if self.campaign is None:
            return None
        return side.sign * (self.mid_apr - rate) <= self.campaign.tracks[side].range

    def if_filled(self, side: Side) -> FilledSide:
        """The position and the account, once one whole side has filled and the mark is unmoved.

        An account with less than the budget is taken to have been topped up to it.
        """
        market, account, held = self.market, self.market.account, self.market.position
        state, rungs = market.state, self.on(side)
        filled = Size(sum(rung.size for rung in rungs))
        size = Size(held.size + side.sign * filled)
        equity = max(account.equity if account else 0, self.budget) - market.entrance_fee
        for _, rate, each in rungs:
            equity += state.value(Size(side.sign * each), Rate(state.mark - rate))
        elsewhere = (account.maintenance_margin if account else 0) - held.maintenance_margin
        required = elsewhere + margin.maintenance_margin(state, size)
        health = Standing(Cash(equity), Cash(required)).health
        if (campaign := self.campaign) is None:
            return FilledSide(side, size, health, None, None)
        rebate = accrued(filled, state.config.taker_fee, market.seconds) * campaign.rebate_share
        return FilledSide(side, size, health, Cash(rebate // WAD), campaign.fill_reward(filled))

    def _margin(self, size: Size, rates: Sequence[Rate]) -> Cash:
        """An order's margin goes by its own rate, and by the mark once it has filled."""
        state = self.market.state
        return Cash(sum(state.initial_margin(size, max(r, state.mark, key=abs)) for r in rates))

    def _rates(self, side: Side) -> list[Rate]:
        """Distinct ticks, nearest first. There are fewer levels where the range has fewer ticks."""
        state, step = self.market.state, self.market.state.tick_step
        width = self.width
        if width is None:
            paid = self.campaign.tracks[side].range if self.campaign else 0
            width = Rate(paid - paid // _DRIFT_ROOM or DEFAULT_WIDTH)
        facing = state.asks if side is Side.LONG else state.bids
        caps = [self.mid_apr, state.rate_bound(side), *(level.rate for level in facing[:1])]
        # No order lies on the inner tick, so none crosses the book or meets the other side.
        inner = limit_tick(min(caps) if side is Side.LONG else max(caps), side, step)
        outer = limit_tick(Rate(self.mid_apr - side.sign * width), side.opposite, step)
        span = max(1, side.sign * (inner - outer))
        count = min(self.levels, span)
        offsets = (ceil_div(span * level, count) for level in range(1, count + 1))
        return [tick_to_rate(inner - side.sign * offset, step) for offset in offsets]


class LadderRequest(NamedTuple):
    margin: parsing.Size
    market_id: int | None  # Else the market that pays most.
    sides: Sequence[Side]
    levels: int
    width: Rate | None
    requotes_per_day: int


class PlannedLadder(NamedTuple):
    ranked: Sequence[Ladder]  # The best first. The steps and the figures are for that one.
    steps: Sequence[Step]
    pendle_price: Usd | None
    order_gas_usd: Usd | None
    requotes_per_day: int
    is_partial: bool  # More markets fit than could be compared.

    @property
    def reward_usd_per_day(self) -> Usd | None:
        reward, price = self.ranked[0].pendle_per_day, self.pendle_price
        return None if reward is None or price is None else Usd(reward * price // WAD)

    @property
    def gas_usd_per_day(self) -> Usd | None:
        orders = len(self.ranked[0].rungs) * self.requotes_per_day
        return None if self.order_gas_usd is None else Usd(self.order_gas_usd * orders)

    @property
    def net_usd_per_day(self) -> Usd | None:
        reward, gas = self.reward_usd_per_day, self.gas_usd_per_day
        return None if reward is None or gas is None else Usd(reward - gas)

    @property
    def on_margin_apr(self) -> Rate | None:
        net, best = self.net_usd_per_day, self.ranked[0]
        return None if net is None else Rate(365 * net * WAD // best.market.usd(best.margin))


async def plan_ladder(
    venue: Venue, trader: str | None, request: LadderRequest, within: Markets = None
) -> PlannedLadder:
    listings, assets = await _candidates(venue, request.market_id, request.margin.unit, within)
    asked = sorted(listings, key=lambda listing: -listing.market_id)[:MOST_CAMPAIGNS]
    markets, gas, campaigns = await asyncio.gather(
        read_markets(venue.chain, asked, assets, trader, depth=5),
        order_gas_usd(venue.api),
        asyncio.gather(*(read_campaign(venue.api, listing.market_id) for listing in asked)),
    )
    shape = request.sides, request.levels, request.width
    ladders = [
        Ladder(market, campaign, _budget(market, request.margin), *shape)
        for market, campaign in zip(markets, campaigns, strict=True)
        if not market.closed
    ]
    if not ladders:
        closed = f"Market {markets[0].id} is {markets[0].closed}, so it takes no ladder."
        raise BorosError("MARKET_CLOSED", closed, hint="Choose another from get_markets.")
    ladders.sort(key=lambda ladder: (not ladder.rungs, -(ladder.pendle_per_day or 0)))
    best, *others = ladders
    pays = best.pendle_per_day
    if best.campaign:
        # Terms of a minute ago rank the markets. But the liquidity in range, which the reward
        # hangs on, changes with the mid rate and with the trader's own orders.
        since = (best.mid_apr, best.market.position.orders)
        best = replace(best, campaign=await read_campaign(venue.api, best.market.id, since))
    if not best.rungs:
        taken = f"the position takes {rounded_text(best.held_margin)}, so " * bool(best.held_margin)
        raise InvalidParams(
            "margin",
            f"{taken}each order would be under Boros's $10.",
            hint="Give more, or fewer levels.",
        )
    if others and not pays:
        raise InvalidParams(
            "marketId",
            "no market is known to pay makers now, so there is none to prefer.",
            hint="Give a marketId to quote there all the same.",
        )
    prices = (a.price for a in await venue.directory.all_assets() if a.symbol.upper() == "PENDLE")
    pendle, is_partial = next(filter(None, prices), None), len(asked) < len(listings)
    return PlannedLadder(
        [best, *others], quoting(best), pendle, gas, request.requotes_per_day, is_partial
    )


def quoting(ladder: Ladder) -> list[Step]:
    market, whole = ladder.market, len(ladder.sides) == len(Side)
    groups = tuple(
        Group(
            market.id,
            side,
            TimeInForce.ALO,
            tuple(rung.size for rung in ladder.on(side)),
            tuple(limit_tick(rung.rate, side, market.state.tick_step) for rung in ladder.on(side)),
            cancel_ids=() if whole else tuple(order.id for order in ladder.replaced),
            cancel_all=whole and side is ladder.quoted_sides[0],
        )
        for side in ladder.quoted_sides
    )
    orders = Bulk(groups, market.is_cross, sized_beside=market.position.size)
    return [*funding(market, ladder.budget, with_position=True), orders]


async def _candidates(
    venue: Venue, market_id: int | None, unit: str, within: Markets
) -> tuple[Sequence[Listing], Mapping[int, Asset]]:
    if market_id:
        listing, assets = await asyncio.gather(
            venue.directory.market(market_id, LIVE_SECONDS), venue.directory.collaterals()
        )
        listings = [listing]
    elif unit == "yu":
        raise InvalidParams("margin", "it needs a unit.", hint="Write '2 ETH' or '$5000'.")
    else:
        everything, assets = await choice.live_markets(venue, within)
        listings = choice.matching(everything, None)
    fitting = listings if unit in ("yu", "usd") else choice.margined_in(unit, listings, assets)
    if not fitting:
        symbols = {assets[m.token_id].symbol for m in listings if m.token_id in assets}
        raise InvalidParams(
            "margin",
            "its unit is not the market's collateral.",
            hint="Give it in dollars, or in one of details.collaterals.",
            collaterals=sorted(symbols),
        )
    return fitting, assets


def _budget(market: Market, margin: parsing.Size) -> Cash:
    return Cash(market.size_worth(Usd(margin.amount)) if margin.unit == "usd" else margin.amount)
