"""Listing, cancelling and resuming rules, whatever their kind."""

from contextlib import suppress
from typing import Annotated

from pydantic import Field

from boros_mcp.execution.action_log import ActionLog
from boros_mcp.notices import warn
from boros_mcp.portfolio.history.ledger import open_ledger
from boros_mcp.portfolio.rule import Rule
from boros_mcp.protocol.ids import MAIN_ACCOUNT
from boros_mcp.protocol.units import Usd
from boros_mcp.rules.ladder import LivingLadder, Quoting
from boros_mcp.tools.framework.catalog import Effect
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.paging import Limit, ResumeToken, leading
from boros_mcp.tools.framework.params import Params, one_of
from boros_mcp.tools.results.rules import (
    ChangedRules,
    RuleList,
    RuleRow,
    coverage,
)
from boros_mcp.venue.best_effort import if_available
from boros_mcp.wiring import App

RuleIds = Annotated[list[Annotated[str, Field(max_length=40)]], Field(max_length=500)]
_ROWS = 20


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
    rows = [*map(RuleRow.of_rule, await if_available(_with_gas(app, chosen)) or chosen)]
    return RuleList.cut(
        rows, args.limit, args.resume_token, runs_after_this_chat=stays, runner=runner
    )


async def _with_gas(app: App, rules: list[Rule]) -> list[Rule]:
    """Only Boros's history has what a ladder's gas cost, and the runner does not read that."""
    if not (ladders := [rule for rule in rules if rule.kind == LivingLadder.name]):
        return rules
    since, actions = min(rule.starts_at for rule in ladders), ActionLog(app.profile.journal)
    async with open_ledger(app.venue, app.settings, app.owner(), MAIN_ACCOUNT, since) as ledger:
        charges = [entry for entry in ledger.entries(since) if entry.kind == "gas_fee"]
    progress = {}
    for rule in ladders:
        own = actions.transactions_of_rule(rule.id)
        gas = Usd(sum(each.fee for each in charges if (each.tx_hash or "").lower() in own))
        with suppress(ValueError):  # The runner pauses one that cannot be read.
            terms, state = LivingLadder.model_validate(rule.terms), Quoting(**rule.state)
            progress[rule.id] = terms.progress(state, rule, gas)
    return [rule.changed(progress=progress.get(rule.id, rule.progress)) for rule in rules]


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
