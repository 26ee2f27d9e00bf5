"""Real server processes that can be killed or paused at a chosen step of an order.

They are forked from one process that has loaded the product, so a restart is cheap. The traps and
the shorter waits are patched in here: the product has no hook for them.
"""

import asyncio
import functools
import itertools
import json
import multiprocessing
import os
import pkgutil
import resource
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from boros_mcp.tools.framework.catalog import catalog

# Each trap springs as this function returns. "write" is inside the journal's transaction.
STEPS = {
    "lock": "store.lock:TradingLock.take",
    "sign": "execution.signer:Signer.sign_calls",
    "write": "execution.action_log:ActionLog.save",
    "commit": "execution.relay.sender:RelaySender.deliver",  # The exception: as it begins.
    "send": "venue.relay:Relay.send",
    "receipt": "execution.relay.sender:RelaySender.deliver",
}
_HOT_KEY_STEPS = {
    "sign": "execution.signer:Signer.sign_transaction",
    "commit": "execution.hot_key.sender:HotKeySender.deliver",
    "send": "venue.chain:Chain.send_and_simulate",
    "receipt": "execution.hot_key.sender:HotKeySender.deliver",
}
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

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        *("pytest", __name__, "boros_mcp.cli.main", "boros_mcp.server.stdio"),
        *("boros_mcp.tools.framework.dispatch", "boros_mcp.execution.engine"),
        *(tool.source for tool in catalog().values() if tool.module == "trading"),
    ]
)


def _place_of(name: str) -> tuple[object, str]:
    """The holder and the attribute that "execution.signer:Signer.sign_calls" names."""
    module, _, path = name.partition(":")
    holder, _, attribute = path.rpartition(".")
    return pkgutil.resolve_name(f"boros_mcp.{module}:{holder}"), attribute


def _set_trap(step: str, place: str, armed) -> None:
    holder, attribute = _place_of(place)
    original = getattr(holder, attribute)

    def spring(result=None):
        wanted, _, number = armed.value.decode().partition(" ")
        if wanted == step:
            armed.value = b""
            os.kill(os.getpid(), int(number))
        return result

    async def before(*args, **options):
        spring()
        return await original(*args, **options)

    async def after(*args, **options):
        return spring(await original(*args, **options))

    def after_plain(*args, **options):
        return spring(original(*args, **options))

    waits = before if step == "commit" else after
    trapped = waits if asyncio.iscoroutinefunction(original) else after_plain
    setattr(holder, attribute, functools.wraps(original)(trapped))


def _serve(pipe: socket.socket, env: dict, log: Path, armed, waits: dict) -> None:
    from boros_mcp.cli.main import cli

    os.environ.clear()
    os.environ.update(env)
    os.dup2(pipe.fileno(), 0)
    os.dup2(pipe.fileno(), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    # multiprocessing has replaced it with the null device.
    sys.stdin = os.fdopen(0)
    for name, value in waits.items():
        getattr(*_place_of(name))  # A renamed wait must not go unnoticed.
        setattr(*_place_of(name), value)
    for step, place in [*STEPS.items(), *_HOT_KEY_STEPS.items()]:
        _set_trap(step, place, armed)
    cli([])


class Child:
    """Speaks MCP line by line, so that it can also cancel, hang up and outlive the server."""

    def __init__(self, process, armed, reader, writer):
        self._process, self._armed, self._writer = process, armed, writer
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future] = {}
        self._listener = asyncio.create_task(self._listen(reader))

    @classmethod
    async def start(cls, env: dict, log: Path, waits: dict) -> "Child":
        ours, theirs = socket.socketpair()
        armed = _forks.RawArray("c", 32)
        arguments = (theirs, {**os.environ, **env}, log, armed, _SHORT_WAITS | waits)
        process = _forks.Process(target=_serve, args=arguments, daemon=True)
        await asyncio.to_thread(process.start)
        theirs.close()
        child = cls(process, armed, *await asyncio.open_connection(sock=ours, limit=2**24))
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
        if self._process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)

    def fill_disk(self, *, full: bool = True) -> None:
        """The kernel then refuses every write to a file, as it does with no space left."""
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, (0 if full else most, most))

    def close_stdin(self) -> None:
        self._writer.write_eof()

    @property
    def has_hung_up(self) -> bool:
        return self._listener.done()

    async def ended(self) -> int:
        """The exit code, which is minus the number of a signal."""
        await asyncio.to_thread(self._process.join, 60)
        assert self._process.exitcode is not None, "The server does not end."
        await self._listener
        self._writer.close()
        return self._process.exitcode

    async def kill(self) -> int:
        self.signal(signal.SIGKILL)
        return await self.ended()

    def _send(self, message: dict) -> None:
        self._writer.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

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

    async def start(self, waits: dict | None = None, **variables) -> Child:
        child = await Child.start(self._sandbox.env | variables, self.log, waits or {})
        self._started = [*(each for each in self._started if not each.has_hung_up), child]
        return child

    async def close(self) -> None:
        for child in self._started:
            await child.kill()
