"""Post-only orders spread through the range in which Boros pays makers."""

import asyncio
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from boros_mcp.execution.steps.bulk import Bulk
from boros_mcp.execution.steps.step import Step
from boros_mcp.portfolio.picture import Picture, Unlanded, UnlandedOrder
from boros_mcp.portfolio.worst_case import flanks, health_if_filled
from boros_mcp.protocol import margin, parsing
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.ids import ZERO_ADDRESS, MarketAcc, Side
from boros_mcp.protocol.payoff import accrued
from boros_mcp.protocol.state import AccountState, OpenOrder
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
    usd_text,
)
from boros_mcp.risk.markets import Markets
from boros_mcp.strategies import choice
from boros_mcp.strategies.markets import Market, read_markets
from boros_mcp.strategies.references import order_gas_usd
from boros_mcp.strategies.rungs import FILLED_HEALTH, Layout, Rung, carried, groups, mid_rate
from boros_mcp.strategies.steps import funding
from boros_mcp.venue.api.client import Api
from boros_mcp.venue.api.directory import LIVE_SECONDS, Asset, Listing
from boros_mcp.venue.api.incentives import RestingIncentive, maker_incentives
from boros_mcp.venue.api.refusals import MIN_ORDER_USD
from boros_mcp.venue.chain import Head
from boros_mcp.venue.holdings import Holdings
from boros_mcp.venue.venue import Venue

DEFAULT_WIDTH = POINT // 2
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


@dataclass(frozen=True)
class Ladder:
    market: Market
    campaign: Campaign | None
    budget: Cash  # Collateral, for the margin of the position and the orders, and the entrance fee.
    sides: Sequence[Side]
    levels: int
    width: Rate | None  # Else the incentive range.
    cap: Size | None = None
    lean: int = 0
    least_usd: int = MIN_ORDER_USD

    @cached_property
    def mid_apr(self) -> Rate:
        """From the same block as the book."""
        amm = self.market.amm
        pool = Rate(amm.sign * amm.fixed * WAD // amm.floating) if amm else None
        return mid_rate(self.market.state, pool)

    @cached_property
    def layout(self) -> Layout:
        market = self.market
        spare = Cash(self.budget - market.entrance_fee - self.levels)
        return Layout(
            market.state,
            self.mid_apr,
            {side: self._width(side) for side in self.sides},
            self.levels,
            # Nothing but the budget stands behind an isolated account's fills.
            spare if market.is_cross else carried(market.state, spare, FILLED_HEALTH),
            market.position.size,
            Size(ceil_div(self.least_usd * WAD, market.collateral.price)),
            self.cap,
            self.lean,
        )

    @property
    def rungs(self) -> list[Rung]:
        return self.layout.rungs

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

    def if_filled(self, side: Side, now: Picture | None) -> FilledSide:
        """The account's worst case, with this side's orders in place of those that it replaces."""
        market, picture = self.market, self._topped_up(now)
        acc = self._acc
        orders = [UnlandedOrder(acc, market.id, side, r.size, r.rate) for r in self.on(side)]
        picture = picture.without_orders(acc, market.id, [order.id for order in self.replaced])
        picture = replace(picture, unlanded=(*picture.unlanded, Unlanded(None, orders)))
        size = Size(side.sign * flanks(picture, (acc, market.id))[side].furthest)
        health, filled = health_if_filled(picture, acc), Size(sum(o.size for o in orders))
        if (campaign := self.campaign) is None:
            return FilledSide(side, size, health, None, None)
        fees = accrued(filled, market.state.config.taker_fee, market.seconds)
        rebate = Cash(fees * campaign.rebate_share // WAD)
        return FilledSide(side, size, health, rebate, campaign.fill_reward(filled))

    @property
    def _acc(self) -> MarketAcc:
        account = self.market.account
        return account.acc if account else MarketAcc.of(ZERO_ADDRESS, self.market.state.token_id)

    def _topped_up(self, now: Picture | None) -> Picture:
        """An account with less than the budget is taken to hold it. So is that of a stranger."""
        market, acc = self.market, self._acc
        head = Head(0, "", market.read_at, market.read_at)
        now = now or Picture(Holdings(head, {}, {}, {}, {}, {}), stops=())
        account = now.held.accounts.get(acc) or AccountState(acc, Cash(0), {}, Cash(0))
        added = max(0, self.budget - account.equity) - market.entrance_fee
        held = replace(now.held, markets={**now.held.markets, market.id: market.state})
        topped_up = replace(account, cash=Cash(account.cash + added))
        return replace(now, held=held).with_accounts([topped_up])

    def _width(self, side: Side) -> Rate:
        if self.width is not None:
            return self.width
        paid = self.campaign.tracks[side].range if self.campaign else 0
        return Rate(paid - paid // _DRIFT_ROOM or DEFAULT_WIDTH)


class LadderRequest(NamedTuple):
    margin: parsing.Size
    market_id: int | None  # Else the market that pays most.
    sides: Sequence[Side]
    levels: int
    width: Rate | None
    requotes_per_day: int
    # The rest is for one that is kept alive, which has a cap even if none is given.
    lean: int | None = None
    cap: parsing.Size | None = None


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
    if request.lean is not None:
        best = _leaning(best, request.lean, request.cap)
    if not best.rungs:
        taken = f"the position takes {rounded_text(best.held_margin)}, so " * bool(best.held_margin)
        raise InvalidParams(
            "maxPosition" if request.cap and replace(best, cap=None).rungs else "margin",
            f"{taken}each order would be under {usd_text(best.least_usd)}.",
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
    first, *rest = groups(market.state, ladder.rungs)
    ids = () if whole else tuple(order.id for order in ladder.replaced)
    first = replace(first, cancel_ids=ids, cancel_all=whole)
    orders = Bulk((first, *rest), market.is_cross, sized_beside=market.position.size)
    return [*funding(market, ladder.budget, with_position=True), orders]


def _leaning(ladder: Ladder, lean: int, cap: parsing.Size | None) -> Ladder:
    """Its orders are twice Boros's smallest, so that a fall of the price gets none refused."""
    market, least = ladder.market, 2 * MIN_ORDER_USD
    assets = {market.state.token_id: market.collateral}
    if cap is None:
        flat = replace(ladder.layout, held=Size(0)).rungs
        most = max(sum(rung.size for rung in flat if rung.side is side) for side in Side)
    elif cap.unit in ("yu", "usd") or choice.margined_in(cap.unit, [market.listing], assets):
        most = Size(_budget(market, cap))
    else:
        hint = f"Give it in dollars, or in {market.collateral.symbol}."
        raise InvalidParams("maxPosition", "its unit is not the market's collateral.", hint=hint)
    return replace(ladder, cap=Size(most), lean=lean, least_usd=least)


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
