"""Rules of every kind act unattended amid kills and faults, and are held against the chain.

For a long run, set BOROS_TEST_UNATTENDED to a seed and a number of kills:

    BOROS_TEST_UNATTENDED=1,200 pytest -s tests/faults/unattended -k nothing_is

With `,guarded` after those two, it runs on a guarded account, whose stop orders are rules too.
With that variable, `-k notices` breaks the product in six ways, to show that the audit can fail.
"""

import os
from pprint import pformat

import pytest

from tests.faults.unattended.guarded import GuardedUnattended
from tests.faults.unattended.run import Unattended
from tests.faults.unattended.sabotage import FINDINGS
from tests.faults.unattended.wishes import WISHES
from tests.support.receiver import receiving

LONG_RUN = os.environ.get("BOROS_TEST_UNATTENDED")
SETTINGS = (LONG_RUN or "1,6").split(",")
SEED, KILLS = map(int, SETTINGS[:2])
IS_GUARDED = {(): False, ("guarded",): True}[tuple(SETTINGS[2:])]
Run = GuardedUnattended if IS_GUARDED else Unattended
pytestmark = [pytest.mark.timeout(0 if LONG_RUN else 300), *[pytest.mark.newcomer] * IS_GUARDED]


@pytest.fixture
async def receiver():
    async with receiving() as receiver:
        yield receiver


async def test_nothing_is_done_twice_or_beyond_a_limit_or_left_untold(sandbox, children, receiver):
    run = Run(sandbox, children, receiver, SEED, KILLS)

    await run.run()

    assert not run.findings, pformat({word: each[:5] for word, each in run.findings.items()})
    # A run in which nothing was at stake would prove nothing.
    assert sum(run.tally[f"steps: {kind}"] for kind in WISHES) > KILLS / 2, run.tally
    assert run.tally["on chain: fill"]
    assert run.tally["on chain: liquidation"]
    if KILLS >= 100:
        assert all(run.tally[f"steps: {kind}"] for kind in run.acting_kinds)
        assert all(run.tally[f"kill -9 at {step}"] for step in run.traps)
        assert all(run.tally[f"fault: {name}"] for name in run.fault_names)
        assert all(run.tally[f"streams {how}"] for how in ("dropped", "silenced"))
        assert all(run.tally[f"logged: {kind}"] for kind in ("alert", "maturity", "warning"))
        assert run.tally["logged: stop_fired"]
        assert run.tally["a rule was refused: LIMIT_EXCEEDED"]


@pytest.mark.opt_in("BOROS_TEST_UNATTENDED")
@pytest.mark.parametrize("sabotage", FINDINGS, ids=lambda each: each.__name__)
async def test_the_audit_notices(sandbox, children, receiver, sabotage):
    run = Run(sandbox, children, receiver, SEED, KILLS, sabotage)

    await run.run()

    print(run.tally["kill -9"], "kills:", {word: len(each) for word, each in run.findings.items()})
    assert FINDINGS[sabotage] in run.findings
