"""Where the fixed rate lies furthest from what the perp has been paying."""

from typing import Annotated

from pydantic import Field

from boros_mcp.protocol.units import WAD, Usd
from boros_mcp.strategies.screen import screen
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.paging import up_to
from boros_mcp.tools.framework.params import Notional, Params
from boros_mcp.tools.results.screen import MarketScreen, market_screen
from boros_mcp.wiring import App


class ScreenMarkets(Params):
    notional_usd: Notional | None = Field(None, description="Size to price; default 10000")
    coin: str | None = Field(None, description="Such as ETH")
    venue: str | None = None
    collateral: str | None = None
    limit: Annotated[int, up_to(40)] = 8
    chart: bool = Field(False, description="Picture of the term structure")


@tool("analysis", core=True, public=True, example={"notionalUsd": 50000})
async def screen_markets(app: App, args: ScreenMarkets) -> MarketScreen:
    """Rank live markets by edge: past funding against the fixed rate you can get, after fees.

    Walks each book and AMM for the size, and gives the side, the edge against 7-day and 30-day
    mean funding, and the depth. Act on a row with place_order.
    """
    usd = Usd(args.notional_usd or 10_000 * WAD)
    found = await screen(
        app.venue, usd, args.coin, args.venue, args.collateral, app.markets_to_plan_in()
    )
    return await market_screen(found, args.limit, chart=args.chart)
