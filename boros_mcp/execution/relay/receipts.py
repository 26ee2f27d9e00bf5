"""Finds our signed calls in a relayed transaction."""

from collections.abc import Sequence

from eth_abi.exceptions import DecodingError

from boros_mcp.execution.calls.receipts import apply_log
from boros_mcp.execution.records import Action, Proof, SignedCall
from boros_mcp.protocol.abi import ROUTER
from boros_mcp.protocol.contracts import Contracts
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import CallLog, decode_logs, split_by_call
from boros_mcp.protocol.ids import from_hex
from boros_mcp.protocol.rpc_results import Receipt, Transaction

_REVERTED = BorosError(
    "EXECUTION_REVERTED",
    "The relay's transaction reverted.",
    hint="Preview the action again to see why.",
)


def apply_receipt(action: Action, contracts: Contracts, tx: Transaction, receipt: Receipt) -> None:
    """Success takes our own signed call in the Router's input, and that call's marker."""
    inner = _relayed_calls(tx, contracts.network.router)
    mined = receipt.succeeded
    events = decode_logs(receipt.logs)
    logs = split_by_call(events, contracts.network.router)
    if mined and len(inner) == 1 and not logs:  # agentExecute, with no tryAggregate around it.
        logs = [CallLog(events, None)]
    positions: dict[bytes, list[int]] = {}
    for position, data in enumerate(inner):
        positions.setdefault(_identity(data), []).append(position)
    proof = Proof(tx_hash=receipt.tx_hash, block=receipt.block, block_hash=receipt.block_hash)
    for index, call in enumerate(action.calls):
        if call.status == "succeeded":
            continue
        found = positions.get(_signed_part(action.agent, call), [])
        if found and not mined:
            call.status, call.error = "failed", call.error or _REVERTED.problem
        elif found and len(logs) == len(inner):
            own = min((logs[position] for position in found), key=lambda log: log.error is not None)
            apply_log(action, index, contracts, own, proof)
        elif mined and call.signature[2:] in tx.input:
            call.in_unreadable_tx = True


def _relayed_calls(tx: Transaction, router: str) -> Sequence[bytes]:
    data = from_hex(tx.input)
    if tx.to != router:
        return []
    try:
        if data[:4] == ROUTER["tryAggregate"].selector:
            calls: Sequence[bytes] = ROUTER["tryAggregate"].decode_input(data)[1]
            return calls
    except DecodingError:
        return []
    return [data] if data[:4] == ROUTER["agentExecute"].selector else []


def _identity(data: bytes) -> bytes:
    """The selector, agent, account, connection id and nonce, which lead agentExecute's input."""
    return data[: 4 + 4 * 32]


def _signed_part(agent: str, call: SignedCall) -> bytes:
    fields = (from_hex(call.account), from_hex(call.connection_id), call.nonce)
    return _identity(ROUTER["agentExecute"].encode(agent, fields, b"", b""))
