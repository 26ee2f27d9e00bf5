"""What every tool that the agent signs has in common."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Annotated

from pydantic import Field

from boros_mcp.execution.outcomes import Outcome
from boros_mcp.execution.steps.step import Step
from boros_mcp.execution.stops.orphans import with_stops_left
from boros_mcp.protocol.errors import BorosError
from boros_mcp.tools.framework.params import MarginMode, Mode, Params
from boros_mcp.tools.results.actions import Trade
from boros_mcp.wiring import App

ClientOrderId = Annotated[
    str | None,
    Field(
        max_length=64,
        coerce_numbers_to_str=True,
        description="The same id never runs twice; a new one repeats on purpose",
    ),
]
# The original's flags for lifting its checks.
Acknowledgement = Annotated[bool, Field(description="Ignored: never lifts a limit")]


class Write(Params):
    mode: Mode = "execute"


class Repeatable(Write):
    client_order_id: ClientOrderId = None


class InMarginAccount(Params):
    margin_mode: MarginMode = Field("cross", description="Left out: isolated where cross is barred")

    @property
    def cross(self) -> bool | None:
        return self.margin_mode == "cross" if "margin_mode" in self.model_fields_set else None


@asynccontextmanager
async def offering_unlock(app: App) -> AsyncIterator[None]:
    """A password is never a tool argument, so a locked key is answered with a link."""
    try:
        yield
    except BorosError as error:
        if error.code == "AGENT_LOCKED" and "url" not in error.details:
            error.details["url"] = await app.wallet.unlock_link()
        raise


async def run(
    app: App,
    args: Write,
    steps: Sequence[Step] | Callable[[], Awaitable[Sequence[Step]]],
    *,
    atomic: bool = True,
) -> Trade:
    steps = await steps() if callable(steps) else steps
    # From the arguments, because a size in dollars gives other steps as the price moves.
    ignored = ("mode", "client_order_id", "acknowledge")
    identity = [type(args).__name__, [repr(p) for p in args if not p[0].startswith(ignored)]]
    act = app.engine.preview if args.mode == "simulate" else app.engine.execute
    client_order_id = args.client_order_id if isinstance(args, Repeatable) else None
    async with offering_unlock(app):
        data = await act(steps, atomic=atomic, client_order_id=client_order_id, identity=identity)
    return Trade.of_action(await with_stops_left(app, data) if isinstance(data, Outcome) else data)
