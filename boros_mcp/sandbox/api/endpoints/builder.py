"""The builders of agent calldata. The product never signs their output: `doctor` compares it."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from boros_mcp.protocol import ids, units
from boros_mcp.protocol.ticks import MAX_TICK, MIN_TICK, limit_tick, tick_to_rate
from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.api.calldata import encode
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.errors import ApiError
from boros_mcp.sandbox.api.params import AccountId, Address, MarketAcc, Params
from boros_mcp.sandbox.api.relay import TOO_SMALL, is_too_small
from boros_mcp.sandbox.api.routes import Json, Routes
from boros_mcp.sandbox.node import NO_RATE_LIMIT
from boros_mcp.sandbox.world import Amm, Market

routes = Routes()

_AGENT = "/v1/calldata-builder/agent"
# Boros does not say how far from the mid rate it lets an AMM's swap go.
_SWAP_TOLERANCE = 0.05


def _bounded(least: int, bits: int) -> AfterValidator:
    def check(text: str) -> str:
        if not least <= int(text) < 2**bits:
            raise ValueError(f"must be at least {least} and fit {bits} bits")
        return text

    return AfterValidator(check)


_Digits = Annotated[str, Field(pattern=r"^\d{1,78}$")]
Amount = Annotated[_Digits, _bounded(1, 127)]
OrderId = Annotated[_Digits, _bounded(0, 64)]
MarketId = Annotated[int, Field(ge=1, strict=True)]
Tick = Annotated[int, Field(ge=MIN_TICK, le=MAX_TICK, strict=True)]
Rate = Annotated[float, Field(ge=-1000, le=1000, strict=True)]
Slippage = Annotated[float, Field(ge=0, le=1, strict=True)]


class Guarded(Params):
    market_id: MarketId
    desired_rate: Rate | None = None
    slippage: Slippage | None = None

    @model_validator(mode="after")
    def _has_one_guard(self) -> Self:
        if (self.desired_rate is None) == (self.slippage is None):
            raise ValueError("exactly one of desiredRate and slippage is required")
        return self


class SimpleOrder(Params):
    market_acc: MarketAcc
    market_id: MarketId
    side: ids.Side
    size: Amount
    tif: ids.TimeInForce
    rate: Rate | None = None
    slippage: Slippage | None = None
    amm_id: int | None = Field(None, ge=0, lt=2**24)
    pre_cancel_order_id: OrderId = "0"


class SingleOrder(Guarded, SimpleOrder):
    limit_tick: Tick | None = None


class CancelData(Params):
    ids: list[OrderId]
    is_all: bool
    is_strict: bool


class Orders(Params):
    sizes: list[Amount]
    limit_ticks: list[Tick]
    tif: ids.TimeInForce
    side: ids.Side


class Bulk(Guarded):
    cancel_data: CancelData
    orders: Orders


class OnAccount(Params):
    account_id: AccountId = 0


class BulkOrders(OnAccount):
    cross: bool
    bulks: list[Bulk] = Field(min_length=1)


class OrderRequest(Params):
    single_order: SingleOrder | None = None
    bulk_orders: BulkOrders | None = None


class OrderRequests(Params):
    order_requests: list[OrderRequest] = Field(min_length=1)


class MarketCancel(Params):
    market_acc: MarketAcc
    market_id: MarketId
    cancel_all: bool
    order_ids: tuple[OrderId, ...] = ()


class Cancels(Params):
    markets: list[MarketCancel] = Field(min_length=1)


class Transfer(OnAccount):
    market_id: MarketId
    direction: Literal["CROSS_TO_ISOLATED", "ISOLATED_TO_CROSS"]
    amount: Amount


class Markets(OnAccount):
    is_cross: bool = True
    market_ids: list[MarketId] = Field(min_length=1)


class Payment(OnAccount):
    is_cross: bool
    market_id: MarketId
    amount: Amount


class Deposit(Params):
    root: Address
    market_id: MarketId
    net_cash_in: Amount
    min_lp_out: Amount


class Removal(Params):
    market_id: MarketId
    lp_to_remove: Amount
    min_cash_out: Amount


@routes.post(f"{_AGENT}/place-order")
async def place_order(ctx: Context, params: SimpleOrder) -> Json:
    return {"calls": [await _single(ctx, params, None, None)]}


@routes.post(f"{_AGENT}/place-orders", cost=lambda body: math.ceil(len(body.order_requests) / 10))
async def place_orders(ctx: Context, params: OrderRequests) -> Json:
    calls = []
    for request in params.order_requests:
        single, bulk = request.single_order, request.bulk_orders
        if single and not bulk:
            calls.append(await _single(ctx, single, single.limit_tick, single.desired_rate))
        elif bulk and not single:
            calls.append(await _bulk(ctx, bulk))
        else:
            raise _invalid("An entry has exactly one of singleOrder and bulkOrders")
    return {"calls": calls}


@routes.post(f"{_AGENT}/cancel-orders")
async def cancel_orders(ctx: Context, params: Cancels) -> Json:
    calls = []
    for each in params.markets:
        acc = _acc(ctx.market(each.market_id), each.market_acc)
        if not each.cancel_all and not each.order_ids:
            raise _invalid("orderIds is required unless cancelAll is true")
        order_ids = [] if each.cancel_all else [*map(int, each.order_ids)]
        fields = (acc.is_cross, each.market_id, each.cancel_all, order_ids)
        calls.append(_call(acc.account_id, "bulkCancels", *fields))
    return {"calls": calls}


@routes.post(f"{_AGENT}/cash-transfer")
async def cash_transfer(ctx: Context, params: Transfer) -> Json:
    amount = int(params.amount) * (1 if params.direction == "CROSS_TO_ISOLATED" else -1)
    market_id = ctx.market(params.market_id).market_id
    return {"calls": [_call(params.account_id, "cashTransfer", market_id, amount)]}


@routes.post(f"{_AGENT}/enter-markets")
async def enter_markets(ctx: Context, params: Markets) -> Json:
    for market_id in params.market_ids:
        await _live(ctx, market_id)
    return _market_entry(ctx, params, enter=True)


@routes.post(f"{_AGENT}/exit-markets")
async def exit_markets(ctx: Context, params: Markets) -> Json:
    return _market_entry(ctx, params, enter=False)


@routes.post(f"{_AGENT}/pay-treasury")
async def pay_treasury(ctx: Context, params: Payment) -> Json:
    token = ctx.world.tokens[ctx.market(params.market_id).token_id]
    fields = (params.is_cross, params.market_id, int(params.amount) * 10 ** (18 - token.decimals))
    return {"calls": [_call(params.account_id, "payTreasury", *fields)]}


@routes.post(f"{_AGENT}/add-liquidity-to-amm")
async def add_liquidity(ctx: Context, params: Deposit) -> Json:
    market = await _live(ctx, params.market_id)
    holder = ids.MarketAcc.of(params.root, market.token_id, market.market_id, ids.AMM_ACCOUNT)
    entered, has_paid, fees = await ctx.chain.read(
        ctx.contracts.hub("getEnteredMarkets", holder),
        ctx.contracts.hub("hasEnteredMarketBefore", holder, market.market_id),
        ctx.contracts.hub("getCashFeeData", market.token_id),
    )
    cash, side = int(params.net_cash_in), await _amm_side(ctx, market)
    with_fee = cash + (0 if has_paid else fees["marketEntranceFee"])
    guard = await _off_mid(ctx, market.market_id, side, _SWAP_TOLERANCE)
    fields = (False, _amm(market).amm_id, not entered, cash, int(params.min_lp_out), side, guard)
    return {
        "executeParams": [
            _call(ids.AMM_ACCOUNT, "ammCashTransfer", market.market_id, with_fee, False),
            _call(ids.AMM_ACCOUNT, "addLiquiditySingleCashToAmm", *fields),
        ]
    }


@routes.post(f"{_AGENT}/remove-liquidity-from-amm")
async def remove_liquidity(ctx: Context, params: Removal) -> Json:
    market = ctx.market(params.market_id)
    side = (await _amm_side(ctx, market)).opposite
    guard = await _off_mid(ctx, market.market_id, side, _SWAP_TOLERANCE)
    amounts = (int(params.lp_to_remove), int(params.min_cash_out))
    fields = (False, _amm(market).amm_id, *amounts, side, guard)
    return {
        "executeParams": [
            _call(ids.AMM_ACCOUNT, "removeLiquiditySingleCashFromAmm", *fields),
            _call(ids.AMM_ACCOUNT, "ammCashTransfer", market.market_id, 0, True),
        ]
    }


async def _single(
    ctx: Context, order: SimpleOrder, tick: int | None, desired_rate: float | None
) -> Json:
    market, side = await _live(ctx, order.market_id), order.side
    acc = _acc(market, order.market_acc)
    _check_sizes(ctx, market, [order.size])
    resolved: Json = {"side": side}
    if order.rate is not None:
        if tick is not None:
            raise _invalid("rate and limitTick are mutually exclusive")
        tick = limit_tick(units.Rate(_x18(order.rate)), side, market.tick_step)
        resolved["requestedRate"] = order.rate
    actual = None if tick is None else tick_to_rate(tick, market.tick_step) / WAD
    resolved |= {"limitTick": tick, "actualRate": actual}
    if tick is None:
        if order.tif is not ids.TimeInForce.FOK:
            raise _invalid("rate is required unless tif is FOK")
        tick = MAX_TICK if side is ids.Side.LONG else MIN_TICK
    guard = side.sign * NO_RATE_LIMIT
    if desired_rate is not None or order.slippage is not None:
        guard = await _guard(ctx, market.market_id, side, desired_rate, order.slippage)
        resolved["desiredRate"] = guard / WAD
    amm_id = order.amm_id
    if amm_id is None:
        amm_id = market.amm.amm_id if market.amm else 0

    (entered,) = await ctx.chain.read(ctx.contracts.hub("getEnteredMarkets", acc))
    terms = (acc.is_cross, market.market_id, amm_id, side, order.tif, int(order.size), tick)
    replaced = int(order.pre_cancel_order_id)
    fields = (terms, market.market_id not in entered, replaced, False, 0, False, guard)
    return _call(acc.account_id, "placeSingleOrder", *fields) | {"resolved": resolved}


async def _bulk(ctx: Context, request: BulkOrders) -> Json:
    bulks, guards = [], []
    for bulk in request.bulks:
        orders, cancel = bulk.orders, bulk.cancel_data
        if len(orders.sizes) != len(orders.limit_ticks):
            raise _invalid("limitTicks must have the same length as sizes")
        _check_sizes(ctx, await _live(ctx, bulk.market_id), orders.sizes)
        placed = (orders.tif, orders.side, [*map(int, orders.sizes)], orders.limit_ticks)
        order_ids = [] if cancel.is_all else [*map(int, cancel.ids)]
        bulks.append((bulk.market_id, placed, (order_ids, cancel.is_all, cancel.is_strict)))
        guards.append(
            await _guard(ctx, bulk.market_id, orders.side, bulk.desired_rate, bulk.slippage)
        )
    return _call(request.account_id, "bulkOrders", request.cross, bulks, guards)


def _market_entry(ctx: Context, params: Markets, *, enter: bool) -> Json:
    if not params.is_cross and len(params.market_ids) != 1:
        raise _invalid("An isolated account takes exactly one marketId")
    if len({ctx.market(market_id).token_id for market_id in params.market_ids}) != 1:
        raise _invalid("The markets must share one collateral token")
    fields = (params.is_cross, enter, params.market_ids)
    return {"calls": [_call(params.account_id, "enterExitMarkets", *fields)]}


def _call(account_id: int, function: str, *fields: Any) -> Json:
    return {"calldata": encode(function, *fields), "accountId": account_id}


def _invalid(message: str) -> ApiError:
    return ApiError("INVALID_INPUT", message)


def _acc(market: Market, packed: str) -> ids.MarketAcc:
    acc = ids.MarketAcc(ids.from_hex(packed))
    if acc.token_id != market.token_id or acc.market_id not in (ids.CROSS, market.market_id):
        raise _invalid("marketId does not match marketAcc")
    return acc


def _check_sizes(ctx: Context, market: Market, sizes: list[str]) -> None:
    if any(is_too_small(ctx, market.market_id, int(size)) for size in sizes):
        raise ApiError("ORDER_VALUE_TOO_LOW", TOO_SMALL)


async def _live(ctx: Context, market_id: int) -> Market:
    market = ctx.market(market_id)
    if (await ctx.chain.head()).time >= market.maturity:
        raise ApiError("MARKET_EXPIRED", f"Market {market_id} has expired")
    return market


def _amm(market: Market) -> Amm:
    if market.amm is None:
        raise ApiError("AMM_NOT_FOUND", f"Market {market.market_id} has no AMM")
    return market.amm


async def _amm_side(ctx: Context, market: Market) -> ids.Side:
    acc = ids.MarketAcc(ids.from_hex(_amm(market).market_acc))
    account = (await ctx.chain.snapshot(accs=[acc])).accounts[acc]
    return ids.Side.of(account.position(market.market_id).size)


def _x18(rate: float) -> int:
    """Rates arrive as JSON numbers, so they are scaled as doubles."""
    return math.floor(rate * 1e18)


async def _guard(
    ctx: Context, market_id: int, side: ids.Side, desired: float | None, slippage: float | None
) -> int:
    return await _off_mid(ctx, market_id, side, slippage or 0) if desired is None else _x18(desired)


async def _off_mid(ctx: Context, market_id: int, side: ids.Side, distance: float) -> int:
    market = (await ctx.chain.snapshot([market_id])).markets[market_id]
    quoted = market.bids and market.asks
    mid = (market.bids[0].rate + market.asks[0].rate) // 2 if quoted else market.mark
    return _x18(mid / WAD + side.sign * distance)
