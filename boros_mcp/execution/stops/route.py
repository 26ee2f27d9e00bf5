"""The route of stop orders and their cancellations, which Boros or else the runner holds."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import NamedTuple

from boros_mcp.agent.key import AgentIdentity
from boros_mcp.execution.figures import (
    Expected,
    StopListed,
    StopsCancelled,
    StopsNotLive,
    StopTerms,
)
from boros_mcp.execution.held_stops import HeldTerms, new_order_id, rule_id_of, watch_state
from boros_mcp.execution.orphan_log import OrphanLog
from boros_mcp.execution.outcomes import Previewed, RestingClose
from boros_mcp.execution.position_history import Seen
from boros_mcp.execution.records import Action, Asker, Preview, Request, StopDelivery, new_id
from boros_mcp.execution.route import Proposal
from boros_mcp.execution.signer import JudgedStop, Signer, require_approved, warn_if_lapsed
from boros_mcp.execution.stops import plans
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.execution.stops.plans import CancelRequest, StopPlan, StopRequest, StopStep
from boros_mcp.execution.stops.sender import UNPROTECTED, StopSender, cancellations
from boros_mcp.notices import warn
from boros_mcp.portfolio.attention import KEEP_WATCHING, UNWATCHED
from boros_mcp.portfolio.picture import KnownStop
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MarketAcc, to_hex
from boros_mcp.protocol.order_codes import OrderStatus
from boros_mcp.protocol.units import Rate, Size, amount_text, time_text
from boros_mcp.risk.checks import Verdict
from boros_mcp.risk.commitments import Spend
from boros_mcp.risk.markets import Markets, allows, markets_text, refuse_outside
from boros_mcp.risk.usage import Budgets, Charge
from boros_mcp.venue.api import indexer
from boros_mcp.venue.api.stops import Stop, StopService, placement
from boros_mcp.venue.lanes import Lane, in_lane

_SEARCHED_PLACINGS = 100
_MOST_PASSES = 256  # Of the background's, which is about a quarter of an hour.


class StopDraft(NamedTuple):
    """A step that has been checked against the chain and Boros's list."""

    step: StopStep
    details: StopTerms | StopsNotLive | None
    now: int
    agent_expiry: int
    plan: StopPlan | None = None
    orders: tuple[Stop, ...] = ()  # Those that it cancels.
    judged: JudgedStop | None = None  # Of the plan. A cancel only narrows the worst case.
    replaces: tuple[RestingClose, ...] = ()  # They are cancelled before it is delivered.
    seen: Seen | None = None  # The position that it is for.

    @property
    def verdict(self) -> Verdict:
        return self.judged.verdict if self.judged else Verdict(Spend(), reduces_risk=True)


class StopRoute:
    preview_prefix = "sp"

    def __init__(
        self, reader: StopReader, signer: Signer, shield_from_cancel: Callable[[], None]
    ) -> None:
        self._reader, self._keys, self._log = reader, reader.keys, reader.log
        self._venue, self._orphans = reader.venue, OrphanLog(reader.log.actions.journal)
        self._signer, self._shield_from_cancel = signer, shield_from_cancel
        self._passes = Counter[str]()  # By the id of an action that is in doubt.

    def steps_of(self, request: Request) -> list[StopStep]:
        return [plans.step_of(request)]

    async def attempt[T](self, steps: Sequence[StopStep], work: Callable[[], Awaitable[T]]) -> T:
        """The wait for an API key is outside the lock, and all is checked again after it."""
        try:
            if self._reader.are_held:
                return await work()
            return await self._keys.working(self._signer.identity().owner, work)
        except BorosError as error:
            if any(isinstance(step, StopRequest) for step in steps):
                error.message = f"{UNPROTECTED} {error.message}"
            raise

    async def settle(self) -> None:
        """No stop order depends on another."""

    async def propose(
        self, request: Request, steps: Sequence[StopStep], *, to_run: bool
    ) -> Proposal[StopDraft]:
        (step,) = steps
        drafting = partial(self._draft, step, self._signer.identity(), request.by)
        draft = await (drafting() if to_run else self.attempt((), drafting))
        (require_approved if to_run else warn_if_lapsed)(draft.agent_expiry, draft.now)
        pinned = request.model_copy(update={"steps": plans.stored_steps(draft.step)})
        return Proposal(pinned, draft.now, draft, [draft.step.in_words])

    def previewed(self, proposal: Proposal[StopDraft], preview: Preview) -> Previewed:
        expected = Expected(details=proposal.draft.details)
        verdict = proposal.draft.verdict
        shown = None if verdict.reduces_risk else verdict.judgement
        if replaces := proposal.draft.replaces:
            warn(
                "A resting close beside a stop order could reverse the position. Confirming "
                "cancels those under replacesCloses, and places for each a take-profit of the "
                "same rate and size, which has no price bound."
            )
        is_held = self._reader.are_held and proposal.draft.plan
        if is_held and watch_state(self._reader.profile) != "held_by_runner":
            warn(f"{UNWATCHED} {KEEP_WATCHING}")
        orders = proposal.draft.orders
        return Previewed(preview.id, preview.expires, expected, shown, orders, replaces)

    async def repeated(
        self, request: Request, preview: Preview | None, proposal: Proposal[StopDraft] | None
    ) -> Action | None:
        """A stop order answers its request for as long as it is live, or may be."""
        # Two brackets can need the same stop order, each for its own fills.
        if request.by == "rule" or not (proposal and (plan := proposal.draft.plan)):
            return None
        agent = self._signer.identity().agent
        for earlier in self._log.actions.placings(_SEARCHED_PLACINGS):
            is_own = earlier.agent == agent or self._reader.are_held
            if is_own and _is_same(earlier, request, plan):
                return await self._if_live(earlier)
        return None

    async def deliver(self, proposal: Proposal[StopDraft], preview: Preview | None) -> Action:
        draft = proposal.draft
        details, plan, verdict = draft.details, draft.plan, draft.verdict
        if refusal := verdict.refusal:
            raise refusal
        if self._reader.are_held:
            return self._hold(proposal, preview)
        service = await self._keys.service(proposal.request.owner)
        if plan and details and draft.judged:
            stop, expiry = await self._placement(service, plan, draft.judged, draft.now)
            details = details.model_copy(update={"expires_at": expiry})
        else:
            ids = [order.order_id for order in draft.orders]
            stop = StopDelivery(order_ids=ids, bodies=await cancellations(self._signer, ids))
        action = self._action(proposal, preview, stop)
        action.preview = Expected(details=details)
        with self._log.actions.journal.transaction(durable=True):
            self._log.save(action, plan.as_live(stop.order_ids[0]) if plan else None)
            self._charge(action, draft)
        self._shield_from_cancel()
        await StopSender(self._reader, self._signer, service, action).deliver()
        if action.status == "failed":
            Budgets(self._log.actions.journal).charge(action.id, [], action.at)
        return action

    def _hold(self, proposal: Proposal[StopDraft], preview: Preview | None) -> Action:
        """For a guarded account nothing is sent, so one write to the journal is all of it."""
        draft, held, owner = proposal.draft, self._log.held, proposal.request.owner
        ids = [new_order_id()] if draft.plan else [order.order_id for order in draft.orders]
        stop = StopDelivery(order_ids=ids, bodies=[], status="succeeded")
        action = self._action(proposal, preview, stop)
        action.stage = "closed"
        with self._log.actions.journal.transaction(durable=True):
            if (plan := draft.plan) and draft.seen:
                terms, life = plan.as_live(ids[0])._asdict(), range(draft.now, plan.market.maturity)
                summary = f"{draft.step.in_words}. The runner holds it."
                held.add(HeldTerms(**terms), owner, action.agent, draft.seen.block, life, summary)
                stop.position = draft.seen.size
                stop.result = StopListed(
                    order_id=ids[0], stop_apr=plan.trigger, order_status=OrderStatus.PENDING
                )
                if action.request.by == "caller":
                    action.request = action.request.model_copy(update={"rule": rule_id_of(ids[0])})
            else:
                firing = tuple(id_ for id_ in ids if held.is_firing(owner, id_))
                stop.acknowledged = [id_ for id_ in ids if id_ not in firing]
                stop.result = StopsCancelled(
                    cancelled_order_ids=stop.acknowledged, cancelled_or_fired_order_ids=firing
                )
                held.end(owner, ids)
            self._log.save(action)
            self._charge(action, draft)
        return action

    def _charge(self, action: Action, draft: StopDraft) -> None:
        assert action.stop
        if draft.seen:
            self._orphans.note({action.stop.order_ids[0]: draft.seen})
        charges = [Charge(draft.verdict.spend)]
        Budgets(self._log.actions.journal).charge(action.id, charges, action.at)

    def _action(
        self, proposal: Proposal[StopDraft], preview: Preview | None, stop: StopDelivery
    ) -> Action:
        draft = proposal.draft
        return Action(
            id=new_id("s"),
            at=draft.now,
            agent=self._signer.identity().agent,
            request=proposal.request,
            preview_id=preview.id if preview else None,
            preview=Expected(details=draft.details),
            verdict=draft.verdict.judgement,
            lines=list(proposal.lines),
            stop=stop,
        )

    async def prove(self, only: Action | None, *, recheck: bool) -> None:
        for action in [only] if only else filter(self._is_due, self._log.actions.in_doubt("stops")):
            if action.status == "unknown":
                service = await self._keys.service(action.request.owner)
                sender = StopSender(self._reader, self._signer, service, action)
                await sender.read_back()
                if action.is_in_doubt and self._is_awaited_by_a_rule(action):
                    await sender.deliver(resent=True)

    def _is_awaited_by_a_rule(self, action: Action) -> bool:
        """A rule stands still until it knows, and has no caller to try again."""
        assert action.stop
        if action.request.by != "rule" or self._reader.profile.settings.read_only:
            return False
        if not action.stop.places:
            return True
        (order_id,) = action.stop.order_ids
        wanted = {stop.order_id for stop in self._log.known.at_boros(action.request.owner)}
        return order_id in wanted and not self._orphans.has_ended(order_id)

    def _is_due(self, action: Action) -> bool:
        """Each look costs compute units, so while nobody asks the pause doubles, and then ends."""
        self._passes[action.id] += 1
        if self._passes[action.id] >= _MOST_PASSES:
            action.stage = "final"
            self._log.save(action)
        return self._passes[action.id].bit_count() == 1

    async def _if_live(self, earlier: Action) -> Action | None:
        assert earlier.stop
        if self._orphans.has_ended(earlier.stop.order_ids[0]):
            return None
        if self._reader.are_held:
            live = await self._reader.active_now(earlier.request.owner)
            return earlier if earlier.stop.order_ids[0] in {s.order_id for s in live} else None
        service = await self._keys.service(earlier.request.owner)
        sender = StopSender(self._reader, self._signer, service, earlier)
        listed = await service.find(earlier.stop.order_ids[0])
        if listed is None and earlier.status == "unknown":
            # The same bytes name the same order, so they cannot make a second one.
            self._shield_from_cancel()
            await sender.deliver(resent=True)
            return earlier
        if not (listed and listed.status.is_active):
            return None
        warn("This stop order is in place already, so nothing new was signed.")
        await sender.compare(listed)
        return earlier

    async def _draft(self, request: StopStep, identity: AgentIdentity, by: Asker) -> StopDraft:
        owner = identity.owner
        expiry = self._venue.chain.contracts.key_expiry(identity)
        read_agent = partial(self._venue.chain.snapshot, extra=[expiry])
        if isinstance(request, CancelRequest):
            markets = self._signer.markets()
            refuse_outside(markets, filter(None, [request.market_id]))
            # Looking again for what was not there must not use up the budget's reserve.
            is_idle = self._log.lately_found_nothing(request.market_id, request.order_ids)
            with in_lane(Lane.ORDINARY) if is_idle else nullcontext():
                state, live = await asyncio.gather(
                    read_agent(), self._reader.active_now(owner, request.market_id)
                )
            if by == "engine":  # A stop whose own close has just ended the position is no orphan.
                live = [s for s in live if not self._log.held.is_firing(owner, s.order_id)]
            own = _within(markets, request, live)
            try:
                return _cancellation(request, own, state.head.time, state.extra[0])
            except BorosError:
                self._log.note_empty_cancel(request.market_id, [stop.order_id for stop in live])
                raise
        none: dict[tuple[MarketAcc, int, int], Rate] = {}
        # Figures and warnings that nobody will read are not worth compute units.
        is_unread, is_held = by == "rule", self._reader.are_held
        state, held, guard, entries, _ = await asyncio.gather(
            read_agent(),
            self._venue.holdings.read(owner, market_ids=[request.market_id]),
            self._reader.profile.read_guard(),
            asyncio.sleep(0, none) if is_unread else self._entries(owner),
            asyncio.sleep(0) if is_unread or is_held else self._check_gas(owner),
        )
        account, market = plans.find_position(request, held)
        entry = entries.get(
            (account.acc, market.market_id, account.position(market.market_id).size)
        )
        plan = plans.plan_stop(request, account, market, entry)
        plans.require_in_corridor(guard, market.market_id, account.acc, plan.trigger)
        terms = plans.terms_of(plan, held)
        if is_held:
            terms = terms.model_copy(update={"held_by": "runner", "expires_at": market.maturity})
        stop = KnownStop("", account.acc, market.market_id, plan.side, plan.size)
        replaces = tuple(self._orphans.closes_on(account, market.market_id))
        return StopDraft(
            plan.request,
            terms,
            held.head.time,
            state.extra[0],
            plan,
            judged=await self._signer.judge_stop(held, stop, [c.order_id for c in replaces]),
            replaces=replaces,
            seen=Seen.of(account.position(market.market_id), held.head.number),
        )

    async def _check_gas(self, owner: str) -> None:
        with suppress(BorosError):
            if await indexer.gas_balance(self._venue.api, owner) < indexer.LOW_GAS_USD:
                warn("The gas balance is low, and a stop order needs it to fire. See pay_gas.")

    async def _entries(self, owner: str) -> dict[tuple[MarketAcc, int, int], Rate]:
        with suppress(BorosError):
            return await indexer.entry_rates(self._venue.api, owner)
        return {}

    async def _placement(
        self, service: StopService, plan: StopPlan, judged: JudgedStop, now: int
    ) -> tuple[StopDelivery, int]:
        """The signed order, and when it ends."""
        market, cross = plan.market, plan.account.acc.is_cross
        prepared = await service.prepare(
            market.market_id,
            plan.side,
            plan.kind,
            amount_text(plan.trigger),
            plan.size or Size(0),
            cross=cross,
        )
        order = prepared.order
        plans.check_proposal(plan, order, now)
        agent, signature = (
            self._signer.identity().agent,
            await self._signer.sign_stop(judged, order),
        )
        if order.expiry < market.maturity:
            warn(f"Boros ends this stop order at {time_text(order.expiry)}, before maturity.")
        stop = StopDelivery(
            order_ids=[to_hex(order.hash)],
            bodies=[placement(prepared, plan.kind, agent, signature, whole=not plan.size)],
            tick_step=market.tick_step,
            position=plan.account.position(market.market_id).size,
        )
        return stop, min(order.expiry, market.maturity)


def _is_same(earlier: Action, request: Request, plan: StopPlan) -> bool:
    """The same order, or the same request, whose size in dollars or trigger in PnL may have moved.

    A stop order for a position that has since changed sides or size may not do what is asked.
    """
    step, wanted = plans.step_of(earlier.request), plan.request
    if earlier.status == "failed" or not (earlier.stop and isinstance(step, StopRequest)):
        return False
    held = plan.account.position(wanted.market_id).size
    return step == wanted or (
        earlier.request.fingerprint == request.fingerprint
        and (step.side, step.cross) == (wanted.side, wanted.cross)
        and (step.trigger == wanted.trigger or earlier.stop.position == held)
    )


def _within(markets: Markets, request: CancelRequest, live: list[Stop]) -> list[Stop]:
    """Cancelling all means all in the profile's markets."""
    asked = [stop for stop in live if not request.order_ids or stop.order_id in request.order_ids]
    own = [stop for stop in asked if allows(markets, stop.market_id)]
    outside = sorted({stop.market_id for stop in asked if stop not in own})
    if request.order_ids or not own:
        refuse_outside(markets, outside)
    elif outside:
        warn(f"The stop orders in {markets_text(outside)} stay, as this profile may not go there.")
    return own


def _cancellation(request: CancelRequest, chosen: list[Stop], now: int, expiry: int) -> StopDraft:
    ids = tuple(stop.order_id for stop in chosen)
    if not ids:
        raise BorosError(
            "ORDER_NOT_FOUND",
            "No such stop order is live, so nothing was cancelled. One may have fired already.",
            hint="See get_orders with orderType [2, 3] and isActive null.",
        )
    others = tuple(id_ for id_ in request.order_ids if id_ not in ids)
    details = StopsNotLive(not_live=others) if others else None
    return StopDraft(CancelRequest(order_ids=ids), details, now, expiry, orders=tuple(chosen))
