"""Takes a rule's decisions to the journal and the engine, so that each counts exactly once.

A step is committed as `pending` before the engine is asked, and the engine journals an action
before it sends anything. So after a crash there is either an action, whose outcome is folded in,
or nothing was signed, and the rule decides afresh. The caller holds the rules' lock.
"""

import logging
import traceback
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from boros_mcp.events.event import Event, Urgency
from boros_mcp.events.log import EventLog
from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.engine import Engine
from boros_mcp.execution.records import PREVIEW_SECONDS, Action
from boros_mcp.execution.reports import outcome_of
from boros_mcp.execution.route import Ask
from boros_mcp.portfolio.rule import Attempt, Change, Message, Pending, Rule
from boros_mcp.portfolio.rule_log import RuleLog
from boros_mcp.protocol.errors import BorosError, Problem
from boros_mcp.rules import fills
from boros_mcp.rules.caps import capped
from boros_mcp.rules.kind import ANY_REFUSAL, Decision, may_pass
from boros_mcp.rules.kinds import parsed
from boros_mcp.rules.view import View
from boros_mcp.venue.lanes import Claim, claiming, current_claim, way_out

# An opening order's preview can wait for the owner's link, and then for its outcome.
_DRAFT_SECONDS = 6 * PREVIEW_SECONDS
_LONGEST_PAUSE_SECONDS = 300
LONGEST_WAY_OUT_PAUSE_SECONDS = 30
_FAILURES_BEFORE_TELLING = 6
_BEYOND_LIMITS = "See get_limits. Wait for a daily budget, or have the owner use change_limits."

logger = logging.getLogger(__name__)


class Actor:
    def __init__(self, log: RuleLog, engine: Engine[Any, Any, Any]) -> None:
        self._log, self._engine = log, engine
        self._actions, self._events = ActionLog(log.journal), EventLog(log.journal)
        # By draft, the number up to which no action is its own. Searching them is slow.
        self._searched: dict[str, int] = {}

    def save(self, rule: Rule, now: int, tell: Iterable[Message] = ()) -> Rule | None:
        """With its messages, or not at all. None if the rule was changed meanwhile."""
        with suppress(LookupError, ValueError):  # The runner pauses one that cannot be read.
            terms, state = parsed(rule)
            rule = rule.changed(progress=terms.progress(state, rule))
        with self._log.journal.transaction():
            saved = self._log.save(rule)
            for index, message in enumerate(tell if saved else ()):
                self.tell(rule, now, message, f"{rule.id}:{rule.revision}:{index}")
        return saved

    def tell(self, rule: Rule, now: int, message: Message, key: str) -> None:
        is_alert = not rule.signs and rule.status == "finished"
        self._events.add(
            Event(
                **message.model_dump(exclude={"urgency"}),
                key=key,
                owner=rule.owner,
                at=now,
                kind="refusal" if rule.problem else "alert" if is_alert else "rule",
                urgency=Urgency[message.urgency.upper()],
                by="rule",
                rule_id=rule.id,
                code=rule.problem.code if rule.problem else None,
            )
        )

    def warn(self, owner: str, now: int, code: str, since: float, told: Message) -> None:
        """Of the runner itself, once for the spell that began at `since`."""
        event = Event(key=f"{code}:{since}", owner=owner, at=now, kind="warning", code=code)
        words = {"text": told.text, "next_step": told.next_step}
        self._events.add(event.changed(urgency=Urgency.URGENT, **words))

    def pause(self, rule: Rule, now: int, problem: Problem) -> Rule | None:
        problem = Problem(problem.code, problem.message, problem.hint)
        can_go_on = "cancel_rules" not in (problem.hint or "")
        resume = " Once the cause is gone, resume_rules lets it go on." * can_go_on
        told = Message(
            text=f"{rule.title} is paused. {problem.message}",
            urgency="urgent",
            next_step=f"{problem.hint}{resume}",
        )
        return self.save(rule.with_status("paused", problem), now, [told])

    def adopt_drafts(self, owner: str, now: int = 0) -> None:
        """A draft starts with its opening order, whichever process or page confirmed that."""
        drafts = self._log.drafts(owner)
        latest = self._actions.latest_number() if drafts else 0
        searched, self._searched = self._searched, {}
        for draft in drafts:
            action = None
            if draft.pending and (after := searched.get(draft.id, draft.pending.after)) < latest:
                action = self._actions.of_rule(draft.id, after)
            if not action:
                self._searched[draft.id] = latest
            if action and not action.had_no_effect:
                self.save(draft.changed(status="active"), action.at, [started(draft)])
            elif now > draft.starts_at + _DRAFT_SECONDS and not (action and action.can_still_land):
                self._log.discard(draft)

    async def apply(self, rule: Rule, decision: Decision[Any], view: View, now: int) -> None:
        state = decision.state and decision.state.model_dump(mode="json")
        change = Change(state=state, tell=tuple(decision.tell), finished=decision.finished)
        if not (do := decision.do):
            rule, tell = _changed(rule, change)
            saved = self.save(rule, now, tell)
            if saved and decision.pause and saved.status == "active":
                self.pause(saved, now, decision.pause)
            return
        pending = self.pending(do.label, view).changed(
            change=change, way_out=do.way_out, tolerates=tuple(do.tolerates)
        )
        try:
            steps, most = capped(rule, do.steps, view)
        except BorosError as refusal:
            self._fail(rule, pending, Attempt(label=do.label, at=now, error=refusal.problem))
            return
        committed = rule.changed(pending=pending.changed(most=most), actions=rule.actions + 1)
        if not self._log.save(committed):
            return
        name = f"{rule.id}:{committed.actions}"
        ask = Ask(
            rule.kind,
            {"ruleId": rule.id, "step": do.label},
            by="rule",
            rule=rule.id,
            way_out=do.way_out,
            client_order_id=name,
            terms=name,
        )
        outcome, refused = None, None
        with way_out(do.way_out), claiming(_claim(pending)):
            try:
                outcome = await self._engine.execute(steps, ask)
            except Exception as fault:
                refused = problem_of(rule, fault)
        with self._log.journal.transaction():
            latest = self._log.get(rule.owner, rule.id)
            if latest and latest.pending and outcome and outcome.duplicate:
                repeats = latest.pending.changed(repeats=outcome.action_id)
                latest = self._log.save(latest.changed(pending=repeats))
            if latest:
                self._fold(latest, now, refused)

    def pending(self, label: str, view: View) -> Pending:
        tick_steps = {i: market.tick_step for i, market in view.markets.items()}
        return Pending(label=label, after=self._actions.latest_number(), tick_steps=tick_steps)

    async def conclude(self, rule: Rule, now: int, wait: float = 0) -> bool:
        """Whether its pending step is now decided. A call that failed is ended for good first."""
        assert rule.pending
        with suppress(BorosError), claiming(_claim(rule.pending)):
            action = self._action(rule)
            # The engine's background asks about a stop order in doubt, at a pace that is cheap.
            if action and not _is_decided(action) and not action.stop:
                await self._engine.action(action.id, wait)
                action = self._action(rule)
            is_loose = action and not _is_decided(action) and not action.is_in_doubt
            if action and is_loose and now >= rule.not_before and self._wait(rule, action, now):
                await self._engine.fence(action)
        latest = self._log.get(rule.owner, rule.id)
        return bool(latest and self._fold(latest, now, None))

    def _wait(self, rule: Rule, action: Action, now: int) -> Rule | None:
        """Each fence costs gas and compute units, so they are paced as failures are."""
        assert rule.pending
        error = outcome_of(action).error
        attempt = Attempt(label=rule.pending.label, at=now, action_id=action.id, error=error)
        return self._fail(rule, rule.pending, attempt)

    def _action(self, rule: Rule) -> Action | None:
        if not (pending := rule.pending):
            return None
        if pending.repeats:
            return self._actions.action(pending.repeats)
        return self._actions.of_rule(rule.id, pending.after)

    def _fold(self, rule: Rule, now: int, refused: Problem | None) -> bool:
        action, pending = self._action(rule), rule.pending
        if not pending or (action and not _is_decided(action)):
            return False
        rule, error = rule.changed(pending=None), outcome_of(action).error if action else refused
        if not (action or error):
            self.save(rule, now)
            return True
        attempt = Attempt(label=pending.label, at=now, action_id=action and action.id, error=error)
        if action and action.had_no_effect and not rule.actions:
            told = Message(text=f"{rule.title} has ended, as its order did not go through.")
            self.save(rule.changed(status="cancelled", last=attempt), now, [told])
        elif action and action.had_no_effect and rule.last and rule.last.action_id == action.id:
            self.save(rule, now)  # Its failure was counted before the fence.
        elif not action or action.had_no_effect:
            self._fail(rule, pending, attempt)
        elif action.status == "unknown":  # For good, so it counts as if all of it had run.
            self._fail(rule.changed(used=rule.used.plus(pending.most)), pending, attempt)
        else:
            rule, tell = _changed(fills.with_action(rule, pending, action), pending.change)
            with self._log.journal.transaction():
                saved = self.save(rule.changed(last=attempt, failures=0, not_before=0), now, tell)
                if saved and error:
                    self._fail(saved, pending, attempt)
        return True

    def _fail(self, rule: Rule, pending: Pending, attempt: Attempt) -> Rule | None:
        """A refusal pauses the rule. A fault that may pass is tried again, ever more slowly."""
        error, now = attempt.error, attempt.at
        assert error
        rule = rule.changed(last=attempt, failures=rule.failures + 1)
        is_tolerated = error.code in pending.tolerates
        if not (is_tolerated or may_pass(error, rule.failures)):
            is_tolerated = pending.tolerates == ANY_REFUSAL
            if rule.status == "active" and not is_tolerated:
                return self.pause(rule, now, error)
        longest = LONGEST_WAY_OUT_PAUSE_SECONDS if pending.way_out else _LONGEST_PAUSE_SECONDS
        asked = error.details.get("retryAfterSeconds")
        pause = max(2 ** min(rule.failures, 9) - 2, asked if isinstance(asked, int) else 0)
        tell = []
        if rule.failures == _FAILURES_BEFORE_TELLING and (pending.way_out or not is_tolerated):
            text = f"{rule.title} keeps failing to act, and goes on trying. {error.message}"
            tell.append(Message(text=text, urgency="urgent", next_step=error.hint))
        return self.save(rule.changed(not_before=now + min(pause, longest)), now, tell)


def problem_of(rule: Rule, fault: Exception) -> Problem:
    """A fault of the program stops one rule, and not the runner."""
    if isinstance(fault, BorosError):
        # The owner's approval of a refused step's preview would bypass the rule.
        is_offered = "previewId" in fault.details
        return Problem(fault.code, fault.message, _BEYOND_LIMITS) if is_offered else fault.problem
    # An exception's own text can hold anything, a secret included. Its frames cannot.
    name, frames = type(fault).__name__, "".join(traceback.format_tb(fault.__traceback__))
    logger.error("%s failed with %s\n%s", rule.title, name, frames)
    hint = "See the runner's log, and upgrade boros-mcp."
    return Problem("INTERNAL_ERROR", f"It failed unexpectedly ({name}).", hint)


def started(rule: Rule) -> Message:
    return Message(text=f"{rule.title} has started. {rule.summary}", urgency="info")


def _changed(rule: Rule, change: Change) -> tuple[Rule, list[Message]]:
    tell = list(change.tell)
    if change.state is not None:
        rule = rule.changed(state=change.state)
    if change.finished is not None and rule.is_live:
        rule = rule.changed(status="finished", problem=None)
        if change.finished:
            tell.append(Message(text=f"{rule.title} has finished. {change.finished}"))
    return rule, tell


def _claim(pending: Pending) -> Claim:
    """A way out has its pass's claim, which is the reserve only if somebody asked for the pass."""
    return current_claim() if pending.way_out else Claim.ROUTINE


def _is_decided(action: Action) -> bool:
    """A call that failed has not used its nonce, and so can land until a later one has."""
    lacks = any(call.status != "succeeded" for call in action.asked_calls)
    return not (action.is_in_doubt or (action.can_still_land and lacks))
