"""Charges the day's budget with what stop orders cost when they fired."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import AliasPath, BaseModel, Field

from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import MarketAcc, Trade, to_hex
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.units import DAY, WAD, Rate, Size
from boros_mcp.risk.commitments import Spend
from boros_mcp.risk.limits import Limits
from boros_mcp.risk.usage import Budgets, Charge
from boros_mcp.store.journal import Journal
from boros_mcp.venue.chain import Chain, market_state
from boros_mcp.venue.past import block_times
from boros_mcp.venue.rpc import RpcRefused


class _Placing(BaseModel):
    trigger: Rate | None = Field(None, validation_alias=AliasPath("preview", "details", "stop_apr"))


async def charge_fired(
    chain: Chain, journal: Journal, limits: Limits, firings: Sequence[Event], now: int
) -> None:
    """Each is charged under its order's hash, so finding it twice changes nothing."""
    budgets = Budgets(journal)
    new = [each for each in firings if not budgets.has_charged(to_hex(each.args["orderHash"]))]
    for event, at in zip(new, await block_times(chain, [e.block for e in new]), strict=True):
        if at > now - DAY:
            order_id = to_hex(event.args["orderHash"])
            filled = Trade.unpack(event.args["matched"])
            market = await _market_then(
                chain, event, at, _trigger(journal, order_id) or filled.rate
            )
            loss = market.value(Size(WAD), Rate(filled.cost)) - market.value(
                filled.size, market.mark
            )
            cost = event.args["takerOtcFee"] + max(0, loss)
            spend = Spend(cost=limits.dollars(MarketAcc(event.args["user"]).token_id, cost))
            budgets.charge(order_id, [Charge(spend)], at)


async def _market_then(chain: Chain, firing: Event, at: int, near: Rate | None) -> MarketState:
    """Where the node has dropped that block's state, the mark is taken to have been `near`."""
    market_id = firing.args["marketId"]
    try:
        _, (then,) = await chain.simulate(
            [MarketState.reads(chain.contracts, market_id)], firing.block
        )
    except RpcRefused:
        market = (await chain.snapshot([market_id])).markets[market_id]
        return replace(market, settled_at=min(at, market.settled_at), mark=near or Rate(0))
    return market_state(market_id, then)


def _trigger(journal: Journal, order_id: str) -> Rate | None:
    """Of a stop order that this profile placed."""
    query = "SELECT record FROM action_records WHERE stop_order_id = ?"
    placings = journal.read(_Placing.model_validate_json, query, order_id)
    return placings[0].trigger if placings else None
