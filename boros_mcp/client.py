"""The library: every tool as a method, on the same engine, limits and journal as the server."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import AsyncExitStack
from os import PathLike
from typing import Any, Literal, Self

from pydantic.alias_generators import to_camel
from pydantic_core import to_jsonable_python

from boros_mcp.client_methods import ToolMethods
from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError
from boros_mcp.sandbox.joining import on_chosen_network
from boros_mcp.settings import Module, Settings
from boros_mcp.tools.framework.catalog import Effect, catalog
from boros_mcp.tools.framework.dispatch import run_tool
from boros_mcp.tools.framework.news import look_for_news, take_news
from boros_mcp.tools.framework.results import Result
from boros_mcp.wiring import App

# With one of these the caller asks for a part, and gets what a model would.
_PAGING = frozenset({"limit", "topN", "resumeToken"})
# Their `limit` is the length of a series, which may be more than a model's page.
_SERIES = frozenset({"get_market_ohlcv", "get_market_indicators"})
_MOST_PAGES = 200
_LONGEST_WAIT_SECONDS = 61
_NEWS_SECONDS = 15  # A loop of reads looks for events this often.


class ActionFailed(BorosError):
    """A write whose `result.status` is failed or unknown. Never repeat an unknown one."""

    def __init__(self, result: Result) -> None:
        failure = result.error
        assert failure
        super().__init__(failure.code, failure.message, hint=failure.hint, **failure.details)
        self.result: Any = result


class Boros(ToolMethods):
    """Boros's markets and the owner's account. Each tool is a method.

        async with Boros() as boros:  # Boros(sandbox=True) trades on paper.
            preview = await boros.place_order(
                market="ETH Binance March", side="long", size="$5k", order_type="market"
            )
            outcome = await boros.confirm_action(preview_id=preview.preview_id)
            print(outcome.status, outcome.average_apr, outcome.warnings)

    Results are frozen objects with snake_case fields. Amounts and rates are `Decimal`, and a rate
    of 0.08 is 8% a year.

    A refusal raises `BorosError`, with `code`, `message`, `hint` and `details`, and signs nothing.
    Its texts spell names as JSON does: `limitApr` is `limit_apr`. A write that failed or is unknown
    raises `ActionFailed`, with the outcome as `result`. Never repeat an unknown one: ask
    `get_action`.

    A list comes whole, in `items`. With `limit`, `top_n` or `resume_token` you get one page of it.
    Candles and indicators cover all the time from `start_timestamp`, or the last `limit` buckets,
    however many.

    A keyword here outranks its environment variable.
    """

    def __init__(
        self,
        *,
        sandbox: bool | None = None,
        profile: str | None = None,
        home: str | PathLike[str] | None = None,
        read_only: bool | None = None,
        key_password: str | None = None,
        no_browser: bool | None = None,
        rpc_url: str | None = None,
        api_url: str | None = None,
        archive_url: str | None = None,
        deployment: str | None = None,
        sandbox_wallet: str | None = None,
        cu_per_minute: int | None = None,
        modules: Collection[Module] | None = None,
        toolset: Literal["core", "full"] | None = None,
    ) -> None:
        self._settings = Settings.load(**{k: v for k, v in locals().items() if k != "self"})
        self._cleanup = AsyncExitStack()
        self._app: App | None = None
        self._follows_up = False
        self._looked: Moment | None = None

    async def __aenter__(self) -> Self:
        if self._app:
            raise _misused("This Boros is open already.")
        settings = await self._cleanup.enter_async_context(on_chosen_network(self._settings))
        self._app = await self._cleanup.enter_async_context(App(settings))
        return self

    async def __aexit__(self, *_: object) -> None:
        """An order that is on its way reaches its outcome first. Open wallet links end."""
        self._app, self._follows_up = None, False
        await self._cleanup.aclose()

    async def _call(self, name: str, keywords: Mapping[str, object]) -> Result:
        if (app := self._app) is None:
            raise _misused("This Boros is not open.")
        writes = catalog()[name].effect is not Effect.READS
        if writes and not self._follows_up:
            self._follows_up = True
            await app.warm_up()
        # As JSON, which is what the journal keeps of a request.
        arguments = {to_camel(k): to_jsonable_python(v, fallback=str) for k, v in keywords.items()}
        whole = name in _SERIES or not any(map(arguments.get, _PAGING))
        result = await run_tool(app, name, arguments, whole=whole)
        while getattr(result, "finished", None) is False:  # A long backtest answers in stages.
            result = await run_tool(app, name, arguments, whole=whole)
        result = await _with_all_pages(app, name, arguments, result) if whole else result
        if not self._follows_up and (not self._looked or self._looked.age > _NEWS_SECONDS):
            self._looked = Moment.now() if await look_for_news(app, name) else self._looked
        events, more = take_news(app, "library", name)
        if events:
            news = {"events": events, "warnings": (*result.warnings, *more)}
            result = result.model_copy(update=news)
        if writes and result.error:
            raise ActionFailed(result)
        return result


async def _with_all_pages(app: App, name: str, arguments: dict[str, Any], first: Any) -> Any:
    """Waits for Boros's budget of the minute, since a long history costs more than it holds."""
    pages = [first]
    while (token := getattr(pages[-1], "resume_token", None)) and len(pages) < _MOST_PAGES:
        try:
            pages.append(await run_tool(app, name, arguments | {"resumeToken": token}, whole=True))
        except BorosError as refusal:
            wait = refusal.details.get("retryAfterSeconds", 0)
            if refusal.code != "RATE_LIMITED" or not 0 < wait <= _LONGEST_WAIT_SECONDS:
                raise
            await asyncio.sleep(wait)
    if len(pages) == 1:
        return first
    warnings = [warning for page in pages for warning in page.warnings]
    if token:
        warnings.append(f"It stopped after {_MOST_PAGES} requests. Go on from resume_token.")
    return first.model_copy(
        update={
            "items": tuple(item for page in pages for item in page.items),
            "resume_token": token,
            "warnings": tuple(dict.fromkeys(warnings)),
        }
    )


def _misused(message: str) -> BorosError:
    return BorosError("INVALID_PARAMS", message, hint="Use `async with Boros() as boros:`.")
