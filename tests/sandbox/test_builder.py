import pytest

from boros_mcp.protocol.abi import ROUTER
from boros_mcp.protocol.ids import MarketAcc, from_hex, to_hex

PATH = "/v1/calldata-builder/agent/place-order"


@pytest.fixture
def order(sandbox):
    acc = MarketAcc.of(sandbox.owner.address, 2)
    return {"marketAcc": to_hex(acc), "marketId": 3, "side": 0, "size": str(10**18), "tif": 0}


async def built(sandbox, order):
    (call,) = (await sandbox.post(PATH, order))["calls"]
    (request,) = ROUTER["placeSingleOrder"].decode_input(from_hex(call["calldata"]))
    return call["resolved"], request


async def test_a_long_rounds_down_and_a_short_up(sandbox, order):
    long, _ = await built(sandbox, order | {"rate": 0.1})
    short, request = await built(sandbox, order | {"rate": 0.1, "side": 1})

    assert long["actualRate"] < 0.1 < short["actualRate"]
    assert request["order"]["tick"] == short["limitTick"] == long["limitTick"] + 1
    assert request["order"]["ammId"] == 30


async def test_a_market_order_has_the_extreme_tick_and_a_guard_off_mid(sandbox, order):
    _, request = await built(sandbox, order | {"tif": 2, "slippage": 0.005, "ammId": 0})

    assert (request["order"]["tick"], request["order"]["ammId"]) == (32767, 0)
    assert request["desiredMatchRate"] / 1e18 == pytest.approx(0.115, abs=0.001)


ACC = to_hex(MarketAcc.of("0x" + "11" * 20, 2))
SINGLE = {"marketAcc": ACC, "marketId": 1, "side": 0, "size": str(10**18), "tif": 0, "rate": 0.07}


async def test_what_the_documents_rule_out_is_refused(sandbox):
    def single(**fields):
        return {"orderRequests": [{"singleOrder": SINGLE | fields}]}

    transfer = {"marketId": 1, "direction": "CROSS_TO_ISOLATED"}
    for path, body in [
        ("place-orders", single()),
        ("place-orders", single(slippage=0.01, desiredRate=0.08)),
        ("place-orders", single(slippage=0.01, limitTick=300)),
        ("place-orders", single(desiredRate="0.08")),
        ("place-orders", single(slippage=0.01, size=str(10**15))),
        ("place-orders", {"orderRequests": [{}]}),
        ("cancel-orders", {"markets": [{"marketAcc": ACC, "marketId": 1, "cancelAll": False}]}),
        ("cancel-orders", {"markets": [{"marketAcc": ACC, "marketId": 2, "cancelAll": True}]}),
        ("exit-markets", {"marketIds": []}),
        ("enter-markets", {"marketIds": [1, 4], "isCross": False}),
        ("cash-transfer", transfer | {"amount": "0"}),
        ("cash-transfer", transfer | {"amount": "-1"}),
        ("remove-liquidity-from-amm", {"marketId": 3, "lpToRemove": "1", "minCashOut": "0"}),
        ("remove-liquidity-from-amm", {"marketId": 1, "lpToRemove": "1", "minCashOut": "1"}),
    ]:
        reply = await sandbox.request("POST", f"/v1/calldata-builder/agent/{path}", json=body)
        assert reply.status == 400, (path, body)
    await sandbox.post("/v1/calldata-builder/agent/place-orders", single(desiredRate=0.08))
