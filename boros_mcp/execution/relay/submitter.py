"""Has one action judged and signed, then journals and sends it, under the trading lock."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from boros_mcp.agent.profile import Profile
from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.expectation import expected_of, plain_lines
from boros_mcp.execution.figures import Expected
from boros_mcp.execution.gas import GasReserve, refused_for_gas, warn_of_top_up
from boros_mcp.execution.gas_reserve import GasNeed, Shortfall, gas_need
from boros_mcp.execution.legs import Leg
from boros_mcp.execution.plan import markets_of
from boros_mcp.execution.records import Action, Request, SignedCall, new_id
from boros_mcp.execution.relay.charges import record
from boros_mcp.execution.relay.sender import Delivered, RelaySender
from boros_mcp.execution.signer import Judged, Signer
from boros_mcp.execution.simulator import Simulation
from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.execution.steps.step import Step
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError, Problem
from boros_mcp.protocol.units import amount_text
from boros_mcp.risk.checks import Verdict, judge
from boros_mcp.risk.commitments import Spend
from boros_mcp.store.journal import JournalUnavailable
from boros_mcp.venue.api.refusals import MIN_ORDER_USD, too_small
from boros_mcp.venue.lanes import way_out
from boros_mcp.venue.relay import Relay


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
        does_something = assessment.exposure.commitments or assessment.cancels
        return self.judged.verdict.reduces_risk and bool(does_something)

    @property
    def may_reverse(self) -> bool:
        """Whether it closes a position that an earlier call may change, or may have changed."""
        return bool(self.judged.assessment.closes and (self.lagging or self.conflicting_closes))

    @property
    def may_split(self) -> bool:
        """Whether its calls may land one without another, if nothing else gets it through."""
        return len(self.judged.simulation.plan.steps) == 1 and not self.may_reverse


class Submitter:
    def __init__(
        self,
        profile: Profile,
        signer: Signer,
        relay: Relay,
        sender: RelaySender,
        gas: GasReserve,
        shield_from_cancel: Callable[[], None],
    ) -> None:
        self._journal, self._log = profile.journal, ActionLog(profile.journal)
        self._policy, self._lock = profile.policy, profile.lock
        self._signer, self._relay, self._sender, self._gas = signer, relay, sender, gas
        self._shield_from_cancel = shield_from_cancel

    async def draft(self, request: Request, steps: Sequence[Step], *, to_sign: bool) -> Draft:
        # Read first: a preview holds no lock, so another call may land while it is simulated.
        landed = self._journal.fact(f"landed:{self._signer.identity().agent}") or 0
        async with self._reading_gas(request.owner, to_sign and not request.way_out):
            judged = await self._signer.judge(steps, atomic=request.atomic, to_sign=to_sign)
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
            simulation.head.is_behind or simulation.agent_nonce(judged.identity.agent) < landed,
            [a for a in unfenced if _shrinks_as_well(a, judged.assessment.closes)],
            failed if verdict.refusal and not once_fenced.refusal else [],
            once_fenced,
        )

    async def submit(
        self, draft: Draft, preview_id: str | None = None, *, buys_gas: bool
    ) -> Action:
        """With `buys_gas`, a short gas balance is met with a top-up behind the same calls."""
        simulation, verdict = draft.judged.simulation, self._signer.require_allowed(draft.judged)
        # A price from the API must not be able to stop a close, so that is left to the relay.
        legs = draft.judged.assessment.legs
        if not verdict.reduces_risk and any(leg.is_below(MIN_ORDER_USD) for leg in legs):
            raise too_small()
        if self._cancels_nothing(draft):
            return self._unsent(draft, verdict, preview_id)
        owner, need = draft.request.owner, gas_need(simulation, draft.judged.assessment)
        short = await self._shortfall(draft, need)
        if short and not buys_gas:
            raise short.refusal
        await self._relay.reserve(urgent=verdict.reduces_risk or bool(verdict.spend.gas))
        action = self._record_of(draft, verdict, preview_id, self._signer.sign_calls(draft.judged))
        if short:
            buys_gas = await self._make_up(short, need, action, draft)
        elif buys_gas and await self._gas.is_known_empty(owner):
            await self._add_top_up(action, draft)
            buys_gas = False
        with self._journal.transaction(durable=True):
            self._commit(action, simulation)
            self._gas.balance(owner).spend(need.cost)
        # Its task goes on to other work, which a cancel or a shutdown must still be able to stop.
        if not action.is_fence:
            self._shield_from_cancel()
        now, lacks_gas = await self._send(action, simulation)
        refused = action.calls[0].error if refused_for_gas(action) else lacks_gas
        if buys_gas and refused and (topped_up := await self._with_top_up(action, draft)):
            # The same signed calls go again, so their nonces let them land once at most.
            now, _ = await self._send(topped_up, simulation, refused)
            action = topped_up
        warn_of_top_up(action)
        try:
            self.record(action, now)
        except JournalUnavailable:
            warn("The outcome could not be written to the journal. It is read again later.")
        return action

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

    @asynccontextmanager
    async def _reading_gas(self, owner: str, wanted: bool) -> AsyncIterator[None]:
        """Beside the simulation, so that an order waits no round trip more."""
        reading = [asyncio.create_task(self._gas.refresh_if_old(owner))] if wanted else []
        try:
            yield
        finally:
            await asyncio.gather(*reading)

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

    def _cancels_nothing(self, draft: Draft) -> bool:
        """While an earlier call could still land, such a cancel does something: it ends that."""
        agent, steps = draft.judged.identity.agent, draft.judged.simulation.plan.steps
        return (
            all(isinstance(step, Cancel) for step in steps)
            and not (draft.judged.assessment.cancels or draft.lagging)
            and not any(a.can_still_land and a.agent == agent for a in self._log.in_stage("open"))
        )

    def _unsent(self, draft: Draft, verdict: Verdict, preview_id: str | None) -> Action:
        action = self._record_of(draft, verdict, preview_id, [])
        action.stage, action.markets = "closed", []
        self.record(action, action.at)
        warn("No order is open there, so nothing was sent.")
        return action

    def record(self, action: Action, now: int) -> None:
        with self._journal.transaction():
            record(self._log, action, now)
            fact = f"landed:{action.agent}"
            landed = [call.nonce for call in action.calls if call.status == "succeeded"]
            known, own = self._journal.fact(fact) or 0, [call.nonce for call in action.calls]
            if landed and landed[-1] > known:
                self._journal.set_fact(fact, landed[-1])
            elif action.stage == "open" and known in own and known not in landed:
                self._journal.set_fact(fact, 0)  # A reorganisation took it back.

    def _commit(self, action: Action, simulation: Simulation) -> None:
        with self._journal.transaction(durable=True):
            # A preview names one action, which is its last attempt.
            earlier = self._log.of_preview(action.preview_id) if action.preview_id else None
            if earlier and earlier.id != action.id:
                self._log.save(earlier.model_copy(update={"preview_id": None}))
            record(self._log, action, action.at)
            if action.top_up:
                self._gas.note(action)
            seen = simulation.agent_nonce(action.agent)
            self._policy.note_signed(action.agent, seen, action.calls[-1].nonce)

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

    def _record_of(
        self, draft: Draft, verdict: Verdict, preview_id: str | None, calls: list[SignedCall]
    ) -> Action:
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
            calls=calls,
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
