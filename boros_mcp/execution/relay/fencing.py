"""Keeps a new action clear of earlier calls that could still land, fencing them where it matters.

A call that the relay reported as failed has not used its nonce, so it counts here too.
"""

from collections.abc import Sequence
from contextlib import suppress

from boros_mcp.agent.key import AgentKey
from boros_mcp.execution import idempotency
from boros_mcp.execution.records import Request
from boros_mcp.execution.relay.reconciliation import Recovery
from boros_mcp.execution.relay.route import Proposal, Submitter
from boros_mcp.execution.steps.step import Step
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError
from boros_mcp.risk.policy import LimitPolicy
from boros_mcp.store.journal import Journal


class Clearance:
    """The caller holds the trading lock."""

    def __init__(
        self, journal: Journal, policy: LimitPolicy, submitter: Submitter, recovery: Recovery
    ) -> None:
        self._journal = journal
        self._policy = policy
        self._submitter = submitter
        self._recovery = recovery

    async def propose(self, request: Request, steps: Sequence[Step], key: AgentKey) -> Proposal:
        mandate = await self._policy.current(key.identity.owner, key)
        proposal = await self._submitter.propose(request, steps, key.identity, mandate)
        if proposal.lagging:
            with suppress(BorosError):
                await self._recovery.recheck()
        attempt = idempotency.failed_attempt(self._journal, request)
        obstacle = attempt or next(iter(proposal.rival_closes or proposal.hoarders), None)
        failure = (
            await self._recovery.fence(key, obstacle, buys_gas=proposal.is_way_out)
            if obstacle
            else None
        )
        if attempt:
            self._refuse_if_both_could_land(proposal, failure)
        if obstacle and failure:
            warn(
                f"Action {obstacle.id} can still land, and keeps its share of the budgets "
                f"until a later call does, such as a cancel or pay_gas. {failure}"
            )
        if proposal.lagging or obstacle:
            proposal = await self._submitter.propose(request, steps, key.identity, mandate)
        if (proposal.lagging or proposal.rival_closes) and _could_reverse(proposal):
            raise BorosError(
                "BUSY",
                "The chain does not show the fate of an earlier order yet, so this close could "
                "reverse the position. Nothing was signed.",
                hint="Try again shortly, or cancel the market's orders and close the whole "
                "position at market, which cannot reverse it. If the relay is down, use "
                "emergency_exit.",
            )
        return proposal

    def _refuse_if_both_could_land(self, proposal: Proposal, fence_failure: str | None) -> None:
        """Closes and gas top-ups are the ways out, so only a clientOrderId holds them up."""
        request = proposal.request
        if proposal.assessment.exposure.only_buys_gas and request.client_order_id is None:
            return
        if attempt := idempotency.failed_attempt(self._journal, request):
            raise BorosError(
                "BUSY",
                "An earlier attempt at this action failed, but Boros could still send it. "
                f"Nothing new was signed. {fence_failure or ''}".strip(),
                hint="Try again once the relay works, or another call such as pay_gas has landed. "
                "If the tool takes one, a new clientOrderId runs at once, and both could land.",
                actionId=attempt.id,
            )


def _could_reverse(proposal: Proposal) -> bool:
    """A full close that leaves the market reverts unless it ends flat."""
    snapshot = proposal.simulation.snapshot
    return any(
        snapshot.entered.get((snapshot.acc(leg.market_id, leg.cross), leg.market_id)) is not False
        for leg in proposal.assessment.closes
    )
