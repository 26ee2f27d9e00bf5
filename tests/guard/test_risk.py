"""Worked examples of the stated figure and the proposed limits. test_theft.py is on chain."""

import random
from dataclasses import replace

import pytest

from boros_mcp.protocol.guard import GuardLimit
from boros_mcp.protocol.guard_risk import Corridor, GuardedMarket, propose, safe_collateral
from boros_mcp.protocol.units import DAY, POINT, WAD
from tests.guard.bounds import liquidation_distance, most_lost
from tests.support.reference import market, wad

TICKS = Corridor(*map(wad, (0.06, 0.07, 0.09, 0.10))).ticks(2)
LIMIT = GuardLimit(1, True, *TICKS, daily_size=100 * WAD, cap=50 * WAD)
GUARDED = GuardedMarket(market(0.08, days=73), LIMIT)  # A fifth of a year.


def near(whole):
    """The corridors are rounded to ticks."""
    return pytest.approx(whole * WAD, rel=0.01)


def test_the_figure_counts_the_refill_what_was_held_and_the_closing_corridor():
    # 3 points and two fees on each unit opened, and one more point on the position found.
    assert GUARDED.most_lost(DAY) == near((300 * 0.031 + 50 * 0.01) / 5)
    assert GUARDED.most_lost(30 * DAY) == near((3200 * 0.031 + 50 * 0.01) / 5)
    assert GUARDED.most_lost(DAY, 2 * POINT) - GUARDED.most_lost(DAY) == near(100 * 0.02 / 5)
    for mark in (0.04, 0.12):
        outside = replace(GUARDED, market=market(mark, days=73))
        assert outside.most_lost(DAY) == near(GUARDED.most_lost(DAY, 2 * POINT) / WAD)
    assert GUARDED.most_lost(400 * DAY) == GUARDED.most_lost(73 * DAY)
    assert GuardedMarket(market(0.08, days=0), LIMIT).most_lost(DAY) == 0


def test_collateral_that_can_be_liquidated_is_all_at_risk():
    both = [GUARDED, GUARDED]
    enough = safe_collateral(both, DAY)

    assert enough == near(2 * (1.96 + 50 * 0.10 / 3 / 5))
    assert most_lost(both, enough, DAY) == near(2 * 1.96)
    assert most_lost(both, enough - 1, DAY) == enough - 1
    assert liquidation_distance(both, enough - 1, DAY) is None
    # Each point further costs twice its value, and a third of its value in margin.
    assert liquidation_distance(both, enough + WAD, DAY) == near(1 / (100 / 5 * 7 / 3))


def test_a_proposal_surrounds_the_mark_and_keeps_to_its_budget():
    rng = random.Random(0)
    for _ in range(200):
        state = market(round(rng.uniform(-0.6, 0.6), 4), days=rng.randint(1, 365))
        state = replace(state, isolated_only=rng.random() < 0.5)
        budget = rng.randint(1, 999) * 10 ** rng.randint(12, 24)

        guarded = GuardedMarket(state, propose(state, budget))

        close_low, low, high, close_high = rates = guarded.corridor
        assert close_low < low < state.mark < high < close_high
        assert 0.9 * budget < guarded.most_lost(DAY) <= budget
        assert guarded.limit.cross != state.isolated_only
        assert not rates.is_drifting(state.mark)
        assert all(map(rates.is_drifting, (close_low, low + POINT // 4, high - POINT // 4)))
