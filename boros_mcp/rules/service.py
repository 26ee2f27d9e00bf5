"""Creating, listing, resuming and ending rules."""

from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from boros_mcp.agent.profile import Profile
from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.engine import AgentSteps, Engine, Resolve
from boros_mcp.execution.idempotency import WINDOW_SECONDS, fingerprint
from boros_mcp.execution.outcomes import Outcome, Previewed
from boros_mcp.execution.records import PREVIEW_SECONDS, new_id
from boros_mcp.execution.route import Ask
from boros_mcp.execution.signer import require_approved
from boros_mcp.execution.simulator import Simulator
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.notices import warn
from boros_mcp.portfolio.picture import Picture
from boros_mcp.portfolio.rule import STOP, Message, Rule
from boros_mcp.portfolio.rule_log import RuleLog
from boros_mcp.protocol.errors import AgentNotSetUp, BorosError, InvalidParams
from boros_mcp.protocol.units import DAY, time_text
from boros_mcp.risk.markets import refuse_outside
from boros_mcp.rules.acting import Actor, started
from boros_mcp.rules.duty import Duty
from boros_mcp.rules.kind import Kind
from boros_mcp.rules.runner import Runner
from boros_mcp.rules.view import View
from boros_mcp.rules.viewer import Viewer

PREVIEW_PREFIX = "rp_"
MOST_RULES = 500
LONGEST_SECONDS = 366 * DAY
_ENDED_LISTED = 200


class Wish(NamedTuple):
    """A rule as a tool asks for it."""

    terms: Kind[Any]
    seconds: int  # How long it lasts at most.
    note: str | None = None
    outlives_markets: bool = False  # Otherwise it ends when the first of its markets matures.


class Made(NamedTuple):
    rule: Rule
    is_duplicate: bool = False


class Rules:
    def __init__(
        self,
        profile: Profile,
        stops: StopReader,
        simulator: Simulator,
        engine: Engine[Any, Any, Any],
        keep_up: Callable[[Picture], Awaitable[None]],
    ) -> None:
        self._profile, self._engine, self.log = profile, engine, RuleLog(profile.journal)
        self.viewer, self._actor = Viewer(stops, simulator), Actor(self.log, engine)
        self.runner = Runner(profile, self.log, self.viewer, self._actor)
        self.duty = Duty(profile, self.log, self._actor, self.runner, keep_up)

    async def preview(self, wish: Wish, ask: Ask) -> Rule:
        rule, _ = await self._draft(wish, ask)
        return self._keep(rule.changed(preview_id=PREVIEW_PREFIX + rule.id.removeprefix("r_")))

    async def create(self, wish: Wish, ask: Ask) -> Made:
        return await self._start((await self._draft(wish, ask))[0], is_confirmed=False)

    async def confirm(self, preview_id: str) -> Made:
        rule = self.log.get(self._profile.owner(), "r_" + preview_id.removeprefix(PREVIEW_PREFIX))
        again = "Preview the rule again, then confirm the new id."
        if not rule or rule.preview_id != preview_id:
            raise BorosError(
                "PREVIEW_NOT_FOUND", "previewId: there is no such preview.", hint=again
            )
        if rule.status != "draft":
            return Made(rule, is_duplicate=True)
        now = (await self._profile.venue.chain.head()).time
        if now > rule.starts_at + PREVIEW_SECONDS or now >= rule.ends_at:
            raise BorosError("PREVIEW_EXPIRED", "The preview has expired.", hint=again)
        return await self._start(rule.changed(starts_at=now), is_confirmed=True)

    async def with_order(
        self, wish: Wish, steps: AgentSteps | Resolve, ask: Ask, *, preview: bool
    ) -> tuple[Previewed | Outcome, Rule | None]:
        """The rule starts if and when the order goes through, and takes it as its own."""
        rule, view = await self._draft(wish, ask)
        rule = self._keep(rule.changed(pending=self._actor.pending("opening", view)))
        ask = replace(ask, rule=rule.id)
        if preview:
            await self.duty.announce()
            return await self._engine.preview(steps, ask), rule
        outcome = await self._engine.execute(steps, ask)
        return outcome, await self.started_by(outcome)

    async def started_by(self, outcome: Outcome) -> Rule | None:
        """It takes its first steps here, so that they do not wait for a runner."""
        if not outcome.rule_id:
            return None
        await self._run_now([outcome.rule_id])
        await self.duty.announce()
        rule = self.log.get(self._profile.owner(), outcome.rule_id)
        return rule if rule and rule.status != "draft" else None

    def made_by(self, outcome: Outcome) -> Rule | None:
        """The rule that started with this order, as it stands."""
        action = outcome.rule_id and ActionLog(self.log.journal).action(outcome.action_id)
        if not action or action.request.by == "rule":
            return None
        return next((r for r in self.listed(with_ended=True) if r.id == outcome.rule_id), None)

    def listed(self, *, with_ended: bool) -> list[Rule]:
        """The newest first, and the closed ones last."""
        if not self._profile.settings.read_only:
            self._actor.adopt_drafts(self._profile.owner())
        closed = self.log.closed(self._profile.owner(), _ENDED_LISTED) if with_ended else []
        return [*reversed(self.log.open(self._profile.owner())), *closed]

    def get(self, rule_id: str) -> Rule:
        rule = self.log.get(self._profile.owner(), rule_id)
        if rule and rule.status != "draft":
            return rule
        message = "ruleIds: this profile has no such rule. Nothing was changed."
        raise BorosError("RULE_NOT_FOUND", message, hint="See get_rules.", ruleId=rule_id)

    async def cancel(self, ids: Collection[str] | None) -> list[Rule]:
        """Pulls their orders itself, whichever process is the runner. Without ids, all rules."""
        found = [rule for rule in self.listed(with_ended=False) if rule.kind != STOP]
        chosen = [rule.id for rule in found] if ids is None else [self.get(i).id for i in ids]
        with self.log.journal.transaction(durable=True):
            for rule in self.log.end(self._profile.owner(), "cancelled", ids):
                told = Message(text=f"{rule.title} was cancelled.", urgency="info")
                self._actor.tell(rule, self._now(rule), told, f"{rule.id}:cancelled")
        await self._run_now(chosen)
        return [*map(self.get, chosen)]

    async def resume(self, ids: Collection[str]) -> list[Rule]:
        """Each takes its next step here, so that a cause which remains shows at once."""
        with self.log.journal.transaction(durable=True):
            for rule in map(self.get, ids):
                if not rule.is_live:
                    problem = f"{rule.id} has ended ({rule.status})."
                    raise InvalidParams("ruleIds", problem, hint="Create a new rule.")
                self.log.save(rule.with_status("active"))
        await self.duty.announce()
        if self.duty.lease.willing():  # Otherwise nothing would pull the orders that it places.
            await self._run_now(ids)
        return [*map(self.get, ids)]

    def _now(self, rule: Rule) -> int:
        return max(self._profile.venue.chain.time, rule.starts_at)

    async def _run_now(self, ids: Collection[str]) -> None:
        try:
            if ids:
                await self.runner.run(ids)
        except BorosError as error:
            warn(f"The rule's next step has to wait for a runner. {error.message}")

    async def _draft(self, wish: Wish, ask: Ask) -> tuple[Rule, View]:
        owner, terms = self._profile.owner(), wish.terms
        state: Any = terms.State()
        wants = terms.wants(state)
        view = await self.viewer.read(owner, wants)
        maturity = min((view.market(i).maturity for i in wants.all), default=None)
        if maturity is not None and maturity <= view.now:
            message = f"That market matured at {time_text(maturity)}."
            raise BorosError("MARKET_MATURED", message, hint="See get_markets for the live ones.")
        summary, cap = terms.summary(view), terms.cap(view)
        expiry = view.picture.agent_expiry
        ends_at = view.now + min(wish.seconds, LONGEST_SECONDS)
        ends_at = ends_at if wish.outlives_markets else min(ends_at, maturity or ends_at)
        self._actor.adopt_drafts(owner, view.now)
        rule = Rule(
            id=new_id("r"),
            kind=terms.name,
            owner=owner,
            agent=view.agent if expiry else None,
            block=view.block,
            terms=terms.model_dump(mode="json"),
            state=state.model_dump(mode="json"),
            starts_at=view.now,
            ends_at=ends_at,
            cap=cap,
            tokens={token_id: view.token(token_id) for token_id in (*cap.size, *cap.cash)},
            summary=summary,
            note=wish.note,
            fingerprint=fingerprint(owner, ask.tool, ask.terms),
        )
        if rule.signs:
            if expiry is None:
                raise AgentNotSetUp
            require_approved(expiry, view.now)
            refuse_outside(self._profile.policy.markets(), wants.all)
            if expiry < ends_at:
                warn(
                    f"The agent expires at {time_text(expiry)}, before the rule ends. Renew it "
                    "with setup_agent and a later expiryDays, or the rule is paused then."
                )
        return rule, view

    def _keep(self, draft: Rule) -> Rule:
        self._require_room(draft.owner)
        return self.log.save(draft) or draft

    def _require_room(self, owner: str) -> None:
        if len(self.log.open(owner)) >= MOST_RULES:
            message = f"A profile has at most {MOST_RULES} rules."
            raise BorosError("TOO_MANY_RULES", message, hint="End some with cancel_rules.")

    async def _start(self, draft: Rule, *, is_confirmed: bool) -> Made:
        """The same request within a minute is a retry. A second preview is meant."""
        with self.log.journal.transaction(durable=True):
            recent = [*self.log.open(draft.owner), *self.log.closed(draft.owner, 1)]
            for rule in () if is_confirmed else recent:
                is_same = rule.fingerprint == draft.fingerprint and rule.status != "cancelled"
                if is_same and draft.starts_at - rule.starts_at <= WINDOW_SECONDS:
                    return Made(rule, is_duplicate=True)
            self._require_room(draft.owner)
            active = draft.changed(status="active")
            saved = self._actor.save(active, draft.starts_at, [started(draft)])
        with suppress(OSError):
            await self.duty.announce()
        return Made(saved or self.get(draft.id), is_duplicate=not saved)
