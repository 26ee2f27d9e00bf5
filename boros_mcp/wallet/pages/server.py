"""The loopback server.

/w/ starts what a link is for, /r/ follows it to its result, and /d/ is the dashboard.
"""

import asyncio
import logging
import re
import secrets
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Annotated, Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from boros_mcp.assets import WEB_DIR
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.network import Address
from boros_mcp.venue.http import MAX_REPLY_BYTES, NoReply
from boros_mcp.wallet import failures
from boros_mcp.wallet.link import Link
from boros_mcp.wallet.outcomes import WalletOutcome
from boros_mcp.wallet.pages.guard import add_headers, guard
from boros_mcp.wallet.pages.rendering import render, setup_of, state_of
from boros_mcp.wallet.pages.site import Board, Site, Viewer, viewer
from boros_mcp.wallet.pages.tabs import Tabs
from boros_mcp.wallet.task import Task

MAX_BODY_BYTES = 16 * 1024
_MAX_TRANSACTION_BYTES = 128 * 1024  # A guard's set-up carries its code.
_POLL_SECONDS = 15
_FAREWELL_SECONDS = 1
# aiohttp quotes a malformed request, token and all, in what it logs.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


class _Next(BaseModel):
    account: Address | None = None
    chain_id: Annotated[int, Field(alias="chainId")] = 0
    form: dict[str, str] = Field({}, repr=False)
    seen: int | None = None
    batches: bool = False


class _Answer(BaseModel):
    number: int | None = None
    result: str | None = None
    rejected: bool = False
    withheld: bool = False


class _Reads(BaseModel):
    number: int = -1
    answers: list[Any] = []


class _Watch(BaseModel):
    since: int = -1
    stays: bool = False  # A tab does, and a script that signs does not.
    account: Address | None = None


def _parsed[Body](model: type[Body], given: bytes | dict[str, str]) -> Body:
    adapter = TypeAdapter(model)
    try:
        if isinstance(given, bytes):
            return adapter.validate_json(given)
        return adapter.validate_python(given)
    except ValidationError:
        raise web.HTTPBadRequest(text="The request is malformed.") from None


def _matches(token: str, request: web.Request) -> bool:
    given = request.match_info["token"]
    return given.isascii() and secrets.compare_digest(token, given)


async def _body(request: web.Request, link: Link, usual: int = MAX_BODY_BYTES) -> bytes:
    """A read through the wallet can be as large as a node's reply, but only while one is due."""
    rpc = link.task.wallet_rpc
    limit = MAX_REPLY_BYTES if rpc and rpc.is_waiting else usual
    return await request.clone(client_max_size=limit).read()


async def _last_result(_: web.Request) -> web.FileResponse:
    return web.FileResponse(WEB_DIR / "static" / "last-result.js")


@web.middleware
async def _show_refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A refusal is an ordinary answer here: the page shows it, and the link stays open."""
    try:
        return await handler(request)
    except BorosError as error:
        return web.json_response({"problem": error.to_json()})


class Pages:
    def __init__(
        self,
        site: Site,
        links: Collection[Link],
        open_link: Callable[[Task], Awaitable[WalletOutcome]],
    ) -> None:
        self.port = 0
        self.tabs = Tabs()
        self._site = site
        self._links = links
        self._open_link = open_link
        self._board: Board | None = None
        self._board_tokens: dict[Viewer | None, str] = {}

    @property
    def origin(self) -> str:
        return self._origins()[0]

    def publish(self, board: Board) -> str:
        self._board = self._board or board
        token = self._board_tokens.setdefault(viewer.get(), secrets.token_urlsafe(32))
        return f"{self.origin}/d/{token}"

    async def start(self) -> None:
        middlewares = [guard(self._origins), _show_refusals]
        app = web.Application(middlewares=middlewares, client_max_size=MAX_BODY_BYTES)
        app.on_response_prepare.append(add_headers)
        app.add_routes(
            [
                web.get("/w/{token}", self._page),
                web.post("/w/{token}/next", self._next),
                web.post("/w/{token}/consequence", self._consequence),
                web.post("/r/{token}/answer", self._answer),
                web.post("/w/{token}/decline", self._decline),
                web.post("/w/{token}/wallet", self._built_in_wallet),
                web.post("/r/{token}/reads", self._reads),
                # A service worker answers only for the folder that it is served from.
                web.get("/r/last-result.js", _last_result),
                web.get("/r/{token}", self._page),
                web.get("/r/{token}/state", self._state),
                web.post("/r/{token}/continue", self._continue),
                web.get("/d/{token}", self._dashboard),
                web.get("/d/{token}/content", self._dashboard_content),
                web.post("/d/{token}/exit", self._dashboard_exit),
                web.static("/static", WEB_DIR / "static"),
            ]
        )
        self._runner = web.AppRunner(app, access_log=None, logger=_SILENT, shutdown_timeout=0.3)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.port = self._runner.addresses[0][1]

    async def stop(self) -> None:
        """First gives open tabs a moment to fetch their results."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                while any(one.version_shown not in (None, one.version) for one in self._links):  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
        await self._runner.cleanup()

    def _origins(self) -> list[str]:
        if public := self._site.public_origin:
            return [public.lower()]
        return [f"http://{host}:{self.port}" for host in ("127.0.0.1", "localhost")]

    def _html(self, template: str, **context: Any) -> web.Response:
        page = render(template, self._site.network, **context)
        return web.Response(text=page, content_type="text/html")

    def _gone(self) -> web.HTTPException:
        """Spent, expired, guessed and misplaced tokens cannot be told apart."""
        page = render("gone.html", self._site.network)
        return web.HTTPNotFound(text=page, content_type="text/html")

    def _link(self, request: web.Request) -> Link:
        acts = request.path.startswith("/w/")
        for link in self._links:
            if _matches(link.token if acts else link.watch_token, request) and (
                link.is_open or not acts
            ):
                return link
        raise self._gone()

    async def _page(self, request: web.Request) -> web.Response:
        link = self._link(request)
        setup = setup_of(link, self._site) | ({} if request.path[1] == "w" else {"act": None})
        return self._html("action.html", task=link.task, setup=setup)

    async def _state(self, request: web.Request) -> web.Response:
        link, watch = self._link(request), _parsed(_Watch, dict(request.query))
        with self.tabs.waiting(request, link):
            await link.changed_since(watch.since, _POLL_SECONDS)
            state = await state_of(link, self._site, watch.account)
        link.version_shown = state["version"]
        if watch.stays:
            self.tabs.shown(link, has_form=state["guiding"])
        return web.json_response(state)

    async def _next(self, request: web.Request) -> web.Response:
        link, body = self._link(request), _parsed(_Next, await request.read())
        asked = await link.next(
            body.account or "", body.chain_id, body.form, body.seen, batches=body.batches
        )
        reply = {"request": asked, "number": link.requests, "version": link.version}
        return web.json_response(reply)

    async def _consequence(self, request: web.Request) -> web.Response:
        task, body = self._link(request).task, _parsed(_Next, await request.read())
        return web.json_response(
            {"text": await task.consequence(task.owner or body.account, body.form)}
        )

    async def _answer(self, request: web.Request) -> web.Response:
        link, body = self._link(request), _parsed(_Answer, await request.read())
        if body.result is None:
            await link.not_sent(body.number, rejected=body.rejected, withheld=body.withheld)
        else:
            await link.answer(body.result, body.number)
        return web.json_response({"version": link.version})

    async def _decline(self, request: web.Request) -> web.Response:
        await self._link(request).close(failures.DECLINED)
        return web.json_response({})

    async def _continue(self, request: web.Request) -> web.Response:
        link, body = self._link(request), _parsed(_Next, await request.read())
        guide, owner = link.task.guide, link.task.owner
        if not (guide and owner and link.leads_on):
            raise self._gone()
        opened = await self._open_link(await guide.follow(owner, body.form))
        return web.json_response({"url": opened.url})

    async def _built_in_wallet(self, request: web.Request) -> web.Response:
        link = self._link(request)
        if not (url := self._site.built_in_wallet):
            raise self._gone()
        try:
            call = _parsed(dict[str, Any], await _body(request, link, _MAX_TRANSACTION_BYTES))
            reply = await self._site.http.request("POST", url, json=call)
        except NoReply:
            return web.json_response({"error": {"code": 4900, "message": "The sandbox is down."}})
        return web.json_response(reply.json())

    async def _reads(self, request: web.Request) -> web.Response:
        link = self._link(request)
        if not (rpc := link.task.wallet_rpc):
            raise self._gone()
        if not rpc.is_attended:
            rpc.is_attended = True
            link.refresh()
        body = _parsed(_Reads, await _body(request, link))
        rpc.deliver(body.number, body.answers)
        return web.json_response(await rpc.collect(_POLL_SECONDS))

    def _published(self, request: web.Request) -> Board:
        for client, token in self._board_tokens.items():
            if self._board and _matches(token, request) and (not client or client.is_signed_in()):
                return self._board
        raise self._gone()

    async def _dashboard(self, request: web.Request) -> web.Response:
        return self._html("dashboard.html", has_exit=self._published(request).exit is not None)

    async def _dashboard_content(self, request: web.Request) -> web.Response:
        page = re.fullmatch("[0-9]{1,6}", request.query.get("page", ""))
        html = await self._published(request).content(int(page[0]) if page else 0)
        return web.json_response({"html": html})

    async def _dashboard_exit(self, request: web.Request) -> web.Response:
        if not (build := self._published(request).exit):
            raise self._gone()
        return web.json_response({"url": (await self._open_link(await build())).url})
