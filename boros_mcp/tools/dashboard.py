"""The owner's overview page."""

from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.params import Params
from boros_mcp.wallet.dashboard.content import Dashboard
from boros_mcp.wiring import App


@tool("account", core=True)
async def open_dashboard(app: App, args: Params) -> Data:
    """A link to the owner's live page: health, positions, orders, PnL, limits, recent actions."""
    owner = app.owner()
    return {"url": await app.wallet.show_board(Dashboard(app).board()), "userAddress": owner}
