"""quote_ladder: post-only orders inside the incentive range, and what they would earn."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field

from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.parsing import Size
from boros_mcp.protocol.payoff import accrued
from boros_mcp.protocol.units import WAD, amount_text, health_number, rounded_text
from boros_mcp.strategies.ladder import Ladder, read_campaign
from boros_mcp.strategies.markets import Market, read_markets
from boros_mcp.strategies.references import order_gas_usd
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.paging import up_to
from boros_mcp.tools.framework.params import MarketId, Params, SizeParam
from boros_mcp.tools.jobs import answers, choice, plans
from boros_mcp.tools.jobs.answers import amount, apr, dollars
from boros_mcp.tools.jobs.bounded import Share
from boros_mcp.venue.api.directory import LIVE_SECONDS, Asset, Listing
from boros_mcp.venue.api.refusals import MIN_ORDER_USD
from boros_mcp.wiring import App

_MOST_CAMPAIGNS = 60  # A compute unit each.
_ALTERNATIVES = 5


class QuoteLadder(Params):
    margin: SizeParam = Field(description="Collateral to commit: '2 ETH' or '$5k'")
    market_id: MarketId | None = Field(None, description="Default: the one that pays most")
    levels: Annotated[int, up_to(40)] = Field(5, description="On each side")
    sides: Literal["both", "long", "short"] = "both"
    width: Share | None = Field(None, description="APR from mid; default: the incentive range")
    requotes_per_day: Annotated[int, up_to(10_000, 0)] = Field(24, description="For the gas cost")


@tool("analysis", core=True, public=True, example={"margin": "0.2 ETH"})
async def quote_ladder(app: App, args: QuoteLadder) -> Data:
    """Plan a maker's ladder of post-only orders, where its margin earns the most PENDLE.

    Gives each level, PENDLE a day after dilution, gas, and health if one side fills.
    confirm_action(previewId) replaces your resting orders on those sides in one transaction.
    """
    listings, assets = await _candidates(app, args)
    asked = sorted(listings, key=lambda listing: -listing.market_id)[:_MOST_CAMPAIGNS]
    markets, gas, campaigns = await asyncio.gather(
        read_markets(app.venue.chain, asked, assets, app.known_owner(), depth=5),
        order_gas_usd(app.venue.api),
        asyncio.gather(*(read_campaign(app.venue.api, listing.market_id) for listing in asked)),
    )
    sides = [side for side in Side if args.sides in ("both", side.word)]
    ladders = [
        Ladder(market, campaign, _budget(market, args.margin), sides, args.levels, args.width)
        for market, campaign in zip(markets, campaigns, strict=True)
        if not market.closed
    ]
    if not ladders:
        closed = f"Market {markets[0].id} is {markets[0].closed}, so it takes no ladder."
        raise BorosError("MARKET_CLOSED", closed, hint="Choose another from get_markets.")
    best, *others = sorted(ladders, key=lambda ladder: -(ladder.daily_reward or 0))
    if best.market.usd(best.rungs[0].size) < MIN_ORDER_USD:
        raise InvalidParams(
            "margin", "each order would be under Boros's $10.", hint="Give more, or fewer levels."
        )
    if others and not best.daily_reward:
        raise InvalidParams(
            "marketId",
            "no market is known to pay makers now, so there is none to prefer.",
            hint="Give a marketId to quote there all the same.",
        )
    prices = (
        a.price for a in await app.venue.directory.all_assets() if a.symbol.upper() == "PENDLE"
    )
    pendle = next(filter(None, prices), None)
    daily_gas = None if gas is None else gas * len(best.rungs) * args.requotes_per_day
    figures = _figures(best, pendle, daily_gas) | await plans.offer(app, plans.quoting(best))
    if others:
        figures["alternatives"] = [
            answers.market_row(other.market) | {"pendlePerDay": _pendle(other.daily_reward)}
            for other in others[:_ALTERNATIVES]
        ]
    unknown = sorted(ladder.market.id for ladder in ladders if ladder.campaign is None)
    fewer = len(best.rungs) < args.levels * len(sides)
    return answers.answer(
        _decision(best),
        figures,
        [
            "Rewards are an estimate: Boros counts in-range orders once an hour, and others' "
            "liquidity and the mid rate move.",
            f"Gas is that of {args.requotes_per_day} requotes a day, each order priced alone.",
            "Only the worse side needs margin. ifFilled holds the mark still, and takes the "
            "account to hold at least the margin given.",
        ],
        [
            unknown and f"Boros's API gave no incentive terms for markets {unknown}.",
            pendle is None and "Boros lists no price for PENDLE.",
            gas is None and "Boros's API gave no gas price.",
            fewer and "The range holds too few ticks for that many levels.",
            len(asked) < len(listings) and f"Only the {len(asked)} newest markets were compared.",
        ],
        best.market.read_at,
    )


async def _candidates(app: App, args: QuoteLadder) -> tuple[Sequence[Listing], Mapping[int, Asset]]:
    unit = args.margin.unit
    if args.market_id:
        listing, assets = await asyncio.gather(
            app.venue.directory.market(args.market_id, LIVE_SECONDS),
            app.venue.directory.collaterals(),
        )
        listings = [listing]
    elif unit == "yu":
        raise InvalidParams("margin", "it needs a unit.", hint="Write '2 ETH' or '$5000'.")
    else:
        everything, assets = await choice.live_markets(app)
        listings = choice.matching(everything, None)
    fitting = [
        listing
        for listing in listings
        if unit in ("yu", "usd") or choice.is_token(unit, assets.get(listing.token_id))
    ]
    if not fitting:
        raise InvalidParams(
            "margin",
            "its unit is not the market's collateral.",
            hint="Give it in dollars, or in one of details.collaterals.",
            collaterals=sorted(
                {assets[m.token_id].symbol for m in listings if m.token_id in assets}
            ),
        )
    return fitting, assets


def _budget(market: Market, margin: Size) -> int:
    return market.size_worth(margin.amount) if margin.unit == "usd" else margin.amount


def _pendle(reward: int | None) -> str:
    return answers.UNKNOWN if reward is None else rounded_text(reward, 4)


def _decision(ladder: Ladder) -> str:
    market, reward = ladder.market, ladder.daily_reward
    earns = (
        "for an unknown reward" if reward is None else f"for about {_pendle(reward)} PENDLE a day"
    )
    replacing = f", in place of {len(ladder.replaced)} resting orders" if ladder.replaced else ""
    return (
        f"Rest {len(ladder.rungs)} orders of {amount_text(ladder.rungs[0].size)} YU in "
        f"{answers.named(market.listing)} (market {market.id}){replacing}, {earns}."
    )


def _figures(ladder: Ladder, pendle_price: int | None, daily_gas: int | None) -> Data:
    market, reward = ladder.market, ladder.daily_reward
    worth = None if reward is None or pendle_price is None else reward * pendle_price // WAD
    net = None if worth is None or daily_gas is None else worth - daily_gas
    return answers.market_row(market) | {
        "midApr": apr(ladder.mid),
        "margin": amount(ladder.margin),
        "pendlePerDay": _pendle(reward),
        "rewardUsdPerDay": dollars(worth),
        "gasUsdPerDay": dollars(daily_gas),
        "netUsdPerDay": dollars(net),
        "onMarginApr": None if net is None else apr(365 * net * WAD // market.usd(ladder.margin)),
        "levels": [
            {
                "side": rung.side.word,
                "limitApr": apr(rung.rate),
                "size": amount_text(rung.size),
                "inRange": ladder.in_range(rung.side, rung.rate),
            }
            for rung in ladder.rungs
        ],
        "ifFilled": [_if_filled(ladder, side) for side in ladder.sides],
    }


def _if_filled(ladder: Ladder, side: Side) -> Data:
    market, (position, standing) = ladder.market, ladder.if_filled(side)
    filled = sum(rung.size for rung in ladder.on(side))
    campaign = ladder.campaign
    share = campaign.rebate_share if campaign else None
    taker_fees = accrued(filled, market.state.config.taker_fee, market.seconds)
    return {
        "side": side.word,
        "position": amount_text(position),
        "health": health_number(standing.health),
        "rebate": amount(None if share is None else taker_fees * share // WAD),
        "pendleForFills": _pendle(campaign.fill_reward(filled) if campaign else None),
    }
