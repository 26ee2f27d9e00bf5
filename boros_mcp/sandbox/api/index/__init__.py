"""Boros's indexer: history rebuilt from events that the real contracts emit.

index = await indexed(ctx)
index.markets[1].trades, .fundings, .liquidations     (records.py; all oldest first)
index.account(pack_account(root)).orders, .positions, .transfers
"""

from boros_mcp.sandbox.api.index.follower import file_past_logs, indexed
from boros_mcp.sandbox.api.index.indexer import Index
from boros_mcp.sandbox.api.index.past import PastLogs

__all__ = ["Index", "PastLogs", "file_past_logs", "indexed"]
