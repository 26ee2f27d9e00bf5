"""Rules of every kind on two server processes, amid faults. The seed fixes what the run does to
them, but not when they act."""

import asyncio
import time
from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial
from types import MappingProxyType
from unittest.mock import patch

from boros_mcp.portfolio.rule import STOP
from boros_mcp.protocol.ids import Side, order_side
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.units import WAD, amount_text
from boros_mcp.sandbox.default_world import USDT, Blueprint
from boros_mcp.sandbox.keeper import Keeper
from boros_mcp.sandbox.liquidator import Liquidator
from tests.faults import audit
from tests.faults.children import RULE_STEPS, STEPS
from tests.faults.soak import Soak, Wish
from tests.faults.unattended import findings
from tests.faults.unattended.probe import POLL, WAITS, Probe, Shared
from tests.faults.unattended.wishes import THIN, WISHES
from tests.faults.witness import Witness
from tests.support.client import in_memory
from tests.support.faults.index import freeze_index, thaw_index
from tests.support.stops import give_api_key
from tests.support.trader import Trader

_ACTIONS_A_KILL = 2  # It only sizes the budgets and the calendar.
_KILLS_A_ROUND = 20
_MOVES_A_TRAP = 6
_MOST_LIVE = 9
_TERM_DAYS = 3
_SQUEEZES = (0.7, 0.7, 1.1)
_PLANS = ("roll_position", "quote_ladder")  # They only preview.
_QUICK_KINDS = ("bracket", "bracket", "work_order", "work_order", "ladder")
# The entry of the first may have been in doubt, and the second is shown as a stop order.
_UNANNOUNCED = ("bracket", STOP)
_LAST_LOOKS = 30
_READS = 5
_STOPS = "/v1/stop-orders/place"


class _AnyButInternal:
    def __contains__(self, code: str) -> bool:
        return code != "INTERNAL_ERROR"


class Unattended(Soak):
    expected_codes = _AnyButInternal()
    books = (1, 8, 7)
    traps = (*RULE_STEPS, *STEPS, "any moment")
    acting_kinds = tuple(kind for kind in WISHES if kind != "alert")
    budgets = MappingProxyType({"daily_notional": 120, "daily_margin": 0.7, "daily_cost": 0.025})

    def __init__(self, sandbox, children, receiver, seed: int, kills: int, sabotage=None):
        super().__init__(sandbox, children, seed, kills * _ACTIONS_A_KILL, kills)
        self.series: list[int] = []  # Markets of one funding rate that mature during the run.
        self.receiver, self._sabotage = receiver, sabotage
        self.findings = defaultdict(list)
        self._shared = Shared()
        self._probes = {}  # By server.
        self._agreed: dict[str, dict] = {}  # This round's rules.
        self._audited: set[str] = set()
        self._noting = asyncio.Lock()
        self._step = ""

    async def run(self) -> None:
        chain = self.sandbox.ctx.chain
        with patch.object(chain, "simulate", partial(self._read_whole, chain.simulate)):
            await self._run()

    async def _read_whole(self, simulate, *arguments):
        """While a server's call is mined, anvil can answer for a block with the next one's state.

        The contracts then see time run backwards. The servers' own reads are not spared that.
        """
        for _ in range(_READS):
            head, results = await simulate(*arguments)
            if not any(isinstance(each, Revert) and each.name == "Panic" for each in results):
                break
            self.tally["torn reads"] += 1
        return head, results

    async def _run(self) -> None:
        terms = range(_TERM_DAYS, int(self.days) + 3 * _TERM_DAYS, _TERM_DAYS)
        listings = [Blueprint("OKX", "BNBUSDT", USDT, days=days, apr="0.06") for days in terms]
        # No roll can take a position out of this one, so it matures.
        lone = Blueprint("GATE", "BNBUSDT", USDT, days=_TERM_DAYS, apr="0.06")
        *self.series, lone_id = await self.sandbox.add_markets([*listings, lone])
        self.markets = (*self.books, THIN, *self.series, lone_id)
        await self._set_up_account()
        await self._open()
        self._thin_rate = self.marks[THIN]
        noting = asyncio.create_task(self._keep_noting())
        try:
            order = {"marketId": lone_id, "side": "long", "orderType": "market", "size": "$50"}
            await self.call("place_order", **order, mode="execute")
            while self.tally["kill -9"] < self.wanted_kills and not self.findings:
                await self._round()
        finally:
            noting.cancel()
            with suppress(asyncio.CancelledError):
                await noting

    async def _set_up_account(self) -> None:
        self.witness = Witness(self.sandbox, self.markets)
        self._owner = Trader(self.sandbox.ctx, self.sandbox.root, isolated=True)
        async with in_memory(self.sandbox.env) as client:
            await give_api_key(self.sandbox, client)

    async def _round(self) -> None:
        until = min(self.wanted_kills, self.tally["kill -9"] + _KILLS_A_ROUND)
        for kind in WISHES:
            await self._create(kind)
        while self.tally["kill -9"] < until:
            await self._crash()
            if self.tally["hours"] + 7 < self.tally["kill -9"] / self.wanted_kills * self.days * 24:
                await self._sleep()
        await self.squeeze(max(_SQUEEZES))
        self.tally["rounds"] += 1
        await self.check()
        if self.tally["kill -9"] < self.wanted_kills:
            await self._set_limits(list(self.budgets)[self.tally["rounds"] % len(self.budgets)])

    async def _start(self):
        probe = Probe(len(self._probes), self._shared, self._sabotage)
        server = await self.children.start(WAITS, probe, BOROS_NOTIFY=self.receiver.url)
        self._probes[server] = probe
        return server

    async def _keep_noting(self) -> None:
        while True:
            await self._note_markets()
            await asyncio.sleep(0.2)

    async def _note_markets(self) -> None:
        async with self._noting:
            await super()._note_markets()

    async def _let_rules_act(self) -> None:
        """Until a pass finds nothing to do, or a server dies. A fault can hold one up for long."""
        self._shared.asked.value += 1
        for look in range(300):
            if self._shared.answered.value == self._shared.asked.value or self._dead:
                return
            for server in () if look % 20 else self.servers:
                server.signal(POLL)
            await asyncio.sleep(0.02)

    @property
    def _dead(self) -> list:
        return [server for server in self.servers if server.has_hung_up]

    async def _replace_dead(self, step: str) -> None:
        for server in self.servers:
            server.trap(None)
        while dead := self._dead:
            assert await dead[0].ended() == -9, self.children.log.read_text()
            self.tally.update(["kill -9", f"kill -9 at {step}"])
            self.servers[self.servers.index(dead[0])] = await self._start()

    async def call(self, tool: str, **arguments) -> dict:
        alive = [server for server in self.servers if not server.has_hung_up]
        return await self._ask(Wish(tool, arguments), self.random.choice(alive or self.servers))

    def _rules(self, *statuses: str) -> list[dict]:
        rules = audit.open_rules(self.sandbox)
        return [rule for rule in rules if not statuses or rule["status"] in statuses]

    # The moves.

    async def _crash(self) -> None:
        """Either server may be the runner, so both get the trap."""
        self._step = step = self.traps[self.tally["traps"] % len(self.traps)]
        self.tally["traps"] += 1
        await self._move(self._move_rate if self.random.random() < 0.3 else None)
        for server in self.servers:
            server.trap(step)
        for count in range(_MOVES_A_TRAP if step in (*STEPS, *RULE_STEPS) else 0):
            killed = self.tally["kill -9"]
            # A new rule of these kinds soon takes the step that the trap waits for.
            kinds = ["bracket"] if step == "stop sent" else _QUICK_KINDS
            prompt = partial(self._create, self.random.choice(kinds))
            await self._move(prompt if count % 2 else None, refusing=step == "fence")
            if self._dead or self.tally["kill -9"] > killed:
                return await self._replace_dead(step)
        self._step, victim = "any moment", self.random.choice(self.servers)
        for server in self.servers:
            server.trap(None)
        await self._move_rate()
        await asyncio.sleep(self.random.uniform(0, 0.3))
        await victim.kill()
        return await self._replace_dead(self._step)

    async def _move(self, move=None, *, refusing: bool = False) -> None:
        is_crowded = len(self._rules()) >= _MOST_LIVE
        moves = {
            self._create: 0 if is_crowded else 30,
            self._cancel: 25 if is_crowded else 1,
            self._resume: 10 if self._rules("paused") else 0,
            self._move_rate: 25,
            self._hit_a_resting_order: 20,
            self._pass_minutes: 12,
            self._release: 15 if self.held else 0,
            self._replay: 3,
            self.squeeze: 6,
        }
        move = move or self.random.choices(list(moves), list(moves.values()))[0]
        if refusing:
            self._refuse_and_send_later()
        elif self.random.random() < 0.4:
            await self._spoil()
        await move()
        await self._let_rules_act()
        if self.random.random() < 0.3:
            await self._replay()
        await self._mend()
        self.tally["moves"] += 1

    async def _create(self, kind: str | None = None) -> None:
        """It is asked for again if its server dies, and then must not be made twice."""
        wish = await WISHES[kind or self.random.choice(list(WISHES))](self)
        self.wishes.append(wish)
        if wish.tool in _PLANS:
            plan = await self.call(wish.tool, **wish.arguments)
            if not (preview_id := plan.get("previewId")):
                return
            wish.tool, wish.arguments = "confirm_action", {"previewId": preview_id}
        else:
            wish.arguments["mode"] = "execute"
            if self.random.random() < 0.4:
                await self._previewed(wish)
        for _ in range(3):
            if self._dead:
                await self._replace_dead(self._step)
            server = self.random.choice(self.servers)
            data = await self._ask(wish, server)
            if id_ := data.get("rule", {}).get("ruleId"):
                self._agreed.setdefault(id_, data["rule"])
            if not server.has_hung_up:
                break

    async def _cancel(self) -> None:
        if live := self._rules("active", "paused"):
            await self.call("cancel_rules", ruleIds=[self.random.choice(live[:3])["id"]])

    async def _resume(self) -> None:
        await self.call("resume_rules", ruleIds=[rule["id"] for rule in self._rules("paused")])

    async def _move_rate(self) -> None:
        rules = (rule for rule in self._rules() if rule["kind"] in ("ladder", "bracket"))
        market_id = self.random.choice([*self.books, *[r["terms"]["market_id"] for r in rules] * 3])
        by = self.random.choice((-35, -20, -6, 6, 20, 35)) * WAD // 10_000
        with suppress(Revert):
            await self.sandbox.move_rate(market_id, amount_text(self.marks[market_id] + by))
        self.marks[market_id] = (await self.sandbox.market(market_id, depth=1)).mark
        self.tally["moves of a rate"] += 1

    async def _hit_a_resting_order(self) -> None:
        await self.witness.catch_up()
        resting = [(m, i, size) for m in self.books for i, size in self.witness.resting(m).items()]
        if not resting:
            return await self._move_rate()
        market_id, order_id, size = self.random.choice(resting)
        size = amount_text(size * self.random.choice((3, 6, 10)) // 10)
        await self.sandbox.maker.cancel_all(market_id)
        with suppress(Revert):
            await self.sandbox.taker.order(market_id, order_side(order_id).opposite.word, size)
        return await self.sandbox.running.market_makers.quote([market_id])

    async def _wait(self, seconds: int | None = None) -> None:
        await super()._wait(seconds)
        await Keeper(self.sandbox.ctx).settle(await self.sandbox.now())

    async def _pass_minutes(self) -> None:
        await self._wait(self.random.choice((35, 65, 320, 900)))

    async def squeeze(self, share: float | None = None) -> None:
        """The owner's wallet uses up its margin, and the rate goes that far towards liquidation."""
        sandbox, owner = self.sandbox, self._owner
        market = await sandbox.market(THIN, depth=1)
        side = Side.LONG if market.mark > self._thin_rate else Side.SHORT
        with suppress(Revert):
            account = await owner.account(USDT, THIN)
            if account.equity < 12 * WAD:
                await owner.deposit(USDT, 14, THIN)
                account = await owner.account(USDT, THIN)
            most = account.equity * WAD * 85 // 100 // market.initial_margin(WAD, market.mark)
            if change := (most * side.sign - account.position(THIN).size) // WAD:
                await owner.order(THIN, Side.of(change).word, abs(change))
            fatal = (await owner.account(USDT, THIN)).position(THIN).liquidation_rate
            share = self.random.choice(_SQUEEZES) if share is None else share
            if share and fatal is not None:
                rate = market.mark + int((fatal - market.mark) * share)
                await sandbox.move_rate(THIN, amount_text(rate))
        await Liquidator(sandbox.ctx).liquidate()

    # The faults.

    def _refuse_and_send_later(self) -> None:
        """It lands at the worst moment, just ahead of whatever is signed in its place."""
        relay = self.sandbox.relay

        async def send_it():
            if len(relay.submissions) > 1:
                await relay.replay(-2)

        relay.fail_next(400)
        relay.before_next_broadcast(send_it)

    def _faults(self, times: int) -> dict:
        sandbox, stream = self.sandbox, self.sandbox.running.stream

        async def set_clock(ahead: bool):
            lead = await sandbox.now() - time.time()
            self._shared.skew.value = (
                lead + 600 if ahead else -self.random.choice((90, 3600, 86_400))
            )

        async def lose_stream(how: str):
            self.tally[f"streams {how}"] += len(stream.subscriptions)
            stream.is_silent = how == "silenced"
            if how == "dropped":
                await stream.drop_clients()

        return super()._faults(times) | {
            "refused, and sent before the next": self._refuse_and_send_later,
            "stream dropped": lambda: lose_stream("dropped"),
            "stream silent": lambda: lose_stream("silenced"),
            "clock ahead": lambda: set_clock(ahead=True),
            "clock set back": lambda: set_clock(ahead=False),
            "history behind": lambda: freeze_index(sandbox.ctx),
            "API down": sandbox.api.drop,
            "stop's reply lost": lambda: sandbox.api.drop(_STOPS, times=1, after=True),
            "receiver down": lambda: setattr(self.receiver, "status", 500),
        }

    async def _mend(self, *, surely: bool = True) -> None:
        self._shared.skew.value, self.receiver.status = 0, 200
        self.sandbox.running.stream.is_silent = False
        thaw_index(self.sandbox.ctx)
        await super()._mend(surely=surely)

    # The checks.

    async def _end_rules(self) -> None:
        await self.call("cancel_rules", cancelAll=True)

    async def _come_to_rest(self) -> None:
        await self._mend()
        await self._look_for(self._missed_alerts)
        await self._end_rules()
        async with asyncio.timeout(120):
            while self._rules():
                await self._wait(61)
                await self._let_rules_act()
        await super()._come_to_rest()
        await self._note_markets()

    def _check_limits(self, action) -> None:
        try:
            super()._check_limits(action)
        except AssertionError as breach:
            self.findings["limit"].append(breach)

    async def check(self) -> None:
        first = self.checked
        await self._come_to_rest()
        await self.witness.catch_up()
        await self._check_rules(audit.journalled(self.sandbox, first))
        await self._check_events()
        for line in self.children.log.read_text().splitlines():
            if "failed with" in line or "Traceback" in line:
                self.findings["fault"].append(line)
        if not self.findings:
            await super().check()

    async def _check_rules(self, actions: list) -> None:
        for rule in audit.started_rules(self.sandbox):
            if (id_ := rule["id"]) in self._audited:
                continue
            (last,) = (await self.call("get_rules", ruleId=id_))["items"]
            own = [action for action in actions if action.request.rule == id_]
            agreed = self._agreed.pop(id_, None)
            if not agreed and last["kind"] not in _UNANNOUNCED:
                self.findings["twice"].append(("Nobody was told of", last))
            if rule["kind"] == STOP:
                self._find(findings.of_held_stop(self.witness, rule, own))
            else:
                self._find(findings.of_rule(self.sandbox, self.witness, agreed or last, last, own))
            self._audited.add(id_)
            self.tally.update({f"rules: {last['kind']}": 1, f"steps: {last['kind']}": len(own)})

    async def _look_for(self, find) -> None:
        """No tool is called, since get_events would look harder than the runner does."""
        for _ in range(_LAST_LOOKS):
            if not (found := await find()):
                break
            await self._let_rules_act()
            await asyncio.sleep(0.3)
        self._find(found)

    async def _missed_alerts(self) -> list:
        markets = (await self.sandbox.chain.snapshot(self.books)).markets
        return [*findings.of_alerts(self._rules(), {i: each.mark for i, each in markets.items()})]

    async def _missed_events(self) -> list:
        sandbox, witness = self.sandbox, self.witness
        rows, lines = findings.rows_of(sandbox), findings.lines_of(self.receiver.messages)
        cut_short = {
            p.number for s, p in self._probes.items() if s.has_hung_up and p.is_telling.value
        }
        actions, rules = audit.journalled(sandbox), audit.started_rules(sandbox)
        matured = {*self.markets} - {*self.live(self.markets)}
        return [
            *findings.of_log(witness, rows, actions),
            *findings.of_other_events(witness, rows, actions, rules, matured),
            *findings.of_pauses(rows),
            *findings.of_messages(rows, lines, cut_short),
        ]

    async def _check_events(self) -> None:
        await self._look_for(self._missed_events)
        rows, lines = findings.rows_of(self.sandbox), findings.lines_of(self.receiver.messages)
        counts = Counter(f"on chain: {change.kind}" for change in self.witness.changes)
        told = Counter(line.number for line in lines)
        counts |= {"messages": len(self.receiver.messages), "events told": len(told)}
        counts |= {"events told again": told.total() - len(told)}
        refusals = (row for row in rows if row["kind"] == "refusal" and row.get("by") == "rule")
        counts += Counter(f"a rule was refused: {row['code']}" for row in refusals)
        counts += Counter(f"logged: {row['kind']}" for row in rows)
        self.tally |= counts

    def _find(self, found) -> None:
        for word, evidence in found:
            self.findings[word].append(evidence)
