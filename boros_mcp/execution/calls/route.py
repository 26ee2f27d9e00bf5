"""The route of Router calls: each is kept clear of the earlier ones, and then submitted."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from boros_mcp.agent.profile import Profile
from boros_mcp.execution import idempotency
from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.calls.deliveries import Deliveries
from boros_mcp.execution.calls.reconciliation import Reconciler
from boros_mcp.execution.calls.submitter import Draft, Submitter
from boros_mcp.execution.expectation import plain_lines
from boros_mcp.execution.outcomes import Previewed
from boros_mcp.execution.records import Action, Preview, Request
from boros_mcp.execution.route import Proposal
from boros_mcp.execution.signer import Signer, warn_if_lapsed
from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.execution.steps.step import Step
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import time_text


class CallRoute:
    preview_prefix = "p"

    def __init__(self, profile: Profile, signer: Signer, deliveries: Deliveries) -> None:
        self._chain, self._log = profile.venue.chain, ActionLog(profile.journal)
        self._deliveries = deliveries
        self._reconciler = Reconciler(self._log, signer, deliveries)

    @property
    def _submitter(self) -> Submitter:
        return self._deliveries.current

    def steps_of(self, request: Request) -> list[Step]:
        return [Step.from_json(stored) for stored in request.steps]

    async def attempt[T](self, steps: Sequence[object], work: Callable[[], Awaitable[T]]) -> T:
        return await work()

    async def settle(self) -> None:
        # If this fails, the verdict's halt keeps what is in doubt from being added to.
        with suppress(BorosError):
            await self._reconciler.settle()

    async def propose(
        self, request: Request, steps: Sequence[Step], *, to_run: bool
    ) -> Proposal[Draft]:
        if to_run:
            draft = await self._clear_draft(request, steps)
        else:
            draft = await self._submitter.draft(request, steps, to_sign=False)
        judged = draft.judged
        return Proposal(
            draft.request, judged.simulation.head.time, draft, plain_lines(judged.assessment)
        )

    def previewed(self, proposal: Proposal[Draft], preview: Preview) -> Previewed:
        draft, judged = proposal.draft, proposal.draft.judged
        warn_if_lapsed(judged.simulation.expiry, proposal.at)
        verdict = draft.verdict_once_fenced.judgement
        return Previewed(preview.id, preview.expires, draft.expected, verdict)

    async def repeated(
        self, request: Request, preview: Preview | None, proposal: Proposal[Draft] | None
    ) -> Action | None:
        if request.client_order_id is not None:
            return idempotency.by_client_order_id(self._log, request)
        if preview:
            return idempotency.landed_after_all(self._log, preview)
        earlier = idempotency.find_duplicate(self._log, request)
        # One that is in doubt needs no word from the chain, which may be what is down.
        if earlier is None or earlier.is_in_doubt:
            return earlier
        now = proposal.at if proposal else (await self._chain.head()).time
        return earlier if idempotency.is_retry(self._log, earlier, now) else None

    async def deliver(self, proposal: Proposal[Draft], preview: Preview | None) -> Action:
        draft, preview_id = proposal.draft, preview.id if preview else None
        if preview and not draft.left_out:
            draft = replace(draft, left_out=preview.left_out)
        for warning in draft.expected.warnings:
            warn(warning)
        action = await self._submitter.submit(draft, preview_id, buys_gas=draft.is_way_out)
        if not self._submitter.needs_signing_again(action):
            return action
        with suppress(BorosError):
            return await self._deliver_again(action, draft, preview)
        return self._log.action(action.id) or action

    async def prove(self, only: Action | None, *, recheck: bool) -> None:
        if recheck and (only is None or only.stage == "final"):
            await self._reconciler.recheck(only)
        await self._reconciler.settle(unasked=only is None)

    async def probe(self) -> Action:
        return await self._reconciler.send_fence({}, buys_gas=False)

    async def fence(self, action_id: str) -> None:
        """It buys gas if it must, since a rule cannot even pull its orders until this lands."""
        await self.settle()
        if (action := self._log.action(action_id)) and action.can_still_land:
            await self._reconciler.fence(action, buys_gas=True)

    async def _clear_draft(self, request: Request, steps: Sequence[Step]) -> Draft:
        """Keeps a new action clear of earlier calls that could still land, by a fence if need be.

        A call that the relay reported as failed has not used its nonce, so it counts here too.
        """
        try:
            found = await self._submitter.draft(request, steps, to_sign=True)
        except BorosError as refusal:
            cancels = [step.market_id for step in steps if isinstance(step, Cancel)]
            if refusal.code == "ORDER_NOT_FOUND" and cancels and await self._fenced_in(cancels):
                return await self._submitter.draft(request, steps, to_sign=True)
            raise
        if found.lagging:
            with suppress(BorosError):
                await self._reconciler.recheck()
        attempt = idempotency.failed_attempt(self._log, found.request)
        obstacle = attempt or next(iter(found.conflicting_closes or found.stale_reservations), None)
        failure = None
        if obstacle:
            failure = await self._reconciler.fence(obstacle, buys_gas=found.is_way_out)
        if attempt:
            _refuse_if_both_could_land(self._log, found, failure)
        if obstacle and failure:
            warn(
                f"Action {obstacle.id} can still land, and keeps its share of the budgets "
                f"until a later call does, such as a cancel or pay_gas. {failure}"
            )
        if found.lagging or obstacle:
            found = await self._submitter.draft(request, steps, to_sign=True)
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

    async def _fenced_in(self, markets: Sequence[int]) -> bool:
        """A cancel that finds nothing must not be followed by an order that comes to rest."""
        for action in self._log.in_stage("open"):
            if action.can_still_land and any(leg.market_id in markets for leg in action.legs):
                if failure := await self._reconciler.fence(action, buys_gas=True):
                    warn(f"Action {action.id} can still land in this market. {failure}")
                return True
        if (await self._chain.head()).is_behind:
            raise BorosError(
                "BUSY",
                "The RPC does not show the latest action yet, so its orders may be open. Nothing "
                "was cancelled.",
                hint="Try again shortly, or change ARBITRUM_RPC.",
            )
        return False

    async def _deliver_again(self, first: Action, draft: Draft, preview: Preview | None) -> Action:
        """Like any retry: the first attempt is fenced, and is the answer if it landed after all."""
        request, steps = draft.request, draft.judged.simulation.plan.steps
        again = await self.propose(request, steps, to_run=True)
        if earlier := await self.repeated(request, preview, again):
            return earlier
        first = self._log.action(first.id) or first
        is_over = first.had_no_effect and not first.can_still_land
        if not (again.draft.is_way_out and (is_over or request.fingerprint is None)):
            return first
        draft = replace(again.draft, left_out=first.left_out)
        return await self._submitter.submit(draft, first.preview_id, buys_gas=True)


def _refuse_if_both_could_land(log: ActionLog, found: Draft, fence_failure: str | None) -> None:
    """Closes and gas top-ups are the ways out, so only a clientOrderId holds them up."""
    request = found.request
    if found.judged.assessment.exposure.only_buys_gas and request.client_order_id is None:
        return
    if attempt := idempotency.failed_attempt(log, request):
        if attempt.tx:
            raise BorosError(
                "BUSY",
                "An earlier attempt at this action failed, but its transaction could still land. "
                f"Nothing new was signed. {fence_failure or ''}".strip(),
                hint=f"Try again after {time_text(attempt.tx.deadline)}, when it no longer can.",
                actionId=attempt.id,
            )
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
