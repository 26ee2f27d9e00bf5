"""Seeded properties of the ladder's and the protection's pure decisions."""

import random
from dataclasses import replace

import pytest

from boros_mcp.execution.steps.bulk import Bulk
from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.execution.steps.cash import Transfer
from boros_mcp.portfolio.picture import Picture
from boros_mcp.portfolio.rule import Rule, Totals
from boros_mcp.protocol import margin
from boros_mcp.protocol.ids import CROSS, MarketAcc, MarketStatus, Side
from boros_mcp.protocol.state import (
    AccountState,
    Level,
    MarketConfig,
    MarketState,
    Position,
    RateBand,
)
from boros_mcp.protocol.ticks import limit_tick, tick_to_rate
from boros_mcp.protocol.units import DAY, POINT, WAD
from boros_mcp.risk.close_cost import allowed_distance
from boros_mcp.risk.commitments import Spend, Usage
from boros_mcp.risk.limits import Limits, Price
from boros_mcp.rules.caps import capped
from boros_mcp.rules.ladder import UNITS_PER_REQUOTE, LivingLadder, Quoting
from boros_mcp.rules.ladder_books import Prices
from boros_mcp.rules.protection import Protection, Watch
from boros_mcp.rules.rescue import NEAR_LIQUIDATION
from boros_mcp.rules.view import Budgets, View
from boros_mcp.venue.chain import Head
from boros_mcp.venue.holdings import Holdings

OWNER, NOW, USD = "0x" + "11" * 20, 1_800_000_000, 2500 * WAD
LIMITS = Limits.defaults({2: Price(symbol="WETH", usd=USD)})
CONFIG = MarketConfig(
    *(MarketStatus.GOOD, POINT // 20, POINT // 20, WAD * 10 // 21, WAD // 3, 7 * DAY, 2500),
    *(RateBand(11_500, 100), RateBand(8_500, -100), 0, 0, 1000),
)


def some_market(dice, depth=1000):
    mark = dice.randint(-20 * POINT, 40 * POINT)
    tick = limit_tick(mark, Side.LONG, 2) + dice.randint(-3, 3)
    bids, asks = (
        tuple(
            Level(tick_to_rate(tick - side.sign * 6 * n, 2), dice.randint(1, depth) * WAD)
            for n in range(1, dice.choice([1, 3, 21]))
        )
        for side in Side
    )
    maturity = NOW + dice.randint(8, 120) * DAY
    return MarketState(1, 2, False, maturity, 2, 6 * POINT, NOW, CONFIG, mark, bids, asks)


def account_of(market, size, equity, where=CROSS):
    value, initial = market.value(size, market.mark), margin.initial_margin(market, size)
    position = Position(1, size, value, 0, initial, margin.maintenance_margin(market, size))
    acc = MarketAcc.of(OWNER, 2, where)
    return AccountState(acc, equity - value, {1: position}, equity - initial)


def view_of(market, accounts, used=Spend(), now=NOW, units=360_000):  # noqa: B008
    held = Holdings(Head(1, "", now, now), {a.acc: a for a in accounts}, {1: market}, {}, {}, {})
    picture = Picture(held, (), 20 * WAD, now + DAY)
    return View(OWNER, picture, budgets=Budgets(LIMITS, Usage(used), units))


def rule_of(terms, cap):
    blank = {"id": "r", "agent": None, "block": 0, "terms": {}, "state": {}, "summary": ""}
    times = {"starts_at": NOW, "ends_at": NOW + 30 * DAY}
    return Rule(kind=terms.name, owner=OWNER, cap=cap, tokens={2: "WETH"}, **blank, **times)


def some_ladder(dice, **changes):
    sides = dice.choice([list(Side), list(Side), [Side.LONG], [Side.SHORT]])
    terms = {
        "widths": dict.fromkeys(sides, dice.randint(POINT // 10, POINT)),
        "levels": dice.randint(1, 8),
        "margin": dice.randint(WAD // 20, 3 * WAD),
        "max_position": dice.randint(WAD, 300 * WAD),
        "lean": dice.randint(0, WAD),
        "requotes_per_day": 24,
        "prices": Prices(tracks=None, pendle=None, collateral=USD, order_gas=None, settle_fee=0),
    }
    fixed = {"market_id": 1, "cross": True, "least": WAD // 125, "days": 30}
    return LivingLadder(drift=POINT // 20, **fixed, **terms | changes)


def test_a_ladder_keeps_within_its_cap_its_margin_and_the_days_budget():
    dice, quoted = random.Random(1), 0
    for _ in range(400):
        market, terms = some_market(dice), some_ladder(dice)
        held = dice.randint(-terms.max_position * 6 // 5, terms.max_position * 6 // 5)
        used = Spend(notional=dice.choice([0, dice.randint(0, LIMITS.daily_notional)]))
        view = view_of(market, [account_of(market, held, 50 * WAD)], used)
        rule = rule_of(terms, terms.cap(view))
        if not (do := terms.decide(Quoting(), rule, view).do):
            continue
        (step,), quoted, charged = capped(rule, do.steps, view)[0], quoted + 1, 0
        assert isinstance(step, Bulk) and not do.way_out
        for group in step.groups:
            sign, total = group.side.sign, sum(group.sizes)
            rates = [tick_to_rate(tick, 2) for tick in group.ticks]
            facing = market.asks if sign > 0 else market.bids
            assert held * sign + total <= terms.max_position
            assert len(set(rates)) == len(rates) <= terms.levels
            assert all((rate - level.rate) * sign < 0 for rate in rates for level in facing)
            assert all((r - market.mark) * sign <= allowed_distance(market.mark) for r in rates)
            assert terms.least <= min(group.sizes)
            opened = max(0, held * sign + total)
            assert margin.initial_margin(market, sign * opened) <= terms.margin + terms.levels
            charged += min(total, opened)
        assert not charged or used.notional + LIMITS.dollars(2, charged) <= LIMITS.daily_notional
    assert quoted > 200


@pytest.mark.parametrize("weekly_units", [360_000, 9_000])
def test_however_often_it_is_asked_a_ladder_keeps_to_the_units_and_the_gas(weekly_units):
    dice = random.Random(2)
    market, state = replace(some_market(dice), bids=(), asks=()), Quoting()
    terms = some_ladder(dice, requotes_per_day=10_000, levels=5, lean=0)
    for now in range(NOW, NOW + DAY, 100):  # Its orders are gone each time.
        view = view_of(market, [account_of(market, 0, 50 * WAD)], now=now, units=weekly_units)
        state = terms.decide(state, rule_of(terms, terms.cap(view)), view).state

    assert 50 < state.requotes <= weekly_units / 7 / UNITS_PER_REQUOTE * 0.7
    assert state.orders * WAD // 100 < LIMITS.daily_gas * 0.7


def filled(market, order):
    """What the book gives an IOC order: its size, its loss against the mark, and the book left."""
    sign, left, loss, levels = order.side.sign, order.size, 0, []
    for rate, size in market.asks if sign > 0 else market.bids:
        taken = min(left, size) * ((rate - order.limit_rate) * sign <= 0)
        loss += market.value(taken, (rate - market.mark) * sign + CONFIG.taker_fee)
        left -= taken
        levels += [Level(rate, size - taken)] * (taken < size)
    return order.size - left, loss, replace(market, **{"asks" if sign > 0 else "bids": levels})


def test_a_protection_does_just_enough_never_reverses_and_comes_to_rest():
    dice, restored = random.Random(3), 0
    for _ in range(300):
        market = some_market(dice, depth=dice.choice([3, 1000]))
        size = first = dice.choice([-1, 1]) * dice.randint(20 * WAD, 900 * WAD)
        start, below = dice.randint(WAD, 2 * WAD), dice.randint(11 * WAD // 10, 2 * WAD)
        equity = margin.maintenance_margin(market, size) * start // WAD
        spare, target = dice.choice([0, WAD // 10, 50 * WAD]), below * 5 // 4
        most = Totals(
            size={2: abs(size) // dice.choice([1, 1, 5])}, cash={2: dice.choice([0, WAD])}
        )
        terms = Protection(health_below=below, target=target, first_markets=(1,), most=most)
        rule, state = rule_of(terms, most), Watch()
        used = Spend(cost=dice.choice([0, LIMITS.daily_cost]))
        for _ in range(5):
            account = account_of(market, size, equity, where=1)
            view = view_of(market, [account, account_of(market, 0, spare)], used)
            decision = terms.decide(state, rule, view)
            state = decision.state
            if not decision.do:
                break
            (step,), _ = capped(rule, decision.do.steps, view)
            assert start < below and not isinstance(step, Cancel)
            if isinstance(step, Transfer):
                equity, spare = equity + step.amount, spare - step.amount
                rule = rule.changed(used=rule.used.plus(Totals(cash={2: step.amount})))
                continue
            away = (step.limit_rate - market.mark) * step.side.sign
            is_dire = account.health < NEAR_LIQUIDATION
            furthest = market.max_deviation if is_dire else market.closing_distance
            assert away <= (allowed_distance(market.mark) if used.cost else furthest)
            is_far = away > market.closing_distance
            taken, loss, market = filled(market, step)
            assert taken == step.size or not is_far  # Boros would refuse what stays unfilled.
            size, equity = size + step.side.sign * taken, equity - loss
            rule = rule.changed(used=rule.used.plus(Totals(size={2: taken})))
        else:
            pytest.fail("It did not come to rest.")

        assert size * first > 0 and spare >= 0
        assert start - 10**6 <= account.health
        if start < below:
            assert account.health < target * 1.01
            restored += account.health >= target
            is_told = any(message.urgency == "urgent" for message in decision.tell)
            assert account.health >= below or is_told
    assert restored > 30
