"""Adding cash to a market's AMM and taking it out. LP tokens sit in sub-account 255."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from boros_mcp.execution.figures import AmmDeposit, AmmWithdrawal
from boros_mcp.execution.snapshot import Amm, ChainSnapshot
from boros_mcp.execution.steps.bounds import InstantFill, tighter
from boros_mcp.execution.steps.step import After, Forecast, MarketStep
from boros_mcp.notices import warn
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import AMM_ACCOUNT, MarketAcc, Side, Trade
from boros_mcp.protocol.units import POINT, WAD, Cash, Rate, Size, amount_text, ceil_div
from boros_mcp.risk.close_cost import allowance
from boros_mcp.risk.commitments import Commitment

_SWAP_ROOM = POINT // 5  # How far the pool may move between the preview and the block.


def lp_holder(snapshot: ChainSnapshot, market_id: int) -> MarketAcc:
    return MarketAcc.of(snapshot.owner, snapshot.market(market_id).token_id, market_id, AMM_ACCOUNT)


def sweep(snapshot: ChainSnapshot, market_id: int) -> Call:
    """Returns the holder's cash to cross margin."""
    return snapshot.call("ammCashTransfer", (market_id, 0, True), AMM_ACCOUNT)


@dataclass(frozen=True)
class _Liquidity(MarketStep):
    """Both directions trade the AMM's share of position, at the market's rate."""

    amount: int
    minimum: int | None = None  # None until the preview gives it.
    swap_side: Side | None = None  # This and the rate are fixed by `fix_bounds`.
    swap_rate: Rate = Rate(0)

    def margin_accounts(self, snapshot: ChainSnapshot) -> Sequence[MarketAcc]:
        return [snapshot.cross_acc(self.market_id)]

    def _amm(self, snapshot: ChainSnapshot) -> Amm:
        if amm := snapshot.amm(self.market_id):
            return amm
        raise BorosError(
            "AMM_NOT_FOUND",
            f"marketId: no AMM is known for market {self.market_id}.",
            hint="List the pools with get_vault_info.",
        )

    def _amm_side(self, snapshot: ChainSnapshot) -> Side:
        return Side.of(snapshot.account(self._amm(snapshot).acc).position(self.market_id).size)

    def _with_swap(self, snapshot: ChainSnapshot, side: Side, distance: int) -> Self:
        # Measured from the mark, which AMM trades do not move, so a pushed AMM is refused.
        rate = Rate(snapshot.market(self.market_id).mark + side.sign * distance)
        return self if self.swap_side is not None else replace(self, swap_side=side, swap_rate=rate)

    def _least(self, snapshot: ChainSnapshot, expected: int) -> int:
        return max(1, ceil_div(expected * min(snapshot.limits.amm_min_output, WAD), WAD))

    def held_to(self, rate: Rate) -> Self:
        return replace(self, swap_rate=tighter(self.swap_side or Side.LONG, self.swap_rate, rate))

    def _swap(self, snapshot: ChainSnapshot, packed_trade: int) -> InstantFill:
        market, trade = snapshot.market(self.market_id), Trade.unpack(packed_trade)
        return InstantFill(market, self.swap_side or Side.LONG, Size(abs(trade.size)), trade.rate)

    def _near(self, swap: InstantFill) -> Self:
        """The call is charged at its signed rate, so that lies close to the previewed one."""
        rate = swap.market.mark if swap.rate is None else swap.rate
        return self.held_to(Rate(rate + swap.side.sign * _SWAP_ROOM))

    def _cost(self, swap: InstantFill, fee: Cash) -> Cash:
        beyond_mark = max(0, (self.swap_rate - swap.market.mark) * swap.side.sign)
        return Cash(fee + swap.market.value(swap.size, Rate(beyond_mark)))

    def _names(self, snapshot: ChainSnapshot) -> dict[str, Any]:
        return {
            "market_id": self.market_id,
            "symbol": snapshot.labels.market(self.market_id),
            "is_spread_market": snapshot.labels.is_spread(self.market_id),
            "collateral": snapshot.labels.token(snapshot.market(self.market_id).token_id),
        }


@dataclass(frozen=True)
class AddLiquidity(_Liquidity, kind="AddLiquidity"):
    amount: Cash  # The minimum is in LP tokens.

    def fix_bounds(self, snapshot: ChainSnapshot) -> Self:
        self._ask_for_fee(snapshot)
        band = snapshot.limits.band(snapshot.market(self.market_id).mark)
        return self._with_swap(snapshot, self._amm_side(snapshot), band)

    def calls(self, snapshot: ChainSnapshot) -> list[Call]:
        holder = lp_holder(snapshot, self.market_id)
        enters = snapshot.enter(holder, self.market_id)
        cash_in = self.amount + (snapshot.entrance_fee(holder, self.market_id) if enters else 0)
        request = {
            "cross": False,
            "ammId": self._amm(snapshot).id,
            "enterMarket": enters,
            "netCashIn": self.amount,
            "minLpOut": self.minimum or 1,
            "desiredSwapSide": self.swap_side,
            "desiredSwapRate": self.swap_rate,
        }
        return [
            snapshot.call("ammCashTransfer", (self.market_id, cash_in, False), AMM_ACCOUNT),
            snapshot.call("addLiquiditySingleCashToAmm", request, AMM_ACCOUNT),
            sweep(snapshot, self.market_id),  # The search for a size leaves a little cash unused.
        ]

    def with_minimums(self, snapshot: ChainSnapshot, returns: Sequence[Any]) -> Self:
        minted, _, _, swap = returns[1]
        near = self._near(self._swap(snapshot, swap))
        return replace(near, minimum=self.minimum or self._least(snapshot, minted))

    def forecast(self, snapshot: ChainSnapshot, returns: Sequence[Any], after: After) -> Forecast:
        minted, used, fee, swap = returns[1]
        details = AmmDeposit(
            **self._names(snapshot),
            fee=fee,
            cash_in=used,
            lp_out=minted,
            min_lp_out=self.minimum or 0,
        )
        entrance_fee = snapshot.entrance_fee(lp_holder(snapshot, self.market_id), self.market_id)
        commitment = Commitment(
            snapshot.market(self.market_id).token_id,
            margin=self.amount,
            notional=Size(abs(Trade.unpack(swap).size)),
            cost=self._cost(self._swap(snapshot, swap), fee + entrance_fee),
            output_share=(self.minimum or 0) * WAD // max(1, minted),
        )
        line = (
            f"Add {amount_text(self.amount)} {details.collateral} to the AMM of "
            f"{snapshot.labels.named(self.market_id)}, "
            f"for at least {amount_text(details.min_lp_out)} LP tokens"
        )
        return Forecast([], [commitment], details, line)

    def _ask_for_fee(self, snapshot: ChainSnapshot) -> None:
        """Asked for early, so that one read brings it along with the AMM."""
        snapshot.want_account(lp_holder(snapshot, self.market_id))
        snapshot.entrance_fee(lp_holder(snapshot, self.market_id), self.market_id)


@dataclass(frozen=True)
class RemoveLiquidity(_Liquidity, kind="RemoveLiquidity"):
    minimum: Cash | None = None  # The amount is in LP tokens.

    def fix_bounds(self, snapshot: ChainSnapshot) -> Self:
        band = snapshot.limits.close_band(snapshot.market(self.market_id).mark)
        return self._with_swap(snapshot, self._amm_side(snapshot).opposite, band)

    def calls(self, snapshot: ChainSnapshot) -> list[Call]:
        request = {
            "cross": False,
            "ammId": self._amm(snapshot).id,
            "lpToRemove": self.amount,
            "minCashOut": self.minimum or 1,
            "desiredSwapSide": self.swap_side,
            "desiredSwapRate": self.swap_rate,
        }
        removal = snapshot.call("removeLiquiditySingleCashFromAmm", request, AMM_ACCOUNT)
        return [removal, sweep(snapshot, self.market_id)]

    def with_minimums(self, snapshot: ChainSnapshot, returns: Sequence[Any]) -> Self:
        """A minimum that is too low is raised, so that it stops no removal."""
        least = self._least(snapshot, returns[0][0])
        if self.minimum is not None and self.minimum * 100 < least * 99:
            warn("minCashOut was raised to the least that the owner's limits allow.")
        near = self._near(self.instant_fill(snapshot, returns))
        return replace(near, minimum=Cash(max(self.minimum or 0, least)))

    def instant_fill(self, snapshot: ChainSnapshot, returns: Sequence[Any]) -> InstantFill:
        return self._swap(snapshot, returns[0][2])

    def forecast(self, snapshot: ChainSnapshot, returns: Sequence[Any], after: After) -> Forecast:
        (cash_out, fee, _), swap = returns[0], self.instant_fill(snapshot, returns)
        details = AmmWithdrawal(
            **self._names(snapshot),
            fee=fee,
            lp_removed=self.amount,
            cash_out=cash_out,
            min_cash_out=self.minimum or 0,
        )
        commitment = Commitment(
            swap.market.token_id,
            cost=self._cost(swap, fee),
            reduces_risk=True,
            allowance=allowance(swap.market, swap.side, swap.size, fee),
        )
        line = (
            f"Remove {amount_text(self.amount)} LP tokens from the AMM of "
            f"{snapshot.labels.named(self.market_id)}"
        )
        return Forecast([], [commitment], details, line)
