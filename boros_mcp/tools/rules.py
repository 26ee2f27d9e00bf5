"""Alerts, the list of rules, and what every tool that creates a rule has in common."""

from typing import Annotated

from pydantic import Field

from boros_mcp.execution.engine import AgentSteps, Resolve
from boros_mcp.execution.outcomes import Outcome
from boros_mcp.execution.records import PREVIEW_SECONDS
from boros_mcp.notices import warn
from boros_mcp.portfolio.rule import Rule
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.text import clean
from boros_mcp.protocol.units import DAY
from boros_mcp.rules.alert import Alert, Figure, Level
from boros_mcp.rules.bracket import Bracket
from boros_mcp.rules.service import Made, Wish
from boros_mcp.tools.framework.catalog import Effect
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.paging import Limit, ResumeToken, leading
from boros_mcp.tools.framework.params import Amount, MarketId, Params, Rate, one_of
from boros_mcp.tools.results.actions import Trade
from boros_mcp.tools.results.rules import (
    ChangedRules,
    NewRule,
    RuleAction,
    RuleList,
    RuleRow,
    coverage,
)
from boros_mcp.tools.writes import Write, ask, offering_unlock
from boros_mcp.wiring import App

Days = Annotated[float, Field(gt=0, le=366)]
RuleIds = Annotated[list[Annotated[str, Field(max_length=40)]], Field(max_length=500)]
_NOTE_LENGTH = 200
_ROWS = 20


def new_rule(app: App, rule: Rule) -> NewRule:
    shown = NewRule.of_new(rule, app.rules.duty.lease)
    if not shown.runs_after_this_chat and (rule.is_live or rule.status == "draft"):
        warn("Nothing will run this rule after this chat. Tell the owner what rule.runner says.")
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


class SetAlert(Write):
    market_id: MarketId | None = None
    mark_above: Rate | None = Field(None, description="0.08 is 8%")
    mark_below: Rate | None = None
    funding_above: Rate | None = None
    funding_below: Rate | None = None
    other_market_id: MarketId | None = None
    spread_above: Rate | None = Field(None, description="marketId's mark less otherMarketId's")
    spread_below: Rate | None = None
    health_below: Amount | None = None
    room_above: Amount | None = Field(None, description="In the vault, in its collateral")
    note: str | None = Field(None, max_length=_NOTE_LENGTH, description="Goes in the message")
    days: Days = 90


@tool("trading", Effect.TRADES, example={"marketId": 1, "markAbove": 0.12})
async def set_alert(app: App, args: SetAlert) -> RuleAction:
    """Tell the owner, once, when a rate, a spread, health or a vault's room reaches a level."""
    given: dict[Figure, tuple[int | None, int | None]] = {
        "mark": (args.mark_below, args.mark_above),
        "funding": (args.funding_below, args.funding_above),
        "spread": (args.spread_below, args.spread_above),
        "health": (args.health_below, None),
        "room": (None, args.room_above),
    }
    levels = []
    for figure, (low, high) in given.items():
        if low is not None and high is not None and low >= high:
            problem = f"it is not above {figure}Below, so the alert would go off at once."
            raise InvalidParams(f"{figure}Above", problem, hint="Swap the two.")
        levels += [Level(figure, bool(up), x) for up, x in enumerate((low, high)) if x is not None]
    figures = {level.figure for level in levels}
    if not figures:
        hint = "Give markAbove, markBelow, healthBelow or another level."
        raise InvalidParams("markAbove", "an alert needs at least one level.", hint=hint)
    if args.market_id is None and figures != {"health"}:
        raise InvalidParams("marketId", "only a health alert needs none.", hint="Give it.")
    other = args.other_market_id
    if ("spread" in figures) != (other is not None) or (other and other == args.market_id):
        problem = "a second market goes together with spreadAbove or spreadBelow."
        raise InvalidParams("otherMarketId", problem, hint="Give both, or neither.")
    alert = Alert(levels=tuple(levels), market_id=args.market_id, other_market_id=other)
    note = clean(args.note, _NOTE_LENGTH) if args.note else None
    return await create(app, args, Wish(alert, max(1, round(args.days * DAY)), note))


class GetRules(Params):
    rule_id: str | None = Field(None, max_length=40)
    include_ended: bool = True
    limit: Limit = _ROWS
    resume_token: ResumeToken = None


@tool("account", core=True)
async def get_rules(app: App, args: GetRules) -> RuleList:
    """The rules that act unattended, their progress, and whether anything is running them."""
    rules = app.rules.listed(with_ended=args.include_ended)
    live = [rule for rule in rules if rule.is_live]
    stays, runner = coverage(live, app.rules.duty.lease)
    chosen = [app.rules.get(args.rule_id.lower())] if args.rule_id else rules
    rows = [*map(RuleRow.of_rule, chosen)]
    return RuleList.cut(
        rows, args.limit, args.resume_token, runs_after_this_chat=stays, runner=runner
    )


class CancelRules(Params):
    rule_ids: RuleIds = Field([], description="Or cancelAll")
    cancel_all: bool = False


@tool("trading", Effect.TRADES, core=True, example={"cancelAll": True}, way_out=True)
async def cancel_rules(app: App, args: CancelRules) -> ChangedRules:
    """End rules, and cancel their resting orders. Positions and stop orders stay."""
    one_of(ruleIds=args.rule_ids or None, cancelAll=args.cancel_all)
    rules = await app.rules.cancel(None if args.cancel_all else _ids(args.rule_ids))
    if left := [rule.id for rule in rules if not rule.is_closed and (rule.orders or rule.pending)]:
        warn(
            f"Orders of {', '.join(left[:5])} may still rest. A runner goes on trying to cancel "
            "them. See get_orders, and use cancel_orders."
        )
    return _changed(rules)


class ResumeRules(Params):
    rule_ids: RuleIds = Field(min_length=1)


@tool("trading", Effect.TRADES, core=True, example={"ruleIds": ["RULE_ID"]})
async def resume_rules(app: App, args: ResumeRules) -> ChangedRules:
    """Let rules that a refusal has paused go on, within their first terms."""
    return _changed(await app.rules.resume(_ids(args.rule_ids)))


def _ids(given: list[str]) -> list[str]:
    return list(dict.fromkeys(each.lower() for each in given))


def _changed(rules: list[Rule]) -> ChangedRules:
    shown = leading([*map(RuleRow.of_rule, rules)], _ROWS)
    return ChangedRules.of(items=shown, omitted=len(rules) - len(shown))
