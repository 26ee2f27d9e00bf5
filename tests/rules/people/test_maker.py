"""A maker sets up a ladder in one conversation, and is then away for a month.

The rate wanders by a seeded 0.3 points a day, and a taker trades a few YU at every other step.
BOROS_TEST_MAKER_HOURS is the length of a step: 1 is Boros's own count, and takes minutes.
"""

import math
import os
import random

import pytest

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import POINT, WAD
from boros_mcp.rules.kinds import parsed
from boros_mcp.sandbox.default_world import WETH
from boros_mcp.strategies.rungs import mid_rate
from tests.support.harness import exact

STEP_HOURS = int(os.environ.get("BOROS_TEST_MAKER_HOURS", "72"))
RANGE = POINT // 4  # The sandbox's reward range.


def in_range(orders, market) -> int:
    mid = mid_rate(market, None)
    return sum(order.size for order in orders if abs(order.rate - mid) <= RANGE)


async def test_a_default_ladder_lives_for_a_month(connect, by_hand, sandbox):
    # The ladder sees one settlement in each step, and the sandbox's own funding varies by the date.
    await sandbox.set_funding(1, "0.09")
    chat = await connect()
    await by_hand(chat)
    plan = await chat.call("quote_ladder", {"marketId": 1, "margin": "$500", "days": 30})
    assert plan["rule"]["runsAfterThisChat"] is False
    started = await chat.call("confirm_action", {"previewId": plan["previewId"]})
    rule_id = started["rule"]["ruleId"]
    # Another maker leaves the same orders where they are.
    await sandbox.other.deposit(WETH, 20)
    for order in await sandbox.open_orders(1):
        await sandbox.other.order(1, order.side.word, exact(order.size), f"{order.rate / WAD:.8f}")
    await connect.close(chat)

    runner = await by_hand(client := await connect())
    await runner.run()
    terms, _ = parsed(runner.rule(rule_id))
    dice, rate, units = random.Random(18), 0.08, sandbox.compute_units
    equity = (await sandbox.account()).equity
    living, static, positions = [], [], []
    for _ in range(29 * 24 // STEP_HOURS):
        await sandbox.advance(hours=STEP_HOURS)
        rate += dice.gauss(0, 0.003 * math.sqrt(STEP_HOURS / 24))
        await sandbox.move_rate(1, f"{rate:.5f}")
        if dice.random() < 0.5:
            await sandbox.taker.order(1, dice.choice(list(Side)).word, dice.randint(1, 12))
        positions.append((await sandbox.account()).position(1).size)
        await runner.run()
        market = await sandbox.market(1)
        living.append(in_range(await sandbox.open_orders(1), market))
        static.append(in_range((await sandbox.other.account(WETH)).position(1).orders, market))
        assert runner.rule(rule_id).status == "active"

    rule, units = runner.rule(rule_id), sandbox.compute_units - units
    (row,) = (await client.call("get_rules", {"ruleId": rule_id}))["items"]
    shares = [sum(map(bool, each)) / len(each) for each in (living, static)]
    print(
        f"\nIn range: {shares[0]:.0%} of the time, and a static ladder {shares[1]:.0%}. Largest "
        f"position {max(map(abs, positions)) / WAD:.4f} of {terms.max_position / WAD:.4f} YU. "
        f"{units} units. {row['progress']}"
    )
    assert shares[0] > 0.95 > 0.3 > shares[1]
    assert terms.max_position / 2 < max(map(abs, positions)) <= terms.max_position
    assert units <= 10 * rule.actions
    assert runner.events("refusal") == []
    assert "estimated" in row["progress"]
    # What it says that its fills cost is what the account has lost, apart from gas.
    lost = equity - (await sandbox.account()).equity - rule.used.cash.get(WETH, 0)
    assert parsed(rule)[1].books.cost_of_fills(rule) == pytest.approx(lost, rel=0.02, abs=10**14)

    # The agent expires a little before the rule, and could then cancel nothing.
    await sandbox.advance(await sandbox.agent_expiry() - await sandbox.now() - 300)
    await runner.run()
    assert await sandbox.open_orders(1) == []
    await runner.through(days=1, step_hours=24)
    assert runner.rule(rule_id).status == "expired"
