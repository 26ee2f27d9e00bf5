"""Trade on Boros, Pendle's funding-rate swap exchange: an MCP server, a CLI and this library."""

import importlib
from typing import TYPE_CHECKING

from boros_mcp.protocol.errors import BorosError
from boros_mcp.version import __version__

__all__ = ["ActionFailed", "Boros", "BorosError", "__version__"]

if TYPE_CHECKING:
    from boros_mcp.client import ActionFailed, Boros
else:

    def __getattr__(name: str) -> object:
        """The server and the CLI import this package too, and must not wait for the library."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("boros_mcp.client"), name)
