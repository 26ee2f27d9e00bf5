"""Has one action judged and signed, then journals and sends it, under the trading lock."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from boros_mcp.agent.profile import Profile
from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.calls.charges import record
from boros_mcp.execution.calls.proof import Prover
from boros_mcp.execution.expectation import expected_of, plain_lines
from boros_mcp.execution.figures import Expected
from boros_mcp.execution.legs import Leg
from boros_mcp.execution.plan import markets_of
from boros_mcp.execution.records import Action, Request, new_id
from boros_mcp.execution.signer import Judged, Signer
from boros_mcp.execution.simulator import Simulation
from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.execution.steps.step import Step
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import Problem
from boros_mcp.risk.checks import Verdict, judge
from boros_mcp.store.journal import JournalUnavailable
from boros_mcp.venue.api.refusals import MIN_ORDER_USD, too_small


@dataclass(frozen=True)
class Draft:
    """An action that has been simulated and judged, and how it stands to earlier ones."""

    request: Request
    judged: Judged
    left_out: dict[int, Problem]
    lagging: bool  # The RPC does not show our last call yet.
    conflicting_closes: list[Action]  # Were one to land too, a close could reverse a position.
    stale_reservations: list[Action]  # Failed ones, which alone put this one beyond a budget.
    verdict_once_fenced: Verdict

    @cached_property
    def expected(self) -> Expected:
        simulation = replace(self.judged.simulation, left_out=self.left_out)
        return expected_of(simulation, self.judged.assessment)

    @property
    def is_way_out(self) -> bool:
        """A close, a liquidity removal, or a cancel that has something to cancel."""
        assessment = self.judged.assessment
        trades = any(not commitment.gas for commitment in assessment.exposure.commitments)
        does_something = trades or assessment.cancels
        return self.judged.verdict.reduces_risk and bool(does_something)

    @property
    def may_reverse(self) -> bool:
        """Whether it closes a position that an earlier call may change, or may have changed."""
        return bool(self.judged.assessment.closes and (self.lagging or self.conflicting_closes))

    @property
    def may_split(self) -> bool:
        """Whether its calls may land one without another, if nothing else gets it through."""
        return len(self.judged.simulation.plan.steps) == 1 and not self.may_reverse


class Submitter(ABC):
    """A subclass is one way of delivering calls, and of paying for that."""

    def __init__(
        self,
        profile: Profile,
        signer: Signer,
        prover: Prover,
        shield_from_cancel: Callable[[], None],
    ) -> None:
        self._journal, self._log = profile.journal, ActionLog(profile.journal)
        self._policy, self._lock, self._signer = profile.policy, profile.lock, signer
        self.prover, self._shield_from_cancel = prover, shield_from_cancel

    @abstractmethod
    def fences(self, owner: str) -> AsyncIterator[Sequence[Step]]:
        """Each kind of call that only uses a nonce, as the steps that may serve for it."""

    @abstractmethod
    def needs_signing_again(self, action: Action) -> bool:
        """Whether only its delivery failed, in a way that a new signature gets past."""

    @abstractmethod
    async def _deliver(self, draft: Draft, action: Action, *, buys_gas: bool) -> tuple[Action, int]:
        """Has the action signed, commits it and sends it. Gives it with the chain's time."""

    async def _judge(self, request: Request, steps: Sequence[Step], *, to_sign: bool) -> Judged:
        return await self._signer.judge(steps, atomic=request.atomic, to_sign=to_sign)

    async def draft(self, request: Request, steps: Sequence[Step], *, to_sign: bool) -> Draft:
        # Read first: a preview holds no lock, so another call may land while it is simulated.
        landed = self._log.last_landed(self._signer.identity().agent)
        judged = await self._judge(request, steps, to_sign=to_sign)
        simulation, verdict, usage = judged.simulation, judged.verdict, judged.usage
        always_runs = all(isinstance(step, Cancel) for step in steps)
        pinned = request.model_copy(
            update={
                "steps": [step.to_json() for step in simulation.plan.steps],
                "atomic": request.atomic or simulation.plan.must_be_atomic,
                "fingerprint": None if always_runs else request.fingerprint,
            }
        )
        if pinned.atomic != request.atomic:
            warn("The entries depend on one another, so they are sent as one atomic batch.")
        unfenced = [a for a in self._log.in_stage("open") if a.can_still_land]
        failed = [a for a in unfenced if a.status == "failed" and any(a.reserved)]
        once_fenced = verdict
        if verdict.breaches and failed:
            for action in failed:
                usage = usage._replace(day=usage.day.plus(action.reserved, -1))
            exposure = judged.assessment.exposure.without({action.id for action in failed})
            once_fenced = judge(judged.limits, usage, exposure, verdict.halt)
        return Draft(
            pinned,
            judged,
            simulation.left_out,
            simulation.head.is_behind or simulation.nonce < landed,
            [a for a in unfenced if _shrinks_as_well(a, judged.assessment.closes)],
            failed if verdict.refusal and not once_fenced.refusal else [],
            once_fenced,
        )

    async def submit(
        self, draft: Draft, preview_id: str | None = None, *, buys_gas: bool
    ) -> Action:
        """With `buys_gas`, a short gas balance is met with a top-up behind the same calls."""
        verdict = self._signer.require_allowed(draft.judged)
        # A price from the API must not be able to stop a close, so that is left to the relay.
        legs = draft.judged.assessment.legs
        if not verdict.reduces_risk and any(leg.is_below(MIN_ORDER_USD) for leg in legs):
            raise too_small()
        action = self._record_of(draft, verdict, preview_id)
        if self._cancels_nothing(draft):
            return self._unsent(action)
        action, now = await self._deliver(draft, action, buys_gas=buys_gas)
        try:
            self.record(action, now)
        except JournalUnavailable:
            warn("The outcome could not be written to the journal. It is read again later.")
        return action

    def _cancels_nothing(self, draft: Draft) -> bool:
        """While an earlier call could still land, such a cancel does something: it ends that."""
        agent, steps = draft.judged.identity.agent, draft.judged.simulation.plan.steps
        return (
            all(isinstance(step, Cancel) for step in steps)
            and not (draft.judged.assessment.cancels or draft.lagging)
            and not any(a.can_still_land and a.agent == agent for a in self._log.in_stage("open"))
        )

    def _unsent(self, action: Action) -> Action:
        action.stage, action.markets = "closed", []
        self.record(action, action.at)
        warn("No order is open there, so nothing was sent.")
        return action

    def record(self, action: Action, now: int) -> None:
        with self._journal.transaction():
            record(self._log, action, now)
            landed = [call.nonce for call in action.calls if call.has_landed]
            known, own = self._log.last_landed(action.agent), [call.nonce for call in action.calls]
            if landed and landed[-1] > known:
                self._log.note_landed(action.agent, landed[-1])
            elif action.stage == "open" and known in own and known not in landed:
                self._log.note_landed(action.agent, 0)  # A reorganisation took it back.

    def _commit(self, action: Action, simulation: Simulation) -> None:
        with self._journal.transaction(durable=True):
            # A preview names one action, which is its last attempt.
            earlier = self._log.of_preview(action.preview_id) if action.preview_id else None
            if earlier and earlier.id != action.id:
                self._log.save(earlier.model_copy(update={"preview_id": None}))
            record(self._log, action, action.at)
            self._policy.note_signed(action.agent, simulation.nonce, action.calls[-1].nonce)

    def _see_through(self, action: Action) -> None:
        # A fence's task goes on to other work, which a cancel or a shutdown must be able to stop.
        if not action.is_fence:
            self._shield_from_cancel()

    def _record_of(self, draft: Draft, verdict: Verdict, preview_id: str | None) -> Action:
        simulation, assessment = draft.judged.simulation, draft.judged.assessment
        head = simulation.head
        return Action(
            id=new_id("a"),
            at=head.time,
            agent=draft.judged.identity.agent,
            request=draft.request,
            preview_id=preview_id,
            preview=draft.expected,
            verdict=verdict.judgement,
            lines=plain_lines(assessment),
            markets=markets_of(simulation.plan.steps),
            orders=assessment.exposure.orders,
            left_out=draft.left_out,
            legs=assessment.legs,
            reserved=verdict.spend,
            cancels=assessment.cancels,
            signed_at_block=head.number,
            searched_to_block=head.number,
        )


def _shrinks_as_well(action: Action, closes: Sequence[Leg]) -> bool:
    pending = (leg for leg in action.legs if action.calls[leg.call].status != "succeeded")
    sides = {(leg.market_id, leg.cross, leg.side) for leg in pending}
    return any((leg.market_id, leg.cross, leg.side) in sides for leg in closes)
