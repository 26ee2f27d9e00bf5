"""A seeded run of everything at once, held against the chain.

For a long one, set BOROS_TEST_SOAK to a seed, a number of signed actions and a number of kills:

    BOROS_TEST_SOAK=1,10000,200 pytest -s tests/faults/test_stateful.py

With `,guarded` after those three, it runs on a guarded account.
"""

import os

import pytest

from tests.faults.guarded_soak import GuardedSoak
from tests.faults.soak import Soak
from tests.support.guarded import guarded

LONG_RUN = os.environ.get("BOROS_TEST_SOAK")
SETTINGS = (LONG_RUN or "1,180,7").split(",")
SEED, ACTIONS, KILLS = map(int, SETTINGS[:3])
IS_GUARDED = {(): False, ("guarded",): True}[tuple(SETTINGS[3:])]
pytestmark = [pytest.mark.newcomer] * IS_GUARDED


@pytest.mark.timeout(0 if LONG_RUN else 300)
@pytest.mark.fault("F1", "F2", "F7", "F8", "F12", "F14", "F21", "F22", "F23", "F25")
async def test_orders_land_once_within_budget_and_as_the_journal_says(sandbox, children):
    kind, sandbox = (GuardedSoak, await guarded(sandbox)) if IS_GUARDED else (Soak, sandbox)
    soak = kind(sandbox, children, SEED, ACTIONS, KILLS)

    await soak.run()

    # A run in which nothing was at stake would prove nothing.
    for budget in ("cost", "margin", "notional"):
        assert soak.tally[f"refused: LIMIT_EXCEEDED daily{budget.title()}"]
        assert soak.peaks[f"daily_{budget}"] > 0.5
    assert soak.tally["told: duplicate"]
    assert soak.tally["told: unknown"]
