"""Changing the limits: tighter at once, looser only on the owner's signature."""

from collections.abc import Mapping
from typing import Literal

from boros_mcp.agent.profile import Profile
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.protocol.errors import BorosError
from boros_mcp.risk.limits import LIMITS, Limits
from boros_mcp.wallet import failures
from boros_mcp.wallet.actions import limits_form
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.screen import Row, Screen, Section
from boros_mcp.wallet.task import Ending, Form, Signature, Task, WalletStep

_STEP = "Sign the limits (no gas)"


class ChangeLimits(Task):
    tool, title, button = "change_limits", "Change your limits", "Sign the limits"

    def __init__(
        self, profile: Profile, owner: str, current: Limits, asked: Mapping[str, int]
    ) -> None:
        """With no figures, the owner fills them in on the page."""
        wanted, now = current.changed(asked), current.figures
        self._looser = {name: asked[name] for name in wanted.loosened_from(current)}
        self._tighter = {n: f for n, f in asked.items() if n not in self._looser and f != now[n]}
        facts = Facts(tightened=self._tighter, loosened=self._looser)
        super().__init__(profile.venue.chain, owner, facts)
        self._policy = profile.policy
        self._is_open_ended = not asked
        self._shown: Limits | None = None
        self._asked: Limits | None = None

    async def preview(self) -> Facts:
        return Facts(needs_owner_signature=bool(self._looser or self._is_open_ended))

    async def begin(self) -> Ending | None:
        if self._tighter:
            self._policy.tighten(self._tighter)
        return None if self._looser or self._is_open_ended else Ending("Tightened")

    async def screen(self, account: str | None) -> Screen:
        assert self.owner
        current = await self._policy.offer(self.owner)
        limits = self._shown = current.changed(self._looser)
        if self._is_open_ended:
            lead = "Your assistant trades by itself within these limits. Only you can raise them."
            return Screen(lead, form=limits_form.fieldsets(limits))
        rows = {name: _row(name, current, limits) for name in LIMITS}
        sections = [
            Section("Loosened", [rows.pop(name) for name in self._looser]),
            Section("Unchanged", list(rows.values()), [limits_form.prices(limits)], folded=True),
        ]
        return Screen(
            "Your assistant asks for looser limits. It can then do more without asking you.",
            sections=sections,
            warnings=["Sign only if you wanted this. The new limits last until they are changed."],
        )

    async def next(self, account: str, form: Form) -> Signature:
        if self._shown is None:
            await self.screen(account)
        assert self._shown
        self._asked = limits_form.read(self._shown, form if self._is_open_ended else {})
        return Signature(_STEP, self._policy.grant_message(account, self._asked))

    async def signed(self, request: Signature, signature: bytes) -> Ending:
        assert self.owner and self._asked
        limits = self._asked
        try:
            await self._policy.install_signed(self.owner, limits, signature)
        except BorosError as error:
            return failures.broken(error)
        sections = [Section("In force now", [_row(name, limits, limits) for name in LIMITS])]
        facts = Facts(limits=limits.figures)
        return Ending("Limits changed", "They apply from the next action on.", facts, sections)


def _row(name: str, before: Limits, after: Limits) -> Row:
    old, new = (
        limits_form.figure_text(LIMITS[name], each.figures[name]) for each in (before, after)
    )
    return Row(LIMITS[name].label, old, new if new != old else None)


class LimitsStep(WalletStep, frozen=True):
    kind: Literal["change_limits"] = "change_limits"
    figures: Mapping[str, int]

    async def task(self, profile: Profile, stops: StopReader) -> Task:
        owner = profile.owner()
        current = await profile.policy.current(owner, await profile.keystore.key_if_open())
        return ChangeLimits(profile, owner, current.limits, self.figures)
