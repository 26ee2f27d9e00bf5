"""Reads an action's outcome, audit and summary from its record."""

from dataclasses import replace

from boros_mcp.execution.assessment import no_fill
from boros_mcp.execution.legs import fills
from boros_mcp.execution.outcomes import (
    ActionSummary,
    Audit,
    CallOutcome,
    LateFill,
    Outcome,
    TopUpOutcome,
)
from boros_mcp.execution.records import Action, StopDelivery
from boros_mcp.execution.snapshot import split_order_key
from boros_mcp.protocol.errors import Problem
from boros_mcp.protocol.units import Size
from boros_mcp.venue.relay import BATCH_ABORTED

_REVERSED = (
    "The position changed while the close was on its way, and is now on the other side. "
    "See get_positions, and close that too."
)


def outcome_of(action: Action) -> Outcome:
    if stop := action.stop:
        error = None if stop.status == "succeeded" else stop.error or _unlisted(stop)
        effects = (stop.result,) if stop.result else ()
        details, rule_id = action.preview.details, action.request.rule
        return Outcome(stop.status, action.id, error, details, effects, rule_id=rule_id)
    status, calls, paid = action.status, action.asked_calls, action.top_up
    proved = [leg for leg in action.legs if action.calls[leg.call].status == "succeeded"]
    cancelled = tuple(order_id for call in calls for _, order_id in call.cancelled)
    cancels = (
        cancelled
        or not calls
        or any(c.function == "bulkCancels" and c.status == "succeeded" for c in calls)
    )
    # Boros skips an order that filled in the meantime, without a word.
    missed = {*map(_order_id, action.cancels)} - {*cancelled}
    left = [(leg.position_after, leg.position_after * leg.side.sign > 0) for leg in proved]
    reversed_to = next((size for size, is_reversed in left if is_reversed), None)
    return Outcome(
        status,
        action.id,
        None if status == "succeeded" else _error(action),
        action.preview.details if all(call.status == "succeeded" for call in calls) else None,
        tuple(call.effects for call in calls if call.effects),
        # A top-up that has yet to land keeps the action open, but cannot change its outcome.
        final=action.stage != "open" or (status == "succeeded" and action.can_still_land),
        gas_top_up=TopUpOutcome(paid.paid, paid.collateral, action.calls[-1].status)
        if paid
        else None,
        tx_hash=next((c.mined_in.tx_hash for c in reversed(calls) if c.mined_in), None),
        legs=fills(proved, proved=True),
        cancelled=cancelled if cancels else None,
        missed=tuple(sorted(missed)) if cancels and status == "succeeded" else (),
        partly_filled_before_cancel=tuple(
            LateFill(_order_id(key), Size(size)) for key, size in action.late_fills.items()
        ),
        after=action.after,
        rule_id=action.request.rule,
        remaining_size=next((Size(abs(size)) for size, past in left if size and not past), None),
        reversed_to=reversed_to,
        calls=() if status == "succeeded" else _calls(action),
        warnings=(_REVERSED,) if reversed_to else (),
    )


def audit_of(action: Action) -> Audit:
    request, calls = action.request, action.calls
    audit = Audit(action.at, request.tool, request.arguments, action.verdict, action.agent)
    if action.stop:
        return audit._replace(order_ids=tuple(action.stop.order_ids))
    return audit._replace(
        expected=action.preview,
        functions=tuple(dict.fromkeys(call.function for call in calls)),
        nonces=(action.tx.bid.nonce,)
        if action.tx
        else tuple(call.nonce for call in calls[:1] + calls[1:][-1:]),
        blocks={c.mined_in.tx_hash: c.mined_in.block for c in calls if c.mined_in},
        finalized=action.stage == "closed",
        history=tuple(action.history),
    )


def summary_of(action: Action) -> ActionSummary:
    summary = "; ".join(action.lines[:3]) + ("; …" if len(action.lines) > 3 else "")
    return ActionSummary(action.id, action.at, action.request.tool, action.status, summary)


def _unlisted(stop: StopDelivery) -> Problem:
    return Problem(
        "OUTCOME_UNKNOWN",
        "The position may not be protected: the order was sent, but Boros does not list it yet."
        if stop.places
        else "The cancellation was sent, but Boros does not confirm it yet.",
        hint="Call get_action with this actionId, or make the same call again, which is safe.",
    )


def _order_id(key: str) -> int:
    return split_order_key(key)[1]


def _calls(action: Action) -> tuple[CallOutcome, ...]:
    sent = _sent_entries(action)
    rows = [
        CallOutcome(sent[call.step], call.status, call.error if call.status == "failed" else None)
        for call in action.asked_calls
    ]
    rows += [
        CallOutcome(i + 1, "failed", error, sent=False) for i, error in action.left_out.items()
    ]
    return tuple(sorted(rows, key=lambda row: row.entry))


def _sent_entries(action: Action) -> list[int]:
    """By step, its number among the entries that were asked for."""
    entries = range(len(action.request.steps) + len(action.left_out))
    return [index + 1 for index in entries if index not in action.left_out]


def _error(action: Action) -> Problem:
    if action.status == "unknown":
        return Problem(
            "OUTCOME_UNKNOWN",
            "The call was signed and may have been sent, but the chain does not show its result"
            + (" yet. It can still take effect." if action.stage == "open" else "."),
            hint="Do not send it again. Call get_action with this actionId and waitSeconds 45."
            if action.stage == "open"
            else "It will not run again. See get_positions and get_orders for where things stand.",
        )
    calls = action.asked_calls
    errors = [*_failures(action), *action.left_out.values()]
    if not errors:
        return no_fill(action.legs[0]).problem
    done = sum(call.status == "succeeded" for call in calls)
    if not done or (action.top_up and action.had_no_effect):
        return errors[0]
    return Problem(
        "PARTIAL",
        f"{done} of {len(calls) + len(action.left_out)} calls took effect. "
        f"The first failure: {errors[0].message}",
        hint="data.calls gives each call's outcome. Send again only the entries that failed.",
    )


def _failures(action: Action) -> list[Problem]:
    """Of a refused atomic batch, only the culprit's, which then names its entry."""
    failed = [(c.step, c.error) for c in action.asked_calls if c.status == "failed" and c.error]
    culprits = [(step, error) for step, error in failed if error.code != BATCH_ABORTED]
    if len(culprits) in (0, len(failed)):
        return [error for _, error in failed]
    sent = _sent_entries(action)
    where = "Entry {} was refused. " if len(sent) > 1 else ""
    return [replace(e, message=where.format(sent[step]) + e.message) for step, e in culprits]
