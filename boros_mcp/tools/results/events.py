"""The log of events."""

from boros_mcp.tools.framework.event_row import AccountEvent
from boros_mcp.tools.framework.results import Result


class AccountEvents(Result):
    items: tuple[AccountEvent, ...]
    resume_token: str | None = None
