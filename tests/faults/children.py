"""Real server processes that can be killed or paused at a chosen step of an order.

The traps and the shorter waits are patched in here: the product has no hook for them.
"""

import asyncio
import functools
import itertools
import json
import os
import pkgutil
import resource
import signal
from contextlib import suppress
from pathlib import Path

from tests.support.forked import Forked, forks

# Most traps spring as this function returns. "write" is inside the journal's transaction.
STEPS = {
    "lock": "store.lock:TradingLock.take",
    "sign": "execution.signer:Signer.sign_calls",
    "write": "execution.action_log:ActionLog.save",
    "commit": "execution.relay.sender:RelaySender.deliver",
    "send": "venue.relay:Relay.send",
    "receipt": "execution.relay.sender:RelaySender.deliver",
}
_HOT_KEY_STEPS = {
    "sign": "execution.signer:Signer.sign_transaction",
    "commit": "execution.hot_key.sender:HotKeySender.deliver",
    "send": "venue.chain:Chain.send_and_simulate",
    "receipt": "execution.hot_key.sender:HotKeySender.deliver",
}
# The moments of a rule's step and of an event that an order's own steps do not cover.
RULE_STEPS = {
    "decide": "rules.runner:Runner._may_act",
    "pending": "execution.engine:Engine.execute",
    "stop sent": "venue.api.stops:StopService.send",
    "outcome": "rules.acting:Actor._fold",
    "fold": "rules.fills:with_action",  # Inside the journal's transaction, as is "history".
    "fence": "execution.engine:Engine.fence",
    "history": "events.trades:Trades.record",
    "unsent": "events.notifier:message_of",
    "message": "events.channels:Channel.send",
}
_AS_IT_BEGINS = ("commit", "pending", "outcome")
_SHORT_WAITS = {
    "execution.calls.sender:PAUSES": (0.0,) * 6,
    "venue.chain:LAG_PAUSES": (0.0,),
    "execution.follow_up:IN_DOUBT_SECONDS": 0.5,
    "execution.follow_up:_WAITING_SECONDS": 0.05,
    "venue.rpc:_RETRY_SECONDS": (0.0,),
    "venue.rpc:THROTTLED_PAUSES": (0.0,),
    "venue.api.client:_RETRY_AFTER_SECONDS": (0.001, 0.001),
    "venue.api.client:_PAUSE_SECONDS": 0,
}


def _place_of(name: str) -> tuple[object, str]:
    """The holder and the attribute that "execution.signer:Signer.sign_calls" names."""
    module, _, path = name.partition(":")
    holder, _, attribute = path.rpartition(".")
    return pkgutil.resolve_name(f"boros_mcp.{module}:{holder}"), attribute


def wrap(place: str, around) -> None:
    """In a child, `around(original, *arguments)` then takes that function's calls."""
    holder, attribute = _place_of(place)
    original = getattr(holder, attribute)

    async def waiting(*args, **options):
        return await around(original, *args, **options)

    def plain(*args, **options):
        return around(original, *args, **options)

    wrapped = waiting if asyncio.iscoroutinefunction(original) else plain
    setattr(holder, attribute, functools.wraps(original)(wrapped))


def set_trap(step: str, place: str, armed) -> None:
    def spring(result=None):
        wanted, _, number = armed.value.decode().rpartition(" ")
        if wanted == step:
            armed.value = b""
            os.kill(os.getpid(), int(number))
        return result

    async def after(result):
        return spring(await result)

    def around(original, *args, **options):
        if step in _AS_IT_BEGINS:
            spring()
            return original(*args, **options)
        result = original(*args, **options)
        return after(result) if asyncio.iscoroutine(result) else spring(result)

    wrap(place, around)


def _patch(armed, waits: dict, prepare) -> None:
    for name, value in waits.items():
        getattr(*_place_of(name))  # A renamed wait must not go unnoticed.
        setattr(*_place_of(name), value)
    for step, place in [*STEPS.items(), *_HOT_KEY_STEPS.items()]:
        set_trap(step, place, armed)
    if prepare:
        prepare(armed)


class Child:
    """Speaks MCP line by line, so that it can also cancel, hang up and outlive the server."""

    def __init__(self, process: Forked, armed):
        self._process, self._armed = process, armed
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future] = {}
        self._listener = asyncio.create_task(self._listen(process.stdout))

    @classmethod
    async def start(cls, env: dict, log: Path, waits: dict, prepare=None) -> Child:
        armed = forks.RawArray("c", 32)
        patch = functools.partial(_patch, armed, _SHORT_WAITS | waits, prepare)
        child = cls(await Forked.start({**os.environ, **env}, (), 2, log, patch), armed)
        hello = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        greeted = await child._request("initialize", hello | {"protocolVersion": "2025-06-18"})
        assert greeted, log.read_text()
        child._send({"method": "notifications/initialized"})
        return child

    async def call(self, name: str, arguments: dict | None = None) -> dict | None:
        """The envelope, or None if the server ended first. Cancelling it cancels the request."""
        result = await self._request("tools/call", {"name": name, "arguments": arguments or {}})
        return result and result["structuredContent"]

    def trap(self, step: str | None, number: int = signal.SIGKILL) -> None:
        self._armed.value = f"{step} {number:d}".encode() if step else b""

    async def paused(self) -> None:
        status = Path(f"/proc/{self._process.pid}/status")
        while "(stopped)" not in status.read_text():  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def fill_disk(self, *, full: bool = True) -> None:
        """The kernel then refuses every write to a file, as it does with no space left."""
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, (0 if full else most, most))

    def close_stdin(self) -> None:
        self._process.stdin.close()

    @property
    def has_hung_up(self) -> bool:
        return self._listener.done()

    async def ended(self) -> int:
        """The exit code, which is minus the number of a signal."""
        async with asyncio.timeout(60):
            code = await self._process.wait()
        await self._listener
        return code

    async def kill(self) -> int:
        self.signal(signal.SIGKILL)
        return await self.ended()

    def _send(self, message: dict) -> None:
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def _request(self, method: str, params: dict) -> dict | None:
        if self.has_hung_up:
            return None
        number = next(self._ids)
        reply = self._waiting[number] = asyncio.get_running_loop().create_future()
        self._send({"id": number, "method": method, "params": params})
        try:
            return await reply
        except asyncio.CancelledError:
            self._send({"method": "notifications/cancelled", "params": {"requestId": number}})
            raise
        finally:
            del self._waiting[number]

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with suppress(ConnectionError):
            while (line := await reader.readline()).endswith(b"\n"):
                message = json.loads(line)
                if (reply := self._waiting.get(message.get("id"))) and not reply.done():
                    reply.set_result(message.get("result"))
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_result(None)


class Children:
    def __init__(self, sandbox, log: Path):
        self.log = log
        self._sandbox = sandbox
        self._started: list[Child] = []

    async def start(self, waits: dict | None = None, prepare=None, **variables) -> Child:
        """The child calls `prepare(armed)` before it serves."""
        child = await Child.start(self._sandbox.env | variables, self.log, waits or {}, prepare)
        self._started = [*(each for each in self._started if not each.has_hung_up), child]
        return child

    async def close(self) -> None:
        for child in self._started:
            await child.kill()
