"""Checks a request to move tokens, and makes the wallet's task of it."""

import asyncio
from typing import TypeVar

from boros_mcp.notices import warn
from boros_mcp.portfolio.positions import collaterals
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.ids import CROSS
from boros_mcp.wallet.actions.transfers.base import TransferTask
from boros_mcp.wallet.actions.transfers.collateral import Collateral
from boros_mcp.wallet.actions.transfers.deposits import Deposit
from boros_mcp.wallet.actions.transfers.withdrawals import CancelWithdraw
from boros_mcp.wiring import App

_Task = TypeVar("_Task", bound=TransferTask)


async def _isolated(app: App, token_id: int, market_id: int | None) -> tuple[int, str] | None:
    """The contracts credit any market id, even one that does not exist."""
    if market_id is None or market_id == CROSS:
        return None
    market = (await app.venue.chain.snapshot([market_id])).markets[market_id]
    if market.token_id != token_id:
        raise InvalidParams(
            "marketId",
            f"market {market_id} takes token {market.token_id} as margin, not token {token_id}.",
            hint=f"Use tokenId {market.token_id}, or leave out marketId for cross margin.",
        )
    if not market.time_to_maturity:
        raise InvalidParams(
            "marketId", f"market {market_id} has matured.", hint="See get_markets for live ones."
        )
    (name,) = await app.venue.chain.read(app.venue.chain.contracts.market(market_id, "symbol"))
    return market_id, name


async def transfer(
    kind: type[_Task],
    app: App,
    token_id: int,
    raw_amount: int = 0,
    human_amount: int | None = None,
    market_id: int | None = None,
) -> _Task:
    """`raw_amount` is in the token's own decimals, and `human_amount` has 18."""
    token, market, assets = await asyncio.gather(
        Collateral.read(app.venue.chain, token_id),
        _isolated(app, token_id, market_id),
        collaterals(app.venue),
    )
    amount = raw_amount if human_amount is None else token.unscaled(human_amount, "humanAmount")
    price = assets[token_id].price if token_id in assets else None
    task = kind(app.venue.chain, app.profile.keystore.owner(), token, amount, price, market)
    if kind is Deposit:
        task.facts["marginType"] = "isolated" if market else "cross"
        task.facts["marketId"] = market[0] if market else None
    return task


async def withdrawable(app: App, token_id: int) -> int:
    """All of cross margin that is free, in the token's own decimals."""
    token, held = await asyncio.gather(
        Collateral.read(app.venue.chain, token_id), app.venue.holdings.read(app.owner())
    )
    accounts = [each for each in held.accounts.values() if each.acc.token_id == token_id]
    if isolated := [a.acc.market_id for a in accounts if not a.acc.is_cross and a.equity > 0]:
        warn(f"More is in the isolated margin of markets {isolated}. cash_transfer brings it back.")
    cross = next((each for each in accounts if each.acc.is_cross), None)
    if cross is None or cross.free_margin < token.scale:
        raise BorosError(
            "INSUFFICIENT_MARGIN",
            f"No {token.symbol} is free in cross margin.",
            hint="See get_collateral.",
        )
    if cross.initial_margin:
        warn(
            "Positions or orders keep their initial margin and no more, so they will be nearer to "
            "liquidation. What is free moves with the mark, and may fall before the owner signs."
        )
    return cross.free_margin // token.scale


async def cancel_withdrawal(app: App, token_id: int, force: bool) -> CancelWithdraw:
    task = await transfer(CancelWithdraw, app, token_id)
    task.force = force
    return task
