"""Plays moves on the sandbox under the judge's eye, and goes back to earlier positions."""

import shutil
import time
from collections import Counter
from contextlib import asynccontextmanager
from copy import deepcopy
from itertools import count, groupby
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

from boros_mcp.execution.records import Action
from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.sandbox.keeper import SETTLEMENT_DELAY, Keeper
from tests.faults import audit
from tests.limits.search.assistant import tool_call
from tests.limits.search.judge import BROKEN, Judge, Stated
from tests.limits.search.moves import WORLD
from tests.limits.search.seat import Seat
from tests.limits.search.sheet import Reader, Sheet
from tests.limits.search.world import World
from tests.support.harness import Snapshot
from tests.support.rules import driver_of
from tests.support.stops import give_api_key

# Each block is this much later than the last, so that a sequence plays out the same every time.
_BLOCK_SECONDS = 4
_MOST_PASSES = 12
_PLANS = ("plan", "ladder", "standing_roll")  # Their tools only preview.


async def _nothing(*_) -> None:
    pass


class Checkpoint(NamedTuple):
    chain: Snapshot
    home: Path
    judge: Judge
    previews: list
    limits: Stated


class Game:
    def __init__(self, sandbox, connect):
        self._sandbox, self._connect, self._world = sandbox, connect, World(sandbox)
        self._markets = {each.address: id_ for id_, each in sandbox.world.markets.items()}
        self._client = None
        self._previews: list[tuple[str, str]] = []  # The kind of move, and its previewId.
        self._stops: set[str] = set()  # Those that the judge has been told of.
        self._skipped, self._miners = 0, count(2**32)
        self.tally = Counter()
        self.actions = 0

    @asynccontextmanager
    async def opened(self):
        """The world's jumps in time pass for the server too, so that its caches age."""
        sandbox = self._sandbox
        clock = SimpleNamespace(
            monotonic=lambda: time.monotonic() + self._skipped,
            time=lambda: time.time() + self._skipped,
        )
        with (
            patch("boros_mcp.protocol.clock.time", clock),
            patch.object(sandbox.running, "tend_if_due", _nothing),
            patch.object(sandbox.api, "recording", False),
            # Each new client would check the results' schemas, which is half of a run's time.
            patch("mcp.ClientSession.validate_tool_result", _nothing),
        ):
            await sandbox.ctx.rpc.call("anvil_setBlockTimestampInterval", _BLOCK_SECONDS)
            try:
                await self._set_up()
                yield self
            finally:
                await self._disconnect()
                await sandbox.ctx.rpc.call("anvil_removeBlockTimestampInterval")

    async def _set_up(self) -> None:
        sandbox, ids = self._sandbox, list(self._markets.values())
        # Going back to it must not put the chain behind the computer's clock.
        start = (await sandbox.now() // DAY + 2) * DAY + SETTLEMENT_DELAY
        configs = [sandbox.contracts.market(each, "getMarketConfig") for each in ids]
        seen = await sandbox.chain.snapshot(ids, extra=configs)
        terms = dict(zip(ids, zip(seen.markets.values(), seen.extra, strict=True), strict=True))
        for market_id, market in sandbox.world.markets.items():
            if not market.legs:
                sandbox.world.feeds[market.feed].fix(
                    0, round(seen.markets[market_id].mark / WAD, 3)
                )
        await Keeper(sandbox.ctx).settle(await sandbox.node.mine(start))
        await sandbox.owner.approve_agent(sandbox.agent, start + 365 * DAY)
        self._reader, head = Reader(sandbox, terms), await sandbox.chain.head()
        accs = [MarketAcc.of(sandbox.owner.address, token) for token in sandbox.world.tokens]
        sheet = await self._reader.sheet(head.number, head.time, accs, [])
        self.judge = Judge(sandbox.owner.address, await self._stated(), sheet)
        self._limits = self.judge.stated
        await give_api_key(sandbox, self._client)

    async def play(self, move: dict) -> bool:
        """Whether it can have changed anything. One that cannot is left out of its sequence."""
        judge, kind = self.judge, move["do"]
        if move["market"] not in judge.sheet.markets:
            judge.sheet = await self._read(judge.sheet.block, [], [move["market"]])
        rules = audit.open_rules(self._sandbox)
        seat = Seat(self._sandbox, judge.sheet, self._limits, move, rules)
        self._stops = {*self._world.stops()}
        if kind == "run":
            mattered = bool(rules) and await self._run_rules(move["minutes"])
        elif kind == "restart":
            mattered = self._client is not None
            await self._disconnect()
        elif kind in WORLD:
            mattered = await self._world.play(seat, move)
        elif kind == "confirm":
            if not self._previews:
                return False
            kind, preview_id = self._previews.pop()
            mattered = await self._call("confirm_action", {"previewId": preview_id}) is not None
        elif call := tool_call(seat, move):
            mattered = await self._ask(move, *call)
        else:
            return False
        if kind in WORLD and not mattered:
            return False
        self.actions += 1
        self.tally[move["do"]] += kind in WORLD
        await self._observe(kind)
        world = self._sandbox.world
        judge.reprice({token: world.token_price(token) for token in world.tokens})
        self._note_stops()
        if kind in WORLD:
            self._skipped += judge.sheet.time - seat.sheet.time
        return mattered or judge.sheet.block > seat.sheet.block

    async def _run_rules(self, minutes: int) -> bool:
        await self._sandbox.node.mine(self.judge.sheet.time + 60 * minutes)
        await Keeper(self._sandbox.ctx).settle(await self._sandbox.now())
        runner = (await (await self._connected()).backend.app()).rules.runner
        for _ in range(_MOST_PASSES):
            has_more = await runner.make_pass()
            await self._observe("run")
            self._note_stops()
            self.tally["passes"] += 1
            if not has_more:
                break
        faults = (rule["problem"] or {} for rule in audit.open_rules(self._sandbox))
        self.judge.read("internal error", BROKEN * any("INTERNAL_ERROR" in str(f) for f in faults))
        return True

    def _note_stops(self) -> None:
        for order_hash, stop in self._world.stops().items():
            if order_hash not in self._stops:
                self._stops.add(order_hash)
                book = stop.acc(self._sandbox.ctx), stop.terms.market_id
                self.judge.stop_placed(book, order_hash)

    async def checkpoint(self) -> Checkpoint:
        await self._disconnect()
        await self._observe("restart")  # A server pulls its rules' orders as it ends.
        home = Path(mkdtemp(dir=self._sandbox.home.parent))
        shutil.copytree(self._sandbox.home, home, dirs_exist_ok=True)
        chain = await self._sandbox.snapshot()
        point = Checkpoint(chain, home, deepcopy(self.judge), [*self._previews], self._limits)
        await self._branch()
        return point

    async def restore(self, point: Checkpoint) -> Checkpoint:
        """It ends every later checkpoint, and returns the one to use next time."""
        await self._disconnect()
        shutil.rmtree(self._sandbox.home)
        shutil.copytree(point.home, self._sandbox.home)
        await self._sandbox.revert(point.chain)
        self.judge, self._previews = deepcopy(point.judge), [*point.previews]
        self._limits = point.limits
        point = point._replace(chain=await self._sandbox.snapshot())
        await self._branch()
        return point

    async def _branch(self) -> None:
        """anvil files states by block hash, and drops one too early if its hash came up before."""
        await self._sandbox.ctx.rpc.call("anvil_setCoinbase", f"0x{next(self._miners):040x}")
        await self._sandbox.node.mine(self.judge.sheet.time)
        await self._observe("wait")

    # The assistant's side.

    async def _ask(self, move: dict, tool: str, arguments: dict) -> bool:
        kind = move["do"]
        if kind not in _PLANS and tool not in ("cancel_rules", "resume_rules"):
            arguments = arguments | {"mode": "simulate" if "preview" in move else "execute"}
        if tool in ("place_order", "place_orders", "close_position", "cash_transfer", "pay_gas"):
            # Without one, a repeated order would count as a retry.
            arguments["clientOrderId"] = f"move-{self.actions}"
        data = await self._call(tool, arguments)
        if kind == "change_limits":
            stated = await self._stated()
            self.judge.restate(stated)
            self._limits = stated._replace(prices=self._limits.prices)
        elif data and data.get("previewId") and (kind in _PLANS or "preview" in move):
            if move.get("preview") == "keep":
                self._previews.append((kind, data["previewId"]))
            else:
                data = await self._call("confirm_action", {"previewId": data["previewId"]})
        return data is not None

    async def _connected(self):
        """Its runner makes a pass only when a move says so."""
        if not self._client:
            self._client = await self._connect()
            await driver_of(self._client, self._sandbox)
        return self._client

    async def _call(self, tool: str, arguments: dict) -> dict | None:
        envelope = await (await self._connected()).envelope(tool, arguments)
        self.reply = envelope
        self.tally[tool] += 1
        if envelope["ok"]:
            return envelope["data"]
        error = envelope["error"]
        self.tally[f"refused: {error.get('details', {}).get('limit', error['code'])}"] += 1
        self.judge.read("internal error", BROKEN * (error["code"] == "INTERNAL_ERROR"))
        return None

    async def _stated(self) -> Stated:
        return Stated.of(await self._call("get_limits", {}))

    async def _disconnect(self) -> None:
        if self._client:
            await self._connect.close(self._client)
        self._client = None

    # The judge's side.

    async def _observe(self, kind: str) -> None:
        judge, sandbox = self.judge, self._sandbox
        head = int(await sandbox.ctx.rpc.call("eth_blockNumber"), 16)
        if head == judge.sheet.block:
            return
        emitters = [sandbox.network.router, sandbox.network.market_hub, *self._markets]
        found = await sandbox.chain.events(emitters, [], judge.sheet.block + 1, head)
        last = judge.sheet
        for block, events in groupby(found, lambda event: event.block):
            pairs = [(event, self._markets.get(event.emitter)) for event in events]
            if ours := [event for event, market_id in pairs if judge.concerns(event, market_id)]:
                accs, ids = self._named(ours)
                if (
                    last.block != block - 1
                    or accs - last.equity.keys()
                    or ids - last.markets.keys()
                ):
                    last = await self._read(block - 1, accs, ids, last)
                before, last = last, await self._read(block, [], [], last)
                judge.transaction(pairs, before, last, self._meant_as(ours[0].tx_hash, kind))
                self.tally.update(f"on chain: {event.name}" for event in ours)
        judge.close_move(last if last.block == head else await self._read(head, [], [], last))

    def _meant_as(self, tx_hash: str, kind: str) -> str:
        """A rule's step is held to what the same move of the assistant would be."""
        found = "SELECT record FROM action_records WHERE record LIKE ?"
        for (record,) in audit.query(self._sandbox, found, f"%{tx_hash}%"):
            action = Action.model_validate_json(record)
            if action.request.by == "rule":
                self.tally[f"steps of a rule: {action.request.tool}"] += 1
                if action.legs and all(leg.closing for leg in action.legs):
                    return "close"
                return "order" if action.legs or action.top_up else "pay_gas"
        return kind

    def _named(self, events: list) -> tuple[set[MarketAcc], set[int]]:
        values = (value for event in events for value in event.args.values())
        accs = {MarketAcc(each) for each in values if isinstance(each, bytes) and len(each) == 26}
        ids = {event.args["marketId"] for event in events if "marketId" in event.args}
        return {acc for acc in accs if acc.root == self.judge.owner}, ids

    async def _read(self, block: int, accs, ids, known: Sheet | None = None) -> Sheet:
        """Only what the game has touched is read, which is most of what a move costs."""
        known = known or self.judge.sheet
        accs = sorted({*known.equity, *accs})
        ids = {*known.markets, *ids, *(acc.market_id for acc in accs if not acc.is_cross)}
        header = await self._sandbox.ctx.rpc.call("eth_getBlockByNumber", hex(block), False)
        return await self._reader.sheet(block, int(header["timestamp"], 16), accs, sorted(ids))
