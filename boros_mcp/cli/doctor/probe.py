"""The one check that signs: a call that changes nothing, sent as every order is."""

from boros_mcp.cli.doctor.findings import Finding
from boros_mcp.protocol.errors import BorosError
from boros_mcp.wiring import App


async def relay_lands_a_call(app: App) -> Finding:
    if app.settings.read_only:
        raise BorosError("READ_ONLY", "The probe signs a call.", hint="Leave out --read-only.")
    outcome = await app.engine.probe()
    # Its hash would lead a reader of the report to the account. The journal has it.
    action = f"action {outcome.action_id}"
    if (error := outcome.error) is None:
        return Finding("ok", f"The chain shows that our signed call landed ({action}).")
    if outcome.status == "unknown":
        fix = "Probe again. If it keeps failing, do not trade."
        return Finding("failed", f"The chain does not show our signed call ({action}).", fix)
    return Finding("failed", f"{error.code}: {error.message} See {action}.", error.hint)
