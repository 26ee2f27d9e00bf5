"""Requesting a withdrawal, and taking the request back."""

from collections.abc import Sequence

from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.units import date_text, health_text, span_text
from boros_mcp.wallet.actions.transfers.base import Funds, TransferTask
from boros_mcp.wallet.actions.transfers.collateral import Collateral
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.task import Ending, Form, Stray, Transaction

_THIN_PERCENT = 50  # Free margin, as a share of the initial margin.


class Withdraw(TransferTask):
    tool, title, button = "withdraw", "Withdraw from Boros", "Request withdrawal"
    verb = "Request"
    _totals: frozenset[int] = frozenset()
    lead = (
        "The amount leaves your cross margin at once. After a waiting time, Boros sends it "
        "to your wallet, and nowhere else."
    )

    def warnings(self, now: Funds) -> Sequence[str]:
        wait = f"The waiting time is {span_text(now.cooldown)}. Until then you can cancel."
        restart = f"The {self.token.text(now.pending)} already on its way starts its wait again."
        return [*self._margin_warnings(now), wait, *([restart] if now.pending else [])]

    def _margin_warnings(self, now: Funds) -> list[str]:
        left = self.after(now).margin
        if self.refusal(now) or left.free_margin >= left.initial_margin * _THIN_PERCENT // 100:
            return []
        warning = (
            "This leaves your positions and orders little more than the margin that Boros "
            "requires, so they will be nearer to liquidation."
        )
        if left.health:
            warning += f" Health falls to {health_text(left.health)}, and liquidation is below 1."
        return [warning]

    def refusal(self, now: Funds) -> BorosError | None:
        free = max(0, now.margin.free_margin) // self.token.scale
        if self.amount <= free:
            return None
        return BorosError(
            "INSUFFICIENT_MARGIN",
            f"At most {self.token.text(free)} is free in cross "
            "margin. Any more is held for positions and orders, or is in isolated margin.",
            hint="Withdraw less, or first use close_position, cancel_orders or cash_transfer.",
        )

    def after(self, now: Funds) -> Funds:
        return self._moved(now, margin=-self.amount, pending=self.amount)

    def call(self) -> Call:
        token_id = self.token.token_id
        return self.chain.contracts.router("requestVaultWithdrawal", token_id, self.amount)

    def proof(self, account: str, now: Funds) -> ExpectedEvent:
        token_id = self.token.token_id
        # The event gives the total, and an earlier request may be paid out meanwhile.
        # Any request that the wallet still holds may come first, too.
        self._totals |= {self.amount + before for before in (0, now.pending, *self._totals)}
        totals = sorted(self._totals)
        return self._proof(
            "VaultWithdrawalRequested", root=account, tokenId=token_id, totalUnscaledAmount=totals
        )

    def ending(self, now: Funds, event: Event) -> Ending:
        total, ready = event.args["totalUnscaledAmount"], event.args["start"] + now.cooldown
        facts = Facts(
            pending_withdrawal=self.token.cash(total),
            cooldown_seconds=now.cooldown,
            available_at=ready,
            message="Boros pays the wallet after the cooldown. cancel_withdraw takes it back.",
        )
        text = f"Boros sends {self.token.text(total)} to your wallet after {date_text(ready)}."
        text += " Until then, your assistant can give you a link to cancel it."
        return Ending("Withdrawal requested", text, facts)

    async def stray(self, event: Event) -> Stray:
        root, token = event.args["root"], await Collateral.read(self.chain, event.args["tokenId"])
        total = token.text(event.args["totalUnscaledAmount"])
        return Stray(root, f"{total} is now being withdrawn to {root}.")


class WithdrawAll(Withdraw):
    """All that is free, for whichever wallet connects. Its first request fixes the amount."""

    def refusal(self, now: Funds) -> BorosError | None:
        if self.amount:
            return super().refusal(now)
        message = f"No {self.token.symbol} is free in this wallet's cross margin."
        return BorosError("INSUFFICIENT_MARGIN", message, hint="Connect the wallet that deposited.")

    async def next(self, account: str, form: Form) -> Transaction:
        request = await super().next(account, form)
        self.facts |= Facts(human_amount=self.token.cash(self.amount))
        return request

    async def _funds(self, account: str) -> Funds:
        now = await super()._funds(account)
        if not self.owner:
            self.amount = max(0, now.margin.free_margin) // self.token.scale
        return now


class CancelWithdraw(TransferTask):
    tool, title, button = "cancel_withdraw", "Cancel a withdrawal", "Cancel the withdrawal"
    force = False
    adds_up = False
    lead = "All that is waiting to be withdrawn goes back into your cross margin."

    def shown_amount(self, now: Funds | None) -> int:
        return now.pending if now else 0

    def refusal(self, now: Funds) -> BorosError | None:
        if now.pending or self.force:
            return None
        return BorosError(
            "NO_PENDING_WITHDRAWAL",
            "No withdrawal of this token is waiting. It may have been paid out already.",
            hint="See get_transfer_logs.",
        )

    def after(self, now: Funds) -> Funds:
        return self._moved(now, margin=now.pending, pending=-now.pending)

    def call(self) -> Call:
        return self.chain.contracts.router("cancelVaultWithdrawal", self.token.token_id)

    def proof(self, account: str, now: Funds) -> ExpectedEvent:
        token_id = self.token.token_id
        return self._proof("VaultWithdrawalCanceled", root=account, tokenId=token_id)

    def ending(self, now: Funds, event: Event) -> Ending:
        amount = event.args["totalUnscaledAmount"]
        text = f"{self.token.text(amount)} is back in your cross margin."
        return Ending("Withdrawal cancelled", text, Facts(cancelled_amount=self.token.cash(amount)))
