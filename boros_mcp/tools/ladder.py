"""Planning a maker's ladder, and keeping it alive."""

import asyncio
from typing import Annotated, Literal

from pydantic import Field

from boros_mcp.portfolio.picture import Picture
from boros_mcp.portfolio.rule_log import RuleLog
from boros_mcp.protocol.errors import BorosError, InvalidParams, Problem
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.rules.ladder import LivingLadder
from boros_mcp.rules.service import Wish
from boros_mcp.strategies.ladder import LadderRequest, plan_ladder
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.paging import up_to
from boros_mcp.tools.framework.params import MarketId, Params, Share, SizeParam
from boros_mcp.tools.plans import offer_of
from boros_mcp.tools.results.actions import TradePreview
from boros_mcp.tools.results.ladder import LadderPlan, ladder_plan
from boros_mcp.tools.results.offers import Offer
from boros_mcp.tools.rules import Days, new_rule
from boros_mcp.tools.writes import ask
from boros_mcp.wiring import App


class QuoteLadder(Params):
    margin: SizeParam = Field(description="For its orders and the position: '2 ETH' or '$5k'")
    market_id: MarketId | None = Field(None, description="Default: the one that pays most")
    levels: Annotated[int, up_to(40)] = Field(5, description="On each side")
    sides: Literal["both", "long", "short"] = "both"
    width: Share | None = Field(None, description="APR from mid; default: the incentive range")
    requotes_per_day: Annotated[int, up_to(10_000, 0)] = Field(24, description="At most")
    days: Days | None = Field(None, description="Keep it alive this long, as a rule")
    max_position: SizeParam | None = Field(None, description="Default: what margin carries")
    drift: Share | None = Field(None, description="APR that requotes; default: width/4")
    lean: Share | None = Field(None, description="Against the position, 0 to 1; default 0.5")


@tool("analysis", core=True, public=True, example={"margin": "0.2 ETH"})
async def quote_ladder(app: App, args: QuoteLadder) -> LadderPlan:
    """Plan a maker's ladder of post-only orders, where its margin earns the most PENDLE.

    Gives each level, PENDLE a day after dilution, gas, and health if one side fills.
    confirm_action(previewId) replaces your resting orders on those sides in one transaction.
    With days it then follows the market unattended.
    """
    sides = [side for side in Side if args.sides in ("both", side.word)]
    shape = sides, args.levels, args.width, args.requotes_per_day
    request = LadderRequest(args.margin, args.market_id, *shape, _lean(args), args.max_position)
    within, trader = app.markets_to_plan_in(args.market_id), app.known_owner()
    plan, now = await asyncio.gather(
        plan_ladder(app.venue, trader, request, within), _picture(app, trader)
    )
    taken = _taken(app, plan.ranked[0].market.id)
    if taken or not args.days or app.public or app.settings.read_only:
        return ladder_plan(plan, await offer_of(app, taken or plan.steps), now)
    seconds = max(1, round(args.days * DAY))
    wish = Wish(LivingLadder.of(plan, seconds, args.drift), seconds)
    try:
        previewed, rule = await app.rules.with_order(wish, plan.steps, ask(app, args), preview=True)
    except BorosError as refusal:
        return ladder_plan(plan, Offer.of(not_previewed=refusal.problem), now)
    offer = Offer.of(previewed, preview=TradePreview.of_action(previewed, preview_id=None))
    return ladder_plan(plan, offer, now, new_rule(app, rule) if rule else None)


def _lean(args: QuoteLadder) -> int | None:
    """None for a ladder that is placed once."""
    if not args.days:
        given = {"maxPosition": args.max_position, "drift": args.drift, "lean": args.lean}
        for name in (name for name, value in given.items() if value is not None):
            raise InvalidParams(name, "it is for a ladder that stays alive.", hint="Give days too.")
        return None
    if not args.requotes_per_day:
        problem = "a ladder that stays alive needs at least one."
        raise InvalidParams("requotesPerDay", problem, hint="Leave it out for 24.")
    if (args.lean or 0) > WAD:
        raise InvalidParams("lean", "it is a share of the width.", hint="Give 0 to 1.")
    return WAD // 2 if args.lean is None else args.lean


async def _picture(app: App, trader: str | None) -> Picture | None:
    return await app.pictures.read(trader, ask_boros=False) if trader else None


def _taken(app: App, market_id: int) -> Problem | None:
    """That rule would put back the orders that a new ladder replaces."""
    owner = None if app.public else app.known_owner()
    for rule in RuleLog(app.profile.journal).open(owner) if owner else ():
        if rule.is_live and rule.kind == LivingLadder.name and rule.terms["market_id"] == market_id:
            message = f"Rule {rule.id} already keeps a ladder in market {market_id}."
            return Problem("RULE_CONFLICT", message, "End it with cancel_rules, then ask again.")
    return None
