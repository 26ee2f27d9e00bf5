"""Reads from a call's share of a receipt what became of it."""

from collections.abc import Mapping, Sequence

from boros_mcp.execution.figures import Minted, Redeemed
from boros_mcp.execution.records import Action, Proof
from boros_mcp.protocol.contracts import Contracts
from boros_mcp.protocol.events import CallLog, Event
from boros_mcp.protocol.ids import Trade, order_side
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.units import Size


def apply_log(action: Action, index: int, contracts: Contracts, log: CallLog, proof: Proof) -> None:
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
