"""An event in words, the same for the assistant, the dashboard and a message."""

from boros_mcp.events.event import Asker, Event, Kind
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import about, rate_text

HEADINGS: dict[Kind, str] = {
    "fill": "Fill",
    "stop_fired": "Stop fired",
    "liquidation": "Liquidation",
    "deleverage": "Forced close",
    "maturity": "Maturity",
    "order": "Order",
    "stop": "Stop order",
    "transfer": "Transfer",
    "wallet": "Wallet",
    "refusal": "Refused",
    "unknown": "Unknown outcome",
    "undone": "Undone",
    "warning": "Warning",
    "alert": "Alert",
    "rule": "Rule",
}
ASKERS: dict[Asker, str] = {
    "caller": "Asked by the assistant",
    "engine": "Done by boros-mcp itself",
    "rule": "Asked by a rule",
    "wallet": "From the owner's wallet",
    "elsewhere": "Not asked through this profile",
    "nobody": "",
}


def sentence(event: Event) -> str:
    """A trade's `text` is only its lead, and the rest comes from its figures."""
    if not event.size:
        return event.text
    unit = event.collateral or "YU"
    parts = [event.text, _trade(event, event.size, unit)]
    if event.asked_size:
        parts.append(f"The order was for {about(event.asked_size, unit)}.")
    cost = "fee"
    figures = [] if event.fee is None else [f"fee {about(event.fee, unit)}"]
    if event.kind == "liquidation" and not event.fee:
        amount = "" if event.penalty is None else f" of {about(event.penalty, unit)}"
        cost, figures = "penalty", [f"that rate holds a penalty{amount}"]
    if event.realised_pnl is not None:
        sign = "+" if event.realised_pnl > 0 else ""
        figures.append(f"realised PnL {sign}{about(event.realised_pnl, unit)} after the {cost}")
    if text := ", ".join(figures):
        parts.append(f"{text[0].upper()}{text[1:]}.")
    return " ".join(filter(None, parts))


def _trade(event: Event, size: int, unit: str) -> str:
    side, amount, after = Side.of(size), about(abs(size), unit), event.position_after
    where = f"in {event.symbol}"
    where += "" if event.rate is None else f" at {rate_text(event.rate)}"
    if after is None:
        return f"Traded {amount} {side.word} {where}."
    before, now = after - size, about(abs(after), unit)
    if not before:
        return f"Opened a {side.word} of {amount} {where}."
    if before * size > 0:
        return f"Added {amount} to the {side.word} {where}, which makes {now}."
    if after * size < 0:
        return f"Closed {amount} of the {side.opposite.word} {where}, which leaves {now}."
    closed = f"Closed the {side.opposite.word} of {about(abs(before), unit)} {where}"
    return f"{closed}, and opened a {side.word} of {now}." if after else f"{closed}."
