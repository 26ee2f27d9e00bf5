"""What deposits and withdrawals share: the balances before and after, and the page."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from boros_mcp.protocol.abi import MARKET_HUB, TOKEN
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import CROSS, MarketAcc
from boros_mcp.protocol.state import AccountState
from boros_mcp.protocol.units import WAD, Cash, amount_text, rate_number, usd_text
from boros_mcp.venue.chain import Chain
from boros_mcp.wallet.actions.transfers.collateral import Collateral
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.screen import (
    Figure,
    Row,
    Screen,
    Section,
    about,
    health_text,
)
from boros_mcp.wallet.task import Data, Ending, Form, Task, Transaction, obstacle


@dataclass(frozen=True)
class Balances:
    """Amounts are in the token's own decimals, except those of `margin`."""

    wallet: int
    allowance: int
    margin: AccountState
    pending: int
    cooldown: int


class TransferTask(Task):
    """One transaction on the Router, proved by one event of MarketHub."""

    takes_from_wallet = False
    touches_margin = True
    is_proved = False

    def __init__(
        self,
        chain: Chain,
        owner: str | None,
        token: Collateral,
        amount: int,
        price: int | None,
        market: tuple[int, str] | None = None,
    ) -> None:
        """`amount` is in the token's own decimals. `market` is an isolated one's id and name."""
        facts: Data = {"tokenId": token.token_id, "symbol": token.symbol}
        if amount:
            facts["humanAmount"] = amount_text(amount, token.decimals)
        super().__init__(chain, owner, facts)
        self.token, self.amount, self._price = token, amount, price
        self.market_id, self._market_name = market or (CROSS, "")

    @property
    def summary(self) -> str:
        return f"{self.title}: {self.token.text(self.amount)}" if self.amount else self.title

    def lead(self) -> str:
        raise NotImplementedError

    def step(self) -> str:
        raise NotImplementedError

    def after(self, now: Balances) -> Balances:
        raise NotImplementedError

    def transaction(self, account: str, now: Balances) -> Transaction:
        raise NotImplementedError

    def ending(self, now: Balances, event: Event) -> Ending:
        raise NotImplementedError

    def warnings(self, now: Balances) -> Sequence[str]:
        return ()

    def shown_amount(self, now: Balances | None) -> int:
        return self.amount

    def refusal(self, now: Balances) -> BorosError | None:
        if self.takes_from_wallet and now.wallet < self.amount:
            return obstacle(
                "INSUFFICIENT_BALANCE",
                f"The wallet holds {self.token.text(now.wallet)} "
                f"on {self.chain.network.name}, which is too little.",
                "Fund the wallet there, or choose a smaller amount.",
            )
        return None

    async def preview(self) -> Data:
        if not self.owner:
            return {}
        now = await self._checked(self.owner)
        sides = {"preUserState": now, "postUserState": self.after(now)}
        return {"simulation": {name: self._state(side) for name, side in sides.items()}}

    async def begin(self) -> None:
        if self.owner:
            await self._checked(self.owner)

    async def screen(self, account: str | None) -> Screen:
        now = await self._balances(account) if account else None
        amount = self.shown_amount(now)
        worth = f"about {usd_text(usd)}" if (usd := self._usd(amount)) else ""
        figure = Figure(self.token.text(amount), worth) if amount else None
        contracts = [
            Row("Boros Router", self.chain.network.router),
            Row("Token", self.token.address),
        ]
        details = Section("Contracts", contracts, folded=True)
        if now is None:
            return Screen(self.lead(), figure, [details])
        refusal = self.refusal(now)
        changes = Section("Balances", self._rows(now, None if refusal else self.after(now)))
        return Screen(
            self.lead(),
            figure,
            [changes, details],
            self.warnings(now),
            steps=[*([self._allowing] if self._must_allow(now) else []), self.step()],
            obstacle=refusal.message if refusal else None,
        )

    async def next(self, account: str, form: Form) -> Transaction:
        now = await self._checked(account)
        if not self._must_allow(now):
            return self.transaction(account, now)

        async def allowed() -> bool:
            return not self._must_allow(await self._balances(account))

        call = TOKEN.call(self.token.address, "approve", self.chain.network.router, self.amount)
        return Transaction(self._allowing, call, until=allowed)

    async def proved(self, account: str, event: Event) -> Ending:
        now, self.is_proved = await self._balances(account), True
        return replace(self.ending(now, event), sections=[Section("Balances now", self._rows(now))])

    def _usd(self, amount: int) -> int:
        return amount * self.token.scale * (self._price or 0) // WAD

    def _proof(self, event: str, **args: object) -> ExpectedEvent:
        return ExpectedEvent.of(self.chain.network.market_hub, MARKET_HUB[event], **args)

    def _acc(self, account: str) -> MarketAcc:
        return MarketAcc.of(account, self.token.token_id, self.market_id)

    @property
    def _margin_name(self) -> str:
        return f"isolated margin for {self._market_name}" if self._market_name else "cross margin"

    @property
    def _allowing(self) -> str:
        return f"Let Boros take exactly {self.token.text(self.amount)}"

    def _must_allow(self, now: Balances) -> bool:
        return self.takes_from_wallet and now.allowance < self.amount

    def _moved(self, now: Balances, wallet: int = 0, margin: int = 0, pending: int = 0) -> Balances:
        cash = margin * self.token.scale
        account = replace(
            now.margin,
            cash=Cash(now.margin.cash + cash),
            free_margin=Cash(now.margin.free_margin + cash),
        )
        return replace(
            now, wallet=now.wallet + wallet, margin=account, pending=now.pending + pending
        )

    async def _checked(self, account: str) -> Balances:
        now = await self._balances(account)
        if refusal := self.refusal(now):
            raise refusal
        return now

    async def _balances(self, account: str) -> Balances:
        contracts, token, acc = self.chain.contracts, self.token, self._acc(account)
        reads = [
            TOKEN.call(token.address, "balanceOf", account),
            TOKEN.call(token.address, "allowance", account, self.chain.network.router),
            contracts.hub("getUserWithdrawalStatus", account, token.token_id),
            contracts.hub("getPersonalCooldown", account),
        ]
        snapshot = await self.chain.snapshot(accs=[acc], extra=reads)
        wallet, allowance, pending, cooldown = snapshot.extra
        margin = snapshot.accounts[acc]
        return Balances(wallet, allowance, margin, pending["unscaled"], cooldown)

    def _state(self, side: Balances) -> Data:
        health = side.margin.health
        return {
            "walletBalance": amount_text(side.wallet, self.token.decimals),
            "collateralBalance": amount_text(side.margin.equity),
            "pendingWithdrawal": amount_text(side.pending, self.token.decimals),
            "health": None if health is None else rate_number(health),
        }

    def _rows(self, now: Balances, after: Balances | None = None) -> list[Row]:
        def texts(side: Balances) -> dict[str, str]:
            symbol, scale = self.token.symbol, self.token.scale
            where = "isolated" if self._market_name else "cross"
            return {
                "Your wallet": about(side.wallet * scale, symbol),
                f"On Boros, {where} margin": about(side.margin.equity, symbol),
                "Being withdrawn": about(side.pending * scale, symbol),
                "Health (liquidation below 1)": health_text(side.margin.health),
            }

        before, later = texts(now), texts(after or now)
        idle = {
            "On Boros, cross margin": not self.touches_margin,
            "Being withdrawn": not now.pending,
            "Health (liquidation below 1)": not (now.margin.health and self.touches_margin),
        }
        return [
            Row(label, text, later[label] if later[label] != text else None)
            for label, text in before.items()
            if later[label] != text or not idle.get(label)
        ]
