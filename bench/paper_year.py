"""A paper account on its first day and after a year: `python -m bench.paper_year`.

The year passes two days at a time, so every period is settled by itself, as it would be in a
sandbox that was never stopped. Each week has a trade in the newest Hyperliquid ETH market.
"""

import argparse
import asyncio
import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import aiohttp
import psutil

from bench.product import Server, serving
from bench.report import console
from boros_mcp.protocol.units import DAY
from boros_mcp.sandbox.owner import complete_link
from boros_mcp.sandbox.persistent import Folder
from boros_mcp.venue.api.directory import LIVE_SECONDS
from tests.support.processes import processes_with

_STEP_DAYS = 2
_ALLOWED = 2


async def _trade(server: Server, turn: int) -> float:
    """The seconds that an order takes."""
    markets = (await server.call("get_markets", {"limit": 50}))["items"]
    *_, market = (row for row in markets if re.match(r"HYPERLIQUID-ETH-\d", row["symbol"]))
    order = {"marketId": market["marketId"], "side": ("long", "short")[turn % 2]}
    order |= {"size": f"0.{100 + turn}", "orderType": "market", "mode": "execute"}
    started = time.perf_counter()
    await server.call("place_order", order | {"clientOrderId": str(time.time_ns())})
    return time.perf_counter() - started


async def _figures(env: dict[str, str]) -> dict[str, float]:
    started = time.perf_counter()
    async with serving(env) as server:
        await server.call("get_markets", {})
        start = time.perf_counter() - started
        order = median([await _trade(server, turn) for turn in range(15)])
        return {"start, s": start, "order, s": order, "memory, MB": _megabytes(env)}


def _megabytes(env: dict[str, str]) -> float:
    """Of the host and its anvil."""
    found = processes_with(Path(env["BOROS_HOME"])).items()
    ours = (pid for pid, line in found if "sandbox.host" in line or "anvil" in line)
    return sum(psutil.Process(pid).memory_info().rss for pid in ours) / 2**20


async def _set_up(server: Server) -> None:
    await complete_link((await server.call("setup_agent", {"expiryDays": 365}))["url"])
    deposit = {"tokenId": 2, "humanAmount": 10, "mode": "execute"}
    await complete_link((await server.call("deposit", deposit))["url"])
    await server.call("pay_gas", {"amount": 5, "marketId": 1})


async def _live(env: dict[str, str], days: int) -> float:
    """Gives the most memory that was in use."""
    most = 0.0
    async with serving(env) as server, aiohttp.ClientSession() as session:
        await server.call("get_markets", {})
        control = Folder.of(Path(env["BOROS_HOME"])).address.read_text() + "/control"
        for day in range(0, days, _STEP_DAYS):
            async with session.post(control, json={"seconds": _STEP_DAYS * DAY}) as response:
                response.raise_for_status()
            if day % 7 < _STEP_DAYS:
                await asyncio.sleep(LIVE_SECONDS)  # Or the server lists last week's markets.
                await _trade(server, day // 7)
            most = max(most, _megabytes(env))
    return most


async def measure(home: str, days: int) -> bool:
    env = {"BOROS_HOME": home, "BOROS_SANDBOX": "1", "BOROS_NO_BROWSER": "1"}
    env["BOROS_CU_PER_MINUTE"] = "100000"
    async with serving(env) as server:
        await _set_up(server)
    new = await _figures(env)
    most = await _live(env, days)
    old = await _figures(env)
    for name in new:
        console.print(f"{name}: {new[name]:.3f} on day 0, {old[name]:.3f} on day {days}")
    console.print(f"The most memory on the way was {most:.0f} MB.")
    return all(old[name] <= _ALLOWED * new[name] for name in new)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m bench.paper_year", description=__doc__)
    parser.add_argument("--days", type=int, default=364)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if asyncio.run(measure(folder, parser.parse_args().days)) else 1)
