"""Hands an action to the relay, and sees that the gas balance pays for it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence

from boros_mcp.agent.profile import Profile
from boros_mcp.execution.calls.submitter import Draft, Submitter
from boros_mcp.execution.gas import GasReserve, needs_signing_again, refused_for_gas, warn_of_top_up
from boros_mcp.execution.gas_reserve import GasNeed, Shortfall, gas_need
from boros_mcp.execution.records import Action, Request
from boros_mcp.execution.relay import fence_calls
from boros_mcp.execution.relay.proof import RelayProver
from boros_mcp.execution.relay.sender import Delivered, RelaySender
from boros_mcp.execution.signer import Judged, Signer
from boros_mcp.execution.simulator import Simulation, Simulator
from boros_mcp.execution.steps.step import Step
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError, Problem
from boros_mcp.protocol.units import amount_text
from boros_mcp.risk.commitments import Spend
from boros_mcp.venue.lanes import way_out
from boros_mcp.venue.relay import Relay


class RelaySubmitter(Submitter):
    def __init__(
        self,
        profile: Profile,
        signer: Signer,
        simulator: Simulator,
        relay: Relay,
        gas: GasReserve,
        shield_from_cancel: Callable[[], None],
    ) -> None:
        self._chain, self._simulator = profile.venue.chain, simulator
        prover = RelayProver(self._chain)
        super().__init__(profile, signer, prover, shield_from_cancel)
        self._relay, self._gas = relay, gas
        self._sender = RelaySender(relay, prover, simulator)

    async def fences(self, owner: str) -> AsyncIterator[Sequence[Step]]:
        yield await fence_calls.sweeps(self._simulator)
        pending = [action for action in self._log.in_stage("open") if action.can_still_land]
        yield await fence_calls.cancels(self._chain, owner, pending)

    def needs_signing_again(self, action: Action) -> bool:
        return needs_signing_again(action)

    async def draft(self, request: Request, steps: Sequence[Step], *, to_sign: bool) -> Draft:
        draft = await super().draft(request, steps, to_sign=to_sign)
        if not (to_sign or draft.is_way_out):  # A way out brings its own top-up.
            need = gas_need(draft.judged.simulation, draft.judged.assessment)
            if draft.judged.verdict.spend.gas < need.cost and (
                short := await self._gas.shortfall(request.owner, need.cost, need.reserve)
            ):
                warn(f"Confirming would fail with INSUFFICIENT_GAS. {short.warning}")
        return draft

    async def _judge(self, request: Request, steps: Sequence[Step], *, to_sign: bool) -> Judged:
        """The gas balance is read beside the simulation, so an order waits no round trip more."""
        judging = super()._judge(request, steps, to_sign=to_sign)
        if request.way_out:
            return await judging
        reading = asyncio.create_task(self._gas.refresh_if_old(request.owner))
        try:
            return await judging
        finally:
            await reading

    async def _deliver(self, draft: Draft, action: Action, *, buys_gas: bool) -> tuple[Action, int]:
        simulation, verdict = draft.judged.simulation, draft.judged.verdict
        owner, need = draft.request.owner, gas_need(simulation, draft.judged.assessment)
        short = await self._shortfall(draft, need)
        if short and not buys_gas:
            raise short.refusal
        await self._relay.reserve(urgent=verdict.reduces_risk or bool(verdict.spend.gas))
        action.calls = self._signer.sign_calls(draft.judged)
        if short:
            buys_gas = await self._make_up(short, need, action, draft)
        elif buys_gas and await self._gas.is_known_empty(owner):
            await self._add_top_up(action, draft)
            buys_gas = False
        with self._journal.transaction(durable=True):
            self._commit(action, simulation)
            self._gas.balance(owner).spend(need.cost)
        self._see_through(action)
        now, lacks_gas = await self._send(action, simulation)
        refused = action.calls[0].error if refused_for_gas(action) else lacks_gas
        if buys_gas and refused and (topped_up := await self._with_top_up(action, draft)):
            # The same signed calls go again, so their nonces let them land once at most.
            now, _ = await self._send(topped_up, simulation, refused)
            action = topped_up
        warn_of_top_up(action)
        return action, now

    async def _send(
        self, action: Action, simulation: Simulation, refused: Problem | None = None
    ) -> Delivered:
        """A way out need not wait for a relay that hangs.

        The action is then left as a lost reply leaves it: journalled, reserved and unknown. The
        way out takes a higher nonce, so this one lands before it or never.
        """
        async with self._lock.giving_way():
            return await self._sender.deliver(action, simulation, refused)
        return Delivered(action.at)

    async def _shortfall(self, draft: Draft, need: GasNeed) -> Shortfall | None:
        request = draft.request
        if draft.judged.verdict.spend.gas >= need.cost:
            return None
        if request.way_out and not need.uses_own_share:
            await self._gas.refresh_if_old(request.owner)
        is_unknown = self._gas.balance(request.owner).usd is None
        if is_unknown and need.has_stops and not draft.judged.verdict.reduces_risk:
            raise BorosError(
                "API_UNAVAILABLE",
                "Boros's API did not give the gas balance, which the stop orders need. Nothing "
                "was signed.",
                hint="Try again shortly. Closes and cancels still run.",
            )
        return await self._gas.shortfall(request.owner, need.cost, need.reserve)

    async def _make_up(self, short: Shortfall, need: GasNeed, action: Action, draft: Draft) -> bool:
        """Tops up behind a way out. Gives whether one may still be tried if the relay wants it."""
        # A top-up that fails only helps where the relay would refuse the calls without one.
        must_pay = short.balance >= short.cost
        if await self._add_top_up(action, draft, must_pay=must_pay):
            return False
        # An orphan that stayed could open a position, which no reserve is worth.
        is_tidying = draft.request.by == "engine" and bool(draft.judged.assessment.cancels)
        must_run = need.uses_own_share or is_tidying
        if not must_run and (need.has_stops or not draft.judged.assessment.closes):
            raise short.refusal
        warn(short.warning)
        return must_pay

    def _commit(self, action: Action, simulation: Simulation) -> None:
        with self._journal.transaction(durable=True):
            super()._commit(action, simulation)
            if action.top_up:
                self._gas.note(action)

    async def _with_top_up(self, refused: Action, draft: Draft) -> Action | None:
        """The refused action, journalled once more and ready to be sent."""
        action = refused.model_copy(deep=True)
        for call in action.calls:
            call.status, call.error = "unknown", None
        if not await self._add_top_up(action, draft):
            return None
        try:
            await self._relay.reserve(urgent=True)
            self._commit(action, draft.judged.simulation)
        except BorosError as obstacle:
            warn(f"It could not be sent again with a gas top-up. {obstacle.message}")
            return None
        return action

    async def _add_top_up(self, action: Action, draft: Draft, *, must_pay: bool = False) -> bool:
        try:
            with way_out():
                signed = await self._signer.sign_top_up(
                    draft.judged, action, may_split=draft.may_split, must_pay=must_pay
                )
        except BorosError as obstacle:
            warn(f"No gas top-up could be added. {obstacle.message}")
            return False
        if signed is None:
            return False
        call, (_, top_up, atomic) = signed
        action.calls.append(call)
        action.top_up, action.reserved = top_up, action.reserved.plus(Spend(gas=top_up.counted))
        action.request = action.request.model_copy(update={"atomic": atomic})
        action.lines.append(
            f"Pay {amount_text(top_up.paid)} {top_up.collateral} to Boros as gas balance"
        )
        return True
