"""Hands a journalled transaction to the RPC and follows it to a result.

Arbitrum keeps no pool of pending transactions: its sequencer runs one within seconds, or drops it.
So the same bytes are sent again while nothing is heard, which their nonce makes harmless.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from boros_mcp.execution.calls.sender import MAX_RESENDS, Patience, Sender
from boros_mcp.execution.guard_checks import explained, no_eth
from boros_mcp.execution.hot_key.proof import HotKeyProver, receipt_of, transaction_of
from boros_mcp.execution.records import Action
from boros_mcp.execution.simulator import Simulation, Simulator
from boros_mcp.execution.snapshot import Results
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import to_hex
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.rpc_results import Receipt
from boros_mcp.venue.chain import Chain, Head
from boros_mcp.venue.hot_key import TAG_BYTES, addressed, sent_by
from boros_mcp.venue.rpc import Attempt

_LOOKS_BETWEEN_RESENDS = 3
FEE_ROSE = BorosError(
    "BUSY",
    "Arbitrum's base fee rose above what the transaction offered, so it was not taken.",
    hint="Send it again, which offers today's fee.",
)


class HotKeySender(Sender[HotKeyProver]):
    def __init__(self, chain: Chain, prover: HotKeyProver, simulator: Simulator) -> None:
        super().__init__(prover, simulator)
        self._chain = chain

    async def deliver(self, action: Action, simulation: Simulation) -> int:
        """Leaves the result in `action`, and gives the chain's time."""
        patience, now, resends = Patience(), action.at, 0
        with suppress(BorosError):
            now = await self._send(action, simulation)
        for look, pause in enumerate(patience.pauses):
            if action.stage != "open" or action.status == "failed" or patience.is_over:
                break
            await asyncio.sleep(pause)
            with suppress(BorosError):
                now = await self._look(action, simulation)
            if action.status != "unknown":
                break
            if look % _LOOKS_BETWEEN_RESENDS == 0 and resends < MAX_RESENDS:
                resends += 1
                await self._send_again(action)
        if reverted := action.calls[0].reverted_in:
            await self._explain(action, simulation, reverted.block)
        return now

    async def _send(self, action: Action, simulation: Simulation) -> int:
        """One round trip gives the receipt, and the facts for the next order."""
        sending = Attempt("eth_sendRawTransactionSync", [transaction_of(action).raw])
        reads = list(simulation.snapshot.asked.values())
        head, results, answer = await self._chain.send_and_simulate(sending, reads)
        if isinstance(answer, Receipt):
            self._prover.take(action, answer)
        elif isinstance(answer, BorosError):
            _believe(action, answer)
        await self._note(action, simulation, head, results)
        return head.time

    async def _send_again(self, action: Action) -> None:
        """By the method that every RPC has."""
        try:
            await self._chain.rpc.ask(("eth_sendRawTransaction", [transaction_of(action).raw]))
        except BorosError as refusal:
            # That says nothing about the first copy, so it is only passed on.
            cause = _cause(action, refusal) or refusal
            if not any(word in _said(refusal) for word in ("nonce", "known", "imported")):
                warn(f"The transaction could not be sent again. {cause.message}")

    async def _look(self, action: Action, simulation: Simulation) -> int:
        reads = list(simulation.snapshot.asked.values())
        asked = [sent_by(action.agent), receipt_of(action)]
        head, results, (sent, receipt) = await self._chain.simulate_and_ask(reads, asked)
        self._prover.take(action, receipt)
        if not action.calls[0].mined_in and sent >= action.calls[0].nonce:
            await self._prover.settle([action])  # Another transaction may have its nonce.
        await self._note(action, simulation, head, results)
        return head.time

    async def _note(
        self, action: Action, simulation: Simulation, head: Head, results: Sequence[Results]
    ) -> None:
        """The sequencer can give a receipt before the RPC's own node has that block."""
        if action.calls[0].reverted_in:
            action.stage = "final"
        elif (proof := action.calls[0].proof) and head.block >= proof.block:
            await self._conclude(action, simulation, results)

    async def _explain(self, action: Action, simulation: Simulation, block: int) -> None:
        """A receipt holds no reason, so the calls are run again on its block."""
        assert simulation.key
        calls = [call for _, call in simulation.plan.flat_calls]
        deadline = transaction_of(action).deadline
        target, data = addressed(simulation.key, calls, deadline, bytes(TAG_BYTES))
        asked = {"from": action.agent, "to": target, "data": to_hex(data)}
        with suppress(BorosError):
            _, (answer,) = await self._chain.ask(Attempt("eth_call", [asked, hex(block)]))
            if isinstance(answer, Revert):
                for call in action.calls:
                    call.error = explained(answer, simulation).problem


def _said(refusal: BorosError) -> str:
    return str(refusal.details.get("upstream", "")).lower()


def _cause(action: Action, refusal: BorosError) -> BorosError | None:
    """None for a timeout or a complaint about the nonce, after which it may well have landed."""
    if "insufficient funds" in _said(refusal):
        return no_eth(action.agent, "The hot key has too little ETH to pay for the transaction.")
    return FEE_ROSE if "base fee" in _said(refusal) else None


def _believe(action: Action, refusal: BorosError) -> None:
    """Such a failure is not final, and the chain overrules it."""
    if cause := _cause(action, refusal):
        for call in action.calls:
            call.status, call.error = "failed", cause.problem
