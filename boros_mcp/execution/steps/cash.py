"""Moving cash between margin accounts, and turning it into gas balance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from boros_mcp.execution.figures import CashMove, GasPayment
from boros_mcp.execution.snapshot import ChainSnapshot
from boros_mcp.execution.steps.step import After, Forecast, MarketStep
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.units import WAD, Cash, Usd, amount_text
from boros_mcp.risk.commitments import Commitment
from boros_mcp.risk.limits import Price


@dataclass(frozen=True)
class Transfer(MarketStep, kind="Transfer"):
    amount: Cash  # Positive moves cash from cross margin to the market's isolated account.

    def margin_accounts(self, snapshot: ChainSnapshot) -> Sequence[MarketAcc]:
        return [snapshot.cross_acc(self.market_id), snapshot.acc(self.market_id, cross=False)]

    def ends(self, owner: str, token_id: int) -> tuple[MarketAcc, MarketAcc]:
        """The account that pays, and the one that receives."""
        cross, isolated = (
            MarketAcc.of(owner, token_id),
            MarketAcc.of(owner, token_id, self.market_id),
        )
        return (cross, isolated) if self.amount > 0 else (isolated, cross)

    def calls(self, snapshot: ChainSnapshot) -> list[Call]:
        return [snapshot.call("cashTransfer", (self.market_id, self.amount))]

    def forecast(self, snapshot: ChainSnapshot, returns: Sequence[Any], after: After) -> Forecast:
        token_id = snapshot.market(self.market_id).token_id
        move = CashMove(
            market_id=self.market_id,
            direction="cross_to_isolated" if self.amount > 0 else "isolated_to_cross",
            amount=abs(self.amount),
            collateral=snapshot.labels.token(token_id),
        )
        line = (
            f"Move {amount_text(move.amount)} {move.collateral} "
            f"{'into' if self.amount > 0 else 'out of'} isolated margin of "
            f"{snapshot.labels.named(self.market_id)}"
        )
        return Forecast(details=move, line=line)


@dataclass(frozen=True)
class GasTopUp(MarketStep, kind="GasTopUp"):
    """Its market selects the token, and the account where that is isolated."""

    dollars: Usd
    cross: bool = True
    amount: Cash = Cash(0)  # Fixed by `fix_bounds`.

    def margin_accounts(self, snapshot: ChainSnapshot) -> Sequence[MarketAcc]:
        if self.cross:
            return [snapshot.cross_acc(self.market_id)]
        return [snapshot.acc(self.market_id, cross=False)]

    def fix_bounds(self, snapshot: ChainSnapshot) -> Self:
        """At the price that the limits count, so neither a fall nor a lie can overspend."""
        if self.amount:
            return self
        token_id = snapshot.market(self.market_id).token_id
        counted = snapshot.limits.prices.get(token_id)
        price = self._price(counted) if counted else snapshot.labels.usd(token_id, WAD)
        # Boros's builder takes the amount in the token's own decimals.
        asset = snapshot.labels.assets.get(token_id)
        unit = 10 ** (18 - asset.decimals) if asset and 0 <= asset.decimals <= 18 else 1
        if not price or not (amount := self.dollars * WAD // price // unit * unit):
            raise BorosError(
                "API_UNAVAILABLE",
                "That amount cannot be converted at a known price of this collateral.",
                hint="Try a whole dollar or more, or pay from the wallet with vault_pay_treasury.",
            )
        return replace(self, amount=Cash(amount))

    def _price(self, counted: Price) -> int:
        return counted.usd

    def calls(self, snapshot: ChainSnapshot) -> list[Call]:
        return [snapshot.call("payTreasury", (self.cross, self.market_id, self.amount))]

    def forecast(self, snapshot: ChainSnapshot, returns: Sequence[Any], after: After) -> Forecast:
        token_id = snapshot.market(self.market_id).token_id
        token, credit = snapshot.labels.token(token_id), snapshot.labels.usd(token_id, self.amount)
        details = GasPayment(paid=self.amount, collateral=token, credit_usd=credit)
        line = f"Pay {amount_text(self.amount)} {token} to Boros as gas balance, for good"
        return Forecast([], [Commitment(token_id, gas=self.amount)], details, line)
