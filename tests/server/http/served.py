"""`boros-mcp serve --http` as a child process, and ways to talk to it."""

import asyncio
import json
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.client import ToolClient, spawn

TOKEN = "a-static-token-of-ample-length"
ORDER = {"marketId": 1, "side": "long", "size": "0.5", "orderType": "market"}


def bearer(token: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token else {}


class Served:
    def __init__(self, process: asyncio.subprocess.Process, log: Path):
        self.process = process
        self.log = log
        self.http = httpx2.AsyncClient(timeout=60, trust_env=False)

    @classmethod
    async def start(cls, env: dict[str, str], options, log: Path) -> Served:
        log.write_text("")
        arguments = ("serve", "--http", "--port", "0", *map(str, options))
        return cls(await spawn(env, *arguments, log=log), log)

    async def until_listening(self) -> None:
        while '"listening"' not in (text := self.log.read_text()):
            assert self.process.returncode is None, text
            await asyncio.sleep(0.05)
        self.port = next(line["port"] for line in self.lines if line["message"] == "listening")
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/mcp"
        self.http.base_url = self.origin

    @property
    def lines(self) -> list[dict]:
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    async def stop(self) -> int:
        await self.http.aclose()
        if self.process.returncode is None:
            self.process.terminate()
        return await self.process.wait()

    async def post(self, token=None, method="tools/list", params=None, headers=None):
        """One bare request, as a client from before the 2026 protocol sends it."""
        return await self.http.post(
            "/mcp",
            json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}},
            headers={"Accept": "application/json, text/event-stream"}
            | bearer(token)
            | (headers or {}),
        )

    async def call(self, name, arguments=None, token=None, headers=None):
        params = {"name": name, "arguments": arguments or {}}
        return await self.post(token, "tools/call", params, headers)

    @asynccontextmanager
    async def client(self, token=None, mode="auto", auth=None):
        async with httpx2.AsyncClient(
            headers=bearer(token), auth=auth, timeout=60, trust_env=False
        ) as http:
            transport = streamable_http_client(self.url, http_client=http)
            async with Client(transport, mode=mode) as mcp:
                yield ToolClient(mcp)


def message(reply: httpx2.Response) -> dict:
    """The JSON-RPC message in an event stream."""
    assert reply.status_code == 200, reply.text
    return json.loads(reply.text.rpartition("data: ")[2])


def envelope(reply: httpx2.Response) -> dict:
    return message(reply)["result"]["structuredContent"]


async def tool_names(client: ToolClient) -> set[str]:
    return {tool.name for tool in (await client.mcp.list_tools()).tools}
