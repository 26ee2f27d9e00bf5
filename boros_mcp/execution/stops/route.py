"""Previews stop orders and their cancellations, and runs each once, under the trading lock."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

from boros_mcp.agent.key import AgentIdentity, AgentKey
from boros_mcp.agent.keystore import Keystore
from boros_mcp.execution import idempotency
from boros_mcp.execution.engine import PREVIEW_SECONDS, Engine, T, no_preview
from boros_mcp.execution.figures import Expected, StopsNotLive, StopTerms
from boros_mcp.execution.outcomes import ActionSummary, Outcome, Previewed
from boros_mcp.execution.records import Json, Preview, Request
from boros_mcp.execution.relay.route import new_id
from boros_mcp.execution.signer import require_approved
from boros_mcp.execution.stops import plans, reports
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.execution.stops.log import StopAction
from boros_mcp.execution.stops.plans import AnyRequest, CancelRequest, StopPlan
from boros_mcp.execution.stops.reports import outcome_of
from boros_mcp.execution.stops.sender import StopCourier
from boros_mcp.notices import asked, warn
from boros_mcp.protocol.errors import AgentNotSetUp, BorosError
from boros_mcp.protocol.ids import MAIN_ACCOUNT, to_hex
from boros_mcp.protocol.stops import place_message
from boros_mcp.protocol.units import amount_text, time_text, to_wad
from boros_mcp.risk.checks import Verdict
from boros_mcp.risk.commitments import Commitment, Exposure
from boros_mcp.risk.policy import LimitPolicy
from boros_mcp.store.journal import Journal
from boros_mcp.venue.api import indexer
from boros_mcp.venue.api.stops import Stop, StopService, placement
from boros_mcp.venue.lanes import Lane, in_lane


class _Draft(NamedTuple):
    """A request that has been checked against the chain and Boros's list."""

    request: AnyRequest
    data: StopTerms | StopsNotLive | None
    now: int
    agent_expiry: int
    plan: StopPlan | None = None
    orders: tuple[Stop, ...] = ()


class StopDesk:
    def __init__(
        self,
        reader: StopReader,
        keystore: Keystore,
        journal: Journal,
        policy: LimitPolicy,
        trading: Engine,
    ) -> None:
        self._reader, self._keys = reader, reader.keys
        self._api, self._chain, self._holdings = reader.api, reader.chain, reader.holdings
        self._keystore, self._journal, self._log = keystore, journal, reader.log
        self._trading = trading
        self._courier = StopCourier(reader, journal, policy, trading)

    async def preview(self, request: AnyRequest) -> Previewed:
        if (identity := self._keystore.identity()) is None:
            raise AgentNotSetUp
        draft = await self._keys.working(identity.owner, lambda: self._draft(request, identity))
        try:
            require_approved(draft.agent_expiry, draft.now)
        except BorosError as lapsed:
            warn(f"{lapsed.message} {lapsed.hint}")
        stored = _stored(identity.owner, draft.request)
        preview = Preview(
            id=new_id("sp"), at=draft.now, request=stored, lines=[draft.request.in_words]
        )
        self._journal.add_preview(preview)
        return Previewed(
            preview.id,
            preview.at + PREVIEW_SECONDS,
            Expected(details=draft.data),
            orders=draft.orders,
        )

    def previewed(self, preview_id: str) -> tuple[AnyRequest, Preview]:
        preview = self._journal.preview(preview_id)
        if preview is None or preview.request.owner != self._keystore.owner():
            raise no_preview("PREVIEW_NOT_FOUND", "previewId: there is no such preview.")
        return plans.stored_request(preview.request), preview

    async def execute(self, request: AnyRequest, preview: Preview | None = None) -> Outcome:
        """The wait for an API key is outside the lock, and all is checked again after it."""

        async def work(key: AgentKey) -> Outcome:
            if preview and (earlier := self._log.of_preview(preview.id)):
                return replace(outcome_of(earlier), duplicate=True)
            draft = await self._draft(request, key.identity)
            require_approved(draft.agent_expiry, draft.now)
            if preview and draft.now > preview.at + PREVIEW_SECONDS:
                raise no_preview("PREVIEW_EXPIRED", "The preview has expired. Nothing was signed.")
            service = await self._keys.service(key.identity.owner)
            if draft.plan:
                return await self._place(key, service, draft, draft.plan, preview)
            return await self._cancel(key, service, draft, preview)

        return await self._with_key(work)

    async def action(self, action_id: str) -> Outcome | None:
        async def look_again(key: AgentKey) -> None:
            if (action := self._log.action(action_id)) and action.status == "unknown":
                await self._courier.read_back(
                    key, await self._keys.service(key.identity.owner), action
                )

        if (action := self._log.action(action_id)) and action.status == "unknown":
            with suppress(BorosError):
                await self._with_key(look_again)
            action = self._log.action(action_id)
        return replace(outcome_of(action), audit=reports.audit_of(action)) if action else None

    def recent(self, limit: int) -> list[ActionSummary]:
        return [reports.summary_of(action) for action in self._log.recent(limit)]

    async def _with_key(self, work: Callable[[AgentKey], Awaitable[T]]) -> T:
        if (owner := self._keystore.owner()) is None:
            raise AgentNotSetUp
        return await self._keys.working(owner, lambda: self._trading.exclusively(work))

    async def _draft(self, request: AnyRequest, identity: AgentIdentity) -> _Draft:
        owner = identity.owner
        expiry = self._chain.contracts.agent_expiry(owner, identity.agent)
        agent = self._chain.snapshot(extra=[expiry])
        if isinstance(request, CancelRequest):
            # Looking again for what was not there must not use up the budget's reserve.
            is_idle = self._log.lately_found_nothing(request.market_id, request.order_ids)
            with in_lane(Lane.ORDINARY) if is_idle else nullcontext():
                state, live = await asyncio.gather(
                    agent, self._reader.active_now(owner, request.market_id)
                )
            try:
                return _cancellation(request, live, state.head.time, state.extra[0])
            except BorosError:
                self._log.note_empty_cancel(request.market_id, [stop.order_id for stop in live])
                raise
        state, held, entries, _ = await asyncio.gather(
            agent,
            self._holdings.read(owner, market_ids=[request.market_id]),
            self._entries(owner),
            self._check_gas(owner),
        )
        account, market = plans.find_position(request, held)
        entry = entries.get(
            (account.acc, market.market_id, account.position(market.market_id).size)
        )
        plan = plans.plan_stop(request, account, market, entry)
        data = reports.terms_of(plan, held)
        return _Draft(plan.request, data, held.head.time, state.extra[0], plan)

    async def _check_gas(self, owner: str) -> None:
        with suppress(BorosError):
            if await indexer.gas_balance(self._api, owner) < indexer.LOW_GAS_USD:
                warn("The gas balance is low, and a stop order needs it to fire. See pay_gas.")

    async def _entries(self, owner: str) -> dict[tuple[bytes, int, int], int]:
        """Entry rates by account, market and size, so that a lagging indexer's match nothing."""
        with suppress(BorosError):
            rows = (await indexer.active_positions(self._api, owner, MAIN_ACCOUNT)).results
            return {(r.market_acc, r.market_id, r.signed_size): to_wad(r.fixed_apr) for r in rows}
        return {}

    async def _place(
        self,
        key: AgentKey,
        service: StopService,
        draft: _Draft,
        plan: StopPlan,
        preview: Preview | None,
    ) -> Outcome:
        stored = _stored(key.identity.owner, draft.request, preview)
        earlier = self._log.with_fingerprint(stored.fingerprint or "")
        if earlier and earlier.agent == key.identity.agent and earlier.status != "failed":
            found = await service.find(earlier.order_ids[0])
            if found is None and earlier.status == "unknown":
                # The same bytes name the same order, so they cannot make a second one.
                return outcome_of(await self._courier.deliver(key, service, earlier, resent=True))
            if found and found.status.is_active:
                warn("This stop order is in place already, so nothing new was signed.")
                await self._courier.read_back(key, service, earlier)
                return replace(outcome_of(earlier), duplicate=True)

        market, cross = plan.market, plan.account.acc.is_cross
        prepared = await service.prepare(
            market.market_id,
            plan.side,
            plan.kind,
            amount_text(plan.trigger),
            plan.size or 0,
            cross=cross,
        )
        order = prepared.order
        plans.check_proposal(plan, order, draft.now)
        closes = Commitment(
            market.token_id,
            notional=abs(plan.closed_size),
            is_order=True,
            reduces_risk=order.reduce_only,
        )
        message = place_message(self._chain.network, order.hash)
        verdict, (signature,) = await self._courier.sign(
            key, Exposure([closes]), [message], draft.now
        )
        body = placement(prepared, plan.kind, key.identity.agent, signature, whole=not plan.size)
        action = _action(key, draft, stored, preview, verdict, [to_hex(order.hash)], [body])
        action.preview = draft.data and draft.data.model_copy(
            update={"expires_at": min(order.expiry, market.maturity)}
        )
        if order.expiry < market.maturity:
            warn(f"Boros ends this stop order at {time_text(order.expiry)}, before maturity.")
        action.tick_step = market.tick_step
        with self._journal.transaction(durable=True):
            self._log.save(action)
            self._log.note_markets({market.market_id}, among=set())
        return outcome_of(await self._courier.deliver(key, service, action))

    async def _cancel(
        self, key: AgentKey, service: StopService, draft: _Draft, preview: Preview | None
    ) -> Outcome:
        ids = [stop.order_id for stop in draft.orders]
        verdict, bodies = await self._courier.cancellations(key, ids, draft.now)
        stored = _stored(key.identity.owner, draft.request, preview)
        action = _action(key, draft, stored, preview, verdict, ids, bodies)
        self._log.save(action)
        return outcome_of(await self._courier.deliver(key, service, action))


def _cancellation(request: CancelRequest, live: list[Stop], now: int, expiry: int) -> _Draft:
    chosen = [stop for stop in live if not request.order_ids or stop.order_id in request.order_ids]
    ids = tuple(stop.order_id for stop in chosen)
    if not ids:
        raise BorosError(
            "ORDER_NOT_FOUND",
            "No such stop order is live, so nothing was cancelled. One may have fired already.",
            hint="See get_orders with orderType [2, 3] and isActive null.",
        )
    others = [id_ for id_ in request.order_ids if id_ not in ids]
    data = StopsNotLive(not_live=others) if others else None
    return _Draft(CancelRequest(order_ids=ids), data, now, expiry, orders=tuple(chosen))


def _stored(owner: str, request: AnyRequest, preview: Preview | None = None) -> Request:
    if preview:
        return preview.request
    step = {"kind": type(request).__name__, "request": request.model_dump(mode="json")}
    return Request(
        owner=owner,
        tool=asked().tool,
        arguments=asked().arguments,
        steps=[step],
        fingerprint=idempotency.fingerprint(owner, step),
    )


def _action(
    key: AgentKey,
    draft: _Draft,
    stored: Request,
    preview: Preview | None,
    verdict: Verdict,
    order_ids: list[str],
    bodies: list[Json],
) -> StopAction:
    return StopAction(
        id=new_id("s"),
        at=draft.now,
        agent=key.identity.agent,
        request=stored,
        preview_id=preview and preview.id,
        line=draft.request.in_words,
        preview=draft.data,
        verdict=verdict.judgement,
        order_ids=order_ids,
        bodies=bodies,
    )
