"""He enters $300,000 of a spread from one conversation, and unwinds it a month later.

The other traders know nothing of him. Each market's fair rate walks at random, by 0.2 points a day
in common and 0.05 of its own. A maker posts the sandbox's usual book around it ($12,500 at about
0.05 points, $25,000 at 0.1, and so on), trading with any order that the move has left behind, and
the AMM is brought to it. Takers arrive at random, on either side, for $20,000 on average.

    pace     the book is refilled    takers in each market
    usual    every hour              one an hour
    thin     every four hours        one in four hours

BOROS_TEST_SEEDS=5 runs five seeds at both paces. With -s, each prints its figures.
"""

import os
import random

import pytest

from boros_mcp.protocol.abi import AMM
from boros_mcp.protocol.ids import Side, TimeInForce
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import POINT, WAD, YEAR

DEAR, CHEAP = 3, 1
ETH_USD = 2_500
SIZE, SLICE = 120, 6
COSTS = {"perpFee": 0.0005, "perpSlippage": 0.0001, "leverage": 5}
SEEDS = int(os.environ.get("BOROS_TEST_SEEDS", "0"))
RUNS = [(hours, seed) for hours in (1, 4) for seed in range(SEEDS)] or [(1, 0)]


class Crowd:
    def __init__(self, sandbox, seed, hours_apart):
        self.sandbox, self.hours_apart = sandbox, hours_apart
        self.random, self.fair = random.Random(seed), {}

    async def arrive(self):
        self.fair = {i: (await self.sandbox.market(i)).mark for i in (DEAR, CHEAP)}
        await self.refill()

    def drift(self):
        hourly = POINT / 24**0.5
        common = self.random.gauss(0, 0.2 * hourly)
        for i in self.fair:
            self.fair[i] += int(common + self.random.gauss(0, 0.05 * hourly))

    async def refill(self):
        maker, taker = self.sandbox.maker, self.sandbox.taker
        calls = []
        for i, fair in self.fair.items():
            middle = limit_tick(fair, Side.LONG, 2)
            calls.append(maker.cancel_all_call(i))
            for side in Side:
                levels = [(middle - side.sign * 4 * n, 5 * n * WAD) for n in range(1, 13)]
                calls.append(maker.orders_call(i, side, TimeInForce.GTC, levels))
        await maker.send(*calls)
        amm = self.sandbox.world.markets[DEAR].amm
        if size := await self.sandbox.read(AMM.call(amm.address, "calcSwapSize", self.fair[DEAR])):
            await taker.send(taker.swap_call(DEAR, amm.amm_id, size))

    async def cross(self):
        taker = self.sandbox.taker
        for i, fair in self.fair.items():
            hour = 0
            while (hour := hour + self.random.expovariate(1 / self.hours_apart)) < 1:
                side = self.random.choice(list(Side))
                size = int(self.random.expovariate(ETH_USD / 20_000) * WAD)
                order = (limit_tick(fair + side.sign * POINT // 4, side, 2), size)
                await taker.send(taker.orders_call(i, side, TimeInForce.IOC, [order]))


async def worked(runner, crowd, rule_id, seconds):
    """Gives what the fills lost, in dollars, against the fair rates of their own hour."""
    sandbox, lost, before = runner.sandbox, 0, dict.fromkeys(crowd.fair, (0, 0))

    async def run():
        assert abs(await sandbox.position(DEAR) + await sandbox.position(CHEAP)) <= SLICE
        await runner.run()

    await runner.run()
    for hour in range(1, 50):
        await sandbox.advance(hours=1)
        crowd.drift()
        if hour % crowd.hours_apart == 0:
            await crowd.refill()
        await run()
        await crowd.cross()
        await run()
        rule = runner.rule(rule_id)
        for i, fair in crowd.fair.items():
            size, cost = (now - old for now, old in zip(rule.filled(i), before[i], strict=True))
            lost, before[i] = lost + cost - size * fair // WAD, rule.filled(i)
        if rule.status != "active":
            break
    assert rule.status == "finished", (rule.problem, rule.progress, rule.last)
    return lost / WAD * ETH_USD * seconds / YEAR


@pytest.mark.parametrize(("hours_apart", "seed"), RUNS)
async def test_he_enters_and_unwinds_for_a_third_of_the_impact(
    hours_apart, seed, connect, by_hand, sandbox
):
    crowd = Crowd(sandbox, seed, hours_apart)
    await crowd.arrive()
    question = {"notionalUsd": 300_000, "marketIds": [DEAR, CHEAP]} | COSTS

    async def converse(ask):
        chat = await connect()
        await by_hand(chat)
        plan = await chat.call("find_arbitrage", question)
        preview = await chat.call("work_order", ask(plan))
        started = await chat.call("confirm_action", {"previewId": preview["previewId"]})
        await connect.close(chat)
        return plan, started["rule"]["ruleId"]

    async def unattended(rule_id):
        seconds, fresh = (await sandbox.market(CHEAP)).time_to_maturity, await connect()
        runner, units = await by_hand(fresh), sandbox.compute_units
        impact = await worked(runner, crowd, rule_id, seconds)
        rule = runner.rule(rule_id)
        await connect.close(fresh)
        units = sandbox.compute_units - units
        print(f"\n{hours_apart=} {seed=} {impact=:.0f} {rule.actions=} {units=} {rule.progress}")
        return impact, rule, seconds

    plan, rule_id = await converse(lambda plan: plan["workOrder"] | {"limitApr": 0.025})
    assert "work_order" in plan["decision"]
    impact, rule, seconds = await unattended(rule_id)

    at_once = (plan["markSpread"] - plan["tradedSpread"]) * 300_000 * seconds / YEAR
    print(f"{at_once=:.0f}")
    assert impact <= at_once / 3
    assert (await sandbox.position(DEAR), await sandbox.position(CHEAP)) == (-SIZE, SIZE)
    assert rule.filled(DEAR).rate - rule.filled(CHEAP).rate >= 25 * POINT // 10

    await sandbox.advance(days=26)
    await sandbox.move_rate(DEAR, "0.085")
    await sandbox.move_rate(CHEAP, "0.09")
    await crowd.arrive()
    plan, rule_id = await converse(lambda plan: plan["held"][0]["workOrder"] | {"limitApr": 0})
    (held,) = plan["held"]
    assert float(held["holdingEarnsUsd"]) < 0
    impact, rule, seconds = await unattended(rule_id)

    at_once = float(held["unwindingCostsUsd"]) - 2 * 0.0005 * 300_000 * seconds / YEAR
    print(f"{at_once=:.0f}")
    assert impact < at_once
    for market_id in (DEAR, CHEAP):
        assert (await sandbox.position(market_id), await sandbox.open_orders(market_id)) == (0, [])
