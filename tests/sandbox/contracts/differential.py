"""Runs the same random actions on our contracts and on another deployment, and compares them.

    BOROS_TEST_DEPLOYMENT=FILE python -m tests.sandbox.contracts.differential --seeds 8

The setting is the test suite's: an anvil that holds the default world. It is copied, not changed.
"""

import asyncio
import random
import sys
from collections import Counter, defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

import click

from boros_mcp.protocol.abi import AMM, TOKEN
from boros_mcp.protocol.contracts import Contracts
from boros_mcp.protocol.ids import AMM_ACCOUNT, CROSS, ZERO_ADDRESS, MarketAcc, to_hex
from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.sandbox.actors import ADMIN
from boros_mcp.sandbox.anvil import run_anvil
from boros_mcp.sandbox.default_world import COLLATERALS, MARKETS, deploy_world
from boros_mcp.sandbox.opening import dump_chain
from boros_mcp.venue.http import Http
from boros_mcp.venue.rpc import Rpc
from tests.sandbox.contracts.actions import AGENTS, POOL_WEIGHTS, STAKES_USD, WEIGHTS, Scene
from tests.sandbox.contracts.observer import Observer, deviations, gap
from tests.support.harness import read_deployment

# Boros's power function is approximate, and its errors add up. Without pools nothing may differ.
POOL_TOLERANCE_WEI = 10**9


@dataclass
class Report:
    actions: Counter = field(default_factory=Counter)
    events: Counter = field(default_factory=Counter)
    reverts: Counter = field(default_factory=Counter)
    largest_gap: int = 0
    mismatches: list = field(default_factory=list)

    def tally(self, outcome):
        self.events.update(log["event"] for log in outcome["logs"])
        parts = outcome["result"] if isinstance(outcome.get("result"), list) else [outcome]
        self.reverts.update(part["revert"]["error"] for part in parts if not part["success"])


class Table:
    """One of the two chains."""

    def __init__(self, rpc, network, seed, use_pools, time):
        self.contracts, self.rng = Contracts(network), random.Random(seed)
        self.use_pools, self.time, self.nonce = use_pools, time, 0
        self.addresses = {"router": network.router, "hub": network.market_hub}
        self.observer = Observer(rpc, self.addresses)
        self.issued = defaultdict(list)
        # The calls that an agent has just signed, for the preview, and the actions that come next.
        self.unsigned, self.sequel = [], []
        # Few markets, so that the traders meet.
        pooled = [id_ for id_, blueprint in MARKETS.items() if blueprint.amm]
        self.market_ids = (pooled if use_pools else []) + self.rng.sample(list(MARKETS), 3)

    async def open(self):
        contracts, calls = self.contracts, {}
        for market_id, blueprint in MARKETS.items():
            self.addresses[f"market{market_id}"] = contracts.market_address(market_id)
            calls[f"oracle{market_id}"] = contracts.market(market_id, "getMarketConfig")
            if blueprint.amm:
                calls[f"amm{market_id * 10}"] = contracts.router("ammIdToAcc", market_id * 10)
        calls |= {f"token{id_}": contracts.hub("tokenIdToAddress", id_) for id_ in COLLATERALS}
        for name, found in (await self.observer.read(calls)).items():
            self.addresses[name] = found["fIndexOracle"] if isinstance(found, dict) else found[:42]
        for root in STAKES_USD:
            for call in self._staking(root):
                self.time += 1
                await self.observer.transact(root, call.target, call.data, self.time)

    async def act(self):
        """Plays one action, and returns its name and everything that could be seen of it."""
        scene, action = await self._choose()
        self.unsigned = []
        step = await action(scene)
        preview = await self._preview(scene.user)

        self.time += self.rng.choice([1, 1, 2, 10, 60, 400]) + scene.chance(0.01) * 14 * DAY
        outcome = await self.observer.transact(*step, self.time)
        for log in outcome["logs"]:
            if log["event"] == "LimitOrderPlaced":
                self.issued[scene.market_id] += log["args"]["orderIds"]
        views = await self.observer.read(self._views(scene))
        return action.__name__, {"preview": preview, "outcome": outcome, "views": views}

    async def _choose(self):
        if self.sequel:
            scene, action = self.sequel.pop(0)
            await scene.look()
            return scene, action
        rng = self.rng
        scene = Scene(
            self, rng, rng.choice(self.market_ids), rng.choices(list(AGENTS), [2, 2, 1])[0]
        )
        await scene.look()
        if not scene.entered and scene.chance(0.6):
            return scene, rng.choice([Scene.market_order, Scene.quote, Scene.use_wallet])
        weights = WEIGHTS | (POOL_WEIGHTS if scene.amm_id else {})
        return scene, rng.choices(list(weights), list(weights.values()))[0]

    async def _preview(self, user):
        info = self.contracts.explorer("getUserInfo", user)
        calls = [*self.unsigned, (info.account, info.target, info.data)]
        simulation = self.contracts.router("batchSimulate", calls)
        return await self.observer.call(ZERO_ADDRESS, simulation.target, simulation.data)

    def _staking(self, root):
        router = self.contracts.router
        if root in AGENTS:
            yield router("approveAgent", (root, 0, AGENTS[root], 2**40))
        for token_id, collateral in COLLATERALS.items():
            token, spender = self.addresses[f"token{token_id}"], self.addresses["router"]
            yield TOKEN.call(token, "approve", spender, 2**256 - 1)
            yield router("vaultDeposit", 0, token_id, CROSS, collateral.unscaled(STAKES_USD[root]))
        if root in AGENTS and STAKES_USD[root] < STAKES_USD[ADMIN]:
            return
        for market_id, blueprint in MARKETS.items():
            if blueprint.isolated_only:
                stake = COLLATERALS[blueprint.token_id].unscaled(STAKES_USD[root])
                yield router("vaultDeposit", 0, blueprint.token_id, market_id, stake)
            yield router("enterExitMarkets", (not blueprint.isolated_only, True, [market_id]))

    def _views(self, scene):
        contracts, market_id, token_id = self.contracts, scene.market_id, scene.token_id
        views = {
            "bids": contracts.market(market_id, "getNextNTicks", 0, -32768, 12),
            "asks": contracts.market(market_id, "getNextNTicks", 1, 32767, 12),
            "order": contracts.market(market_id, "getOrder", scene.some_order_id()),
            "openInterest": contracts.market(market_id, "getOI"),
            "index": contracts.market(market_id, "getLatestFIndex"),
            "market": contracts.explorer("getMarketInfo", market_id),
            "treasury": contracts.hub("getCashFeeData", token_id),
            "wallet": TOKEN.call(self.addresses[f"token{token_id}"], "balanceOf", scene.trader),
            "withdrawal": contracts.hub("getUserWithdrawalStatus", scene.trader, token_id),
            "nonce": contracts.router("signerNonce", AGENTS[scene.trader]),
        }
        users = [scene.account_of(root) for root in STAKES_USD]
        if scene.amm_id:
            amm = self.addresses[f"amm{scene.amm_id}"]
            views["curve"] = AMM.call(amm, "readState")
            users += [
                MarketAcc.of(r, token_id, market_id, AMM_ACCOUNT) for r in (amm, scene.trader)
            ]
        for number, user in enumerate(users):
            views[f"user{number}"] = contracts.explorer("getUserInfo", user)
            views[f"unsettledCash{number}"] = contracts.hub("accCash", user)
        return views


async def compare(source_url, network, *, seed, actions, use_pools, report):
    """Adds to `report`, and stops at the first mismatch, since all after it would differ too."""
    tolerance = POOL_TOLERANCE_WEI if use_pools else 0
    http = Http()
    async with AsyncExitStack() as stack:
        stack.push_async_callback(http.close)
        genesis = await Rpc(http, source_url).call("eth_getBlockByNumber", "earliest", False)
        start = int(genesis["timestamp"], 16)
        theirs, ours = [
            Rpc(http, await stack.enter_async_context(run_anvil(timestamp=start)), timeout=120)
            for _ in range(2)
        ]
        await theirs.call("anvil_loadState", to_hex(await dump_chain(http, source_url)))
        tables = [
            Table(rpc, deployed, seed, use_pools, start + 1800)
            for rpc, deployed in ((theirs, network), (ours, await deploy_world(ours)))
        ]
        await asyncio.gather(*(table.open() for table in tables))

        for number in range(actions):
            (name, expected), (_, actual) = await asyncio.gather(*(table.act() for table in tables))
            report.actions[name] += 1
            report.tally(expected["outcome"])
            for path, reference, value in deviations(expected, actual):
                size = gap(reference, value)
                if use_pools and path.endswith("liquidationApr"):
                    # A small position's rate is huge, and so is the effect of a wei on it.
                    size /= max(1, abs(reference) / WAD) ** 2
                if size > tolerance:
                    where = f"seed {seed}, action {number} ({name}) {path}"
                    report.mismatches.append(f"{where}: theirs {reference}, ours {value}")
                    return
                report.largest_gap = max(report.largest_gap, int(size))


@click.command()
@click.argument("deployment", envvar="BOROS_TEST_DEPLOYMENT")
@click.option("--seeds", default=8, help="How many runs. Odd seeds use the pools.")
@click.option("--first-seed", default=0)
@click.option("--actions", default=400, help="Actions in each run.")
def main(deployment, seeds, first_seed, actions):
    url, network = read_deployment(deployment)
    report = Report()
    for seed in range(first_seed, first_seed + seeds):
        options = {"seed": seed, "actions": actions, "use_pools": seed % 2 == 1, "report": report}
        asyncio.run(compare(url, network, **options))
    for title in ("actions", "events", "reverts"):
        counts = getattr(report, title)
        click.echo(f"{counts.total()} {title}: {dict(counts.most_common())}\n")
    click.echo(f"Largest gap in a run with pools: {report.largest_gap} wei")
    click.echo("\n".join([f"{len(report.mismatches)} mismatches", *report.mismatches]))
    sys.exit(bool(report.mismatches))


if __name__ == "__main__":
    main()
