"""Boros's HTTP API, within the compute-unit budget."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.text import clean
from boros_mcp.venue.budget import Budget, RateLimited, wait_after_429
from boros_mcp.venue.cache import Cache
from boros_mcp.venue.http import Http, NoReply, Reply
from boros_mcp.venue.lanes import is_way_out
from boros_mcp.venue.refusals import explained, one_line

Headers = Callable[[], Mapping[str, str]]
Parser = Callable[[Reply], Any]

_RETRY_AFTER_SECONDS = (0.2, 0.6)
_FAILURES_BEFORE_PAUSE = 3
_PAUSE_SECONDS = 15


class ApiUnavailable(BorosError):
    def __init__(self, reason: str, **details: Any) -> None:
        super().__init__(
            "API_UNAVAILABLE",
            f"Boros's API gave no usable answer: {reason}.",
            hint="Try again shortly. To get out of positions without it, use emergency_exit.",
            **details,
        )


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
        raise NoReply("its reply is not JSON")
    return answer


def _query_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_query_text, value))
    return json.dumps(value) if isinstance(value, bool) else str(value)


class Api:
    def __init__(self, http: Http, base_url: str, budget: Budget) -> None:
        self.base_url = base_url.rstrip("/")
        self.budget = budget
        self._http = http
        self._cache = Cache[Any]()
        self._failures = 0
        self._last_failure = Moment.now()

    async def get(
        self,
        path: str,
        query: Mapping[str, Any] | None = None,
        *,
        cost: int = 1,
        max_age: float = 0,
        body: Any = None,
        headers: Headers | None = None,
        urgent: bool = False,
        parse: Parser = _plain_json,
    ) -> Any:
        """Reads `/v1/{path}`, by POST if there is a body. Do not change the shared result.

        In the query, None is left out and a list is joined with commas. `headers` is called
        for each attempt, because a token may be used only once.
        """
        urgent = urgent or is_way_out()
        params = {k: _query_text(v) for k, v in (query or {}).items() if v is not None}
        key = (path, json.dumps([params, body], sort_keys=True), headers is None, parse)
        return await self._cache.get(
            key, max_age, lambda: self._read(path, params, body, cost, headers, urgent, parse)
        )

    async def pages(
        self, path: str, query: Mapping[str, Any], **options: Any
    ) -> AsyncIterator[dict[str, Any]]:
        """Every page of a list, to its end."""
        token, seen = query.get("resumeToken"), set()
        while True:
            page = await self.get(path, {**query, "resumeToken": token}, **options)
            yield page
            if not (token := page.get("resumeToken")):
                return
            if token in seen:
                raise ApiUnavailable("its pages repeat")
            seen.add(token)

    async def post(
        self, path: str, body: Any, *, cost: int, urgent: bool = True, **options: Any
    ) -> Any:
        """A write. It is never repeated, and after ApiUnavailable it may have taken effect."""
        await self.budget.take(cost, urgent=urgent)
        try:
            return await self.send("POST", path, json=body, **options)
        except NoReply as error:
            raise ApiUnavailable(str(error)) from None

    async def send(
        self, method: str, path: str, parse: Parser = _plain_json, **options: Any
    ) -> Any:
        """One request whose units are already taken. Raises NoReply where its fate is open."""
        reply = await self._http.request(method, f"{self.base_url}/v1/{path}", **options)
        if reply.status == 429:
            seconds = wait_after_429(reply.headers)
            await self.budget.block(seconds)
            raise RateLimited(seconds)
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
        urgent: bool,
        parse: Parser,
    ) -> Any:
        failing = self._failures >= _FAILURES_BEFORE_PAUSE
        if failing and not urgent and self._last_failure.age < _PAUSE_SECONDS:
            raise ApiUnavailable(
                "it keeps failing, so reads are paused", retryAfterSeconds=_PAUSE_SECONDS
            )
        # Boros charges successful calls only, so a retry takes no more units.
        await self.budget.take(cost, urgent=urgent)
        waits = iter(_RETRY_AFTER_SECONDS)
        while True:
            try:
                answer = await self.send(
                    "GET" if body is None else "POST",
                    path,
                    parse,
                    params=params,
                    json=body,
                    headers=headers() if headers else None,
                )
            except NoReply as error:
                if not error.timed_out and (wait := next(waits, None)):
                    await asyncio.sleep(wait)
                    continue
                self._failures += 1
                self._last_failure = Moment.now()
                raise ApiUnavailable(str(error)) from None
            self._failures = 0
            return answer
