"""The fixtures that all tests share.

sandbox     The worker's sandbox (support/harness.py), reset for this test, as after `--ready`:
            an approved agent, $20 of gas, and 0.5 WBTC, 20 WETH and 50,000 USDT0 in cross margin.
            With `@pytest.mark.newcomer`, the home is empty and the owner has only a full wallet.
            Its markets are in boros_mcp/sandbox/default_world.py. Funding settles only when the
            test advances time.
              truth    await sandbox.position(1), .open_orders(1), .cash(2), .market(1), .events(n)
              actors   sandbox.owner, .maker, .taker, .other: await ….order(1, "long", "2", "0.07")
              time     await sandbox.advance(hours=8), .settle(1), .move_rate(1, "0.1"),
                       .set_funding(1, "0.2"), .snapshot(), .reorg(snapshot)
              faults   sandbox.relay, .api, .rpc (tests/support/faults/)
              API      await sandbox.get("/v1/assets"), .post(path, body), .request(…)
client      The SDK's client on the real server, in memory: `.call` gives data, `.fail` the error,
            `.envelope` the whole, and `await client.backend.app()` the App.
connect     More of them: `await connect(BOROS_READ_ONLY="1")`. None unsets a variable.
            `await connect.close(client)` ends one early, as for a restart.
runner      Drives `client`'s rules by hand; `await by_hand(other)` another's (support/rules.py).
stdio       The same with a real child process: `await stdio("--read-only", NAME="value")`.
            Its stderr is in `stdio.log`.
cli         `await cli("get-markets", "--json", NAME="value")` gives .code, .stdout, .stderr, .json.
proxy       Counts round trips and units: `await connect(**proxy.env)` (support/proxy.py)

The sandbox's servers share the test's event loop, so never block on a child that talks to them.
"""

import gc
import os
import signal
import sys

import pytest

from boros_mcp.garbage import collect_seldom
from tests.support import guard, openapi
from tests.support.client import Holder, in_memory, over_stdio, run_cli
from tests.support.proxy import counting_proxy


def pytest_configure():
    collect_seldom()
    # A script's background job ignores Ctrl-C, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_xdist_auto_num_workers():
    """More than the cores, because tests spend a quarter of their time waiting."""
    return (os.cpu_count() or 1) + 2


def pytest_collection_modifyitems(config, items):
    """A test that is opted into is left out, and not skipped: a skip means a missing program."""

    def is_wanted(item):
        return all(os.environ.get(mark.args[0]) for mark in item.iter_markers("opt_in"))

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def pytest_collection_finish():
    # Importing eth-account raises it so far that a test of deep nesting would crash its worker.
    sys.setrecursionlimit(1000)
    # Every full collection would otherwise search all modules and all collected tests.
    gc.freeze()


@pytest.fixture(autouse=True)
def _stay_local(monkeypatch, tmp_path_factory):
    guard.isolate(monkeypatch, tmp_path_factory.mktemp("user"))
    guard.trespasses.clear()
    yield
    assert not guard.trespasses


@pytest.fixture(scope="session")
async def _worker(tmp_path_factory):
    # Tests that need no chain do not pay for these imports.
    from tests.support.worker import run_worker

    async with run_worker(tmp_path_factory.mktemp("worker")) as worker:
        yield worker


@pytest.fixture
async def sandbox(_worker, request, tmp_path, monkeypatch):
    # A key file records its own cost, so child processes unlock these keys cheaply too.
    monkeypatch.setattr("boros_mcp.agent.key_file.SCRYPT_N", 1024)
    # The tests of a new API key's first 401s bring the delay back.
    monkeypatch.setattr("boros_mcp.sandbox.api.endpoints.api_keys.NEW_KEY_SECONDS", 0)
    # A first read looks for as many markets as Boros has, to save round trips. Where nobody counts
    # those, it looks for fewer at a time.
    if "proxy" not in request.fixturenames:
        monkeypatch.setattr("boros_mcp.venue.holdings._FIRST_MARKETS", 16)
    newcomer = request.node.get_closest_marker("newcomer") is not None
    harness = await _worker.fresh(tmp_path / "boros-home", newcomer=newcomer)
    yield harness
    harness.clear_faults()
    departures = [each for sent in harness.api.exchanges for each in openapi.violations(sent)]
    assert not departures, "The traffic departs from open-api.json:\n" + "\n".join(departures[:20])


def _variables(sandbox, changes: dict) -> dict[str, str]:
    """An empty variable counts as not set."""
    return sandbox.env | {name: "" if new is None else str(new) for name, new in changes.items()}


@pytest.fixture
async def _holder(sandbox):
    holder = Holder()
    yield holder
    sandbox.clear_faults()
    await holder.close()


@pytest.fixture
def connect(sandbox, _holder):
    async def connect(**variables):
        return await _holder.enter(in_memory(_variables(sandbox, variables)))

    connect.close = _holder.leave
    return connect


@pytest.fixture
async def client(connect):
    return await connect()


@pytest.fixture
def by_hand(sandbox):
    from tests.support.rules import driver_of

    return lambda client: driver_of(client, sandbox)


@pytest.fixture
async def runner(client, by_hand):
    return await by_hand(client)


@pytest.fixture
def stdio(sandbox, _holder, tmp_path):
    async def stdio(*options, **variables):
        child = over_stdio(_variables(sandbox, variables), *options, log=stdio.log)
        return await _holder.enter(child)

    stdio.log = tmp_path / "server.log"
    stdio.close = _holder.leave
    return stdio


@pytest.fixture
def cli(sandbox):
    async def cli(*arguments, stdin="", **variables):
        return await run_cli(_variables(sandbox, variables), *arguments, stdin=stdin)

    return cli


@pytest.fixture
async def proxy(sandbox):
    # A lagging node answers from older states, and anvil has dropped those before the reset.
    await sandbox.ctx.rpc.call("anvil_mine", 8, 0)
    async with counting_proxy(sandbox.env, delay=0.03) as proxy:
        yield proxy
