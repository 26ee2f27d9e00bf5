"""Judges an action against the owner's limits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pydantic import BaseModel

from boros_mcp.protocol.errors import BorosError, Problem
from boros_mcp.protocol.units import WAD
from boros_mcp.risk.breaches import AS_STORED, Breach, over, under, way_forward
from boros_mcp.risk.close_cost import WAYS_OUT, judge_closes
from boros_mcp.risk.commitments import Commitment, Exposure, Spend, Usage
from boros_mcp.risk.daily_loss import loss_breaches
from boros_mcp.risk.limits import Limits
from boros_mcp.risk.max_exposure import judge_exposure

_PER_ORDER = {"order_margin": "margin", "order_notional": "notional", "gas_top_up": "gas"}


class Judgement(BaseModel):
    """What is kept and shown of a verdict. Nothing can be signed on it."""

    model_config = AS_STORED
    within_limits: bool
    reduces_risk: bool = False
    breaches: tuple[Breach, ...] = ()
    blocked: Problem | None = None
    approved_by_owner: bool = False


@dataclass(frozen=True)
class Verdict:
    spend: Spend
    reduces_risk: bool
    breaches: tuple[Breach, ...] = ()
    halt: BorosError | None = None  # Why only risk-reducing actions are signed at present.
    approved_by_owner: bool = False
    way_forward: str | None = None  # In place of the owner's approval, where that cannot be given.

    def with_approval(self) -> Verdict:
        return replace(self, approved_by_owner=True)

    @property
    def refusal(self) -> BorosError | None:
        if self.halt or not self.breaches or self.approved_by_owner:
            return self.halt
        first = self.breaches[0]
        way = WAYS_OUT if self.reduces_risk else way_forward(first.limit, first.left)
        return BorosError(
            "LIMIT_EXCEEDED",
            f"{first.message} Nothing was signed.",
            hint=self.way_forward
            or f"{way}. Or call confirm_action "
            "with the previewId, which gives a link on which the owner can approve this action.",
            **first.model_dump(exclude={"message"}, exclude_none=True),
            breaches=[breach.model_dump(exclude_none=True) for breach in self.breaches],
        )

    @property
    def judgement(self) -> Judgement:
        return Judgement(
            within_limits=not self.breaches and not self.halt,
            reduces_risk=self.reduces_risk,
            breaches=self.breaches,
            blocked=self.halt.problem if self.halt else None,
            approved_by_owner=self.approved_by_owner,
        )


def judge(
    limits: Limits, usage: Usage, exposure: Exposure, halt: BorosError | None = None
) -> Verdict:
    spend = exposure.spend(limits)
    if exposure.reduces_risk:
        return Verdict(spend, True, tuple(judge_closes(limits, usage, exposure.commitments)))
    risky = [commitment for commitment in exposure.commitments if not commitment.reduces_risk]
    found, token_id = [*_judge_each(limits, risky)], risky[0].token_id
    for budget, needed, used in zip(Spend._fields, spend, usage.day, strict=True):
        found += over(limits, f"daily_{budget}", needed, used, token_id)
    # A close needs a gas balance, so a capped top-up passes in every state.
    if not exposure.only_buys_gas:
        found += over(limits, "orders_per_minute", exposure.orders * WAD, usage.orders * WAD)
        found += over(limits, "submissions_per_minute", WAD, usage.submissions * WAD)
        found += _judge_health(limits, exposure)
        found += judge_exposure(limits, exposure, token_id)
        found += loss_breaches(limits, usage.loss or 0)
    halt = None if exposure.only_buys_gas else halt
    return Verdict(spend, False, tuple(found), halt)


def _judge_each(limits: Limits, commitments: list[Commitment]) -> Iterator[Breach]:
    """Each limit is held against the commitment that needs the most, so one change is enough."""
    if unpriced := {each.token_id for each in commitments} - limits.prices.keys():
        message = f"The owner's limits have no price for token {min(unpriced)}."
        yield Breach(limit="prices", message=message)
    spends = [(each.spend(limits), each.token_id) for each in commitments]
    for name, part in _PER_ORDER.items():
        needed, token_id = max((getattr(spend, part), token_id) for spend, token_id in spends)
        yield from over(limits, name, needed, token_id=token_id)
    yield from over(limits, "max_slippage", max(each.slippage for each in commitments))
    rates = ((each.beyond_mark, limits.band(each.mark)) for each in commitments)
    if outside := [(beyond, band) for beyond, band in rates if beyond > band]:
        beyond, band = max(outside)
        yield from over(limits.changed({"rate_band": band}), "rate_band", beyond)
    if shares := [each.output_share for each in commitments if each.output_share is not None]:
        yield from under(limits, "amm_min_output", min(shares))


def _judge_health(limits: Limits, exposure: Exposure) -> Iterator[Breach]:
    if lowered := [change.after or 0 for change in exposure.health_changes if change.is_lowered]:
        yield from under(limits, "min_health", min(lowered))
