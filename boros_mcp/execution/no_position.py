"""Says why there is no position to close or to protect."""

from collections.abc import Iterable

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.state import AccountState
from boros_mcp.protocol.units import amount_text


def no_position(
    accounts: Iterable[AccountState], market_id: int, side: Side | None, cross: bool | None
) -> BorosError:
    """`side` is that of the position sought. None, for it or for `cross`, is either."""
    reason, hint = "", "See get_positions. If one has ended, get_events says how."
    # The account that was asked about comes last, so that what it holds is the reason given.
    for account in sorted(accounts, key=lambda each: each.acc.is_cross == cross):
        position, mode = account.position(market_id), _mode(account.acc.is_cross)
        resting = sum(order.size for order in position.orders if side in (None, order.side))
        if position.size:
            held = Side.of(position.size)
            reason = f" The position there is {held.word}, under {mode} margin."
            is_elsewhere = cross not in (None, account.acc.is_cross)
            hint = (
                f"Use marginMode {mode}."
                if is_elsewhere
                else f"The position is {held.word}: give that as side."
            )
        elif resting and not reason:
            reason = f" Orders for {amount_text(resting)} YU rest there, and have not filled."
            hint = "Try again once one has filled, or withdraw them with cancel_orders."
    what = "position" if side is None else f"{side.word} position"
    under = "" if cross is None else f" under {_mode(cross)} margin"
    message = f"There is no {what} in market {market_id}{under}.{reason} Nothing was signed."
    return BorosError("NO_POSITION", message, hint=hint)


def _mode(cross: bool) -> str:
    return "cross" if cross else "isolated"
