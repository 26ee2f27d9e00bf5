"""What deposits and withdrawals share: the balances before and after, and the page."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from boros_mcp.protocol.abi import MARKET_HUB, TOKEN, Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import CROSS, MarketAcc
from boros_mcp.protocol.state import AccountState
from boros_mcp.protocol.units import WAD, Cash, Usd, about, health_text, usd_text
from boros_mcp.venue.chain import Chain
from boros_mcp.wallet.actions.transfers.collateral import Collateral
from boros_mcp.wallet.facts import BalanceChange, Balances, Facts
from boros_mcp.wallet.network_fee import network_fee
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.screen import Figure, NetworkFee, Row, Screen, Section
from boros_mcp.wallet.task import Ending, Form, Task, Transaction


@dataclass(frozen=True)
class Funds:
    """Amounts are in the token's own decimals, except those of `margin`."""

    wallet: int
    allowance: int
    margin: AccountState
    pending: int
    cooldown: int
    # Where a signer acts for a Safe, `wallet` is the signer's, and `allowance` is the Safe's.
    in_safe: int = 0
    due: int = 0  # Of `pending`, once its cooldown is over.
    due_at: int = 0


class TransferTask(Task):
    """One transaction on the Router, proved by one event of MarketHub."""

    lead = ""  # It may name the {margin}.
    verb = ""  # With the amount, it names the step. Without one, the button does.
    takes_from_wallet = False
    touches_margin = True
    adds_up = True
    is_proved = False

    def __init__(
        self,
        chain: Chain,
        owner: str | None,
        token: Collateral,
        amount: int,
        price: Usd | None,
        market: tuple[int, str] | None = None,
    ) -> None:
        """`amount` is in the token's own decimals. `market` is an isolated one's id and name."""
        super().__init__(chain, owner, Facts(token_id=token.token_id, symbol=token.symbol))
        if amount:
            self.facts |= Facts(human_amount=token.cash(amount))
        self.token, self.amount, self.price = token, amount, price
        self.market_id, name = market or (CROSS, "")
        self._margin_name = f"isolated margin for {name}" if name else "cross margin"

    @property
    def _step(self) -> str:
        has_amount = self.verb and self.amount
        return f"{self.verb} {self.token.text(self.amount)}" if has_amount else self.button

    @property
    def summary(self) -> str:
        return f"{self.title}: {self.token.text(self.amount)}" if self.amount else self.title

    def after(self, now: Funds) -> Funds:
        raise NotImplementedError

    def call(self) -> Call:
        raise NotImplementedError

    def proof(self, account: str, now: Funds) -> ExpectedEvent:
        raise NotImplementedError

    def ending(self, now: Funds, event: Event) -> Ending:
        raise NotImplementedError

    def warnings(self, now: Funds) -> Sequence[str]:
        return ()

    def preparations(self, account: str, now: Funds) -> Sequence[Transaction]:
        """Through a Safe, the tokens go from its signer to the Safe, and from there to Boros."""
        router, needed, steps = self.chain.network.router, self._from_wallet(now), []

        async def allowed() -> bool:
            return not self._must_allow(await self._funds(account))

        if self._must_allow(now):
            name, taker = ("your Safe", account) if self.signer else ("Boros", router)
            step = f"Let {name} take exactly {self.token.text(needed)}"
            call = TOKEN.call(self.token.address, "approve", taker, needed)
            steps.append(Transaction(step, call, until=allowed, is_wallets_own=bool(self.signer)))
        if self.signer and self.takes_from_wallet:
            token = partial(TOKEN.call, self.token.address)
            calls = [token("transferFrom", self.signer, account, needed)] if needed else []
            calls.append(token("approve", router, self.amount))
            steps += [Transaction(self._step, call) for call in calls]
        return steps

    async def more_rows(self, account: str, *, is_refused: bool) -> Sequence[Row]:
        return ()

    def shown_amount(self, now: Funds | None) -> int:
        return self.amount

    def refusal(self, now: Funds) -> BorosError | None:
        if self.takes_from_wallet and now.wallet < self._from_wallet(now):
            return BorosError(
                "INSUFFICIENT_BALANCE",
                f"The wallet holds {self.token.text(now.wallet)} "
                f"on {self.chain.network.name}, which is too little.",
                hint="Fund the wallet there, or choose a smaller amount.",
            )
        return None

    async def preview(self) -> Facts:
        if not self.owner:
            return Facts()
        now = await self._checked(self.owner)
        before, after = self._state(now), self._state(self.after(now))
        return Facts(simulation=BalanceChange(pre_user_state=before, post_user_state=after))

    async def begin(self) -> None:
        if self.owner:
            await self._checked(self.owner)

    async def screen(self, account: str | None) -> Screen:
        now = await self._funds(account) if account else None
        amount = self.shown_amount(now)
        worth = f"about {usd_text(usd)}" if (usd := self._usd(amount)) else ""
        figure = Figure(self.token.text(amount), worth) if amount else None
        contracts = [
            Row("Boros Router", self.chain.network.router),
            Row("Token", self.token.address),
        ]
        details = Section("Contracts", contracts, folded=True)
        lead = self.lead.format(margin=self._margin_name)
        if not (account and now):
            return Screen(lead, figure, [details], fee=NetworkFee())
        refusal = self.refusal(now)
        rows = self._rows(now, None if refusal else self.after(now))
        changes = Section(
            "Balances", [*rows, *await self.more_rows(account, is_refused=bool(refusal))]
        )
        preparations = self.preparations(account, now)
        first = [step for step in preparations if step.until]
        whole = None if refusal else Transaction(self._step, self.call(), after=preparations)
        return Screen(
            lead,
            figure,
            [changes, details],
            self.warnings(now),
            steps=[*(each.step for each in first), self._step],
            obstacle=f"{refusal.message} {refusal.hint}" if refusal else None,
            fee=await network_fee(self, account, whole),
        )

    async def next(self, account: str, form: Form) -> Transaction:
        now = await self._checked(account)
        first = self.preparations(account, now)
        return Transaction(self._step, self.call(), self.proof(account, now), after=first)

    async def proved(self, account: str, event: Event) -> Ending:
        now = await self._funds(account)
        self.is_proved = True
        return replace(self.ending(now, event), sections=[Section("Balances now", self._rows(now))])

    def _from_wallet(self, now: Funds) -> int:
        """What the Safe already holds goes first."""
        return max(0, self.amount - now.in_safe) if self.takes_from_wallet else 0

    def _usd(self, amount: int) -> Usd:
        return Usd(self.token.cash(amount) * (self.price or 0) // WAD)

    def _proof(self, event: str, **args: object) -> ExpectedEvent:
        return ExpectedEvent.of(self.chain.network.market_hub, MARKET_HUB[event], **args)

    def _acc(self, account: str) -> MarketAcc:
        return MarketAcc.of(account, self.token.token_id, self.market_id)

    def _must_allow(self, now: Funds) -> bool:
        """Before a second request, the allowance is cut to what pays for only one."""
        needed = self._from_wallet(now)
        pays_twice = self.is_in_doubt and now.allowance >= 2 * needed
        return bool(needed) and (now.allowance < needed or pays_twice)

    def _moved(self, now: Funds, wallet: int = 0, margin: int = 0, pending: int = 0) -> Funds:
        held, cash = now.margin, self.token.cash(margin)
        held = replace(held, cash=Cash(held.cash + cash), free_margin=Cash(held.free_margin + cash))
        from_safe = min(now.in_safe, max(0, -wallet))
        now = replace(now, wallet=now.wallet + from_safe, in_safe=now.in_safe - from_safe)
        return replace(now, wallet=now.wallet + wallet, margin=held, pending=now.pending + pending)

    async def _checked(self, account: str) -> Funds:
        now = await self._funds(account)
        if refusal := self.refusal(now):
            raise refusal
        return now

    async def _funds(self, account: str) -> Funds:
        contracts, token, acc = self.chain.contracts, self.token, self._acc(account)
        signer = self.signer
        taker = account if signer else self.chain.network.router
        reads = [
            TOKEN.call(token.address, "balanceOf", signer or account),
            TOKEN.call(token.address, "allowance", signer or account, taker),
            TOKEN.call(token.address, "balanceOf", account),
            contracts.hub("getUserWithdrawalStatus", account, token.token_id),
            contracts.hub("getPersonalCooldown", account),
        ]
        snapshot = await self.chain.snapshot(accs=[acc], extra=reads)
        wallet, allowance, own, withdrawal, cooldown = snapshot.extra
        pending, due_at = withdrawal["unscaled"], withdrawal["start"] + cooldown
        due = pending if due_at <= snapshot.head.time else 0
        margin, in_safe = snapshot.accounts[acc], own if signer else 0
        return Funds(wallet, allowance, margin, pending, cooldown, in_safe, due, due_at)

    def _state(self, side: Funds) -> Balances:
        return Balances(
            wallet_balance=self.token.cash(side.wallet),
            collateral_balance=side.margin.equity,
            pending_withdrawal=self.token.cash(side.pending),
            health=side.margin.health,
        )

    def _rows(self, now: Funds, after: Funds | None = None) -> list[Row]:
        def texts(side: Funds) -> dict[str, str]:
            symbol, scale = self.token.symbol, self.token.scale
            where = "cross" if self.market_id == CROSS else "isolated"
            return {
                "Your wallet": about(side.wallet * scale, symbol),
                "Your Safe": about(side.in_safe * scale, symbol),
                f"On Boros, {where} margin": about(side.margin.equity, symbol),
                "Being withdrawn": about(side.pending * scale, symbol),
                "Health (liquidation below 1)": health_text(side.margin.health),
            }

        before, later = texts(now), texts(after or now)
        idle = {
            "On Boros, cross margin": not self.touches_margin,
            "Your Safe": not now.in_safe,
            "Being withdrawn": not now.pending,
            "Health (liquidation below 1)": not (now.margin.health and self.touches_margin),
        }
        return [
            Row(label, text, later[label] if later[label] != text else None)
            for label, text in before.items()
            if later[label] != text or not idle.get(label)
        ]
