"""A sandbox with a seeded account in it, behind a proxy that delays and counts."""

import gc
import random
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from boros_mcp.protocol.ids import Side, TimeInForce, pack_account
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import HOUR, WAD
from boros_mcp.risk.limits import LIMITS
from boros_mcp.sandbox.api.index import indexed
from boros_mcp.sandbox.api.index.records import Payment
from boros_mcp.sandbox.default_world import WETH, Blueprint
from tests.support.client import in_memory
from tests.support.guarded import guarded
from tests.support.harness import Harness
from tests.support.proxy import CountingProxy, counting_proxy
from tests.support.stops import give_api_key
from tests.support.trading import grant
from tests.support.worker import run_worker

ROUND_TRIP_SECONDS = 0.05
HOURS_A_YEAR = 8760
MARKETS = 200
_MOST_ORDERS = 80  # What Boros allows an account in one market.
_HOURLY_MARKET, _DOLLAR_MARKET = 3, 5


@dataclass
class Stage:
    sandbox: Harness
    proxy: CountingProxy
    random: random.Random
    positions: tuple[int, ...] = (1, _HOURLY_MARKET, 4)

    @property
    def env(self) -> dict[str, str]:
        return self.sandbox.env | self.proxy.env

    async def open_small_account(self) -> None:
        """Three positions, five orders and a day of hourly settlements."""
        await self._open_positions(self.positions)
        await self._rest(4, 5)
        await self.write_history(hours=24, positions=1)

    async def enlarge(self) -> None:
        """200 markets, 10 positions in one margin account, 800 orders and a year of history.

        Market 1 keeps no orders, so that the timed ones have room there.
        """
        blueprints = [
            Blueprint("OKX", "ETH", WETH, 30 + n, f"{self.random.uniform(0.04, 0.12):.4f}", hours=1)
            for n in range(MARKETS - len(self.sandbox.world.markets))
        ]
        traded = await self.sandbox.add_markets(blueprints[:7])
        await self.sandbox.add_markets(blueprints[7:], quoted=False)
        await self.sandbox.owner.deposit(WETH, 100)
        await self._open_positions(traded)
        self.positions += tuple(traded)
        await self.sandbox.owner.send(self.sandbox.owner.enter_call(_DOLLAR_MARKET))
        for market_id in (*self.positions[1:], _DOLLAR_MARKET):
            await self.sandbox.owner.cancel_all(market_id)
            await self._rest(market_id, _MOST_ORDERS)
        await self.write_history(hours=HOURS_A_YEAR, positions=1)

    async def write_history(self, *, hours: int, positions: int) -> None:
        """Writes settlements straight into the API's index, as mining a year would take an hour."""
        index, owner = await indexed(self.sandbox.ctx), self.sandbox.owner
        account = index.account(pack_account(owner.address))
        held = [account.positions[owner.acc(i), i] for i in self.positions[:positions]]
        model, now = index.markets[_HOURLY_MARKET].fundings[0], int(time.time())
        payments = account._payments[None] = []
        for hour in range(hours):
            end = (now // HOUR - hours + hour) * HOUR
            for position in held:
                event = replace(model.at.event, log_index=len(payments))
                funding = model._replace(
                    at=model.at._replace(event=event, time=end),
                    start=end - HOUR,
                    end=end,
                    floating=self.random.randrange(-(10**13), 3 * 10**13),
                )
                size, cost = position.held
                floating, fee = size * funding.floating // WAD, size * funding.fee // WAD
                fixed = cost // HOURS_A_YEAR
                payments.append(Payment(funding, position, size, fixed, floating, fee, 0, 0))
        self.forget_history()

    def forget_history(self) -> None:
        for copy in self.sandbox.home.rglob("history-v*"):
            copy.unlink()

    async def _open_positions(self, market_ids) -> None:
        for market_id in market_ids:
            await self.sandbox.owner.order(market_id, "long", f"{self.random.uniform(11, 15):.3f}")

    async def _rest(self, market_id: int, count: int) -> None:
        owner, market = self.sandbox.owner, await self.sandbox.market(market_id)
        below = limit_tick(market.mark, Side.LONG, market.tick_step) - 60
        unit = 10**15 if market.token_id == WETH else WAD
        orders = [(below - n, self.random.randrange(100, 300) * unit) for n in range(count)]
        await owner.send(owner.orders_call(market_id, Side.LONG, TimeInForce.ALO, orders))


@asynccontextmanager
async def staged(seed: int, *, is_guarded: bool = False) -> AsyncIterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="boros-bench-") as folder:
        async with run_worker(Path(folder)) as worker:
            sandbox = await worker.fresh(Path(folder) / "home", newcomer=is_guarded)
            sandbox = await guarded(sandbox) if is_guarded else sandbox
            sandbox.api.recording = False
            await sandbox.set_gas_balance(1000)
            # Every limit is still judged, but a benchmark trades more than a person does.
            wide = {
                name: str(int(limit.default) * 100)
                for name, limit in LIMITS.items()
                if limit.unit in ("usd", "count")
            }
            async with in_memory(sandbox.env) as client:
                await grant(client, sandbox, **wide)
                if not is_guarded:
                    await give_api_key(sandbox, client)
            async with counting_proxy(sandbox.env, ROUND_TRIP_SECONDS) as proxy:
                stage = Stage(sandbox, proxy, random.Random(seed))
                if not is_guarded:
                    await stage.open_small_account()
                # The sandbox and the proxy share this process, and a full collection stalls both.
                gc.freeze()
                yield stage
