"""Two replicas on a real Redis or Valkey."""

import asyncio
import itertools
import signal

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from boros_mcp.server.http.replicas import RedisBudget, SharedCounts
from boros_mcp.venue.api.budget import LocalBudget, RateLimited
from tests.server.http.served import envelope
from tests.support.client import ToolClient


@pytest.fixture
def replicas(serve, redis):
    async def replicas(**variables):
        return [await serve("--public", BOROS_REDIS_URL=redis.url, **variables) for _ in range(2)]

    return replicas


class InTurn(httpx2.AsyncHTTPTransport):
    """A balancer with no stickiness, which passes over a replica that has died."""

    def __init__(self, replicas):
        super().__init__()
        self._turns = itertools.cycle(replicas)

    async def handle_async_request(self, request):
        replica = next(each for each in self._turns if each.process.returncode is None)
        request.url = request.url.copy_with(port=replica.port)
        return await super().handle_async_request(request)


@pytest.mark.parametrize(("mode", "victim"), [("auto", 0), ("legacy", 1)])
async def test_one_client_is_served_in_turn_while_redis_and_a_replica_die(
    replicas, redis, sandbox, mode, victim
):
    pair = await replicas()
    listed = (await sandbox.get("/v1/markets", isMatured=False))["results"]
    truth = {row["marketId"]: row["imData"]["symbol"] for row in listed}
    unseen = itertools.count(100)

    async def answers_are_right():
        for _ in pair:
            rows = (await client.call("get_markets"))["items"]
            assert {row["marketId"]: row["symbol"] for row in rows} == truth
        # These cannot come from a cache, so each takes units from the budget.
        for _ in pair:
            asked = [next(unseen)]
            assert (await client.call("get_markets", {"marketIds": asked}))["missing"] == asked

    async with (
        httpx2.AsyncClient(transport=InTurn(pair), timeout=60) as http,
        Client(streamable_http_client(pair[0].url, http_client=http), mode=mode) as mcp,
    ):
        client = ToolClient(mcp)
        await answers_are_right()
        assert all(sum(line.get("route") == "/mcp" for line in r.lines) >= 2 for r in pair)
        await redis.kill()
        await answers_are_right()
        pair[victim].process.kill()
        await pair[victim].process.wait()
        await answers_are_right()

    survivor = pair[1 - victim]
    ready = await survivor.http.get("/readyz")
    assert (ready.status_code, ready.json()["redis"]) == (200, "away")
    assert "a-redis-password" not in survivor.log.read_text()


async def test_replicas_share_a_callers_limit_and_keep_their_own_without_redis(replicas, redis):
    first, second = await replicas(BOROS_REQUESTS_PER_MINUTE="4")

    async def statuses(*order):
        return [(await replica.post()).status_code for replica in order]

    assert await statuses(first, second, first, second) == [200] * 4
    assert await statuses(first, second) == [429] * 2
    await redis.kill()
    assert await statuses(first, first, first) == [200, 200, 429]


async def test_a_429_from_boros_to_one_replica_holds_back_the_other(replicas, sandbox):
    first, second = await replicas()
    sandbox.api.throttle("/v1/markets", times=1)

    refused = envelope(await first.call("get_markets", {"marketIds": [100]}))
    held = envelope(await second.call("get_markets", {"marketIds": [101]}))

    assert refused["error"]["code"] == held["error"]["code"] == "RATE_LIMITED"
    assert [path for path, _ in sandbox.api.requests].count("/v1/markets/by-ids") == 1


@pytest.fixture
async def budgets(redis):
    """Two replicas' views of 200 units a minute, of which 160 are ordinary."""
    shared, own = SharedCounts(redis.url), [LocalBudget(200, None) for _ in range(2)]
    yield shared, *(RedisBudget(shared, 200, each) for each in own)
    await shared.close()
    for each in own:
        each.close()


async def test_racing_replicas_never_overspend_the_budget(budgets):
    _, *pair = budgets

    taken = await asyncio.gather(*(b.take(3) for b in pair * 40), return_exceptions=True)

    assert taken.count(None) == 160 // 3
    assert all(1 <= refusal.details["retryAfterSeconds"] <= 60 for refusal in taken if refusal)
    await pair[0].take(5, urgent=True)


async def test_a_block_ends_by_itself(budgets):
    _, first, second = budgets
    await first.block(1)

    with pytest.raises(RateLimited) as refusal:
        await second.take(1)
    await asyncio.sleep(refusal.value.details["retryAfterSeconds"] + 0.05)

    await second.take(160)


async def test_a_redis_that_hangs_is_left_out_and_one_that_returns_is_used(budgets, redis):
    shared, first, second = budgets
    await first.take(100)
    redis.process.send_signal(signal.SIGSTOP)

    await first.take(60)
    with pytest.raises(RateLimited):
        await first.take(1)

    assert not shared.is_up
    await redis.kill()
    await redis.start()
    while not shared.is_up:
        await asyncio.sleep(0.1)
        await first.take(0, urgent=True)
    await first.take(160, urgent=True)
    with pytest.raises(RateLimited):
        await second.take(1)
