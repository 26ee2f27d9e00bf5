"""Changing the limits: tighter at once, looser only on the owner's signature."""

from collections.abc import Mapping

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import amount_text
from boros_mcp.risk.limits import RULES, Limits
from boros_mcp.wallet import outcomes
from boros_mcp.wallet.actions import limits_form
from boros_mcp.wallet.screen import Row, Screen, Section
from boros_mcp.wallet.task import Data, Ending, Form, Signature, Task
from boros_mcp.wiring import App

_STEP = "Sign the limits (no gas)"


def _texts(figures: Mapping[str, int]) -> Data:
    return {RULES[name].wire_name: amount_text(figure) for name, figure in figures.items()}


class ChangeLimits(Task):
    tool, title, button = "change_limits", "Change your limits", "Sign the limits"

    def __init__(self, app: App, owner: str, current: Limits, asked: Mapping[str, int]) -> None:
        """With no figures, the owner fills them in on the page."""
        wanted, now = current.changed(asked), current.figures
        self._looser = {name: asked[name] for name in wanted.loosened_from(current)}
        self._tighter = {n: f for n, f in asked.items() if n not in self._looser and f != now[n]}
        facts = {"tightened": _texts(self._tighter), "loosened": _texts(self._looser)}
        super().__init__(app.venue.chain, owner, facts)
        self._policy = app.profile.policy
        self._is_open_ended = not asked
        self._shown: Limits | None = None
        self._asked: Limits | None = None

    async def preview(self) -> Data:
        return {"needsOwnerSignature": bool(self._looser or self._is_open_ended)}

    async def begin(self) -> Ending | None:
        if self._tighter:
            await self._policy.tighten(self._tighter)
        return None if self._looser or self._is_open_ended else Ending("Tightened")

    async def screen(self, account: str | None) -> Screen:
        assert self.owner
        current = await self._policy.offer(self.owner)
        limits = self._shown = current.changed(self._looser)
        if self._is_open_ended:
            lead = "Your assistant trades by itself within these limits. Only you can raise them."
            form = limits_form.fieldsets(limits)
            return Screen(lead, form=form)
        rows = {name: _row(name, current, limits) for name in RULES}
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
            return outcomes.broken(error)
        sections = [Section("In force now", [_row(name, limits, limits) for name in RULES])]
        data = {"limits": _texts(limits.figures)}
        return Ending("Limits changed", "They apply from the next action on.", data, sections)


def _row(name: str, before: Limits, after: Limits) -> Row:
    old, new = (
        limits_form.figure_text(RULES[name], each.figures[name]) for each in (before, after)
    )
    return Row(RULES[name].label, old, new if new != old else None)


async def limits_task(app: App, figures: Mapping[str, int]) -> ChangeLimits:
    owner = app.owner()
    mandate = await app.profile.policy.current(owner, await app.profile.keystore.key_if_open())
    return ChangeLimits(app, owner, mandate.limits, figures)
