"""A guarded account's stop orders. Each is one rule in the journal, which the runner fires."""

import secrets
from typing import Self

from boros_mcp.agent.lease import Lease
from boros_mcp.agent.profile import Profile
from boros_mcp.portfolio.picture import HeldState
from boros_mcp.portfolio.rule import STOP, Record, Rule, Totals
from boros_mcp.portfolio.rule_log import RuleLog
from boros_mcp.protocol.ids import MarketAcc, Side, from_hex
from boros_mcp.protocol.order_codes import OrderStatus, OrderType
from boros_mcp.protocol.units import Rate, Size
from boros_mcp.store.journal import Journal

_ID_BYTES = 32  # As long as the ids of Boros's own.


class HeldTerms(Record, frozen=True):
    order_id: str
    margin_account: str
    market_id: int
    side: Side  # The one that closes.
    size: Size | None  # None is the whole position.
    kind: OrderType
    trigger: Rate

    @classmethod
    def of(cls, rule: Rule) -> Self:
        return cls.model_validate(rule.terms)

    @property
    def acc(self) -> MarketAcc:
        return MarketAcc(from_hex(self.margin_account))


def new_order_id() -> str:
    return "0x" + secrets.token_hex(_ID_BYTES)


def rule_id_of(order_id: str) -> str:
    return f"r_{order_id[2:18]}"


def closed_by(rule: Rule) -> Size:
    return Size(sum(rule.used.size.values()))


def status_of(rule: Rule) -> OrderStatus:
    size = HeldTerms.of(rule).size
    if closed_by(rule) and (not rule.is_live or closed_by(rule) == size):
        return OrderStatus.FILLED
    if rule.is_live:
        return OrderStatus.RETRYING if rule.failures else OrderStatus.PENDING
    return OrderStatus.EXPIRED if rule.status == "expired" else OrderStatus.CANCELLED


def watch_state(profile: Profile) -> HeldState:
    """What would fire a stop order that the runner holds."""
    able = [each for each in Lease(profile.settings.profile_dir).willing() if each.signs]
    if any(each.stays for each in able):
        return "held_by_runner"
    return "held_until_chat_ends" if able else "no_runner"


class HeldStops:
    """Each write joins the caller's transaction."""

    def __init__(self, journal: Journal) -> None:
        self._log = RuleLog(journal)

    def rules(self, owner: str, *, with_ended: bool = False) -> list[Rule]:
        """The newest first."""
        found = self._log.open_of_kind(owner, STOP, or_closed=with_ended)
        return [rule for rule in found if with_ended or rule.is_live]

    def has_fired(self, owner: str, order_id: str) -> bool:
        rule = self._log.get(owner, rule_id_of(order_id))
        return bool(rule and status_of(rule) is OrderStatus.FILLED)

    def add(
        self, terms: HeldTerms, owner: str, key: str, block: int, span: range, summary: str
    ) -> None:
        """`block` shows the position, and `span` is the time from now until maturity."""
        self._log.save(
            Rule(
                id=rule_id_of(terms.order_id),
                kind=STOP,
                owner=owner,
                agent=key,
                block=block,
                terms=terms.model_dump(mode="json"),
                state={},
                starts_at=span.start,
                ends_at=span.stop,
                cap=Totals(),
                tokens={},
                summary=summary,
                status="active",
            )
        )

    def is_firing(self, owner: str, order_id: str) -> bool:
        return bool((rule := self._log.get(owner, rule_id_of(order_id))) and rule.pending)

    def end(self, owner: str, order_ids: list[str]) -> None:
        self._log.end(owner, "cancelled", [*map(rule_id_of, order_ids)])
