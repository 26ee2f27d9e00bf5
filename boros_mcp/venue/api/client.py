"""Boros's HTTP API, within the compute-unit budget."""

import asyncio
import json
import math
import random
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import ClientHandlerType, ClientRequest, ClientResponse

from boros_mcp.notices import warn
from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.text import clean
from boros_mcp.venue.api.budget import WINDOW_SECONDS, Budget, RateLimited, wait_after_429
from boros_mcp.venue.api.refusals import explained, one_line
from boros_mcp.venue.cache import Cache
from boros_mcp.venue.http import Http, NoReply, Reply
from boros_mcp.venue.lanes import is_way_out
from boros_mcp.venue.last_receipt import LastReceipt
from boros_mcp.venue.no_reply import Blocked
from boros_mcp.venue.retry import pausing, retried

Headers = Callable[[], Mapping[str, str]]
Parser = Callable[[Reply], Any]

_RETRY_AFTER_SECONDS = (0.2, 0.6)
INDEX_PAUSES = (0.4, 1.0)  # Few, because each look costs units.
_FAILURES_BEFORE_PAUSE = 3
_PAUSE_SECONDS = 15
# A 429 that passes within this time is waited out. A longer one is reported.
_THROTTLED_SECONDS = 10
_MOST_BUDGET_WAITS = 5


class _Throttled(Exception):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class ApiUnavailable(BorosError):
    def __init__(self, reason: str | NoReply, **details: Any) -> None:
        hint = reason.hint if isinstance(reason, NoReply) else None
        super().__init__(
            "API_UNAVAILABLE",
            f"Boros's API gave no usable answer: {reason}.",
            hint=f"{hint or 'Try again shortly.'} "
            "To get out of positions without it, use emergency_exit.",
            **details,
        )


class Malformed(ApiUnavailable):
    def __init__(self) -> None:
        super().__init__("its reply is malformed")


class NotJson(NoReply):
    def __init__(self) -> None:
        super().__init__("its reply is not JSON")


class ApiRefused(BorosError):
    """A 4xx answer. `said` is Boros's own text."""

    def __init__(self, reply: Reply) -> None:
        body = reply.json()
        fields = body if isinstance(body, dict) else {}
        self.status = reply.status
        self.said = one_line(" ".join(str(fields.get(k, "")) for k in ("errorCode", "message")))
        known = explained(self.said)
        super().__init__(
            known.code if known else "API_REFUSED",
            known.message if known else f"Boros's API refused the request ({reply.status}).",
            hint=known.hint if known else "See details.upstream and check the arguments.",
            upstream=self.said,
        )


def clean_names(fields: dict[str, Any]) -> dict[str, Any]:
    for key, value in fields.items():
        if isinstance(value, str) and key.endswith(("name", "Name", "symbol", "Symbol")):
            fields[key] = clean(value)
    return fields


def _plain_json(reply: Reply) -> Any:
    answer = reply.json(clean_names)
    if reply.status != 204 and not isinstance(answer, dict | list):
        raise NotJson
    return answer


def _indexed_to(answer: Any) -> float:
    """The last block that an answer covers, whether it is plain JSON or a parsed page."""
    sync = answer.get("syncStatus") if isinstance(answer, dict) else None
    block = sync.get("blockNumber") if isinstance(sync, dict) else None
    block = getattr(getattr(answer, "sync_status", None), "block_number", block)
    return block if isinstance(block, int) else math.inf


def _query_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_query_text, value))
    return json.dumps(value) if isinstance(value, bool) else str(value)


class Api:
    def __init__(
        self, http: Http, base_url: str, budget: Budget, last_receipt: LastReceipt | None = None
    ) -> None:
        self.base_url = base_url.rstrip("/")
        self.budget = budget
        self._http = http
        self._cache = Cache[Any]()
        self._last_receipt = last_receipt or LastReceipt()
        self._writes = 0
        self._failures = 0
        self._last_failure = Moment.now()

    async def get(
        self,
        path: str,
        query: Mapping[str, Any] | None = None,
        *,
        cost: int = 1,
        max_age: float = 0,
        version: Hashable = None,
        body: Any = None,
        headers: Headers | None = None,
        parse: Parser = _plain_json,
    ) -> Any:
        """Reads `/v1/{path}`, by POST if there is a body. Do not change the shared result.

        In the query, None is left out and a list is joined with commas. `headers` is called
        for each attempt, because a token may be used only once. A kept answer serves only
        callers who give the same `version`.
        """
        params = {k: _query_text(v) for k, v in (query or {}).items() if v is not None}
        key = (path, json.dumps([params, body], sort_keys=True), headers is None, parse, version)
        # What we have done since makes a figure about the account old, even one still in flight.
        is_own = headers or path.startswith("accounts/") or not max_age
        receipt_block = self._last_receipt.block
        since = (receipt_block, self._writes) if is_own else None
        read = partial(self._read, path, params, body, cost, headers, parse)
        answer = await self._cache.get((key, since), max_age, read)
        if not path.startswith("accounts/"):
            return answer
        # Boros's index follows the chain at a distance.
        with suppress(RateLimited):
            for pause in () if is_way_out() else INDEX_PAUSES:
                if _indexed_to(answer) < receipt_block:
                    await asyncio.sleep(pause)
                    answer = await self._cache.get((key, since), 0, read)
        if _indexed_to(answer) < receipt_block:
            warn("Boros's records do not hold this profile's last transaction yet. Ask again soon.")
        return answer

    async def post(self, path: str, body: Any, *, cost: int, **options: Any) -> Any:
        """A write, which after ApiUnavailable may have taken effect.

        Each one protects a position or ends something, so it may use the budget's reserve.
        """
        await self.budget.take(cost, urgent=True)
        try:
            return await self.send("POST", path, json=body, **options)
        except NoReply as error:
            raise ApiUnavailable(error) from None
        finally:
            self._writes += 1

    async def send(
        self,
        method: str,
        path: str,
        parse: Parser = _plain_json,
        *,
        is_read: bool = False,
        headers: Headers | None = None,
        **options: Any,
    ) -> Any:
        """One request whose units are already taken. Raises NoReply where its fate is open."""
        if headers:
            options["middlewares"] = [partial(_with_new_token, headers)]
        patience: float = _THROTTLED_SECONDS if is_read or is_way_out() else 0

        def pause_after(throttled: _Throttled) -> float | None:
            nonlocal patience
            patience -= max(1, throttled.seconds)
            # The others come back later, so that a way out finds room.
            later = 0 if is_way_out() else random.uniform(0.1, 0.5)
            return None if patience < 0 else throttled.seconds + later

        async def attempt() -> Reply:
            url = f"{self.base_url}/v1/{path}"
            reply = await self._http.request(method, url, repeatable=is_read, **options)
            reply.raise_if_blocked()
            if reply.status == 429:
                raise _Throttled(wait_after_429(reply.headers))
            return reply

        try:
            reply = await retried(attempt, _Throttled, pause_after)
        except Blocked as blocked:
            said = f"Boros's API was not reached: {blocked}."
            raise BorosError(
                "API_REFUSED", said, hint=blocked.hint or "", upstream=blocked.title
            ) from None
        except _Throttled as throttled:
            await self.budget.block(throttled.seconds)
            raise RateLimited(throttled.seconds) from None
        if 400 <= reply.status < 500 and reply.status != 408:
            raise ApiRefused(reply)
        if not 200 <= reply.status < 300:
            raise NoReply(f"HTTP {reply.status}")
        return parse(reply)

    async def _read(
        self,
        path: str,
        params: Mapping[str, str],
        body: Any,
        cost: int,
        headers: Headers | None,
        parse: Parser,
    ) -> Any:
        failing = self._failures >= _FAILURES_BEFORE_PAUSE
        if failing and not is_way_out() and self._last_failure.age < _PAUSE_SECONDS:
            raise ApiUnavailable(
                "it keeps failing, so reads are paused", retryAfterSeconds=_PAUSE_SECONDS
            )
        # Boros charges successful calls only, so a retry takes no more units.
        await self.budget.take(cost, urgent=is_way_out())
        method, options = "GET" if body is None else "POST", {"params": params, "json": body}
        send = partial(self.send, method, path, parse, is_read=True, headers=headers, **options)
        try:
            answer = await retried(send, NoReply, pausing(_RETRY_AFTER_SECONDS, _may_pass))
        except NoReply as error:
            # Where the cause is known, every read should name it.
            self._failures += not error.hint
            self._last_failure = Moment.now()
            raise ApiUnavailable(error) from None
        self._failures = 0
        return answer


def _may_pass(error: NoReply) -> bool:
    return not (error.timed_out or error.hint)


async def within_budget[T](read: Callable[[], Awaitable[T]]) -> T:
    """For the later reads of a long history, which can cost more than a minute's units."""
    waits = iter(range(_MOST_BUDGET_WAITS, 0, -1))

    def pause_after(limited: RateLimited) -> float | None:
        seconds: int = limited.details["retryAfterSeconds"]
        return seconds if seconds <= WINDOW_SECONDS + 1 and next(waits, 0) else None

    return await retried(read, RateLimited, pause_after)


async def _with_new_token(
    headers: Headers, request: ClientRequest, handler: ClientHandlerType
) -> ClientResponse:
    """A token is good for one request, and aiohttp itself repeats a GET whose connection broke."""
    request.headers.update(headers())
    return await handler(request)
