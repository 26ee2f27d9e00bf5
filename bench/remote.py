"""Measures `serve --http --public` beside a bare SDK server that returns a constant.

    python -m bench.remote [--calls 50000] [--json]

It reads CPU time and memory from /proc, so it runs on Linux. It exits 1 if a target is missed.
"""

import argparse
import asyncio
import json
import os
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import aiohttp

from boros_mcp.venue.api.directory import LIVE_SECONDS
from tests.support.client import COMMAND
from tests.support.proxy import counting_proxy

CROWD = 200
AT_ONCE = 16
ROUNDS = 5
CALLS_PER_ROUND = 400
MODERN, OLDER = "2026-07-28", "2025-11-25"
LEAST_RATIO = 0.7
MOST_GROWTH_MIB = 5


def serve_bare(port: int, constant: Path) -> None:
    import mcp_types as types
    import uvicorn
    from mcp.server.lowlevel import Server

    result = types.CallToolResult.model_validate_json(constant.read_bytes())

    async def call_tool(_context, _params):
        return result

    server = Server("bare", on_call_tool=call_tool)
    uvicorn.run(server.streamable_http_app(stateless_http=True), port=port, log_level="warning")


class Target:
    def __init__(self, session: aiohttp.ClientSession, port: int, pid: int):
        self._session = session
        self._url = f"http://127.0.0.1:{port}/mcp"
        self._proc = Path(f"/proc/{pid}")

    @property
    def cpu_seconds(self) -> float:
        fields = (self._proc / "stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    @property
    def resident_mib(self) -> float:
        pages = int((self._proc / "statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    async def get_markets(self, version: str = MODERN) -> bytes:
        params = {"name": "get_markets", "arguments": {}}
        headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": version}
        if version == MODERN:
            headers |= {"Mcp-Method": "tools/call", "Mcp-Name": "get_markets"}
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": version,
                "io.modelcontextprotocol/clientCapabilities": {},
            }
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        async with self._session.post(self._url, json=request, headers=headers) as reply:
            body = await reply.read()
        if b'"isError":false' not in body:
            raise RuntimeError(f"HTTP {reply.status}: {body[:300]!r}")
        return body

    async def load(self, calls: int, version: str = MODERN) -> tuple[float, float]:
        """Calls a second by the clock, and by the server's CPU time."""
        turns = iter(range(calls))

        async def caller():
            for _ in turns:
                await self.get_markets(version)

        clock, cpu = time.perf_counter(), self.cpu_seconds
        await asyncio.gather(*(caller() for _ in range(AT_ONCE)))
        return calls / (time.perf_counter() - clock), calls / (self.cpu_seconds - cpu)


@asynccontextmanager
async def child(*command: str, **options) -> AsyncIterator[asyncio.subprocess.Process]:
    process = await asyncio.create_subprocess_exec(*command, **options)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


@asynccontextmanager
async def server(session, *command: str, **options) -> AsyncIterator[Target]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    async with child(*command, "--port", str(port), **options) as process:
        while process.returncode is None:
            try:
                (await session.get(f"http://127.0.0.1:{port}/healthz")).release()
                break
            except aiohttp.ClientConnectionError:
                await asyncio.sleep(0.05)
        yield Target(session, port, process.pid)


async def compare(ours: Target, bare: Target, version: str) -> dict:
    """Short rounds in turn, so that other load on the machine falls on both alike."""
    for target in (ours, bare):
        await target.load(100, version)
    rounds = [
        (*await ours.load(CALLS_PER_ROUND, version), *await bare.load(CALLS_PER_ROUND, version))
        for _ in range(ROUNDS)
    ]
    return {
        "callsPerSecond": round(statistics.median(r[0] for r in rounds)),
        "bareCallsPerSecond": round(statistics.median(r[2] for r in rounds)),
        "ratio": round(statistics.median(r[0] / r[2] for r in rounds), 2),
        "ratioByCpuTime": round(statistics.median(r[1] / r[3] for r in rounds), 2),
    }


async def measure(calls: int) -> dict:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        env = os.environ | {"BOROS_HOME": str(folder)}
        sandbox = await enter(
            child(*COMMAND, "sandbox", "--json", env=env, stdout=asyncio.subprocess.PIPE)
        )
        env |= json.loads(await sandbox.stdout.readline())["env"]
        proxy = await enter(counting_proxy(env, delay=0.05))
        # The limiter still counts every request, and each is still logged.
        env |= proxy.env | {"BOROS_REQUESTS_PER_MINUTE": "100000000"}
        log = stack.enter_context((folder / "log").open("w"))
        session = await enter(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        ours = await enter(
            server(session, *COMMAND, "serve", "--http", "--public", env=env, stderr=log)
        )

        async def crowd() -> list[str]:
            proxy.reset()
            await asyncio.gather(*(ours.get_markets() for _ in range(CROWD)))
            return sorted(trip.path.rpartition("/")[2] for trip in proxy.trips)

        cold = await crowd()
        await asyncio.sleep(LIVE_SECONDS + 1)
        expired = await crowd()
        reply = await ours.get_markets()

        constant = folder / "constant.json"
        constant.write_text(json.dumps(json.loads(reply)["result"]))
        bare = await enter(
            server(session, sys.executable, "-m", "bench.remote", "--bare", str(constant))
        )
        rates = {version: await compare(ours, bare, version) for version in (MODERN, OLDER)}

        resident = [ours.resident_mib]
        for _ in range(5):
            await ours.load(calls // 5)
            resident.append(ours.resident_mib)
        return {
            "crowd": CROWD,
            "upstreamWhenCold": cold,
            "upstreamWhenExpired": expired,
            "replyBytes": len(reply),
            "bareReplyBytes": len(await bare.get_markets()),
            "rates": rates,
            "calls": calls,
            "residentMiB": [round(mib, 1) for mib in resident],
        }


def report(figures: dict) -> list[tuple[bool, str]]:
    resident = figures["residentMiB"]
    lines = [
        (
            figures["upstreamWhenExpired"] == ["markets"],
            "{crowd} clients at once cause {upstreamWhenExpired} once the list has expired, "
            "and {upstreamWhenCold} just after the start".format(**figures),
        ),
        (
            max(resident) - resident[0] <= MOST_GROWTH_MIB,
            "Resident MiB over {calls} calls: {residentMiB}".format(**figures),
        ),
    ]
    for version, rate in figures["rates"].items():
        text = (
            "{callsPerSecond} calls/s beside {bareCallsPerSecond} bare: {ratio}x by the clock, "
            "{ratioByCpuTime}x by CPU time; {replyBytes} bytes beside {bareReplyBytes}"
        ).format(**rate, **figures)
        lines.append((rate["ratioByCpuTime"] >= LEAST_RATIO, f"Protocol {version}: {text}"))
    return lines


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=50_000)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--bare", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.bare:
        serve_bare(options.port, options.bare)
        return 0
    figures = asyncio.run(measure(options.calls))
    lines = report(figures)
    text = "\n".join(f"{'ok    ' if met else 'MISSED'} {line}" for met, line in lines)
    print(json.dumps(figures) if options.json else text)
    return 0 if all(met for met, _ in lines) else 1


if __name__ == "__main__":
    sys.exit(main())
