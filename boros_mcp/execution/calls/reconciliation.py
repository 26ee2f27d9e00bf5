"""Brings open actions to an end: after a lost reply, a crash or a reorganisation."""

from collections.abc import Sequence
from itertools import groupby

from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.calls.deliveries import Deliveries
from boros_mcp.execution.calls.submitter import Submitter
from boros_mcp.execution.gas import refused_for_gas
from boros_mcp.execution.records import FENCE, Action, Json, Request
from boros_mcp.execution.reports import outcome_of
from boros_mcp.execution.signer import Signer
from boros_mcp.execution.steps.fence import NoFence
from boros_mcp.execution.steps.step import Step
from boros_mcp.protocol.errors import RETRYABLE, BorosError
from boros_mcp.venue.lanes import way_out

FENCE_AFTER_SECONDS = 30


class Reconciler:
    """The caller holds the trading lock. Nothing here resends an old call."""

    def __init__(self, log: ActionLog, signer: Signer, deliveries: Deliveries) -> None:
        self._log, self._signer, self._deliveries = log, signer, deliveries

    @property
    def _submitter(self) -> Submitter:
        return self._deliveries.current

    async def settle(self, *, unasked: bool = False) -> None:
        """Also fences what has been unknown for too long, unless the key cannot be had."""
        now = await self._settle_open()
        doubts = [action for action in self._log.in_doubt() if action.can_still_land]
        agent = (await self._signer.unlock()).agent if doubts else None
        if not (doubts := [action for action in doubts if action.agent == agent]):
            return
        sent = [action for action in self._log.in_stage("open") if action.is_fence]
        waited = min(now - action.changed_at for action in [doubts[0], *sent])
        # While nobody asks the pause doubles, so a relay that is down is not pestered for ever.
        if waited >= FENCE_AFTER_SECONDS * (2 ** (len(sent) // 2) if unasked else 1):
            # A way out that is in doubt holds up its own retry.
            buys_gas = not unasked and any(each.verdict.reduces_risk for each in doubts)
            await self.fence(doubts[0], buys_gas=buys_gas)

    async def fence(self, action: Action, *, buys_gas: bool) -> str | None:
        """Sends a call that does nothing. Once it lands, no earlier call can.

        Gives the reason if the action is not ended by it.
        """
        if action.agent != self._signer.identity().agent:
            return "An earlier agent signed it, and only revoke_agent ends that agent's calls."
        try:
            with way_out():
                fence = await self.send_fence({"actionId": action.id}, buys_gas=buys_gas)
            failure = _failure(fence)
        except BorosError as refusal:
            failure = f"{refusal.message} {refusal.hint}"
        try:
            await self._settle_open()
        except BorosError as unread:
            return f"{unread.message} {unread.hint}"
        return failure

    async def send_fence(self, arguments: Json, *, buys_gas: bool) -> Action:
        """If one kind of fence is refused, or none of it can be had, the next is tried."""
        owner = self._signer.identity().owner
        request = Request(owner=owner, tool=FENCE, arguments=arguments, by="engine")
        fence = None
        async for steps in self._submitter.fences(owner):
            fence = await self._send_one_of(steps, request, buys_gas) or fence
            if fence and (fence.status != "failed" or refused_for_gas(fence)):
                break
        if fence is None:
            raise NoFence
        return fence

    async def recheck(self, only: Action | None = None) -> None:
        """Looks for a reorganisation under actions whose blocks are not yet finalized."""
        if final := [only] if only else self._log.in_stage("final"):
            head, changed = await self._submitter.prover.recheck(final)
            for action in changed:
                self._submitter.record(action, head.time)

    async def _settle_open(self) -> int:
        now = 0
        # A profile that has changed its kind of account has actions of both kinds.
        for submitter, group in groupby(self._log.in_stage("open"), self._deliveries.of):
            now = (await submitter.prover.settle(actions := list(group))).time
            with self._log.journal.transaction():
                for action in actions:
                    submitter.record(action, now)
        return now

    async def _send_one_of(
        self, steps: Sequence[Step], request: Request, buys_gas: bool
    ) -> Action | None:
        """The first that would succeed."""
        for step in steps:
            try:
                draft = await self._submitter.draft(request, [step], to_sign=True)
            except BorosError as refusal:
                if refusal.code in RETRYABLE:
                    raise
                continue
            fence = await self._submitter.submit(draft, buys_gas=buys_gas)
            if self._submitter.needs_signing_again(fence):
                return await self._submitter.submit(draft, buys_gas=buys_gas)
            return fence
        return None


def _failure(fence: Action) -> str | None:
    if fence.status == "failed" and (error := outcome_of(fence).error):
        return f"{error.message} {error.hint}"
    silence = "The RPC does not confirm it." if fence.tx else "The relay does not answer."
    return silence if fence.status == "unknown" else None
