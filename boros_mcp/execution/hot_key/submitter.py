"""Has an action signed as one transaction, which the hot key pays for itself."""

from collections.abc import AsyncIterator, Callable, Sequence

from boros_mcp.agent.profile import Profile
from boros_mcp.execution.calls.proof import NEVER_LANDED
from boros_mcp.execution.calls.submitter import Draft, Submitter
from boros_mcp.execution.hot_key.proof import HotKeyProver
from boros_mcp.execution.hot_key.sender import FEE_ROSE, HotKeySender
from boros_mcp.execution.records import Action
from boros_mcp.execution.signer import Signer
from boros_mcp.execution.simulator import Simulator
from boros_mcp.execution.steps.fence import SendNothing
from boros_mcp.execution.steps.step import Step


class HotKeySubmitter(Submitter):
    def __init__(
        self,
        profile: Profile,
        signer: Signer,
        simulator: Simulator,
        shield_from_cancel: Callable[[], None],
    ) -> None:
        prover = HotKeyProver(profile.venue.chain)
        super().__init__(profile, signer, prover, shield_from_cancel)
        self._sender = HotKeySender(profile.venue.chain, prover, simulator)

    async def fences(self, owner: str) -> AsyncIterator[Sequence[Step]]:
        yield [SendNothing()]

    def needs_signing_again(self, action: Action) -> bool:
        """A way out that lost its nonce to an earlier transaction, or that offered too little."""
        is_way_out = action.verdict.reduces_risk and not action.is_fence
        errors = [call.error for call in action.calls[:1] if call.status == "failed"]
        return is_way_out and errors in ([NEVER_LANDED.problem], [FEE_ROSE.problem])

    async def _deliver(self, draft: Draft, action: Action, *, buys_gas: bool) -> tuple[Action, int]:
        """A way out need not wait for an RPC that hangs. It takes the same nonce, so one lands."""
        simulation, now = draft.judged.simulation, action.at
        action.calls, action.tx = self._signer.sign_transaction(draft.judged)
        self._commit(action, simulation)
        self._see_through(action)
        async with self._lock.giving_way():
            now = await self._sender.deliver(action, simulation)
        return action, now
