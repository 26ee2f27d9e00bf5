"""Rules, their progress, and whether anything runs them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, Self

from boros_mcp.agent.lease import Lease
from boros_mcp.portfolio.rule import Filled, Rule
from boros_mcp.protocol.ids import Trade
from boros_mcp.rules.kinds import parsed
from boros_mcp.tools.framework.paging import Page
from boros_mcp.tools.framework.results import (
    Amount,
    Apr,
    Estimate,
    Failure,
    Part,
    Result,
    Time,
    Word,
)

_UNRUN = "Nothing runs the rules now. Their status and progress are as they last saw things."
_KEEP_RUNNING = "`boros-mcp service install` keeps one running."


class Cap(Part):
    collateral: str
    most: Amount
    used: Amount


class RuleFill(Part):
    market_id: int
    side: Word
    size: Amount
    average_apr: Apr
    fee: Amount

    @classmethod
    def of_fill(cls, fill: Filled) -> Self:
        return cls.of(fill, size=abs(fill.size), average_apr=Trade(fill.size, fill.cost).rate)


class RuleRow(Part):
    """`may_trade` is in YU, and `may_move` is cash between margin accounts."""

    rule_id: str | None = None
    kind: str
    status: Literal["previewed", "active", "paused", "finished", "cancelled", "expired", "revoked"]
    summary: str
    note: str | None = None
    progress: str = ""
    ends_at: Time
    may_trade: tuple[Cap, ...]
    may_move: tuple[Cap, ...] = ()
    fills: tuple[RuleFill, ...] = ()
    resting_orders: int = 0
    stop_order_ids: tuple[str, ...] = ()
    paused_by: Failure | None = None
    last_error: Failure | None = None
    last_action_id: str | None = None

    @classmethod
    def of_rule(cls, rule: Rule, **more: Any) -> Self:
        def caps(most: dict[int, Any], used: dict[int, Any]) -> list[Cap]:
            return [
                Cap.of(collateral=rule.tokens[t], most=most[t], used=used.get(t, 0)) for t in most
            ]

        is_draft, last = rule.status == "draft", rule.last
        return cls.of(
            rule,
            rule_id=None if is_draft else rule.id,
            status="previewed" if is_draft else rule.status,
            may_trade=caps(rule.cap.size, rule.used.size),
            may_move=caps(rule.cap.cash, rule.used.cash),
            fills=[*map(RuleFill.of_fill, rule.fills)],
            resting_orders=len(rule.orders),
            stop_order_ids=[stop.order_id for stop in rule.stops if stop.state == "live"],
            paused_by=rule.problem,
            last_error=rule.error,
            last_action_id=last and last.action_id,
            **more,
        )


class NewRule(RuleRow):
    """A bracket's PnL is for the whole entry, before fees, if the trigger were met today."""

    pnl_at_stop_loss: Estimate | None = None
    pnl_at_take_profit: Estimate | None = None
    runs_after_this_chat: bool
    runner: str

    @classmethod
    def of_new(cls, rule: Rule, lease: Lease) -> Self:
        stays, text = coverage([rule], lease)
        return cls.of_rule(rule, runs_after_this_chat=stays, runner=text)


class RuleAction(Result):
    """A preview has a `preview_id` for confirm_action."""

    status: Literal["previewed", "succeeded"]
    preview_id: str | None = None
    expires: Time | None = None
    duplicate: bool = False
    rule: NewRule


class RuleList(Page[RuleRow]):
    runs_after_this_chat: bool
    runner: str


class ChangedRules(Result):
    items: tuple[RuleRow, ...]
    omitted: int = 0


def coverage(rules: Sequence[Rule], lease: Lease) -> tuple[bool, str]:
    """Whether a process that is alive now will go on running these rules, and that in words."""
    able = lease.able_to_run(rules)
    lasting = [each for each in able if each.stays]
    if lasting:
        lines = ["The rules run while this computer is awake."]
    else:
        now = "Only a chat's server runs the rules." if able else _UNRUN
        if all(rule.status == "draft" for rule in rules) and rules:
            now = "Nothing would run it after this chat."  # A server joins in once there is a rule.
        locked = any(each.stays for each in lease.willing())
        lines = [now, "A lasting process is there, but cannot sign: its key is locked." * locked]
        for rule in {rule.kind: rule for rule in rules}.values():
            with suppress(LookupError, ValueError):
                lines.append(f"With no runner: {parsed(rule)[0].unprotected()}")
        lines.append(_KEEP_RUNNING)
    if able and not any(each.notifies for each in lasting or able):
        lines.append("No message is sent without BOROS_NOTIFY.")
    return bool(lasting), " ".join(filter(None, lines))
