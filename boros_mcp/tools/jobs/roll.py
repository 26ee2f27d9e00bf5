"""roll_position: move a position to a later maturity now, or wait."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic import Field

from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import amount_text, percent_text, time_text
from boros_mcp.strategies import roll as rolling
from boros_mcp.strategies.markets import Market, read_markets
from boros_mcp.strategies.roll import Roll
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.params import MarketId, Params, SideParam, SizeParam, UserAddress
from boros_mcp.tools.jobs import answers, choice, plans
from boros_mcp.tools.jobs.answers import amount, apr, dollars
from boros_mcp.tools.sizing import size_in_yu
from boros_mcp.venue.api.directory import Listing
from boros_mcp.wiring import App


class RollPosition(Params):
    market_id: MarketId | None = Field(None, description="Held now. Default: the first to mature")
    to_market_id: MarketId | None = Field(None, description="Default: the next maturity")
    size: SizeParam | None = Field(None, description="YU or '$5k'; default: all of it")
    side: SideParam | None = Field(None, description="With size, to price a position not held")
    user_address: UserAddress = None


@tool("analysis", core=True, public=True, example={"marketId": 4, "side": "long", "size": "10"})
async def roll_position(app: App, args: RollPosition) -> Data:
    """Move a position to a later maturity of the same funding, and say what that costs.

    Compares rolling now, at the forward rate, with waiting for maturity.
    confirm_action(previewId) closes the near leg, opens the far one and tidies up, all or nothing.
    """
    trader = app.known_owner(args.user_address)
    market_id = args.market_id or await _first_to_mature(app, trader)
    listing, (everything, assets) = await asyncio.gather(
        app.venue.directory.market(market_id), choice.live_markets(app)
    )
    choice.require_known_kind(listing, "marketId")
    later = rolling.successors(listing, everything)
    wanted = [m for m in later if args.to_market_id in (None, m.market_id)][:1]
    if args.to_market_id and not wanted:
        raise InvalidParams(
            "toMarketId",
            "it is not a later live market of the same funding and collateral.",
            hint="Choose from details.candidates, or leave it out.",
            candidates=_choices(later),
        )
    near, *far = await read_markets(app.venue.chain, [listing, *wanted], assets, trader)
    side, size = await _position(app, args, near, trader)
    ends = time_text(near.state.maturity)
    if not far or far[0].closed:
        reason = (
            f"market {far[0].id} is {far[0].closed}" if far else "no later market is listed yet"
        )
        decision = f"It cannot be rolled: {reason}. The position ends at {ends}."
        return answers.answer(decision, {"maturity": ends}, (), (), near.read_at)
    roll = Roll(near, replace(far[0], prefers_isolated=not near.is_cross), side, size)
    figures: Data = {"borosLegs": [answers.leg_row(*leg) for leg in roll.legs], "nearEnds": ends}
    if thin := [answers.thin_book(*leg) for leg in roll.legs if not leg[1].complete]:
        decision = "The books are too thin to roll this size. Roll less, or let it mature."
        figures |= plans.declined(*plans.THIN_BOOK)
        return answers.answer(decision, figures, (), thin, near.read_at)
    figures |= _comparison(roll)
    if trader == app.known_owner() and side.sign * near.position.size >= size:
        figures |= await plans.offer(app, plans.rolling(roll))
    else:
        figures |= plans.declined(
            "NO_POSITION", "The connected account does not hold it.", "These figures are a what-if."
        )
    if others := [m for m in later if m.market_id != roll.far.id]:
        figures["otherMaturities"] = _choices(others)
    return answers.answer(_decision(roll), figures, _assumptions(roll), (), near.read_at)


async def _first_to_mature(app: App, trader: str | None) -> int:
    """A position that has matured is not revived unless it is named."""
    live = {}
    if trader:
        held = await app.venue.holdings.read(trader)
        markets = (held.markets[position.market_id] for _, position in held.positions())
        live = {market.market_id: market.maturity for market in markets if market.time_to_maturity}
    first = sorted(market for market, ends in live.items() if ends == min(live.values()))
    if len(first) == 1:
        return first[0]
    raise InvalidParams(
        "marketId",
        f"markets {first} mature together." if first else "no live position is there to roll.",
        hint="Give the marketId. get_positions lists what is held.",
    )


def _choices(listings: Sequence[Listing]) -> list[Data]:
    return [
        {
            "marketId": m.market_id,
            "isSpreadMarket": m.kind.is_spread,
            "maturity": time_text(m.maturity),
        }
        for m in listings
    ]


async def _position(
    app: App, args: RollPosition, near: Market, trader: str | None
) -> tuple[Side, int]:
    held = near.position.size
    size = await size_in_yu(app, near.id, args.size) if args.size else None
    if size and args.side is not None:
        return args.side, size
    if not held:
        where = "no account is connected." if trader is None else "there is no position there."
        raise InvalidParams(
            "marketId", where, hint="See get_positions, or give side and size to price a roll."
        )
    if (size or 0) > abs(held) or args.side not in (None, Side.of(held)):
        raise InvalidParams(
            "size" if size else "side",
            f"the position is {Side.of(held).word} {amount_text(abs(held))} YU.",
            hint="Leave out side and size to roll all of it.",
        )
    return Side.of(held), size or abs(held)


def _comparison(roll: Roll) -> Data:
    near, far = roll.near, roll.far
    figures: Data = {
        "farEnds": time_text(far.state.maturity),
        "collateral": far.collateral.symbol,
        "rollNow": {
            "forwardApr": apr(roll.forward_rate),
            "allInForwardApr": apr(roll.all_in_forward_rate),
            "extraDays": answers.days(roll.extra_seconds),
            "fees": amount(roll.fees),
            "priceImpact": amount(roll.impact),
            "entranceFee": amount(far.entrance_fee),
            "cost": amount(roll.cost),
            "costUsd": dollars(far.usd(roll.cost)),
            "extraMargin": amount(roll.extra_margin),
        },
    }
    if not near.seconds:
        return figures | {"uncoveredDays": answers.days(near.read_at - near.state.maturity)}
    saving = roll.cost - roll.cost_of_waiting
    worse = roll.side.sign * roll.rate_move_worth(saving)
    return figures | {
        "wait": {
            "days": near.days_left,
            "estimatedCost": amount(roll.cost_of_waiting),
            "saving": amount(saving),
            "breakEvenMovePoints": answers.ratio(worse * 100),
        }
    }


def _decision(roll: Roll) -> str:
    far, token = roll.far, roll.far.collateral.symbol
    verb = "pays" if roll.side is Side.LONG else "receives"
    terms = (
        f"{roll.side.word} {amount_text(roll.size)} YU in {far.listing.symbol} (market {far.id}) "
        f"{verb} {percent_text(roll.all_in_forward_rate)} all in for "
        f"{answers.days(roll.extra_seconds):g} more days, and costs {amount(roll.cost)} {token} "
        "in fees and impact"
    )
    if not roll.near.seconds:
        return f"The position has matured, so nothing is covered. Reopening {terms}."
    saving = amount(roll.cost - roll.cost_of_waiting)
    return (
        f"Rolling {roll.near.listing.symbol} now to {terms}. "
        f"Waiting saves about {saving} {token}, but leaves that rate open."
    )


def _assumptions(roll: Roll) -> Iterator[str]:
    yield "Cost is fees and fills against the mark. It leaves out the fixed rate itself and gas."
    if roll.near.seconds:
        yield (
            "Waiting takes the far book to be as deep at maturity as now. It loses if the forward "
            "rate moves by more than breakEvenMovePoints."
        )
        yield "The far leg pays at once: opening it without closing doubles the exposure till then."
        yield "Stop orders do not move with the position. Check them with get_orders."
    if not roll.near.is_cross:
        yield "Isolated cash moves on through cross margin. Use cash_transfer for any that is left."
    if roll.near.position.orders and roll.size == abs(roll.near.position.size):
        yield "Resting orders in the near market are cancelled, so that none reopens a position."
