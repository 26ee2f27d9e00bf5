"""The planners as a program uses them: with no tool, and with nothing cut for a model."""

from decimal import Decimal

import pytest

from boros_mcp.execution.route import Ask
from boros_mcp.notices import Asked, collecting
from boros_mcp.protocol import parsing
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import WAD
from boros_mcp.settings import Settings
from boros_mcp.strategies.backtest import jobs
from boros_mcp.strategies.ladder import LadderRequest, plan_ladder
from boros_mcp.strategies.roll import plan_roll
from boros_mcp.tools.framework.definition import load
from boros_mcp.wiring import App


@pytest.fixture
async def app(sandbox):
    async with App(Settings.load(sandbox.env)) as app:
        yield app


async def whole(app, name, arguments):
    tool = load(name)
    with collecting(Asked(name, arguments), whole=True):
        return await tool.handler(app, tool.params.model_validate(arguments))


async def test_a_rolls_steps_move_the_position(app, sandbox):
    await sandbox.owner.order(4, "long", 5)
    plan = await plan_roll(app.venue, app.owner(), 4)
    await app.engine.execute(plan.steps, Ask("roll", {}))
    assert plan.roll.size == 5 * WAD
    assert (await sandbox.position(4), await sandbox.position(1)) == (0, 5)


async def test_a_ladders_steps_rest_exactly_its_rungs(app, sandbox):
    request = LadderRequest(parsing.size("0.1"), 1, list(Side), 3, None, 24)
    plan = await plan_ladder(app.venue, app.owner(), request)
    await app.engine.execute(plan.steps, Ask("ladder", {}))
    resting = sorted((o.side, o.rate, o.size) for o in await sandbox.open_orders(1))
    assert (len(resting), resting) == (6, sorted(plan.ranked[0].rungs))


async def test_an_unknown_amount_is_none_in_python_and_a_word_in_json(app):
    plan = await whole(app, "find_arbitrage", {"notionalUsd": 50_000, "perpFee": "1bp"})
    shown = plan.to_json()
    assert (plan.net_usd, plan.costs.perp_slippage_usd) == (None, None)
    assert (shown["netUsd"], shown["costs"]["perpSlippageUsd"]) == ("unknown", "unknown")
    assert (plan.costs.perp_fees_usd, shown["costs"]["perpFeesUsd"]) == (Decimal(20), "20")


async def test_a_program_gets_every_screened_market(app):
    screen = await whole(app, "screen_markets", {"limit": 1})
    assert len(screen.items) == screen.total > 1
    assert not any("larger limit" in gap for gap in screen.gaps)


async def test_a_program_waits_for_the_end_of_a_backtest(app, monkeypatch):
    monkeypatch.setattr(jobs, "PATIENCE_SECONDS", 0.001)
    monkeypatch.setattr(jobs, "_REPORTS_PER_CALL", 1)
    asked = {"markets": "Hyperliquid BTC", "side": "short", "size": "$100k"}
    report = await whole(app, "backtest", asked)
    assert (report.finished, len(report.items), report.items[0].fees) == (True, 3, None)


async def test_a_malformed_figure_of_the_api_stops_no_risk_assessment(client, sandbox):
    def lie(reply):
        for row in reply["results"]:
            row["data"]["dailyVolatility"] = "high"

    await sandbox.owner.order(1, "long", 200)
    sandbox.api.rewrite("/v1/markets", lie)
    (account,) = (await client.call("assess_risk"))["items"]
    (position,) = account["positions"]
    assert position["floatingApr"] is not None
    assert (position["distancePoints"] > 0, position.get("distanceInDailyRanges")) == (True, None)
