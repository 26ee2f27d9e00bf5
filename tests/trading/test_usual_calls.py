"""Whatever reaches the relay is a call that Boros's builder returns for some request."""

import random

import pytest

from boros_mcp.execution.steps.bounds import as_json_number
from boros_mcp.protocol.ids import CROSS, MarketAcc, to_hex
from boros_mcp.sandbox.api.calldata import decode
from tests.support.trading import close, entry, impatient, limit, market

pytestmark = pytest.mark.usefixtures(impatient.__name__)
EXECUTE = {"mode": "execute"}


def request_for(sandbox, function, fields):
    """The builder's route and body that should give this call."""

    def token(market_id):
        return sandbox.world.tokens[sandbox.world.markets[market_id].token_id]

    def acc(cross, market_id):
        where = CROSS if cross else market_id
        packed = MarketAcc.of(sandbox.owner.address, token(market_id).token_id, where)
        return {"marketAcc": to_hex(packed), "marketId": market_id}

    def pool(amm_id):
        return {"marketId": amm_id // 10}

    def texts(numbers):
        return [*map(str, numbers)]

    match function, fields:
        case "placeSingleOrder", ((cross, id_, amm, side, tif, size, tick), _, old, *_, rate):
            order = acc(cross, id_) | {"ammId": amm, "side": side, "tif": tif, "size": str(size)}
            order |= {"limitTick": tick, "desiredRate": rate / 10**18, "preCancelOrderId": str(old)}
            return "place-orders", {"orderRequests": [{"singleOrder": order}]}
        case "bulkOrders", (cross, [(id_, (tif, side, sizes, ticks), (ids, all_, strict))], [rate]):
            orders = {"tif": tif, "side": side, "sizes": texts(sizes), "limitTicks": ticks}
            bulk = {"marketId": id_, "orders": orders, "desiredRate": rate / 10**18}
            bulk["cancelData"] = {"ids": texts(ids), "isAll": all_, "isStrict": strict}
            return "place-orders", {
                "orderRequests": [{"bulkOrders": {"cross": cross, "bulks": [bulk]}}]
            }
        case "bulkCancels", (cross, id_, all_, ids):
            cancel = acc(cross, id_) | {"cancelAll": all_, "orderIds": texts(ids)}
            return "cancel-orders", {"markets": [cancel]}
        case "enterExitMarkets", (cross, enter, ids):
            return f"{'enter' if enter else 'exit'}-markets", {"isCross": cross, "marketIds": ids}
        case "cashTransfer", (id_, amount):
            way = "CROSS_TO_ISOLATED" if amount > 0 else "ISOLATED_TO_CROSS"
            return "cash-transfer", {"marketId": id_, "direction": way, "amount": str(abs(amount))}
        case "payTreasury", (cross, id_, amount):
            native = str(amount // 10 ** (18 - token(id_).decimals))
            return "pay-treasury", {"isCross": cross, "marketId": id_, "amount": native}
        case "ammCashTransfer", (id_, 0, True):
            amounts = {"lpToRemove": "1", "minCashOut": "1"}
            return "remove-liquidity-from-amm", {"marketId": id_} | amounts
        case "ammCashTransfer", (id_, cash, _):
            amounts = {"netCashIn": str(cash), "minLpOut": "1", "root": sandbox.owner.address}
            return "add-liquidity-to-amm", {"marketId": id_} | amounts
        case "addLiquiditySingleCashToAmm", (_, amm, _, cash, least, *_):
            amounts = {"netCashIn": str(cash), "minLpOut": str(least)}
            return "add-liquidity-to-amm", pool(amm) | amounts | {"root": sandbox.owner.address}
        case "removeLiquiditySingleCashFromAmm", (_, amm, lp, least, *_):
            amounts = {"lpToRemove": str(lp), "minCashOut": str(least)}
            return "remove-liquidity-from-amm", pool(amm) | amounts


async def assert_usual(sandbox, since=0):
    """Gives the functions that were called."""
    calls = [call for sent in sandbox.relay.submissions[since:] for call in sent["datas"]]
    for call in calls:
        function, fields = decode(call["calldata"])
        path, body = request_for(sandbox, function, fields)
        reply = await sandbox.post(f"/v1/calldata-builder/agent/{path}", body)
        # The last word of a pool's call is a rate that the builder derives from the moment's mid.
        length = -64 if "Liquidity" in function else None
        built = {
            (each["accountId"], each["calldata"][:length])
            for each in reply.get("calls") or reply["executeParams"]
        }
        assert (int(call["message"]["account"][-2:], 16), call["calldata"][:length]) in built
    return {decode(call["calldata"])[0] for call in calls}


async def test_every_kind_of_call(client, sandbox):
    sandbox.world.usd_prices["BTC"] = 100_003
    # The builder is asked afterwards, so the first deposit's entry is left to `doctor`.
    await client.call("add_liquidity", {"marketId": 3, "humanCash": 0.5} | EXECUTE)
    await client.call("pay_gas", {"marketId": 2, "amount": 1})
    await client.call("enter_exit_markets", {"action": "enter", "marketIds": [1, 3, 5]})
    for market_id in (6, 7):
        transfer = {"marketId": market_id, "direction": "cross_to_isolated", "humanAmount": 50}
        await client.call("cash_transfer", transfer | EXECUTE)
    isolated = {"action": "enter", "marketIds": [6, 7], "marginMode": "isolated"}
    await client.call("enter_exit_markets", isolated)
    first, second, third = [
        (await client.call("place_order", limit(size)))["orderIds"] for size in "123"
    ]
    await client.call("cancel_orders", {"marketId": 1, "orderIds": first})
    replacement = entry(tif="GTC", rate="0.071", preCancelOrderId=second[0])
    await client.call("place_orders", {"entries": [replacement]})
    orders = {"side": "long", "sizes": ["1", "2"], "limitTicks": [600, 610], "timeInForce": "ALO"}
    bulk = {"marketId": 1, "orders": orders, "cancelData": {"ids": third, "isAll": True}}
    await client.call("place_orders", {"entries": [{"bulks": [bulk]}]})
    await client.call("cancel_orders", {"marketId": 1, "cancelAll": True})
    await client.call("add_liquidity", {"marketId": 3, "humanCash": 1} | EXECUTE)
    await client.call("remove_liquidity", {"marketId": 3, "all": True} | EXECUTE)
    await client.call("place_order", market(market_id=3))

    assert len(await assert_usual(sandbox, since=1)) == 9


async def test_a_full_close(client, sandbox):
    await sandbox.owner.order(1, "long", "1")
    await client.call("close_position", close())
    await sandbox.owner.send(sandbox.owner.enter_call(1))  # It reverts unless the close has left.

    assert await assert_usual(sandbox) == {"placeSingleOrder", "enterExitMarkets"}


@pytest.mark.fault("F7")
@pytest.mark.parametrize("refused", ["nothing", "ammCashTransfer"])
async def test_a_fence_which_also_changes_nothing(client, sandbox, refused):
    await sandbox.owner.order(1, "long", "1", "0.07")
    await sandbox.owner.order(4, "long", "1")
    before = await sandbox.account()
    sandbox.relay.fail_next(201, [{"error": "[SIMULATE] Not enough margin"}])
    await client.fail("place_order", market())
    sandbox.relay.refuse(refused)
    sandbox.relay.refuse("placeSingleOrder")

    await client.fail("place_order", market())

    after = await sandbox.account()
    assert await sandbox.agent_nonce() > int(
        sandbox.relay.submissions[0]["datas"][0]["message"]["nonce"]
    )
    assert (after.cash, after.position(1).orders) == (before.cash, before.position(1).orders)
    await assert_usual(sandbox)


async def test_an_order_under_ten_dollars_is_not_signed(client, sandbox):
    error = await client.fail("place_order", market("$9"))

    assert (error["code"], sandbox.relay.submissions) == ("MIN_ORDER_VALUE", [])


def test_any_rate_has_a_neighbour_that_a_json_number_can_carry():
    rolls = random.Random(1)
    for _ in range(3000):
        rate, way = rolls.randint(-(10**20), 10**20) >> rolls.randint(0, 30), rolls.choice((1, -1))
        near = as_json_number(rate, way)
        assert int(near / 10**18 * 1e18) == near and 0 <= (near - rate) * way < 10**13
