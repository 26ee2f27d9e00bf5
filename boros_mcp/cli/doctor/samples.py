"""One sample of each kind of call that the agent signs, and how to ask Boros's builder for it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from boros_mcp.cli.doctor.venue import SAMPLE_OWNER
from boros_mcp.execution.snapshot import ChainSnapshot
from boros_mcp.execution.steps.amm import AddLiquidity, RemoveLiquidity
from boros_mcp.execution.steps.bounds import as_json_number
from boros_mcp.execution.steps.bulk import Bulk, Group
from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.execution.steps.cash import GasTopUp, Transfer
from boros_mcp.execution.steps.market_entry import entering, leaving
from boros_mcp.execution.steps.order import Order
from boros_mcp.execution.steps.step import Step
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.ids import CROSS, MarketAcc, Side, TimeInForce, to_hex
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import WAD, Cash, Rate, Size, Usd, to_raw
from boros_mcp.venue.api.directory import Asset, Listing

_USD = 1000
_DISTANCE = 0.002
_ORDER_ID = 2**63 + 1
# The builder derives these from the moment's mid rate, by a rule that it does not publish.
_SWAP = ("desiredSwapRate",)

Planner = Callable[[ChainSnapshot], list[Call]]


class Sample(NamedTuple):
    name: str
    calls: Planner
    route: str
    bodies: list[dict[str, Any]]
    choices: tuple[str, ...] = ()  # Fields that the builder fills in by itself.


def samples(market: Listing, asset: Asset) -> list[Sample]:
    """A fence is the cancel of all orders, or the last call of a liquidity removal."""
    acc = MarketAcc.of(
        SAMPLE_OWNER, market.token_id, market.market_id if market.isolated_only else CROSS
    )
    size = Size(_USD * WAD * WAD // asset.price)
    return [
        *_orders(market, acc, size),
        *_upkeep(market.market_id, acc, asset),
        *(_liquidity(market.market_id, size) if market.amm_id else ()),
    ]


def _pinned(step: Step, part: slice = slice(None)) -> Planner:
    return lambda snapshot: step.fix_bounds(snapshot).calls(snapshot)[part]


def _orders(market: Listing, acc: MarketAcc, size: Size) -> list[Sample]:
    id_, tif = market.market_id, TimeInForce.GTC
    rates = {side: round((market.mark_apr or 0) - side.sign * _DISTANCE, 6) for side in Side}
    order = {"marketAcc": to_hex(acc), "marketId": id_, "size": str(size), "tif": int(tif)}
    by_rate = [
        Sample(
            f"a {side.word}",
            _pinned(Order(id_, side, size, tif, limit_rate=Rate(to_raw(repr(rate))))),
            "place-order",
            [order | {"side": int(side), "rate": rate}],
            ("enterMarket", "desiredMatchRate"),
        )
        for side, rate in rates.items()
    ]
    side, limit = Side.LONG, to_raw(repr(rates[Side.LONG]))
    tick = limit_tick(Rate(limit), side, market.tick_step)
    guard = as_json_number(limit - to_raw(repr(_DISTANCE)), -1)
    single = order | {"side": int(side), "limitTick": tick, "desiredRate": guard / WAD}
    bulk = {
        "marketId": id_,
        "cancelData": {"ids": [str(_ORDER_ID)], "isAll": False, "isStrict": False},
        "orders": {"sizes": [str(size)], "limitTicks": [tick], "tif": int(tif), "side": int(side)},
        "desiredRate": guard / WAD,
    }
    group = Group(id_, side, tif, (size,), (tick,), (_ORDER_ID,), desired_rate=guard)
    return [
        *by_rate,
        Sample(
            "an order with a worst rate",
            _pinned(Order(id_, side, size, tif, limit_tick=tick, desired_rate=guard)),
            "place-orders",
            [{"orderRequests": [{"singleOrder": single}]}],
            ("enterMarket",),
        ),
        Sample(
            "a bulk order",
            _pinned(Bulk((group,)), slice(-1, None)),
            "place-orders",
            [{"orderRequests": [{"bulkOrders": {"cross": acc.is_cross, "bulks": [bulk]}}]}],
        ),
    ]


def _upkeep(id_: int, acc: MarketAcc, asset: Asset) -> list[Sample]:
    cancel = {"marketAcc": to_hex(acc), "marketId": id_}
    markets = [{"isCross": acc.is_cross, "marketIds": [id_]}]
    payment = {"isCross": True, "marketId": id_}
    return [
        Sample(
            "a cancel",
            Cancel(id_, (_ORDER_ID,)).calls,
            "cancel-orders",
            [{"markets": [cancel | {"cancelAll": False, "orderIds": [str(_ORDER_ID)]}]}],
        ),
        Sample(
            "a cancel of all",
            Cancel(id_, everything=True).calls,
            "cancel-orders",
            [{"markets": [cancel | {"cancelAll": True}]}],
        ),
        Sample("an entry", lambda now: entering(now, acc, [id_])[-1:], "enter-markets", markets),
        Sample("an exit", lambda now: leaving(now, acc, [id_]), "exit-markets", markets),
        Sample(
            "a cash transfer",
            Transfer(id_, Cash(-WAD)).calls,
            "cash-transfer",
            [{"marketId": id_, "direction": "ISOLATED_TO_CROSS", "amount": str(WAD)}],
        ),
        Sample(
            "a gas top-up",
            GasTopUp(id_, Usd(0), amount=Cash(WAD)).calls,
            "pay-treasury",
            # Boros documents the token's own decimals, and Pendle's own client sends 18.
            [payment | {"amount": str(10**places)} for places in sorted({asset.decimals, 18})],
        ),
    ]


def _liquidity(id_: int, amount: int) -> list[Sample]:
    return [
        Sample(
            "a liquidity deposit",
            # Its third call is the last one of a removal.
            _pinned(AddLiquidity(id_, Cash(amount), 1), slice(2)),
            "add-liquidity-to-amm",
            [{"root": SAMPLE_OWNER, "marketId": id_, "netCashIn": str(amount), "minLpOut": "1"}],
            _SWAP,
        ),
        Sample(
            "a liquidity removal",
            _pinned(RemoveLiquidity(id_, amount, Cash(1))),
            "remove-liquidity-from-amm",
            [{"marketId": id_, "lpToRemove": str(amount), "minCashOut": "1"}],
            _SWAP,
        ),
    ]
