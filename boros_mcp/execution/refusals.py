"""Says why a simulated step failed: in which market and token, and what to do about it."""

from collections.abc import Sequence

from boros_mcp.execution.snapshot import ChainSnapshot
from boros_mcp.execution.steps.amm import AddLiquidity, RemoveLiquidity, lp_holder
from boros_mcp.execution.steps.cash import Transfer
from boros_mcp.execution.steps.order import AT_CORRIDOR_EDGE, Order
from boros_mcp.execution.steps.step import Step
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MarketAcc, TimeInForce
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.units import Cash, Rate, Size, about, amount_text, floored_text, rate_number
from boros_mcp.risk.close_cost import UNFILLED_CLOSE

_UNFILLED = ("NO_FILL", "SLIPPAGE_EXCEEDED")
_UNFUNDED = ("MMInsufficientIM", "MMInsufficientMinCash")


def explained(
    snapshot: ChainSnapshot, steps: Sequence[Step], index: int, revert: Revert
) -> BorosError:
    step = steps[index]
    is_whole = isinstance(step, Order) and step.tif is TimeInForce.FOK
    if is_whole and revert.name == "MarketOrderRateOutOfBound":
        revert = Revert("MarketOrderFOKNotFilled")
    if isinstance(step, AddLiquidity | RemoveLiquidity) and revert.name == "TradeUndesiredRate":
        revert.message = "The pool trades too far from the mark rate at present."
        revert.hint = "Wait for it to return, or have the owner widen rateBand with change_limits."
    _name_the_market(snapshot, step, revert)
    if isinstance(step, Order):
        _explain_order(snapshot, step, revert)
    elif revert.name in _UNFUNDED and (payer := _payer(snapshot, step)):
        revert.message += f" {_free_in(snapshot, payer)}."
        revert.hint = "Give a smaller amount" + (
            f", or first add {snapshot.labels.token(payer.token_id)} with deposit."
            if payer.is_cross
            else ", or first free margin there with close_position or cancel_orders."
        )
        if isinstance(step, AddLiquidity):
            _explain_deposit(snapshot, step, payer, revert)
    where = f"Entry {index + 1} would fail. " if len(steps) > 1 else ""
    message = f"{where}{revert.message} Nothing was signed{' for it' if where else ''}."
    return BorosError(revert.code, message, hint=revert.hint, **revert.details)


def _name_the_market(snapshot: ChainSnapshot, step: Step, revert: Revert) -> None:
    ids = list(dict.fromkeys(step.markets))
    tokens = {snapshot.labels.token(snapshot.market(each).token_id) for each in ids}
    if len(tokens) != 1:
        return
    token = revert.details["collateral"] = tokens.pop()
    if len(ids) == 1:
        revert.details |= {"marketId": ids[0], "symbol": snapshot.labels.market(ids[0])}
    which = f"market{'s' * (len(ids) > 1)} {', '.join(map(str, ids))}"
    # Each token has its own accounts, so a deposit of another one would not help.
    only = ", and no other token counts" * (revert.code == "INSUFFICIENT_MARGIN")
    revert.message += f" That is in {which}, whose collateral is {token}{only}."


def _explain_order(snapshot: ChainSnapshot, order: Order, revert: Revert) -> None:
    market, (acc,) = snapshot.market(order.market_id), order.margin_accounts(snapshot)
    free = snapshot.account(acc).free_margin
    revert.details |= {
        "markApr": rate_number(market.mark),
        "worstApr": rate_number(order.worst_rate),
        "restingBoundApr": rate_number(market.rate_bound(order.side)),
        "freeMargin": floored_text(free),
    }
    if order.closing and revert.code in _UNFILLED:
        revert.hint = UNFILLED_CLOSE
    if revert.code in _UNFILLED and order.is_at_corridor_edge(snapshot):
        revert.message += f" {AT_CORRIDOR_EDGE}"
    if revert.name in _UNFUNDED:
        needed, token = _cash_needed(snapshot, order), snapshot.labels.token(acc.token_id)
        revert.details["marginRequired"] = amount_text(needed)
        revert.message += f" The order needs {about(needed, token)}. {_free_in(snapshot, acc)}."
        revert.hint = f"Reduce the size, or {_way_to_fund(snapshot, acc, needed - free)}."


def _explain_deposit(
    snapshot: ChainSnapshot, step: AddLiquidity, payer: MarketAcc, revert: Revert
) -> None:
    fee = snapshot.entrance_fee(lp_holder(snapshot, step.market_id), step.market_id)
    fits, token = snapshot.account(payer).free_margin - fee, snapshot.labels.token(payer.token_id)
    if fee:
        revert.message += f" An entrance fee of {amount_text(fee)} {token} comes on top."
        revert.details["entranceFee"] = amount_text(fee)
    if 0 < fits < step.amount:
        most = revert.details["largestAmount"] = floored_text(fits)
        revert.hint = f"Give at most {most} as humanCash, or first add {token} with deposit."


def _way_to_fund(snapshot: ChainSnapshot, acc: MarketAcc, missing: int) -> str:
    token = snapshot.labels.token(acc.token_id)
    # Earlier steps of the same plan may have used what is free now.
    amount = f"{about(missing, token)} and a buffer" if missing > 0 else token
    if acc.is_cross:
        return f"add {amount} with deposit"
    spare = snapshot.account(snapshot.cross_acc(acc.market_id)).free_margin
    if snapshot.guard or spare < missing:  # A guarded account's key moves no cash.
        return f"add {amount} with deposit, giving marketId {acc.market_id}"
    return (
        f"move {amount} in with cash_transfer, giving marketId {acc.market_id} and direction "
        "cross_to_isolated"
    )


def _payer(snapshot: ChainSnapshot, step: Step) -> MarketAcc | None:
    if isinstance(step, Transfer):
        return step.ends(snapshot.owner, snapshot.market(step.market_id).token_id)[0]
    accs = step.margin_accounts(snapshot)
    return accs[0] if len(accs) == 1 else None


def _free_in(snapshot: ChainSnapshot, acc: MarketAcc) -> str:
    free = floored_text(max(0, snapshot.account(acc).free_margin))
    where = "Cross margin" if acc.is_cross else "The market's isolated account"
    return f"{where} has {free} {snapshot.labels.token(acc.token_id)} free"


def _cash_needed(snapshot: ChainSnapshot, order: Order) -> Cash:
    """At the order's worst rate and with its fees, so that adding it is enough."""
    market, (acc,) = snapshot.market(order.market_id), order.margin_accounts(snapshot)
    size, rate = order.size or Size(0), Rate(max(abs(order.worst_rate), abs(market.mark)))
    loss = market.value(size, Rate(max(0, (order.worst_rate - market.mark) * order.side.sign)))
    needed = market.initial_margin(size, rate) + loss
    needed += market.fee(size, market.config.taker_fee) + snapshot.entrance_fee(
        acc, order.market_id
    )
    terms = snapshot.want(snapshot.contracts.hub("getCashFeeData", acc.token_id))
    if isinstance(terms, dict) and not snapshot.account(acc).positions:
        needed = max(needed, terms["minCashCross" if acc.is_cross else "minCashIsolated"])
    return Cash(needed)
