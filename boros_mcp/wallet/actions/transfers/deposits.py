"""Payments from the owner's wallet: into margin, and into the gas balance."""

from collections.abc import Sequence

from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import MAIN_ACCOUNT, MarketAcc
from boros_mcp.protocol.units import WAD, cents_text, usd_text
from boros_mcp.venue.api import indexer
from boros_mcp.venue.api.client import Api
from boros_mcp.venue.best_effort import if_available
from boros_mcp.wallet.actions.transfers.base import Funds, TransferTask
from boros_mcp.wallet.actions.transfers.collateral import Collateral
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.screen import Row
from boros_mcp.wallet.task import Ending, Stray

_AMPLE_GAS_USD = 100 * WAD


class Deposit(TransferTask):
    tool, title, button = "deposit", "Deposit to Boros", "Deposit"
    takes_from_wallet = True
    verb = "Deposit"
    lead = (
        "This moves tokens from your wallet into your {margin} on Boros. "
        "Only your wallet can withdraw them, but an approved agent can trade with them."
    )

    def after(self, now: Funds) -> Funds:
        return self._moved(now, wallet=-self.amount, margin=self.amount)

    def call(self) -> Call:
        return self.chain.contracts.router(
            "vaultDeposit", MAIN_ACCOUNT, self.token.token_id, self.market_id, self.amount
        )

    def proof(self, account: str, now: Funds) -> ExpectedEvent:
        return self._proof("VaultDeposit", acc=self._acc(account), unscaledAmount=self.amount)

    def ending(self, now: Funds, event: Event) -> Ending:
        text = f"{self.token.text(self.amount)} is in your {self._margin_name}."
        return Ending("Deposited", text, Facts(collateral_balance=now.margin.equity))

    async def stray(self, event: Event) -> Stray:
        acc = MarketAcc(event.args["acc"])
        token = await Collateral.read(self.chain, acc.token_id)
        amount = token.text(event.args["unscaledAmount"])
        where = "cross margin" if acc.is_cross else f"the margin for market {acc.market_id}"
        return Stray(acc.root, f"{amount} was deposited to {where} of {acc.root}.")


class PayTreasury(TransferTask):
    tool, title, button = "vault_pay_treasury", "Top up the gas balance", "Pay"
    touches_margin = False
    takes_from_wallet = True
    verb = "Pay"
    api: Api
    lead = (
        "Boros sends your assistant's trades to the chain, and charges their gas to a dollar "
        "balance. This pays into that balance from your wallet."
    )

    def warnings(self, now: Funds) -> Sequence[str]:
        final = "A gas balance cannot be withdrawn. A few dollars last for many trades."
        if (usd := self._usd(self.amount)) > _AMPLE_GAS_USD:
            return [f"{usd_text(usd)} is far more than gas needs. Is the amount right?", final]
        return [final]

    async def more_rows(self, account: str, *, is_refused: bool) -> Sequence[Row]:
        usd = await if_available(indexer.gas_balance(self.api, account))
        if usd is None:
            return [Row("Gas balance", "Unknown: Boros does not answer")]
        more = 0 if is_refused else self._usd(self.amount)
        return [Row("Gas balance", cents_text(usd), cents_text(usd + more) if more else None)]

    def after(self, now: Funds) -> Funds:
        return self._moved(now, wallet=-self.amount)

    def call(self) -> Call:
        return self.chain.contracts.router("vaultPayTreasury", self.token.token_id, self.amount)

    def proof(self, account: str, now: Funds) -> ExpectedEvent:
        scaled = self.amount * self.token.scale
        return self._proof("PayTreasury", user=self._acc(account), amount=scaled)

    def ending(self, now: Funds, event: Event) -> Ending:
        worth = f", about {usd_text(usd)}," if (usd := self._usd(self.amount)) else ""
        paid = self.token.text(self.amount)
        text = f"Boros adds the dollar value of {paid}{worth} to your gas balance."
        return Ending("Paid", text, Facts(next_tool="get_gas_info"))

    async def stray(self, event: Event) -> Stray:
        acc = MarketAcc(event.args["user"])
        token = await Collateral.read(self.chain, acc.token_id)
        amount = token.text(event.args["amount"] // token.scale)
        return Stray(acc.root, f"{amount} was paid as gas for {acc.root}.")
