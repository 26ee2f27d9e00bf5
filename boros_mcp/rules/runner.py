"""One pass: read the view, let every rule decide, and take the most pressing step."""

import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, cast

from boros_mcp.agent.enrolment import expiries
from boros_mcp.agent.profile import Profile
from boros_mcp.notices import Asked, collecting
from boros_mcp.portfolio.rule import Message, Rule
from boros_mcp.portfolio.rule_log import RuleLog
from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError
from boros_mcp.rules import fills
from boros_mcp.rules.acting import LONGEST_WAY_OUT_PAUSE_SECONDS, Actor, problem_of
from boros_mcp.rules.kind import Decision, Do, Kind, Why, cancelling
from boros_mcp.rules.kinds import parsed
from boros_mcp.rules.view import View, Wants
from boros_mcp.rules.viewer import Viewer
from boros_mcp.store.lock import TradingLock
from boros_mcp.venue.lanes import Lane, in_lane

BLIND_AFTER_SECONDS = 20.0
_MOST_PASSES = 1000
_OUTCOME_SECONDS = 10
_CALM_SECONDS = 600  # A rule that has wanted no step for so long is no longer failing.


class _Parsed(NamedTuple):
    revision: int
    terms: Kind[Any]
    state: Any
    wants: Wants


class Runner:
    """Any process may make a pass, one at a time. Only the lease's holder makes them unasked."""

    def __init__(self, profile: Profile, log: RuleLog, viewer: Viewer, actor: Actor) -> None:
        self._profile, self._log, self._viewer, self._actor = profile, log, viewer, actor
        self._lock = TradingLock(profile.settings.profile_dir / "rules.lock")
        self._parsed: dict[str, _Parsed] = {}
        self._unseen_since: Moment | None = None
        self._uncounted_since: dict[str, Moment] = {}  # Of rules whose fills cannot be read.
        self._moved_at = 0.0
        self.view: View | None = None
        """The latest."""
        self.watched: dict[int, bool] = {}
        """The markets of the last pass, and whether a rule may trade there."""

    async def run(self, only: Collection[str] | None = None, *, stopping: bool = False) -> None:
        """Makes passes until no rule has anything more to do at present."""
        for _ in range(_MOST_PASSES):
            if not await self.make_pass(only, stopping=stopping):
                return

    async def make_pass(
        self, only: Collection[str] | None = None, *, stopping: bool = False
    ) -> bool:
        """Whether another should follow at once. After a step, the view is out of date."""
        if not (owner := self._profile.keystore.owner()):
            return False
        async with self._turn(urgent=stopping or only is not None):
            self._actor.adopt_drafts(owner, self.view.now if self.view else 0)
            rules = self._open(owner, only)
            view, is_new = await self._look(owner, rules)
            why: Why | None = "stopping" if stopping else "blind" if self._is_blind else None
            if not (is_new or why or only):
                return False
            steps, waiting, has_more = [], [], False
            for rule in rules:
                current = await self._brought_up(rule, view) if is_new else rule
                if not current or current.is_closed:
                    continue
                if current.pending:
                    waiting.append(current)
                    continue
                if since := self._uncounted_since.get(rule.id):
                    decision = self._pull_uncounted(current, view, why, since)
                else:
                    decision = self._decide(current, view, why, is_new)
                if not decision:
                    continue
                if not (do := decision.do):
                    has_more |= await self._note(current, decision, view)
                elif self._may_act(current, do, view):
                    steps.append((current, decision))
            if "trading" not in self._profile.settings.modules:
                return has_more
            if steps:
                await self._actor.apply(*min(steps, key=_turn_of), view, self._now(view))
            wait = _OUTCOME_SECONDS if stopping or only else 0
            for rule in waiting:
                has_more |= await self._actor.conclude(rule, self._now(view), wait)
            return has_more or bool(steps)

    @asynccontextmanager
    async def _turn(self, *, urgent: bool) -> AsyncIterator[None]:
        await self._lock.take(urgent=urgent)
        try:
            with collecting(Asked("rules", {})), in_lane(Lane.ORDINARY):
                yield
        finally:
            self._lock.release()

    def _open(self, owner: str, only: Collection[str] | None) -> list[Rule]:
        rules = self._log.open(owner)
        self._parsed = {r.id: found for r in rules if (found := self._parse(r))}
        self._uncounted_since = {
            i: x for i, x in self._uncounted_since.items() if i in self._parsed
        }
        return [rule for rule in rules if only is None or rule.id in only]

    def _parse(self, rule: Rule) -> _Parsed | None:
        if (known := self._parsed.get(rule.id)) and known.revision == rule.revision:
            return known
        with suppress(LookupError, ValueError):
            terms, state = parsed(rule)
            return _Parsed(rule.revision, terms, state, terms.wants(state))
        return None

    async def _look(self, owner: str, rules: list[Rule]) -> tuple[View, bool]:
        """The latest view, and whether it is new. An old one is good only for pulling orders."""
        wants = [(r, known.wants) for r in rules if (known := self._parsed.get(r.id))]
        traded = Wants.union(each for rule, each in wants if rule.signs).all
        wanted = Wants.union(each for _, each in wants)
        self.watched = {market_id: market_id in traded for market_id in wanted.all}
        old, trouble = self.view if self.view and self.view.owner == owner else None, None
        try:
            view = self.view = await self._viewer.read(owner, wanted, rules, traded)
        except BorosError as error:
            if not old:
                self._note_trouble(owner, error.message, rules, int(time.time()))
                raise
            view, trouble = old, error.message
        if not old or old.now != view.now:
            self._moved_at = time.monotonic()
        if not trouble and (head := view.picture.head).is_stale:
            trouble = f"{head.clocks}."
        if not trouble:
            self._unseen_since = None
            return view, True
        self._note_trouble(owner, trouble, rules, view.now)
        return view, view is not old

    def _note_trouble(self, owner: str, trouble: str, rules: list[Rule], now: int) -> None:
        """The owner is told once for each spell, also of one that began before this process."""
        self._unseen_since = self._unseen_since or Moment.now()
        if self._is_blind and (rules or self._profile.settings.notify):
            told = Message(
                text=f"The runner cannot see the market. {trouble} Until it can, fills and low "
                "health go unreported, and rules add no risk and try to pull their resting "
                "orders. Stop orders at Boros still work.",
                next_step="Check this computer's clock and ARBITRUM_RPC with `boros-mcp doctor`.",
            )
            self._actor.warn(owner, now, "runner_blind", self._unseen_since.wall, told)

    def _may_act(self, rule: Rule, do: Do, view: View) -> bool:
        due = rule.not_before
        if do.way_out and rule.last:  # The long wait after a routine step's failure is not its own.
            due = min(due, rule.last.at + LONGEST_WAY_OUT_PAUSE_SECONDS)
        return self._now(view) >= due and (do.way_out or not self._unseen_since)

    def _now(self, view: View) -> int:
        """While the chain's clock stands still, waits after a failure run on this computer's."""
        return view.now + int(time.monotonic() - self._moved_at if self._unseen_since else 0)

    @property
    def _is_blind(self) -> bool:
        return bool(self._unseen_since and self._unseen_since.age >= BLIND_AFTER_SECONDS)

    async def _brought_up(self, rule: Rule, view: View) -> Rule | None:
        """With its fills, its agent and its end as of the view. None while it has to wait."""
        if view.block < rule.block or not (new := await self._with_agent(rule, view)):
            return None
        tell = []
        try:
            new = await fills.with_view(new, view, self._profile.venue.chain)
            self._uncounted_since.pop(rule.id, None)
        except BorosError as error:
            since = self._uncounted_since.setdefault(rule.id, Moment.now())
            if since.age >= BLIND_AFTER_SECONDS:
                told = Message(
                    text=f"{rule.title} cannot read what a cancelled order had filled. "
                    f"{error.message} Until it can, it only pulls its orders and protects no fill.",
                    urgency="urgent",
                    next_step="See get_positions. Set ARBITRUM_RPC to a node that serves logs.",
                )
                self._actor.tell(rule, view.now, told, f"{rule.id}:uncounted:{since.wall}")
            if new.status != "revoked":
                return rule
        if new.status == "revoked":
            left = " Their resting orders stay, unless the emergency exit cancelled them."
            told = Message(text=f"The revocation has ended all rules.{left}", urgency="urgent")
            self._actor.tell(new, view.now, told, f"rules:revoked:{rule.agent}")
            new = new.changed(is_closed=True)
        elif new.is_live and view.now >= new.ends_at:
            new = new.with_status("expired")
            text = f"{new.title} has reached its end. {new.summary} {new.progress}".strip()
            tell.append(Message(text=text, note=new.note))
        return rule if new is rule else self._actor.save(new, view.now, tell)

    async def _with_agent(self, rule: Rule, view: View) -> Rule | None:
        """A renewal can revoke the old agent too. Its set-up has ended the rules if that was
        revoked before."""
        if not rule.agent or rule.status == "revoked":
            return rule
        current = view.agent
        if current and view.expiries[current]:
            return rule if current == rule.agent else rule.changed(agent=current, block=view.block)
        if current != rule.agent and view.expiries[rule.agent]:
            # The node has yet to show the new agent, or the key's file is gone.
            return None if current else rule
        keystore = self._profile.keystore
        keys = [k for k in (*keystore.staged(), keystore.identity()) if k and k.owner == rule.owner]
        if any(await expiries(self._profile.venue.chain, keys)):
            return None
        if not rule.is_live:
            return rule.changed(is_closed=True)
        return rule.changed(status="revoked", problem=None)

    def _decide(self, rule: Rule, view: View, why: Why | None, is_new: bool) -> Decision[Any]:
        known = self._parsed.get(rule.id)
        why = why if rule.status == "active" else cast(Why, rule.status)
        try:
            if not known:
                raise LookupError
            if not why:
                return known.terms.decide(known.state, rule, view) if is_new else Decision()
            pulling = known.terms.withdraw(known.state, rule, view, why)
            if pulling.do or why != "blind" or not is_new:
                return pulling
            # The data are stale, or this computer's clock is wrong. A way out is still taken.
            return known.terms.decide(known.state, rule, view)
        except Exception as fault:
            problem = problem_of(rule, fault)
        return Decision(cancelling(rule.orders, way_out=True)) if why else Decision(pause=problem)

    def _pull_uncounted(
        self, rule: Rule, view: View, why: Why | None, since: Moment
    ) -> Decision[Any] | None:
        """It is as good as blind. None while the fault may be a passing one."""
        has_lasted = since.age >= BLIND_AFTER_SECONDS
        if not (has_lasted or why or rule.status != "active"):
            return None
        do = self._decide(fills.still_resting(rule, view), view, why or "blind", is_new=False).do
        return Decision(do) if do or has_lasted else None

    async def _note(self, rule: Rule, decision: Decision[Any], view: View) -> bool:
        """For a decision without a step. Gives whether the rule has changed."""
        known = self._parsed.get(rule.id)
        is_new_state = known and decision.state not in (None, known.state)
        ends = decision.finished is not None and rule.is_live
        if is_new_state or decision.tell or ends or (decision.pause and rule.status == "active"):
            await self._actor.apply(rule, decision, view, view.now)
            return bool(ends or decision.pause or is_new_state)
        if not rule.is_live:
            self._actor.save(rule.changed(is_closed=True), view.now)
        elif rule.failures and rule.last and view.now > rule.last.at + _CALM_SECONDS:
            self._actor.save(rule.changed(failures=0, not_before=0), view.now)
        return False


def _turn_of(candidate: tuple[Rule, Decision[Any]]) -> tuple[bool, int, int]:
    """Ways out first, and then whichever has waited longest."""
    rule, decision = candidate
    return not (decision.do and decision.do.way_out), rule.last.at if rule.last else 0, rule.actions
