"""One sandbox for each pytest worker, put back as it was before each test."""

import shutil
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from boros_mcp.protocol.units import HOUR
from boros_mcp.sandbox import ready
from boros_mcp.sandbox.controls import controls
from boros_mcp.sandbox.keeper import Keeper
from boros_mcp.sandbox.runtime import run_sandbox
from boros_mcp.venue.http import Http
from tests.support.endpoints import account_state, agents, send_txs
from tests.support.faults.api import ApiFaults
from tests.support.faults.rpc import RpcFront
from tests.support.harness import AMPLE_BUDGET, Harness, Snapshot, open_chain

_REUSED_SECONDS = 15


def _start_time() -> int:
    """Now, or the top of the hour if that is close, so that no period ends during a test."""
    now = int(time.time())
    return max(now, (now + 40) // HOUR * HOUR)


class Worker:
    def __init__(self, harness: Harness, opening: Snapshot, enrolled_home: Path):
        self._harness = harness
        self._opening = opening
        self._enrolled_home = enrolled_home
        self._funded: Snapshot | None = None
        self._funded_at = 0

    async def fresh(self, home: Path, *, newcomer: bool) -> Harness:
        harness = self._harness
        harness.clear_faults()
        harness.set_budget(AMPLE_BUDGET)
        harness.running.automatic = False
        start = _start_time()
        if newcomer or not self._funded or not self._is_recent(start):
            self._opening, self._funded = await self._back_to(self._opening, start), None
            if not newcomer:
                await ready.fund_and_approve(harness.running, harness.agent)
                self._funded, self._funded_at = await harness.snapshot(), start
        else:
            self._funded = await self._back_to(self._funded, start)
        harness.home = home
        if not newcomer:
            await self._enrol_once()
            shutil.copytree(self._enrolled_home, home)
        harness.set_budget(AMPLE_BUDGET)
        harness.first_block = (await harness.chain.head()).number + 1
        harness.api.requests.clear()
        harness.api.exchanges.clear()
        return harness

    def _is_recent(self, start: int) -> bool:
        """Whether the owner's deposits could pass for new ones, with no settlement since."""
        return max(start - _REUSED_SECONDS, start - start % HOUR) <= self._funded_at <= start

    async def _back_to(self, snapshot: Snapshot, now: int) -> Snapshot:
        """Gives the same snapshot, for the next time."""
        harness = self._harness
        await harness.revert(snapshot)
        again = snapshot._replace(chain=await harness.ctx.rpc.call("evm_snapshot"))
        await Keeper(harness.ctx).settle(await harness.node.mine(now))
        return again

    async def _enrol_once(self) -> None:
        if not self._enrolled_home.exists():
            await ready.enrol(self._harness.running.env(self._enrolled_home), self._harness.key)


@asynccontextmanager
async def run_worker(folder: Path) -> AsyncIterator[Worker]:
    async with open_chain() as opened:
        http, api, rpc = Http(), ApiFaults(), RpcFront(opened.http.session, opened.url)

        def for_tests(running):
            families = (account_state, agents, send_txs)
            routes = [
                running.server.serve(route) for each in families for route in each.routes.table
            ]
            return routes, [api.middleware, rpc.middleware]

        async with run_sandbox(opened, AMPLE_BUDGET, extensions=[for_tests, controls]) as running:
            running.automatic = False
            harness = Harness(running, http, api, rpc)
            try:
                with harness.relay.installed():
                    yield Worker(harness, await harness.snapshot(), folder / "enrolled")
            finally:
                await http.close()
