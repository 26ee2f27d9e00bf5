"""Signs and sends stop orders and their cancellations, and finds out what became of them."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from boros_mcp.agent.key import AgentKey
from boros_mcp.execution.engine import Engine
from boros_mcp.execution.figures import StopListed, StopsCancelled
from boros_mcp.execution.records import Json
from boros_mcp.execution.signer import sign
from boros_mcp.execution.stops import plans
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.execution.stops.log import StopAction
from boros_mcp.execution.stops.plans import StopRequest
from boros_mcp.execution.stops.reports import UNPROTECTED
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import RETRYABLE, BorosError
from boros_mcp.protocol.ids import from_hex, to_hex
from boros_mcp.protocol.order_codes import OrderStatus
from boros_mcp.protocol.signing import TypedData
from boros_mcp.protocol.stops import MOST_CANCELS, cancel_message
from boros_mcp.protocol.units import to_wad
from boros_mcp.risk.checks import Verdict, judge
from boros_mcp.risk.commitments import Exposure
from boros_mcp.risk.policy import LimitPolicy
from boros_mcp.risk.usage import Ledger
from boros_mcp.store.journal import Journal, JournalUnavailable
from boros_mcp.venue.api.client import ApiUnavailable
from boros_mcp.venue.api.stops import ApiKeyRejected, Stop, StopService, cancellation

_READ_BACK_PAUSES = (0, 0.3, 1.0)


class StopCourier:
    """The caller holds the trading lock."""

    def __init__(
        self, reader: StopReader, journal: Journal, policy: LimitPolicy, trading: Engine
    ) -> None:
        self._reader, self._log, self._journal = reader, reader.log, journal
        self._policy, self._trading = policy, trading

    async def cancellations(
        self, key: AgentKey, ids: Sequence[str], now: int
    ) -> tuple[Verdict, list[Json]]:
        chunks = [ids[start : start + MOST_CANCELS] for start in range(0, len(ids), MOST_CANCELS)]
        messages = [
            cancel_message(self._reader.chain.network, list(map(from_hex, c))) for c in chunks
        ]
        verdict, signatures = await self.sign(key, Exposure(), messages, now)
        pairs = zip(chunks, signatures, strict=True)
        return verdict, [cancellation(key.identity.agent, *pair) for pair in pairs]

    async def sign(
        self, key: AgentKey, exposure: Exposure, messages: Sequence[TypedData], now: int
    ) -> tuple[Verdict, list[str]]:
        mandate = await self._policy.current(key.identity.owner, key)
        verdict = judge(mandate.limits, Ledger(self._journal).usage(now), exposure, mandate.problem)
        return verdict, [to_hex(signature) for signature in sign(key, verdict, messages)]

    async def deliver(
        self, key: AgentKey, service: StopService, action: StopAction, *, resent: bool = False
    ) -> StopAction:
        self._trading.see_through()
        rejection, unanswered = None, []
        for position, body in enumerate(action.bodies):
            try:
                await _send(service, action, body)
            except ApiUnavailable:
                unanswered = action.bodies[position:]
                break
            except BorosError as refusal:
                if isinstance(refusal, ApiKeyRejected) and not (resent or action.acknowledged):
                    # Nothing was taken, so the preview stays good for the try that follows.
                    action.preview_id = None
                    self._conclude(action, refusal)
                    raise
                if not resent:
                    return self._conclude(action, refusal)
                # The first sending may have arrived, and may be why this one is refused.
                rejection = None if refusal.code in RETRYABLE else refusal
        # Boros's list can lag. If it fails, the outcome stays unknown and the lock is freed.
        with suppress(BorosError):
            if await self._is_settled(key, service, action):
                return action
            if unanswered:
                # The same bytes can take effect only once, and their refusal proves nothing.
                with suppress(BorosError):
                    for body in unanswered:
                        await _send(service, action, body)
                await self._is_settled(key, service, action)
            elif rejection:
                self._conclude(action, rejection)
        return action

    async def _is_settled(self, key: AgentKey, service: StopService, action: StopAction) -> bool:
        for pause in _READ_BACK_PAUSES:
            await asyncio.sleep(pause)
            if (await self.read_back(key, service, action)).status != "unknown":
                return True
        return False

    async def read_back(
        self, key: AgentKey, service: StopService, action: StopAction
    ) -> StopAction:
        """Only Boros's own list can show what became of an order that is off the chain."""
        if not action.places:
            live = await self._reader.active_now(key.identity.owner)
            if {stop.order_id for stop in live} & set(action.order_ids):
                return action
            return self._conclude(action)
        if (stop := await service.find(action.order_ids[0])) is None:
            return action
        action.result = StopListed(
            order_id=stop.order_id, stop_apr=to_wad(stop.stop_apr), order_status=stop.status
        )
        request = plans.stored_request(action.request)
        assert isinstance(request, StopRequest)
        if wrong := plans.differences(request, stop, action.tick_step):
            return self._conclude(action, await self._withdraw(key, service, action, stop, wrong))
        return self._conclude(action, None if stop.status.is_active else _ended(stop))

    async def _withdraw(
        self, key: AgentKey, service: StopService, action: StopAction, stop: Stop, wrong: list[str]
    ) -> BorosError:
        found = f"Boros stored it with another {', '.join(wrong)} than was asked for"
        assert isinstance(action.result, StopListed)
        try:
            if stop.status.is_active:
                _, bodies = await self.cancellations(key, action.order_ids, action.at)
                action.bodies += bodies
                self._log.save(action)
                await service.cancel(bodies[0])
                action.result = action.result.model_copy(
                    update={"order_status": OrderStatus.CANCELLED}
                )
        except BorosError:
            return BorosError(
                "API_MISMATCH",
                f"{found}, and it could not be cancelled: it may close the position at any time.",
                hint="Call cancel_stop_orders with data.orderId. revoke_agent ends it for certain.",
            )
        return BorosError(
            "API_MISMATCH",
            f"{found}. It is now {action.result.order_status.word}.",
            hint="See get_positions, and try again later.",
        )

    def _conclude(self, action: StopAction, error: BorosError | None = None) -> StopAction:
        action.status, action.error = ("failed", error.problem) if error else ("succeeded", None)
        if action.error and action.places:
            action.error = replace(action.error, message=f"{UNPROTECTED} {action.error.message}")
        if not action.places:
            unconfirmed = [id_ for id_ in action.order_ids if id_ not in action.acknowledged]
            action.result = StopsCancelled(
                cancelled_order_ids=action.acknowledged,
                cancelled_or_fired_order_ids=() if error else unconfirmed,
            )
        try:
            self._log.save(action)
        except JournalUnavailable:
            warn("The outcome could not be written to the journal. It is read again later.")
        return action


async def _send(service: StopService, action: StopAction, body: Json) -> None:
    await (service.place if action.places else service.cancel)(body)
    action.acknowledged += body.get("orderIds", [])


def _ended(stop: Stop) -> BorosError:
    return BorosError(
        "STOP_NOT_LIVE",
        f"Boros lists it as {stop.status.word} already.",
        hint="See get_positions, since a filled one has reduced the position.",
    )
