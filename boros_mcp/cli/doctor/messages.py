"""Checks BOROS_NOTIFY, naming its addresses only by their positions."""

import asyncio

from boros_mcp.cli.doctor.findings import Finding
from boros_mcp.events.messages import Message
from boros_mcp.events.notifier import channels_of, sender_name
from boros_mcp.wiring import App

_TEST = "This is a test. Fills, fired stops and warnings will arrive here while boros-mcp runs."


async def addresses(app: App) -> Finding:
    return await _check(app, sends=False)


async def take_a_test(app: App) -> Finding:
    return await _check(app, sends=True)


async def _check(app: App, *, sends: bool) -> Finding:
    if not app.settings.notify:
        return Finding(
            "failed" if sends else "ok",
            "BOROS_NOTIFY is not set, so the owner gets no message of a fill or a warning.",
            "Set it to one or more Apprise URLs." * sends,
        )
    channels = await channels_of(app.settings)
    if unknown := [str(each.position) for each in channels if not each.service]:
        detail = f"Apprise does not know address {', '.join(unknown)} of BOROS_NOTIFY."
        return Finding("failed", detail, "Write it as Apprise's page for that service shows.")
    if not sends:
        return Finding("ok", "Apprise knows each address. `doctor --notify` sends a test message.")
    test = Message(f"{sender_name(app.settings)}: Test", _TEST)
    sent = await asyncio.gather(*(asyncio.to_thread(each.send, test) for each in channels))
    if failed := [str(each.position) for each, ok in zip(channels, sent, strict=True) if not ok]:
        detail = f"Address {', '.join(failed)} of BOROS_NOTIFY did not take the test message."
        return Finding("failed", detail, "Check its host and its token.")
    return Finding("ok", "A test message was sent to each address.")
