"""What every page that makes a key asks for: how long it lasts, and a password if it needs one."""

from boros_mcp.agent import enrolment
from boros_mcp.agent.key import AgentKey
from boros_mcp.agent.key_errors import PasswordRequired
from boros_mcp.agent.profile import Profile
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import WAD
from boros_mcp.risk.limits import Limits
from boros_mcp.wallet.actions import limits_form
from boros_mcp.wallet.screen import Field, Fieldset
from boros_mcp.wallet.task import Form

DEFAULT_DAYS, MOST_DAYS = 30, 365
_SHORTEST_PASSWORD = 8


def read_days(form: Form, shown: Field) -> int:
    typed = limits_form.number({shown.name: shown.value, **form}, shown.name, shown.label)
    days, part = divmod(typed, WAD)
    if part or not 1 <= days <= MOST_DAYS:
        raise limits_form.invalid(shown.label, f"a whole number from 1 to {MOST_DAYS}")
    return days


class NewKey:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._needs_password: bool | None = None
        self._agent_before = self._agent()

    def require_no_other(self) -> None:
        if self._agent() not in (None, self._agent_before):
            changed = "Another agent has been set up since this link was made."
            raise BorosError("AGENT_CHANGED", changed, hint="Decline this one.")

    async def fieldsets(self) -> list[Fieldset]:
        fields = [
            Field("password", "Password", kind="new-password"),
            Field("passwordAgain", "Password again", kind="new-password"),
        ]
        note = (
            f"Choose a password of {_SHORTEST_PASSWORD} characters or more, as this computer has "
            "no keychain. It unlocks the key after each restart. Never give it to your assistant."
        )
        return [Fieldset("Protect the key", fields, note)] if await self._wants_password() else []

    async def password(self, form: Form) -> str | None:
        password = form.get("password") or None
        if password or await self._wants_password():
            if len(password or "") < _SHORTEST_PASSWORD:
                raise limits_form.invalid("Password", f"at least {_SHORTEST_PASSWORD} characters")
            if password != form.get("passwordAgain"):
                raise limits_form.invalid("Password again", "the same password")
        return password

    async def stage(
        self,
        key: AgentKey,
        limits: Limits,
        password: str | None,
        signature: str | None,
        serial: int,
    ) -> enrolment.Terms:
        try:
            return await enrolment.stage(self._profile, key, limits, password, signature, serial)
        except PasswordRequired:
            self._needs_password = True  # The keychain is there, but would not take the secret.
            raise
        except OSError as error:
            raise BorosError(
                "STORAGE_FAILED",
                f"The key could not be saved ({error.strerror}), so it is not put up for approval.",
                hint="Make room on the disk, then try again.",
            ) from None

    def _agent(self) -> str | None:
        current = self._profile.keystore.identity()
        return current.agent if current else None

    async def _wants_password(self) -> bool:
        if self._needs_password is None:
            self._needs_password = await self._profile.keystore.needs_password()
        return self._needs_password
