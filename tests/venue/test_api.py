import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from boros_mcp.protocol.units import DAY
from boros_mcp.venue.api import budget as budget_module
from boros_mcp.venue.api.budget import LocalBudget, RateLimited


async def test_steady_reading_leaves_a_tenth_of_the_week_for_getting_out(monkeypatch):
    clock = SimpleNamespace(now=1_800_000_000, time=lambda: clock.now)
    monkeypatch.setattr(budget_module, "time", clock)
    budget = LocalBudget(200, None)
    for _ in range(360_000 // 160):
        await budget.take(160)
        clock.now += 60

    with pytest.raises(RateLimited) as refused:
        await budget.take(1)
    await budget.take(5, urgent=True)

    wait = refused.value.details["retryAfterSeconds"]
    assert 5 * DAY < wait < 6 * DAY
    clock.now += wait
    await budget.take(1)
    budget.close()


@pytest.mark.parametrize(("left", "wait"), [("0", 3 * DAY), ("9000", 20)])
async def test_a_429_gives_the_wait_of_the_budget_that_is_spent(sandbox, client, left, wait):
    now = int(time.time())
    headers = {
        "X-RateLimit-Reset": str(now + 20),
        "X-RateLimit-Weekly-Remaining": left,
        "X-RateLimit-Weekly-Reset": str(now + 3 * DAY),
    }
    sandbox.api.fail("/v1/total-value-locked", 429, headers=headers)
    assert wait - 20 < (await client.fail("get_tvl"))["details"]["retryAfterSeconds"] <= wait


@pytest.mark.parametrize(
    ("status", "message", "code"),
    [(401, "Unauthorized", "API_REFUSED"), (400, "Stop order limit exceeded", "TOO_MANY_ORDERS")],
)
async def test_the_api_s_own_refusals_are_not_the_contracts(sandbox, client, status, message, code):
    sandbox.api.fail("/v1/total-value-locked", status, {"statusCode": status, "message": message})
    assert (await client.fail("get_tvl"))["code"] == code


async def test_the_budget_is_shared_again_after_its_file_was_locked(tmp_path, monkeypatch):
    monkeypatch.setattr(budget_module, "REJOIN_SECONDS", 0, raising=False)
    path = tmp_path / "budget.db"
    with closing(LocalBudget(200, path)) as ours, closing(LocalBudget(200, path)) as theirs:
        await theirs.take(50)
        with closing(sqlite3.connect(path, isolation_level=None)) as holder:
            holder.execute("BEGIN IMMEDIATE")
            await ours.take(100)
        await ours.take(10)

        for budget in (theirs, ours):
            with pytest.raises(RateLimited):
                await budget.take(1)
