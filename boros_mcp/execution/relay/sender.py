"""Hands journalled calls to the relay and follows them to a result. It never signs."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from boros_mcp.execution.calls.sender import MAX_RESENDS, Patience, Sender
from boros_mcp.execution.records import Action
from boros_mcp.execution.relay.proof import RelayProver
from boros_mcp.execution.simulator import Simulation, Simulator
from boros_mcp.protocol.errors import BorosError, Problem
from boros_mcp.venue.relay import Claim, Relay

_FIRST_TRACE = 1  # The chain is free to ask, and a trace costs as much as an order.


class Delivered(NamedTuple):
    chain_time: int
    lacks_gas: Problem | None = None  # A resent copy's refusal, while none of its calls has landed.


class RelaySender(Sender[RelayProver]):
    def __init__(self, relay: Relay, prover: RelayProver, simulator: Simulator) -> None:
        super().__init__(prover, simulator)
        self._relay = relay

    async def deliver(
        self, action: Action, simulation: Simulation, refused: Problem | None = None
    ) -> Delivered:
        """Leaves the result in `action`.

        `refused` is what the relay said of these calls before, which stands if it has spent
        their nonces.
        """
        patience, now = Patience(), action.at
        claim = await self._send(action)
        _believe_failures(action, claim.errors, claim.refusal)
        if refused and claim.nonce_is_spent:
            _let_stand(action, refused)
        hashes, resends, lacks_gas = claim.tx_hashes, 0, None
        for look, pause in enumerate(patience.pauses):
            await asyncio.sleep(pause)
            with suppress(BorosError):
                now = await self._look(action, hashes, simulation)
            if action.status != "unknown" or lacks_gas or patience.is_over:
                break
            # A named transaction gets time to appear before the relay is asked again.
            if look < _FIRST_TRACE or (hashes and look != len(patience.pauses) - 2):
                continue
            traced = await self._relay.trace(action.agent, action.calls[0].nonce)
            hashes = list(dict.fromkeys(hashes + traced.tx_hashes))
            if refused and traced.refusal:
                _let_stand(action, refused)
            _believe_failures(action, {}, traced.refusal)
            if not traced.in_hand and resends < MAX_RESENDS and not patience.is_over:
                resends += 1
                await self._relay.reserve(urgent=True)
                # A refusal of this copy says nothing about the first.
                again = await self._send(action)
                _believe_failures(action, again.errors, None)
                hashes = list(dict.fromkeys(hashes + again.tx_hashes))
                if again.refusal and again.refusal.code == "INSUFFICIENT_GAS":
                    lacks_gas = again.refusal.problem
        has_landed = any(call.status == "succeeded" for call in action.calls)
        return Delivered(now, lacks_gas if action.status == "unknown" and not has_landed else None)

    async def _send(self, action: Action) -> Claim:
        return await self._relay.send(action.agent, action.calls, atomic=action.request.atomic)

    async def _look(self, action: Action, hashes: list[str], simulation: Simulation) -> int:
        """The same request reads the facts again, so the next order starts warm."""
        reads = list(simulation.snapshot.asked.values())
        head, results = await self._prover.examine(action, hashes, reads)
        await self._conclude(action, simulation, results)
        return head.time


def _let_stand(action: Action, refused: Problem) -> None:
    action.nonces_spent = True
    for call in action.calls:
        if call.status == "unknown":
            call.status, call.error = "failed", refused


def _believe_failures(
    action: Action, errors: dict[int, BorosError], refusal: BorosError | None
) -> None:
    """Such a failure is not final, and the chain overrules it."""
    for position, call in enumerate(action.calls):
        if call.status == "unknown" and (error := errors.get(position, refusal)):
            call.status, call.error = "failed", error.problem
