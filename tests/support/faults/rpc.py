"""The RPC that the product is given: anvil, behind switches that make it a bad provider."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler

from tests.support.faults.api import hang_up, never_answer

Message = dict[str, Any]
Ask = Callable[[Message], Awaitable[Message]]
Distortion = Callable[[Message, Ask], Awaitable[Message]]

_BLOCK_ARGUMENT = {
    "eth_call": 1,
    "eth_getCode": 1,
    "eth_getBalance": 1,
    "eth_getTransactionCount": 1,
    "eth_getBlockByNumber": 0,
}
_BY_HASH = {"eth_getTransactionReceipt", "eth_getTransactionByHash"}


def _result(call: Message, result: Any) -> Message:
    return {"jsonrpc": "2.0", "id": call.get("id"), "result": result}


def _error(call: Message, code: int, message: str) -> Message:
    return {"jsonrpc": "2.0", "id": call.get("id"), "error": {"code": code, "message": message}}


class RpcFront:
    """Every switch lasts until `clear`."""

    def __init__(self, session: aiohttp.ClientSession, anvil_url: str) -> None:
        self._session = session
        self._anvil_url = anvil_url
        self._outage: Callable[[web.Request], Awaitable[web.Response]] | None = None
        self._distortions: list[Distortion] = []

    def clear(self) -> None:
        self._outage = None
        self._distortions.clear()

    def down(self, status: int | None = None) -> None:
        """Closes each connection unanswered, or answers with an HTTP `status`."""

        async def refuse(request: web.Request) -> web.Response:
            return hang_up(request) if status is None else web.Response(status=status)

        self._outage = refuse

    def hang(self) -> None:
        self._outage = never_answer

    def distort(self, distortion: Distortion) -> None:
        """`distortion(call, ask)` returns each call's reply; `await ask(call)` is the true one."""
        self._distortions.append(distortion)

    def rewrite(self, method: str, lie: Callable[[Any], Any]) -> None:
        """Replaces each result of `method` with `lie(result)`."""

        async def distortion(call: Message, ask: Ask) -> Message:
            reply = await ask(call)
            if call["method"] == method and "result" in reply:
                return _result(call, lie(reply["result"]))
            return reply

        self.distort(distortion)

    def fail(self, method: str, message: str = "internal error", code: int = -32603) -> None:
        async def distortion(call: Message, ask: Ask) -> Message:
            return _error(call, code, message) if call["method"] == method else await ask(call)

        self.distort(distortion)

    def forbid(self, method: str) -> None:
        """Answers any batch that holds `method` with HTTP 403, as a provider's free plan may."""

        async def distortion(call: Message, ask: Ask) -> Message:
            if call["method"] == method:
                error = json.dumps(_error(call, -32601, "the method is not in your plan"))
                raise web.HTTPForbidden(text=error, content_type="application/json")
            return await ask(call)

        self.distort(distortion)

    def limit_logs(self, blocks: int) -> list[Message]:
        """Refuses a search of more blocks. Gives a list to which every search is added."""
        asked: list[Message] = []

        async def distortion(call: Message, ask: Ask) -> Message:
            if call["method"] == "eth_getLogs":
                asked.append(query := call["params"][0])
                if (last := query["toBlock"]) == "latest":
                    last = (await ask({**call, "method": "eth_blockNumber", "params": []}))[
                        "result"
                    ]
                if int(last, 16) - int(query["fromBlock"], 16) >= blocks:
                    return _error(call, -32602, "the block range is too wide")
            return await ask(call)

        self.distort(distortion)
        return asked

    def claim_chain_id(self, chain_id: int) -> None:
        self.rewrite("eth_chainId", lambda _: hex(chain_id))

    def lose_contracts(self) -> None:
        """Answers as a chain on which Boros was never deployed."""
        self.rewrite("eth_getCode", lambda _: "0x")

        async def distortion(call: Message, ask: Ask) -> Message:
            return _result(call, "0x") if call["method"] == "eth_call" else await ask(call)

        self.distort(distortion)

    def stale(self, seconds: int = 120) -> None:
        """Makes the head look that much older than it is."""
        self.rewrite(
            "eth_getBlockByNumber",
            lambda block: (
                block and block | {"timestamp": hex(int(block["timestamp"], 16) - seconds)}
            ),
        )

    def lag(self, blocks: int, *, requests: int | None = None) -> None:
        """Answers as a node that is `blocks` behind, for the next `requests` calls if given."""
        left = requests

        async def distortion(call: Message, ask: Ask) -> Message:
            nonlocal left
            if left == 0:
                return await ask(call)
            left = left and left - 1
            newest = await ask({**call, "method": "eth_blockNumber", "params": []})
            return await as_of(int(newest["result"], 16) - blocks, call, ask)

        self.distort(distortion)

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path != "/rpc":
            return await handler(request)
        body = await request.read()
        if self._outage is not None:
            return await self._outage(request)
        if not self._distortions:
            return await handler(request)
        sent = json.loads(body)
        distortions = list(self._distortions)
        if isinstance(sent, list):
            return web.json_response([await self._ask(call, distortions) for call in sent])
        return web.json_response(await self._ask(sent, distortions))

    async def _ask(self, call: Message, distortions: list[Distortion]) -> Message:
        if distortions:
            return await distortions[0](call, lambda inner: self._ask(inner, distortions[1:]))
        async with self._session.post(self._anvil_url, json=call) as response:
            return await response.json()


async def as_of(head: int, call: Message, ask: Ask) -> Message:
    """The answer of a node whose newest block is `head`."""
    method, params = call["method"], list(call.get("params", []))
    if method == "eth_blockNumber":
        return _result(call, hex(head))
    if method in _BLOCK_ARGUMENT:
        at = _BLOCK_ARGUMENT[method]
        block = params[at] if len(params) > at else "latest"
        if block in ("latest", "pending"):
            params[at : at + 1] = [hex(head)]
        elif block.startswith("0x") and int(block, 16) > head:
            unknown = _error(call, -32000, "header not found")
            return _result(call, None) if method == "eth_getBlockByNumber" else unknown
    reply = await ask({**call, "params": params})
    found = reply.get("result")
    if found and method in _BY_HASH and int(found["blockNumber"] or "0x0", 16) > head:
        return _result(call, None)
    if found and method == "eth_getLogs":
        return _result(call, [log for log in found if int(log["blockNumber"], 16) <= head])
    return reply
