"""Loads the application behind a server without holding up the handshake."""

import asyncio
import gc
import importlib
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext, suppress
from typing import TYPE_CHECKING, Any, Self

from boros_mcp.notices import Progress
from boros_mcp.protocol.errors import BorosError
from boros_mcp.settings import Settings
from boros_mcp.tasks import end
from boros_mcp.tools.framework.catalog import offered
from boros_mcp.tools.framework.envelope import Reply

if TYPE_CHECKING:
    from boros_mcp.wiring import App

Prepare = Callable[[Settings], AbstractAsyncContextManager[Settings]]

# Loading competes with the handshake for the interpreter, so it waits for the tool list.
_LOAD_ANYWAY_SECONDS = 0.3

logger = logging.getLogger(__name__)


class Backend:
    def __init__(
        self,
        settings: Settings,
        prepare: Prepare = nullcontext,
        *,
        preloads: bool = False,
        **app_options: Any,
    ) -> None:
        """`prepare` may start something first, such as a sandbox, and give the settings for it.

        `preloads` is for a process that does nothing else: it gets ready before it is asked.
        """
        self.settings = settings
        self.tools = offered(
            settings.modules,
            settings.toolset,
            read_only=settings.read_only,
            public=app_options.get("public", False),
        )
        self._prepare = prepare
        self._preloads = preloads
        self._app_options = app_options
        self._wanted = asyncio.Event()
        self._opening = asyncio.Lock()
        self._stack = AsyncExitStack()
        self._app: App | None = None
        # The first read of the account tells what happened while nothing ran.
        self._has_slept: bool | None = None

    async def __aenter__(self) -> Self:
        self._loader = asyncio.create_task(self._load_soon())
        return self

    async def __aexit__(self, *_: object) -> None:
        await end(self._loader)
        await self._stack.aclose()

    def tools_were_listed(self) -> None:
        asyncio.get_running_loop().call_later(0.02, self._wanted.set)

    async def app(self) -> App:
        """A failure to start is raised to the caller, and the next call tries again."""
        async with self._opening:
            if self._app is None:
                await asyncio.to_thread(self._import_tools)
                from boros_mcp.wiring import App

                settings = await self._stack.enter_async_context(self._prepare(self.settings))
                app = await self._stack.enter_async_context(App(settings, **self._app_options))
                await app.warm_up()
                self._app = app
            return self._app

    async def call(
        self, name: str, arguments: dict[str, Any], on_progress: Progress | None = None
    ) -> Reply:
        try:
            app = await self.app()
        except BorosError as error:
            return Reply.of_error(error)
        from boros_mcp.tools.framework.dispatch import call_tool
        from boros_mcp.tools.framework.news import has_traded, look_for_news, with_news

        if self._has_slept is None:
            self._has_slept = has_traded(app)
        reply = await call_tool(app, name, arguments, on_progress)
        if self._has_slept and await look_for_news(app, name):
            self._has_slept = False
        return Reply(with_news(app, "mcp", name, reply.envelope), reply.images)

    async def _load_soon(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOAD_ANYWAY_SECONDS):
                await self._wanted.wait()
        try:
            app = await self.app()
        except BorosError as error:
            logger.warning("%s %s", error.message, error.hint)
            return
        if self._preloads:
            # A full collection over all the modules' objects would add 100 ms to some call.
            gc.freeze()
            await app.preload()
            logger.debug("Ready.")

    def _import_tools(self) -> None:
        for source in {
            "boros_mcp.tools.framework.dispatch",
            *(tool.source for tool in self.tools.values()),
        }:
            importlib.import_module(source)
