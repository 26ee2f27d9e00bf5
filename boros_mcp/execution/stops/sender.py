"""Sends journalled stop orders and their cancellations, and finds out what became of them."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from boros_mcp.execution.figures import StopListed, StopsCancelled
from boros_mcp.execution.records import Action
from boros_mcp.execution.signer import Signer
from boros_mcp.execution.stops import plans
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.execution.stops.plans import StopRequest
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import RETRYABLE, BorosError
from boros_mcp.protocol.order_codes import OrderStatus
from boros_mcp.protocol.stops import MOST_CANCELS
from boros_mcp.protocol.units import to_wad
from boros_mcp.store.journal import JournalUnavailable
from boros_mcp.venue.api.client import ApiUnavailable
from boros_mcp.venue.api.stops import ApiKeyRejected, Cancellation, Placement, Stop, StopService

UNPROTECTED = "The position is not protected by this stop order."
_READ_BACK_PAUSES = (0, 0.3, 1.0)


class StopSender:
    """For one action, which it changes in place. The caller holds the trading lock."""

    def __init__(
        self, reader: StopReader, signer: Signer, service: StopService, action: Action
    ) -> None:
        assert action.stop
        self._reader, self._signer, self._service = reader, signer, service
        self._action, self._stop = action, action.stop

    async def deliver(self, *, resent: bool = False) -> None:
        stop, rejection, unanswered = self._stop, None, []
        for position, body in enumerate(stop.bodies):
            try:
                await self._send(body)
            except ApiUnavailable:
                unanswered = stop.bodies[position:]
                break
            except BorosError as refusal:
                if isinstance(refusal, ApiKeyRejected) and not (resent or stop.acknowledged):
                    # Nothing was taken, so the preview stays good for the try that follows.
                    self._action.preview_id = None
                    self._conclude(refusal)
                    raise
                if not resent:
                    return self._conclude(refusal)
                # The first sending may have arrived, and may be why this one is refused.
                rejection = None if refusal.code in RETRYABLE else refusal
        # Boros's list can lag. If it fails, the outcome stays unknown and the lock is freed.
        with suppress(BorosError):
            if await self._is_settled():
                return None
            if unanswered:
                # The same bytes can take effect only once, and their refusal proves nothing.
                with suppress(BorosError):
                    for body in unanswered:
                        await self._send(body)
                await self._is_settled()
            elif rejection:
                self._conclude(rejection)
        return None

    async def read_back(self) -> None:
        """Only Boros's own list can show what became of an order that is off the chain."""
        if not self._stop.places:
            live = await self._reader.active_now(self._action.request.owner)
            if {stop.order_id for stop in live}.isdisjoint(self._stop.order_ids):
                self._conclude()
        elif listed := await self._service.find(self._stop.order_ids[0]):
            await self.compare(listed)

    async def compare(self, listed: Stop) -> None:
        """Concludes a placement from the order that Boros holds."""
        self._stop.result = held = StopListed(
            order_id=listed.order_id, stop_apr=to_wad(listed.stop_apr), order_status=listed.status
        )
        request = plans.step_of(self._action.request)
        assert isinstance(request, StopRequest)
        if wrong := plans.differences(request, listed, self._stop.tick_step):
            self._conclude(await self._withdraw(held, wrong))
        else:
            self._conclude(None if listed.status.is_active else _ended(listed))

    async def _send(self, body: Placement | Cancellation) -> None:
        await self._service.send(body)
        self._stop.acknowledged += [] if "placeMsg" in body else body["orderIds"]

    async def _is_settled(self) -> bool:
        for pause in _READ_BACK_PAUSES:
            await asyncio.sleep(pause)
            await self.read_back()
            if self._stop.status != "unknown":
                return True
        return False

    async def _withdraw(self, held: StopListed, wrong: list[str]) -> BorosError:
        found = f"Boros stored it with another {', '.join(wrong)} than was asked for"
        try:
            if held.order_status.is_active:
                (body,) = await cancellations(self._signer, self._stop.order_ids)
                self._stop.bodies.append(body)
                self._reader.log.save(self._action)
                await self._service.send(body)
                held = held.model_copy(update={"order_status": OrderStatus.CANCELLED})
                self._stop.result = held
        except BorosError:
            return BorosError(
                "API_MISMATCH",
                f"{found}, and it could not be cancelled: it may close the position at any time.",
                hint="Call cancel_stop_orders with data.orderId. revoke_agent ends it for certain.",
            )
        return BorosError(
            "API_MISMATCH",
            f"{found}. It is now {held.order_status.word}.",
            hint="See get_positions, and try again later.",
        )

    def _conclude(self, error: BorosError | None = None) -> None:
        stop, self._action.stage = self._stop, "closed"
        stop.status, stop.error = ("failed", error.problem) if error else ("succeeded", None)
        if stop.error and stop.places:
            stop.error = replace(stop.error, message=f"{UNPROTECTED} {stop.error.message}")
        if not stop.places:
            unconfirmed = [id_ for id_ in stop.order_ids if id_ not in stop.acknowledged]
            stop.result = StopsCancelled(
                cancelled_order_ids=stop.acknowledged,
                cancelled_or_fired_order_ids=() if error else unconfirmed,
            )
        try:
            self._reader.log.save(self._action)
        except JournalUnavailable:
            warn("The outcome could not be written to the journal. It is read again later.")


async def cancellations(signer: Signer, ids: Sequence[str]) -> list[Cancellation]:
    agent = (await signer.unlock()).agent
    chunks = [ids[start : start + MOST_CANCELS] for start in range(0, len(ids), MOST_CANCELS)]
    return [
        Cancellation(
            agent=agent, orderIds=[*some], cancelSignature=await signer.sign_stop_cancel(some)
        )
        for some in chunks
    ]


def _ended(stop: Stop) -> BorosError:
    return BorosError(
        "STOP_NOT_LIVE",
        f"Boros lists it as {stop.status.word} already.",
        hint="See get_positions, since a filled one has reduced the position.",
    )
