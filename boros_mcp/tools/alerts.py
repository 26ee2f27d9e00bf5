"""set_alert."""

from pydantic import Field

from boros_mcp.notices import warn
from boros_mcp.portfolio import amms
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.ids import MAIN_ACCOUNT
from boros_mcp.protocol.text import clean
from boros_mcp.protocol.units import DAY, WAD, to_wad
from boros_mcp.rules.alert import Alert, Figure, Level
from boros_mcp.rules.service import Wish
from boros_mcp.tools.framework.catalog import Effect
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import Amount, MarketId, Rate
from boros_mcp.tools.results.rules import (
    RuleAction,
)
from boros_mcp.tools.rules import Days, create
from boros_mcp.tools.writes import Write
from boros_mcp.wiring import App

_NOTE_LENGTH = 200


class SetAlert(Write):
    market_id: MarketId | None = None
    mark_above: Rate | None = Field(None, description="0.08 is 8%")
    mark_below: Rate | None = None
    funding_above: Rate | None = None
    funding_below: Rate | None = None
    other_market_id: MarketId | None = None
    spread_above: Rate | None = Field(None, description="marketId's mark less otherMarketId's")
    spread_below: Rate | None = None
    health_below: Amount | None = None
    room_above: Amount | None = Field(None, description="In the vault, in its collateral")
    vault_loss_above: Rate | None = Field(None, description="Of what it cost: 0.1 is 10%")
    note: str | None = Field(None, max_length=_NOTE_LENGTH, description="Goes in the message")
    days: Days = 90


@tool("trading", Effect.TRADES, example={"marketId": 1, "markAbove": 0.12})
async def set_alert(app: App, args: SetAlert) -> RuleAction:
    """Tell the owner, once, when a rate, spread, health or vault's room or loss reaches a level."""
    given: dict[Figure, tuple[int | None, int | None]] = {
        "mark": (args.mark_below, args.mark_above),
        "funding": (args.funding_below, args.funding_above),
        "spread": (args.spread_below, args.spread_above),
        "health": (args.health_below, None),
        "room": (None, args.room_above),
        "vault_loss": (None, args.vault_loss_above),
    }
    levels = []
    for figure, (low, high) in given.items():
        if low is not None and high is not None and low >= high:
            problem = f"it is not above {figure}Below, so the alert would go off at once."
            raise InvalidParams(f"{figure}Above", problem, hint="Swap the two.")
        levels += [Level(figure, bool(up), x) for up, x in enumerate((low, high)) if x is not None]
    figures = {level.figure for level in levels}
    if not figures:
        hint = "Give markAbove, markBelow, healthBelow or another level."
        raise InvalidParams("markAbove", "an alert needs at least one level.", hint=hint)
    if args.market_id is None and figures != {"health"}:
        hint = "Set one alert for each market or vault. Only health can be watched across all."
        raise InvalidParams("marketId", "this alert needs it.", hint=hint)
    other = args.other_market_id
    if ("spread" in figures) != (other is not None) or (other and other == args.market_id):
        problem = "a second market goes together with spreadAbove or spreadBelow."
        raise InvalidParams("otherMarketId", problem, hint="Give both, or neither.")
    cost = None
    if args.market_id is not None and (loss := args.vault_loss_above) is not None:
        if not 0 < loss < WAD:
            raise InvalidParams("vaultLossAbove", "it is not between 0 and 1.", hint="0.1 is 10%.")
        cost = await _lp_cost(app, args.market_id)
    alert = Alert(
        levels=tuple(levels), market_id=args.market_id, other_market_id=other, lp_cost=cost
    )
    note = clean(args.note, _NOTE_LENGTH) if args.note else None
    return await create(app, args, Wish(alert, max(1, round(args.days * DAY)), note))


async def _lp_cost(app: App, market_id: int) -> int:
    listing = await amms.market(app.venue, market_id)
    (vault,) = await amms.vaults(app.venue, [listing], app.owner(), MAIN_ACCOUNT)
    if not vault.held:
        message = f"Nothing is held in the vault of market {market_id}."
        raise BorosError("NO_POSITION", message, hint="Set the alert after add_liquidity.")
    if not vault.average_lp_price:
        warn("Boros has no record yet of what the holding cost, so its loss counts from now.")
    return to_wad(vault.average_lp_price or 0) or vault.lp_price
