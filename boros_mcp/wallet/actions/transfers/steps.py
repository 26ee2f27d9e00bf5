"""Checks a request to move tokens, and makes the wallet's task of it."""

import asyncio
from typing import Literal

from boros_mcp.agent.profile import Profile
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.notices import warn
from boros_mcp.portfolio.positions import collaterals
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.ids import CROSS
from boros_mcp.protocol.units import Cash
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.venue import Venue
from boros_mcp.wallet.actions.transfers.base import TransferTask
from boros_mcp.wallet.actions.transfers.collateral import Collateral
from boros_mcp.wallet.actions.transfers.deposits import Deposit, PayTreasury
from boros_mcp.wallet.actions.transfers.withdrawals import CancelWithdraw, Withdraw
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.task import WalletStep

TransferKind = Literal["deposit", "withdraw", "cancel_withdraw", "vault_pay_treasury"]
_TASKS: dict[str, type[TransferTask]] = {
    task.tool: task for task in (Deposit, Withdraw, CancelWithdraw, PayTreasury)
}


async def _isolated(chain: Chain, token_id: int, market_id: int | None) -> tuple[int, str] | None:
    """The contracts credit any market id, even one that does not exist."""
    if market_id is None or market_id == CROSS:
        return None
    market = (await chain.snapshot([market_id])).markets[market_id]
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
    (name,) = await chain.read(chain.contracts.market(market_id, "symbol"))
    return market_id, name


class TransferStep(WalletStep, frozen=True):
    kind: TransferKind
    token_id: int
    raw_amount: int = 0  # In the token's own decimals.
    human_amount: Cash | None = None
    market_id: int | None = None  # For a deposit to isolated margin.
    force: bool = False  # Cancels even if no withdrawal is seen pending.

    async def task(self, profile: Profile, stops: StopReader) -> TransferTask:
        chain, token_id, human = profile.venue.chain, self.token_id, self.human_amount
        token, market, assets = await asyncio.gather(
            Collateral.read(chain, token_id),
            _isolated(chain, token_id, self.market_id),
            collaterals(profile.venue),
        )
        amount = self.raw_amount if human is None else token.unscaled(human, "humanAmount")
        price = assets[token_id].price if token_id in assets else None
        task = _TASKS[self.kind](chain, profile.keystore.owner(), token, amount, price, market)
        if isinstance(task, CancelWithdraw):
            task.force = self.force
        elif isinstance(task, PayTreasury):
            task.api = profile.venue.api
        elif isinstance(task, Deposit):
            market_id = market[0] if market else None
            task.facts |= Facts(margin_type="isolated" if market else "cross", market_id=market_id)
        return task


async def withdrawable(venue: Venue, owner: str, token_id: int) -> int:
    """All of cross margin that is free, in the token's own decimals."""
    token, held = await asyncio.gather(
        Collateral.read(venue.chain, token_id), venue.holdings.read(owner)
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
