"""The only holder of the agent's key. It makes each message itself, from what it has judged."""

import secrets
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from eth_hash.auto import keccak

from boros_mcp.agent.key import AgentIdentity, AgentKey
from boros_mcp.agent.profile import Profile
from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.approval import Approval, approval_message
from boros_mcp.execution.assessment import Assessment, assess, assess_stop
from boros_mcp.execution.close_bounds import held_to_budget
from boros_mcp.execution.gas import GasReserve, Payment
from boros_mcp.execution.guard_checks import guard_refusal, refuse_barred
from boros_mcp.execution.last_known import LastKnown
from boros_mcp.execution.records import FENCE, Action, Preview, SentTransaction, SignedCall
from boros_mcp.execution.simulator import Simulation, Simulator
from boros_mcp.execution.steps.step import Step
from boros_mcp.notices import warn
from boros_mcp.portfolio.picture import KnownStop, Picture
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import AgentNotSetUp, BorosError
from boros_mcp.protocol.ids import from_hex, pack_account, to_hex
from boros_mcp.protocol.network import Network
from boros_mcp.protocol.reverts import REVOKED_HINT
from boros_mcp.protocol.signing import TypedData, agent_call_message, next_nonce
from boros_mcp.protocol.stops import (
    WHOLE_POSITION,
    StopOrder,
    api_key_message,
    cancel_message,
    place_message,
)
from boros_mcp.protocol.units import time_text
from boros_mcp.risk.checks import Verdict, judge
from boros_mcp.risk.commitments import Spend, Usage
from boros_mcp.risk.limits import Limits
from boros_mcp.risk.markets import Markets, refuse_outside
from boros_mcp.risk.policy import ReduceOnly
from boros_mcp.risk.price_highs import warn_of_rise
from boros_mcp.risk.usage import Budgets
from boros_mcp.risk.waivers import covers
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.chain import Head
from boros_mcp.venue.holdings import Holdings
from boros_mcp.venue.hot_key import TAG_BYTES, Bid, addressed
from boros_mcp.venue.safes import is_authorised_by

DEADLINE_SECONDS = 120
_FREE_STOP = (
    "Once this stop had fired, the orders on its side of the market would open the opposite "
    "position. Cancel them with cancel_orders, and the stop needs no budget."
)


@dataclass(frozen=True, eq=False)
class Judged:
    """A report. What will be signed stays with the signer, so a changed copy is worth nothing."""

    identity: AgentIdentity
    simulation: Simulation
    assessment: Assessment
    verdict: Verdict
    limits: Limits
    usage: Usage

    @property
    def picture(self) -> Picture | None:
        return self.assessment.exposure.before


@dataclass(frozen=True, eq=False)
class JudgedStop:
    verdict: Verdict


class _Signable(NamedTuple):
    key: AgentKey
    steps: tuple[Step, ...]  # As they were asked for.
    calls: tuple[tuple[int, Call], ...]
    verdict: Verdict


class Signer:
    """Sign under the trading lock, and journal the result before anything is sent."""

    def __init__(self, profile: Profile, simulator: Simulator, gas: GasReserve) -> None:
        self._keystore, self._policy = profile.keystore, profile.policy
        self._chain, self._log = profile.venue.chain, ActionLog(profile.journal)
        self._simulator, self._gas, self._directory = simulator, gas, profile.venue.directory
        self._watch = profile.policy.watch
        self._signable = WeakKeyDictionary[Judged, _Signable]()
        self._stops = WeakKeyDictionary[JudgedStop, tuple[KnownStop, Verdict]]()
        self._known, self._holdings = LastKnown(profile.journal), profile.venue.holdings

    def identity(self) -> AgentIdentity:
        if (identity := self._keystore.identity()) is None:
            raise AgentNotSetUp
        return identity

    def markets(self) -> Markets:
        return self._policy.markets()

    async def unlock(self) -> AgentIdentity:
        """Raises the reason where nothing can be signed."""
        return (await self._keystore.key()).identity

    async def judge(self, steps: Sequence[Step], *, atomic: bool, to_sign: bool) -> Judged:
        """Simulates the steps, and holds their calls against the owner's limits."""
        key = await (self._keystore.key() if to_sign else self._keystore.key_if_open())
        identity = key.identity if key else self.identity()
        refuse_barred(identity, map(type, steps))
        in_force = await self._policy.current(identity.owner, key)
        refuse_outside(in_force.limits.markets, (i for step in steps for i in step.touches))
        owner, agent = identity.owner, identity.agent
        may_land = self._known.may_land(owner)
        with self._watch.looking(owner) as logs:
            simulation = await self._simulator.simulate(
                steps,
                owner,
                in_force.limits,
                agent=identity,
                atomic=atomic,
                also=self._known.markets(may_land),
            )
        if hot_key := simulation.hot_key:
            # The RPC may lag. An earlier transaction that has not landed is replaced.
            nonce = max(hot_key.sent, self._log.last_landed(agent))
            rivals = [a.tx.bid for a in may_land if a.tx and a.tx.bid.nonce == nonce]
            simulation = replace(simulation, bid=Bid.of(hot_key, nonce, rivals))
        limits = simulation.snapshot.limits
        self._policy.note_prices()
        held, expiry = simulation.held, simulation.expiry
        picture = None
        if held:
            self._known.note_markets(held)
            picture = self._known.picture(owner, held, may_land, expiry)
        assessment = assess(simulation, picture)
        if held and not assessment.exposure.only_buys_gas:
            usage = await self._watch.usage(owner, limits, held, logs)
        else:  # A way out waits for no search of the logs.
            if held:
                self._watch.note(owner, held)
            usage = Budgets(self._log.journal).usage(simulation.head.time)
        assess_again = partial(assess, picture=picture)
        simulation, assessment = held_to_budget(simulation, assessment, usage, assess_again)
        halt = in_force.problem or self._halt(simulation.head, agent, simulation.nonce)
        halt = halt or (None if picture else _unreadable())
        verdict = judge(limits, usage, assessment.exposure, halt)
        verdict = replace(verdict, halt=verdict.halt or guard_refusal(simulation, assessment))
        if verdict.breaches:
            warn_of_rise(limits)
        judged = Judged(identity, simulation, assessment, verdict, limits, usage)
        if key and to_sign:
            calls = tuple(simulation.plan.flat_calls)
            self._signable[judged] = _Signable(key, tuple(steps), calls, verdict)
        return judged

    async def judge_stop(
        self, held: Holdings, stop: KnownStop, cancelled: Collection[int] = ()
    ) -> JudgedStop:
        """`cancelled` are orders of its market that will be gone before it is placed."""
        refuse_outside(self._policy.markets(), [stop.market_id])
        owner, agent = (identity := self.identity()).owner, identity.agent
        may_land = self._known.may_land(owner)
        if not held.markets.keys() >= set(markets := self._known.markets(may_land)):
            held = await self._holdings.read(owner, market_ids=markets)
        picture = self._known.picture(owner, held, may_land)
        exposure = assess_stop(picture.without_orders(stop.acc, stop.market_id, cancelled), stop)
        verdict = Verdict(Spend(), reduces_risk=True)
        self._watch.note(owner, held)  # From this block on, the logs are searched for its firing.
        if not exposure.reduces_risk:
            await if_available(self._directory.collaterals())
            in_force = await self._policy.current(owner, await self._keystore.key_if_open())
            nonce, _ = await self._chain.read(*self._chain.contracts.agent_reads(owner, agent))
            usage = await self._watch.usage(owner, in_force.limits, held)
            halt = in_force.problem or self._halt(held.head, agent, nonce)
            verdict = replace(judge(in_force.limits, usage, exposure, halt), way_forward=_FREE_STOP)
        self._stops[judged := JudgedStop(verdict)] = stop, verdict
        return judged

    async def approve(self, judged: Judged, preview: Preview, approval: Approval) -> bool:
        """Waives the breaches, if the owner has signed for these very steps with no milder ones."""
        signable, signature = self._signable[judged], approval.signature
        digest = approval_message(self._chain.network, preview, approval.breaches).digest
        is_same = tuple(map(Step.from_json, preview.request.steps)) == signable.steps
        owner = signable.key.identity.owner
        if not (is_same and await is_authorised_by(self._chain, owner, digest, signature)):
            raise BorosError(
                "INVALID_SIGNATURE",
                "The approval is not the owner's signature of this action. Nothing was signed.",
                hint="Call confirm_action for a new link, and sign with the owner's wallet.",
            )
        if is_covered := covers(approval.breaches, signable.verdict.breaches):
            self._signable[judged] = signable._replace(verdict=signable.verdict.with_approval())
        return is_covered

    def require_allowed(self, judged: Judged) -> Verdict:
        """The verdict under which the calls would be signed. Raises the reason if they will not."""
        verdict = self._signable[judged].verdict
        simulation = judged.simulation
        require_approved(simulation.expiry, simulation.head.time)
        if refusal := verdict.refusal:
            raise refusal
        return verdict

    def sign_calls(self, judged: Judged) -> list[SignedCall]:
        verdict = self.require_allowed(judged)
        # The budgets had room for it once. What takes nothing from them may be signed again.
        key, _, calls, _ = (
            self._signable[judged] if verdict.reduces_risk else self._signable.pop(judged)
        )
        agent, simulation = key.identity.agent, judged.simulation
        issued = self._policy.last_nonce(agent)
        first = next_nonce(simulation.head.time, simulation.nonce, issued)
        return [self._signed(key, *each, nonce) for nonce, each in enumerate(calls, first)]

    def sign_transaction(self, judged: Judged) -> tuple[list[SignedCall], SentTransaction]:
        """For a hot key. A fence has no calls, so it gets an empty one to carry its status."""
        self.require_allowed(judged)
        key, _, calls, _ = self._signable.pop(judged)
        head, bid = judged.simulation.head, judged.simulation.bid
        assert bid
        # A stale head must not give a way out a deadline that has passed.
        deadline = max(head.time, head.local_time) + DEADLINE_SECONDS
        tag = secrets.token_bytes(TAG_BYTES)
        target, data = addressed(key.identity, [call for _, call in calls], deadline, tag)
        raw = key.sign_transaction_unchecked(
            {
                "chainId": self._chain.network.chain_id,
                "nonce": bid.nonce,
                "to": from_hex(target),
                "data": data,
                "gas": bid.gas_limit,
                "maxFeePerGas": bid.max_fee,
                "maxPriorityFeePerGas": bid.tip,
            }
        )
        carried = partial(
            SignedCall,
            account=to_hex(pack_account(key.identity.owner)),
            connection_id="",
            nonce=bid.nonce + 1,
            signature="",
        )
        signed = [
            carried(step=step, function=call.function.name, calldata=to_hex(call.data))
            for step, call in calls
        ]
        sent = SentTransaction(
            hash=to_hex(keccak(raw)), raw=to_hex(raw), bid=bid, deadline=deadline
        )
        return signed or [carried(step=0, function=FENCE, calldata="0x")], sent

    async def sign_top_up(
        self, judged: Judged, action: Action, *, may_split: bool, must_pay: bool
    ) -> tuple[SignedCall, Payment] | None:
        """The payment behind a way out, which its own daily allowance bounds."""
        signable = self._signable.get(judged)
        if not (signable and signable.verdict.reduces_risk):
            return None
        payment = await self._gas.payment(
            action, judged.simulation, may_split=may_split, must_pay=must_pay
        )
        if not payment:
            return None
        last = action.calls[-1]
        return self._signed(signable.key, last.step, payment.call, last.nonce + 1), payment

    async def sign_stop(self, judged: JudgedStop, order: StopOrder) -> str:
        key, (stop, verdict) = await self._keystore.key(), self._stops.pop(judged)
        if refusal := verdict.refusal:
            raise refusal
        terms = (stop.acc.is_cross, stop.market_id, stop.side, stop.size or WHOLE_POSITION)
        is_judged = (order.cross, order.market_id, order.side, order.size) == terms
        is_own = order.account == pack_account(key.identity.owner)
        if not (is_judged and is_own and order.reduce_only):
            raise BorosError(
                "API_MISMATCH",
                "The stop order could do more than reduce a position. Nothing was signed.",
                hint="Try again later. Until then, watch the position with assess_risk.",
            )
        return to_hex(key.sign_unchecked(place_message(self._chain.network, order.hash)))

    async def sign_stop_cancel(self, order_ids: Sequence[str]) -> str:
        message = cancel_message(self._chain.network, list(map(from_hex, order_ids)))
        return to_hex((await self._keystore.key()).sign_unchecked(message))

    def _signed(self, key: AgentKey, step: int, call: Call, nonce: int) -> SignedCall:
        message = agent_call_message(self._chain.network, call.account, call.data, nonce)
        return SignedCall(
            step=step,
            function=call.function.name,
            account=to_hex(call.account),
            calldata=to_hex(call.data),
            connection_id=to_hex(message.values["connectionId"]),
            nonce=nonce,
            signature=to_hex(key.sign_unchecked(message)),
        )

    def _halt(self, head: Head, agent: str, nonce: int) -> BorosError | None:
        """Why nothing that adds risk may be signed at present."""
        if problem := self._policy.foreign_use(agent, nonce):
            return problem
        if head.is_stale:
            return ReduceOnly(
                f"Chain data is stale. {head.clocks}.",
                "Correct this computer's clock, or set ARBITRUM_RPC to a node that is in sync.",
            )
        for action in self._log.in_doubt():
            return ReduceOnly(
                f"The outcome of action {action.id} is unknown.",
                f"Call get_action with actionId {action.id} and waitSeconds 45, which settles "
                "it. If it stays unknown, revoke_agent ends it for certain.",
                actionId=action.id,
            )
        return None


def _unreadable() -> BorosError:
    return ReduceOnly(
        "The whole account could not be read, so its worst case is unknown.",
        "Try again, or set ARBITRUM_RPC to another node. get_positions shows the cause.",
    )


def sign_key_action(
    key: AgentKey, network: Network, action: str, key_id: str
) -> tuple[TypedData, bytes]:
    """The one signature that is made outside `Signer`: an API key cannot trade.

    Boros takes it for five minutes.
    """
    now, nonce = time.time_ns() // 10**6, secrets.token_bytes(32)
    message = api_key_message(network, key.identity.owner, action, key_id, now, nonce)
    return message, key.sign_unchecked(message)


def require_approved(expiry: int, chain_time: int) -> None:
    """`expiry` is the Router's for this agent, which is 0 once it is revoked."""
    if expiry > chain_time:
        return
    raise BorosError(
        "AGENT_EXPIRED",
        f"The agent expired at {time_text(expiry)}. Nothing was signed. Expiry does not end its "
        "stop orders at Boros; only revocation does. A guarded account's can no longer fire."
        if expiry
        else "The agent has been revoked, or was never approved. Nothing was signed.",
        hint="Call setup_agent to approve a new one. To get out without one, use emergency_exit."
        if expiry
        else REVOKED_HINT,
    )


def warn_if_lapsed(expiry: int, chain_time: int) -> None:
    try:
        require_approved(expiry, chain_time)
    except BorosError as lapsed:
        warn(f"{lapsed.message} {lapsed.hint}")
