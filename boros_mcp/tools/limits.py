"""Changing the owner's limits."""

from typing import Annotated, Any

from pydantic import PlainValidator, WithJsonSchema, create_model

from boros_mcp.protocol import parsing
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.units import WAD
from boros_mcp.risk.limits import LIMITS
from boros_mcp.tools.framework.catalog import Effect
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import Dollars, Rate, Ratio
from boros_mcp.tools.results.wallet import LimitChange
from boros_mcp.tools.wallet import to_wallet
from boros_mcp.tools.writes import Write
from boros_mcp.wallet.actions.limit_change import LimitsStep
from boros_mcp.wiring import App

_TYPES = {"usd": Dollars, "rate": Rate, "ratio": Ratio, "count": Ratio}
_FIGURES: dict[str, Any] = {
    name: (_TYPES[limit.unit] | None, None) for name, limit in LIMITS.items()
}
_Markets = Annotated[
    tuple[str, ...],
    PlainValidator(parsing.market_names),
    WithJsonSchema(
        {"type": "array", "items": {"type": "string"}, "description": "Ids or words; or all"}
    ),
]
ChangeLimits = create_model(
    "ChangeLimits", __base__=Write, **_FIGURES, markets=(_Markets | None, None)
)


def _check(name: str, figure: int) -> None:
    limit = LIMITS[name]
    if figure < 0:
        problem = "it cannot be negative."
    elif limit.unit == "count" and figure % WAD:
        problem = "a whole number is needed."
    elif name == "amm_min_output" and not 0 < figure <= WAD:
        problem = "it must be above 0 and at most 1."
    else:
        return
    raise InvalidParams(limit.wire_name, problem, hint="See get_limits for the present figures.")


@tool("wallet", Effect.ASKS_WALLET, core=True, example={"orderNotional": 20000})
async def change_limits(app: App, args: ChangeLimits) -> LimitChange:
    """Tighten limits at once, or get a link on which the owner signs looser ones.

    Budgets are in dollars and rates are fractions; get_limits explains each. With no figures,
    the owner edits and signs them all on the link.
    """
    given: dict[str, Any] = dict(args)
    figures = {name: given[name] for name in LIMITS if given[name] is not None}
    for name, figure in figures.items():
        _check(name, figure)
    names = given["markets"]
    markets = None if names is None else await app.venue.directory.find_markets(names) or "all"
    return await to_wallet(app, args, LimitsStep(figures=figures, markets=markets), LimitChange)
