"""Who may call which tool."""

import hashlib
import hmac
import json
from collections.abc import Awaitable, Callable, Collection, Mapping

from mcp.server.auth.middleware.bearer_auth import RequireAuthMiddleware
from mcp.server.auth.provider import AccessToken
from pydantic import AnyHttpUrl, SecretStr
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from boros_mcp.tools.framework.catalog import Effect, ToolInfo

LoadToken = Callable[[str], Awaitable[AccessToken | None]]

READ = "boros:read"
TRADE = "boros:trade"
SCOPES = [READ, TRADE]
# Only the static token has this. OAuth never grants it.
METRICS = "boros:metrics"

# These sign nothing, but give links to pages on which the owner acts.
_GIVE_LINKS = {"get_action", "open_dashboard"}


def need_trade_scope(tools: Mapping[str, ToolInfo]) -> set[str]:
    return {
        name
        for name, tool in tools.items()
        if tool.effect is not Effect.READS or tool.saves_file or name in _GIVE_LINKS
    }


def token_hash(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


class Verifier:
    """Accepts the static token, and those that OAuth issued."""

    def __init__(self, static: SecretStr | None, resource: str, oauth: LoadToken | None) -> None:
        self._static = token_hash(static.get_secret_value()) if static else None
        self._granted = AccessToken(
            token="", client_id="static", scopes=[*SCOPES, METRICS], resource=resource
        )
        self._oauth = oauth

    async def verify_token(self, token: str) -> AccessToken | None:
        if self._static and hmac.compare_digest(token_hash(token), self._static):
            return self._granted
        return await self._oauth(token) if self._oauth else None


class ByScope:
    """Sends an authenticated request to the server that its token allows.

    The reader's server refuses `withheld` tools by itself. Looking at the body here only adds
    the 403 that tells a client to ask for the wider scope.
    """

    def __init__(
        self,
        trader: ASGIApp,
        reader: ASGIApp,
        withheld: Collection[str],
        metadata_url: AnyHttpUrl | None,
    ) -> None:
        self._trader = RequireAuthMiddleware(trader, [TRADE], metadata_url, scopes_supported=SCOPES)
        self._reader = reader
        self._withheld = withheld

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if TRADE in scope["auth"].scopes:
            await self._trader(scope, receive, send)
            return
        body = await Request(scope, receive).body()
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await (self._trader if self._calls_withheld(body) else self._reader)(scope, replay, send)

    def _calls_withheld(self, body: bytes) -> bool:
        try:
            message = json.loads(body)
            return message["method"] == "tools/call" and message["params"]["name"] in self._withheld
        except ValueError, LookupError, TypeError, RecursionError:
            return False
