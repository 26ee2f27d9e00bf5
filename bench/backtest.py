"""Times the backtest against the bare parsing of the same files.

    python bench/backtest.py [--rows 5000000] [--market-days 180] [--seed 1] [--repeats 3] [--cpu]

Each figure is the best of several fresh processes, without their imports. The archive is a
seeded folder of monthly ZIPs in Boros's layout, and the API is a closed port on loopback.
"""

import argparse
import asyncio
import json
import os
import random
import resource
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import polars as pl

from boros_mcp.protocol.units import DAY, HOUR
from boros_mcp.settings import Settings
from boros_mcp.strategies.backtest import run
from boros_mcp.strategies.backtest.question import Terms
from boros_mcp.strategies.backtest.tables import SCHEMAS
from boros_mcp.tools.framework.definition import load
from boros_mcp.tools.framework.dispatch import call_tool
from boros_mcp.wiring import App

FIRST_MATURITY = 1_767_225_600
TERMS = Terms(
    "WBTC",
    HOUR,
    taker_fee=0.0005,
    settle_fee=0.001,
    initial_factor=1 / 2.1,
    maintenance_factor=1 / 3,
    shortest_horizon=7 * DAY,
    rate_floor=0.08,
)


def write_market(root: Path, market_id: int, days: int, seed: int) -> None:
    maturity = FIRST_MATURITY + market_id * DAY
    folder = f"{market_id}-HYPERLIQUID-BTC-{datetime.fromtimestamp(maturity, UTC):%d%b%Y}".upper()
    chance = random.Random(f"{seed}-{market_id}")
    hours = range(maturity - days * DAY + HOUR, maturity + 1, HOUR)
    noise = pl.DataFrame(
        {
            "hour": hours,
            "step": [chance.gauss(0, 0.0004) for _ in hours],
            "funding": [round(chance.gauss(0.1, 0.08), 9) for _ in hours],
            "txHash": [f"0x{chance.randbytes(32).hex()}" for _ in hours],
        }
    )
    mark = 0.1 + pl.col("step").cum_sum()
    quotes = dict.fromkeys(("midApr", "markApr", "ammImpliedApr", "lastTradedApr"), mark)
    quotes |= {"bestBid": mark - 0.0003, "bestAsk": mark + 0.0003, "notionalOI": mark.abs() * 1e8}
    kinds = {
        "settlement": (20, {"settlementApr": "funding", "txHash": "txHash"}),
        "market-data": (0, quotes | {"latestSettlementApr": "funding"}),
    }
    for kind, (delay, columns) in kinds.items():
        stamp = pl.col("hour") + delay
        rows = noise.select(
            timestamp=stamp,
            datetime=pl.from_epoch(stamp).dt.strftime("%Y-%m-%dT%H:%M:%S.000Z"),
            blockNumber=stamp * 4 - 6_650_000_000,
            **columns,
        )
        (root / kind / folder).mkdir(parents=True)
        for (month,), of_month in rows.group_by(pl.col("datetime").str.head(7).alias("month")):
            path = root / kind / folder / f"{month}.ndjson.zip"
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
                packed.writestr(f"{month}.ndjson", of_month.write_ndjson())


def parse(root: Path) -> None:
    """The floor: unzip, and parse only the columns that a backtest reads, on all cores.

    A market's months go to the parser together, which is faster than file by file.
    """

    def unzipped(path: Path) -> bytes:
        with zipfile.ZipFile(path) as packed:
            return packed.read(packed.namelist()[0])

    def one(folder: Path) -> int:
        text = b"".join(map(unzipped, folder.iterdir()))
        return pl.read_ndjson(text, schema=SCHEMAS[folder.parent.name]).height

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assert sum(pool.map(one, root.glob("*/*")))


async def known_terms(_question: object, markets: list[object], _directory: object) -> list[Terms]:
    """No API describes the made-up markets, and unknown terms would leave less to work out."""
    return [TERMS] * len(markets)


async def backtest(root: Path, home: Path, side: str) -> None:
    with socket.socket() as closed, patch.object(run, "_terms", known_terms):
        closed.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
        settings = Settings(home=home, api_url=nowhere, rpc_url=nowhere, archive_url=nowhere)
        arguments = {"folder": str(root), "side": side, "size": "$100k"}
        async with App(settings) as app:
            while True:
                reply = await call_tool(app, "backtest", arguments)
                assert reply.ok and "skipped" not in reply.envelope["data"], reply.envelope
                if reply.envelope["data"]["finished"]:
                    return


def child(task: str, root: Path, home: Path) -> None:
    load("backtest")
    began, cpu = time.perf_counter(), time.process_time()
    if task == "parse":
        parse(root)
    else:
        asyncio.run(backtest(root, home, task))
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([seconds, cpu, peak / (2**20 if sys.platform == "darwin" else 2**10)]))


def measure(rows: int, options: argparse.Namespace) -> dict[str, list[float]]:
    """For each run: seconds, CPU seconds and peak MiB."""
    tasks = {"bare parse": "parse", "first": "short", "second": "short", "new question": "long"}
    runs: dict[str, list[list[float]]] = {name: [] for name in tasks}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "archive")
        markets = -(-rows // (options.market_days * 24 * 2))
        for market_id in range(1, markets + 1):
            write_market(root, market_id, options.market_days, options.seed)
        print(f"{markets * options.market_days * 48:,} rows in {markets} markets")
        for repeat in range(options.repeats):
            for name, task in tasks.items():
                command = [sys.executable, __file__, "--child", task, root, f"{scratch}/{repeat}"]
                runs[name].append(json.loads(subprocess.check_output(command)))
    best = {name: [*map(min, zip(*figures, strict=True))] for name, figures in runs.items()}
    for name, (seconds, cpu, peak) in best.items():
        print(f"  {name:<13} {seconds:6.2f} s  {cpu:6.2f} s of CPU  {peak:5.0f} MiB")
    return best


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in {"rows": 5_000_000, "market-days": 180, "seed": 1, "repeats": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--cpu", action="store_true", help="judge by CPU time, on a busy machine")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        child(options.child[0], *map(Path, options.child[1:]))
        return 0
    tenth, whole = measure(options.rows // 10, options), measure(options.rows, options)
    clock = int(options.cpu)
    first, peak = whole["first"][clock], whole["first"][2]
    checks = [
        ("first run / bare parse", first / whole["bare parse"][clock], 1.5),
        ("peak memory, GiB", peak / 1024, 1),
        ("second run / first", whole["second"][clock] / first, 0.1),
        ("time for 10 times the rows", first / tenth["first"][clock], 10),
    ]
    for name, figure, limit in checks:
        print(
            f"{name:<27} {figure:5.2f}  at most {limit:<4} {'ok' if figure <= limit else 'MISSED'}"
        )
    return int(any(figure > limit for _, figure, limit in checks))


if __name__ == "__main__":
    sys.exit(main())
