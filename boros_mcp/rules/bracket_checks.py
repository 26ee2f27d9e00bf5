"""Refuses an entry, before it is signed, whose bracket could not protect it."""

from boros_mcp.execution.gas_reserve import PER_EXIT, reserve_for
from boros_mcp.execution.stops.plans import require_in_corridor
from boros_mcp.portfolio.worst_case import liquidation_after
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.order_codes import OrderType
from boros_mcp.protocol.stops import fires_above, is_met
from boros_mcp.protocol.ticks import MAX_TICK, tick_to_rate
from boros_mcp.protocol.units import Rate, Size, Usd, amount_text, cents_text, percent_text
from boros_mcp.rules.bracket import LOSS, PROFIT, Bracket
from boros_mcp.rules.view import View

_FIELDS = {LOSS: "stopLossApr", PROFIT: "takeProfitApr"}


def check(bracket: Bracket, view: View, entry: Rate, gas: Usd | None) -> None:
    """`entry` is the rate at which it is expected to fill."""
    side = bracket.side
    if opposite := bracket.held(view, side.opposite):
        raise InvalidParams(
            "side",
            f"this order would first close your {side.opposite.word} of {amount_text(opposite)} "
            "YU, and a bracket protects only what an order opens.",
            hint="Use close_position first.",
        )
    asked = ((LOSS, bracket.stop_loss), (PROFIT, bracket.take_profit))
    triggers = {kind: trigger for kind, trigger in asked if trigger is not None}
    for kind, trigger in triggers.items():
        _check_trigger(bracket, view, kind, trigger, entry)
    # The engine keeps back what the position and its entry need, but knows of no stop order yet.
    needed = Usd(reserve_for(view.picture) + PER_EXIT * (1 + len(triggers)))
    if gas is not None and gas < needed:
        raise BorosError(
            "INSUFFICIENT_GAS",
            f"The gas balance is {cents_text(gas)}, and {cents_text(needed)} must be there for "
            "the stop orders to fire. Nothing was signed.",
            hint="Add to it with pay_gas, and place the order again.",
        )


def _check_trigger(
    bracket: Bracket, view: View, kind: OrderType, trigger: Rate, entry: Rate
) -> None:
    market, side, field = view.market(bracket.market_id), bracket.side, _FIELDS[kind]
    if abs(trigger) > tick_to_rate(MAX_TICK, market.tick_step):
        raise InvalidParams(field, "no rate in this market goes that far.", hint="0.08 is 8%.")
    if is_met(kind, side.opposite, trigger, entry):
        direction = "above" if fires_above(kind, side.opposite) else "below"
        raise InvalidParams(
            field,
            f"{percent_text(trigger)} would close the position at once. A {side.word}'s "
            f"{kind.in_words} must lie {direction} its entry, {percent_text(entry)}.",
            hint="A long gains as the rate rises, and a short as it falls.",
        )
    require_in_corridor(view.picture.guard, market.market_id, bracket.acc(view), trigger, field)
    fill = (Size(side.sign * bracket.size), entry)
    liquidation = liquidation_after(view.picture, (bracket.acc(view), market.market_id), [fill])
    if kind is LOSS and liquidation is not None and trigger != liquidation:
        is_between = (entry - liquidation) * side.sign > 0 < (liquidation - trigger) * side.sign
        if is_between:
            raise InvalidParams(
                field,
                f"{percent_text(trigger)} would never be reached, because with this position the "
                f"account is liquidated at about {percent_text(liquidation)}.",
                hint="Move it nearer to the entry, trade less, or add collateral first.",
            )
