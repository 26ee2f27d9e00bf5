"""The pure decision of a worked order, against a toy exchange that fills at the worst moments."""

import random
from collections import Counter
from types import SimpleNamespace

from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.portfolio.rule import Filled, OwnOrder, Rule, Totals
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.state import Level, MarketState, OpenOrder, Position
from boros_mcp.protocol.ticks import limit_tick, tick_to_rate
from boros_mcp.protocol.units import DAY, POINT, WAD, ceil_div
from boros_mcp.rules.fills import _with_fill
from boros_mcp.rules.work_leg import WorkLeg
from boros_mcp.rules.work_order import Pace, WorkOrder

LEAST = WAD // 100


class Exchange:
    """It stands in for the view too."""

    picture, rules = SimpleNamespace(stops_to_show=(), guard=None), ()

    def __init__(self, seed):
        self.random = pick = random.Random(seed)
        self.now, self.amms, self.state, self.ids, self.did = 10**9, {}, Pace(), 0, Counter()
        sides = pick.sample(list(Side), pick.choice([1, 2, 2]))
        self.marks = {i: pick.randint(-5 * POINT, 15 * POINT) for i in range(len(sides))}
        legs = [
            WorkLeg(market_id=i, side=side, cross=True, arrival=self.marks[i], time_to_maturity=DAY)
            for i, side in enumerate(sides)
        ]
        size, spare = pick.randint(WAD, 50 * WAD), pick.randint(-POINT // 10, POINT // 2)
        self.terms = WorkOrder(
            legs=legs,
            size=size,
            slice=ceil_div(size, pick.randint(1, 12)),
            least=LEAST,
            limit=self.marks[0] - self.marks.get(1, 0) + sides[0].sign * spare,
            closing=pick.random() < 0.5,
        )
        self.held = {leg.market_id: -leg.side.sign * size * self.terms.closing for leg in legs}
        self.rule = Rule.model_construct(
            kind=WorkOrder.name,
            id="r",
            starts_at=self.now,
            ends_at=self.now + DAY,
            cap=Totals(),
            tokens={2: "WETH"},
        )
        self.crossing = pick.choice([0, 0.05, 1, 1])
        self.move()

    def move(self):
        self.books = {}
        for i in self.marks:
            self.marks[i] += int(self.random.gauss(0, POINT / 40))
            middle = limit_tick(self.marks[i], Side.LONG, 2)
            self.books[i] = [
                tuple(
                    Level(
                        tick_to_rate(middle - side.sign * 3 * n, 2), self.random.randint(1, 9 * WAD)
                    )
                    for n in range(1, self.random.choice([1, 3, 9, 9]))
                )
                for side in Side
            ]

    def market(self, i):
        config = SimpleNamespace(deviation_bps=1500)
        return MarketState(i, 2, False, 0, 2, 6 * POINT, 0, config, self.marks[i], *self.books[i])

    def position(self, i, cross):
        orders = (OpenOrder(o.order_id, o.size, o.rate) for o in self.rule.resting(i))
        return Position(i, self.held[i], orders=tuple(orders))

    def fill(self, i, side, size, rate):
        size *= side.sign
        filled = Filled(market_id=i, side=side, size=size, cost=size * rate // WAD)
        self.rule, self.held[i] = _with_fill(self.rule, 2, filled), self.held[i] + size

    def cross(self):
        if self.random.random() >= self.crossing:
            return
        left = []
        for order in self.rule.orders:
            some = [0, 0, 0, order.size, max(0, order.size - LEAST // 3), order.size // 7]
            size = self.random.choice([*some, min(order.size, LEAST // 3)])
            self.fill(order.market_id, order.side, size, order.rate)
            left += [order.changed(size=order.size - size)] * (size < order.size)
        self.rule = self.rule.changed(orders=tuple(left))

    def take(self, step, label):
        if isinstance(step, Cancel):
            kept = tuple(o for o in self.rule.orders if o.order_id not in step.order_ids)
            self.rule = self.rule.changed(orders=kept)
            return
        assert step.size >= LEAST
        assert step.closing == self.terms.closing
        self.did[label, step.tif.name] += 1
        rate = tick_to_rate(limit_tick(step.limit_rate, step.side, 2), 2)
        against = self.books[step.market_id][step.side.opposite]
        within = sum(level.size for level in against if step.side.sign * (rate - level.rate) >= 0)
        if not step.tif.rests:
            assert within >= step.size
            self.fill(step.market_id, step.side, step.size, rate)
            return
        assert not within
        self.ids += 1
        terms = {"market_id": step.market_id, "size": step.size, "rate": rate, "label": label}
        order = OwnOrder(
            order_id=step.side << 56 | self.ids, token_id=2, cross=True, block=0, **terms
        )
        self.rule = self.rule.changed(orders=(*self.rule.orders, order))

    def run(self):
        """Whether it has finished."""
        for actions in range(5):
            decision = self.terms.decide(self.state, self.rule, self)
            assert not decision.pause
            self.state = decision.state or self.state
            if not (decision.do or decision.state):
                self.did["actions"] += actions
                return decision.finished is not None
            self.cross()  # Between the view and the step.
            for step in decision.do.steps if decision.do else ():
                self.take(step, decision.do.label)
            self.check()
        return False

    def check(self):
        terms, rule = self.terms, self.rule
        filled = [leg.filled(rule) for leg in terms.legs]
        for leg in terms.legs:
            most = leg.filled(rule) + sum(order.size for order in rule.resting(leg.market_id))
            assert most <= min(terms.size, min(filled) + terms.slice)
        if min(filled) and max(filled) - min(filled) < LEAST:
            paid = sum(leg.side.sign * rule.filled(leg.market_id).rate for leg in terms.legs)
            # A gap below the smallest order is left at whatever rate it filled.
            dust = 2 * POINT * LEAST // min(filled) if len(filled) > 1 else 1000
            assert paid <= terms.legs[0].side.sign * terms.limit + dust


def test_whatever_fills_it_keeps_its_size_its_slice_and_its_bound():
    seen = Counter()
    for seed in range(120):
        exchange = Exchange(seed)
        while exchange.now < exchange.rule.ends_at and not (finished := exchange.run()):
            exchange.now += exchange.random.choice([2, 60, 900, 3000])
            exchange.move()
            exchange.cross()
            exchange.check()
        seen += exchange.did + Counter(finished=finished)
        terms, rule = exchange.terms, exchange.rule
        assert not finished or all(terms.size - x.filled(rule) < 2 * LEAST for x in terms.legs), (
            seed
        )
    ways = [("rest", "ALO"), ("take", "FOK"), ("catch up", "FOK"), ("catch up", "ALO")]
    assert all(seen[way] > 20 for way in ways), seen
    assert seen["finished"] > 60


def test_a_restless_market_cannot_spend_a_tenth_of_the_weeks_units():
    for seed in range(3):
        exchange = Exchange(seed)
        exchange.crossing = 0
        for _ in range(DAY // 8 // 10):
            exchange.now += 10
            exchange.move()
            exchange.run()
        assert 0 < exchange.did["actions"] * 5 * 8 * 7 < 36_000
