"""Judges an action against the owner's limits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from boros_mcp.protocol.errors import BorosError, Problem
from boros_mcp.protocol.units import WAD, amount_text, percent_text, rounded_text, usd_text
from boros_mcp.risk.commitments import Commitment, Exposure, Spend, Usage
from boros_mcp.risk.limits import LIMITS, Limits

_WAYS_FORWARD = {
    "dailyCost": "Reduce the size or the slippage",
    "rateBand": "Use a rate closer to the mark",
    "maxSlippage": "Use a smaller slippage",
    "ammMinOutput": "Leave the minimum out, and it is derived from the preview",
    "minHealth": "Reduce the size or add collateral",
    "gasTopUp": "Top up less, or from the wallet with vault_pay_treasury",
    "dailyGas": "Top up less, or from the wallet with vault_pay_treasury",
    "ordersPerMinute": "Wait a minute",
    "submissionsPerMinute": "Wait a minute",
    "prices": "Call change_limits with no figures, so that the owner signs today's prices",
}


_AS_STORED = ConfigDict(
    frozen=True, alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True
)


class Breach(BaseModel):
    """Its figures are worded as in its message, because the owner approves exactly those."""

    model_config = _AS_STORED
    limit: str
    message: str
    needed: str | None = None
    left: str | None = None
    over: str | None = None
    left_in_tokens: str | None = None
    value: str | None = None
    least: str | None = None


class Judgement(BaseModel):
    """What is kept and shown of a verdict. Nothing can be signed on it."""

    model_config = _AS_STORED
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

    def with_approval(self) -> "Verdict":
        return replace(self, approved_by_owner=True)

    @property
    def refusal(self) -> BorosError | None:
        if self.halt or not self.breaches or self.approved_by_owner:
            return self.halt
        first = self.breaches[0]
        return BorosError(
            "LIMIT_EXCEEDED",
            f"{first.message} Nothing was signed.",
            hint=f"{_WAYS_FORWARD.get(first.limit, 'Reduce the size')}. Or call confirm_action "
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
        return Verdict(spend, reduces_risk=True)
    risky = [commitment for commitment in exposure.commitments if not commitment.reduces_risk]
    found = [breach for commitment in risky for breach in _judge_one(limits, commitment)]
    for budget, needed, used in zip(Spend._fields, spend, usage.day, strict=True):
        found += _over(limits, f"daily_{budget}", needed, used, risky[0].token_id)
    # A close needs a gas balance, so a capped top-up passes in every state.
    if not exposure.only_buys_gas:
        found += _over(limits, "orders_per_minute", exposure.orders * WAD, usage.orders * WAD)
        found += _over(limits, "submissions_per_minute", WAD, usage.submissions * WAD)
        for before, after in exposure.health:
            if after is not None and (before is None or after < before):
                found += _under(limits, "min_health", after)
    one_per_limit = {breach.limit: breach for breach in found}
    halt = None if exposure.only_buys_gas else halt
    return Verdict(spend, False, tuple(one_per_limit.values()), halt)


def _judge_one(limits: Limits, commitment: Commitment) -> Iterator[Breach]:
    token_id = commitment.token_id
    if token_id not in limits.prices:
        yield Breach(
            limit="prices", message=f"The owner's limits have no price for token {token_id}."
        )
        return
    spend = commitment.spend(limits)
    yield from _over(limits, "order_margin", spend.margin, token_id=token_id)
    yield from _over(limits, "order_notional", spend.notional, token_id=token_id)
    yield from _over(limits, "gas_top_up", spend.gas, token_id=token_id)
    yield from _over(limits, "max_slippage", commitment.slippage)
    if commitment.beyond_mark > 0:
        band = limits.changed({"rate_band": limits.band(commitment.mark)})
        yield from _over(band, "rate_band", commitment.beyond_mark)
    if commitment.output_share is not None:
        yield from _under(limits, "amm_min_output", commitment.output_share)


def _over(
    limits: Limits, name: str, needed: int, used: int = 0, token_id: int = 0
) -> Iterator[Breach]:
    left = max(0, getattr(limits, name) - used)
    if needed <= left:
        return
    figures = {"needed": needed, "left": left, "over": needed - left}
    described = {key: _text(name, figure) for key, figure in figures.items()}
    if price := limits.prices.get(token_id):
        described["left_in_tokens"] = f"{amount_text(limits.tokens(token_id, left))} {price.symbol}"
    problem = f"this needs {described['needed']}, and the limit leaves {described['left']}"
    yield _breach(name, problem, described)


def _under(limits: Limits, name: str, value: int) -> Iterator[Breach]:
    if value < (least := getattr(limits, name)):
        described = {"value": _text(name, value), "least": _text(name, least)}
        problem = f"this gives {described['value']}, and the limit is {described['least']}"
        yield _breach(name, problem, described)


def _breach(name: str, problem: str, figures: dict[str, str]) -> Breach:
    limit = LIMITS[name]
    return Breach(limit=limit.wire_name, message=f"{limit.label}: {problem}.", **figures)


def _text(name: str, figure: int) -> str:
    unit = LIMITS[name].unit
    if unit == "usd":
        return usd_text(figure)
    return percent_text(figure) if unit == "rate" else rounded_text(figure, 4)
