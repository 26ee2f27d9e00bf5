"""Changing the limits: tighter at once, looser only on the owner's signature."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Literal

from boros_mcp.agent.profile import Profile
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import Usd, usd_text
from boros_mcp.risk.limits import LIMITS, Limits
from boros_mcp.risk.markets import allows, is_within, markets_text
from boros_mcp.risk.policy import LimitsInForce
from boros_mcp.risk.stolen_key import Loss, loss_now
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.guard import Guarded
from boros_mcp.wallet import failures
from boros_mcp.wallet.actions import limits_form
from boros_mcp.wallet.actions.limits_offer import Offer, WorstCost
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.screen import Screen, Section
from boros_mcp.wallet.task import Ending, Form, Signature, Task, WalletStep

_STEP = "Sign the limits (no gas)"


class ChangeLimits(Task):
    tool, title, button = "change_limits", "Change your limits", "Sign the limits"

    def __init__(
        self, profile: Profile, owner: str, in_force: LimitsInForce, asked: LimitsStep
    ) -> None:
        """With nothing asked, the owner fills the limits in on the page."""
        current, figures = in_force.limits, asked.figures
        looser, now = current.changed(figures).loosened_from(current), current.figures
        self._looser = {name: figures[name] for name in looser}
        self._tighter = {n: f for n, f in figures.items() if n not in looser and f != now[n]}
        self._markets = None if asked.markets == "all" else asked.markets
        # A list that both adds and drops waits whole, so that declining it strands no position.
        self._widens = bool(asked.markets) and not is_within(self._markets, current.markets)
        self._narrows = bool(asked.markets) and not is_within(current.markets, self._markets)
        facts = Facts(tightened=self._tighter, loosened=self._looser)
        facts |= Facts(markets=asked.markets) if asked.markets else Facts()
        super().__init__(profile.venue.chain, owner, facts)
        self._policy, self._venue = profile.policy, profile.venue
        self._is_open_ended = not figures and not asked.markets
        self._needs_owner = bool(self._looser or self._widens or self._is_open_ended)
        self._starts_afresh = in_force.problem is not None
        read = self._policy.offer if self._is_open_ended else self._policy.offer_at_signed_prices
        self._offer = Offer(self, self._policy, partial(read, owner))
        self._worst_cost = WorstCost(profile.venue)
        self._asked: Limits | None = None
        self._in_force = current
        self._guard: Guarded | None = None
        self._loss: Loss | None = None
        self._guard_notes: list[str] = []
        for note in limits_form.reached_first(current.changed(figures), looser):
            warn(note)

    def note_guard(self, guard: Guarded) -> None:
        """This signature moves none of the chain's limits."""
        self._guard = guard
        raised = LIMITS if self._is_open_ended else self._looser
        if binding := list(_still_binding(guard, self._in_force.changed(self._looser), raised)):
            self._guard_notes.append(
                f"The guard on the chain still allows only {'; '.join(binding)}."
            )
            warn(f"{self._guard_notes[-1]} To raise that, call setup_agent with capUsd.")
        if self._widens and not is_within(self._markets, tuple(guard.markets)):
            listed = markets_text(tuple(guard.markets))
            self._guard_notes.append(f"The guard on the chain still allows only {listed}.")
            warn(f"{self._guard_notes[-1]} To add one, call setup_agent with marketIds.")

    async def preview(self) -> Facts:
        await self._warn_of_stranded()
        return Facts(needs_owner_signature=self._needs_owner)

    async def begin(self) -> Ending | None:
        markets = self._markets if self._narrows and not self._widens else None
        if self._tighter or markets:
            self._policy.tighten(self._tighter, markets)
        await self._warn_of_stranded()
        return None if self._needs_owner else Ending("Tightened")

    async def screen(self, account: str | None) -> Screen:
        current, directory = await self._offer.shown(), self._venue.directory
        worst = await self.consequence(account, {})
        if self._is_open_ended:
            lead = "Your assistant trades by itself within these limits. Only you can raise them."
            form = limits_form.fieldsets(current, directory)
            return Screen(lead, warnings=self._offer.warnings, form=form, consequence=worst)
        limits = self._wanted(current)
        rows = limits_form.rows(current, limits)
        changed, others = [row for row in rows if row.after], [r for r in rows if not r.after]
        names = limits_form.names(limits, directory) if self._widens else []
        points = [worst, *self._guard_notes, *names, *limits_form.notes(limits)]
        afresh = "Set afresh, as the old limits cannot be used"
        rest = afresh if self._starts_afresh else "Limits that stay as they are"
        sections = [
            Section("What changes", changed, points),
            Section(rest, others, [limits_form.prices(limits)], folded=not self._starts_afresh),
        ]
        caution = "Sign only if you wanted this. The new limits last until they are changed."
        return Screen(
            "Your assistant asks for looser limits. It can then do more without asking you.",
            sections=sections,
            warnings=[*self._offer.warnings, caution],
        )

    async def consequence(self, account: str | None, form: Form) -> str:
        if self._guard and not self._loss:
            self._loss = await if_available(loss_now(self._venue, self._guard))
        if self._loss:
            return (
                "Whatever you sign here, the guard lets your assistant lose at most "
                f"{usd_text(self._loss.in_a_day)} in a day, while rates stay between its rates to "
                "close."
            )
        return await self._worst_cost.sentence(
            self.owner, self._wanted(await self._offer.shown()), form
        )

    async def next(self, account: str, form: Form) -> Signature:
        edited = await limits_form.read(form if self._is_open_ended else {}, self._venue.directory)
        self._asked = edited(self._wanted(await self._offer.to_sign()))
        return Signature(_STEP, self._policy.grant_message(account, self._asked))

    async def signed(self, request: Signature, signature: bytes) -> Ending:
        assert self.owner and self._asked
        limits = self._asked
        await self._offer.to_sign()
        try:
            await self._policy.install_signed(
                self.owner, limits, signature, at_new_prices=self._is_open_ended
            )
        except BorosError as error:
            return failures.broken(error)
        sections = [Section("In force now", limits_form.rows(limits, limits))]
        facts = Facts(limits=limits.figures)
        return Ending("Limits changed", "They apply from the next action on.", facts, sections)

    def _wanted(self, current: Limits) -> Limits:
        limits = current.changed(self._looser)
        return limits.in_markets(self._markets) if self._widens else limits

    async def _warn_of_stranded(self) -> None:
        assert self.owner
        held = await if_available(self._venue.holdings.read(self.owner)) if self._narrows else None
        in_use = {p.market_id for _, p in (held.entered() if held else ()) if p.size or p.orders}
        if outside := sorted(i for i in in_use if not allows(self._markets, i)):
            warn(
                f"The account has a position or orders in {markets_text(outside)}, outside this "
                "list. To close or cancel there, the owner must widen it or use emergency_exit."
            )


class LimitsStep(WalletStep, frozen=True):
    kind: Literal["change_limits"] = "change_limits"
    figures: Mapping[str, int]
    markets: tuple[int, ...] | Literal["all"] | None = None  # None leaves them as they are.

    async def task(self, profile: Profile, stops: StopReader) -> Task:
        owner = profile.owner()
        in_force = await profile.policy.current(owner, await profile.keystore.key_if_open())
        task = ChangeLimits(profile, owner, in_force, self)
        if guard := await if_available(profile.read_guard()):
            task.note_guard(guard)
        return task


def _still_binding(guard: Guarded, limits: Limits, raised: Collection[str]) -> Iterator[str]:
    """A limit on margin is in no fixed ratio to a size, so a guard may bind before any."""
    figures = limits.figures
    for market_id, market in guard.markets.items():
        limit = guard.status.markets[market_id].limit
        cap, daily = (limits.dollars(market.token_id, s) for s in (limit.cap, limit.daily_size))
        most = {"order_notional": min(cap, daily), "daily_notional": daily, "max_exposure": cap}
        most |= {"order_margin": Usd(0), "daily_margin": Usd(0)}
        if any(figures[name] > most[name] for name in raised if name in most):
            yield (
                f"a position of {usd_text(cap)} and orders of {usd_text(daily)} a day in "
                f"market {market_id}"
            )
