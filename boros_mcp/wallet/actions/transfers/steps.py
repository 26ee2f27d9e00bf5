"""Checks a request to move tokens, and makes the wallet's task of it."""

import asyncio
from typing import Literal, Self

from boros_mcp.agent.profile import Profile
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.notices import warn
from boros_mcp.portfolio.positions import collaterals
from boros_mcp.protocol.abi import TOKEN
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.ids import CROSS
from boros_mcp.protocol.units import Cash
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.safes import read_safe
from boros_mcp.venue.venue import Venue
from boros_mcp.wallet.actions.transfers.base import TransferTask
from boros_mcp.wallet.actions.transfers.collateral import Collateral
from boros_mcp.wallet.actions.transfers.deposits import Deposit, PayTreasury
from boros_mcp.wallet.actions.transfers.from_safe import GuardedWithdraw, PayOut, idle_isolated
from boros_mcp.wallet.actions.transfers.withdrawals import CancelWithdraw, Withdraw, WithdrawAll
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
    from_safe: bool = False  # Sends on what a guarded account's Safe holds.
    owner: str | None = None  # Where it is not the profile's account.
    all: bool = False  # Without an amount, that is known only once a wallet is connected.

    async def sized(self, profile: Profile) -> Self:
        """With the amount that `all` stands for now, if the account is known."""
        if not self.all:
            return self
        owner, is_guarded = await self._account(profile)
        if not owner:
            return self
        where, is_in_safe = (profile.venue, owner, self.token_id), self.from_safe and is_guarded
        free = await (in_safe(*where) if is_in_safe else withdrawable(*where, guarded=is_guarded))
        return self.model_copy(update={"raw_amount": free, "all": False})

    async def task(self, profile: Profile, stops: StopReader) -> TransferTask:
        chain, token_id, human = profile.venue.chain, self.token_id, self.human_amount
        token, market, assets = await asyncio.gather(
            Collateral.read(chain, token_id),
            _isolated(chain, token_id, self.market_id),
            collaterals(profile.venue),
        )
        amount = self.raw_amount if human is None else token.unscaled(human, "humanAmount")
        price = assets[token_id].price if token_id in assets else None
        owner, is_guarded = await self._account(profile)
        task = self._kind(is_guarded)(chain, owner, token, amount, price, market)
        if owner and is_guarded and (safe := await read_safe(chain, owner)):
            task.signer = next(iter(safe.signers), None)  # Until a wallet is connected.
        if isinstance(task, GuardedWithdraw):
            task.holdings = profile.venue.holdings
        if isinstance(task, CancelWithdraw):
            task.force = self.force
        elif isinstance(task, PayTreasury):
            task.api = profile.venue.api
        elif isinstance(task, Deposit):
            market_id = market[0] if market else None
            task.facts |= Facts(margin_type="isolated" if market else "cross", market_id=market_id)
        return task

    async def _account(self, profile: Profile) -> tuple[str | None, bool]:
        """Whose funds move, and whether Boros pays them to a Safe."""
        if self.owner and self.owner != profile.keystore.owner():
            return self.owner, await read_safe(profile.venue.chain, self.owner) is not None
        return profile.keystore.owner(), profile.keystore.module() is not None

    def _kind(self, is_guarded: bool) -> type[TransferTask]:
        if self.from_safe and not is_guarded:
            hint = "Leave it out: Boros pays the owner's wallet directly."
            raise InvalidParams("fromSafe", "this is not a guarded account.", hint=hint)
        if is_guarded and self.kind == "withdraw":
            return PayOut if self.from_safe else GuardedWithdraw
        return WithdrawAll if self.all else _TASKS[self.kind]


async def in_safe(venue: Venue, safe: str, token_id: int) -> int:
    """All that the Safe holds or is about to be paid, in the token's own decimals."""
    token, hub = await Collateral.read(venue.chain, token_id), venue.chain.contracts.hub
    held, withdrawal = await venue.chain.read(
        TOKEN.call(token.address, "balanceOf", safe), hub("getUserWithdrawalStatus", safe, token_id)
    )
    if not (total := int(held + withdrawal["unscaled"])):
        message = f"The Safe holds no {token.symbol}, and none is on its way."
        raise BorosError("INSUFFICIENT_BALANCE", message, hint="First withdraw without fromSafe.")
    return total


async def withdrawable(venue: Venue, owner: str, token_id: int, *, guarded: bool) -> int:
    """All of cross margin that is free, in the token's own decimals."""
    token, held = await asyncio.gather(
        Collateral.read(venue.chain, token_id), venue.holdings.read(owner)
    )
    idle = idle_isolated(held, token_id) if guarded else {}
    accounts = [each for each in held.accounts.values() if each.acc.token_id == token_id]
    accounts = [each for each in accounts if each.acc.market_id not in idle]
    if isolated := [a.acc.market_id for a in accounts if not a.acc.is_cross and a.equity > 0]:
        how = "Close what is open there first" if guarded else "cash_transfer brings it back"
        warn(f"More is in the isolated margin of markets {isolated}. {how}.")
    cross = next((each for each in accounts if each.acc.is_cross), None)
    free = (cross.free_margin if cross else 0) + sum(idle.values())
    if free < token.scale:
        raise BorosError(
            "INSUFFICIENT_MARGIN",
            f"No {token.symbol} is free in cross margin.",
            hint="See get_collateral.",
        )
    if cross and cross.initial_margin:
        warn(
            "Positions or orders keep their initial margin and no more, so they will be nearer to "
            "liquidation. What is free moves with the mark, and may fall before the owner signs."
        )
    return free // token.scale
