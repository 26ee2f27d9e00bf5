"""Previews and outcomes as the model reads them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from boros_mcp.execution.assessment import Assessment, no_fill
from boros_mcp.execution.legs import Leg
from boros_mcp.execution.records import Action, Json, SignedCall
from boros_mcp.execution.simulator import Simulation
from boros_mcp.execution.snapshot import ChainSnapshot
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MarketAcc, Trade
from boros_mcp.protocol.margin import liquidation_rate
from boros_mcp.protocol.payoff import break_even, pnl_at_maturity
from boros_mcp.protocol.state import AccountState
from boros_mcp.protocol.units import (
    POINT,
    WAD,
    amount_text,
    floored_text,
    health_number,
    percent_text,
    rate_number,
    rounded_text,
    time_text,
)
from boros_mcp.venue.api.kinds import kind_of_symbol
from boros_mcp.venue.api.refusals import MIN_ORDER_USD
from boros_mcp.venue.relay import BATCH_ABORTED

_SCENARIO_STEP = 5 * POINT
_MAX_SEPARATE_LEGS = 10
_MAX_IDS = 200


def preview_data(simulation: Simulation, assessment: Assessment) -> Json:
    snapshot, legs = simulation.snapshot, assessment.legs
    data = _legs_data(legs, with_ids=False) | step_details(assessment.details)
    if len(legs) == 1 and not legs[0].closing:
        data |= _payoff(snapshot, legs[0])
    if any(leg.is_below(MIN_ORDER_USD) for leg in legs):
        warn("An order is worth under $10, which is Boros's minimum, so expect it to be refused.")
    if assessment.cancels:
        data["wouldCancel"] = len(assessment.cancels)
    if simulation.left_out:
        data["leftOut"] = [{"entry": i + 1, "error": e} for i, e in simulation.left_out.items()]
    return data | state_after(snapshot, legs, simulation.trial.after)


def state_after(
    snapshot: ChainSnapshot, legs: Sequence[Leg], after: Mapping[MarketAcc, AccountState]
) -> Json:
    """Health is equity over maintenance margin: liquidation comes below 1."""
    healths = [account.health for account in after.values() if account.health is not None]
    data: Json = {"healthAfter": health_number(min(healths)) if healths else None}
    if len(after) == 1:
        (account,) = after.values()
        data["freeMarginAfter"] = floored_text(account.free_margin)
        if len(market_ids := {leg.market_id for leg in legs}) == 1:
            market = snapshot.market(market_ids.pop())
            rate = liquidation_rate(account, market)
            data["positionAfter"] = amount_text(account.position(market.market_id).size)
            data["liquidationApr"] = None if rate is None else rate_number(rate)
    return data


def outcome_data(action: Action) -> Json:
    status, calls = action.status, action.asked_calls
    # A top-up that has yet to land keeps the action open, but cannot change its outcome.
    final = action.stage != "open" or (status == "succeeded" and action.can_still_land)
    data: Json = {"status": status, "actionId": action.id, "final": final}
    if action.top_up:
        paid = action.top_up.model_dump(include={"paid", "collateral"})
        data["gasTopUp"] = paid | {"status": action.calls[-1].status}
    if proof := next((call.proof for call in reversed(calls) if call.proof), None):
        data["txHash"] = proof.tx_hash
    proved = [leg for leg in action.legs if action.calls[leg.call].status == "succeeded"]
    if proved:
        data |= _legs_data(proved, with_ids=True)
    if all(call.status == "succeeded" for call in calls):
        data |= action.details
    for call in calls:
        data |= call.effects
    cancelled = [str(order_id) for call in calls for _, order_id in call.cancelled]
    if cancelled or any(c.function == "bulkCancels" and c.status == "succeeded" for c in calls):
        data |= {"cancelledCount": len(cancelled), "cancelledOrderIds": cancelled[:_MAX_IDS]}
        # Boros skips an order that filled in the meantime, without a word.
        expected = {key.partition(":")[2] for key in action.cancels}
        if status == "succeeded" and (missed := sorted(expected - set(cancelled))):
            data["filledBeforeCancel"] = missed[:_MAX_IDS]
    if action.late_fills:
        data["partlyFilledBeforeCancel"] = [
            {"orderId": key.partition(":")[2], "size": amount_text(size)}
            for key, size in action.late_fills.items()
        ]
    data |= action.after
    if action.after.get("reversed"):
        warn(
            "The position changed while the close was on its way, and is now on the other side. "
            "See get_positions, and close that too."
        )
    if status == "succeeded":
        return data
    return data | {"calls": _calls_data(action), "error": _error(action)}


def audit_data(action: Action) -> Json:
    """The signatures themselves stay in the journal: a failed call can still be submitted."""
    request = action.request
    return {
        "asked": {"at": time_text(action.at), "tool": request.tool, "arguments": request.arguments},
        "previewed": action.preview,
        "judged": action.verdict,
        "signed": {
            "agent": action.agent,
            "functions": list(dict.fromkeys(call.function for call in action.calls)),
            "nonces": [str(action.calls[0].nonce), str(action.calls[-1].nonce)][
                : len(action.calls)
            ],
        },
        "proved": [
            {"txHash": proof.tx_hash, "block": proof.block, "finalized": action.stage == "closed"}
            for proof in {c.proof.tx_hash: c.proof for c in action.calls if c.proof}.values()
        ],
        "history": [{"at": time_text(at), "status": status} for at, status in action.history],
    }


def summary_data(action: Action) -> Json:
    return {
        "actionId": action.id,
        "at": time_text(action.at),
        "tool": action.request.tool,
        "status": action.status,
        "summary": "; ".join(action.lines[:3]) + ("; …" if len(action.lines) > 3 else ""),
    }


def plain_lines(assessment: Assessment) -> list[str]:
    """What the owner reads, and signs, when approving one action."""
    return [
        f"{leg.side.word.capitalize()} {amount_text(leg.size)} YU ({leg.collateral}) in "
        f"{leg.symbol} (market {leg.market_id}), {leg.tif.name}, at no "
        f"{'more' if leg.side.sign > 0 else 'less'} than {percent_text(_furthest_rate(leg))}"
        for leg in assessment.legs
    ] + assessment.lines


def _furthest_rate(leg: Leg) -> int:
    return max((order.rate for order in leg.orders), key=lambda rate: rate * leg.side.sign)


def step_details(details: Sequence[Json]) -> Json:
    if len(details) == 1:
        return details[0]
    return {"steps": given} if (given := [each for each in details if each]) else {}


def _legs_data(legs: Sequence[Leg], *, with_ids: bool) -> Json:
    groups: dict[object, list[Leg]] = defaultdict(list)
    for number, leg in enumerate(legs):
        alike = (leg.market_id, leg.side, leg.cross)
        groups[alike if len(legs) > _MAX_SEPARATE_LEGS else number].append(leg)
    rows = [_leg_row(group, with_ids) for group in groups.values()]
    if len(rows) == 1:
        return rows[0]
    return {"legs": rows} if rows else {}


def _leg_row(group: Sequence[Leg], with_ids: bool) -> Json:
    first = group[0]
    size = sum(leg.size for leg in group)
    filled = Trade(*map(sum, zip(*(leg.filled for leg in group), strict=True)))
    resting = {order_id: rest for leg in group for order_id, rest in leg.resting.items()}
    dropped = size - abs(filled.size) - sum(resting.values())
    row: Json = {
        "marketId": first.market_id,
        "symbol": first.symbol,
        "isSpreadMarket": kind_of_symbol(first.symbol).is_spread,
        "side": first.side.word,
        "size": amount_text(size),
        "collateral": first.collateral,
        "sizeUsd": None
        if first.usd_price is None
        else rounded_text(size * first.usd_price // WAD, 2),
        "marginMode": "cross" if first.cross else "isolated",
        "timeInForce": first.tif.name,
        "markApr": rate_number(first.mark),
        "worstApr": rate_number(max(map(_furthest_rate, group), key=lambda r: r * first.side.sign)),
        "filledSize": amount_text(abs(filled.size)),
        "restingSize": amount_text(sum(resting.values())),
        "averageApr": None if filled.rate is None else rate_number(filled.rate),
        "fee": amount_text(sum(leg.fee for leg in group)),
    }
    if first.closing and filled.size:
        row["costAgainstMark"] = rounded_text(sum(x.fee + x.loss_against_mark for x in group))
    row |= {"cancelledSize": amount_text(dropped)} if dropped else {}
    return row | ({"orderIds": [str(order_id) for order_id in resting]} if with_ids else {})


def _payoff(snapshot: ChainSnapshot, leg: Leg) -> Json:
    """If all that fills or rests is held to maturity."""
    market = snapshot.market(leg.market_id)
    rested = sum(leg.resting.values())
    size = abs(leg.filled.size) + rested
    data: Json = {"marginRequired": rounded_text(market.initial_margin(size, market.mark))}
    listing = snapshot.labels.markets.get(leg.market_id)
    if not listing or len(leg.orders) > 1 or not market.value(size, WAD):
        return data
    rate = (abs(leg.filled.size) * (leg.filled.rate or 0) + rested * leg.orders[0].rate) // size
    fees = (leg.fee * WAD // market.value(size, WAD), listing.settle_fee_rate)
    fundings = [rate + step * _SCENARIO_STEP for step in (-1, 0, 1)]
    seconds, signed = market.time_to_maturity, size * leg.side.sign
    return data | {
        "breakEvenApr": rate_number(break_even(leg.side, rate, *fees)),
        "scenarios": [
            {
                "meanFundingApr": round(funding / WAD, 4),
                "pnl": rounded_text(pnl_at_maturity(signed, rate, funding, *fees, seconds)),
            }
            for funding in fundings
        ],
    }


def _calls_data(action: Action) -> list[Json]:
    sent = _sent_entries(action)
    rows = [_call_row(sent[call.step], call) for call in action.asked_calls]
    rows += [
        {"entry": index + 1, "status": "failed", "sent": False, "error": _brief(error)}
        for index, error in action.left_out.items()
    ]
    return sorted(rows, key=lambda row: row["entry"])


def _sent_entries(action: Action) -> list[int]:
    entries = range(len(action.request.steps) + len(action.left_out))
    return [index for index in entries if index not in action.left_out]


def _call_row(entry: int, call: SignedCall) -> Json:
    row: Json = {"entry": entry + 1, "status": call.status}
    return row | ({"error": _brief(call.error)} if call.error and call.status == "failed" else {})


def _brief(error: Json) -> Json:
    return {"code": error["code"], "message": error["message"]}


def _error(action: Action) -> Json:
    if action.status == "unknown":
        return BorosError(
            "OUTCOME_UNKNOWN",
            "The call was signed and may have been sent, but the chain does not show its result"
            + (" yet. It can still take effect." if action.stage == "open" else "."),
            hint="Do not send it again. Call get_action with this actionId and waitSeconds 45."
            if action.stage == "open"
            else "It will not run again. See get_positions and get_orders for where things stand.",
        ).to_json()
    calls = action.asked_calls
    errors = [*_failures(action), *action.left_out.values()]
    if not errors:
        return no_fill(action.legs[0]).to_json()
    done = sum(call.status == "succeeded" for call in calls)
    if not done or (action.top_up and action.had_no_effect):
        return errors[0]
    return BorosError(
        "PARTIAL",
        f"{done} of {len(calls) + len(action.left_out)} calls took effect. "
        f"The first failure: {errors[0]['message']}",
        hint="data.calls gives each call's outcome. Send again only the entries that failed.",
    ).to_json()


def _failures(action: Action) -> list[Json]:
    """Of a refused atomic batch, only the culprit's, which then names its entry."""
    failed = [(c.step, c.error) for c in action.asked_calls if c.status == "failed" and c.error]
    culprits = [(step, error) for step, error in failed if error["code"] != BATCH_ABORTED]
    if len(culprits) in (0, len(failed)):
        return [error for _, error in failed]
    sent = _sent_entries(action)
    where = "Entry {} was refused. " if len(sent) > 1 else ""
    return [e | {"message": where.format(sent[step] + 1) + e["message"]} for step, e in culprits]
