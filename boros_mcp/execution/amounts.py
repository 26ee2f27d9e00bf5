"""Amounts that are given in dollars, as margin or as all there is, and so differ over time.

They are resolved only once a request is known not to be a retry.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace

from boros_mcp.execution.no_position import no_position
from boros_mcp.execution.simulator import Simulator
from boros_mcp.execution.steps.amm import RemoveLiquidity
from boros_mcp.execution.steps.cash import Transfer
from boros_mcp.execution.steps.order import Order
from boros_mcp.portfolio.amm_shares import read_vaults
from boros_mcp.protocol import parsing
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.ids import AMM_ACCOUNT, MarketAcc, Side
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.text import plain_symbol
from boros_mcp.protocol.units import WAD, Cash, Rate, Size, usd_text
from boros_mcp.venue.api.directory import Asset
from boros_mcp.venue.venue import Venue

_SIGNIFICANT_DIGITS = 8
_IMPLAUSIBLE_FALL = 3


@dataclass(frozen=True)
class Amounts:
    venue: Venue
    simulator: Simulator
    signed_price: Callable[[int], int | None]  # Of a token, in the owner's limits.

    async def size(self, market_id: int, size: parsing.Size, field: str = "size") -> Size:
        if size.unit == "yu":
            return Size(size.amount)
        token_id, assets = await asyncio.gather(
            self.simulator.token_id(market_id), self.venue.directory.collaterals()
        )
        return self._converted(assets.get(token_id), size, field, market_id)

    async def cash(self, market_id: int, amount: int | parsing.Size, field: str) -> Cash:
        """Of a market's collateral."""
        return Cash(
            amount if isinstance(amount, int) else await self.size(market_id, amount, field)
        )

    async def tokens(self, token_id: int, amount: int | parsing.Size, field: str) -> Cash:
        """Dollars come to no more decimals than the token has."""
        if isinstance(amount, int):
            return Cash(amount)
        asset = (await self.venue.directory.collaterals()).get(token_id)
        cash = self._converted(asset, amount, field, None)
        assert asset
        unit: int = 10 ** (18 - asset.decimals) if 0 <= asset.decimals <= 18 else 1
        return Cash(cash // unit * unit if amount.unit == "usd" else cash)

    def _converted(
        self, asset: Asset | None, size: parsing.Size, field: str, market_id: int | None
    ) -> Size:
        if asset is None or not asset.price:
            raise BorosError(
                "API_UNAVAILABLE",
                "Boros lists no price for this collateral.",
                hint=f"Give {field} as a plain number, in units of the collateral.",
            )
        if size.unit == "usd":
            self._refuse_implausible(asset)
            return _shortened(size.amount * WAD // asset.price)
        if plain_symbol(size.unit) != plain_symbol(asset.symbol):
            raise InvalidParams(
                field,
                f"{size.unit!r} is not the collateral of market {market_id}. That is "
                f"{asset.symbol}, and one YU is one unit of it."
                if market_id
                else f"{size.unit!r} is not the token named, which is {asset.symbol}.",
                hint=f"Give it in {asset.symbol}, as a plain number, or in dollars: '$5000'.",
                collateral=asset.symbol,
            )
        return Size(size.amount)

    async def sized(self, order: Order, size: parsing.Size | None) -> list[Order]:
        return [replace(order, size=await self.size(order.market_id, size)) if size else order]

    async def margined(self, order: Order, margin: parsing.Size) -> list[Order]:
        """The size that takes this initial margin, both while it rests and once it has filled."""
        cash, read = await asyncio.gather(
            self.size(order.market_id, margin, "margin"),
            self.venue.chain.snapshot([order.market_id]),
        )
        market = read.markets[order.market_id]
        resting = order.limit_rate if order.tif.rests else None
        rate = Rate(max(abs(market.mark), abs(resting or 0)))
        if not market.time_to_maturity:
            raise Revert("MarketMatured")
        size = _shortened(cash * WAD // market.initial_margin(Size(WAD), rate))
        return [replace(order, size=size)]

    async def close_of(self, owner: str, order: Order, size: parsing.Size | None) -> list[Order]:
        """The order, turned against the one position that fits its market and margin mode."""
        market_id, token_id = order.market_id, await self.simulator.token_id(order.market_id)
        accs = [MarketAcc.of(owner, token_id), MarketAcc.of(owner, token_id, market_id)]
        accounts = (await self.venue.chain.snapshot(accs=accs)).accounts.values()
        held = {a.acc.is_cross: size_ for a in accounts if (size_ := a.position(market_id).size)}
        fitting = [cross for cross in held if order.cross in (None, cross)]
        if not fitting:
            raise no_position(accounts, market_id, None, order.cross)
        if len(fitting) > 1:
            raise InvalidParams(
                "marginMode",
                f"market {market_id} has a {Side.of(held[True]).word} under cross margin and a "
                f"{Side.of(held[False]).word} under isolated margin.",
                hint="Give marginMode cross or isolated. Nothing was signed.",
            )
        (cross,) = fitting
        return await self.sized(replace(order, side=Side.of(-held[cross]), cross=cross), size)

    async def transfers_to_empty(
        self, owner: str, market_id: int, *, inwards: bool
    ) -> list[Transfer]:
        """With a position open, taking all that is free would leave it no buffer."""
        acc = MarketAcc.of(owner, await self.simulator.token_id(market_id), market_id)
        account = (await self.venue.chain.snapshot(accs=[acc])).accounts[acc]
        if inwards or account.initial_margin or account.cash <= 0:
            raise InvalidParams(
                "all",
                "it empties an isolated account that holds cash, and no position or order.",
                hint="See get_collateral. Close and cancel first, or give humanAmount.",
            )
        return [Transfer(market_id, Cash(-account.cash))]

    async def all_lp(self, owner: str, step: RemoveLiquidity) -> list[RemoveLiquidity]:
        listing = await self.venue.directory.market(step.market_id)
        with_amm = [listing] if listing.amm_id else []
        vaults = await read_vaults(self.venue.chain, with_amm, owner, AMM_ACCOUNT)
        if held := sum(vault.held for vault in vaults):
            return [replace(step, amount=held)]
        raise InvalidParams(
            "all", "the account holds no LP tokens of this market.", hint="See get_vault_info."
        )

    def _refuse_implausible(self, asset: Asset) -> None:
        """A price that is falsely low would make the order that many times too large."""
        signed = self.signed_price(asset.token_id)
        if signed and asset.price * _IMPLAUSIBLE_FALL < signed:
            raise BorosError(
                "PRICE_MISMATCH",
                f"size: Boros prices this collateral at {usd_text(asset.price)}, and it was "
                f"{usd_text(signed)} when the owner's limits were set.",
                hint="Give the size in YU, or have the owner sign today's prices with "
                "change_limits.",
            )


def _shortened(exact: int) -> Size:
    unit: int = 10 ** max(0, len(str(exact)) - _SIGNIFICANT_DIGITS)
    return Size(exact // unit * unit)
