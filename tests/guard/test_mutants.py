"""Takes each check out of the guard in turn, and expects a test of test_checks.py to fail.

Each mutant must be compiled, so only one runs unless BOROS_TEST_MUTANTS is set.
"""

import asyncio
import os
import re

import pytest

from boros_mcp.protocol.reverts import Revert
from tests.guard import test_checks
from tests.guard.scene import Scene
from tests.support.compile import GUARD_SOURCE, compile_guard

pytestmark = pytest.mark.newcomer
EVERY_MUTANT = bool(os.environ.get("BOROS_TEST_MUTANTS"))
SOURCE = GUARD_SOURCE.read_text("utf-8")
TESTS = [test for name, test in vars(test_checks).items() if name.startswith("test_")]

# Every `require`, and every statement that only calls a check.
STATEMENTS = re.compile(r"^ +(require|_check\w+|_spend|_listing)\(.*;$", re.MULTILINE)
# The checks that are part of a statement, and the arithmetic that they rest on.
WEAKENINGS = [
    ("else revert GuardCallNotAllowed(selector);", "else out[i] = _forward(calls[i]);"),
    ("if (room < 0) revert", "if (false) revert"),
    ("if (ok) return result;", "if (ok || true) return result;"),
    ("if (!closes) _spend(", "if (false) _spend("),
    ("if (!closes) _spend(", "if (true) _spend("),
    ("closes = immediate && position <= 0", "closes = immediate"),
    ("closes = immediate && position <= 0", "closes = position <= 0"),
    ("orders.ticks[j], false)", "orders.ticks[j], true)"),
    ("orders.ticks[j], false)", "orders.ticks[0], false)"),
    ("total += orders.sizes[j]", "total = orders.sizes[j]"),
    ("if (orders.sizes.length == 0) continue;", ""),
    ("request.isEnter && i <", "i <"),
    ("it.closeLow <= it.low && ", ""),
    ("it.low <= it.high && ", ""),
    (" && it.high <= it.closeHigh", ""),
    ("delete listings[marketIds[i]];", "{}"),
    ("delete marketIds;", ""),
    ("key_ == key && ", ""),
    (" && safe.isModuleEnabled(address(this)) ?", " ?"),
    ("if (side == Side.SHORT) position = -position;", ""),
    (" - position - int256(resting)", " - position"),
    (" - position - int256(resting)", " - int256(resting)"),
    ("listing.limit.cross ? type(uint24).max : listing.limit.marketId", "type(uint24).max"),
    ("uint128(spent + size)", "uint128(size)"),
    ("if (last.size > limit.dailySize) last.size = limit.dailySize;", ""),
    ("/ 1 days", "/ 23 hours"),
]


def mutants():
    for found in STATEMENTS.finditer(SOURCE):
        line = SOURCE.count("\n", 0, found.start()) + 1
        yield pytest.param(SOURCE[: found.start()] + SOURCE[found.end() :], id=f"line-{line}")
    for number, (old, new) in enumerate(WEAKENINGS):
        assert SOURCE.count(old) == 1, old
        yield pytest.param(SOURCE.replace(old, new), id=f"weakening-{number}")


async def first_failure(sandbox):
    scene = await Scene.open(sandbox)
    for test in TESTS:
        start = await sandbox.snapshot()
        try:
            await test(scene)
        except (AssertionError, Revert, pytest.fail.Exception) as failure:
            return f"{test.__name__}: {failure}"
        await sandbox.revert(start)
    return None


@pytest.mark.opt_in("BOROS_TEST_MUTANTS")
async def test_the_whole_guard_fails_none(sandbox):
    assert await first_failure(sandbox) is None


@pytest.mark.parametrize("source", [*mutants()][: None if EVERY_MUTANT else 1])
async def test_a_guard_without_one_of_its_checks_fails_a_test(
    sandbox, source, tmp_path, monkeypatch
):
    _, code = await asyncio.to_thread(compile_guard, source)
    (file := tmp_path / "mutant.hex").write_text(code)
    monkeypatch.setattr("boros_mcp.protocol.guard.CODE_FILE", file)

    failure = await first_failure(sandbox)

    print(failure)
    assert failure, "Every test passes without this check."
