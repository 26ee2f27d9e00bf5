from decimal import Decimal

import pytest

from boros_mcp.protocol.abi import AMM
from boros_mcp.protocol.ids import AMM_ACCOUNT, MarketAcc, from_hex
from boros_mcp.protocol.units import WAD, time_text
from tests.support.harness import exact


def pool_of(sandbox, market_id):
    address = sandbox.world.markets[market_id].amm.address
    return lambda name, *arguments: sandbox.read(AMM.call(address, name, *arguments))


async def deposit(client, market_id, cash):
    await client.call(
        "add_liquidity", {"marketId": market_id, "humanCash": cash, "mode": "execute"}
    )


async def vault_of(client, market_id):
    return (await client.call("get_vault_info", {"marketId": market_id}))["vault"]


@pytest.mark.parametrize(("asked", "market_id"), [({"marketId": 3}, 3), ({"ammId": "70"}, 7)])
async def test_amm_info_is_the_pools_state(client, sandbox, asked, market_id):
    info = await client.call("get_amm_info", asked | {"include": "all"})

    pool = pool_of(sandbox, market_id)
    state = await pool("readState")
    assert (info["marketId"], info["ammId"]) == (market_id, await pool("AMM_ID"))
    assert info["impliedRate"] == pytest.approx(await pool("impliedRate") / WAD, abs=1e-6)
    assert info["feeRate"] == await pool("feeRate") / WAD
    assert Decimal(info["totalLp"]) == exact(state["totalLp"])
    assert info["cutOffTimestamp"] == time_text(state["cutOffTimestamp"])


@pytest.mark.parametrize(
    ("tool", "asked"),
    [
        ("get_amm_info", {"marketId": 1}),
        ("get_amm_info", {"ammId": 5}),
        ("get_vault_info", {"marketId": 1}),
    ],
)
async def test_a_market_without_a_pool_says_so(client, tool, asked):
    assert (await client.fail(tool, asked))["code"] == "AMM_NOT_FOUND"


@pytest.mark.newcomer
async def test_vaults_are_listed_without_an_account(client, sandbox):
    rows = (await client.call("get_vault_info", {"fullDetail": True}))["items"]

    assert [row["marketId"] for row in rows] == [3, 9, 7, 10]
    for row in rows:
        acc = MarketAcc(from_hex(sandbox.world.markets[row["marketId"]].amm.market_acc))
        account = (await sandbox.chain.snapshot(accs=[acc])).accounts[acc]
        assert float(row["totalValue"]) == pytest.approx(account.equity / WAD)
        assert row["lowestRate"] < row["impliedRate"] < row["highestRate"]
        assert row["acceptsDeposits"]
        assert "user" not in row


@pytest.mark.parametrize(("market_id", "token_id", "cash"), [(3, 2, "0.5"), (7, 3, "1000")])
async def test_a_round_trip_costs_about_what_is_quoted(client, sandbox, market_id, token_id, cash):
    quoted, before = await vault_of(client, market_id), await sandbox.cash(token_id)
    await deposit(client, market_id, cash)
    holding = (await vault_of(client, market_id))["user"]

    acc = MarketAcc.of(sandbox.owner.address, token_id, market_id, AMM_ACCOUNT)
    assert Decimal(holding["totalLp"]) == exact(await pool_of(sandbox, market_id)("balanceOf", acc))
    between = await sandbox.cash(token_id)
    leave = {"marketId": market_id, "humanLp": holding["totalLp"], "mode": "execute"}
    await client.call("remove_liquidity", leave)

    after = await sandbox.cash(token_id)
    lost = float(before - after - Decimal(quoted["entranceFee"]))
    assert lost / float(cash) == pytest.approx(quoted["roundTripCostFraction"], rel=0.02)
    assert float(after - between) == pytest.approx(float(holding["valueAfterExit"]), rel=3e-5)


@pytest.mark.parametrize(("market_id", "token_id"), [(3, 2), (7, 3)])
async def test_a_deposit_in_dollars_gets_back_what_was_said(client, sandbox, market_id, token_id):
    vaults = (await client.call("get_vault_info", {"deposit": "$500"}))["items"]
    (said,) = (vault["deposit"] for vault in vaults if vault["marketId"] == market_id)
    before = await sandbox.cash(token_id)

    await deposit(client, market_id, said["amount"])
    held = (await vault_of(client, market_id))["user"]["totalLp"]
    await client.call(
        "remove_liquidity", {"marketId": market_id, "humanLp": held, "mode": "execute"}
    )

    lost = float(before - await sandbox.cash(token_id))
    assert lost == pytest.approx(float(said["amount"]) - float(said["backToday"]), rel=0.02)
    assert said["fits"]
    assert 498 < float(said["backTodayUsd"]) < 500


async def test_a_deposit_in_tokens_needs_its_vault(client):
    assert (await client.fail("get_vault_info", {"deposit": "500"}))["details"][
        "field"
    ] == "deposit"


async def test_the_holders_return_shows_a_loss_that_the_yield_hides(client, sandbox):
    await deposit(client, 3, "0.5")
    await sandbox.move_rate(3, "0.07")

    vault = await vault_of(client, 3)
    rewards = await client.call("get_amm_user_rewards")

    user = vault["user"]
    assert user["returnAfterExitFraction"] < user["returnFraction"] < 0 < vault["lpApy"]
    (added,) = await sandbox.events("AddLiquiditySingleCashToAmm")
    assert float(user["paid"]) == pytest.approx(added.args["netCashIn"] / WAD)
    assert vault["daysToRecoverCost"] == pytest.approx(
        365 * vault["roundTripCostFraction"] / vault["lpApy"], abs=0.06
    )
    swap = (await sandbox.events("Swap"))[-1].args
    share = float(user["totalLp"]) / float(vault["totalLp"])
    earned = (await sandbox.market(3)).value(swap["fee"], WAD) / WAD * share
    assert float(rewards["items"][0]["swapFeeRewards"]) == pytest.approx(earned, rel=0.01)


async def test_a_return_that_cannot_be_known_is_not_shown_as_zero(client, sandbox):
    await deposit(client, 3, "0.5")
    sandbox.api.fail("/v1/accounts/amm-states", 400)
    reply = await client.envelope("get_vault_info", {"marketId": 3})
    assert reply["data"]["vault"]["user"].keys() == {"totalLp", "value", "valueAfterExit"}
    assert "unknown" in reply["warnings"][0]


async def test_a_pool_past_its_cut_off_or_maturity_is_closed(client, sandbox):
    await sandbox.advance(days=55)
    assert (await client.envelope("get_amm_info", {"marketId": 7}))["data"]["isCutOffReached"]
    assert not (await vault_of(client, 7))["acceptsDeposits"]
    await sandbox.advance(days=2)
    data = await client.call(
        "get_vault_info", {"includeMatured": True, "limit": 1, "resumeToken": "row-2"}
    )
    assert [(row["marketId"], row["roundTripCostFraction"]) for row in data["items"]] == [(7, 0)]
