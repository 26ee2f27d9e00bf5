"""Leads a newcomer from the approval to a first trade, on one page."""

import asyncio
from typing import NamedTuple

from boros_mcp.agent import readiness
from boros_mcp.agent.profile import Profile
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.protocol.abi import TOKEN
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import WAD, Cash, about, amount_text
from boros_mcp.venue.api import indexer
from boros_mcp.venue.best_effort import if_available
from boros_mcp.wallet.actions import limits_form
from boros_mcp.wallet.actions.transfers.deposits import PayTreasury
from boros_mcp.wallet.actions.transfers.steps import TransferStep
from boros_mcp.wallet.screen import Field, Guidance, Milestone
from boros_mcp.wallet.task import Form, Task

_STEPS = ("Approve", "Deposit", "Add gas", "First trade")
_SUGGESTED_GAS_USD = 5


class _Names(NamedTuple):
    token: str
    amount: str


_DEPOSIT, _GAS = _Names("tokenId", "amount"), _Names("gasTokenId", "gasAmount")


class Onboarding:
    def __init__(self, profile: Profile, stops: StopReader, guard: Task | None = None) -> None:
        """`guard` is a guard's set-up. Its signer pays the deposit, and there is no gas balance."""
        self._guard = guard
        self.token_ids: set[int] = set()
        """If any, the only collaterals in which the key can trade."""
        self._profile, self._venue, self._stops = profile, profile.venue, stops
        # Boros's API shows a gas payment only some seconds after the chain has proved it.
        self._gas_payment: PayTreasury | None = None
        self._has_gas = False

    async def guidance(self, owner: str | None) -> Guidance:
        done = await self._progress(owner)
        milestones = [Milestone(*pair) for pair in zip(_STEPS, done, strict=True)]
        if self._guard:
            milestones = [Milestone("Set up", done[0]), milestones[1], milestones[3]]
        approved, funded, has_gas, traded = done
        if not owner or not approved:
            return Guidance(milestones, "", "")
        if not funded:
            lead = (
                "Trades need collateral on Boros, and each market takes only one token. You can "
                "withdraw it whenever it is not in use."
            )
            return Guidance(milestones, "Next: deposit", lead, await self._fields(owner, _DEPOSIT))
        if not has_gas:
            lead = (
                "Boros sends each trade to the chain, and charges its gas to a dollar balance. "
                f"About ${_SUGGESTED_GAS_USD} lasts for many trades. The amount is in the token, "
                "and the next page shows it in dollars before you sign."
            )
            fields = await self._fields(owner, _GAS, _SUGGESTED_GAS_USD)
            return Guidance(milestones, "Next: add gas", lead, fields)
        if traded:
            return Guidance(milestones, "You are trading", "Ask for the dashboard to follow along.")
        return Guidance(
            milestones,
            "Next: your first trade",
            "Go back to your assistant, and ask for it in your own words. For example:",
            example="Show me the Boros markets for my collateral, and preview a $100 long in one.",
        )

    async def follow(self, owner: str, form: Form) -> Task:
        """The fields' names say which step the form was for, however stale its tab is."""
        is_gas = _GAS.amount in form
        names = _GAS if is_gas else _DEPOSIT
        _, funded, has_gas, _ = await self._progress(owner)
        if has_gas if is_gas else funded:
            message = f"The {'gas payment' if is_gas else 'deposit'} is already done."
            raise BorosError("INVALID_PARAMS", message, hint="Nothing more was asked for.")
        token_id = limits_form.number(form, names.token, "Token") // WAD
        if not (amount := limits_form.number(form, names.amount, "Amount")):
            raise limits_form.invalid("Amount", "to be above 0")
        if not (asset := (await self._venue.directory.collaterals()).get(token_id)):
            raise limits_form.invalid("Token", "one of the tokens in the list")
        if amount * 10**asset.decimals % WAD:
            wanted = f"at most {asset.decimals} decimals for {asset.symbol}"
            raise limits_form.invalid("Amount", wanted)
        step = TransferStep(
            kind="vault_pay_treasury" if is_gas else "deposit",
            token_id=token_id,
            human_amount=Cash(amount),
        )
        task = await step.task(self._profile, self._stops)
        task.guide = self
        if isinstance(task, PayTreasury):
            self._gas_payment = task
        return task

    async def _progress(self, owner: str | None) -> tuple[bool, bool, bool, bool]:
        current = self._profile.keystore.identity()
        if not owner or not current or current.owner != owner:
            return False, False, False, False
        self._has_gas |= bool(self._gas_payment and self._gas_payment.is_proved)
        held, gas = await asyncio.gather(self._venue.holdings.read(owner), self._finds_gas(owner))
        funded = readiness.has_collateral(held)
        return True, funded, gas, any(p.size or p.orders for _, p in held.entered())

    async def _finds_gas(self, owner: str) -> bool:
        if self._guard:
            return True
        if not self._has_gas:
            usd = await if_available(indexer.gas_balance(self._venue.api, owner))
            self._has_gas |= usd is not None and readiness.gas_level(usd) == "enough"
        return self._has_gas

    async def _fields(self, owner: str, names: _Names, suggested_usd: int = 0) -> list[Field]:
        """The token of which the wallet holds the most dollars comes first."""
        assets = list((await self._venue.directory.collaterals()).values())
        assets = [a for a in assets if a.token_id in self.token_ids] or assets
        owner = (self._guard and self._guard.signer) or owner
        held = await self._venue.chain.read(
            *(TOKEN.call(a.address, "balanceOf", owner) for a in assets)
        )
        balances = [(a, raw * WAD // 10**a.decimals) for a, raw in zip(assets, held, strict=True)]
        balances.sort(key=lambda pair: -pair[1] * pair[0].price)
        options = [(str(a.token_id), f"{a.symbol} ({about(has)} in wallet)") for a, has in balances]
        if not options:
            return []
        first = balances[0][0]
        suggested = round(suggested_usd * WAD * WAD // first.price, -12) if first.price else 0
        return [
            Field(names.token, "Token", options[0][0], "select", options=options),
            Field(names.amount, "Amount", amount_text(suggested) if suggested else ""),
        ]
