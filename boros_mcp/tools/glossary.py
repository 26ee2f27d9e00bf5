"""The glossary as a tool, for clients that show a model no resources."""

from boros_mcp.protocol.ids import CROSS
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import Params
from boros_mcp.tools.guidance.glossary import LINKS, TERMS
from boros_mcp.tools.results.markets import Constants, Glossary
from boros_mcp.wiring import App


@tool("market", core=True, public=True)
async def boros_glossary(app: App, args: Params) -> Glossary:
    """What Boros's terms mean (YU, implied APR, health, margin), with links to its docs."""
    network = app.venue.network
    constants = Constants(
        cross_market_id=CROSS, router_address=network.router, chain_id=network.chain_id
    )
    return Glossary(glossary=TERMS, docs=LINKS, constants=constants)
