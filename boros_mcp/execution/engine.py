"""What the tools call: preview, execute and confirm, each at most once and under one lock."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from boros_mcp.agent.key import AgentKey
from boros_mcp.agent.keystore import Keystore
from boros_mcp.execution import idempotency
from boros_mcp.execution.approval import NeedsApproval, approval_message
from boros_mcp.execution.expectation import plain_lines
from boros_mcp.execution.follow_up import FollowUp
from boros_mcp.execution.outcomes import ActionSummary, Outcome, Previewed
from boros_mcp.execution.records import Action, Preview, Request
from boros_mcp.execution.relay.fencing import Clearance
from boros_mcp.execution.relay.gas import needs_signing_again
from boros_mcp.execution.relay.proof import Reconciler
from boros_mcp.execution.relay.reconciliation import Recovery
from boros_mcp.execution.relay.route import Proposal, Submitter, new_id
from boros_mcp.execution.relay.sender import RelaySender
from boros_mcp.execution.reports import outcome_of, summary_of
from boros_mcp.execution.signer import require_approved
from boros_mcp.execution.simulator import Simulator
from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.execution.steps.step import Step
from boros_mcp.notices import asked, warn
from boros_mcp.protocol.errors import AgentNotSetUp, BorosError
from boros_mcp.risk.policy import LimitPolicy
from boros_mcp.store.journal import Journal
from boros_mcp.store.lock import TradingLock
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.relay import Relay

PREVIEW_SECONDS = 600
T = TypeVar("T")


class Engine:
    def __init__(
        self,
        chain: Chain,
        relay: Relay,
        simulator: Simulator,
        keystore: Keystore,
        journal: Journal,
        lock: TradingLock,
        policy: LimitPolicy,
        *,
        may_sign: bool,
    ) -> None:
        self._chain = chain
        self._keystore = keystore
        self._journal = journal
        self._lock = lock
        self._policy = policy
        reconciler = Reconciler(chain)
        courier = RelaySender(relay, reconciler, simulator)
        self._submitter = Submitter(journal, policy, simulator, relay, courier)
        self._recovery = Recovery(chain, journal, policy, simulator, reconciler, self._submitter)
        self._clearance = Clearance(journal, policy, self._submitter, self._recovery)
        self._may_sign = may_sign
        self.follow_up = FollowUp(journal, lock, policy, self._recovery)

    def start(self) -> None:
        """For a process that stays: recovers open actions, and loads what an order needs."""
        Step.prepare_parsers()
        self.follow_up.start()

    async def preview(
        self,
        steps: Sequence[Step],
        *,
        atomic: bool = True,
        client_order_id: str | None = None,
        identity: object = None,
    ) -> Previewed:
        """`identity` says what counts as the same request, where the steps' own fields do not."""
        if (agent := self._keystore.identity()) is None:
            raise AgentNotSetUp
        mandate = await self._policy.current(agent.owner, await self._policy.key_if_open())
        request = _request(agent.owner, steps, atomic, client_order_id, identity)
        proposal = await self._submitter.propose(request, steps, agent, mandate)
        simulation = proposal.simulation
        try:
            require_approved(simulation.agent_expiry(agent.agent), simulation.head.time)
        except BorosError as lapsed:
            warn(f"{lapsed.message} {lapsed.hint}")
        earlier = idempotency.lookalike(self._journal, request)
        if earlier and idempotency.is_retry(self._journal, earlier, simulation.head.time):
            warn(
                f"This repeats action {earlier.id} ({earlier.status}). Confirm it only if it is "
                "wanted a second time."
            )
        preview = self._keep(proposal)
        verdict = proposal.verdict_once_fenced.judgement
        return Previewed(preview.id, preview.at + PREVIEW_SECONDS, proposal.data, verdict)

    async def offer(self, steps: Sequence[Step]) -> Previewed:
        if not self._may_sign:
            raise BorosError(
                "READ_ONLY", "This server does not trade.", hint="Place the legs elsewhere."
            )
        return await self.preview(steps)

    async def execute(
        self,
        steps: Sequence[Step],
        *,
        atomic: bool = True,
        client_order_id: str | None = None,
        identity: object = None,
    ) -> Outcome:
        async def work(key: AgentKey) -> Outcome:
            request = _request(key.identity.owner, steps, atomic, client_order_id, identity)
            await self._settle_before(key)
            proposal = await self._propose_once(request, steps, key)
            if isinstance(proposal, Action):
                return _duplicate(proposal)
            if (refusal := proposal.verdict.refusal) and not proposal.verdict.halt:
                refusal.details["previewId"] = self._keep(proposal).id
                raise refusal
            return await self._run(proposal, key)

        return await self.exclusively(work)

    async def confirm(self, preview_id: str, approval: bytes | None = None) -> Outcome:
        """Raises NeedsApproval beyond the limits, unless `approval` is the owner's signature."""

        async def work(key: AgentKey) -> Outcome:
            await self._settle_before(key)
            if earlier := self._journal.of_preview(preview_id):
                return _duplicate(earlier)
            preview = self._journal.preview(preview_id)
            if preview is None or preview.request.owner != key.identity.owner:
                raise no_preview("PREVIEW_NOT_FOUND", "previewId: there is no such preview.")
            steps = [Step.from_json(stored) for stored in preview.request.steps]
            proposal = await self._propose_once(preview.request, steps, key, preview)
            if isinstance(proposal, Action):
                return _duplicate(proposal)
            # The owner's link has ten minutes of its own.
            lifetime = PREVIEW_SECONDS * (2 if approval else 1)
            if proposal.simulation.head.time > preview.at + lifetime:
                raise no_preview("PREVIEW_EXPIRED", "The preview has expired. Nothing was signed.")
            if proposal.verdict.breaches and not proposal.verdict.halt:
                await self._check_approval(preview, proposal, approval)
                proposal = replace(proposal, verdict=proposal.verdict.with_approval())
            if preview.left_out and not proposal.simulation.left_out:
                simulation = replace(proposal.simulation, left_out=preview.left_out)
                proposal = replace(proposal, simulation=simulation)
            return await self._run(proposal, key, preview)

        return await self.exclusively(work)

    async def probe(self) -> Outcome:
        """Sends a fence for its own sake, to see that the relay lands our calls."""

        async def work(key: AgentKey) -> Outcome:
            return outcome_of(await self._recovery.send_fence(key, {}, buys_gas=False))

        return await self.exclusively(work)

    def recent(self, limit: int) -> list[ActionSummary]:
        return [summary_of(action) for action in self._journal.recent(limit)]

    async def exclusively(self, work: Callable[[AgentKey], Awaitable[T]]) -> T:
        """Runs under the lock. A cancelled caller stops it only if nothing is committed yet."""

        async def locked() -> T:
            await self._keystore.key()  # Unlocking is slow, so it happens outside the lock.
            async with self._lock:
                try:
                    return await work(await self._keystore.key())
                finally:
                    self.follow_up.wake()

        task = asyncio.create_task(locked())
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if task not in self._submitter.deliveries:
                task.cancel()
            raise

    def see_through(self) -> None:
        """For work under `exclusively` that has journalled something which it now sends."""
        self._submitter.see_through()

    async def close(self) -> None:
        """Lets an order in flight reach its outcome."""
        await asyncio.gather(*self._submitter.deliveries, return_exceptions=True)
        await self.follow_up.stop()

    async def _run(
        self, proposal: Proposal, key: AgentKey, preview: Preview | None = None
    ) -> Outcome:
        for warning in proposal.data.warnings:
            warn(warning)
        preview_id, buys_gas = preview.id if preview else None, proposal.is_way_out
        action = await self._submitter.submit(proposal, key, preview_id, buys_gas=buys_gas)
        if not needs_signing_again(action):
            return outcome_of(action)
        # Like any retry: the first attempt is fenced, and is the answer if it landed after all.
        request, steps = proposal.request, proposal.simulation.plan.steps
        with suppress(BorosError):
            again = await self._propose_once(request, steps, key, preview)
            if isinstance(again, Action):
                return outcome_of(again)
            action = self._journal.action(action.id) or action
            is_cancel = request.fingerprint is None
            if again.is_way_out and (
                is_cancel or (action.had_no_effect and not action.can_still_land)
            ):
                again = replace(
                    again, simulation=replace(again.simulation, left_out=action.left_out)
                )
                action = await self._submitter.submit(again, key, preview_id, buys_gas=True)
        return outcome_of(action)

    async def _settle_before(self, key: AgentKey) -> None:
        # If this fails, the verdict's halt keeps what is in doubt from being added to.
        with suppress(BorosError):
            await self._recovery.settle(key)

    async def _propose_once(
        self, request: Request, steps: Sequence[Step], key: AgentKey, preview: Preview | None = None
    ) -> Proposal | Action:
        """Or the earlier action that the request repeats, which a fence may only now bring out."""
        if earlier := idempotency.by_client_order_id(self._journal, request):
            return earlier
        try:
            proposal = await self._clearance.propose(request, steps, key)
        except BorosError:
            # A retried close finds no position, because the first one worked.
            if earlier := await self._retried(request, preview, None):
                return earlier
            raise
        return await self._retried(request, preview, proposal.simulation.head.time) or proposal

    async def _retried(
        self, request: Request, preview: Preview | None, now: int | None
    ) -> Action | None:
        if request.client_order_id is not None:
            return idempotency.by_client_order_id(self._journal, request)
        if preview:
            return idempotency.landed_after_all(self._journal, preview)
        earlier = idempotency.lookalike(self._journal, request)
        # One that is in doubt needs no word from the chain, which may be what is down.
        if earlier is None or earlier.is_in_doubt:
            return earlier
        now = now or (await self._chain.head()).time
        return earlier if idempotency.is_retry(self._journal, earlier, now) else None

    async def _check_approval(
        self, preview: Preview, proposal: Proposal, approval: bytes | None
    ) -> None:
        network = self._chain.network
        if approval is None:
            raise NeedsApproval(network, preview, proposal.verdict, proposal.data)
        digest = approval_message(network, preview).digest
        if not await self._chain.is_signed_by(preview.request.owner, digest, approval):
            raise BorosError(
                "INVALID_SIGNATURE",
                "The approval is not the owner's signature of this action. Nothing was signed.",
                hint="Call confirm_action for a new link, and sign with the owner's wallet.",
            )

    def _keep(self, proposal: Proposal) -> Preview:
        preview = Preview(
            id=new_id("p"),
            at=proposal.simulation.head.time,
            request=proposal.request,
            lines=plain_lines(proposal.assessment),
            left_out=proposal.simulation.left_out,
        )
        self._journal.add_preview(preview)
        return preview


def _request(
    owner: str, steps: Sequence[Step], atomic: bool, client_order_id: str | None, identity: object
) -> Request:
    always_runs = all(isinstance(step, Cancel) for step in steps)
    what = identity or [step.to_json() for step in steps]
    return Request(
        owner=owner,
        tool=asked().tool,
        arguments=asked().arguments,
        atomic=atomic,
        fingerprint=None if always_runs else idempotency.fingerprint(owner, what),
        client_order_id=client_order_id,
    )


def _duplicate(earlier: Action) -> Outcome:
    warn(
        "This repeats an earlier action, so nothing new was signed and that action's outcome is "
        "shown. To do the same again on purpose, pass a new clientOrderId."
    )
    return replace(outcome_of(earlier), duplicate=True)


def no_preview(code: str, message: str) -> BorosError:
    return BorosError(code, message, hint="Preview the action again, then confirm the new id.")
