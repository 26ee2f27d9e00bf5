"""Previews, judges, signs, journals and sends one action. The caller holds the trading lock."""

import asyncio
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from boros_mcp.agent.key import AgentIdentity, AgentKey
from boros_mcp.execution.assessment import Assessment, assess
from boros_mcp.execution.expectation import expected_of, plain_lines
from boros_mcp.execution.figures import Expected
from boros_mcp.execution.legs import Leg
from boros_mcp.execution.plan import markets_of
from boros_mcp.execution.records import Action, Request, SignedCall
from boros_mcp.execution.relay.charges import record
from boros_mcp.execution.relay.gas import GasReserve, refused_for_gas, warn_of_top_up
from boros_mcp.execution.relay.sender import RelaySender
from boros_mcp.execution.signer import require_approved, sign
from boros_mcp.execution.simulator import Simulation, Simulator
from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.execution.steps.step import Step
from boros_mcp.notices import warn
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import to_hex
from boros_mcp.protocol.signing import agent_call_message, next_nonce
from boros_mcp.protocol.units import amount_text
from boros_mcp.risk.checks import Verdict, judge
from boros_mcp.risk.commitments import Spend
from boros_mcp.risk.policy import LimitPolicy, LimitsInForce, ReduceOnly
from boros_mcp.risk.usage import Ledger
from boros_mcp.store.journal import Journal, JournalUnavailable
from boros_mcp.venue.api.budget import RateLimited
from boros_mcp.venue.api.refusals import MIN_ORDER_USD, too_small
from boros_mcp.venue.chain import Head
from boros_mcp.venue.lanes import way_out
from boros_mcp.venue.relay import Relay


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


@dataclass(frozen=True)
class Proposal:
    """An action that has been simulated and judged, and not yet signed."""

    request: Request
    simulation: Simulation
    assessment: Assessment
    verdict: Verdict
    lagging: bool  # The RPC does not show our last call yet.
    rival_closes: list[Action]  # Were one of these to land too, a close could reverse a position.
    hoarders: list[Action]  # Failed actions whose reservations alone put this one beyond a budget.
    verdict_once_fenced: Verdict

    @cached_property
    def data(self) -> Expected:
        return expected_of(self.simulation, self.assessment)

    @property
    def is_way_out(self) -> bool:
        """A close, a liquidity removal, or a cancel that has something to cancel."""
        assessment = self.assessment
        does_something = assessment.exposure.commitments or assessment.cancels
        return self.verdict.reduces_risk and bool(does_something)

    @property
    def may_split(self) -> bool:
        """Whether its calls may land one without another, if nothing else gets it through."""
        relies_on_exit = self.assessment.closes and (self.lagging or self.rival_closes)
        return len(self.simulation.plan.steps) == 1 and not relies_on_exit


class Submitter:
    def __init__(
        self,
        journal: Journal,
        policy: LimitPolicy,
        simulator: Simulator,
        relay: Relay,
        courier: RelaySender,
    ) -> None:
        self._journal = journal
        self._policy = policy
        self._simulator = simulator
        self._relay = relay
        self._courier = courier
        self._gas = GasReserve(journal, simulator, relay)
        self.deliveries: set[asyncio.Task[object]] = set()  # Tasks that are past their commit.

    async def propose(
        self,
        request: Request,
        steps: Sequence[Step],
        identity: AgentIdentity,
        mandate: LimitsInForce,
    ) -> Proposal:
        agent = identity.agent
        landed = self._journal.fact(f"landed:{agent}") or 0
        simulation = await self._simulator.simulate(
            steps, identity.owner, mandate.limits, agent=agent, atomic=request.atomic
        )
        lagging = simulation.head.is_behind or simulation.agent_nonce(agent) < landed
        assessment, plan = assess(simulation), simulation.plan
        pinned = request.model_copy(
            update={
                "steps": [step.to_json() for step in plan.steps],
                "atomic": request.atomic or plan.must_be_atomic,
            }
        )
        if pinned.atomic != request.atomic:
            warn("The entries depend on one another, so they are sent as one atomic batch.")
        halt = self.halt(mandate, simulation.head, agent, simulation.agent_nonce(agent))
        usage = Ledger(self._journal).usage(simulation.head.time)
        verdict = once_fenced = judge(mandate.limits, usage, assessment.exposure, halt)
        unfenced = [a for a in self._journal.in_stage("open") if a.can_still_land]
        failed = [a for a in unfenced if a.status == "failed" and any(a.reserved)]
        if verdict.breaches and failed:
            for action in failed:
                usage = usage._replace(day=usage.day.plus(action.reserved, -1))
            once_fenced = judge(mandate.limits, usage, assessment.exposure, halt)
        hoarders = failed if verdict.refusal and not once_fenced.refusal else []
        rivals = [action for action in unfenced if _shrinks_as_well(action, assessment.closes)]
        return Proposal(
            pinned, simulation, assessment, verdict, lagging, rivals, hoarders, once_fenced
        )

    def halt(self, mandate: LimitsInForce, head: Head, agent: str, nonce: int) -> BorosError | None:
        """Why nothing that adds risk may be signed at present."""
        if problem := mandate.problem or self._policy.foreign_use(agent, nonce):
            return problem
        if head.is_stale:
            return ReduceOnly(
                f"Chain data is stale. {head.clocks}.",
                "Correct this computer's clock, or set ARBITRUM_RPC to a node that is in sync.",
            )
        for action in self._journal.in_stage("open"):
            if action.is_in_doubt:
                return ReduceOnly(
                    f"The outcome of action {action.id} is unknown.",
                    f"Call get_action with actionId {action.id} and waitSeconds 45, which settles "
                    "it. If it stays unknown, revoke_agent ends it for certain.",
                    actionId=action.id,
                )
        return None

    async def submit(
        self, proposal: Proposal, key: AgentKey, preview_id: str | None = None, *, buys_gas: bool
    ) -> Action:
        """With `buys_gas`, an empty gas balance is met with a top-up behind the same calls."""
        simulation, verdict = proposal.simulation, proposal.verdict
        require_approved(simulation.agent_expiry(key.identity.agent), simulation.head.time)
        if refusal := verdict.refusal:
            raise refusal
        # A price from the API must not be able to stop a close, so that is left to the relay.
        legs = proposal.assessment.legs
        if not verdict.reduces_risk and any(leg.is_below(MIN_ORDER_USD) for leg in legs):
            raise too_small()
        await self._pay_the_relay(proposal)
        action = self._signed(proposal, key, preview_id)
        if buys_gas and await self._gas.is_known_empty(action.request.owner):
            await self._add_top_up(action, proposal, key)
            buys_gas = False
        self._commit(action, simulation)
        # Its task goes on to other work, which a cancel or a shutdown must still be able to stop.
        if not action.is_fence:
            self.see_through()
        now, lacks_gas = await self._courier.deliver(action, simulation)
        refused = action.calls[0].error if refused_for_gas(action) else lacks_gas
        if buys_gas and refused and (topped_up := await self._with_top_up(action, proposal, key)):
            # The same signed calls go again, so their nonces let them land once at most.
            now, _ = await self._courier.deliver(topped_up, simulation, refused)
            action = topped_up
        warn_of_top_up(action)
        try:
            self.record(action, now)
        except JournalUnavailable:
            warn("The outcome could not be written to the journal. It is read again later.")
        return action

    async def _pay_the_relay(self, proposal: Proposal) -> None:
        """The budget's reserve is for the ways out, and a cancel of nothing is not one."""
        verdict, steps = proposal.verdict, proposal.simulation.plan.steps
        is_idle = (
            all(isinstance(step, Cancel) for step in steps)
            and not (proposal.assessment.cancels or proposal.lagging)
            and not any(action.can_still_land for action in self._journal.in_stage("open"))
        )
        gets_out = verdict.reduces_risk or bool(verdict.spend.gas)
        try:
            await self._relay.reserve(urgent=gets_out and not is_idle)
        except RateLimited:
            if not is_idle:
                raise
            raise BorosError(
                "ORDER_NOT_FOUND",
                "No order is open there, so nothing was cancelled.",
                hint="See get_orders: an order may have filled, or be under the other marginMode.",
            ) from None

    def see_through(self) -> None:
        """From here the call can land, so its task must run to the end."""
        if task := asyncio.current_task():
            self.deliveries.add(task)
            task.add_done_callback(self.deliveries.discard)

    def record(self, action: Action, now: int) -> None:
        with self._journal.transaction():
            record(self._journal, action, now)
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
            earlier = self._journal.of_preview(action.preview_id) if action.preview_id else None
            if earlier and earlier.id != action.id:
                self._journal.save(earlier.model_copy(update={"preview_id": None}))
            record(self._journal, action, action.at)
            if action.top_up:
                self._gas.note(action)
            seen = simulation.agent_nonce(action.agent)
            self._policy.note_signed(action.agent, seen, action.calls[-1].nonce)

    async def _with_top_up(
        self, refused: Action, proposal: Proposal, key: AgentKey
    ) -> Action | None:
        """The refused action, journalled once more and ready to be sent."""
        action = refused.model_copy(deep=True)
        for call in action.calls:
            call.status, call.error = "unknown", None
        if not await self._add_top_up(action, proposal, key):
            return None
        try:
            await self._relay.reserve(urgent=True)
            self._commit(action, proposal.simulation)
        except BorosError as obstacle:
            warn(f"It could not be sent again with a gas top-up. {obstacle.message}")
            return None
        return action

    async def _add_top_up(self, action: Action, proposal: Proposal, key: AgentKey) -> bool:
        try:
            with way_out():
                payment = await self._gas.payment(
                    action, proposal.simulation, may_split=proposal.may_split
                )
        except BorosError as obstacle:
            warn(f"No gas top-up could be added. {obstacle.message}")
            return False
        if payment is None:
            return False
        call, top_up, atomic = payment
        last = action.calls[-1]
        action.calls += _signed_calls(proposal, key, [(last.step, call)], last.nonce + 1)
        action.top_up, action.reserved = top_up, action.reserved.plus(Spend(gas=top_up.counted))
        action.request = action.request.model_copy(update={"atomic": atomic})
        action.lines.append(
            f"Pay {amount_text(top_up.paid)} {top_up.collateral} to Boros as gas balance"
        )
        return True

    def _signed(self, proposal: Proposal, key: AgentKey, preview_id: str | None) -> Action:
        simulation, assessment, agent = proposal.simulation, proposal.assessment, key.identity.agent
        head, issued = simulation.head, self._policy.last_nonce(agent)
        first = next_nonce(head.time, simulation.agent_nonce(agent), issued)
        return Action(
            id=new_id("a"),
            at=head.time,
            agent=agent,
            request=proposal.request,
            preview_id=preview_id,
            preview=proposal.data,
            verdict=proposal.verdict.judgement,
            lines=plain_lines(assessment),
            markets=markets_of(simulation.plan.steps),
            orders=assessment.exposure.orders,
            calls=_signed_calls(proposal, key, simulation.plan.flat_calls, first),
            left_out=simulation.left_out,
            legs=assessment.legs,
            reserved=proposal.verdict.spend,
            cancels=assessment.cancels,
            signed_at_block=head.number,
            searched_to_block=head.number,
        )


def _signed_calls(
    proposal: Proposal, key: AgentKey, calls: Sequence[tuple[int, Call]], first_nonce: int
) -> list[SignedCall]:
    network = proposal.simulation.snapshot.contracts.network
    messages = [
        agent_call_message(network, call.account, call.data, nonce)
        for nonce, (_, call) in enumerate(calls, first_nonce)
    ]
    signatures = sign(key, proposal.verdict, messages)
    return [
        SignedCall(
            step=step,
            function=call.function.name,
            account=to_hex(call.account),
            calldata=to_hex(call.data),
            connection_id=to_hex(message.values["connectionId"]),
            nonce=message.values["nonce"],
            signature=to_hex(signature),
        )
        for (step, call), message, signature in zip(calls, messages, signatures, strict=True)
    ]


def _shrinks_as_well(action: Action, closes: Sequence[Leg]) -> bool:
    pending = (leg for leg in action.legs if action.calls[leg.call].status != "succeeded")
    sides = {(leg.market_id, leg.cross, leg.side) for leg in pending}
    return any((leg.market_id, leg.cross, leg.side) in sides for leg in closes)
