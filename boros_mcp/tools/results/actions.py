"""Previews and outcomes of what the agent signs."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator

from boros_mcp.execution import outcomes
from boros_mcp.execution.expectation import ExpectedNow
from boros_mcp.execution.figures import Expected, Figures, MarginMode, StopTerms
from boros_mcp.execution.outcomes import Outcome, Previewed, Status
from boros_mcp.protocol.units import amount_text
from boros_mcp.tools.framework.results import (
    Amount,
    Apr,
    Available,
    Dollars,
    Estimate,
    Failure,
    Health,
    Id,
    IfGiven,
    Part,
    Ratio,
    Result,
    Time,
    Word,
)
from boros_mcp.tools.results.rules import NewRule
from boros_mcp.venue.api.stops import Stop

_MAX_IDS = 200
_STOP_NOTE = (
    "It has no price protection: once triggered it fills whole at any rate, or not at all. "
    "pnlAtTrigger is before fees and carry, and shrinks towards maturity. It stays armed after "
    "the agent expires, and ends when the agent is revoked."
)
_HELD_NOTE = (
    "The runner holds it, so it fires only while that runs, the key is valid and the rate is in "
    "the guard's closing corridor. It then closes at market, in parts if need be. pnlAtTrigger is "
    "before fees and carry, and shrinks towards maturity."
)

ActionStatus = Literal["previewed", "waiting_for_wallet", Status]
_Name = Annotated[str, BeforeValidator(lambda member: getattr(member, "name", member))]
_Fee = Annotated[str, BeforeValidator(lambda fee: f"{amount_text(fee.amount)} {fee.collateral}")]


class _InMarket(Part):
    market_id: int | None = None
    symbol: str | None = None
    is_spread_market: IfGiven[bool] = None
    collateral: IfGiven[str] = None


class Leg(_InMarket):
    """Orders on one side of one market."""

    side: Word | None = None
    size: Amount | None = None
    size_usd: IfGiven[Dollars] = None
    margin_mode: MarginMode | None = None
    time_in_force: _Name | None = None
    mark_apr: Apr | None = None
    worst_apr: Apr | None = None
    filled_size: Amount | None = None
    resting_size: Amount | None = None
    average_apr: IfGiven[Apr] = None
    fee: Amount | None = None
    cost_against_mark: Estimate | None = None
    cancelled_size: Amount | None = None
    order_ids: tuple[Id, ...] | None = None


class StepDetails(_InMarket):
    """What a step does besides placing orders. Each kind of step has a few of these."""

    entered: tuple[int, ...] = ()
    exited: tuple[int, ...] = ()
    entrance_fees: tuple[_Fee, ...] = ()
    left_matured_markets: tuple[int, ...] = ()
    entrance_fee: Amount | None = None
    direction: Literal["cross_to_isolated", "isolated_to_cross"] | None = None
    amount: Amount | None = None
    paid: Amount | None = None
    credit_usd: IfGiven[Dollars] = None
    skipped_stale_ids: tuple[Id, ...] = ()
    fee: Amount | None = None
    cash_in: Amount | None = None
    lp_out: Amount | None = None
    min_lp_out: Amount | None = None
    lp_removed: Amount | None = None
    cash_out: Amount | None = None
    min_cash_out: Amount | None = None


class Scenario(Part):
    mean_funding_apr: Ratio
    pnl: Estimate


class LeftOut(Part):
    entry: int
    error: Failure


class TradeFigures(StepDetails, Leg):
    """With one leg or one step, its fields are here too, and JSON has them only here."""

    legs: tuple[Leg, ...] = ()
    steps: tuple[StepDetails, ...] = ()
    margin_required: Estimate | None = None
    break_even_apr: Apr | None = None
    scenarios: tuple[Scenario, ...] = ()
    would_cancel: int = 0
    left_out: tuple[LeftOut, ...] = ()
    health_after: IfGiven[Health] = None
    free_margin_after: Available | None = None
    position_after: Amount | None = None
    liquidation_apr: IfGiven[Apr] = None
    health_if_filled: IfGiven[Health] = None  # In the preview of orders that would rest.
    liquidation_apr_if_filled: IfGiven[Apr] = None
    realised_pnl: IfGiven[Estimate] = None  # In the preview of a close, after its fee.

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if len(self.legs) == 1:
            self.__pydantic_fields_set__.discard("legs")


class Quote(TradeFigures, Result):
    """What an order would come to."""

    @classmethod
    def of_expected(cls, expected: Expected) -> Self:
        return cls(**_expected(expected), warnings=expected.warnings)


class Breach(Part):
    limit: str
    message: str
    needed: str | None = None
    left: str | None = None
    over: str | None = None
    left_in_tokens: str | None = None
    value: str | None = None
    least: str | None = None


class Judgement(Part):
    """How an action stands against the owner's limits."""

    within_limits: bool | None = None
    reduces_risk: bool = False
    breaches: tuple[Breach, ...] = ()
    blocked: Failure | None = None
    approved_by_owner: bool = False


class ActionResult(Result):
    """A preview has a `preview_id` for confirm_action, and all else an `action_id`."""

    status: ActionStatus
    preview_id: str | None = None
    action_id: str | None = None
    tx_hash: str | None = None


class AgentResult(ActionResult):
    expires: Time | None = None
    duplicate: bool = False
    ran_at: Time | None = None

    @classmethod
    def of_action(cls, action: Previewed | Outcome, **more: Any) -> Self:
        fields = _previewed(action) if isinstance(action, Previewed) else _outcome(action)
        return cls.of(action, **fields | more)


class TradePreview(Judgement, TradeFigures, AgentResult):
    """What a plan would do, if it were confirmed."""


class StopOrder(Part):
    """`side` is the one that closes."""

    order_id: str
    market_id: int
    order_type: Word
    side: Word
    size: Literal["all"] | Amount
    stop_apr: Apr
    status: Word

    @classmethod
    def of_stop(cls, stop: Stop, **more: Any) -> Self:
        return cls.of(stop, size="all" if stop.is_close_position else stop.placed_size, **more)


class RestingClose(Part):
    order_id: Id
    market_id: int
    size: Amount
    limit_apr: Apr


class _Tidied(Part):
    """What was cancelled or replaced along the way, and what is left that should not be."""

    stops_cancelled: tuple[StopOrder, ...] = ()
    closes_cancelled: tuple[RestingClose, ...] = ()
    take_profits_placed: tuple[StopOrder, ...] = ()
    stops_left: tuple[StopOrder, ...] = ()
    closes_left: tuple[RestingClose, ...] = ()


class GasTopUp(Part):
    paid: Amount
    collateral: str
    status: Status


class LateFill(Part):
    order_id: Id
    size: Amount


class CallError(Part):
    code: str
    message: str


class CallOutcome(Part):
    entry: int
    status: Status
    sent: bool = True
    error: CallError | None = None


class Trade(_Tidied, TradePreview):
    """The preview or the outcome of orders, cancels, cash moves, gas payments and AMM calls."""

    final: bool | None = None
    gas_top_up: GasTopUp | None = None
    cancelled_count: int | None = None
    cancelled_order_ids: tuple[Id, ...] | None = None
    filled_before_cancel: tuple[Id, ...] = ()
    partly_filled_before_cancel: tuple[LateFill, ...] = ()
    reversed: bool = False
    remaining_size: Amount | None = None
    position_now: Amount | None = None
    calls: tuple[CallOutcome, ...] = ()
    rule: NewRule | None = None


class StopAction(_Tidied, Judgement, _InMarket, AgentResult):
    """The preview or the outcome of placing a stop order, or of cancelling some."""

    order_type: Word | None = None
    position_side: Word | None = None
    size: Amount | None = None
    closes_whole_position: bool | None = None
    margin_mode: MarginMode | None = None
    stop_apr: Apr | None = None
    mark_apr: Apr | None = None
    entry_apr: IfGiven[Apr] = None
    pnl_at_trigger: IfGiven[Estimate] = None
    liquidation_apr: IfGiven[Apr] = None
    trigger_to_liquidation_apr: IfGiven[Apr] = None
    held_by: Literal["boros", "runner"] | None = None
    note: str | None = None
    expires_at: Time | None = None
    order_id: str | None = None
    order_status: Word | None = None
    orders: tuple[StopOrder, ...] = ()
    replaces_closes: tuple[RestingClose, ...] = ()
    not_live: tuple[str, ...] = ()
    cancelled_order_ids: tuple[Id, ...] | None = None
    cancelled_or_fired_order_ids: tuple[str, ...] = ()
    rule: NewRule | None = None  # Where the runner holds it.


class Asked(Part):
    at: Time
    tool: str
    arguments: Mapping[str, Any]


class Signed(Part):
    agent: str
    functions: tuple[str, ...] = ()
    nonces: tuple[Id, ...] = ()
    order_ids: tuple[str, ...] = ()


class Proved(Part):
    tx_hash: str
    block: int
    finalized: bool


class StatusChange(Part):
    at: Time
    status: Status


class Audit(Part):
    asked: Asked
    previewed: TradeFigures | None = None
    judged: Judgement
    signed: Signed
    proved: tuple[Proved, ...] | None = None
    history: tuple[StatusChange, ...] = ()


class AgentAction(StopAction, Trade):  # type: ignore[misc, unused-ignore]
    """Any action that the agent signs."""

    audit: Audit | None = None


class ActionSummary(Part):
    action_id: str
    at: Time
    tool: str
    status: ActionStatus
    summary: str


def _flat(action: Expected | Outcome, *more: Figures | None) -> dict[str, Any]:
    """Where two of these have a field of one name, the later one's stands."""
    only_leg = action.legs if len(action.legs) == 1 else ()
    fields: dict[str, Any] = {"legs": action.legs} if action.legs else {}
    for figures in (*only_leg, action.details, *more, action.after):
        fields |= vars(figures) if figures else {}
    if action.after and action.after.position_after is None:
        del fields["liquidation_apr"]  # Null would say that no rate liquidates the account.
    if isinstance(action.details, StopTerms):
        fields["note"] = _HELD_NOTE if action.details.held_by == "runner" else _STOP_NOTE
    return fields


def _expected(expected: Expected) -> dict[str, Any]:
    left_out = [LeftOut.of(entry=i + 1, error=error) for i, error in expected.left_out.items()]
    counts = _given(would_cancel=expected.would_cancel, left_out=left_out)
    fields = _flat(expected, expected.payoff) | counts
    if isinstance(expected, ExpectedNow) and (filled := expected.if_filled):
        fields["health_if_filled"] = filled[0].health
        if len(filled) == 1:
            fields["liquidation_apr_if_filled"] = filled[0].liquidation_apr
    return fields


def _previewed(preview: Previewed) -> dict[str, Any]:
    return {
        "status": "previewed",
        "warnings": preview.expected.warnings + preview.warnings,
        **_expected(preview.expected),
        **(vars(preview.verdict) if preview.verdict else {}),
        **_given(orders=[*map(StopOrder.of_stop, preview.orders)]),
    }


def _outcome(outcome: Outcome) -> dict[str, Any]:
    tidied = outcome.tidied
    fields = _flat(outcome, *outcome.effects) | _given(
        filled_before_cancel=outcome.missed[:_MAX_IDS],
        reversed=bool(outcome.reversed_to),
        position_after=outcome.reversed_to,
        stops_cancelled=[*map(StopOrder.of_stop, tidied.stops_cancelled)],
        closes_cancelled=tidied.closes_cancelled,
        take_profits_placed=[*map(StopOrder.of_stop, tidied.take_profits_placed)],
        stops_left=[*map(StopOrder.of_stop, tidied.stops_left)],
        closes_left=tidied.closes_left,
        audit=outcome.audit and _audit(outcome.audit),
    )
    if (ids := outcome.cancelled) is not None:
        fields |= {"cancelled_count": len(ids), "cancelled_order_ids": ids[:_MAX_IDS]}
    return fields


def _audit(audit: outcomes.Audit) -> Audit:
    proved = [Proved.of(audit, tx_hash=tx, block=n) for tx, n in (audit.blocks or {}).items()]
    return Audit.of(
        asked=audit,
        previewed=audit.expected and _expected(audit.expected),
        judged=audit.verdict,
        signed=audit,
        proved=None if audit.blocks is None else proved,
        history=[{"at": at, "status": status} for at, status in audit.history],
    )


def _given(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
