"""What the engine does about orphans before, during and after one request."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from boros_mcp.agent.profile import Profile
from boros_mcp.execution.calls.submitter import Draft
from boros_mcp.execution.legs import Leg
from boros_mcp.execution.orphan_log import OrphanLog
from boros_mcp.execution.orphans.canceller import Canceller
from boros_mcp.execution.orphans.lookout import Lookout, Sight
from boros_mcp.execution.outcomes import Tidied
from boros_mcp.execution.plan import markets_of
from boros_mcp.execution.position_history import Seen
from boros_mcp.execution.records import Action, Preview, Request, RouteName
from boros_mcp.execution.route import AgentRoute, Proposal
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.execution.stops.plans import CancelRequest
from boros_mcp.execution.stops.route import StopDraft
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import amount_text
from boros_mcp.store.journal import JournalUnavailable
from boros_mcp.venue.best_effort import if_available


class Tidying:
    """Whatever signs is called under the trading lock."""

    def __init__(
        self,
        profile: Profile,
        stops: StopReader,
        routes: Mapping[RouteName, AgentRoute],
        owner: str,
    ) -> None:
        self._profile, self._stops, self._routes, self._owner = profile, stops, routes, owner
        self._known, self._log = stops.log.known, OrphanLog(profile.journal)
        self._lookout = Lookout(profile.venue.chain, profile.journal)
        self._canceller = Canceller(owner, routes, self._known)
        self._looking: asyncio.Task[Sight] | None = None
        self._markets: Collection[int] = ()
        self._has_cleared = False

    @property
    def done(self) -> Tidied:
        return self._canceller.done

    async def learn(self) -> None:
        """Lists the stop orders if they are unknown. Do not hold the trading lock."""
        with suppress(BorosError):
            if self._known.unlisted():
                await self._stops.active(self._owner)

    async def look(self, markets: Collection[int] | None = None) -> Sight:
        """In the markets that this profile may touch."""
        with suppress(JournalUnavailable):
            if (allowed := self._profile.policy.markets()) is not None:
                markets = allowed if markets is None else {*markets} & {*allowed}
            if markets and self._known.unlisted() & {*markets}:
                await if_available(self._stops.active_now(self._owner))
            return await self._lookout.look(self._owner, markets)
        return Sight()

    async def propose(
        self, request: Request, steps: Sequence[Any], *, to_run: bool
    ) -> Proposal[Any]:
        """As the route does, once the orphans in its markets are cancelled."""
        route = self._routes[request.route]
        if isinstance(steps[0], CancelRequest):
            return await route.propose(request, steps, to_run=to_run)
        self._markets = markets_of(steps) if request.route == "relay" else [steps[0].market_id]
        self._looking = looking = asyncio.create_task(self.look(self._markets))
        looking.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            proposal = await route.propose(request, steps, to_run=to_run)
        except BorosError:
            # An orphan may be the reason, as when it takes up the size that can be closed.
            if not (to_run and (sight := await self._sight_if_any())):
                raise
        else:
            draft = proposal.draft if isinstance(proposal.draft, Draft) else None
            is_way_out = draft is None or draft.judged.verdict.reduces_risk
            if draft and is_way_out and not _resting_closes(draft):
                return proposal  # Its orphans are cancelled behind it.
            sight = await (self._sight_if_any() if is_way_out else looking)
            if draft:
                await self._refuse_beside_a_stop(draft, sight)
            if sight and not to_run:
                warn(
                    "Stop orders or resting closes in this market no longer fit the position. "
                    "They are cancelled before this runs."
                )
            if not (sight and to_run):
                return proposal
        await self._clear(sight)
        proposal = await route.propose(request, steps, to_run=True)
        if isinstance(proposal.draft, Draft):
            await self._refuse_beside_a_stop(proposal.draft, sight)
            self._refuse_under_an_orphan(proposal.draft)
        return proposal

    async def deliver(self, proposal: Proposal[Any], preview: Preview | None) -> Action:
        """As the route does. A stop order first takes the place of the position's closes."""
        route, draft = self._routes[proposal.request.route], proposal.draft
        if not (isinstance(draft, StopDraft) and draft.replaces):
            action = await route.deliver(proposal, preview)
            self._note_close(action, draft)
            return action
        # The close is not given up for a stop order that is refused, or cannot be sent.
        if refusal := draft.verdict.refusal:
            raise refusal
        await self._stops.active_now(self._owner, draft.replaces[0].market_id)
        cancelled, is_clear = await self._canceller.make_room(draft.replaces)
        self._has_cleared = True
        try:
            if not is_clear:
                raise BorosError(
                    "CLOSE_BESIDE_STOP",
                    "Its resting close could not be cancelled, and the two together could reverse "
                    f"the position. {self._canceller.obstacle}",
                    hint="Try again, or cancel the close with cancel_orders first.",
                    orderIds=[str(close.order_id) for close in draft.replaces],
                )
            return await route.deliver(proposal, preview)
        finally:
            await self._canceller.replace(cancelled)

    async def markets_to_sweep(self, action: Action) -> Collection[int]:
        """After an action. The look from before it, and its fills, usually show that none is."""
        legs = [leg for leg in action.legs if action.calls[leg.call].status == "succeeded"]
        markets = {leg.market_id for leg in legs if leg.filled.size}
        if self._has_cleared:
            return self._markets
        if not self._looking:
            return markets if markets and await self.look(markets) else ()
        with suppress(BorosError):
            sight = await self._looking
            if not (sight or sight.is_upset_by(self._owner, legs)):
                return ()
        return self._markets

    async def sweep(self, markets: Collection[int] | None) -> None:
        async with self._profile.lock.giving_way():
            await self._clear(await self.look(markets))

    async def is_needed(self) -> bool:
        """For the background. Boros is asked only once the chain shows an orphan."""
        if not (sight := await self.look()).stops:
            return bool(sight)
        with suppress(BorosError):  # It replaces an API key that is gone, which a sweep cannot.
            await self._stops.active(self._owner)
        return bool(await self.look())

    def warn_of_leftovers(self) -> None:
        if self.done.stops_left:
            warn(
                "Stop orders are left with no position, and would act on the next one. "
                f"{self._canceller.obstacle} Cancel them with cancel_stop_orders."
            )
        if self.done.closes_left:
            warn(
                "A resting close is left that would open a position. "
                f"{self._canceller.obstacle} Cancel it with cancel_orders."
            )

    async def _sight_if_any(self) -> Sight:
        with suppress(BorosError):
            return await self._looking if self._looking else Sight()
        return Sight()

    async def _clear(self, sight: Sight) -> None:
        """Closes come first: one can open a position, which a stop order cannot."""
        self._has_cleared = True
        await self._canceller.cancel_closes(sight.closes)
        await self._canceller.cancel_stops(sight.stops)
        if (
            not sight.beside_stops
            or await if_available(self._stops.active_now(self._owner)) is None
        ):
            return
        guarded = {(stop.acc, stop.market_id) for stop in self._known.listed(self._owner)}
        closes = [c for c in sight.beside_stops if (c.acc, c.market_id) in guarded]
        await self._canceller.replace((await self._canceller.make_room(closes))[0])

    def _note_close(self, action: Action, draft: object) -> None:
        if isinstance(draft, Draft):
            simulation = draft.judged.simulation
            for leg in _resting_closes(draft):
                position = simulation.snapshot.account(leg.acc(self._owner)).position(leg.market_id)
                with suppress(JournalUnavailable):
                    self._log.note({action.id: Seen.of(position, simulation.head.number)})

    async def _refuse_beside_a_stop(self, draft: Draft, sight: Sight) -> None:
        def is_guarded(leg: Leg) -> bool:
            return leg.market_id in self._known.unlisted() or any(
                (stop.acc, stop.market_id) == (leg.acc(self._owner), leg.market_id)
                for stop in self._known.listed(self._owner)
                if stop.order_id not in orphans
            )

        orphans = {stop.order_id for stop in sight.stops}
        for leg in filter(is_guarded, _resting_closes(draft)):
            await if_available(self._stops.active_now(self._owner, leg.market_id))
            if not is_guarded(leg):
                continue
            rate, size = amount_text(leg.furthest_rate), amount_text(leg.size)
            margin = "cross" if leg.cross else "isolated"
            raise BorosError(
                "CLOSE_BESIDE_STOP",
                "This position has a stop order. If that fired, a resting close would stay and "
                "open the opposite position. Nothing was signed.",
                hint="Close at market, which needs no resting order."
                if (leg.furthest_rate - leg.mark) * leg.side.sign >= 0
                else "Call place_stop_order with the arguments under takeProfit. To rest a close "
                "instead, first cancel the stop with cancel_stop_orders.",
                takeProfit={"marketId": leg.market_id, "type": "take_profit"}
                | {"stopApr": rate, "size": size, "marginMode": margin},
            )

    def _refuse_under_an_orphan(self, draft: Draft) -> None:
        books = {(leg.acc(self._owner), leg.market_id) for leg in draft.judged.assessment.legs}
        stops = [s.order_id for s in self.done.stops_left if (s.market_acc, s.market_id) in books]
        closes = [str(c.order_id) for c in self.done.closes_left if (c.acc, c.market_id) in books]
        if (stops or closes) and not draft.judged.verdict.reduces_risk:
            tool = "cancel_orders" if closes else "cancel_stop_orders"
            raise BorosError(
                "ORPHAN_LEFT",
                f"{'A resting close' if closes else 'A stop order'} of an earlier position could "
                f"not be cancelled, and would act on this one. {self._canceller.obstacle} "
                "This order was not signed.",
                hint=f"Call {tool} with these orderIds, or try again later. Closes still work.",
                orderIds=closes or stops,
            )


def _resting_closes(draft: Draft) -> list[Leg]:
    return [leg for leg in draft.judged.assessment.legs if leg.closing and leg.tif.rests]
