"""The rule that keeps an account from liquidation."""

from collections import Counter

from pydantic import Field

from boros_mcp.notices import warn
from boros_mcp.portfolio.rule import Totals
from boros_mcp.portfolio.worst_case import reaches
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.units import DAY, WAD, Cash, Size, health_text
from boros_mcp.risk.markets import is_within
from boros_mcp.rules.protection import Protection, markets_in_use
from boros_mcp.rules.service import Wish
from boros_mcp.rules.view import View, Wants
from boros_mcp.strategies.stress import depositable
from boros_mcp.tools.framework.catalog import Effect
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import Amount, MarketId, Mode, Price, Share
from boros_mcp.tools.results.rules import RuleAction
from boros_mcp.tools.rules import Days, create
from boros_mcp.tools.writes import Write
from boros_mcp.wiring import App


class ProtectAccount(Write):
    mode: Mode = "simulate"
    health_below: Amount = Field(description="Liquidation is at 1")
    target_health: Amount | None = Field(None, description="Default: a quarter above")
    market_id: MarketId | None = Field(None, description="Default: every position")
    max_cut: Share | None = Field(None, description="Share of today's positions; default 1")
    max_add_usd: Price | None = Field(None, description="From other margin accounts; default none")
    days: Days = 90


@tool("trading", Effect.TRADES, core=True, example={"healthBelow": 1.3})
async def protect_account(app: App, args: ProtectAccount) -> RuleAction:
    """A rule against liquidation: below a health, cancel orders, add margin, then cut positions.

    It does just enough to reach the target.
    """
    target = args.target_health or args.health_below * 5 // 4
    if args.health_below <= WAD:
        problem = "an account is liquidated below a health of 1."
        raise InvalidParams("healthBelow", problem, hint="Give more, such as 1.3.")
    if target * 100 < args.health_below * 105:
        problem = "it must be at least 5% above healthBelow, or each tick of the mark would trade."
        raise InvalidParams("targetHealth", problem, hint="Raise it, or leave it out.")
    if (share := WAD if args.max_cut is None else args.max_cut) > WAD:
        raise InvalidParams("maxCut", "it is a share.", hint="Give 0 to 1: 0.5 is half.")
    view = await app.rules.viewer.read(app.owner(), Wants())
    limits, used = app.profile.policy.as_filed(), markets_in_use(view, args.market_id)
    markets = tuple(i for i in used if is_within((i,), limits.markets))
    if not markets or args.market_id not in (None, *markets):
        where = f"market {args.market_id}" if args.market_id else "a market that may be traded"
        message = f"There is no position or order in {where}, so there is nothing to protect."
        raise BorosError("NO_POSITION", message, hint="Open it first. See get_positions.")
    sizes = Counter[int]()
    for (acc, market_id), reach in reaches(view.picture).items():
        if market_id in markets and args.market_id in (None, market_id):
            sizes[acc.token_id] += reach.largest
    tokens = _movable(view, sizes.keys() & limits.prices.keys()) if args.max_add_usd else []
    usd, unit = (args.max_add_usd or 0) // max(1, len(tokens)), depositable(1)
    most = Totals(
        size={token: Size(size * share // WAD) for token, size in sizes.items() if share},
        cash={token: Cash(limits.tokens(token, usd) // unit * unit) for token in tokens},
    )
    if not (most.size or most.cash):
        problem = "with no cut, and no cash that can be moved, it could do nothing."
        hint = "Allow a cut, or give maxAddUsd."
        if args.max_add_usd:
            hint = "Allow a cut: maxAddUsd has no cash to move here. Or deposit more yourself."
        raise InvalidParams("maxCut", problem, hint=hint)
    terms = Protection(
        health_below=args.health_below,
        target=target,
        market_id=args.market_id,
        first_markets=markets,
        most=most,
    )
    healths = [account.health or 0 for account in terms.watched(view)]
    if healths and min(healths) < args.health_below:
        warn(
            f"Health is {health_text(min(healths))} already, so the rule acts as soon as it starts."
        )
    seconds = max(1, round(args.days * DAY))
    if args.market_id:
        seconds = min(seconds, view.market(args.market_id).maturity - view.now)
    return await create(app, args, Wish(terms, seconds, outlives_markets=True))


def _movable(view: View, token_ids: set[int]) -> list[int]:
    """Cash moves only between one collateral's cross account and its isolated ones."""
    if view.picture.guard:
        warn("A guarded account's key cannot move cash, so maxAddUsd is left out.")
        return []
    found = sorted(token_ids & {a.token_id for a in view.picture.held.accounts if not a.is_cross})
    if not found:
        warn("All the collateral is in cross margin already, so maxAddUsd is left out.")
    return found
