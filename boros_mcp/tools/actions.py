"""Running a preview, and following an action."""

from pydantic import Field

from boros_mcp.execution.approval import NeedsApproval
from boros_mcp.execution.outcomes import Outcome
from boros_mcp.protocol.errors import BorosError
from boros_mcp.rules.service import PREVIEW_PREFIX
from boros_mcp.tools.framework.catalog import Effect
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import Params
from boros_mcp.tools.results.wallet import Action, RecentActions
from boros_mcp.tools.rules import made_rule, new_rule, rule_of
from boros_mcp.tools.writes import offering_unlock
from boros_mcp.wallet.actions.trade_approval import ApproveTrade
from boros_mcp.wallet.outcomes import WalletOutcome
from boros_mcp.wiring import App

MAX_WAIT_SECONDS = 45
_RECENT = 20


class ConfirmAction(Params):
    preview_id: str


@tool("trading", Effect.TRADES, core=True, example={"previewId": "PREVIEW_ID"})
async def confirm_action(app: App, args: ConfirmAction) -> Action:
    """Run a preview, once, within 10 minutes, at no worse than its bounds.

    Beyond the owner's limits it returns a link on which the owner approves that one action.
    """
    if (preview_id := args.preview_id.lower()).startswith(PREVIEW_PREFIX):
        return Action.of(made_rule(app, await app.rules.confirm(preview_id)))
    async with offering_unlock(app):
        try:
            done = await app.engine.confirm(preview_id)
            if isinstance(done, Outcome) and done.rule_id:
                return Action.of_action(done, rule=await rule_of(app, done))
            return Action.of_any(done)
        except NeedsApproval as needed:
            approval = ApproveTrade(app.venue.chain, app.engine, needed)
            return Action.of_any(await app.wallet.open(approval))


class GetAction(Params):
    action_id: str | None = Field(None, description="Default: list the recent actions")
    wait_seconds: float = Field(0, ge=0, description="Wait for a result, at most 45")


@tool("account", core=True, example={"actionId": "ACTION_ID"})
async def get_action(app: App, args: GetAction) -> Action | RecentActions:
    """The state of an action, with what was asked, previewed, judged, signed and proved.

    Use it to wait for a wallet link, and to settle an "unknown" outcome.
    """
    if args.action_id is None:
        rows = app.engine.recent(_RECENT + 1)
        return RecentActions.of(items=rows[:_RECENT], has_more=len(rows) > _RECENT)
    wait = min(args.wait_seconds, MAX_WAIT_SECONDS)
    if found := await app.engine.action(args.action_id.lower(), wait):
        trade_id = found.facts.trade_action_id if isinstance(found, WalletOutcome) else None
        trade = await app.engine.action(trade_id, 0) if trade_id else None
        shown, done = Action.of_any(found, trade), trade or found
        if isinstance(done, Outcome) and (rule := app.rules.made_by(done)):
            return shown.model_copy(update={"rule": new_rule(app, rule)})
        return shown
    raise BorosError(
        "ACTION_NOT_FOUND",
        "actionId: this profile has no such action.",
        hint="Call get_action without an id to list the recent ones.",
    )
