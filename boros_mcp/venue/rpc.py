"""JSON-RPC to an Ethereum node. A batch is one round trip."""

import asyncio
import math
import random
import re
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import from_hex
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.rpc_results import result_of
from boros_mcp.protocol.text import clean
from boros_mcp.venue.http import Http, NoReply, secrets_in
from boros_mcp.venue.lanes import Lane, errand, is_way_out, under_way
from boros_mcp.venue.retry import pausing, retried

Request = tuple[str, Sequence[Any]]
_RETRY_SECONDS = (0.1, 0.3)
# Most providers count calls by the second. Clients give up on a tool call after a minute.
THROTTLED_PAUSES = (0.25, 0.5, 0.5, 1, 1, 1, 2, 2, 2, 2, 4)
_THROTTLED_BATCH = 10
_THROTTLING_LASTS_SECONDS = 60
# A way out is several requests in a row, so its right of way outlasts each one.
_RIGHT_OF_WAY_SECONDS = 1.5
_LONGEST_YIELD_SECONDS = 5
# A node takes 1,000 by default and providers take fewer. A refusal lowers it further.
_LARGEST_BATCH = 100
_SMALLEST_BATCH = 2
# Providers share no code for this, and some use the same one for a range that is too wide.
_THROTTLED = re.compile(r"rate.?limit|request rate|too many requests(?!.*batch)|per second", re.I)


class Attempt(NamedTuple):
    """A request whose error is its result, so that it costs the rest of its batch nothing."""

    method: str
    params: Sequence[Any]


class RpcUnavailable(BorosError):
    def __init__(self, reason: str, *, hint: str | None = None, **details: Any) -> None:
        super().__init__(
            "RPC_UNAVAILABLE",
            f"The Arbitrum RPC gave no usable answer: {reason}.",
            hint=f"{hint or 'Try again, or set ARBITRUM_RPC to another provider.'} "
            "To get out of positions now, use emergency_exit.",
            **details,
        )


class RpcRefused(RpcUnavailable):
    """The node will not serve a request as it is, such as a block range that is too wide."""


class RpcForbidden(RpcUnavailable):
    """The provider turned a whole batch away, which may be for one method that it does not sell."""


class RpcTimedOut(RpcUnavailable):
    pass


class _Hiccup(RpcUnavailable):
    """A failure that may pass at once."""


class RpcThrottled(RpcUnavailable):
    def __init__(self, **details: Any) -> None:
        super().__init__("it is limiting the rate of requests", **details)


class Rpc:
    def __init__(self, http: Http, url: str, *, timeout: float | None = None) -> None:
        self._http = http
        self._url = url
        self._timeout = timeout
        self._batch_size = _LARGEST_BATCH
        self._secrets = secrets_in(url)
        self._throttled_until = 0.0
        self._way_out_seen_at = -math.inf

    async def ask(self, *requests: Request) -> list[Any]:
        """As `batch`, with each result of the type that rpc_results.py gives its method."""
        results = zip(requests, await self.batch(requests), strict=True)
        return [_parsed(method, result) for (method, _), result in results]

    async def call(self, method: str, *params: Any) -> Any:
        return (await self.batch([(method, params)]))[0]

    async def batch(self, requests: Sequence[Request]) -> list[Any]:
        """The raw results in order. The first error is raised, as a Revert where it is one.

        A batch is no snapshot: the node resolves "latest" anew for each request.
        """
        size = self._batch_size
        if len(requests) > size:
            parts = (self.batch(requests[i : i + size]) for i in range(0, len(requests), size))
            return [result for part in await asyncio.gather(*parts) for result in part]
        if not requests:
            return []
        payload = [
            {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            for number, (method, params) in enumerate(requests)
        ]
        pauses = iter(THROTTLED_PAUSES if _only_reads(payload) else ())
        while True:
            await self._take_turn()
            try:
                return await self._results(payload, requests)
            except RpcRefused as refusal:
                about_size = "batch" in refusal.details.get("upstream", "").lower()
                if not about_size or len(requests) <= _SMALLEST_BATCH or not _only_reads(payload):
                    raise
                self._batch_size = min(self._batch_size, max(_SMALLEST_BATCH, len(requests) // 2))
                return await self.batch(requests)
            except RpcThrottled:
                self._throttled_until = time.monotonic() + _THROTTLING_LASTS_SECONDS
                if (pause := next(pauses, None)) is None:
                    raise
            if is_way_out():
                await asyncio.sleep(min(pause, _RIGHT_OF_WAY_SECONDS / 2))
            else:
                await asyncio.sleep(pause * random.uniform(1, 1.5))
            # A batch that is larger than a second's allowance would never pass.
            if len(requests) > (size := _THROTTLED_BATCH):
                pieces = [requests[i : i + size] for i in range(0, len(requests), size)]
                return [result for piece in pieces for result in await self.batch(piece)]

    async def _take_turn(self) -> None:
        """Reads leave the provider's calls to a way out, as all do once it rations them."""
        current, asked_at = errand(), time.monotonic()
        if current.lane is Lane.WAY_OUT:
            self._way_out_seen_at = asked_at
        elif current.lane is Lane.READING or asked_at < self._throttled_until:
            while under_way(Lane.WAY_OUT):
                now = time.monotonic()
                is_idle = now - self._way_out_seen_at > _RIGHT_OF_WAY_SECONDS
                if is_idle or now - asked_at > _LONGEST_YIELD_SECONDS:
                    return
                await asyncio.sleep(0.02)

    async def _results(
        self, payload: list[dict[str, Any]], requests: Sequence[Request]
    ) -> list[Any]:
        answers = [answer for answer in await self._post(payload) if isinstance(answer, dict)]
        by_id = {str(answer.get("id")): answer for answer in answers}
        results = []
        for number, request in enumerate(requests):
            own = by_id.get(str(number))
            try:
                # An error without an id is about the whole batch.
                results.append(self._result(own or by_id.get("None", {})))
            except BorosError as error:
                if not (own and isinstance(request, Attempt)) or isinstance(error, RpcThrottled):
                    raise
                results.append(error)
        return results

    async def _post(self, payload: list[dict[str, Any]]) -> list[Any]:
        repeatable = _only_reads(payload)

        async def attempt() -> list[Any]:
            try:
                reply = await self._http.request(
                    "POST", self._url, json=payload, timeout=self._timeout, repeatable=repeatable
                )
                reply.raise_if_blocked()
            except NoReply as error:
                kind = RpcTimedOut if error.timed_out else RpcUnavailable if error.hint else _Hiccup
                raise (RpcRefused if error.too_large else kind)(
                    str(error), hint=error.hint
                ) from None
            if isinstance(answers := reply.json(), list) and reply.status != 429:
                return answers
            raise self._failure(reply.status, answers)

        return await retried(attempt, _Hiccup, pausing(_RETRY_SECONDS if repeatable else ()))

    def _failure(self, status: int, body: Any) -> RpcUnavailable:
        """Providers answer a batch that they will not run with one error, under any status."""
        error = body.get("error") if isinstance(body, dict) else None
        if status == 429:
            return RpcThrottled(
                upstream=self._said(error) if isinstance(error, dict) else "HTTP 429"
            )
        kind: type[RpcUnavailable] = RpcForbidden if 400 <= status < 500 else _Hiccup
        if not isinstance(error, dict):
            kind = RpcRefused if status == 413 else kind
            return kind(f"HTTP {status} without a JSON-RPC batch reply")
        if status in (200, 400, 413) or _THROTTLED.search(self._said(error)):
            return self._refusal(error)
        return kind(f"HTTP {status}", upstream=self._said(error))

    def _result(self, answer: dict[str, Any]) -> Any:
        if "result" in answer and answer.get("id") is not None:
            return answer["result"]
        if not isinstance(error := answer.get("error"), dict):
            raise RpcUnavailable("a request in the batch was not answered")
        if re.fullmatch("0x([0-9a-fA-F]{2}){4,}", data := str(error.get("data"))):
            raise Revert.from_data(from_hex(data))
        raise self._refusal(error)

    def _refusal(self, error: dict[str, Any]) -> RpcUnavailable:
        said = self._said(error)
        # Callers meet a refusal with more, smaller requests, which would make this one worse.
        if error.get("code") == 429 or _THROTTLED.search(said):
            return RpcThrottled(upstream=said)
        if "out of gas" in said.lower():
            return RpcRefused("a call needs more gas than it allows", upstream=said)
        return RpcRefused("it refused a request", upstream=said)

    def _said(self, error: dict[str, Any]) -> str:
        said = str(error.get("message"))
        for secret in self._secrets:
            said = said.replace(secret, "***")
        return clean(said, 200)


def _parsed(method: str, result: Any) -> Any:
    if isinstance(result, BorosError):
        return result
    try:
        return result_of(method).validate_python(result)
    except ValidationError:
        raise RpcUnavailable(f"its answer to {method} is malformed") from None


def _only_reads(payload: list[dict[str, Any]]) -> bool:
    """A development node's own methods mine blocks and move its clock."""
    writes = ("eth_send", "evm_", "anvil_")
    return not any(request["method"].startswith(writes) for request in payload)
