"""Reads from a transaction and its receipt what became of our signed calls."""

from collections.abc import Mapping, Sequence

from eth_abi.exceptions import DecodingError

from boros_mcp.execution.figures import Minted, Redeemed
from boros_mcp.execution.records import Action, Proof, SignedCall
from boros_mcp.protocol.abi import ROUTER
from boros_mcp.protocol.contracts import Contracts
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import CallLog, Event, decode_logs, split_by_call
from boros_mcp.protocol.ids import Trade, from_hex, order_side
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.rpc_results import Receipt, Transaction
from boros_mcp.protocol.units import Size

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
            _apply_log(action, index, contracts, own, proof)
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


def _apply_log(
    action: Action, index: int, contracts: Contracts, log: CallLog, proof: Proof
) -> None:
    call = action.calls[index]
    if log.error is not None:
        revert = Revert.from_data(log.error)
        # A used nonce may be this very call's, from an earlier transaction.
        if revert.name != "AuthInvalidNonce":
            call.status, call.error = "failed", revert.problem
        return
    markets = {contracts.market_address(market_id): market_id for market_id in action.markets}
    trusted = {contracts.network.router, *markets}
    events = [event for event in log.events if event.emitter in trusted]
    call.status, call.error, call.proof = "succeeded", None, proof
    call.effects = _effects(events)
    call.cancelled = [
        (markets[event.emitter], order_id)
        for event in events
        if event.name == "LimitOrderCancelled"
        for order_id in event.args["orderIds"]
    ]
    _fill_legs(action, index, markets, events)


def _effects(events: Sequence[Event]) -> Minted | Redeemed | None:
    args = {event.name: event.args for event in events}
    if got := args.get("AddLiquiditySingleCashToAmm"):
        return Minted(fee=got["totalTakerOtcFee"], cash_in=got["netCashIn"], lp_out=got["netLpOut"])
    if got := args.get("RemoveLiquiditySingleCashFromAmm"):
        return Redeemed(fee=got["netTakerOtcFee"], cash_out=got["netCashOut"])
    return None


def _fill_legs(
    action: Action, index: int, markets: Mapping[str, int], events: Sequence[Event]
) -> None:
    """The Router emits one total for each leg, in order. Only the markets name what rests."""
    legs = [leg for leg in action.legs if leg.call == index]
    totals = [e.args for e in events if e.name in ("SingleOrderExecuted", "BulkOrdersExecuted")]
    placed = [event for event in events if event.name == "LimitOrderPlaced"]
    for leg, total in zip(legs, totals, strict=True):
        leg.filled = Trade.unpack(total["matched"])
        leg.fee = total.get("takerOtcFee", total.get("takerFee"))
        leg.resting, leg.position_after = {}, Size(0)
        if not leg.tif.rests or abs(leg.filled.size) == leg.size:
            continue
        for event in placed:
            ids = event.args["orderIds"]
            if markets[event.emitter] == leg.market_id and ids and order_side(ids[0]) is leg.side:
                leg.resting = dict(zip(ids, event.args["sizes"], strict=True))
                placed.remove(event)
                break
