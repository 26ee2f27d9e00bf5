"""The glossary as a tool, for clients that show a model no resources."""

from boros_mcp.protocol.ids import CROSS
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.params import Params
from boros_mcp.tools.guidance.glossary import LINKS, TERMS
from boros_mcp.wiring import App


@tool("market", core=True, public=True)
async def boros_glossary(app: App, args: Params) -> Data:
    """What Boros's terms mean (YU, implied APR, health, margin), with links to its docs."""
    network = app.venue.network
    return {
        "glossary": TERMS,
        "docs": LINKS,
        "constants": {
            "CROSS_MARKET_ID": CROSS,
            "ROUTER_ADDRESS": network.router,
            "CHAIN_ID": network.chain_id,
        },
    }
