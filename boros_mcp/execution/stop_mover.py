"""Places a renewed agent's stop orders again, under the agent that has replaced it.

A stop order is signed anew only once the chain shows its agent as revoked, so the two can never
both fire. Every step is taken from the journal, so any process can finish what another began.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from boros_mcp.agent import enrolment
from boros_mcp.agent.profile import Profile
from boros_mcp.execution.figures import StopListed
from boros_mcp.execution.known_stops import LiveStop
from boros_mcp.execution.new_agent import once_accepted
from boros_mcp.execution.orphan_log import OrphanLog
from boros_mcp.execution.orphans.lookout import Lookout
from boros_mcp.execution.outcomes import Outcome
from boros_mcp.execution.records import Action
from boros_mcp.execution.route import Ask
from boros_mcp.execution.stops import plans
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.execution.stops.move_log import Move, State
from boros_mcp.execution.stops.plans import CancelRequest, StopRequest, StopStep
from boros_mcp.execution.stops.sender import UNPROTECTED
from boros_mcp.protocol.errors import BorosError, Problem
from boros_mcp.protocol.ids import from_hex
from boros_mcp.protocol.signing import AgentIdentity
from boros_mcp.protocol.units import Size
from boros_mcp.venue.holdings import Holdings
from boros_mcp.venue.lanes import way_out

MOVE_TOOL = "move_stop"
_SEARCHED_PLACINGS = 200
# Trying again cannot mend these. Each try at the last two would cost Boros's compute units.
_FINAL = ("INVALID_PARAMS", "LIMIT_EXCEEDED", "STOP_NOT_LIVE", "API_MISMATCH")


class StopMover:
    def __init__(
        self,
        profile: Profile,
        reader: StopReader,
        execute: Callable[[Sequence[StopStep], Ask], Awaitable[Outcome]],
        prove: Callable[[Action], Awaitable[Action]],
    ) -> None:
        self._profile, self._reader, self._execute, self._prove = profile, reader, execute, prove
        self._log, self._known = reader.log.moves, reader.log.known

    async def run(self) -> bool:
        """Whether none is left that is void and worth another try. Do not hold the trading lock."""
        keystore, stored = self._profile.keystore, self._log.read()
        if not any(move.is_open for move in stored.moves.values()):
            return True
        if any(staged.agent in stored.heirs for staged in keystore.staged()):
            await enrolment.recover(self._profile)
        if not ((identity := keystore.identity()) and self._log.inherited(identity.agent)):
            return True
        with way_out():
            for move in await self._void(identity):
                if problem := await once_accepted(partial(self._move, identity, move)):
                    self._fail(move, problem)
            await self._cancel_replaced()
        return not any(move.state == "due" for move in self._log.inherited(identity.agent))

    async def _void(self, identity: AgentIdentity) -> list[Move]:
        chain, moves = self._profile.venue.chain, self._log.inherited(identity.agent)
        agents = {identity.agent, *(move.agent for move in moves)}
        approved = await enrolment.approvals(chain, identity.owner, agents)
        live = {stop.order_id for stop in self._known.listed(identity.owner)}
        self._log.note_ended({m.stop.order_id for m in moves if m.agent in approved} - live)
        if identity.agent not in approved:
            return []
        void = [move for move in moves if move.agent not in approved]
        for move in void:
            if move.state == "waiting":
                self._note(move, "due", "It is being placed again.")
        return void

    async def _move(self, identity: AgentIdentity, move: Move) -> Problem | None:
        old, venue = move.stop, self._profile.venue
        earlier = self._attempt(identity, old)
        if earlier and earlier.status == "unknown":
            earlier = await self._prove(earlier)
        if earlier and self._is_concluded(move, earlier):
            return None
        held = await venue.holdings.read(identity.owner, market_ids=[old.market_id])
        size = await self._size_to_protect(old, held)
        in_doubt = earlier if earlier and earlier.status == "unknown" else None
        if not size or (not in_doubt and self._is_superseded(identity, old)):
            self._note(move, "needless")
            return None
        step: StopStep = StopRequest(
            market_id=old.market_id,
            kind=old.kind,
            trigger=old.trigger,
            size=old.size and min(old.size, size),
            cross=old.acc.is_cross,
            side=old.side,
        )
        if in_doubt:  # The route then sends the same bytes again.
            step = plans.step_of(in_doubt.request)
        terms = [MOVE_TOOL, old.order_id]
        ask = Ask(MOVE_TOOL, {"replaces": old.order_id}, by="engine", way_out=True, terms=terms)
        outcome = await self._execute([step], ask)
        action = self._reader.log.actions.action(outcome.action_id)
        return None if action and self._is_concluded(move, action) else outcome.error

    def _attempt(self, identity: AgentIdentity, old: LiveStop) -> Action | None:
        placings = self._reader.log.actions.placings(_SEARCHED_PLACINGS)
        own = (a for a in placings if (a.agent, a.request.tool) == (identity.agent, MOVE_TOOL))
        return next((a for a in own if a.request.arguments["replaces"] == old.order_id), None)

    def _is_concluded(self, move: Move, action: Action) -> bool:
        """Once Boros has held a successor, there is never a second one."""
        if not (action.stop and isinstance(listed := action.stop.result, StopListed)):
            return False
        if error := action.stop.error:
            self._fail(move, error)
        else:
            step = plans.step_of(action.request)
            assert isinstance(step, StopRequest)
            move.successor = move.stop._replace(order_id=listed.order_id, size=step.size)
            self._note(move, "moved")
        return True

    async def _size_to_protect(self, old: LiveStop, held: Holdings) -> Size:
        """Nothing if the order has fired, or if its position has ended, even for a moment."""
        chain, journal = self._profile.venue.chain, self._profile.journal
        (fired,) = await chain.read(
            chain.contracts.router("isActionExecuted", from_hex(old.order_id))
        )
        await Lookout(chain, journal).look(old.acc.root, [old.market_id])
        is_over = fired or OrphanLog(journal).has_ended(old.order_id)
        account = held.accounts.get(old.acc)
        if is_over or not (account and held.markets[old.market_id].time_to_maturity):
            return Size(0)
        return account.position(old.market_id).closable(old.side)

    def _is_superseded(self, identity: AgentIdentity, old: LiveStop) -> bool:
        """Told of the gap, the assistant may have placed such an order itself."""
        return any(
            placing.agent == identity.agent and placing.request.by != "engine"
            for stop in self._known.listed(identity.owner)
            if (stop.acc, stop.market_id, stop.kind) == (old.acc, old.market_id, old.kind)
            and (placing := self._reader.log.actions.placing(stop.order_id))
        )

    async def _cancel_replaced(self) -> None:
        """They cannot fire, but Boros would list them. A refused one stays, to show the gap."""
        moves, owner = self._log.read().moves.values(), self._profile.owner()
        done = {move.stop.order_id for move in moves if move.state in ("moved", "needless")}
        if ids := tuple(s.order_id for s in self._known.listed(owner) if s.order_id in done):
            ask = Ask(MOVE_TOOL, {"orderIds": ids}, by="engine", way_out=True, terms=ids)
            with suppress(BorosError):
                await self._execute([CancelRequest(order_ids=ids)], ask)

    def _fail(self, move: Move, problem: Problem) -> None:
        reason = problem.message.removeprefix(f"{UNPROTECTED} ").replace("stopApr:", "Its trigger:")
        self._note(move, "refused" if problem.code in _FINAL else "due", reason)

    def _note(self, move: Move, state: State, reason: str = "") -> None:
        # Another process may have finished it meanwhile, or the assistant cancelled it.
        with self._profile.journal.transaction(durable=True):
            stored = self._log.read().moves.get(move.stop.order_id)
            if stored and (stored.is_open or state == "moved"):
                move.state, move.reason = state, reason
                self._log.note(move)
