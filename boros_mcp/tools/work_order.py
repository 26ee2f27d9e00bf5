"""Patient execution."""

from typing import Annotated

from pydantic import Field

from boros_mcp.notices import warn
from boros_mcp.protocol import parsing
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import HOUR, POINT, WAD, Size, about, ceil_div, percent_text
from boros_mcp.rules.service import LONGEST_SECONDS, Wish
from boros_mcp.rules.view import View, Wants
from boros_mcp.rules.work_leg import WorkLeg
from boros_mcp.rules.work_order import MOST_SLICES, SPARE_TURNS, WorkOrder
from boros_mcp.tools.framework.catalog import Effect
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import MarketId, Mode, Rate, SideParam, SizeParam, one_of
from boros_mcp.tools.results.rules import RuleAction
from boros_mcp.tools.rules import create
from boros_mcp.tools.writes import Write
from boros_mcp.venue.api.refusals import MIN_ORDER_USD, too_small
from boros_mcp.wiring import App

_USUAL_SLICES = 20
# In Boros's smallest orders. Under $1,000 gas eats the gain, and over $25,000 a slice has impact.
_USUAL_SLICE = (100, 2_500)
_SMALLEST_SLICE = 10
_SHORTEST_TURN_SECONDS = 60
_FAR = 2 * POINT


class Work(Write):
    market_id: MarketId
    other_market_id: MarketId | None = Field(None, description="A second leg, on the other side")
    side: SideParam | None = Field(None, description="In marketId. Or close")
    close: bool = Field(False, description="Leave what is held; all of it without size")
    size: SizeParam | None = Field(None, description="Of each leg: YU, or '$300k'")
    limit_apr: Rate = Field(
        description="Worst average rate; with two legs, marketId's less the other's"
    )
    hours: Annotated[float, Field(gt=0, le=LONGEST_SECONDS // HOUR)] = 48
    slice: SizeParam | None = Field(None, description="Default: a twentieth")
    mode: Mode = "simulate"


@tool(
    "trading",
    Effect.TRADES,
    example={"marketId": 1, "side": "long", "size": "$50k", "limitApr": 0.082},
)
async def work_order(app: App, args: Work) -> RuleAction:
    """Enter or leave a large size over hours, in one market or as a two-leg spread.

    A rule rests each slice, and takes it when overdue, within limitApr. No leg gets more than a
    slice ahead.
    """
    one_of(side=args.side, close=args.close)
    if not (args.size or args.close):
        raise InvalidParams("size", "only a close needs none.", hint="Give it: '10', or '$25k'.")
    ids = [i for i in (args.market_id, args.other_market_id) if i]
    view = await app.rules.viewer.read(app.owner(), Wants(markets=ids))
    legs = _legs(view, ids, args.side)
    held = min(abs(view.position(leg.market_id, leg.cross).size) for leg in legs)
    size = await app.amounts.size(args.market_id, args.size) if args.size else Size(held)
    if args.close and size > held:
        problem = f"size: only {about(held, 'YU')} is held, and a close never opens the other side."
        raise BorosError("CLOSE_TOO_LARGE", problem, hint="Leave out size to close all of it.")
    smallest = await app.amounts.size(args.market_id, parsing.Size(MIN_ORDER_USD, "usd"))
    if size < smallest:
        raise too_small()
    seconds = min(round(args.hours * HOUR), *(view.market(i).maturity - view.now for i in ids))
    asked = await app.amounts.size(args.market_id, args.slice) if args.slice else None
    terms = WorkOrder(
        legs=legs,
        size=size,
        slice=Size(ceil_div(size, _slices(size, asked, smallest, seconds))),
        least=Size(min(size, smallest * 3 // 2)),  # The collateral's price may fall meanwhile.
        limit=args.limit_apr,
        closing=args.close,
    )
    _warn_of_obstacles(terms, view)
    return await create(app, args, Wish(terms, seconds))


def _legs(view: View, ids: list[int], side: Side | None) -> tuple[WorkLeg, ...]:
    """Each goes where the account has its position. Without a side, they close it."""
    if len(set(ids)) < len(ids) or len({view.market(i).token_id for i in ids}) > 1:
        problem = "a spread is two different markets with one collateral."
        raise InvalidParams("otherMarketId", problem, hint="find_arbitrage gives such pairs.")
    legs: list[WorkLeg] = []
    for market in map(view.market, ids):
        id_ = market.market_id
        if market.maturity <= view.now:
            hint = "See get_markets for the live ones."
            raise BorosError("MARKET_MATURED", f"Market {id_} has matured.", hint=hint)
        alone = view.position(id_, cross=False).size and not view.position(id_).size
        cross = view.acc(id_).is_cross and not alone
        held = view.position(id_, cross).size
        own = legs[0].side.opposite if legs else Side.of(-held) if side is None else side
        if side is None and held * own.sign >= 0:
            lacks = f"{own.opposite.word} position" if legs else "position"
            problem = f"The account has no {lacks} in market {id_} to close."
            raise BorosError("NO_POSITION", problem, hint="See get_positions.")
        times = {"arrival": market.mark, "time_to_maturity": market.time_to_maturity}
        legs.append(WorkLeg(market_id=id_, side=own, cross=cross, **times))
    return tuple(legs)


def _slices(size: int, asked: int | None, smallest: int, seconds: int) -> int:
    most = min(MOST_SLICES, seconds // _SHORTEST_TURN_SECONDS - SPARE_TURNS)
    low, high = (smallest * multiple for multiple in _USUAL_SLICE)
    count = ceil_div(size, asked or max(low, min(high, ceil_div(size, _USUAL_SLICES))))
    if asked and asked < min(size, smallest * _SMALLEST_SLICE):
        least = MIN_ORDER_USD * _SMALLEST_SLICE // WAD
        raise InvalidParams("slice", f"it is worth under ${least}.", hint="Raise it.")
    if count > most:
        problem = (
            f"that is {count} slices, and {max(0, most)} fit: one a minute, up to {MOST_SLICES}."
        )
        raise InvalidParams("hours", problem, hint="Allow more hours, or a larger slice.")
    return count


def _warn_of_obstacles(terms: WorkOrder, view: View) -> None:
    spare = terms.legs[0].side.sign * (terms.limit - terms.arrival)
    now = f"The mark is {percent_text(terms.arrival)}"
    if spare < 0:
        warn(f"{now}, which limitApr does not allow. Little fills until the market gets there.")
    elif spare > _FAR:
        warn(f"{now}, so limitApr hardly bounds this order. Check its sign and the side.")
    needs = dict.fromkeys((view.acc(leg.market_id, leg.cross) for leg in terms.legs), 0)
    for leg in terms.legs:
        against = view.position(leg.market_id, leg.cross).closable(leg.side)
        opened = Size(max(0, terms.size - against))
        margin = view.market(leg.market_id).initial_margin(opened, leg.arrival)
        needs[view.acc(leg.market_id, leg.cross)] += margin
    for acc, needed in needs.items():
        account = view.picture.held.accounts.get(acc)
        if needed > (free := max(0, account.free_margin) if account else 0):
            where = "cross margin" if acc.is_cross else f"the isolated market {acc.market_id}"
            warn(
                f"All of it needs about {about(needed, view.token(acc.token_id))} in {where}, and "
                f"{about(free)} is free. Add collateral, or the rule is paused on the way."
            )
