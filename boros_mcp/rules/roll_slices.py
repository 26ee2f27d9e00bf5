"""What a standing roll can do with the books as they are: a slice, or the reason for none."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from boros_mcp.execution.steps.cash import Transfer
from boros_mcp.execution.steps.step import Step
from boros_mcp.protocol.errors import Problem
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import POINT, WAD, Rate, Size, about, percent_text
from boros_mcp.strategies.markets import Market
from boros_mcp.strategies.roll import Roll, rolling
from boros_mcp.strategies.steps import RATE_ROOM
from boros_mcp.venue.guard import Guarded

_HALVINGS = 6
_LEAST_USD = 20 * WAD  # Twice Boros's least order, so that a move of the price refuses none.
_PATIENT_IMPACT = POINT // 2
_BY_HAND = "roll_position prices a roll by hand."


class Slice(NamedTuple):
    roll: Roll
    steps: Sequence[Step]


def next_market(near: Market, later: Sequence[Market], guard: Guarded | None) -> Market | Problem:
    """One that the guard does not list comes last, and the guard's refusal then names it."""
    listed = guard.status.markets if guard else {}
    candidates = sorted((m for m in later if not m.closed), key=lambda m: m.id not in listed)
    if not candidates:
        closed = "".join(f" Market {m.id} is {m.closed}." for m in later)
        message = f"No later market of this funding and collateral is open yet.{closed}"
        return Problem("MARKET_NOT_FOUND", message, "get_markets lists those of other venues.")
    far = candidates[0]
    if far.id in listed:
        return in_mode(far, cross=listed[far.id].limit.cross)
    return replace(far, prefers_isolated=not near.is_cross)


def in_mode(market: Market, *, cross: bool) -> Market:
    account = market.accounts[not cross]
    return replace(market, accounts=(account, account))


def best_slice(whole: Roll, limit: Rate, *, is_patient: bool, is_guarded: bool) -> Slice | Problem:
    """The largest of all, half, a quarter and so on that fills within the limit."""
    far, side = whole.far, whole.side
    if far.position.size * side.sign < 0:
        message = f"Market {far.id} holds a {side.opposite.word}, which the roll would close."
        return Problem("INVALID_PARAMS", message, f"Close that first. {_BY_HAND}")
    sizes = [Size(whole.size >> n) for n in range(_HALVINGS + 1)]
    rolls = [replace(whole, size=s) for s in sizes if s == whole.size or far.usd(s) >= _LEAST_USD]
    fillable = [roll for roll in rolls if _fills(roll, is_patient=is_patient)]
    if not fillable:
        message = f"The books of markets {whole.near.id} and {far.id} are too thin."
        return Problem("THIN_BOOK", message, _BY_HAND)
    for roll in fillable:
        if (spare := side.sign * (limit - roll.all_in_forward_apr)) >= 0:
            # Both legs may slip, and together no further than the limit.
            room = spare * roll.extra_seconds // (far.seconds + roll.near.seconds)
            steps = rolling(roll, Rate(min(room, RATE_ROOM)))
            return _without_transfers(roll, steps) if is_guarded else Slice(roll, steps)
    verb = "pay" if side is Side.LONG else "receive"
    return Problem(
        "RATE_OUT_OF_BOUND",
        f"In market {far.id} it would {verb} {percent_text(fillable[-1].all_in_forward_apr)} "
        f"all in, and the rule's limit is {percent_text(limit)}.",
        f"{_BY_HAND} For another limitApr, cancel this rule and create a new one.",
    )


def _fills(roll: Roll, *, is_patient: bool) -> bool:
    """While there is time for the book to refill, the far leg does not dig deep into it."""
    impact = roll.side.sign * (roll.opening.rate - roll.far.state.mark)
    is_complete = all(quote.complete for _, quote in roll.legs)
    return is_complete and not (is_patient and impact > _PATIENT_IMPACT)


def _without_transfers(roll: Roll, steps: Sequence[Step]) -> Slice | Problem:
    if needed := sum(s.amount for s in steps if isinstance(s, Transfer) and s.amount > 0):
        return Problem(
            "INSUFFICIENT_MARGIN",
            f"The isolated account of market {roll.far.id} needs "
            f"{about(needed, roll.far.collateral.symbol)} more, and a guarded account's key "
            "cannot move cash.",
            f"The owner can call deposit with marketId {roll.far.id}.",
        )
    return Slice(roll, [step for step in steps if not isinstance(step, Transfer)])
