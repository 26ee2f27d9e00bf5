"""Holds the local API's index back."""

from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.index import Index, indexed


async def freeze_index(ctx: Context) -> None:
    """The API trails the chain from now on, as Boros's does for some seconds after a trade."""
    (await indexed(ctx)).frozen = True


def thaw_index(ctx: Context) -> None:
    ctx.cache(Index).frozen = False
