"""The index is rebuilt from events alone, so the chain's own views are its check."""

from boros_mcp.protocol.ids import pack_account
from boros_mcp.protocol.units import WAD, to_raw
from boros_mcp.sandbox.api.index import indexed
from tests.support.faults.index import freeze_index, thaw_index


async def test_every_indexed_position_and_order_is_on_the_chain(sandbox):
    await sandbox.owner.order(1, "long", "7")
    await sandbox.owner.order(1, "short", "3", "0.0801")
    await sandbox.taker.order(1, "long", "2")
    await sandbox.settle(1)
    index = await indexed(sandbox.ctx)

    logs = [each for account in index.accounts.values() for each in account.positions.values()]
    chain = await sandbox.chain.snapshot(accs=[log.acc for log in logs])
    assert len(logs) > 10
    for log in logs:
        position = chain.accounts[log.acc].position(log.market.market_id)
        resting = {i: o.unfilled for i, o in log.market.resting.items() if o.acc == log.acc}
        assert log.held.size == position.size
        assert resting == {order.id: order.size for order in position.orders}


async def test_settlements_have_the_rate_that_the_feed_paid(sandbox):
    await sandbox.settle(3)
    await sandbox.set_funding(3, "0.25")
    await sandbox.owner.order(3, "short", "4")
    await sandbox.settle(3, periods=2)

    index = await indexed(sandbox.ctx)
    funding = index.markets[3].fundings[-1]
    assert (funding.end - funding.start, round(funding.rate / WAD, 9)) == (3600, 0.25)
    assert len(index.account(pack_account(sandbox.owner.address)).payments(3)) == 2


async def test_a_frozen_index_trails_the_chain_until_it_is_thawed(sandbox):
    await freeze_index(sandbox.ctx)
    await sandbox.owner.order(1, "long", "1")
    ask = {"root": sandbox.owner.address}

    behind = await sandbox.get("/v1/accounts/active-positions", **ask)
    thaw_index(sandbox.ctx)
    level = await sandbox.get("/v1/accounts/active-positions", **ask)

    assert behind["results"] == []
    assert behind["syncStatus"]["blockNumber"] < level["syncStatus"]["blockNumber"]
    assert [row["signedSize"] for row in level["results"]] == [str(WAD)]


async def test_the_api_finds_the_accounts_that_the_product_reads_from_the_chain(sandbox, client):
    await sandbox.owner.order(1, "long", "1", "0.07")
    await sandbox.owner.deposit(3, "40", 6)

    by_root = await sandbox.get("/v1/accounts/market-acc-infos-by-root", root=sandbox.owner.address)
    accs = [row["marketAcc"] for row in by_root["results"]]
    named = await sandbox.post("/v1/accounts/market-acc-infos", {"marketAccs": accs})
    entered = await sandbox.get("/v1/accounts/entered-markets", marketAcc=accs[1])

    ours = (await client.call("get_collateral"))["items"]
    assert {row["marketAcc"]: to_raw(row["totalCash"]) for row in ours} == {
        row["marketAcc"]: int(row["totalCash"]) for row in by_root["results"]
    }
    assert named["results"] == by_root["results"]
    assert entered["results"] == [{"marketId": 1, "isMatured": False}]
