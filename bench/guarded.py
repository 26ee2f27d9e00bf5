"""The trades of a guarded account, whose hot key sends its own transactions."""

import asyncio
from collections.abc import Sequence

from bench.cases import Case
from bench.every_tool import SECONDS_TO_WARM_UP
from bench.product import serving
from bench.report import Check, Target, print_timings
from bench.stage import Stage
from bench.timing import time_case

_TRADES = (
    *("place_order market", "place_order limit", "confirm_action market"),
    *("close_position", "cancel_orders", "place_orders 10"),
)


async def measure(stage: Stage, cases: Sequence[Case]) -> list[Check]:
    async with serving(stage.env) as server:
        await asyncio.sleep(SECONDS_TO_WARM_UP)
        timings = {
            case.name: await time_case(stage, server, case, cli=False, warm=5)
            for case in cases
            if case.name in _TRADES
        }
    print_timings("A guarded account", timings, {})
    return [
        check
        for name, (_, warm) in timings.items()
        for check in (
            Check(Target.GUARDED, name, warm.round_trips, 2, "round trips"),
            Check(Target.GUARDED, name, warm.compute_units, 0, "units"),
        )
    ]
