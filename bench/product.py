"""The installed command as a child process, over MCP and on the command line."""

import asyncio
import itertools
import json
import os
import sys
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

import psutil

from tests.support.harness import Harness
from tests.support.rules import until

COMMAND = (str(Path(sys.executable).with_name("boros-mcp")),)
_LONGEST_LINE = 2**24


class Failed(Exception):
    """A figure for a call that failed would mean nothing."""


def environment(variables: dict[str, str]) -> dict[str, str]:
    # Without cached bytecode the bare server starts far more slowly, which would flatter us.
    dropped = ("BOROS_", "PYTHONDONTWRITEBYTECODE")
    return {k: v for k, v in os.environ.items() if not k.startswith(dropped)} | variables


class Server:
    """Speaks JSON-RPC itself, so that no client library's time is counted as the server's."""

    def __init__(self, child: asyncio.subprocess.Process):
        self.tools: list[dict] = []
        self.seconds_to_list = 0.0
        self._child = child
        self._process = psutil.Process(child.pid)
        self._ids = itertools.count()

    @property
    def megabytes(self) -> float:
        return self._process.memory_info().rss / 2**20

    @property
    def cpu_seconds(self) -> float:
        return sum(self._process.cpu_times()[:2])

    def notify(self, method: str, **more) -> None:
        message = {"jsonrpc": "2.0", "method": method, **more}
        self._child.stdin.write(json.dumps(message).encode() + b"\n")

    async def request(self, method: str, params: dict) -> dict:
        self.notify(method, id=next(self._ids), params=params)
        while line := await self._child.stdout.readline():
            if "result" in (message := json.loads(line)):
                return message["result"]
            if "error" in message:
                raise Failed(f"{method}: {message['error']}")
        raise Failed(f"The server ended during {method}.")

    async def text(self, tool: str, arguments: dict) -> str:
        """The result as a model reads it."""
        result = await self.request("tools/call", {"name": tool, "arguments": arguments})
        text = result["content"][0]["text"]
        if result.get("isError"):
            raise Failed(f"{tool}: {text[:600]}")
        return text

    async def call(self, tool: str, arguments: dict) -> dict:
        return json.loads(await self.text(tool, arguments))["data"]


@asynccontextmanager
async def serving(
    variables: dict[str, str], command: Sequence[str] = COMMAND, stderr=DEVNULL
) -> AsyncIterator[Server]:
    """Gives the server at the moment when it has answered tools/list."""
    started = time.perf_counter()
    child = await asyncio.create_subprocess_exec(
        *command,
        env=environment(variables),
        stdin=PIPE,
        stdout=PIPE,
        stderr=stderr,
        limit=_LONGEST_LINE,
    )
    try:
        server, client = Server(child), {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        await server.request("initialize", hello)
        server.notify("notifications/initialized")
        server.tools = (await server.request("tools/list", {}))["tools"]
        server.seconds_to_list = time.perf_counter() - started
        yield server
    finally:
        child.stdin.close()
        await child.communicate()


@asynccontextmanager
async def running_rules(
    variables: dict[str, str], sandbox: Harness, command: Sequence[str] = (*COMMAND, "run")
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Gives the runner once it has made a pass and follows the stream."""

    async def listeners() -> set[str]:
        return sandbox.running.stream.subscriptions.keys() - earlier

    earlier = set(sandbox.running.stream.subscriptions)
    child = await asyncio.create_subprocess_exec(
        *command, env=environment(variables), stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL
    )
    try:
        await until(listeners)
        yield child
    finally:
        child.terminate()
        await child.communicate()


def command_line(tool: str, arguments: dict) -> list[str]:
    words = [tool.replace("_", "-"), "--json"]
    for name, value in arguments.items():
        option = "".join(f"-{c.lower()}" if c.isupper() else c for c in name)
        if isinstance(value, bool):
            words.append(f"--{option}" if value else f"--no-{option}")
        else:
            words.append(f"--{option}={value if isinstance(value, str) else json.dumps(value)}")
    return words


@asynccontextmanager
async def running(variables: dict[str, str], *words: str) -> AsyncIterator[str]:
    """Gives a command's output once it has ended, or has shown a link and waits for a browser."""
    child = await asyncio.create_subprocess_exec(
        *COMMAND,
        *words,
        env=environment(variables),
        cwd=variables["BOROS_HOME"],  # Charts are saved in the working folder.
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=STDOUT,
        limit=_LONGEST_LINE,
    )
    try:
        output = ""
        async for line in child.stdout:
            output += line.decode()
            if line.startswith((b"Open this link", b"The page works")):
                break
        else:
            if await child.wait():
                raise Failed(f"{words[0]}: {output[:600]}")
        yield output
    finally:
        if child.returncode is None:
            child.terminate()
            await child.communicate()
