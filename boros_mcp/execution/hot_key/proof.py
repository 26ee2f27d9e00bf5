"""What only a transaction's proof needs: its receipt, and the number that its key has sent."""

from collections.abc import Sequence
from functools import partial

from boros_mcp.execution.calls.proof import Prover
from boros_mcp.execution.calls.receipts import apply_log
from boros_mcp.execution.records import Action, Proof, SentTransaction
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import CallLog, decode_logs
from boros_mcp.protocol.ids import to_hex
from boros_mcp.protocol.rpc_results import Log, Receipt
from boros_mcp.protocol.safe import SAFE
from boros_mcp.venue.hot_key import sent_by
from boros_mcp.venue.rpc import Request, RpcUnavailable

_REVERTED = BorosError(
    "EXECUTION_REVERTED",
    "The transaction reverted, so none of its calls took effect.",
    hint="Preview the action again to see why.",
)


class HotKeyProver(Prover):
    def take(self, action: Action, receipt: Receipt | None) -> None:
        is_ours = receipt and receipt.tx_hash == transaction_of(action).hash
        if receipt and is_ours and not action.calls[0].mined_in:
            self._adopt(action, partial(self._read, receipt=receipt))

    async def _standings(self, actions: Sequence[Action], block: int) -> list[tuple[int, int]]:
        asked = [each for a in actions for each in (sent_by(a.agent, block), receipt_of(a))]
        answers = await self._chain.rpc.ask(*asked)
        for action, receipt in zip(actions, answers[1::2], strict=True):
            self.take(action, receipt)
        # Not the key's expiry, which the owner can extend.
        ends = (transaction_of(action).deadline + 1 for action in actions)
        return list(zip(answers[::2], ends, strict=True))

    async def _search_blocks(self, action: Action, first: int, last: int) -> None:
        """A missing receipt proves nothing, as a node may lag or have dropped its index."""
        logs = await self._chain.logs([action.request.owner], [_marker()], first, last)
        if any(log.tx_hash == transaction_of(action).hash for log in logs):
            self.take(action, *await self._chain.rpc.ask(receipt_of(action)))
            if not action.calls[0].mined_in:
                raise RpcUnavailable("it has logs of a transaction that it cannot show")

    def _read(self, action: Action, receipt: Receipt) -> None:
        proof = Proof(tx_hash=receipt.tx_hash, block=receipt.block, block_hash=receipt.block_hash)
        if receipt.succeeded:
            logs = [CallLog([], None)] if action.is_fence else _by_call(action, receipt)
            for index, log in zip(range(len(action.calls)), logs, strict=True):
                apply_log(action, index, self._chain.contracts, log, proof)
        else:
            for call in action.calls:
                call.status, call.error, call.reverted_in = "failed", _REVERTED.problem, proof
        transaction_of(action).paid = receipt.gas_used * receipt.gas_price


def transaction_of(action: Action) -> SentTransaction:
    assert action.tx
    return action.tx


def receipt_of(action: Action) -> Request:
    return "eth_getTransactionReceipt", [transaction_of(action).hash]


def _marker() -> str:
    return to_hex(SAFE["ExecutionFromModuleSuccess"].topic)


def _by_call(action: Action, receipt: Receipt) -> list[CallLog]:
    """The Safe ends each call with a marker, and the logs before it are that call's."""
    calls, pending, end = [], list[Log](), (action.request.owner, [_marker()])
    for log in receipt.logs:
        if (log.address, log.topics[:1]) == end:
            calls.append(CallLog(decode_logs(pending), None))
            pending = []
        else:
            pending.append(log)
    return calls
