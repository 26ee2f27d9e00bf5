"""The page on which the owner's wallet lets a client in.

Anyone can open one, so it shows nothing of the owner, and only the browser that brings the
owner's signature learns the code.
"""

import json
import secrets
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, ValidationError
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import from_hex
from boros_mcp.protocol.signing import BOROS_MCP, TypedData
from boros_mcp.protocol.units import DAY
from boros_mcp.server.http.access import READ, SCOPES
from boros_mcp.server.http.oauth.provider import GRANT_SECONDS, Asking, Provider
from boros_mcp.server.http.oauth.store import TokenStore
from boros_mcp.server.http.settings import is_loopback
from boros_mcp.venue.http import NoReply
from boros_mcp.venue.safes import is_authorised_by
from boros_mcp.wallet.pages.guard import HEADERS
from boros_mcp.wallet.pages.rendering import render
from boros_mcp.wiring import App

PATH = "/sign-in"
_LINK_SECONDS = 600
_MAX_WAITING = 500
_DAYS = GRANT_SECONDS // DAY
_MESSAGE = "SignIn(string client,string returnsTo,string server,string allows,bytes32 nonce)"

Level = Literal["read", "trade"]
_SCOPES: dict[Level, list[str]] = {"read": [READ], "trade": SCOPES}
_ALLOWS: dict[Level, str] = {
    "read": f"Read my account, for {_DAYS} days",
    "trade": f"Read my account and trade within my limits, for {_DAYS} days",
}
_GONE = "This sign-in has ended. Start again from your assistant."


class _Signed(BaseModel):
    level: Level
    signature: Annotated[str, Field(pattern="^0x([0-9a-fA-F]{2})*$")]


class _Answer(BaseModel):
    """Without a signature, it is a refusal."""

    request: str
    signed: _Signed | None = None


class _WalletCall(BaseModel):
    method: Literal["eth_accounts", "eth_requestAccounts", "eth_chainId", "eth_signTypedData_v4"]
    params: list[str] = []


@dataclass(frozen=True)
class _Waiting:
    asking: Asking
    messages: dict[Level, TypedData]
    since: Moment


class SignIn:
    def __init__(self, app: App, store: TokenStore, owner: str, origin: str) -> None:
        self.provider = Provider(store, owner, origin, self._ask)
        self._app = app
        self._owner = owner
        self._origin = origin
        self._waiting: dict[str, _Waiting] = {}
        # It signs for whoever asks, so only a server for this computer alone offers it.
        is_local = is_loopback(urlsplit(origin).hostname)
        is_offered = is_local and not app.venue.network.is_live
        self._built_in_wallet = app.settings.sandbox_wallet if is_offered else None

    def routes(self) -> list[Route]:
        return [
            Route(PATH, self._page),
            Route(PATH, self._answer, methods=["POST"]),
            Route(f"{PATH}/wallet", self._wallet, methods=["POST"]),
        ]

    def _ask(self, asking: Asking) -> str:
        values = {
            "client": asking.client_name,
            "returnsTo": str(asking.params.redirect_uri),
            "server": self._origin,
            "nonce": secrets.token_bytes(32),
        }
        messages = {
            level: TypedData(
                self._app.venue.network, _MESSAGE, values | {"allows": allows}, BOROS_MCP
            )
            for level, allows in _ALLOWS.items()
            if level == "read" or asking.wants_trade
        }
        key = secrets.token_urlsafe(32)
        self._waiting[key] = _Waiting(asking, messages, Moment.now())
        if len(self._waiting) > _MAX_WAITING:
            del self._waiting[next(iter(self._waiting))]
        return f"{self._origin}{PATH}?request={key}"

    def _find(self, key: str) -> _Waiting | None:
        waiting = self._waiting.get(key)
        return waiting if waiting and waiting.since.age < _LINK_SECONDS else None

    async def _page(self, request: Request) -> Response:
        key, network = request.query_params.get("request", ""), self._app.venue.network
        if not (waiting := self._find(key)):
            return HTMLResponse(render("gone.html", network), 404, HEADERS)
        uri = waiting.asking.params.redirect_uri
        page = render(
            "sign_in.html",
            network,
            client=waiting.asking.client_name,
            # The host alone, because the rest of an address can be made to look like another.
            destination=f"{uri.scheme}://{uri.host or ''}",
            server=self._origin,
            days=_DAYS,
            setup={
                "request": key,
                "builtInWallet": self._built_in_wallet and f"{PATH}/wallet?request={key}",
                "chain": {"chainId": hex(network.chain_id), "chainName": network.name},
                "messages": {level: each.to_json() for level, each in waiting.messages.items()},
            },
        )
        return HTMLResponse(page, headers=HEADERS)

    async def _answer(self, request: Request) -> Response:
        if request.headers.getlist("origin") != [self._origin]:
            return _refusal(403, "Only the sign-in page may answer.")
        try:
            answer = _Answer.model_validate_json(await request.body())
        except ValidationError:
            return _refusal(400, "The answer is malformed. Reload the page.")
        if not (waiting := self._find(answer.request)):
            return _refusal(404, _GONE)
        if answer.signed and (refusal := await self._check(waiting, answer.signed)):
            return refusal
        # Another answer may have ended it while a contract wallet was being asked.
        if not self._waiting.pop(answer.request, None):
            return _refusal(404, _GONE)
        if answer.signed:
            redirect = self.provider.approve(waiting.asking, _SCOPES[answer.signed.level])
        else:
            redirect = self.provider.decline(waiting.asking)
        return JSONResponse({"redirect": redirect}, headers=HEADERS)

    async def _wallet(self, request: Request) -> Response:
        """The sandbox's wallet, which signs nothing here but this sign-in's own messages."""
        waiting = self._find(request.query_params.get("request", ""))
        is_own = request.headers.getlist("origin") == [self._origin]
        if not (self._built_in_wallet and waiting and is_own):
            return _refusal(404, _GONE)
        with suppress(ValueError, IndexError, NoReply):
            call = _WalletCall.model_validate_json(await request.body())
            own = [message.to_json() for message in waiting.messages.values()]
            if call.method != "eth_signTypedData_v4" or json.loads(call.params[1]) in own:
                http, body = self._app.venue.http, call.model_dump()
                reply = await http.request("POST", self._built_in_wallet, json=body)
                return JSONResponse(reply.json(), headers=HEADERS)
        return _refusal(400, "The sandbox's wallet did not take the request.")

    async def _check(self, waiting: _Waiting, signed: _Signed) -> Response | None:
        if not (message := waiting.messages.get(signed.level)):
            return _refusal(400, "This client asked only to read.")
        try:
            signature = from_hex(signed.signature)
            if await is_authorised_by(
                self._app.venue.chain, self._owner, message.digest, signature
            ):
                return None
        except BorosError:
            return _refusal(503, "The chain could not be asked about this wallet. Try again.")
        return _refusal(403, "This wallet is not the owner's. Switch accounts and sign again.")


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": "not_signed_in", "error_description": message}, status, HEADERS)
