"""A proxy that counts what the product sends, and can be as bad as a real network.

Each switch lasts until `clear`. The test's own calls to the sandbox do not pass through it.
"""

import asyncio
import itertools
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from boros_mcp.sandbox.loopback import serve
from tests.support.faults.api import hang_up, never_answer
from tests.support.faults.rpc import as_of

_PROXIED = ("BOROS_API_URL", "ARBITRUM_RPC", "BOROS_ARCHIVE_URL")
_BLOCK_SECONDS = 0.25
_HOP_HEADERS = {"host", "content-length", "transfer-encoding", "connection", "content-encoding"}


@dataclass
class Trip:
    path: str
    body: bytes
    started: float
    ended: float = float("inf")
    compute_units: int = 0
    fault: str | None = None  # "throttled", "dropped" or "silenced"

    @property
    def service(self) -> str:
        return "rpc" if self.path.endswith("/rpc") else "api"

    @property
    def rpc_calls(self) -> list[dict]:
        sent = json.loads(self.body) if self.service == "rpc" and self.body else []
        return sent if isinstance(sent, list) else [sent]


def in_sequence(trips: list[Trip]) -> int:
    """The longest chain of requests in which each began after the one before had ended."""
    count, free_at = 0, 0.0
    for trip in sorted(trips, key=lambda trip: trip.ended):
        if trip.started >= free_at:
            count, free_at = count + 1, trip.ended
    return count


class CountingProxy:
    """Requests that overlap count as one round trip. A `delay` makes that overlap certain."""

    def __init__(self, session: aiohttp.ClientSession, upstream: str, delay: float):
        self.delay = delay
        self.trips: list[Trip] = []
        self.env: dict[str, str] = {}
        self._session = session
        self._upstream = upstream
        self._connections: set[object] = set()
        self.clear()

    def clear(self) -> None:
        self._allowances: dict[str, int] = {}
        self._served: dict[str, list[float]] = {"rpc": [], "api": []}
        self._drops: dict[str, tuple] = {}
        self._silenced: set[object] = set()
        self._lag: tuple | None = None
        self._first_seen: dict[int, float] = {}

    def throttle(self, *, rpc: int | None = None, api: int | None = None) -> None:
        """Answers 429 beyond so many a second. Each call in an RPC batch counts."""
        self._allowances = {name: n for name, n in (("rpc", rpc), ("api", api)) if n is not None}

    def lag(self, blocks: int = 3, *, catches_up: bool = True, only: str | None = None) -> None:
        """The RPC is `blocks` behind, for every method or `only` one, as behind a load balancer.

        Arbitrum makes four blocks a second and an idle anvil none, so a block also shows once that
        many would have followed it, unless `catches_up` is false.
        """
        self._lag = (blocks, blocks * _BLOCK_SECONDS if catches_up else float("inf"), only)

    def drop(self, *, rpc: int = 0, api: int = 0, delivered: bool = False) -> None:
        """Cuts the connection of every nth request, after passing it on if `delivered`."""
        every = (("rpc", rpc), ("api", api))
        self._drops = {name: (n, itertools.count(1), delivered) for name, n in every if n}

    def silence(self) -> None:
        """The connections open now never answer again, as after a change of Wi-Fi. New ones do."""
        self._silenced = set(self._connections)

    @property
    def rpc_calls(self) -> int:
        return sum(len(trip.rpc_calls) for trip in self.trips)

    def faults(self, kind: str) -> int:
        return sum(trip.fault == kind for trip in self.trips)

    def reset(self) -> None:
        self.trips = []

    @property
    def round_trips(self) -> int:
        return in_sequence(self.trips)

    @property
    def round_trips_before_relay(self) -> int:
        relayed = next(trip for trip in self.trips if trip.path.endswith("/bulk-calls"))
        return in_sequence([trip for trip in self.trips if trip.ended <= relayed.started])

    @property
    def compute_units(self) -> int:
        return sum(trip.compute_units for trip in self.trips)

    @property
    def seconds_on_the_wire(self) -> float:
        """The time during which at least one request was under way."""
        total, covered = 0.0, 0.0
        for trip in self.trips:
            total += max(0.0, trip.ended - max(trip.started, covered))
            covered = max(covered, trip.ended)
        return total

    async def forward(self, request: web.Request) -> web.Response:
        trip = Trip(request.path, b"", time.perf_counter())
        self.trips.append(trip)
        try:
            trip.body = await request.read()
            self._connections.add(request.protocol)
            if request.protocol in self._silenced:
                trip.fault = "silenced"
                return await never_answer(request)
            if not self._admits(trip):
                trip.fault = "throttled"
                error = {"code": 429, "message": "Too Many Requests"}
                headers = {"Retry-After": "1"} if trip.service == "api" else {}
                return web.json_response({"error": error}, status=429, headers=headers)
            await asyncio.sleep(self.delay)
            every, count, delivered = self._drops.get(trip.service, (0, None, False))
            if every and next(count) % every == 0:
                trip.fault = "dropped"
                if delivered:
                    await self._pass_on(request, trip)
                return hang_up(request)
            return await self._pass_on(request, trip)
        except aiohttp.ClientError:
            return hang_up(request)
        finally:
            trip.ended = time.perf_counter()

    async def forward_stream(self, request: web.Request) -> web.WebSocketResponse:
        """A message takes half of the delay, and counts as no request."""
        await (near := web.WebSocketResponse()).prepare(request)

        async def pump(source, target):
            last = None

            async def send(text, before):
                await asyncio.sleep(self.delay / 2)
                if before:
                    await before
                with suppress(ConnectionError):
                    await target.send_str(text)

            async for message in source:
                last = asyncio.create_task(send(message.data, last))
            await target.close()

        async with self._session.ws_connect(self._upstream + request.raw_path) as far:
            await asyncio.gather(pump(near, far), pump(far, near))
        return near

    def _admits(self, trip: Trip) -> bool:
        if (allowance := self._allowances.get(trip.service)) is None:
            return True
        now, served = time.perf_counter(), self._served[trip.service]
        served[:] = [at for at in served if at > now - 1]
        weight = len(trip.rpc_calls) or 1
        if fits := len(served) + weight <= allowance:
            served += [now] * weight
        return fits

    async def _pass_on(self, request: web.Request, trip: Trip) -> web.Response:
        if self._lag and trip.rpc_calls:
            answers = await self._lagging(trip.rpc_calls, *self._lag)
            return web.json_response(answers if trip.body.startswith(b"[") else answers[0])
        async with self._session.request(
            request.method,
            self._upstream + request.raw_path,
            data=trip.body or None,
            headers=_end_to_end(request.headers),
        ) as reply:
            trip.compute_units = int(reply.headers.get("x-computing-unit", 0))
            body = await reply.read()
        return web.Response(status=reply.status, body=body, headers=_end_to_end(reply.headers))

    async def _lagging(self, calls: list[dict], blocks: int, seconds: float, only) -> list[dict]:
        async def ask(call):
            async with self._session.post(f"{self._upstream}/rpc", json=call) as reply:
                return await reply.json()

        newest = await ask({"jsonrpc": "2.0", "id": 0, "method": "eth_blockNumber", "params": []})
        newest, now = int(newest["result"], 16), time.perf_counter()
        self._first_seen.setdefault(newest, now)
        aged = (n for n, at in self._first_seen.items() if now - at >= seconds and n <= newest)
        head = max([newest - blocks, *aged])
        return [
            await (as_of(head, call, ask) if only in (None, call["method"]) else ask(call))
            for call in calls
        ]


def _end_to_end(headers) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in _HOP_HEADERS}


@asynccontextmanager
async def counting_proxy(env: dict[str, str], delay: float = 0.0) -> AsyncIterator[CountingProxy]:
    """Stands before the sandbox that `env` names. Give `proxy.env` to the product on top of it."""
    upstream = env["ARBITRUM_RPC"].removesuffix("/rpc")
    async with aiohttp.ClientSession() as session:
        proxy = CountingProxy(session, upstream, delay)
        stream = web.get("/socket/{path:.*}", proxy.forward_stream)
        async with serve([stream, web.route("*", "/{path:.*}", proxy.forward)]) as url:
            proxy.env = {name: env[name].replace(upstream, url) for name in _PROXIED}
            yield proxy
