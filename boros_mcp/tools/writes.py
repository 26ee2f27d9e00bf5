"""What every tool that the agent signs has in common."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Annotated

from pydantic import Field

from boros_mcp.execution.engine import AgentSteps, Resolve
from boros_mcp.execution.expectation import ExpectedNow, realised_pnl
from boros_mcp.execution.outcomes import Outcome, Previewed
from boros_mcp.execution.route import Ask
from boros_mcp.notices import asked
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import Cash
from boros_mcp.tools.framework.arguments import parse_arguments
from boros_mcp.tools.framework.params import MarginMode, Mode, Params
from boros_mcp.tools.results.actions import Trade
from boros_mcp.venue.lanes import is_way_out
from boros_mcp.wiring import App

Trade.model_rebuild()  # Its first use would add 9 ms to a server's first order.
_NOT_TERMS = ("mode", "client_order_id", "acknowledge")

# The original's flags for lifting its checks.
Acknowledgement = Annotated[bool, Field(description="Ignored: never lifts a limit")]


class Write(Params):
    mode: Mode = "execute"


class Repeatable(Write):
    client_order_id: str | None = Field(
        None,
        max_length=64,
        coerce_numbers_to_str=True,
        description="An id runs only once: a new one per action",
    )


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


def ask(app: App, args: Params, *, atomic: bool = True) -> Ask:
    """The call in progress, as the engine is asked it."""

    async def terms_of(arguments: Mapping[str, object]) -> object:
        return _terms(await parse_arguments(app, type(args), dict(arguments)))

    return Ask(
        *asked(),
        way_out=is_way_out(),
        atomic=atomic,
        client_order_id=args.client_order_id if isinstance(args, Repeatable) else None,
        terms=_terms(args),
        terms_of=terms_of,
    )


def _terms(value: object) -> object:
    """By their names on the wire and without defaults, so that a new parameter changes nothing."""
    if isinstance(value, list):
        return [_terms(item) for item in value]
    if not isinstance(value, Params):
        return value
    return {
        field.alias: _terms(given)
        for name, field in type(value).model_fields.items()
        if (given := getattr(value, name)) != field.default and not name.startswith(_NOT_TERMS)
    }


async def act(
    app: App, args: Write, steps: AgentSteps | Resolve, *, atomic: bool = True
) -> Previewed | Outcome:
    request = ask(app, args, atomic=atomic)
    async with offering_unlock(app):
        if args.mode == "simulate":
            return await app.engine.preview(steps, request)
        return await app.engine.execute(steps, request)


async def run(app: App, args: Write, steps: AgentSteps | Resolve, *, atomic: bool = True) -> Trade:
    action = await act(app, args, steps, atomic=atomic)
    return Trade.of_action(action, **await realised(app, action))


async def realised(app: App, action: Previewed | Outcome) -> dict[str, Cash | None]:
    """For a preview that closes something in one collateral. An execution never waits for it."""
    expected = action.expected if isinstance(action, Previewed) else None
    closes = expected.reductions if isinstance(expected, ExpectedNow) else ()
    if len({each.acc.token_id for each in closes}) != 1:
        return {}
    return {"realised_pnl": await realised_pnl(app.venue, closes)}
