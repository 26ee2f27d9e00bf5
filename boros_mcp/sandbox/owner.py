"""Does what the sandbox's owner would do on a wallet page, through its routes, with no browser."""

import asyncio
import html
import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
from yarl import URL

from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.network import ARBITRUM_ONE
from boros_mcp.protocol.text import clean

_PATIENCE_SECONDS = 60
_LOOPBACK = ("127.0.0.1", "localhost")
_FIELD = re.compile(r'<(?:input|select) [^>]*?name="([^"]+)"(?: type="(\w+)")?')
_WHICH_LINK = "Give the url that a tool returned, while the program that made it still runs."


class Visit:
    """One open page. Its wallet is the built-in one, which the page's server proxies."""

    def __init__(self, session: aiohttp.ClientSession, setup: Mapping[str, Any]) -> None:
        self._session = session
        self.act: str = setup["act"]
        self.watch: str = setup["watch"]
        self.chain_id = int(setup["chain"]["chainId"], 16)
        self.setup = setup
        self.account: str | None = None

    async def post(self, path: str, body: Any) -> Any:
        async with self._session.post(path, json=body) as reply:
            answer = await reply.json()
        if problem := answer.get("problem"):
            raise BorosError(problem["code"], problem["message"], hint=problem["hint"])
        return answer

    async def ask_wallet(self, request: Mapping[str, Any]) -> Any:
        answer = await self.post(f"{self.act}/wallet", {"jsonrpc": "2.0", "id": 1, **request})
        if "error" in answer:
            raise BorosError(
                "WALLET_REFUSED",
                "The built-in wallet refused the request.",
                hint="See details.upstream.",
                upstream=clean(str(answer["error"].get("message")), 200),
            )
        return answer["result"]

    async def state(self, since: int = -1) -> Any:
        query = {"since": str(since)} | ({"account": self.account} if self.account else {})
        async with self._session.get(f"{self.watch}/state", params=query) as reply:
            return await reply.json()

    async def connect(self) -> None:
        if self.setup["needsWallet"] and self.account is None:
            (self.account,) = await self.ask_wallet({"method": "eth_requestAccounts"})

    async def name_safe(self, form: Mapping[str, str] | None) -> None:
        """The page is drawn for a Safe as its address is typed, and not only at the click."""
        if form and "safe" in form:
            await self.connect()
            body = {"account": self.account, "chainId": 0, "form": {"safe": form["safe"]}}
            await self.post(f"{self.act}/consequence", body)

    async def next(self, form: Mapping[str, str] | None = None) -> Any:
        """What the page would now ask of the wallet, if anything."""
        await self.connect()
        body = {"account": self.account, "chainId": self.chain_id, "form": form or {}}
        return (await self.post(f"{self.act}/next", body))["request"]

    async def answer(self, result: str) -> None:
        await self.post(f"{self.watch}/answer", {"result": result})

    async def settled(self) -> Any:
        """The state, once the page is no longer waiting for the chain."""
        state = await self.state()
        while state["phase"] == "confirming":
            state = await self.state(state["version"])
        return state

    async def complete(self, form: Mapping[str, str] | None = None) -> Any:
        """Takes every step, and returns the last state."""
        await self.name_safe(form)
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while (state := await self.settled())["phase"] != "over":
                if request := await self.next(form):
                    await self.answer(await self.ask_wallet(request))
        return state

    async def serve_reads(self) -> None:
        """Reads the chain through the wallet for a page whose own RPC is down."""
        delivery: dict[str, Any] = {}
        with suppress(aiohttp.ClientError):  # The wallet's route closes with the link.
            while True:
                asked = await self.post(f"{self.watch}/reads", delivery)
                batch = asked.get("batch") or ()
                answers = [await self.post(f"{self.act}/wallet", request) for request in batch]
                delivery = {"number": asked["number"], "answers": answers} if answers else {}


@asynccontextmanager
async def visit(url: str) -> AsyncIterator[Visit]:
    origin = URL(url).origin()
    headers = {"Origin": str(origin)}
    async with aiohttp.ClientSession(origin, headers=headers, raise_for_status=True) as session:
        async with session.get(URL(url).path, allow_redirects=False) as reply:
            found = re.search('data-setup="([^"]*)"', await reply.text(errors="replace"))
        if not found:
            raise InvalidParams("URL", "that page asks for no signature.", hint=_WHICH_LINK)
        yield Visit(session, json.loads(html.unescape(found[1])))


async def complete_link(url: str, form: Mapping[str, str] | None = None) -> None:
    """Returns once the action has ended. `form` holds what the owner would type."""
    async with visit(url) as page:
        await page.complete(form)


async def sign_link(url: str, chain_id: int, form: Mapping[str, str]) -> dict[str, Any]:
    """Completes a link that a script was given, if it is the sandbox's. Returns an envelope."""
    _check_address(url)
    try:
        async with visit(url) as page:
            _check_sandbox(page, chain_id)
            await page.connect()
            return await _sign(page, form)
    except aiohttp.ClientError:
        message = "The link has been used or has expired, or its program has ended."
        raise BorosError("LINK_EXPIRED", message, hint=_WHICH_LINK) from None


async def _sign(page: Visit, form: Mapping[str, str]) -> dict[str, Any]:
    reads = asyncio.create_task(page.serve_reads()) if page.setup["readsThroughWallet"] else None
    try:
        _check_form(form, (await page.state())["parts"]["fields"])
        state = await page.complete(form)
    except aiohttp.ClientError, TimeoutError:
        message = "The page gave no result. The action may still have happened."
        error = BorosError("OUTCOME_UNKNOWN", message, hint="get_action shows its outcome.")
        state = {"status": "unknown", "error": error.to_json()}
    finally:
        if reads:
            reads.cancel()
    data = {"data": {"status": state["status"]}}
    return (
        {"ok": False, "error": state["error"], **data} if state["error"] else {"ok": True, **data}
    )


def _check_address(url: str) -> None:
    with suppress(ValueError):
        link = URL(url)
        if link.scheme == "http" and link.host in _LOOPBACK and link.path.startswith("/w/"):
            return
    problem = "only a wallet link on this computer, http://127.0.0.1:PORT/w/..., can be signed."
    raise InvalidParams("URL", problem, hint=_WHICH_LINK)


def _check_sandbox(page: Visit, chain_id: int) -> None:
    if page.chain_id != chain_id or chain_id == ARBITRUM_ONE.chain_id:
        raise BorosError(
            "WRONG_CHAIN",
            f"The link is for chain {page.chain_id}, which is not the sandbox's.",
            hint="Open it in a browser, or set the variables of the sandbox that it is for.",
        )
    if not page.setup["builtInWallet"]:
        raise BorosError(
            "SANDBOX_UNAVAILABLE",
            "The program that made the link does not have the sandbox's wallet.",
            hint="Run that program with --sandbox, or with BOROS_SANDBOX_WALLET set.",
        )


def _check_form(form: Mapping[str, str], shown: str) -> None:
    """A page ignores a name that it lacks, and would then sign its default."""
    kinds = dict(_FIELD.findall(shown))
    for name, value in form.items():
        if name not in kinds:
            hint = f"Its fields are {', '.join(kinds)}." if kinds else "It has no form."
            raise InvalidParams("--field", f"the page has no field {name!r}.", hint=hint)
        if kinds[name] == "checkbox" and value not in ("on", "off"):
            raise InvalidParams("--field", f"{name} is a checkbox.", hint="Give on or off.")
