"""The one lifecycle of every action: preview, judge, journal, deliver, prove and follow up."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, overload

from boros_mcp.agent.key import load_eth_account
from boros_mcp.agent.profile import Profile
from boros_mcp.execution import idempotency
from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.approval import Approval, NeedsApproval
from boros_mcp.execution.calls.deliveries import Deliveries
from boros_mcp.execution.calls.route import CallRoute
from boros_mcp.execution.calls.sender import GIVE_UP_SECONDS
from boros_mcp.execution.calls.submitter import Draft
from boros_mcp.execution.follow_up import FollowUp
from boros_mcp.execution.gas import GasReserve
from boros_mcp.execution.hot_key.submitter import HotKeySubmitter
from boros_mcp.execution.orphans.tidying import Tidying
from boros_mcp.execution.outcomes import ActionSummary, Outcome, Previewed
from boros_mcp.execution.readings import Readings
from boros_mcp.execution.records import (
    PREVIEW_SECONDS,
    Action,
    Preview,
    Request,
    RouteName,
    new_id,
)
from boros_mcp.execution.relay.submitter import RelaySubmitter
from boros_mcp.execution.repeats import Repeats
from boros_mcp.execution.reports import audit_of, outcome_of, summary_of
from boros_mcp.execution.route import AgentRoute, Ask, Proposal, Route, WalletRoute, WalletStep
from boros_mcp.execution.signer import Signer
from boros_mcp.execution.simulator import Simulator
from boros_mcp.execution.steps.step import Step
from boros_mcp.execution.stop_mover import StopMover
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.execution.stops.plans import StopStep
from boros_mcp.execution.stops.route import StopRoute
from boros_mcp.notices import overheard, warn
from boros_mcp.portfolio.rule_log import RuleLog
from boros_mcp.protocol.errors import BorosError
from boros_mcp.store.journal import JournalUnavailable
from boros_mcp.venue.relay import Relay

AgentSteps = Sequence[Step] | Sequence[StopStep]
# For steps that depend on the market or the account, which a retry must not depend on.
Resolve = Callable[[], Awaitable[AgentSteps]]

# These are told by their looks, so that the emergency exit never waits for the journal.
_WALLET_IDS = ("w_", "wp_")


class _Ran(NamedTuple):
    action: Action
    is_duplicate: bool = False
    named_by: str | None = None  # The argument that named it, if it is a duplicate.


class Engine[P, W, S]:
    """The agent's actions run under the trading lock. The wallet's need no lock, key or journal.

    Its type arguments are what the wallet's route shows of a preview, of an outcome and in a list.
    """

    def __init__(
        self,
        profile: Profile,
        simulator: Simulator,
        stops: StopReader,
        wallet: Callable[[], WalletRoute[P, W, S]],
        *,
        may_sign: bool,
    ) -> None:
        self._profile, self._lock, self._log = profile, profile.lock, ActionLog(profile.journal)
        self._stops, self._wallet, self._may_sign = stops, wallet, may_sign
        relay, shield = Relay(profile.venue.api), self._shield_from_cancel
        gas = GasReserve(self._log, simulator, relay)
        self._signer = Signer(profile, simulator, gas)
        relayed = RelaySubmitter(profile, self._signer, simulator, relay, gas, shield)
        sent = HotKeySubmitter(profile, self._signer, simulator, shield)
        self._calls = CallRoute(profile, self._signer, Deliveries(profile.keystore, relayed, sent))
        self._routes: dict[RouteName, AgentRoute] = {
            "relay": self._calls,
            "stops": StopRoute(stops, self._signer, shield),
        }
        self._readings = Readings(profile)
        self._follow_up = FollowUp(self._log, self._lock, self._routes, self._patrol)
        self._mover = StopMover(
            profile, stops, self.execute, partial(self._follow_up.latest, wait=0)
        )
        self._repeats = Repeats(profile.venue.chain, self._log, stops)
        self._deliveries: set[asyncio.Task[object]] = set()  # Tasks that are past their commit.

    def start(self) -> None:
        """For a process that stays: recovers open actions, and loads what an order needs."""
        Step.prepare_parsers()
        if self._profile.keystore.module():
            load_eth_account()
        self._follow_up.start()
        self._readings.start()

    async def close(self) -> None:
        """Lets an order in flight reach its outcome."""
        await asyncio.gather(*self._deliveries, return_exceptions=True)
        await self._follow_up.stop()
        await self._readings.stop()

    @overload
    async def preview(self, steps: AgentSteps | Resolve, ask: Ask) -> Previewed: ...
    @overload
    async def preview(self, steps: Sequence[WalletStep], ask: Ask) -> P: ...
    async def preview(self, steps: Sequence[Any] | Resolve, ask: Ask) -> Previewed | P:
        if not self._may_sign:
            raise BorosError(
                "READ_ONLY", "This server does not trade.", hint="Place the legs elsewhere."
            )
        with overheard() as warnings:
            steps = await _resolved(steps)
            request = await self._request(ask, _route_name(steps), steps)
            route = self._route(request.route)
            if request.route == "wallet":
                proposal = await route.propose(request, steps, to_run=False)
            else:
                await self._preview_client_order_id(request)
                tidying = await self._tidying_for(request)
                proposal = await tidying.propose(request, steps, to_run=False)
            if request.route == "relay":
                idempotency.warn_of_repeat(self._log, proposal.request, proposal.at)
            shown = route.previewed(proposal, self._keep(proposal))
        return replace(shown, warnings=tuple(warnings)) if isinstance(shown, Previewed) else shown

    @overload
    async def execute(self, steps: AgentSteps | Resolve, ask: Ask) -> Outcome: ...
    @overload
    async def execute(self, steps: Sequence[WalletStep], ask: Ask) -> W: ...
    async def execute(self, steps: Sequence[Any] | Resolve, ask: Ask) -> Outcome | W:
        if not callable(steps) and _route_name(steps) == "wallet":
            return await self._ask_wallet(await self._request(ask, "wallet", steps), steps)
        request = await self._request(ask, "relay", () if callable(steps) else steps)
        # Whether this is a retry is decided under the lock, so until then it stays unresolved.
        if not (callable(steps) and idempotency.was_relayed(self._log, request)):
            steps = await _resolved(steps)
            request = request.model_copy(update={"route": _route_name(steps)})
        return await self._run(request, steps)

    async def confirm(self, preview_id: str, approval: Approval | None = None) -> Outcome | W:
        """Raises NeedsApproval beyond the limits, unless `approval` covers every breach."""
        if preview_id.startswith(_WALLET_IDS):
            return await self._confirm_with_wallet(preview_id)
        preview = self._log.preview(preview_id)
        if preview is None and (earlier := self._log.of_preview(preview_id)):
            earlier = await self._follow_up.latest(earlier, 0)
            return await self._outcome(_Ran(earlier, True, "previewId"))
        if preview is None or preview.request.owner != self._profile.keystore.owner():
            raise _not_found()
        owner, rule_id = preview.request.owner, preview.request.rule
        if rule_id and not RuleLog(self._profile.journal).get(owner, rule_id):
            message = "The rule that goes with this order has been ended. Nothing was signed."
            raise _no_preview("PREVIEW_NOT_FOUND", message)
        steps = self._routes[preview.request.route].steps_of(preview.request)
        return await self._run(preview.request, steps, preview, approval)

    def is_way_out(self, preview_id: str) -> bool:
        """Whether confirming the preview ends or protects a position."""
        preview = None if preview_id.startswith(_WALLET_IDS) else self._log.preview(preview_id)
        return bool(preview and preview.request.way_out)

    async def action(self, action_id: str, wait: float = 0) -> Outcome | W | None:
        """Finds out what became of an action, waiting that many seconds while it is undecided."""
        if action_id.startswith(_WALLET_IDS):
            return await self._wallet().prove(action_id, wait)
        if (action := self._log.action(action_id)) is None:
            return None
        latest = await self._follow_up.latest(action, wait)
        # A trade whose outcome comes to light only now is followed by all that follows any trade.
        outcome = await self._outcome(_Ran(latest)) if action.is_in_doubt else outcome_of(latest)
        return replace(outcome, audit=audit_of(latest))

    def recent(self, limit: int) -> list[ActionSummary | S]:
        """The newest first."""
        rows: list[Any] = [*self._wallet().recent(limit)]
        try:
            rows += map(summary_of, self._log.recent(limit))
        except JournalUnavailable as error:
            warn(f"Only wallet actions are listed. {error.message}")
        return sorted(rows, key=lambda row: row.at, reverse=True)[:limit]

    async def probe(self) -> Outcome:
        """Sends a fence for its own sake, to see that the relay lands our calls."""
        return outcome_of(await self._in_turn(self._calls.probe, urgent=False))

    async def move_stops(self) -> bool:
        """Finishes a renewal's work on the stop orders, and tells whether nothing is left of it."""
        with overheard():
            return not self._may_sign or await self._mover.run()

    async def fence(self, action: Action) -> None:
        """Tries to end, for good, an action that has failed and could still land."""
        await self._in_turn(partial(self._calls.fence, action.id), urgent=action.request.way_out)

    def _route(self, name: RouteName) -> Route[Previewed | P, object]:
        return self._wallet() if name == "wallet" else self._routes[name]

    async def _request(self, ask: Ask, route: RouteName, steps: Sequence[Any]) -> Request:
        owner = None if route == "wallet" else self._profile.keystore.owner()
        return Request(
            owner=owner or "",
            tool=ask.tool,
            arguments=dict(ask.arguments),
            by=ask.by,
            rule=ask.rule,
            way_out=ask.way_out,
            route=route,
            atomic=ask.atomic,
            fingerprint=owner and await idempotency.identify(self._log, owner, ask, steps),
            client_order_id=ask.client_order_id,
        )

    async def _preview_client_order_id(self, request: Request) -> None:
        if earlier := idempotency.by_client_order_id(self._log, request):
            await self._repeats.checked(earlier, outcome_of(earlier), "clientOrderId")
            warn(f"This clientOrderId ran as action {earlier.id}. Confirming shows that outcome.")

    def _tidying(self, owner: str) -> Tidying:
        return Tidying(self._profile, self._stops, self._routes, owner)

    async def _tidying_for(self, request: Request) -> Tidying:
        tidying = self._tidying(request.owner)
        if not request.way_out:
            await tidying.learn()
        return tidying

    async def _patrol(self) -> bool:
        return all([await self.move_stops(), await self._cancel_orphans()])

    async def _cancel_orphans(self) -> bool:
        if not (owner := self._profile.keystore.owner()):
            return True
        await (tidying := self._tidying(owner)).learn()
        if not await tidying.is_needed():
            return not self._stops.log.known.unlisted()
        await self._in_turn(partial(tidying.sweep, None), urgent=False)
        return not await tidying.look()

    def _keep(self, proposal: Proposal[Any]) -> Preview:
        name, draft = proposal.request.route, proposal.draft
        preview = Preview(
            id=new_id(self._route(name).preview_prefix),
            at=proposal.at,
            request=proposal.request,
            lines=list(proposal.lines),
            left_out=draft.left_out if isinstance(draft, Draft) else {},
        )
        (self._wallet().log if name == "wallet" else self._log).add_preview(preview)
        return preview

    async def _confirm_with_wallet(self, preview_id: str) -> W:
        wallet = self._wallet()
        action_id = wallet.log.confirmed_as(preview_id)
        if action_id and (earlier := await wallet.prove(action_id, 0)):
            return earlier
        if action_id or (preview := wallet.log.preview(preview_id)) is None:
            raise _not_found()
        return await self._ask_wallet(preview.request, wallet.steps_of(preview.request), preview)

    async def _ask_wallet(
        self, request: Request, steps: Sequence[WalletStep], preview: Preview | None = None
    ) -> W:
        proposal = await self._wallet().propose(request, steps, to_run=True)
        _refuse_expired(preview, proposal.at)
        return await self._wallet().deliver(proposal, preview)

    async def _run(
        self,
        request: Request,
        steps: AgentSteps | Resolve,
        preview: Preview | None = None,
        approval: Approval | None = None,
    ) -> Outcome:
        route, gave_way = self._routes[request.route], False
        tidying = await self._tidying_for(request)

        async def work() -> _Ran:
            nonlocal gave_way
            ran = await self._run_once(tidying, request, steps, preview, approval)
            gave_way = self._lock.gave_way
            return ran

        with overheard():
            in_turn = partial(self._in_turn, work, urgent=request.way_out)
            ran = await route.attempt(() if callable(steps) else steps, in_turn)
            if gave_way:  # It stopped waiting under the lock, so it waits for its outcome here.
                ran = ran._replace(action=await self._follow_up.latest(ran.action, GIVE_UP_SECONDS))
            return await self._outcome(ran, tidying)

    async def _run_once(
        self,
        tidying: Tidying,
        request: Request,
        steps: AgentSteps | Resolve,
        preview: Preview | None,
        approval: Approval | None,
    ) -> _Ran:
        if request.owner != (await self._signer.unlock()).owner:
            message = "Another account was connected meanwhile. Nothing was signed."
            raise BorosError("BUSY", message, hint="See agent_status, then try again.")
        await (route := self._routes[request.route]).settle()
        if preview and (earlier := self._log.of_preview(preview.id)):
            return _Ran(earlier, True, "previewId")
        if earlier := idempotency.by_client_order_id(self._log, request):
            return _Ran(earlier, True, "clientOrderId")
        try:
            proposal = await tidying.propose(request, await _resolved(steps), to_run=True)
        except BorosError:
            # A retried close finds no position, because the first one worked.
            if earlier := await route.repeated(request, preview, None):
                return _Ran(earlier, True)
            raise
        # A fence may only now have brought out the action that this one repeats.
        if earlier := await route.repeated(proposal.request, preview, proposal):
            return _Ran(earlier, True)
        # The owner's link has ten minutes of its own.
        _refuse_expired(preview, proposal.at - (PREVIEW_SECONDS if approval else 0))
        await self._hold_to_limits(proposal, preview, approval)
        return _Ran(await tidying.deliver(proposal, preview))

    async def _hold_to_limits(
        self, proposal: Proposal[Any], preview: Preview | None, approval: Approval | None
    ) -> None:
        """What is beyond the limits waits for the owner. The signer refuses it otherwise."""
        if not isinstance(draft := proposal.draft, Draft):
            return
        verdict = draft.judged.verdict
        if verdict.halt or not (refusal := verdict.refusal):
            return
        if preview is None:
            refusal.details["previewId"] = self._keep(proposal).id
            raise refusal
        if not (approval and await self._signer.approve(draft.judged, preview, approval)):
            raise NeedsApproval(self._profile.venue.network, preview, verdict, draft.expected)

    async def _outcome(self, ran: _Ran, tidying: Tidying | None = None) -> Outcome:
        """With all that follows a trade, whoever asked for it or confirmed it."""
        action, outcome = ran.action, outcome_of(ran.action)
        tidying = tidying or self._tidying(action.request.owner)
        with overheard() as warnings:
            if ran.is_duplicate:
                outcome = await self._repeats.checked(action, outcome, ran.named_by)
            if ran.is_duplicate and not action.stop:
                warn(
                    "This repeats an earlier action, so nothing new was signed and that action's "
                    "outcome is shown. To do the same again on purpose, pass a new clientOrderId."
                )
            for warning in outcome.warnings:
                warn(warning)
            try:
                if markets := await tidying.markets_to_sweep(action):
                    await self._in_turn(partial(tidying.sweep, markets), urgent=False)
            except BorosError as error:
                warn(
                    f"Stop orders or resting closes may be left in this market. {error.message} "
                    "See get_orders."
                )
            tidying.warn_of_leftovers()
        tidied, is_duplicate = tidying.done, ran.is_duplicate
        return replace(outcome, duplicate=is_duplicate, tidied=tidied, warnings=(*warnings,))

    async def _in_turn[T](self, work: Callable[[], Awaitable[T]], *, urgent: bool) -> T:
        """Runs under the lock. A cancelled caller stops it only if nothing is committed yet."""

        async def locked() -> T:
            await self._signer.unlock()  # That is slow, so it happens outside the lock.
            await self._lock.take(urgent=urgent)
            try:
                return await work()
            finally:
                self._lock.release()
                self._follow_up.wake()

        task = asyncio.create_task(locked())
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if task not in self._deliveries:
                task.cancel()
            raise

    def _shield_from_cancel(self) -> None:
        """A route calls it once an action is journalled: that can land, so its task must finish."""
        if task := asyncio.current_task():
            self._deliveries.add(task)
            task.add_done_callback(self._deliveries.discard)


async def _resolved(steps: Sequence[Any] | Resolve) -> Sequence[Any]:
    return await steps() if callable(steps) else steps


def _route_name(steps: Sequence[object]) -> RouteName:
    if isinstance(steps[0], WalletStep):
        return "wallet"
    return "stops" if isinstance(steps[0], StopStep) else "relay"


def _refuse_expired(preview: Preview | None, now: int) -> None:
    if preview and now > preview.expires:
        raise _no_preview("PREVIEW_EXPIRED", "The preview has expired. Nothing was signed.")


def _not_found() -> BorosError:
    return _no_preview("PREVIEW_NOT_FOUND", "previewId: there is no such preview.")


def _no_preview(code: str, message: str) -> BorosError:
    return BorosError(code, message, hint="Preview the action again, then confirm the new id.")
