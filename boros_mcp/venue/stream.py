"""Boros's Socket.IO stream. It only says when to look at the chain: no figure of it is used."""

import asyncio
import contextvars
import importlib
import logging
import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from boros_mcp.protocol.ids import pack_account, to_hex
from boros_mcp.tasks import end
from boros_mcp.venue.http import TIMEOUT_SECONDS, Http
from boros_mcp.venue.proxy import Route

PATH = "/socket/socket.io"
NAMESPACE = "/pendle-dapp-v3"
_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60.0
_PRICES = ("mk", "bb", "ba", "ai", "lt")  # The mark, best bid and ask, AMM rate and last trade.

logger = logging.getLogger(__name__)
# A stream that is lost is no fault, since the runner polls.
_library_logger = logger.getChild("socketio")
_library_logger.setLevel(logging.CRITICAL)


class Stream:
    def __init__(self, http: Http, api_url: str, wake: Callable[[], None]) -> None:
        self._http, self._url, self._wake = http, urlsplit(api_url), wake
        self._channels: set[str] = set()
        self._markets: Mapping[int, bool] = {}
        self._prices: dict[int, list[object]] = {}
        self._changed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def follow(self, owner: str | None, markets: Mapping[int, bool]) -> None:
        """A market that maps to False wakes by its mark alone. With no owner it disconnects."""
        channels = {f"market-data:{market_id}" for market_id in markets}
        if owner:
            channels |= {f"account-updates:{owner}", f"account:{to_hex(pack_account(owner))}"}
        self._markets = markets
        if channels != self._channels:
            self._channels = channels
            self._changed.set()
        if channels and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._stay_connected(), context=contextvars.Context())

    async def close(self) -> None:
        await end(self._task)

    async def _stay_connected(self) -> None:
        socketio = await asyncio.to_thread(importlib.import_module, "socketio")
        clock, pause = asyncio.get_running_loop().time, _FIRST_PAUSE_SECONDS
        while self._channels:
            started = clock()
            try:
                await self._listen(socketio)
            except Exception as fault:
                # Its text could hold the proxy's password.
                logger.debug("The stream is down (%s), so the runner polls.", type(fault).__name__)
            pause = _FIRST_PAUSE_SECONDS if clock() - started > _LONGEST_PAUSE_SECONDS else pause
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def _listen(self, socketio: Any) -> None:
        """The library's own reconnection would keep a proxy that has gone, and never start."""
        route, lost = Route.to(self._url), asyncio.Event()
        client = socketio.AsyncClient(
            reconnection=False,
            handle_sigint=False,
            logger=_library_logger,
            engineio_logger=_library_logger,
            http_session=self._http.session,
            websocket_extra_options={"proxy": route.proxy, "ssl": route.tls},
        )

        def on_disconnect(_reason: str) -> None:
            lost.set()
            self._changed.set()

        client.on("disconnect", on_disconnect, NAMESPACE)
        client.on("*", self._on_message, NAMESPACE)
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await client.connect(
                    f"{self._url.scheme}://{self._url.netloc}",
                    transports=["websocket"],
                    namespaces=[NAMESPACE],
                    socketio_path=PATH,
                    wait_timeout=TIMEOUT_SECONDS,
                )
            subscribed: set[str] = set()
            while self._channels and not lost.is_set():
                self._changed.clear()
                wanted = self._channels
                for channel in sorted(wanted ^ subscribed):
                    verb = "subscribe" if channel in wanted else "unsubscribe"
                    await client.emit(verb, channel, NAMESPACE)
                subscribed = wanted
                self._wake()  # Boros replays nothing of what came before.
                await self._changed.wait()
        finally:
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await client.disconnect()

    def _on_message(self, event: str, data: object = None, *_: object) -> None:
        if event == "market-data-update" and isinstance(data, dict):
            if not isinstance(market_id := data.get("mId"), int) or market_id not in self._markets:
                return
            prices = [*map(data.get, _PRICES if self._markets[market_id] else _PRICES[:1])]
            if self._prices.get(market_id) == prices:
                return
            self._prices[market_id] = prices
        self._wake()
