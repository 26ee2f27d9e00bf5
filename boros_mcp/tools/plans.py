"""Tools that plan a trade: each gives a decision, its figures and a preview to confirm."""

import asyncio
from typing import Annotated

from pydantic import Field, PlainValidator, WithJsonSchema

from boros_mcp.execution.route import Ask
from boros_mcp.notices import asked
from boros_mcp.portfolio.positions import Portfolio, priced
from boros_mcp.protocol.errors import BorosError, InvalidParams, Problem
from boros_mcp.protocol.units import WAD, Usd
from boros_mcp.strategies.arbitrage import OutsideCosts, plan_arbitrage
from boros_mcp.strategies.hedge.carry import CarryTerms
from boros_mcp.strategies.hedge.horizon import Until, read_horizon
from boros_mcp.strategies.hedge.perp_file.reader import read_perps
from boros_mcp.strategies.hedge.perp_file.table import MAX_ROWS, read_text
from boros_mcp.strategies.hedge.planner import DescribedPerp, HedgeRequest, perp_of, plan_hedges
from boros_mcp.strategies.hedge.position import Perp
from boros_mcp.strategies.roll import PlannedRoll, first_to_mature, plan_roll
from boros_mcp.strategies.steps import Steps
from boros_mcp.strategies.stress import USUAL_MOVE
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import (
    MarketId,
    Multiple,
    Notional,
    Params,
    Price,
    Rate,
    Share,
    SideParam,
    SizeParam,
    UserAddress,
    one_of,
)
from boros_mcp.tools.results.actions import TradePreview
from boros_mcp.tools.results.arbitrage import ArbitragePlan, arbitrage_plan
from boros_mcp.tools.results.hedge import HedgePlan, hedge_plan
from boros_mcp.tools.results.offers import NotPreviewed, Offer
from boros_mcp.tools.results.roll import RollPlan, roll_plan, standing_plan
from boros_mcp.tools.rules import new_rule
from boros_mcp.tools.standing_roll import standing_roll
from boros_mcp.tools.writes import ask, realised
from boros_mcp.wiring import App

_READ_ONLY = Problem("READ_ONLY", "This server does not trade.", "Run boros-mcp locally.")
Horizon = Annotated[
    Until,
    PlainValidator(read_horizon),
    WithJsonSchema({"type": "string", "description": "2027-03-26, March, or '3 months'"}),
]


class FindArbitrage(Params):
    notional_usd: Notional | None = Field(None, description="Of each leg")
    capital_usd: Notional | None = Field(None, description="Or the most margin, perps' included")
    coin: str | None = Field(None, description="Such as ETH")
    venues: list[str] = Field(default_factory=list, max_length=20)
    market_ids: list[MarketId] = Field(default_factory=list, max_length=10)
    perp_fee: Share | None = Field(None, description="Per perp trade: 0.0005 is 5 bp")
    perp_slippage: Share | None = Field(None, description="Per perp trade")
    leverage: Multiple | None = Field(None, description="On each perp")


@tool(
    "analysis",
    core=True,
    public=True,
    example={"notionalUsd": 50000, "perpFee": 0.0005, "perpSlippage": 0.0001, "leverage": 5},
)
async def find_arbitrage(app: App, args: FindArbitrage) -> ArbitragePlan:
    """Find the best fixed return between two venues' funding, net of every cost.

    Short the perp where funding is dear, long where it is cheap, and fix the gap in two markets or
    in one spread market. Boros does not know perp costs or leverage: pass the user's.
    confirm_action(previewId) places all Boros legs or none; the perps are the user's to place.
    Where a spread is held, it says first whether to hold or unwind.
    """
    usd, capital = args.notional_usd, args.capital_usd
    if capital and not args.leverage:
        raise InvalidParams("leverage", "capitalUsd needs it.", hint="Ask the user for the perps'.")
    if capital and args.leverage:
        usd = usd or Usd(capital * args.leverage // (2 * WAD))
    if not usd:
        raise InvalidParams("notionalUsd", "it is required.", hint="Give it, or capitalUsd.")
    outside = OutsideCosts(args.perp_fee, args.perp_slippage, args.leverage)
    among = args.coin, args.venues, args.market_ids, app.markets_to_plan_in(*args.market_ids)
    plan = await plan_arbitrage(app.venue, app.known_owner(), usd, outside, *among, capital)
    return arbitrage_plan(plan, await offer_of(app, plan.steps))


class CashAndCarry(Params):
    cost: Share | None = Field(None, description="Spot and perp, in and out: 0.003 is 0.3%")
    leverage: Multiple | None = Field(None, description="Of the short")
    spot_yield: Rate | None = None
    future_price: Price | None = Field(None, description="Of a dated future, to compare")
    future_cost: Share | None = Field(None, description="As cost, with the future")


class ListedPerp(Params):
    venue: str | None = None
    coin: str
    side: SideParam
    size: SizeParam = Field(description="Coins or '$50k', never contracts")


class PlanHedge(Params):
    venue: str | None = Field(None, description="Where the perp is")
    coin: str | None = Field(None, description="ETH, or ETHUSDT")
    side: SideParam | None = Field(None, description="Of the perp")
    size: SizeParam | None = Field(None, description="Of the perp: coins, or '$50k'")
    until: Horizon | None = None
    market_id: MarketId | None = None
    rate_move: Share | None = Field(None, description="To survive; default 0.05")
    count_held: bool = True
    perps: list[ListedPerp] = Field(default_factory=list, max_length=MAX_ROWS)
    csv: str | None = Field(None, description="Open perps, as CSV or an exchange's JSON")
    csv_path: str | None = None
    cash_and_carry: CashAndCarry | None = Field(None, description="If spot is held against a short")


@tool(
    "analysis",
    core=True,
    public=True,
    example={"venue": "Binance", "coin": "ETH", "side": "long", "size": "10"},
)
async def plan_hedge(app: App, args: PlanHedge) -> HedgePlan:
    """Fix a perp's funding, or lock in a cash-and-carry. Describe the perp, not the hedge.

    Picks the market, side and size, less what is already held, and gives the all-in rate, cost
    and collateral. Give opposite perps on two venues as perps: a spread market may cover both.
    confirm_action(previewId) places it.
    """
    move = USUAL_MOVE if args.rate_move is None else args.rate_move
    carry = CarryTerms(**dict(args.cash_and_carry)) if args.cash_and_carry else None
    perps = await _perps(app, args)
    request = HedgeRequest(perps, args.until, args.market_id, move, args.count_held, carry)
    within = app.markets_to_plan_in(args.market_id)
    trader = app.known_owner()
    plan, now = await asyncio.gather(
        plan_hedges(app.venue, trader, request, within), _portfolio(app, trader)
    )
    return hedge_plan(plan, await offer_of(app, plan.steps), now)


async def _portfolio(app: App, trader: str | None) -> Portfolio | None:
    return await priced(app.venue, app.pictures.read(trader, exact_gas=False)) if trader else None


async def _perps(app: App, args: PlanHedge) -> DescribedPerp | list[Perp]:
    one_of(size=args.size, perps=args.perps or None, csv=args.csv, csvPath=args.csv_path)
    if args.size:
        return DescribedPerp(args.venue, args.coin, args.side, args.size)
    single = {"coin": args.coin, "side": args.side, "cashAndCarry": args.cash_and_carry}
    for name, value in single.items():
        if value is not None:
            raise InvalidParams(name, "it is for one perp, not a list.", hint=f"Leave out {name}.")
    if args.perps:
        return [_listed(each, args.venue, f"perps.{n}") for n, each in enumerate(args.perps)]
    text = args.csv or ""
    if args.csv_path:
        app.require_local_files("csvPath")
        text = await asyncio.to_thread(read_text, args.csv_path)
    return read_perps(text, args.venue)


def _listed(perp: ListedPerp, default_venue: str | None, field: str) -> Perp:
    if not (venue := perp.venue or default_venue):
        raise InvalidParams(f"{field}.venue", "it is required.", hint="Ask where the perp is.")
    return perp_of(venue, perp.coin, perp.side, perp.size, f"{field}.size")


class RollPosition(Params):
    market_id: MarketId | None = Field(None, description="Held now. Default: the first to mature")
    to_market_id: MarketId | None = Field(None, description="Default: the next maturity")
    size: SizeParam | None = Field(None, description="YU or '$5k'; default: all of it")
    side: SideParam | None = Field(None, description="With size, to price a position not held")
    until: Horizon | None = None
    limit_apr: Rate | None = Field(None, description="Needed with until: worst all-in forward rate")
    days_before: float = Field(3, ge=0.1, le=14, description="With until: of each maturity")
    user_address: UserAddress = None


@tool("analysis", core=True, public=True, example={"marketId": 4, "side": "long", "size": "10"})
async def roll_position(app: App, args: RollPosition) -> RollPlan:
    """Move a position to a later maturity of the same funding, and say what that costs.

    Compares rolling now, at the forward rate, with waiting for maturity.
    confirm_action(previewId) closes the near leg, opens the far one and tidies up, all or nothing.
    With until, which needs limitApr, a rule rolls it before each maturity, with its stop orders.
    """
    trader = app.known_owner(args.user_address)
    own = trader == app.known_owner()
    _check_standing(app, args, is_own=own)
    within = app.markets_to_plan_in(args.market_id, args.to_market_id) if own else None

    async def planned(near: int) -> PlannedRoll:
        size = await app.amounts.size(near, args.size) if args.size else None
        terms = near, args.to_market_id, args.side, size
        return await plan_roll(app.venue, trader, *terms, is_own=own, within=within)

    if args.market_id:
        plan, now = await asyncio.gather(planned(args.market_id), _portfolio(app, trader))
    else:
        now = await _portfolio(app, trader)
        plan = await planned(first_to_mature(now.picture if now else None, within))
    if now and args.until is not None and args.limit_apr is not None:
        wish = standing_roll(app, plan, now.picture, args.until, args.limit_apr, args.days_before)
        rule = await app.rules.preview(wish, ask(app, args))
        return standing_plan(plan, rule.preview_id, new_rule(app, rule))
    return roll_plan(plan, await offer_of(app, plan.steps), now, was_named=bool(args.market_id))


def _check_standing(app: App, args: RollPosition, *, is_own: bool) -> None:
    if args.until is None:
        if args.limit_apr is not None:
            hint = "Give the date until which to keep rolling, or leave out limitApr."
            raise InvalidParams("until", "limitApr is for a standing roll.", hint=hint)
        return
    if app.public or app.settings.read_only:
        raise BorosError(_READ_ONLY.code, _READ_ONLY.message, hint=_READ_ONLY.hint)
    app.owner()
    if args.limit_apr is None:
        hint = "Ask the owner for the most that a long may pay, or the least that a short receives."
        raise InvalidParams("limitApr", "a standing roll needs a bound on its rate.", hint=hint)
    if args.to_market_id or not is_own:
        name = "toMarketId" if is_own else "userAddress"
        problem = "a standing roll takes the owner's position into each next market."
        raise InvalidParams(name, problem, hint=f"Leave out {name}, or until.")


async def offer_of(app: App, steps: Steps) -> Offer:
    """A preview where one can be had, so that a plan is still answered where it cannot."""
    if steps and app.public and not isinstance(steps, Problem):
        steps = _READ_ONLY
    if isinstance(steps, Problem):
        return Offer(not_previewed=NotPreviewed.of(steps, retryable=None))
    if not steps:
        return Offer()
    try:
        previewed = await app.engine.preview(steps, Ask(*asked()))
    except BorosError as refusal:
        return Offer.of(not_previewed=refusal.problem)
    preview = TradePreview.of_action(previewed, preview_id=None, **await realised(app, previewed))
    return Offer.of(previewed, preview=preview)
