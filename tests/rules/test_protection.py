"""protect_account, on the chain."""

from decimal import Decimal

import pytest

from boros_mcp.protocol.units import WAD
from boros_mcp.rules.view import Wants
from boros_mcp.sandbox.default_world import USDT
from boros_mcp.sandbox.market_makers import MarketMakers
from tests.support.guarded import guarded
from tests.support.trading import grant

# Market 1 is at 8%, and 20 WETH behind this long make a health of about 2.
LONG = 1600


async def protect(client, **terms) -> str:
    preview = await client.call("protect_account", terms)
    done = await client.call("confirm_action", {"previewId": preview["previewId"]})
    return done["rule"]["ruleId"]


async def buy(sandbox, market_id=1, size=LONG, apr="0.0801", side="long"):
    await sandbox.maker.cancel_all(market_id)
    await sandbox.maker.order(market_id, "short" if side == "long" else "long", size, apr)
    await sandbox.owner.order(market_id, side, size)


async def health(sandbox, *where) -> float:
    return (await sandbox.account(*where)).health / WAD


def told(runner, words):
    return [event for event in runner.events("rule") if words in event.text]


async def test_under_its_initial_margin_and_with_no_budget_it_cuts_just_enough(
    client, runner, sandbox
):
    await buy(sandbox)
    await sandbox.owner.order(1, "long", 5, "0.03")
    await sandbox.owner.order(1, "short", LONG - 10, "0.15")
    await client.call("change_limits", {"dailyCost": 0, "dailyNotional": 0, "mode": "execute"})
    rule_id = await protect(client, healthBelow=1.4, targetHealth=1.7)
    await runner.run()
    assert len(await sandbox.open_orders(1)) == 2

    await sandbox.move_rate(1, "0.052")
    assert (await sandbox.account()).free_margin < 0
    for _ in range(6):  # The book is deep enough only if its maker comes back.
        await runner.run()
        await sandbox.move_rate(1, "0.052")

    assert 1.69 < await health(sandbox) < 1.73
    assert 0 < await sandbox.position(1) < LONG
    assert await sandbox.open_orders(1) == []
    assert len(told(runner, "bringing it back")) == len(told(runner, " again.")) == 1

    # Between the level and the target, nothing happens.
    before = runner.rule(rule_id).actions
    await sandbox.move_rate(1, "0.049")
    await runner.run()
    assert 1.4 < await health(sandbox) < 1.69
    assert (runner.rule(rule_id).status, runner.rule(rule_id).actions) == ("active", before)


async def test_in_a_thin_book_it_takes_what_is_near_says_so_and_stops_at_its_cap(
    client, runner, sandbox
):
    await buy(sandbox)
    await sandbox.maker.order(1, "long", 20, "0.0795")
    await sandbox.maker.order(1, "long", 5000, "0.07")
    rule_id = await protect(client, healthBelow=3, maxCut=0.05)
    await runner.run()
    await runner.run()

    assert await sandbox.position(1) == LONG - 20
    (stuck,) = told(runner, "can do no more")
    assert stuck.urgency.word == "urgent"

    await sandbox.maker.order(1, "long", 5000, "0.0795")
    await runner.run()
    assert await sandbox.position(1) == LONG * Decimal("0.95")
    assert runner.rule(rule_id).status == "finished"


async def test_it_adds_margin_before_it_cuts(client, runner, sandbox):
    await sandbox.owner.deposit(USDT, 200, 6)
    await sandbox.owner.order(6, "short", 12_000)
    start = await health(sandbox, USDT, 6)
    terms = {"healthBelow": round(start * 1.1, 2), "targetHealth": round(start * 1.5, 2)}
    rule_id = await protect(client, maxAddUsd=150, **terms)
    await runner.run()

    assert await health(sandbox, USDT, 6) == pytest.approx(start * 1.5, rel=0.01)
    assert await sandbox.position(6) == -12_000

    await sandbox.move_rate(6, "0.19")
    await runner.run()
    assert runner.rule(rule_id).used.cash[USDT] == pytest.approx(150 * WAD, rel=0.01)
    assert await health(sandbox, USDT, 6) == pytest.approx(start * 1.5, rel=0.02)
    assert 0 < -await sandbox.position(6) < 12_000


async def test_a_spread_opened_later_is_cut_on_both_legs(client, runner, sandbox):
    await sandbox.owner.order(1, "long", 40)
    await protect(client, healthBelow=40, targetHealth=50)
    await runner.run()
    await sandbox.owner.order(3, "short", 40)
    await runner.run()

    assert 0 < await sandbox.position(1) == -await sandbox.position(3) < 40
    assert await health(sandbox) == pytest.approx(50, rel=0.02)


async def test_no_refusal_pauses_it_and_each_spell_of_them_is_told_once(client, runner, sandbox):
    await sandbox.owner.order(1, "long", 40)
    start = await health(sandbox)
    rule_id = await protect(client, healthBelow=round(start * 1.5))
    sandbox.relay.refuse("placeSingleOrder")

    for spell in (1, 2):
        await runner.through(hours=0.15, step_hours=0.01)
        assert len(told(runner, "keeps failing")) == spell
        assert runner.rule(rule_id).status == "active"
        await sandbox.owner.order(1, "short", 20)
        await runner.through(hours=0.5, step_hours=0.25)
        await sandbox.owner.order(1, "long", 20)

    sandbox.clear_faults()
    await runner.run()
    assert await health(sandbox) > start * 1.5


async def test_an_account_that_cannot_be_helped_holds_up_no_other(client, runner, sandbox):
    await sandbox.owner.deposit(USDT, 200, 6)
    await sandbox.owner.order(6, "short", 12_000)
    await sandbox.owner.order(6, "short", 100, "0.17")
    await sandbox.owner.order(1, "long", 40)
    await sandbox.maker.cancel_all(6)
    start = await health(sandbox)
    await protect(client, healthBelow=round(start * 1.5))
    sandbox.relay.refuse("bulkCancels")

    await runner.through(hours=0.05, step_hours=0.01)

    assert len(await sandbox.open_orders(6)) == 1
    assert await health(sandbox) > start * 1.5


async def test_it_outlasts_the_accounts_other_markets(client, runner, sandbox):
    for market_id in (1, 4):
        await sandbox.owner.order(market_id, "long", 1)
    rule_id = await protect(client, healthBelow=1.3, marketId=1)
    assert runner.rule(rule_id).ends_at == sandbox.world.markets[1].maturity


async def test_a_worked_order_does_not_buy_what_it_would_sell(client, runner, sandbox):
    await sandbox.owner.order(1, "long", 40)
    start = await health(sandbox)
    rule_id = await protect(
        client, healthBelow=round(start * 0.72), targetHealth=round(start * 0.85)
    )
    work = {"marketId": 1, "side": "long", "size": 20, "slice": 4, "hours": 7, "limitApr": 0.085}
    await client.call("work_order", work | {"mode": "execute"})

    await runner.through(hours=6, step_hours=1)

    assert (await sandbox.position(1), runner.rule(rule_id).actions) == (44, 0)
    assert len(told(runner, "adds nothing")) == 1


@pytest.mark.newcomer
async def test_a_guarded_account_is_cut_as_its_key_moves_no_cash(connect, by_hand, sandbox):
    sandbox = await guarded(sandbox)
    runner = await by_hand(client := await connect())
    await client.call(
        "place_order",
        {"marketId": 1, "side": "long", "size": 4, "orderType": "market", "mode": "execute"},
    )

    async def held():
        return (await sandbox.chain.snapshot(accs=[acc])).accounts[acc]

    acc = (await runner.app.rules.viewer.read(sandbox.root, Wants([1]))).acc(1)
    start = (await held()).health / WAD
    terms = {"healthBelow": round(start * 1.5), "targetHealth": round(start * 2), "maxAddUsd": 50}
    assert "cannot move cash" in str(await client.envelope("protect_account", terms))
    await protect(client, **terms)
    await runner.run()

    assert (await held()).position(1).size / WAD == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize(
    ("terms", "field"),
    [
        ({"healthBelow": 0.9}, "healthBelow"),
        ({"healthBelow": 1.5, "targetHealth": 1.5}, "targetHealth"),
        ({"healthBelow": 1.5, "maxCut": 0}, "maxCut"),
        ({"healthBelow": 1.5, "marketId": 2}, None),
    ],
)
async def test_terms_that_cannot_work_are_refused(client, sandbox, terms, field):
    await sandbox.owner.order(1, "long", 1)
    error = await client.fail("protect_account", terms)
    assert error["details"]["field"] == field if field else error["code"] == "NO_POSITION"


async def test_it_keeps_ahead_of_a_fall_of_ten_points_if_there_are_bids(client, runner, sandbox):
    await buy(sandbox, size=1100)
    await grant(client, sandbox, daily_cost=20_000)
    await protect(client, healthBelow=2)
    healths = []

    async def after_each_step():
        healths.append(await health(sandbox))
        await runner.run()

    await MarketMakers(sandbox.ctx).move(1, -2 * WAD // 100, after_each_step)

    assert 1 < min(healths) < 2
    assert not told(runner, "can do no more")


async def test_near_liquidation_it_goes_as_far_as_boros_lets_it(client, runner, sandbox):
    await buy(sandbox)
    preview = await client.call("protect_account", {"healthBelow": 1.4})
    assert "from the mark" in preview["rule"]["summary"]
    await protect(client, healthBelow=1.4)
    await sandbox.move_rate(1, "0.052")
    await sandbox.maker.cancel_all(1)
    assert (await sandbox.account()).free_margin < 0
    await runner.run()
    assert told(runner, "has no bid to close against")

    state = await sandbox.market(1)
    distance = state.closing_distance * 13 // 10
    assert distance < state.max_deviation
    await sandbox.maker.order(1, "long", 5000, Decimal(state.mark - distance) / WAD)
    await runner.run()
    assert await sandbox.position(1) == LONG  # The default dailyCost does not pay for it.

    await grant(client, sandbox, daily_cost=10_000)
    await runner.run()

    assert 0 < await sandbox.position(1) < LONG
    assert await health(sandbox) == pytest.approx(1.75, rel=0.02)


async def test_a_refusal_does_not_ask_for_what_was_given(client, sandbox):
    await sandbox.owner.order(1, "long", 1)
    terms = {"healthBelow": 1.5, "maxCut": 0, "maxAddUsd": 1000}
    assert "has no cash to move" in (await client.fail("protect_account", terms))["hint"]
