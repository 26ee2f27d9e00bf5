"""The product as its users reach it: through the SDK's client, or on the command line."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jsonschema import Draft202012Validator
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from boros_mcp.server.backend import Backend
from boros_mcp.server.core import create_server
from boros_mcp.settings import Settings
from tests.support.forked import Forked

COMMAND = (sys.executable, "-m", "boros_mcp")

# Each new client checks a tool's output schema anew, which takes longer than most calls.
_check_schema = Draft202012Validator.check_schema
_check_once = cache(lambda text: _check_schema(json.loads(text)))
Draft202012Validator.check_schema = staticmethod(lambda schema: _check_once(json.dumps(schema)))
# It would also list all tools to learn those schemas.
_output_schemas: dict[str, dict | None] = {}


class ToolClient:
    """`mcp` is the SDK's own client. `backend` is set where the server is in this process."""

    def __init__(self, mcp: Client, backend: Backend | None = None):
        self.mcp = mcp
        self.backend = backend

    async def envelope(self, name: str, arguments: dict | None = None) -> dict:
        result = await self.mcp.call_tool(name, arguments or {})
        envelope = json.loads(result.content[0].text)
        assert envelope == result.structured_content
        assert result.is_error is not envelope["ok"]
        return envelope

    async def call(self, name: str, arguments: dict | None = None) -> dict:
        """The `data` of a call that must succeed."""
        envelope = await self.envelope(name, arguments)
        assert envelope["ok"], envelope
        return envelope["data"]

    async def fail(self, name: str, arguments: dict | None = None) -> dict:
        """The `error` of a call that must fail."""
        envelope = await self.envelope(name, arguments)
        assert not envelope["ok"], envelope
        return envelope["error"]


@asynccontextmanager
async def in_memory(env: dict[str, str]) -> AsyncIterator[ToolClient]:
    settings = Settings.load({**os.environ, **env})
    async with Backend(settings) as backend, Client(create_server(backend)) as mcp:
        mcp.session._tool_output_schemas.update(_output_schemas)
        yield ToolClient(mcp, backend)
        _output_schemas.update(mcp.session._tool_output_schemas)


@asynccontextmanager
async def over_stdio(env: dict[str, str], *options: str, log: Path) -> AsyncIterator[ToolClient]:
    command, *arguments = (*COMMAND, *options)
    server = StdioServerParameters(command=command, args=arguments, env={**os.environ, **env})
    with log.open("a") as errors:
        async with Client(stdio_client(server, errors)) as mcp:
            yield ToolClient(mcp)


class Holder:
    """Keeps contexts open, each in a task of its own.

    anyio wants a context left in the task that entered it, and pytest tears a fixture down in
    another task than it set it up in.
    """

    def __init__(self):
        self._held: dict[int, tuple[asyncio.Event, asyncio.Task]] = {}

    async def enter(self, context: AbstractAsyncContextManager):
        entered, release = asyncio.get_running_loop().create_future(), asyncio.Event()

        async def hold():
            async with context as value:
                entered.set_result(value)
                await release.wait()

        task = asyncio.create_task(hold())
        await asyncio.wait([entered, task], return_when=asyncio.FIRST_COMPLETED)
        if not entered.done():
            await task
        self._held[id(entered.result())] = (release, task)
        return entered.result()

    async def leave(self, value) -> None:
        await self._release(id(value))

    async def close(self) -> None:
        for key in reversed(list(self._held)):
            await self._release(key)

    async def _release(self, key: int) -> None:
        release, task = self._held.pop(key)
        release.set()
        await task


@dataclass
class Run:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


async def spawn(env: dict[str, str], *arguments: str, log: Path | None = None):
    """`boros-mcp` as a child process. Its output goes to pipes, or else to `log`."""
    variables = {**os.environ, **env}
    # Only a new interpreter reads its own variables.
    if not variables.get("BOROS_TEST_FRESH") and not any(name.startswith("PYTHON") for name in env):
        return await Forked.start(variables, arguments, 1 if log else 3, log)
    pipe = asyncio.subprocess.PIPE
    with log.open("a") if log else nullcontext(pipe) as output:
        return await asyncio.create_subprocess_exec(
            *COMMAND, *arguments, env=variables, stdin=pipe, stdout=output, stderr=output
        )


async def run_cli(env: dict[str, str], *arguments: str, stdin: str = "") -> Run:
    process = await spawn(env, *arguments)
    try:
        stdout, stderr = await process.communicate(stdin.encode())
    finally:
        if process.returncode is None:
            process.kill()
    return Run(process.returncode, stdout.decode(), stderr.decode())
