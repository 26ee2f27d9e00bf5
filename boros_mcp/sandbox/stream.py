"""Boros's stream, from a real Socket.IO server. It follows the chain only while someone listens."""

import asyncio
import importlib
import logging
from contextlib import suppress
from typing import Any

from aiohttp import ClientError, web

from boros_mcp.sandbox.api.channels import updates
from boros_mcp.sandbox.api.index import indexed
from boros_mcp.sandbox.opening import Opened

PATH = "/socket/socket.io/"
NAMESPACE = "/pendle-dapp-v3"

_log = logging.getLogger(__name__)


class StreamServer:
    def __init__(self, opened: Opened) -> None:
        self._opened = opened
        self.subscriptions: dict[str, set[str]] = {}
        """By client."""
        self.is_silent = False
        self._mined = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._socketio: Any = None

    async def handle(self, request: web.Request) -> web.StreamResponse:
        socketio = await asyncio.to_thread(importlib.import_module, "socketio")
        if not self._socketio:
            self._socketio = socketio.AsyncServer(
                async_mode="aiohttp", transports=["websocket"], monitor_clients=False
            )
            for name in ("subscribe", "unsubscribe", "disconnect"):
                self._socketio.on(name, getattr(self, f"_on_{name}"), namespace=NAMESPACE)
        response: web.StreamResponse = await self._socketio.handle_request(request)
        return response

    async def drop_clients(self) -> None:
        for client in list(self.subscriptions):
            await self._socketio.disconnect(client, NAMESPACE)

    def stop_following(self) -> None:
        while self._tasks:
            self._tasks.pop().cancel()

    def _on_subscribe(self, client: str, channel: object = None, *_: object) -> None:
        self.subscriptions.setdefault(client, set()).add(str(channel))
        if not self._tasks:
            self._tasks = [
                asyncio.create_task(self._follow()),
                asyncio.create_task(self._publish()),
            ]

    def _on_unsubscribe(self, client: str, channel: object = None, *_: object) -> None:
        self.subscriptions.get(client, set()).discard(str(channel))

    def _on_disconnect(self, client: str, _reason: str) -> None:
        self.subscriptions.pop(client, None)
        if not self.subscriptions:
            self.stop_following()

    async def _follow(self) -> None:
        request = {"jsonrpc": "2.0", "id": 1, "method": "eth_subscribe", "params": ["newHeads"]}
        while True:
            with suppress(ClientError):
                async with self._opened.http.session.ws_connect(self._opened.url) as node:
                    await node.send_json(request)
                    async for _ in node:
                        self._mined.set()
            await asyncio.sleep(0.5)  # A paper account's node is restarted now and then.

    async def _publish(self) -> None:
        """Blocks that come while one is being published are taken together."""
        ctx, last = self._opened.ctx, None
        while await self._mined.wait():
            self._mined.clear()
            try:
                index = await indexed(ctx)
                after, last = last, index.block
                channels = set().union(*self.subscriptions.values())
                if after is None or self.is_silent:
                    continue
                async for channel, event, payload in updates(ctx, index, channels, after):
                    for client in [c for c, own in self.subscriptions.items() if channel in own]:
                        await self._socketio.emit(event, payload, to=client, namespace=NAMESPACE)
            except Exception:
                _log.exception("The sandbox's stream missed a block.")
