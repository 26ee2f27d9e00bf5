"""The limits that an open page starts from, which may be changed elsewhere while it is open."""

from collections.abc import Awaitable, Callable

from boros_mcp.protocol.errors import BorosError
from boros_mcp.risk.limits import Limits
from boros_mcp.risk.policy import LimitPolicy
from boros_mcp.risk.worst_cost import CostTerms, read_cost_terms, worst_cost_sentence
from boros_mcp.venue.venue import Venue
from boros_mcp.wallet.actions import limits_form
from boros_mcp.wallet.task import Form, Task


def changed_meanwhile(what: str) -> BorosError:
    return BorosError(
        "LIMITS_CHANGED",
        f"{what} changed since this page showed them, so nothing was done.",
        hint="The page is up to date now. Read it again, and sign if you still agree.",
    )


class WorstCost:
    """The markets are read once for each account, so that the sentence follows typing at once."""

    def __init__(self, venue: Venue) -> None:
        self._venue = venue
        self._terms: dict[str | None, CostTerms | None] = {}

    async def sentence(self, account: str | None, limits: Limits, form: Form) -> str:
        try:
            edited = await limits_form.read(form, self._venue.directory)
        except BorosError as invalid:
            return f"The most that these limits can cost in a day is unknown. {invalid.message}"
        if not self._terms.get(account):
            self._terms[account] = await read_cost_terms(self._venue, account)
        return worst_cost_sentence(edited(limits), self._terms[account])


class Offer:
    def __init__(
        self, task: Task, policy: LimitPolicy, read: Callable[[], Awaitable[Limits]]
    ) -> None:
        self._task, self._policy, self._read = task, policy, read
        self._limits: Limits | None = None
        self._is_unseen = False
        self.serial = 0
        self.warnings: list[str] = []

    async def shown(self) -> Limits:
        """Kept while the limits in force stay, so that the prices signed are those shown."""
        while self._limits is None or self.serial != self._policy.next_serial():
            serial = self._policy.next_serial()
            old, new = self._limits, await self._read()
            self._limits, self.serial = new, serial
            self._task.is_outdated = self._is_outdated
            if old and old != new:
                news = [f"{row.label}: now {row.after}." for row in limits_form.changes(old, new)]
                self.warnings = ["The limits in force were changed elsewhere.", *news]
                self._is_unseen = True
                self._task.on_change()
        return self._limits

    async def to_sign(self) -> Limits:
        """The first click after a change only points it out: the page may not have been redrawn."""
        limits = await self.shown()
        if self._is_unseen:
            self._is_unseen = False
            raise changed_meanwhile("The limits have")
        return limits

    def _is_outdated(self) -> bool:
        return self._is_unseen or self.serial != self._policy.next_serial()
