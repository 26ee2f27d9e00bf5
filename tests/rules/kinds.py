"""A small kind of rule that uses every part of the runner's interface."""

from typing import ClassVar

from boros_mcp.execution.steps.cash import Transfer
from boros_mcp.execution.steps.order import Order
from boros_mcp.execution.stops.plans import StopRequest
from boros_mcp.portfolio.rule import Record, Totals
from boros_mcp.protocol.ids import Side, TimeInForce
from boros_mcp.protocol.order_codes import OrderType
from boros_mcp.protocol.units import WAD
from boros_mcp.rules.kind import Decision, Do, Kind
from boros_mcp.rules.view import Wants


class Steps(Record, frozen=True):
    done: int = 0


class Buyer(Kind[Steps], frozen=True):
    """Buys `times` slices, at market or with a resting bid, and can guard them with a stop."""

    name: ClassVar[str] = "buyer"
    State: ClassVar = Steps
    market_id: int = 1
    size: int = WAD
    times: int = 1
    most: int | None = None
    bid: int | None = None
    stop: int | None = None
    mark_above: int | None = None
    move: int = 0
    closes: bool = False
    way_out: bool = False

    def wants(self, state):
        return Wants(books=[self.market_id], amms=[self.market_id])

    def summary(self, view):
        return f"Buy {self.times} slices of {view.symbol(self.market_id)}."

    def unprotected(self):
        return "It buys nothing."

    def cap(self, view):
        token = view.market(self.market_id).token_id
        cash = {token: self.move} if self.move else {}
        return Totals(size={token: self.most or self.size * self.times}, cash=cash)

    def progress(self, state, rule):
        return f"{state.done} of {self.times} placed."

    def decide(self, state, rule, view):
        if self.mark_above and view.market(self.market_id).mark < self.mark_above:
            return Decision()
        if self.stop and rule.filled(self.market_id).size and not rule.stops:
            stop = StopRequest(
                market_id=self.market_id, kind=OrderType.STOP_LOSS, trigger=self.stop
            )
            return Decision(Do([stop], "guard", way_out=True))
        if state.done < self.times:
            tif = TimeInForce.FOK if self.bid is None else TimeInForce.ALO
            side, terms = Side(self.closes), {"limit_rate": self.bid, "closing": self.closes}
            steps = [Order(self.market_id, side, self.size, tif, **terms)]
            steps += [Transfer(self.market_id, self.move)] if self.move else []
            return Decision(Do(steps, "slice", self.way_out), Steps(done=state.done + 1))
        if rule.orders or any(stop.state == "live" for stop in rule.stops):
            return Decision()
        return Decision(finished="All is done.")
