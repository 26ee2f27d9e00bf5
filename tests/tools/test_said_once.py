"""Reports say each thing once, by one name, and leave out rows of zeros."""

from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.default_world import WBTC
from tests.events.scenes import rest_best_bid
from tests.support.trading import market


async def test_a_month_with_a_maturity_an_emptied_token_and_an_expired_agent(client, sandbox):
    await sandbox.owner.send(sandbox.contracts.router("requestVaultWithdrawal", WBTC, 50_000_000))
    await client.call("place_order", market("2", "short", market_id=4))
    await rest_best_bid(client, sandbox, "1")
    await sandbox.taker.order(1, "short", "1")

    news = await client.envelope("get_events")
    assert news["data"]["items"][0]["urgency"] == "urgent"
    assert "events" not in news

    await sandbox.advance(days=1)
    later = await sandbox.now()
    await sandbox.advance(days=31)

    collateral = await client.envelope("get_collateral")
    held = {p["marketId"]: p for row in collateral["data"]["items"] for p in row["positions"]}
    assert (held[4]["isMatured"], held[1]["isMatured"]) == (True, False)
    assert str(collateral).count("expired on") == 1
    assert (await sandbox.account()).position(4).size == -2 * WAD

    kinds = [
        {row["kind"] for row in (await client.call("get_events", period))["items"]}
        for period in ({"since": later}, {"before": later})
    ]
    assert "maturity" in kinds[0] - kinds[1] and "fill" in kinds[1] - kinds[0]
    backwards = await client.fail("get_events", {"since": later, "before": later - 1})
    assert backwards["message"] == "before: it is not after since."

    period = {"since": await sandbox.now() - 3600}
    explained, stated = [await client.call(t, period) for t in ("explain_pnl", "get_statement")]
    for report in (explained, stated):
        assert [row["collateral"] for row in report["byToken"]] == ["WETH", "USDT0"]
    for name in ("openingBalance", "closingBalance"):
        assert stated["byToken"][0][name] == explained["byToken"][0][name]
    assert stated["byToken"][1]["usd"].keys() == {"openingBalance", "totalPnl", "closingBalance"}
    assert not any("vaultPnl" in row for row in explained["byMarket"])
