"""The long run on a guarded account: the same trader and checks, with a sequencer's faults."""

import asyncio
from functools import partial

from boros_mcp.execution.signer import DEADLINE_SECONDS
from boros_mcp.protocol.abi import GUARD
from boros_mcp.protocol.events import CallLog, Event
from boros_mcp.protocol.ids import to_hex
from boros_mcp.protocol.safe import SAFE
from boros_mcp.protocol.units import DAY
from boros_mcp.sandbox.ready import HOT_KEY_WEI
from tests.faults import audit
from tests.faults.soak import Soak
from tests.faults.witness import Witness
from tests.support.faults.sequencer import FEE_TOO_LOW

_MARKER = SAFE["ExecutionFromModuleSuccess"]


class GuardedWitness(Witness):
    """A transaction's calls share its nonce, so each is given one that tells its time."""

    def __init__(self, sandbox, market_ids):
        super().__init__(sandbox, market_ids)
        self.nonces: dict[tuple[str, int], int] = {}  # By transaction and call.

    def landing_of(self, action, index: int):
        return self.landings.get(self.nonces.get((action.tx.hash, index)))

    async def _events(self, first: int, last: int) -> list[Event]:
        sandbox = self._sandbox
        logs = await sandbox.chain.logs([sandbox.root], [to_hex(_MARKER.topic)], first, last)
        markers = [Event(_MARKER.name, x.address, {}, x.block, x.index, x.tx_hash) for x in logs]
        events = [*await super()._events(first, last), *markers]
        return sorted(events, key=lambda event: (event.block, event.log_index))

    def _own_calls(self, data: bytes, events: list) -> list:
        if data[:4] != GUARD["execute"].selector:
            return []
        calls, deadline = GUARD["execute"].decode_input(data)
        signed_at = max(time for time in self._states if time <= deadline - DEADLINE_SECONDS)
        ends = [place for place, event in enumerate(events) if event.name == _MARKER.name]
        found = []
        for index, (call, start, end) in enumerate(zip(calls, [-1, *ends[:-1]], ends, strict=True)):
            nonce = self.nonces[events[0].tx_hash, index] = signed_at * 10**6 + len(self.nonces)
            found.append((nonce, call, CallLog(events[start + 1 : end], None)))
        return found


class GuardedSoak(Soak):
    expected_codes = Soak.expected_codes | {"GUARD_REFUSED"}
    witness_kind = GuardedWitness

    async def _approve_for_a_year(self) -> None:
        sandbox = self.sandbox
        expiry = await sandbox.now() + 365 * DAY
        await sandbox.safe.execute(sandbox.guard.set_key(sandbox.agent, expiry))
        self._limits = await sandbox.guard_limits()
        self._is_guard_changed = False

    async def _replay(self) -> None:
        """Somebody sends a recent transaction to the chain, whatever was said about it."""
        recent = audit.journalled(self.sandbox, max(0, self._count() - 3))
        if raws := [action.tx.raw for action in recent if action.tx]:
            await self.sandbox.sequencer.release(self.random.choice(raws))
            self.tally["replays"] += 1

    def _replay_before_the_next(self) -> None:
        self.sandbox.sequencer.before(self._replay)

    def _faults(self, times: int) -> dict:
        sandbox, sequencer, rpc = self.sandbox, self.sandbox.sequencer, self.sandbox.rpc

        async def shut_guard():
            self._is_guard_changed = True
            await sandbox.safe.execute(sandbox.guard.set_limits([]))

        return {
            "reply lost": lambda: sequencer.lose_reply(times),
            "dropped": lambda: sequencer.hold(times),
            "stuck": sequencer.hold,
            "refused but kept": lambda: sequencer.hold(times, FEE_TOO_LOW),
            "refused yet sent": sequencer.refuse_yet_send,
            "unsealed receipt": sequencer.answer_early,
            "no sync method": sequencer.lack_sync,
            "fee rises": lambda: sequencer.before(partial(sandbox.set_base_fee, 10**8)),
            "market moves": lambda: sequencer.before(self._others_trade),
            "guard shuts": lambda: sequencer.before(shut_guard),
            "ETH is taken": lambda: sequencer.before(partial(sandbox.set_ether, 0)),
            "no ETH": lambda: sandbox.set_ether(0),
            "API down": sandbox.api.drop,
            "RPC down": lambda: rpc.down(503),
            "RPC down after sending": lambda: sequencer.lose_reply(then=partial(rpc.down, 503)),
            "RPC behind": lambda: rpc.lag(self.random.randint(1, 4), requests=12 * times),
            "RPC behind after sending": lambda: sequencer.lose_reply(
                then=partial(rpc.lag, 2, requests=12 * times)
            ),
            "no receipts": lambda: (
                rpc.rewrite("eth_getTransactionReceipt", lambda _: None),
                sequencer.lose_reply(),
            ),
            "no logs": lambda: (rpc.fail("eth_getLogs"), sequencer.hold(times)),
        }

    def _take_held(self) -> list:
        sequencer = self.sandbox.sequencer
        held, sequencer.held = sequencer.held, []
        return [partial(sequencer.release, raw) for raw in held]

    async def _refill(self) -> None:
        sandbox = self.sandbox
        await asyncio.gather(sandbox.set_ether(HOT_KEY_WEI), sandbox.set_base_fee(0))
        if self._is_guard_changed:
            self._is_guard_changed = False
            await sandbox.safe.execute(sandbox.guard.set_limits(list(self._limits.values())))

    def _check_signed(self, actions) -> None:
        self.signed.update(action.tx.hash for action in actions if action.tx)
        assert {tx_hash for tx_hash, _ in self.witness.nonces} <= self.signed
        self.tally["reverted"] += sum(any(c.reverted_in for c in a.calls) for a in actions)
