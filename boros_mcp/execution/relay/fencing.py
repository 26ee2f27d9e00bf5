"""Keeps a new action clear of earlier calls that could still land, fencing them where it matters.

A call that the relay reported as failed has not used its nonce, so it counts here too.
"""

from collections.abc import Sequence
from contextlib import suppress

from boros_mcp.execution import idempotency
from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.records import Request
from boros_mcp.execution.relay.reconciliation import Reconciler
from boros_mcp.execution.relay.submitter import Draft, Submitter
from boros_mcp.execution.steps.step import Step
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError


async def draft(
    log: ActionLog,
    submitter: Submitter,
    reconciler: Reconciler,
    request: Request,
    steps: Sequence[Step],
) -> Draft:
    """The caller holds the trading lock."""
    found = await submitter.draft(request, steps, to_sign=True)
    if found.lagging:
        with suppress(BorosError):
            await reconciler.recheck()
    attempt = idempotency.failed_attempt(log, found.request)
    obstacle = attempt or next(iter(found.conflicting_closes or found.stale_reservations), None)
    failure = await reconciler.fence(obstacle, buys_gas=found.is_way_out) if obstacle else None
    if attempt:
        _refuse_if_both_could_land(log, found, failure)
    if obstacle and failure:
        warn(
            f"Action {obstacle.id} can still land, and keeps its share of the budgets "
            f"until a later call does, such as a cancel or pay_gas. {failure}"
        )
    if found.lagging or obstacle:
        found = await submitter.draft(request, steps, to_sign=True)
    if found.may_reverse and _stays_in_market(found):
        raise BorosError(
            "BUSY",
            "The chain does not show the fate of an earlier order yet, so this close could "
            "reverse the position. Nothing was signed.",
            hint="Try again shortly, or cancel the market's orders and close the whole "
            "position at market, which cannot reverse it. If the relay is down, use "
            "emergency_exit.",
        )
    return found


def _refuse_if_both_could_land(log: ActionLog, found: Draft, fence_failure: str | None) -> None:
    """Closes and gas top-ups are the ways out, so only a clientOrderId holds them up."""
    request = found.request
    if found.judged.assessment.exposure.only_buys_gas and request.client_order_id is None:
        return
    if attempt := idempotency.failed_attempt(log, request):
        raise BorosError(
            "BUSY",
            "An earlier attempt at this action failed, but Boros could still send it. "
            f"Nothing new was signed. {fence_failure or ''}".strip(),
            hint="Try again once the relay works, or another call such as pay_gas has landed. "
            "If the tool takes one, a new clientOrderId runs at once, and both could land.",
            actionId=attempt.id,
        )


def _stays_in_market(found: Draft) -> bool:
    """A full close that leaves the market reverts unless it ends flat."""
    snapshot = found.judged.simulation.snapshot
    return any(
        snapshot.entered.get((snapshot.acc(leg.market_id, leg.cross), leg.market_id)) is not False
        for leg in found.judged.assessment.closes
    )
