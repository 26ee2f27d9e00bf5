"""The page on which the owner approves one previewed action that is beyond the limits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from boros_mcp.execution.approval import Approval, NeedsApproval
from boros_mcp.execution.engine import Engine
from boros_mcp.execution.figures import AmmDeposit, AmmWithdrawal, Expected, Fill
from boros_mcp.execution.outcomes import Outcome
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import about, health_text, rate_text, usd_text
from boros_mcp.risk.waivers import DRIFT_PERCENT
from boros_mcp.venue.chain import Chain
from boros_mcp.wallet import failures
from boros_mcp.wallet.actions.limits_offer import changed_meanwhile
from boros_mcp.wallet.facts import Facts, StopFacts
from boros_mcp.wallet.screen import Row, Screen, Section
from boros_mcp.wallet.task import Ending, Form, Signature, Task

_STEP = "Sign the message (no gas)"
_HEALTH = "Health afterwards (liquidation below 1)"
_OWN_COSTS = Row(
    "The action itself",
    "Its usual fees",
    note="Trading fees come out of your collateral, and gas out of what you have prepaid.",
)


class ApproveTrade(Task):
    tool, title, button = "confirm_action", "Approve one action", "Approve and send"

    def __init__(self, chain: Chain, engine: Engine[Any, Any, Any], needed: NeedsApproval) -> None:
        signed = needed.message.values
        facts = Facts(preview_id=signed["previewId"], breaches=needed.verdict.breaches)
        super().__init__(chain, signed["account"], facts)
        self._engine, self._needed = engine, needed

    async def screen(self, account: str | None) -> Screen:
        needed = self._needed
        drift = (
            "You lift only the limits named here. If the market moves meanwhile, each figure in "
            f"this box may get up to {DRIFT_PERCENT}% worse. Beyond that, this page asks you again."
        )
        action = Section("The action", points=needed.lines)
        return Screen(
            "Your assistant asks for something beyond your limits. Your signature allows exactly "
            "this, once, and it is sent at once. The limits stay as they are.",
            sections=[action, *_figures("Expected", needed.expected)],
            warnings=[breach.message for breach in needed.verdict.breaches] + [drift],
            steps=[_STEP],
            other_costs=[_OWN_COSTS],
        )

    async def next(self, account: str, form: Form) -> Signature:
        return Signature(_STEP, self._needed.message)

    async def signed(self, request: Signature, signature: bytes) -> Ending:
        approval = Approval(signature, self._needed.verdict.breaches)
        try:
            traded = await self._engine.confirm(request.message.values["previewId"], approval)
        except NeedsApproval as needed:
            self._needed = needed
            self.facts |= Facts(breaches=needed.verdict.breaches)
            raise changed_meanwhile("The breaches of your limits have") from None
        except BorosError as error:
            return failures.broken(error)
        assert isinstance(traded, Outcome)
        facts = Facts(
            trade_action_id=traded.action_id,
            tx_hash=traded.tx_hash,
            stops_left=tuple(map(StopFacts.of, traded.tidied.stops_left)),
            stops_cancelled=tuple(map(StopFacts.of, traded.tidied.stops_cancelled)),
            warnings=traded.warnings,
        )
        sections = [Section("The action", points=self._needed.lines), *_figures("", traded)]
        problem = traded.error
        if problem is None:
            return Ending("Approved and done", "The chain confirms the action.", facts, sections)
        if unknown := traded.status == "unknown":
            hint = f"Follow it with get_action on {traded.action_id}. Do not repeat it."
            problem = replace(problem, hint=hint)
        headline = "Sent, and not confirmed yet" if unknown else "It did not go through"
        return Ending(headline, problem.message, facts, sections, problem, unknown)


def _size(size: int) -> str:
    return about(size, "YU")


def _figures(title: str, trade: Expected | Outcome) -> list[Section]:
    leg = trade.legs[0] if len(trade.legs) == 1 else None
    payoff, after = trade.payoff if isinstance(trade, Expected) else None, trade.after
    paying = trade.details if isinstance(trade.details, AmmDeposit | AmmWithdrawal) else leg

    def cash(amount: int) -> str:
        text = about(amount, paying.collateral if paying else "")
        if leg and leg.size_usd and leg.size:
            return f"{text} ({usd_text(amount * leg.size_usd // leg.size)})"
        return text

    figures: list[tuple[str, int | None, Callable[[int], str]]] = [
        ("Size, in dollars of notional", leg.size_usd if leg else None, usd_text),
        ("Filled at once", (leg.filled_size or None) if leg else None, _size),
        ("Left on the book", (leg.resting_size or None) if leg else None, _size),
        ("Average rate", leg.average_apr if leg else None, rate_text),
        ("Mark rate", leg.mark_apr if leg else None, rate_text),
        ("Margin", (payoff.margin_required or None) if payoff else None, cash),
        ("Fee", (paying.fee or None) if paying else None, cash),
        (_HEALTH, after.health_after if after else None, health_text),
        ("Liquidation rate", after.liquidation_apr if after else None, rate_text),
    ]
    rows = [Row(label, text(figure)) for label, figure, text in figures if figure is not None]
    rows = [*_batch_rows(trade.legs), *rows]
    return [Section(title, rows)] if rows else []


def _batch_rows(legs: Sequence[Fill]) -> list[Row]:
    if len(legs) < 2:
        return []
    rows = [
        Row(
            f"{leg.side.word.capitalize()} in {leg.symbol}",
            _size(leg.size) if leg.size_usd is None else usd_text(leg.size_usd),
            note=f"Filled at once: {_size(leg.filled_size)}. "
            f"Fee: {about(leg.fee, leg.collateral)}.",
        )
        for leg in legs
    ]
    if all(leg.size_usd is not None for leg in legs):
        rows.append(Row("Notional in all", usd_text(sum(leg.size_usd or 0 for leg in legs))))
    return rows
