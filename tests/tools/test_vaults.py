from decimal import Decimal

import pytest

from boros_mcp.protocol.abi import AMM
from boros_mcp.protocol.ids import AMM_ACCOUNT, MarketAcc, from_hex
from boros_mcp.protocol.units import WAD, time_text
from tests.events.scenes import logged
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


async def run_to_the_edge(sandbox):
    await sandbox.move_rate(7, "0.01")


async def test_leaving_an_amm_at_its_edge_is_priced_on_the_book(client, sandbox):
    await deposit(client, 7, "2000")
    await run_to_the_edge(sandbox)

    reply = await client.envelope("get_vault_info", {"marketId": 7})
    paid = (await client.call("remove_liquidity", {"marketId": 7, "all": True}))["cashOut"]

    vault = reply["data"]["vault"]
    assert float(vault["user"]["valueAfterExit"]) == pytest.approx(float(paid), rel=1e-4)
    assert vault["roundTripCostFraction"] > 0
    assert any("edge of the rates" in text for text in reply["warnings"])


async def test_a_vaults_loss_is_foreseen_and_then_told(client, runner, sandbox):
    await deposit(client, 7, "2000")
    assert "attention" not in await client.call("get_portfolio_summary")
    for terms in ({"marketId": 7, "healthBelow": 1.5}, {"healthBelow": 1.5}):
        assert "vaultLossAbove" in (await client.fail("set_alert", terms))["hint"]
    unheld = await client.fail("set_alert", {"marketId": 3, "vaultLossAbove": 0.1})
    assert unheld["code"] == "NO_POSITION"
    for loss in (0.05, 0.9):
        await client.call("set_alert", {"marketId": 7, "vaultLossAbove": loss})
    await runner.run()
    assert not runner.events("alert")
    move = 0.01 - (await sandbox.market(7)).mark / WAD
    scenario = {"rateMove": round(move, 6), "days": 0}
    (foreseen,) = (await client.call("assess_risk", scenario))["vaultStress"]

    await run_to_the_edge(sandbox)
    await runner.run()

    summary = await client.call("get_portfolio_summary")
    lost, said = (
        2000 - float(x) for x in (summary["vaults"][0]["value"], foreseen["valueInScenario"])
    )
    assert lost == pytest.approx(said, rel=0.05)
    assert {row["kind"] for row in summary["attention"]} == {"vault_loss", "vault_at_edge"}
    assert {row["code"] for row in await logged(client, "warning")} == {
        "vault_loss",
        "vault_at_edge",
    }
    (alert,) = runner.events("alert")
    assert "The alert was for 5% or more" in alert.text


async def test_the_list_says_that_it_is_no_ranking(client):
    data = await client.call("get_vault_info")
    ends = [row["cutOff"] for row in data["items"]]
    assert (ends, "latest first" in data["order"]) == (sorted(ends, reverse=True), True)


async def test_funding_against_a_vault_is_foreseen_and_told_as_the_loss_grows(
    client, connect, sandbox
):
    fresh = (await client.call("get_vault_info", {"marketId": 10}))["vault"]
    await deposit(client, 10, "2000")
    await sandbox.move_rate(10, str(round(fresh["impliedRate"] - 0.045, 4)))
    moved = (await client.call("get_portfolio_summary"))["vaults"][0]["value"]
    assert 0.5 < (1 - float(moved) / 2000) / fresh["lossAtFivePointsFraction"] <= 1
    await sandbox.set_funding(10, "-0.25")
    await sandbox.advance(hours=8)
    client = await connect()  # The first keeps Boros's rates for a minute of real time.
    scenario = {"rateMove": 0, "fundingApr": -0.25, "days": 7}
    (foreseen,) = (await client.call("assess_risk", scenario))["vaultStress"]
    reply = await client.envelope("get_vault_info", {"marketId": 10})
    assert any("of its value a day" in text for text in reply["warnings"])

    await sandbox.advance(hours=7 * 24)

    before = float(foreseen["value"])
    lost = before - float((await client.call("get_portfolio_summary"))["vaults"][0]["value"])
    assert lost == pytest.approx(before - float(foreseen["valueInScenario"]), rel=0.05)
    daily = -reply["data"]["vault"]["dailyCarryFraction"]
    assert lost == pytest.approx(7 * daily * before, rel=0.05)
    told = len(await logged(client, "warning"))
    await sandbox.advance(hours=7 * 24)
    assert len(await logged(client, "warning")) == told + 1
