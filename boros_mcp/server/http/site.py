"""Puts the routes together, each behind the checks that it needs."""

from collections.abc import Collection
from contextlib import AsyncExitStack

from mcp.server.auth.middleware.bearer_auth import BearerAuthBackend, RequireAuthMiddleware
from mcp.server.auth.routes import build_resource_metadata_url
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from mcp.server.transport_security import RequestBodyLimitMiddleware
from pydantic import AnyHttpUrl
from starlette.applications import Starlette
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Route, request_response
from starlette.types import ASGIApp, Receive, Scope, Send

from boros_mcp.protocol.errors import InvalidSetting
from boros_mcp.server.backend import Backend
from boros_mcp.server.core import create_server
from boros_mcp.server.http.access import (
    METRICS,
    READ,
    SCOPES,
    ByScope,
    LoadToken,
    Verifier,
    need_trade_scope,
)
from boros_mcp.server.http.guard import Guard, own_origins
from boros_mcp.server.http.health import Health
from boros_mcp.server.http.monitor import AccessLog, metrics
from boros_mcp.server.http.oauth.provider import Access
from boros_mcp.server.http.oauth.routes import oauth_routes
from boros_mcp.server.http.oauth.sign_in import SignIn
from boros_mcp.server.http.oauth.store import TokenStore
from boros_mcp.server.http.pages import PageProxy
from boros_mcp.server.http.settings import MCP_PATH, HttpSettings
from boros_mcp.server.http.throttle import Counters, Throttle
from boros_mcp.wallet.pages.site import Viewer, viewer
from boros_mcp.wiring import App

# Room for the largest arguments that a tool takes, however a client escapes them.
_MCP_BODY_BYTES = 256 * 1024
_OTHER_BODY_BYTES = 16 * 1024


def _naming_the_viewer(app: ASGIApp, store: TokenStore) -> ASGIApp:
    async def named(scope: Scope, receive: Receive, send: Send) -> None:
        client = None
        if isinstance(access := scope["user"].access_token, Access):
            grant_id = access.secret.grant.id
            client = Viewer(grant_id, lambda: any(g.id == grant_id for g in store.grants()))
        viewer.set(client)
        await app(scope, receive, send)

    return named


def _without_last_slash(app: ASGIApp, paths: Collection[str]) -> ASGIApp:
    """In place of a redirect, which some clients follow without their token or body."""

    async def trimmed(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].removesuffix("/")
        await app({**scope, "path": path} if path in paths else scope, receive, send)

    return trimmed


class Site:
    def __init__(
        self,
        settings: HttpSettings,
        origin: str,
        backend: Backend,
        counters: Counters,
        stack: AsyncExitStack,
    ) -> None:
        self._settings = settings
        self._origin = origin
        self._resource = AnyHttpUrl(origin + MCP_PATH)
        self._backend = backend
        self._counters = counters
        self._stack = stack
        self.signs_in: str | None = None

    async def build(self, health: Health) -> ASGIApp:
        if self._settings.public:
            routes = [self._mcp_route(self._throttled(await self._transport()))]
        else:
            routes = await self._owner_routes(await self._backend.app())
        # Probes and scrapers come by the machine's own address, so their Host is not checked.
        scrape = RequireAuthMiddleware(request_response(metrics), [METRICS])
        operations = [
            Route("/healthz", health.alive),
            Route("/readyz", health.ready),
            Route("/metrics", self._identified(scrape, None), methods=["GET"]),
        ]
        routes[1:1] = operations
        site = Starlette(routes=routes)
        site.router.redirect_slashes = False
        paths = {r.path for r in routes}
        return _without_last_slash(AccessLog(site, paths, {r.path for r in operations}), paths)

    async def _owner_routes(self, app: App) -> list[Route]:
        oauth, metadata_url, routes = None, None, []
        owner = self._owner(app)  # A running transport would wrap its refusal in a group.
        withheld = need_trade_scope(self._backend.tools)
        trader, reader = await self._transport(), await self._transport(withheld)
        if owner:
            store = TokenStore(app.settings.profile_dir)
            self._stack.callback(store.close)
            sign_in = SignIn(app, store, owner, self._origin)
            oauth = sign_in.provider.load_access_token
            metadata_url = build_resource_metadata_url(self._resource)
            routes = [
                Route(r.path, self._small(self._throttled(r.app)), methods=r.methods)
                for r in [*oauth_routes(sign_in.provider, self._origin), *sign_in.routes()]
            ]
            trader = _naming_the_viewer(trader, store)
        tools = RequireAuthMiddleware(
            RequestBodyLimitMiddleware(
                ByScope(trader, reader, withheld, metadata_url), _MCP_BODY_BYTES
            ),
            [READ],
            metadata_url,
            scopes_supported=SCOPES,
        )
        proxy = PageProxy(app.wallet.start)
        self._stack.push_async_callback(proxy.close)
        pages = request_response(proxy.forward)
        return [
            self._mcp_route(self._identified(tools, oauth)),
            *routes,
            Route("/{page:path}", self._small(pages), methods=["GET", "POST", "OPTIONS"]),
        ]

    def _owner(self, app: App) -> str | None:
        """Fixed while the server runs, so that no tool call can change who may sign in."""
        self.signs_in = app.known_owner(self._settings.owner)
        if not (self.signs_in or self._settings.http_token):
            raise InvalidSetting(
                "Nobody could sign in: no account is connected and no token is set.",
                "Set BOROS_OWNER to your wallet's address, or set BOROS_HTTP_TOKEN. "
                "To serve only market data, with no login, add --public.",
            )
        return self.signs_in

    async def _transport(self, withheld: Collection[str] = ()) -> ASGIApp:
        manager = StreamableHTTPSessionManager(
            create_server(self._backend, withheld),
            stateless=True,
            max_request_body_size=_MCP_BODY_BYTES,
        )
        await self._stack.enter_async_context(manager.run())
        return StreamableHTTPASGIApp(manager)

    def _mcp_route(self, app: ASGIApp) -> Route:
        if others := self._settings.allowed_origins:
            exposed = ["WWW-Authenticate", "Retry-After"]
            app = CORSMiddleware(app, others, ["POST"], ["*"], expose_headers=exposed)
        return Route(MCP_PATH, Guard(app, self._origin, [*own_origins(self._origin), *others]))

    def _identified(self, app: ASGIApp, oauth: LoadToken | None) -> ASGIApp:
        verifier = Verifier(self._settings.http_token, str(self._resource), oauth)
        bearer = BearerAuthBackend(verifier, resource_server_url=self._resource)
        return AuthenticationMiddleware(app, bearer)

    def _throttled(self, app: ASGIApp) -> ASGIApp:
        return Throttle(app, self._counters, self._settings.requests_per_minute)

    def _small(self, app: ASGIApp) -> ASGIApp:
        """OAuth is open to any origin, and the pages check theirs themselves."""
        return Guard(RequestBodyLimitMiddleware(app, _OTHER_BODY_BYTES), self._origin, None)
