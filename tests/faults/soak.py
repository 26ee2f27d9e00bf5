"""A careless trader on two server processes, amid faults. The seed fixes every choice it makes."""

import asyncio
import json
import random
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from boros_mcp.execution.reports import outcome_of
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import DAY, WAD, amount_text
from boros_mcp.sandbox.api.relay import Submission, broadcast
from tests.faults import audit
from tests.faults.children import STEPS, Children
from tests.faults.witness import Witness
from tests.support.client import in_memory
from tests.support.trading import grant

MARKETS = (1, 7)  # A book in WETH, and one in USDT with an AMM and a negative rate.
_CHECK_EVERY = 100
# Dollars for each action of a day. They bind in turn, as the tightest hides the others.
_BUDGETS = {"daily_cost": 0.05, "daily_margin": 0.9, "daily_notional": 140}
_MOST_DAYS = 25  # The markets must not mature.
_ACTIONS_A_DAY = 40
_TRAPS = [*STEPS, "any moment"]
_REFUSED = [{"error": "MMInsufficientIM()"}]
# Anything else, such as INTERNAL_ERROR, fails the run.
_EXPECTED_CODES = {
    *("LIMIT_EXCEEDED", "REDUCE_ONLY", "BUSY", "RATE_LIMITED", "RPC_UNAVAILABLE", "NO_FILL"),
    *("NO_POSITION", "CLOSE_TOO_LARGE", "ORDER_NOT_FOUND", "PREVIEW_EXPIRED", "WOULD_CROSS"),
    *("PREVIEW_NOT_FOUND", "INSUFFICIENT_GAS", "API_UNAVAILABLE", "RELAY_REFUSED"),
    *("INSUFFICIENT_MARGIN", Revert("MarketSelfSwap").code, Revert("MMInsufficientIM").code),
    *(Revert("MarketOrderFOKNotFilled").code, "ORPHAN_LEFT"),
}


@dataclass
class Wish:
    """One thing that the trader wants done once, however often it is asked for."""

    tool: str
    arguments: dict
    orders: list[tuple[int, int]] = field(default_factory=list)  # Market and size.
    may_have_been_signed: bool = False

    @property
    def can_be_repeated_later(self) -> bool:
        return bool({"clientOrderId", "previewId"} & self.arguments.keys())


class Soak:
    expected_codes, witness_kind = _EXPECTED_CODES, Witness
    markets, budgets = MARKETS, _BUDGETS

    def __init__(self, sandbox, children: Children, seed: int, actions: int, kills: int):
        self.sandbox, self.children, self.random = sandbox, children, random.Random(seed)
        self.wanted_actions, self.wanted_kills = actions, kills
        self.days = min(_MOST_DAYS, actions / _ACTIONS_A_DAY)
        self.witness = self.witness_kind(sandbox, self.markets)
        self.tally = Counter()
        self.peaks = Counter()  # The most that the chain shows of each limit, as a share of it.
        self.servers = []
        self.wishes: list[Wish] = []
        self.claims: list[dict] = []
        self.submissions: list[dict] = []
        self.held = []
        self.signed: set = set()
        self.checked = 0
        self._noted = 0
        self._is_spoilt = False
        self._turned_away = 0  # By the day's budget, since the last sleep.

    async def run(self) -> None:
        await self._open()
        moves = {
            self._trade: 60,
            self._race: 8,
            self._repeat_an_old_wish: 6,
            self._others_trade: 5,
            self._replay: 4,
            self._release: 4,
            self._wait: 12,
            self._restart: 0.3,
        }
        while (signed := self._count()) < self.wanted_actions:
            progress = signed / self.wanted_actions
            if self.tally["kill -9"] < progress * self.wanted_kills:
                await self._crash()
            elif self._turned_away > 5 or self.tally["hours"] + 7 < progress * self.days * 24:
                await self._sleep()
            elif (turn := list(self.budgets)[int(progress * len(self.budgets))]) != self._binding:
                await self.check()
                await self._set_limits(turn)
            elif signed - self.checked >= _CHECK_EVERY:
                await self.check()
            else:
                await self.random.choices(list(moves), list(moves.values()))[0]()
            await self._note_markets()
        while self.tally["kill -9"] < self.wanted_kills:
            await self._crash()
            await self._note_markets()
        await self.check()
        await self._can_still_trade()

    async def _start(self):
        return await self.children.start()

    async def _approve_for_a_year(self) -> None:
        sandbox = self.sandbox
        await sandbox.owner.approve_agent(sandbox.agent, await sandbox.now() + 365 * DAY)

    async def _open(self) -> None:
        await self._approve_for_a_year()
        await self._set_limits(next(iter(self.budgets)))
        self.servers = [await self._start(), await self._start()]
        await self._refresh()

    async def _set_limits(self, binding: str) -> None:
        """The owner signs them, while every action so far is final and checked."""
        sandbox, a_day = self.sandbox, self.wanted_actions / self.days
        figures = {
            "order_notional": 1_000,
            "order_margin": 8,
            "daily_gas": max(2, int(a_day / 100)),
            "orders_per_minute": 9,
        }
        for name, each in self.budgets.items():
            figures[name] = round(a_day * each * (1 if name == binding else 3))
        async with in_memory(sandbox.env) as client:
            await grant(client, sandbox, **figures)
            policy = (await client.backend.app()).profile.policy
            prices = (await policy.current(sandbox.root, None)).limits.prices
        self.limits = {name: figure * WAD for name, figure in figures.items()}
        self.prices = {m: prices[sandbox.world.markets[m].token_id].usd for m in self.markets}
        self._binding = binding

    async def _note_markets(self) -> None:
        for action in audit.journalled(self.sandbox, self._noted):
            if not action.stop:
                await self.witness.note_markets(action.signed_at_block)
            self._noted += 1

    def _count(self) -> int:
        return audit.query(self.sandbox, "SELECT coalesce(max(number), 0) FROM action_records")[0][
            0
        ]

    # What the trader asks for.

    def _size(self, wish: Wish, market_id: int, at_most: int | None = None) -> str:
        """Its last digits are a serial number, by which the chain shows how often it landed."""
        self.tally["sizes"] += 1
        size = at_most or self.random.randint(100, 1_050) * WAD**2 // self.prices[market_id]
        size = max(1, size // 10**9 - 1) * 10**9 + self.tally["sizes"]
        wish.orders.append((market_id, size))
        return amount_text(size)

    def _rate(self, market_id: int, side: str) -> float:
        away = self.random.choice((-0.0006, 0.0002, 0.0008, 0.002, 0.002, 0.003))
        return round(self.marks[market_id] / WAD - away * Side[side.upper()].sign, 5)

    def _order(self, wish: Wish, market_id: int) -> dict:
        side = self.random.choice(("long", "short"))
        order = {"marketId": market_id, "side": side, "size": self._size(wish, market_id)}
        return order | {"timeInForce": self.random.choice(("FOK", "FOK", "IOC", "GTC"))}

    async def _wish(self, *, with_id: bool = False) -> Wish:
        pick, market_id = self.random, self.random.choice(self.markets)
        tools = {"place_order": 45, "close_position": 22, "cancel_orders": 16, "place_orders": 14}
        (tool,) = pick.choices([*tools, "pay_gas"], [*tools.values(), 3])
        wish = Wish(tool, {"marketId": market_id})
        if tool in ("close_position", "cancel_orders"):
            await self.witness.catch_up()
        if tool == "place_order":
            order = wish.arguments = self._order(wish, market_id) | {"orderType": "market"}
            if order["timeInForce"] == "GTC":
                order |= {"orderType": "limit", "limitApr": self._rate(market_id, order["side"])}
        elif tool == "close_position":
            held = self.witness.positions[market_id]
            wish.arguments["side"] = "long" if held > 0 else "short"
            if share := pick.choice((0, 30, 60, 60, 90)):
                wish.arguments["size"] = self._size(wish, market_id, abs(held) * share // 100)
            if pick.random() < 0.2:
                rate = self._rate(market_id, "short" if held > 0 else "long")
                wish.arguments |= {"closeType": "limit", "limitApr": rate}
        elif tool == "cancel_orders":
            ids = [str(each) for each in self.witness.resting(market_id)][: pick.randint(0, 2)]
            wish.arguments |= {"orderIds": ids} if ids else {"cancelAll": True}
        elif tool == "place_orders":
            entries = [self._entry(wish) for _ in range(pick.randint(2, 3))]
            wish.arguments = {"entries": entries, "atomic": pick.random() < 0.5}
        else:
            wish.arguments["amount"] = 1
        wish.arguments["mode"] = "execute"
        if tool != "cancel_orders" and (with_id or pick.random() < 0.5):
            wish.arguments["clientOrderId"] = f"wish-{self.tally['wishes']}"
        self.tally["wishes"] += 1
        self.wishes.append(wish)
        return wish

    def _entry(self, wish: Wish) -> dict:
        market_id = self.random.choice(self.markets)
        order = self._order(wish, market_id)
        side, rate = order["side"], self._rate(market_id, order["side"])
        if order["timeInForce"] != "GTC":
            return order
        if self.random.random() < 0.5:
            return order | {"rate": rate}
        step = self.sandbox.world.markets[market_id].tick_step
        tick = limit_tick(int(rate * WAD), Side[side.upper()], step)
        orders = {"side": side, "timeInForce": "GTC", "limitTicks": [tick, tick]}
        orders["sizes"] = [order["size"], self._size(wish, market_id)]
        cancel = {"isAll": self.random.random() < 0.5}
        return {"bulks": [{"marketId": market_id, "orders": orders, "cancelData": cancel}]}

    async def _ask(self, wish: Wish, server=None) -> dict:
        """The outcome's data, which is empty for a refusal or a server that died."""
        envelope = await (server or self.random.choice(self.servers)).call(
            wish.tool, wish.arguments
        )
        self.tally["tool calls"] += 1
        data = (envelope or {}).get("data", {})
        if envelope and not data:
            error = envelope["error"]
            is_outdated = wish.may_have_been_signed and "it already ran" in error["message"]
            is_expected = is_outdated or error["code"] in self.expected_codes
            assert is_expected, (wish, error, self.children.log.read_text())
            limit = error.get("details", {}).get("limit", "")
            self._turned_away += limit in ("dailyCost", "dailyMargin", "dailyNotional")
            self.tally[f"refused: {error['code']} {limit}".strip()] += 1
        elif data.get("actionId", "").startswith("a_") or not envelope:
            wish.may_have_been_signed = True
            self.claims += [data] if data else []
            told = "duplicate" if data.get("duplicate") else data.get("status", "nothing")
            self.tally[f"told: {told}"] += 1
        return data

    async def _previewed(self, wish: Wish) -> None:
        """Turns the wish into the confirmation of its preview."""
        asked = Wish(wish.tool, wish.arguments | {"mode": "simulate"})
        preview = await self._ask(asked)
        if preview.get("withinLimits", "rule" in preview):
            wish.tool, wish.arguments = "confirm_action", {"previewId": preview["previewId"]}
            self.tally["previews"] += 1

    # The moves.

    async def _trade(self) -> None:
        wish = await self._wish()
        if self.random.random() < 0.25:
            await self._previewed(wish)
        if self.random.random() < 0.25:
            await self._spoil()
        data = await self._ask(wish)
        # Nothing else happens in between, so even without an id this must count as a retry.
        patience = self.random.choice((0, 1, 2))
        while patience and (data.get("status") in ("unknown", "failed") or self._rarely()):
            patience -= 1
            await self._mend(surely=False)
            if self.random.random() < 0.4:
                self._replay_before_the_next()
            self.tally["retries"] += 1
            data = await self._ask(wish)
        await self._mend()
        if data.get("status") == "unknown" and self.random.random() < 0.7:
            await self._settle(data["actionId"])

    async def _race(self) -> None:
        first = await self._wish(with_id=True)
        if self.random.random() < 0.3:
            await self._previewed(first)
        second = first if self.random.random() < 0.5 else await self._wish(with_id=True)
        if self.random.random() < 0.25:
            await self._spoil()
        self.tally["races"] += 1
        await asyncio.gather(*map(self._ask, (first, second), self.servers, strict=True))
        await self._mend()

    async def _repeat_an_old_wish(self) -> None:
        if old := [wish for wish in self.wishes[-30:] if wish.can_be_repeated_later]:
            self.tally["retries"] += 1
            await self._ask(self.random.choice(old))

    async def _crash(self) -> None:
        wish, which = await self._wish(with_id=self.random.random() < 0.5), self.random.randrange(2)
        server, step = self.servers[which], _TRAPS[self.tally["kill -9"] % len(_TRAPS)]
        server.trap(step)
        asking = asyncio.create_task(self._ask(wish, server))
        if step not in STEPS:
            await asyncio.wait([asking], timeout=self.random.uniform(0, 0.06))
            await server.kill()
        await asking
        server.trap(None)
        if not server.has_hung_up:
            return await self._wait()  # The order was refused before it reached the trap.
        assert await server.ended() == -9
        self.tally.update(["kill -9", f"kill -9 at {step}"])
        self.servers[which] = await self._start()
        self.tally["retries"] += 1
        await self._ask(wish)
        return None

    async def _restart(self) -> None:
        server = self.servers.pop(0)
        server.close_stdin()
        assert await server.ended() == 0, self.children.log.read_text()
        self.servers.append(await self._start())
        self.tally["clean restarts"] += 1

    async def _others_trade(self) -> None:
        market_id, side = self.random.choice(self.markets), self.random.choice(("long", "short"))
        size = self.random.choice((200, 600, 15_000)) * WAD**2 // self.prices[market_id]
        with suppress(Revert):
            await self.sandbox.taker.order(market_id, side, amount_text(size))

    async def _replay(self) -> None:
        """The relay sends a recent submission to the chain, whatever it once said about it."""
        self._collect()
        if self.submissions:
            body = self.submissions[-self.random.choice((1, 1, 2, 2, 3)) :][0]
            calls = [call.encode() for call in Submission(**body).datas]
            await broadcast(self.sandbox.ctx, calls, require_success=body["requireSuccess"])
            self.tally["replays"] += 1

    def _replay_before_the_next(self) -> None:
        self.sandbox.relay.before_next_broadcast(self._replay)

    async def _release(self) -> None:
        if self.held:
            await self.held.pop()()
            self.tally["late deliveries"] += 1

    async def _wait(self, seconds: int | None = None) -> None:
        node = self.sandbox.node
        async with self.sandbox.running.lock:
            await node.mine(await node.mine() + (seconds or self.random.choice((10, 35, 65))))

    async def _sleep(self) -> None:
        self._turned_away = 0
        self.tally["hours"] += 7
        # Settling the funding of every market is slow, so it is mostly left for later.
        await (self._wait if self.tally["hours"] % 8 else self.sandbox.advance)(7 * 3600)

    async def _settle(self, action_id: str) -> None:
        if self.random.random() < 0.4:
            await self._release()
        await self._wait(31)
        await self._ask(Wish("get_action", {"actionId": action_id}))

    def _rarely(self) -> bool:
        return self.random.random() < 0.1

    # The faults.

    @property
    def fault_names(self) -> list[str]:
        return list(self._faults(1))

    async def _spoil(self) -> None:
        faults = self._faults(self.random.choice((1, 3)))
        name = self.random.choice(list(faults))
        if asyncio.iscoroutine(begun := faults[name]()):
            await begun
        self.tally.update(["faults", f"fault: {name}"])
        self._is_spoilt = True

    def _faults(self, times: int) -> dict:
        sandbox, relay, rpc = self.sandbox, self.sandbox.relay, self.sandbox.rpc

        async def stop_rpc():
            rpc.down(503)

        async def lag_rpc():
            rpc.lag(2, requests=12 * times)

        return {
            "reply lost": lambda: relay.drop_next_reply(times),
            "request lost": lambda: relay.drop_next_request(times),
            "502 after sending": lambda: relay.fail_next(after_broadcast=True, times=times),
            "garbage": lambda: relay.garble_next(times=times),
            "refused but kept": lambda: relay.fail_next(201, _REFUSED * 4, times=times),
            "refused yet sent": lambda: relay.fail_next(400, after_broadcast=True),
            "held": relay.hold_next,
            "short reply": relay.shorten_next_reply,
            "call left out": lambda: relay.omit_next_call(0),
            "wrong hash": lambda: relay.name_hash_next(self._some_hash()),
            "false success": lambda: relay.pretend_next(self._some_hash()),
            "traces forgotten": lambda: (relay.forget_traces(), relay.drop_next_reply()),
            "market moves": lambda: relay.before_next_broadcast(self._others_trade),
            "RPC down": lambda: rpc.down(503),
            "RPC down after sending": lambda: relay.after_next_broadcast(stop_rpc),
            "RPC behind": lambda: rpc.lag(self.random.randint(1, 4), requests=12 * times),
            "RPC behind after sending": lambda: relay.after_next_broadcast(lag_rpc),
            "no logs": lambda: (rpc.fail("eth_getLogs"), relay.drop_next_reply()),
            "no gas": lambda: sandbox.set_gas_balance(0),
        }

    def _some_hash(self) -> str:
        latest = next(reversed(self.witness.landings.values()), None)
        return latest.tx_hash if latest else "0x" + "ab" * 32

    async def _mend(self, *, surely: bool = True) -> None:
        if surely or self.random.random() < 0.6:
            self.held += self._take_held()
            self.sandbox.clear_faults()
            if self._is_spoilt:
                self._is_spoilt = False
                await self._refill()

    def _take_held(self) -> list:
        return self.sandbox.relay.held

    async def _refill(self) -> None:
        await self.sandbox.set_gas_balance(50)

    def _collect(self) -> None:
        """Takes over the API's record, which would otherwise grow with the run."""
        self.submissions += self.sandbox.relay.submissions
        self.sandbox.api.requests.clear()
        self.sandbox.api.exchanges.clear()

    # The checks.

    def live(self, market_ids) -> list[int]:
        listed, now = self.sandbox.world.markets, self.sandbox.chain.time
        return [each for each in market_ids if listed[each].maturity > now]

    async def _refresh(self) -> None:
        await self.sandbox.running.market_makers.quote(self.live(self.markets))
        await self._refill()
        markets = (await self.sandbox.chain.snapshot(self.markets)).markets
        self.marks = {market_id: market.mark for market_id, market in markets.items()}

    async def _come_to_rest(self) -> None:
        """With the faults gone, any call that lands must leave every earlier one final."""
        await self._mend()
        await self._wait(61)
        entered = [m for m in self.markets if any(key[0] == m for key in self.witness.times_landed)]
        for market_id in entered:
            cancel = {"marketId": market_id, "cancelAll": True}
            await self._ask(Wish("cancel_orders", cancel))
        async with asyncio.timeout(60):
            while rows := audit.query(
                self.sandbox, "SELECT id FROM action_records WHERE stage = 'open'"
            ):
                await self._ask(Wish("get_action", {"actionId": rows[0][0]}))
                await self._wait(61)

    async def check(self) -> None:
        sandbox, witness = self.sandbox, self.witness
        await witness.catch_up()
        await self._come_to_rest()
        actions = {action.id: action for action in audit.journalled(sandbox, self.checked)}
        await witness.catch_up()
        for market_id in self.live(self.markets):  # Leaving a matured market hides its position.
            held = await sandbox.position(market_id) * WAD
            assert witness.positions[market_id] == held, (market_id, witness.positions, held)
        for action in actions.values():
            audit.check_action(action, witness)
            self._check_limits(action)
            self.tally.update(["actions", f"actions {action.status}"])
            self.tally["fences"] += action.is_fence
            self.tally["reversed and reported"] += bool(outcome_of(action).reversed_to)
        self._collect()
        self._check_signed(actions.values())
        for wish in self.wishes:
            landed = [witness.times_landed[order] for order in wish.orders]
            assert max(landed, default=0) <= wish.may_have_been_signed, (wish, landed)
        for claim in self.claims:
            if action := actions.get(claim["actionId"]):
                self._check_claim(claim, action)
        audit.check_file(sandbox)
        self.checked += len(actions)
        del self.claims[:], self.submissions[:-3], self.wishes[:-30]
        self.tally["orders landed"] = witness.times_landed.total()
        await self._refresh()
        print(json.dumps({"peaks": self.peaks, **dict(sorted(self.tally.items()))}), flush=True)

    def _check_signed(self, actions) -> None:
        """Nothing was sent, or has landed, that the journal does not hold."""
        self.signed.update(call.nonce for action in actions for call in action.calls)
        sent = {int(call["message"]["nonce"]) for s in self.submissions for call in s["datas"]}
        assert sent | self.witness.landings.keys() <= self.signed

    def _check_claim(self, claim: dict, action) -> None:
        """A success, or anything called final, must stay true."""
        if claim["status"] == "succeeded" or claim["final"]:
            assert claim["status"] == action.status, (claim, action)

    def _check_limits(self, action) -> None:
        landings = (self.witness.landing_of(action, i) for i in range(len(action.calls)))
        for landing in filter(None, landings):
            opening = [order for order in landing.orders if order.opened(landing.block)]
            if not opening and not landing.gas:
                continue
            spent = self.witness.spent_by(landing, self.prices)
            if landing.gas and action.top_up:
                assert spent["daily_gas"] <= self.limits["daily_gas"] + 10 * WAD, (spent, action)
                self.tally["top-ups behind a way out"] += 1
                continue
            for name in ["daily_gas"] if landing.gas else self.limits.keys() - {"daily_gas"}:
                assert spent[name] <= self.limits[name], (name, spent, landing, action)
                self.peaks[name] = max(self.peaks[name], round(spent[name] / self.limits[name], 3))

    async def _can_still_trade(self) -> None:
        await self._wait(DAY + 60)
        order = {"marketId": 1, "side": "long", "size": "0.1", "orderType": "market"}
        data = await self._ask(Wish("place_order", order | {"mode": "execute"}))
        assert data.get("status") == "succeeded", self.tally
