"""Fires a guarded account's stop order, which Boros cannot hold without an agent."""

from typing import ClassVar

from boros_mcp.execution.held_stops import HeldTerms, closed_by
from boros_mcp.execution.steps.order import Order
from boros_mcp.portfolio.rule import STOP, Rule
from boros_mcp.protocol.ids import TimeInForce
from boros_mcp.protocol.order_codes import OrderType
from boros_mcp.protocol.stops import is_met
from boros_mcp.protocol.units import Size, amount_text, percent_text
from boros_mcp.rules.closing import closing
from boros_mcp.rules.kind import Decision, Kind, NoState, Why
from boros_mcp.rules.view import View, Wants


class HeldStop(HeldTerms, Kind[NoState], frozen=True):
    name: ClassVar[str] = STOP

    def wants(self, state: NoState) -> Wants:
        return Wants(markets=[self.market_id])

    def summary(self, view: View) -> str:
        where = view.symbol(self.market_id)
        return f"The {self.kind.in_words} at {percent_text(self.trigger)} in {where}"

    def unprotected(self) -> str:
        return "The stop order does NOT fire, because the runner holds it and Boros does not."

    def progress(self, state: NoState, rule: Rule) -> str:
        return f"It has closed {amount_text(closed_by(rule))} YU." if closed_by(rule) else ""

    def decide(self, state: NoState, rule: Rule, view: View) -> Decision[NoState]:
        held = view.picture.position(self.acc, self.market_id).closable(self.side)
        closed = closed_by(rule)
        size = held if self.size is None else Size(min(held, self.size - closed))
        if size <= 0:
            return Decision(finished=self._fired(view, closed) if closed else "")
        # A stop-loss that was met is seen through, even if the rate comes back meanwhile.
        has_begun = rule.actions and self.kind is OrderType.STOP_LOSS
        mark = view.market(self.market_id).mark
        if not (has_begun or is_met(self.kind, self.side, self.trigger, mark)):
            return Decision()
        do = closing(rule, view, self.acc, self.market_id, self.side, size)
        is_all = isinstance(step := do.steps[0], Order) and step.tif is TimeInForce.FOK
        return Decision(do, finished=self._fired(view, Size(closed + size)) if is_all else None)

    def withdraw(self, state: NoState, rule: Rule, view: View, why: Why) -> Decision[NoState]:
        """The owner has been told of the refusal that paused it, and the position needs it."""
        return self.decide(state, rule, view) if why == "paused" else Decision()

    def _fired(self, view: View, size: Size) -> str:
        return f"{self.summary(view)} has fired, and closed {amount_text(size)} YU."
