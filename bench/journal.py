"""How a start-up and an order slow down with 100,000 actions in the journal.

Run it from the checkout: python -m bench.journal [ROUNDS]

Each round starts one real server for each journal, in a rotating order, and times it from launch
to its first order's outcome and then over further orders. The medians are compared with those of
an empty journal, in wall time and in the server's own CPU time (Linux only).
"""

import asyncio
import json
import secrets
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from boros_mcp.agent.key import AgentKey
from boros_mcp.execution.action_log import ActionLog
from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.risk.commitments import Spend
from boros_mcp.risk.usage import Budgets, Charge
from boros_mcp.sandbox import ready
from boros_mcp.settings import Settings
from boros_mcp.store.journal import Journal
from tests.support.client import in_memory, over_stdio
from tests.support.processes import processes_with
from tests.support.trading import market
from tests.support.worker import run_worker

ACTIONS = 100_000
SECONDS_APART = 3  # The default limit on pace, so 28,800 charges are within the day.
WARM_ORDERS = 10
# The stage of the actions, and how long ago the last one was.
JOURNALS = {
    "empty": None,
    "finalized": ("closed", 120),
    "never finalized": ("final", 120),
    "a day's charges expire": ("closed", DAY),
}
_CHARGE = Charge(Spend(WAD // 100, WAD, WAD // 1000))


def journal_of(env: dict[str, str]) -> Journal:
    return Journal(Settings.load(env).profile_dir / "journal.db")


def fill(journal: Journal, stage: str, last: int) -> None:
    """Copies of a real order's record, with charges as the budgets would have left them."""
    (action,) = ActionLog(journal).recent(1)
    action.stage = stage
    with journal.transaction() as db:
        for at in range(last - ACTIONS * SECONDS_APART, last, SECONDS_APART):
            action.id, action.at, action.changed_at = f"a_{secrets.token_hex(8)}", at, at
            action.request.fingerprint = secrets.token_hex(16)
            action.request.client_order_id = secrets.token_hex(8)
            ActionLog(journal).save(action)
            if at > last - DAY:
                Budgets(journal).charge(action.id, [_CHARGE], at)
        db.execute("DELETE FROM actions_to_log")  # The calls that made them would have logged them.


def charge_again(journal: Journal, at: int) -> None:
    with journal.transaction() as db:
        row = ("expired", at, None, "0", json.dumps(_CHARGE.spend))
        db.executemany(
            "INSERT INTO budget_charges VALUES (?, ?, ?, ?, ?)", [row] * (DAY // SECONDS_APART)
        )
        added = _CHARGE.spend.share(DAY // SECONDS_APART, 1)
        journal.set_fact("spent", Spend(*journal.fact("spent")).plus(added))


def cpu_seconds(home: Path) -> float:
    (pid,) = processes_with(home)
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


async def measure(env: dict[str, str], samples: dict[str, list[float]]) -> None:
    home = Path(env["BOROS_HOME"])
    started, used = time.perf_counter(), 0.0
    async with over_stdio(env, log=home / "log") as server:
        for number in range(1 + WARM_ORDERS):
            side = ("long", "short")[number % 2]
            await server.call(
                "place_order", market("0.01", side, clientOrderId=secrets.token_hex(8))
            )
            wall, cpu = time.perf_counter() - started, cpu_seconds(home)
            name = "order" if number else "launch to first order"
            samples[f"{name}, wall"].append(wall)
            samples[f"{name}, CPU"].append(cpu - used)
            started, used = time.perf_counter(), cpu


async def main(rounds: int, folder: Path) -> None:
    async with run_worker(folder) as worker:
        sandbox = await worker.fresh(folder / "unused", newcomer=False)
        sandbox.api.recording = False
        await sandbox.set_gas_balance(1000)
        envs = {name: sandbox.env | {"BOROS_HOME": str(folder / name)} for name in JOURNALS}
        for name, env in envs.items():
            key, now = AgentKey(sandbox.owner.address), await sandbox.now()
            await sandbox.owner.approve_agent(key.identity.agent, now + DAY)
            await ready.enrol(env, key)
            async with in_memory(env) as client:
                await client.call("place_order", market("0.01"))
            if described := JOURNALS[name]:
                journal = journal_of(env)
                fill(journal, described[0], now - described[1])
                journal.database.close()
        samples = {name: defaultdict(list) for name in envs}
        names = list(envs)
        for turn in range(rounds):
            now = await sandbox.advance(61)
            if turn:
                journal = journal_of(envs[names[-1]])
                charge_again(journal, now - DAY)
                journal.database.close()
            for name in names[turn % len(names) :] + names[: turn % len(names)]:
                await measure(envs[name], samples[name])
    for name, figures in samples.items():
        print(name)
        for label, values in figures.items():
            ratio = median(values) / median(samples["empty"][label])
            print(f"  {label:28} {median(values) * 1000:8.1f} ms  {ratio:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 8, Path(temporary)))
