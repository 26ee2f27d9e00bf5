"""The route of the steps that the owner's wallet signs.

It keeps its own files and its own clock, so the emergency exit needs no key, lock, journal or RPC.
"""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated

from pydantic import Discriminator, TypeAdapter

from boros_mcp.agent.profile import Profile
from boros_mcp.execution.records import Preview, Request
from boros_mcp.execution.route import Proposal
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.wallet.actions.emergency_exit import ExitStep
from boros_mcp.wallet.actions.limit_change import LimitsStep
from boros_mcp.wallet.actions.revocation import RevokeStep
from boros_mcp.wallet.actions.setup import SetupStep
from boros_mcp.wallet.actions.transfers.steps import TransferStep
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.outcomes import WalletOutcome, WalletPreview
from boros_mcp.wallet.service import WalletService
from boros_mcp.wallet.task import Task

AnyStep = ExitStep | LimitsStep | RevokeStep | SetupStep | TransferStep
_STORED: TypeAdapter[AnyStep] = TypeAdapter(Annotated[AnyStep, Discriminator("kind")])
_Proposal = Proposal[tuple[Task, Facts]]


class WalletRoute:
    preview_prefix = "wp"

    def __init__(
        self,
        profile: Profile,
        stops: StopReader,
        service: WalletService,
        move_stops: Callable[[], Awaitable[bool]],
    ) -> None:
        self._profile, self._stops, self._service = profile, stops, service
        self._move_stops = move_stops
        self.log = service.log

    def steps_of(self, request: Request) -> list[AnyStep]:
        return [_STORED.validate_python(stored) for stored in request.steps]

    async def propose(
        self, request: Request, steps: Sequence[AnyStep], *, to_run: bool
    ) -> _Proposal:
        (step,) = steps
        task = await step.task(self._profile, self._stops)
        task.move_stops = self._move_stops
        try:
            facts = task.facts if to_run else task.facts_so_far | await task.preview()
        finally:
            task.release()
        request = request.model_copy(update={"steps": [step.model_dump()]})
        return Proposal(request, int(time.time()), (task, facts))

    def previewed(self, proposal: _Proposal, preview: Preview) -> WalletPreview:
        return WalletPreview(preview.id, proposal.request.tool, proposal.draft[1])

    async def deliver(self, proposal: _Proposal, preview: Preview | None) -> WalletOutcome:
        opened = await self._service.open(proposal.draft[0])
        if preview:
            self.log.add_preview(preview, confirmed_as=opened.action_id)
        return opened

    async def prove(self, action_id: str, wait: float) -> WalletOutcome | None:
        return await self._service.action(action_id, wait)

    def recent(self, limit: int) -> list[WalletOutcome]:
        return self._service.recent(limit)
