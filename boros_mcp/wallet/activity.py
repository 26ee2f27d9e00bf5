"""What was done lately, by the agent and through the owner's wallet."""

from typing import Any

from boros_mcp.notices import warn
from boros_mcp.store.journal import JournalUnavailable
from boros_mcp.tools.results.actions import ActionSummary
from boros_mcp.wiring import App


class NoWallet:
    log = property(lambda self: self)
    preview = confirmed_as = staticmethod(lambda _: None)
    recent = staticmethod(lambda _: [])

    async def prove(self, action_id: str, wait: float) -> None:
        return None


def recent(app: App, limit: int) -> list[dict[str, Any]]:
    """Newest first."""
    rows = app.wallet.recent(limit)
    try:
        agents = app.engine.recent(limit)
        rows = rows + [ActionSummary.of(row).to_json() for row in agents]
    except JournalUnavailable as error:
        warn(f"Only wallet actions are listed. {error.message}")
    return sorted(rows, key=lambda row: row["at"], reverse=True)[:limit]
