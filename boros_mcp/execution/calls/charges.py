"""Keeps the journal and the budgets in step with an action as its fate becomes known."""

from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.legs import Leg
from boros_mcp.execution.records import Action
from boros_mcp.execution.snapshot import order_key, split_order_key
from boros_mcp.protocol.ids import order_side
from boros_mcp.protocol.units import WAD, Usd, ceil_div
from boros_mcp.risk.commitments import Spend
from boros_mcp.risk.usage import Budgets, Charge


def record(log: ActionLog, action: Action, now: int) -> None:
    """Until an action is final, all that it could spend stays reserved."""
    # A node that lags would date the outcome back, and with it the windows of retries and budgets.
    now = max(now, action.at, action.changed_at)
    # A failed batch that lands in part is still failed, but that is news to whoever retries it.
    landed = sum(call.status == "succeeded" for call in action.calls)
    if not action.history or (action.history[-1][1], action.landed) != (action.status, landed):
        action.history.append((now, action.status))
        action.changed_at, action.landed = now, landed
    budgets = Budgets(log.journal)
    with log.journal.transaction():
        log.save(action)
        if action.stage == "open":
            budgets.charge(action.id, [Charge(action.reserved)], at=None)
        elif action.stage == "final":
            budgets.charge(action.id, _charges(action), at=now)
            for key, size in action.cancelled_sizes.items():
                budgets.give_back(key, size)


def _charges(action: Action) -> list[Charge]:
    if action.status == "unknown":
        return [Charge(action.reserved)]
    gas = Spend(gas=action.top_up.counted) if action.top_up else Spend()
    charges = [Charge(gas)] if action.may_have_paid else []
    if action.tx:  # Its gas was reserved at the most that it offered, and is paid even if it fails.
        gas = Spend(gas=action.reserved.gas)
        charges = [Charge(gas.share(action.tx.paid, action.tx.bid.most_paid))]
    if not any(call.status == "succeeded" for call in action.asked_calls):
        return charges
    beside_orders = action.reserved.plus(gas, -1)
    for leg in action.legs:
        reserved = Spend.total(leg.reserved)
        beside_orders = beside_orders.plus(reserved, -1)
        if action.calls[leg.call].status == "succeeded":
            charges += _leg_charges(leg, reserved.plus(_opened_after_all(action, leg)))
    return [*charges, Charge(beside_orders)]


def _opened_after_all(action: Action, leg: Leg) -> Spend:
    """A close in place of an order that then escaped its cancel may have nothing left to close."""
    cancelled, escaped = action.cancelled_sizes, 0
    for key, size in action.cancels.items():
        market_id, order_id = split_order_key(key)
        if (market_id, order_side(order_id)) == (leg.market_id, leg.side):
            escaped += size - cancelled.get(key, 0)
    orders = zip(leg.orders, leg.reserved, strict=True)
    free = sum(order.size for order, spend in orders if not spend.notional)
    opened = min(free, escaped - leg.left_to_close)
    return leg.waived.share(opened, free) if opened > 0 else Spend()


def _leg_charges(leg: Leg, reserved: Spend) -> list[Charge]:
    """What filled costs what it really did. What rests keeps its reservation, less the fee."""
    filled, whole = leg.filled, leg.size
    cost = Usd(ceil_div((leg.fee + max(0, leg.loss_against_mark)) * leg.frozen_price, WAD))
    as_maker = reserved._replace(cost=Usd(max(0, reserved.cost - leg.reserved_fee)))
    return [
        Charge(reserved.share(abs(filled.size), whole)._replace(cost=cost)),
        *(
            Charge(as_maker.share(size, whole), order_key(leg.market_id, order_id), size)
            for order_id, size in leg.resting.items()
        ),
    ]
