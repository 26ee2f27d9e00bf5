"""Running a preview, and following an action."""

from pydantic import Field

from boros_mcp.execution.outcomes import Outcome
from boros_mcp.protocol.errors import BorosError
from boros_mcp.tools.framework.catalog import Effect
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.params import Params
from boros_mcp.tools.results.actions import AgentAction
from boros_mcp.tools.writes import offering_unlock
from boros_mcp.wallet.activity import recent
from boros_mcp.wallet.trade_approval import confirm
from boros_mcp.wiring import App

MAX_WAIT_SECONDS = 45
_RECENT = 20


class ConfirmAction(Params):
    preview_id: str


@tool("trading", Effect.TRADES, core=True, example={"previewId": "PREVIEW_ID"})
async def confirm_action(app: App, args: ConfirmAction) -> Data | AgentAction:
    """Run a preview, once, within 10 minutes, at no worse than its bounds.

    Beyond the owner's limits it returns a link on which the owner approves that one action.
    """
    preview_id = args.preview_id.lower()
    async with offering_unlock(app):
        done = await confirm(app, preview_id)
        return AgentAction.of_action(done) if isinstance(done, Outcome) else done


class GetAction(Params):
    action_id: str | None = Field(None, description="Default: list the recent actions")
    wait_seconds: float = Field(0, ge=0, description="Wait for a result, at most 45")


@tool("account", core=True, example={"actionId": "ACTION_ID"})
async def get_action(app: App, args: GetAction) -> Data | AgentAction:
    """The state of an action, with what was asked, previewed, judged, signed and proved.

    Use it to wait for a wallet link, and to settle an "unknown" outcome.
    """
    if args.action_id is None:
        rows = recent(app, _RECENT + 1)
        return {"items": rows[:_RECENT], "hasMore": len(rows) > _RECENT}
    action_id, wait = args.action_id.lower(), min(args.wait_seconds, MAX_WAIT_SECONDS)
    source = app.wallet if action_id.startswith("w_") else app.engine
    if found := await source.action(action_id, wait):
        return AgentAction.of_action(found) if isinstance(found, Outcome) else found
    raise BorosError(
        "ACTION_NOT_FOUND",
        "actionId: this profile has no such action.",
        hint="Call get_action without an id to list the recent ones.",
    )
