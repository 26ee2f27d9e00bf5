"""The one number: the most that the assistant's own actions can cost in a day."""

from decimal import Decimal

import pytest

from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.owner import complete_link
from boros_mcp.venue.rpc import RpcUnavailable
from tests.support.browser import _chromium, _wallet_host, browser  # noqa: F401
from tests.support.harness import exact
from tests.wallet.helpers import opened


async def worst(client):
    data = await client.call("get_limits")
    parts = {name: Decimal(part) for name, part in data["worstDailyCostParts"].items()}
    assert Decimal(data["worstDailyCost"]) == sum(parts.values())
    return parts


async def years_left(sandbox, market_id):
    return exact((await sandbox.market(market_id)).value(WAD, WAD))


async def test_it_follows_the_contracts_bounds_for_the_book_and_the_amm(client, sandbox):
    await client.call("change_limits", {"markets": [1, 3]})
    with_amm = await worst(client)
    await client.call("change_limits", {"markets": [1]})
    book = await worst(client)

    closable = 2_500_000 * await years_left(sandbox, 1)
    assert (book["budget"], book["gas"]) == (500, 35)
    assert book["closes"] == pytest.approx(closable * Decimal("0.0035"), abs=1)
    assert book["closes"] + book["stops"] == pytest.approx(
        closable * Decimal("0.0125"), rel=Decimal("0.005")
    )
    # The pool of market 3 trades from its mark of 11% up to 50%.
    assert with_amm["stops"] == pytest.approx(closable * Decimal("0.387"), rel=Decimal("0.01"))


async def test_a_stop_into_an_emptied_book_stays_within_it_beyond_max_exposure(client, sandbox):
    await sandbox.owner.order(1, "long", "100")
    stop = {"marketId": 1, "type": "stop_loss", "stopApr": 0.0795, "mode": "execute"}
    await client.call("place_stop_order", stop)
    nothing = dict.fromkeys(("maxExposure", "dailyNotional", "dailyCost", "dailyGas"), 0)
    await client.call("change_limits", nothing | {"markets": [1]})
    stated = sum((await worst(client)).values())

    await sandbox.maker.cancel_all(1)
    await sandbox.maker.order(1, "long", "0.1", "0.079")
    await sandbox.taker.order(1, "short", "0.1")
    await sandbox.maker.order(1, "long", "100", "0.0675")
    before = (await sandbox.account()).equity
    await sandbox.advance(600)

    lost = exact(before - (await sandbox.account()).equity) * 2500
    assert await sandbox.position(1) == 0
    assert stated / 3 < lost <= stated


async def test_it_is_unknown_rather_than_low_when_the_markets_cannot_be_read(client, monkeypatch):
    chain = (await client.backend.app()).venue.chain
    snapshot = chain.snapshot

    async def without_markets(market_ids=(), *more, **named):
        if market_ids:
            raise RpcUnavailable("it is down")
        return await snapshot(market_ids, *more, **named)

    monkeypatch.setattr(chain, "snapshot", without_markets)

    assert (await client.call("get_limits"))["worstDailyCost"] is None


@pytest.mark.parametrize(
    ("tool", "arguments"), [("change_limits", {}), ("setup_agent", {"force": True})]
)
async def test_the_page_says_it_for_the_figures_typed(client, browser, tool, arguments):  # noqa: F811
    parts = await worst(client)
    _, tab = await opened(client, browser, await browser.wallet(), tool, arguments)
    await tab.shows(f"at most ${sum(parts.values()):,} in 24 hours")

    await tab.fill("Fees and loss against mark", "1500")

    await tab.shows(f"it is ${sum(parts.values()) - parts['stops'] + 1000:,}.")
    await tab.inspect(f"worst-cost-{tool}")


async def test_a_link_that_loosens_says_what_get_limits_says_afterwards(client, browser):  # noqa: F811
    started, tab = await opened(
        client, browser, await browser.wallet(), "change_limits", {"maxExposure": 3e6}
    )
    await tab.shows("in 24 hours, apart from market moves")
    shown = await tab.page.locator("main").inner_text()
    await tab.inspect("worst-cost-loosened")

    await complete_link(started["url"])

    assert f"at most ${sum((await worst(client)).values()):,} in" in shown
