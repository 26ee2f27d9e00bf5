"""The library's calls, which must cost no more than the same calls over MCP."""

import asyncio
import gc
import os
import time
from collections.abc import Sequence
from unittest import mock

from pydantic.alias_generators import to_snake

from bench.cases import Case
from bench.every_tool import counts, own_time
from bench.product import environment
from bench.report import Check, print_timings
from bench.stage import Stage
from bench.timing import time_case
from boros_mcp import Boros
from boros_mcp.sandbox.api.endpoints.api_keys import NEW_KEY_SECONDS

_CALLS = (
    *("get_markets", "get_orderbook", "get_portfolio_summary", "get_positions", "plan_hedge"),
    *("place_order market preview", "place_order market", "place_order limit", "close_position"),
)


class _AsServer:
    """It shares the sandbox's process, which works only while a request is under way."""

    def __init__(self, boros: Boros):
        self._boros = boros

    @property
    def cpu_seconds(self) -> float:
        return time.process_time()

    async def text(self, tool: str, arguments: dict) -> str:
        await getattr(self._boros, tool)(**{to_snake(k): v for k, v in arguments.items()})
        return ""


async def measure(stage: Stage, cases: Sequence[Case]) -> list[Check]:
    with mock.patch.dict(os.environ, environment(stage.env), clear=True):
        async with Boros() as boros:
            await boros.cancel_rules(cancel_all=True)  # The first write warms it up.
            await asyncio.sleep(NEW_KEY_SECONDS)  # Until then the stage's API key is refused.
            gc.freeze()  # Collecting the sandbox's objects is no work of the library's.
            timings = {
                case.name: await time_case(stage, _AsServer(boros), case, cli=False, warm=5)
                for case in cases
                if case.name in _CALLS
            }
    print_timings("The library", timings, {})
    own = (own_time(f"{name}, library", warm) for name, (_, warm) in timings.items())
    return [*own, *counts("library", timings)]
