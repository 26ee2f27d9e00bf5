"""AMMs as the chain has them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from boros_mcp.protocol.abi import AMM
from boros_mcp.protocol.ids import MarketAcc, from_hex
from boros_mcp.protocol.state import AccountState
from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.world import Amm, Market
from boros_mcp.venue.chain import succeeded


@dataclass(frozen=True)
class AmmState:
    market: Market
    listing: Amm
    state: dict[str, Any]
    fee_rate: int
    supply_cap: int
    is_disabled: bool
    account: AccountState

    @property
    def is_cut_off(self) -> bool:
        return bool(self.state["latestFTime"] >= self.state["cutOffTimestamp"])

    @property
    def quotes(self) -> bool:
        return not (self.is_cut_off or self.is_disabled)

    @property
    def rate(self) -> float:
        magnitude: float = self.state["normFixedAmount"] / self.state["totalFloatAmount"]
        return magnitude if self.listing.is_positive else -magnitude

    @property
    def lp_price(self) -> float:
        return float(self.account.equity * WAD // self.state["totalLp"] / WAD)


async def read_amms(ctx: Context, markets: Iterable[Market]) -> dict[int, AmmState]:
    """By market id. Markets without an AMM are left out."""
    listed = [(m, m.amm, MarketAcc(from_hex(m.amm.market_acc))) for m in markets if m.amm]
    if not listed:
        return {}
    groups = [
        [
            *(AMM.call(amm.address, view) for view in ("readState", "feeRate", "totalSupplyCap")),
            ctx.contracts.market(market.market_id, "getDelevLiqNonce", acc),
            ctx.contracts.explorer("getUserInfo", acc),
        ]
        for market, amm, acc in listed
    ]
    _, answers = await ctx.chain.simulate(groups)
    amms = {}
    for (market, amm, acc), answer in zip(listed, answers, strict=True):
        state, fee_rate, cap, interventions, info = succeeded(answer)
        account = AccountState.from_user_info(acc, info)
        amms[market.market_id] = AmmState(
            market, amm, state, fee_rate, cap, interventions != 0, account
        )
    return amms
