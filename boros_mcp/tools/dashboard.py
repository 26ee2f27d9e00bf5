"""The owner's overview page."""

from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import Params
from boros_mcp.tools.results.wallet import DashboardLink
from boros_mcp.wallet.dashboard.content import Dashboard
from boros_mcp.wiring import App


@tool("account", core=True)
async def open_dashboard(app: App, args: Params) -> DashboardLink:
    """A link to the owner's live page: health, positions, orders, PnL, limits, events."""
    owner, board = app.owner(), Dashboard(app.profile, app.stop_reader, app.events).board()
    return DashboardLink(url=await app.wallet.show_board(board), user_address=owner)
