"""A withdrawal from a guarded account, which Boros pays to the Safe, and its way on from there."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from boros_mcp.protocol.abi import TOKEN, Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.units import Cash, date_text
from boros_mcp.venue.holdings import Holdings, HoldingsReader
from boros_mcp.wallet.actions.transfers.base import Funds, TransferTask
from boros_mcp.wallet.actions.transfers.withdrawals import Withdraw
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.screen import Guidance, Row
from boros_mcp.wallet.task import Ending, Form, Task, Transaction


def idle_isolated(held: Holdings, token_id: int) -> dict[int, Cash]:
    """By market, the isolated cash that backs nothing. A guard's key cannot bring it back."""
    return {
        acc.market_id: account.cash
        for acc, account in held.accounts.items()
        if acc.token_id == token_id and not acc.is_cross and account.cash > 0
        if not any(position.size or position.orders for position in account.positions.values())
    }


class GuardedWithdraw(Withdraw):
    lead = (
        "The amount leaves your cross margin at once. After a waiting time, Boros sends it "
        "to your Safe, and nowhere else."
    )
    holdings: HoldingsReader
    _idle: dict[int, Cash]
    _gathers = True

    async def next(self, account: str, form: Form) -> Transaction:
        request = await super().next(account, form)
        return replace(
            request, after=[self._gathering(account, *each) for each in self._idle.items()]
        )

    async def proved(self, account: str, event: Event) -> Ending:
        self._gathers = False
        return await super().proved(account, event)

    def ending(self, now: Funds, event: Event) -> Ending:
        ending = super().ending(now, event)
        text = ending.text.replace("your wallet", "your Safe")
        message = "Boros pays the Safe after the cooldown."
        if self.signer:
            self.guide = _OnToWallet(
                self, event.args["totalUnscaledAmount"], event.args["start"] + now.cooldown
            )
            message += " Then withdraw with fromSafe sends it on to the owner's wallet."
        return replace(ending, text=text, facts=ending.facts | Facts(message=message))

    def _gathering(self, account: str, market_id: int, cash: Cash) -> Transaction:
        async def is_back() -> bool:
            held = await self.holdings.read(account)
            return market_id not in idle_isolated(held, self.token.token_id)

        call = self.chain.contracts.router("cashTransfer", (market_id, -cash))
        return Transaction(f"Bring back the margin of market {market_id}", call, until=is_back)

    async def _funds(self, account: str) -> Funds:
        """Idle isolated cash counts as cross margin, where that alone would not do."""
        now, self._idle = await super()._funds(account), {}
        if not (self._gathers and self.refusal(now)):
            return now
        self._idle = idle_isolated(await self.holdings.read(account), self.token.token_id)
        margin, more = now.margin, sum(self._idle.values())
        cash, free = Cash(margin.cash + more), Cash(margin.free_margin + more)
        return replace(now, margin=replace(margin, cash=cash, free_margin=free))


class PayOut(TransferTask):
    tool, title, button = "withdraw", "Send it to your wallet", "Send"
    verb = "Send"
    touches_margin = False
    lead = "This moves tokens from your Safe to the wallet that you connect, which owns the Safe."

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.facts |= Facts(from_safe=True)

    def refusal(self, now: Funds) -> BorosError | None:
        if not self.signer:
            return BorosError(
                "INVALID_PARAMS",
                "No single wallet acts for this Safe here, so what Boros pays stays in the Safe.",
                hint="Its owners can send it on with Safe's own app.",
            )
        if self.amount <= now.in_safe + now.due:
            return None
        message = f"The Safe holds {self.token.text(now.in_safe + now.due)}."
        if now.pending and not now.due:
            message += f" {self.token.text(now.pending)} arrives after {date_text(now.due_at)}."
        return BorosError("INSUFFICIENT_BALANCE", message, hint="Wait for it, or send less.")

    async def more_rows(self, account: str, *, is_refused: bool) -> Sequence[Row]:
        return [Row("Sent to", self.signer)] if self.signer else []

    def after(self, now: Funds) -> Funds:
        due = self._collected(now)
        moved = self._moved(now, wallet=self.amount, pending=-due)
        return replace(moved, in_safe=now.in_safe + due - self.amount)

    def call(self) -> Call:
        return TOKEN.call(self.token.address, "transfer", self.signer, self.amount)

    def proof(self, account: str, now: Funds) -> ExpectedEvent:
        moved = {"from": account, "to": self.signer, "value": self.amount}
        return ExpectedEvent.of(self.token.address, TOKEN["Transfer"], **moved)

    def preparations(self, account: str, now: Funds) -> Sequence[Transaction]:
        """Anyone may have a withdrawal paid once it is due, so it need not wait for Boros's bot."""
        collecting = self.chain.contracts.hub(
            "finalizeVaultWithdrawal", account, self.token.token_id
        )
        return [Transaction("Collect the withdrawal", collecting)] if self._collected(now) else []

    def ending(self, now: Funds, event: Event) -> Ending:
        return Ending("Sent", f"{self.token.text(self.amount)} is in your wallet.")

    def _collected(self, now: Funds) -> int:
        return now.due if now.in_safe < self.amount else 0


class _OnToWallet:
    def __init__(self, request: GuardedWithdraw, total: int, due_at: int) -> None:
        self._request, self._total, self._due_at = request, total, due_at

    async def guidance(self, owner: str | None) -> Guidance:
        lead = (
            f"After {date_text(self._due_at)}, one more transaction sends it on. Continue here "
            "then, or ask your assistant to withdraw it from the Safe."
        )
        return Guidance((), "Next: from your Safe to your wallet", lead, has_next=True)

    async def follow(self, owner: str, form: Form) -> Task:
        request = self._request
        task = PayOut(request.chain, owner, request.token, self._total, request.price)
        task.signer = request.signer
        return task
