"""Runs a preview, or asks the owner to approve one that is beyond the limits."""

from decimal import Decimal
from functools import partial

from boros_mcp.execution.approval import NeedsApproval
from boros_mcp.execution.outcomes import Outcome
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import WAD, usd_text
from boros_mcp.tools.results.actions import Quote, Trade
from boros_mcp.wallet import route
from boros_mcp.wallet.actions.signing import SignMessage
from boros_mcp.wallet.screen import Row, Screen, Section, about, health_text, rate_text
from boros_mcp.wallet.task import Data, Ending
from boros_mcp.wiring import App

_SHOWN = {
    "sizeUsd": "Size",
    "filledSize": "Filled at once",
    "restingSize": "Left on the book",
    "averageApr": "Average rate",
    "markApr": "Mark rate",
    "marginRequired": "Margin",
    "fee": "Fee",
    "healthAfter": "Health afterwards (liquidation below 1)",
    "liquidationApr": "Liquidation rate",
}


async def confirm(app: App, preview_id: str) -> Data | Outcome:
    if preview_id.startswith("wp_"):
        return await app.wallet.confirm(preview_id, partial(route.build, app))
    try:
        return await app.engine.confirm(preview_id)
    except NeedsApproval as needed:
        return await app.wallet.open(_approval(app, preview_id, needed))


def _approval(app: App, preview_id: str, needed: NeedsApproval) -> SignMessage:
    async def run(signature: bytes) -> Ending:
        trade = Trade.of_action(await app.engine.confirm(preview_id, signature))
        return _outcome(trade.to_json() | {"error": trade.error and trade.error.to_json()})

    screen = Screen(
        "Your assistant asks for something beyond your limits. Your signature allows exactly "
        "this, once, and it is sent at once. The limits stay as they are.",
        sections=[
            Section("The action", points=needed.lines),
            *_figures("Expected", Quote.of_expected(needed.expected).to_json()),
        ],
        warnings=[
            breach["message"] for breach in [each.to_json() for each in needed.verdict.breaches]
        ],
    )
    facts = {
        "previewId": preview_id,
        "breaches": [each.to_json() for each in needed.verdict.breaches],
    }
    title, owner = "Approve one action", needed.message.values["account"]
    task = SignMessage(
        app.venue.chain, owner, "confirm_action", title, screen, needed.message, run, facts
    )
    task.button = "Approve and send"
    return task


def _figures(title: str, trade: Data) -> list[Section]:
    def text(name: str) -> str:
        raw = int(Decimal(str(trade[name])) * WAD)
        if name.endswith("Apr"):
            return rate_text(raw)
        plain = {"sizeUsd": usd_text, "healthAfter": health_text}.get(name)
        return plain(raw) if plain else about(raw, trade.get("collateral", ""))

    known = [name for name in _SHOWN if trade.get(name) not in (None, "0")]
    return [Section(title, [Row(_SHOWN[name], text(name)) for name in known])] if known else []


def _outcome(traded: Data) -> Ending:
    data = {name: value for name, value in traded.items() if name not in ("status", "error")}
    trade_id = data["tradeActionId"] = data.pop("actionId")
    sections = _figures("", data)
    if not (failure := traded.get("error")):
        return Ending("Approved and done", "The chain confirms the action.", data, sections)
    unknown = traded["status"] == "unknown"
    hint = (
        f"Follow it with get_action on {trade_id}. Do not repeat it."
        if unknown
        else failure["hint"]
    )
    error = BorosError(failure["code"], failure["message"], hint=hint, **failure.get("details", {}))
    headline = "Sent, and not confirmed yet" if unknown else "It did not go through"
    return Ending(headline, error.message, data, sections, error, unknown)
