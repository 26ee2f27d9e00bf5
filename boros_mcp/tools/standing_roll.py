"""Makes a standing rule of a roll that roll_position has planned."""

from boros_mcp.notices import warn
from boros_mcp.portfolio.picture import Picture
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import DAY, WAD, Rate, Size, amount_text, date_text, percent_text
from boros_mcp.risk.markets import markets_text
from boros_mcp.rules.roll_leg import Leg
from boros_mcp.rules.service import LONGEST_SECONDS, Wish
from boros_mcp.rules.standing_roll import StandingRoll
from boros_mcp.strategies.hedge.horizon import Until
from boros_mcp.strategies.roll import PlannedRoll
from boros_mcp.wiring import App


def standing_roll(
    app: App, plan: PlannedRoll, picture: Picture, until: Until, limit: Rate, days: float
) -> Wish:
    near, now = plan.near, picture.head.time
    if plan.side.sign * near.position.size < plan.size:
        problem = f"the account does not hold {amount_text(plan.size)} YU {plan.side.word} there."
        raise InvalidParams("marketId", problem, hint="Open the position first, with plan_hedge.")
    if not near.seconds:
        hint = "Reopen it with roll_position without until, then ask again."
        raise InvalidParams("marketId", "that market has matured.", hint=hint)
    if not isinstance(until, int):
        listed = [near.listing, *plan.others, *([plan.far.listing] if plan.far else ())]
        until = until.end(now, (each.maturity for each in listed))
    if until <= (maturity := near.state.maturity):
        problem = f"the position lasts until {date_text(maturity)} without a roll."
        raise InvalidParams("until", problem, hint="Give a later date, or leave it out.")
    if until > now + LONGEST_SECONDS:
        raise InvalidParams("until", "a rule lasts 366 days at most.", hint="Give a nearer date.")
    if abs(limit) > max(WAD, 3 * abs(near.state.mark)):
        problem = f"{amount_text(limit)} means {percent_text(limit)}, which would bound nothing."
        raise InvalidParams("limitApr", problem, hint="Rates are fractions: write 0.1 for 10%.")
    leg = Leg(market_id=near.id, cross=near.is_cross, maturity=maturity, size=Size(plan.size))
    terms = StandingRoll(
        first=leg.seen(picture, plan.side),
        side=plan.side,
        limit=limit,
        before=round(days * DAY),
        until=until,
    )
    _warn_of_obstacles(app, plan, picture, limit)
    return Wish(terms, until - now, outlives_markets=True)


def _warn_of_obstacles(app: App, plan: PlannedRoll, picture: Picture, limit: Rate) -> None:
    if plan.roll and plan.side.sign * ((rate := plan.roll.all_in_forward_apr) - limit) > 0:
        verb = "pays" if plan.side is Side.LONG else "receives"
        warn(f"A roll {verb} {percent_text(rate)} all in today, which limitApr would not allow.")
    if (markets := app.profile.policy.markets()) is not None:
        warn(
            f"This profile is kept to {markets_text(markets)}. The rule rolls into another only "
            "once the owner has added it with change_limits."
        )
    if picture.guard:
        warn(
            f"The guard lists {markets_text(picture.guard.markets)}. The rule rolls into another "
            "only once the owner has added it with setup_agent."
        )
