"""What was done lately, by the agent and through the owner's wallet."""

from typing import Any

from boros_mcp.notices import warn
from boros_mcp.store.journal import JournalUnavailable
from boros_mcp.tools.results.actions import ActionSummary
from boros_mcp.wiring import App


def recent(app: App, limit: int) -> list[dict[str, Any]]:
    """Newest first."""
    rows = app.wallet.recent(limit)
    try:
        agents = app.engine.recent(limit) + app.stop_desk.recent(limit)
        rows = rows + [ActionSummary.of(row).to_json() for row in agents]
    except JournalUnavailable as error:
        warn(f"Only wallet actions are listed. {error.message}")
    return sorted(rows, key=lambda row: row["at"], reverse=True)[:limit]
