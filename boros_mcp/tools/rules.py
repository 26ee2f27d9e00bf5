"""What every tool that creates a rule has in common."""

from typing import Annotated

from pydantic import Field

from boros_mcp.execution.engine import AgentSteps, Resolve
from boros_mcp.execution.outcomes import Outcome
from boros_mcp.execution.records import PREVIEW_SECONDS
from boros_mcp.notices import warn
from boros_mcp.portfolio.rule import Rule
from boros_mcp.rules.bracket import Bracket
from boros_mcp.rules.service import Made, Wish
from boros_mcp.tools.results.actions import Trade
from boros_mcp.tools.results.rules import (
    NewRule,
    RuleAction,
)
from boros_mcp.tools.writes import Write, ask, offering_unlock
from boros_mcp.wiring import App

Days = Annotated[float, Field(gt=0, le=366)]


def new_rule(app: App, rule: Rule) -> NewRule:
    shown = NewRule.of_new(rule, app.rules.duty.lease)
    if not shown.runs_after_this_chat and (rule.is_live or rule.status == "draft"):
        warn("Nothing will run this rule after this chat. The owner should read its `runner` text.")
    if rule.kind == Bracket.name and rule.last and (error := rule.last.error) and rule.is_live:
        warn(f"The order went through, but its bracket is not fully armed. {error.message}")
    return shown


def made_rule(app: App, made: Made) -> RuleAction:
    if made.is_duplicate:
        warn("This repeats an earlier request, so no second rule was made.")
    return RuleAction(
        status="succeeded", duplicate=made.is_duplicate, rule=new_rule(app, made.rule)
    )


async def create(app: App, args: Write, wish: Wish) -> RuleAction:
    if args.mode == "execute":
        return made_rule(app, await app.rules.create(wish, ask(app, args)))
    rule = await app.rules.preview(wish, ask(app, args))
    expires = rule.starts_at + PREVIEW_SECONDS
    return RuleAction.of(
        status="previewed", preview_id=rule.preview_id, expires=expires, rule=new_rule(app, rule)
    )


async def run_with_rule(app: App, args: Write, steps: AgentSteps | Resolve, wish: Wish) -> Trade:
    """As `run` in writes.py, with a rule that starts when the order goes through."""
    async with offering_unlock(app):
        is_preview = args.mode == "simulate"
        action, rule = await app.rules.with_order(wish, steps, ask(app, args), preview=is_preview)
    return Trade.of_action(action, rule=rule and new_rule(app, rule))


async def rule_of(app: App, outcome: Outcome) -> NewRule | None:
    """The rule that a confirmed order has started, if any."""
    rule = await app.rules.started_by(outcome)
    return new_rule(app, rule) if rule else None
