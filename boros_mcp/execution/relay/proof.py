"""What only a relayed call's proof needs: the Router's nonces, and a search for its transaction."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from boros_mcp.execution.calls.proof import Prover, open_calls
from boros_mcp.execution.records import Action
from boros_mcp.execution.relay.receipts import apply_receipt
from boros_mcp.protocol.abi import MARKET, Call
from boros_mcp.protocol.ids import to_hex
from boros_mcp.protocol.reverts import Revert
from boros_mcp.venue.chain import Head, lookups, succeeded
from boros_mcp.venue.rpc import RpcUnavailable

_TRANSACTIONS_PER_BATCH = 20


class RelayProver(Prover):
    async def examine(
        self, action: Action, tx_hashes: Sequence[str], reads: Sequence[Sequence[Call]] = ()
    ) -> tuple[Head, list[list[Any] | Revert] | None]:
        """Checks the transactions that the relay named. In the usual case, one round trip.

        The results of `reads` come back only if they show every call that succeeded. If all
        have, the caller finalizes the action.
        """
        head, (agent, *results), answers = await self._chain.simulate_and_ask(
            [self._agent_reads(action), *reads], lookups(tx_hashes)
        )
        self._apply(action, answers)
        nonce, _ = succeeded(agent)
        if (pending := open_calls(action)) and nonce >= pending[0].nonce:
            await self.settle([action])
        landed = [call.nonce for call in action.calls if call.status == "succeeded"]
        return head, results if landed and nonce >= landed[-1] else None

    async def _standings(self, actions: Sequence[Action], block: int) -> list[tuple[int, int]]:
        _, results = await self._chain.simulate([*map(self._agent_reads, actions)], block)
        standings = [(nonce, expiry) for nonce, expiry in map(succeeded, results)]
        for action, (nonce, _) in zip(actions, standings, strict=True):
            for call in open_calls(action):
                call.executed |= call.nonce == nonce
        return standings

    async def _search_blocks(self, action: Action, first: int, last: int) -> None:
        """No event names an agent or a nonce, so any that may be ours leads to its transaction."""
        contracts = self._chain.contracts
        emitters = [contracts.network.router, contracts.network.market_hub]
        emitters += map(contracts.market_address, action.markets)
        owner, cancelled = action.request.owner[2:], to_hex(MARKET["LimitOrderCancelled"].topic)
        logs = [
            log
            for log in await self._chain.logs(emitters, [], first, last)
            if owner in (text := "".join([*log.topics, log.data]))
            or (action.cancels and text.startswith(cancelled))
        ]

        hashes = list(dict.fromkeys(log.tx_hash for log in logs))
        for start in range(0, len(hashes), _TRANSACTIONS_PER_BATCH):
            batch = lookups(hashes[start : start + _TRANSACTIONS_PER_BATCH])
            if None in (answers := await self._chain.rpc.ask(*batch)):
                raise RpcUnavailable("it has logs of a transaction that it cannot show")
            self._apply(action, answers)

    def _apply(self, action: Action, answers: Sequence[Any]) -> None:
        for tx, receipt in zip(answers[::2], answers[1::2], strict=True):
            if tx and receipt:
                contracts = self._chain.contracts
                self._adopt(
                    action, partial(apply_receipt, contracts=contracts, tx=tx, receipt=receipt)
                )

    def _agent_reads(self, action: Action) -> list[Call]:
        return self._chain.contracts.agent_reads(action.request.owner, action.agent)
