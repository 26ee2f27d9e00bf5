"""The page on which the owner unlocks a key that has a password."""

from contextlib import suppress

from boros_mcp.agent import enrolment
from boros_mcp.agent.profile import Profile
from boros_mcp.protocol.errors import BorosError
from boros_mcp.wallet.actions import limits_form
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.screen import Field, Fieldset, Screen
from boros_mcp.wallet.task import Ending, Form, Task

_FORGOTTEN = "Forgotten it? Ask your assistant for a new agent. Your funds do not depend on it."
EACH_COMMAND = (
    "The key's password is needed by each command that trades: type it at the terminal's prompt, "
    "or set BOROS_KEY_PASSWORD. An assistant's server gives a link of its own to unlock it."
)


class Unlock(Task):
    tool, title, button = "unlock", "Unlock the agent", "Unlock"
    needs_wallet = False

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile.venue.chain, profile.keystore.owner())
        self._profile = profile

    async def screen(self, account: str | None) -> Screen:
        then = "Your assistant can then trade, within your limits, until this server stops."
        if self._profile.is_for_one_command:
            then = "That finishes a set-up that was cut short."
        return Screen(
            f"Enter the password that you chose for the agent key. {then}",
            form=[Fieldset("", [Field("password", "Password", kind="password", note=_FORGOTTEN)])],
        )

    async def next(self, account: str, form: Form) -> Ending:
        if not (password := form.get("password")):
            raise limits_form.invalid("Password", "to be filled in")
        await unlock(self._profile, password)
        if self.move_stops:  # A renewal that was cut short could not sign them.
            with suppress(BorosError):
                await self.move_stops()
        if self._profile.is_for_one_command:
            return Ending("Agent set up", EACH_COMMAND, Facts(message=EACH_COMMAND))
        return Ending("Unlocked", "Your assistant can trade again.", Facts(locked=False))


async def unlock(profile: Profile, password: str) -> None:
    """A key whose set-up was cut short is newer than the working one, so it goes first."""
    if await enrolment.recover(profile):
        try:
            await enrolment.recover(profile, password)
        except BorosError:
            if profile.keystore.identity() is None:
                raise
    await profile.keystore.unlock(password)
