"""Holds a rule's steps to the most that it was created to trade, whatever its kind decides."""

from dataclasses import replace

from boros_mcp.execution.engine import AgentSteps
from boros_mcp.execution.steps.bulk import Bulk
from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.execution.steps.cash import GasTopUp, Transfer
from boros_mcp.execution.steps.market_entry import MarketEntry
from boros_mcp.execution.steps.order import Order
from boros_mcp.execution.stops.plans import StopStep
from boros_mcp.portfolio.rule import STOP, Rule, Totals
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import Cash, Size, quantity
from boros_mcp.rules.view import View


def capped(rule: Rule, steps: AgentSteps, view: View) -> tuple[AgentSteps, Totals]:
    """The steps with every size fixed, and the most that they can use. Raises beyond the cap.

    An order that the same steps cancel still counts, since it can fill first.
    """
    sized, most = [], Totals()
    for step in steps:
        if isinstance(step, Order) and step.size is None:
            step = replace(step, size=Size(abs(view.position(step.market_id, step.cross).size)))
        sized.append(step)
        for totals in _most(step, view):
            most = most.plus(totals)
    needs = [(token, size, rule.room(token)) for token, size in most.size.items()]
    for token, needed, left in [*needs, *((t, c, rule.cash_room(t)) for t, c in most.cash.items())]:
        if needed > left and rule.kind != STOP:  # Its position is its cap.
            symbol = view.token(token)
            raise _refused(
                f"Its next step needs {quantity(needed, symbol)}, and the most that it may trade "
                f"or move leaves {quantity(left, symbol)}."
            )
    return sized, most  # type: ignore[return-value]


def _most(step: object, view: View) -> list[Totals]:
    def traded(market_id: int, size: int) -> Totals:
        return Totals(size={view.market(market_id).token_id: Size(size)})

    if isinstance(step, Order):
        return [traded(step.market_id, step.size or 0)]
    if isinstance(step, Bulk):
        return [traded(group.market_id, sum(group.sizes)) for group in step.groups]
    if isinstance(step, Transfer | GasTopUp) and step.amount:
        return [Totals(cash={view.market(step.market_id).token_id: Cash(abs(step.amount))})]
    if isinstance(step, Cancel | StopStep):  # A stop can only shrink a position.
        return []
    if isinstance(step, MarketEntry) and not step.enter:
        return []
    raise _refused(f"No rule may take a step of the kind {type(step).__name__}.")


def _refused(reason: str) -> BorosError:
    return BorosError(
        "RULE_CAP_REACHED",
        f"{reason} Nothing was signed.",
        hint="End it with cancel_rules, and create a new rule for what is left to do.",
    )
