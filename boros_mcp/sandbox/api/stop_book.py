"""Stop orders that wait off the chain, and the validator that releases them.

Boros does not say which rate it watches. Here it is the mark.
"""

from eth_abi.abi import encode
from eth_hash.auto import keccak
from pydantic import BaseModel, Field

from boros_mcp.protocol.ids import CROSS, MarketAcc, Side, from_hex, pack_account
from boros_mcp.protocol.order_codes import OrderStatus, OrderType
from boros_mcp.protocol.signing import TypedData
from boros_mcp.protocol.stops import StopOrder, is_met
from boros_mcp.sandbox.actors import VALIDATOR, signer
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.gas import USD_PER_CALL, gas_ledger, record_gas
from boros_mcp.sandbox.api.params import Params
from boros_mcp.sandbox.api.relay import broadcast, call_logs, simulation_errors
from boros_mcp.sandbox.node import NO_RATE_LIMIT

_RELEASE_SECONDS = 600


class Terms(Params, validate_by_name=True):
    """The signed struct, less what the API derives."""

    cross: bool
    market_id: int = Field(ge=1, lt=CROSS)
    side: Side
    tif: int = Field(ge=0, le=4)
    size: int = Field(ge=0, lt=2**256)
    tick: int = Field(ge=-(2**15), lt=2**15)
    reduce_only: bool
    salt: int = Field(ge=0, lt=2**256)
    expiry: int = Field(ge=0, lt=2**64)

    def order(self, root: str, condition: str) -> StopOrder:
        hashed = keccak(from_hex(condition))
        return StopOrder(pack_account(root), **dict(self), condition_hash=hashed)


class Waiting(BaseModel):
    root: str
    terms: Terms
    condition: str
    kind: OrderType
    trigger: int
    closes_position: bool
    agent: str
    signature: str
    changed_at: int
    status: OrderStatus = OrderStatus.PENDING

    def acc(self, ctx: Context) -> MarketAcc:
        market = ctx.market(self.terms.market_id)
        where = CROSS if self.terms.cross else market.market_id
        return MarketAcc.of(self.root, market.token_id, where)


class StopBook(BaseModel, title="stops"):
    orders: dict[str, Waiting] = {}
    """By order hash, oldest first."""


async def release_stops(ctx: Context) -> None:
    async with ctx.locks["stops"]:
        live = [stop for stop in ctx.state(StopBook).orders.values() if stop.status.is_active]
        if not live:
            return
        state = await ctx.chain.snapshot(stop.terms.market_id for stop in live)
        for stop in live:
            market, before = state.markets[stop.terms.market_id], stop.status
            if stop.terms.expiry <= state.head.time or not market.time_to_maturity:
                stop.status = OrderStatus.EXPIRED
            elif is_met(stop.kind, stop.terms.side, stop.trigger, market.mark):
                stop.status = await _execute(ctx, stop, state.head.time + _RELEASE_SECONDS)
            if stop.status is not before:
                stop.changed_at = state.head.time


async def _execute(ctx: Context, stop: Waiting, expiry: int) -> OrderStatus:
    if (await gas_ledger(ctx)).balances.get(stop.root, 0) <= 0:
        return OrderStatus.RETRYING
    order, amm = stop.terms.order(stop.root, stop.condition), ctx.market(stop.terms.market_id).amm
    how = encode(
        ["uint256", "bool", "uint24", "int128"],
        [1, False, amm.amm_id if amm else 0, stop.terms.side.sign * NO_RATE_LIMIT],
    )
    release = TypedData(
        ctx.network,
        "ExecuteConditionalOrderMessage(bytes32 orderHash,bytes execParams,uint64 expiry)",
        {"orderHash": order.hash, "execParams": how, "expiry": expiry},
    )
    signature = signer(VALIDATOR).sign_typed_data(full_message=release.to_json()).signature
    signed = (stop.agent, from_hex(stop.signature), VALIDATOR, expiry, bytes(signature))
    call = ctx.router("executeConditionalOrder", (order, how, *signed)).data
    async with ctx.locks["relay"]:
        if await simulation_errors(ctx, [call]):
            return OrderStatus.FAILED
        receipt = await broadcast(ctx, [call], require_success=False)
    tx_hash, block = receipt["transactionHash"], int(receipt["blockNumber"], 16)
    await record_gas(ctx, stop.root, "executeConditionalOrder", -USD_PER_CALL, tx_hash, block)
    return OrderStatus.FAILED if call_logs(ctx, receipt)[0].error else OrderStatus.FILLED
