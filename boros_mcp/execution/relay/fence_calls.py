"""Calls that change nothing but the agent's nonce, and that Boros's own builder also makes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from boros_mcp.execution.records import Action
from boros_mcp.execution.simulator import LIKELY_TOKENS, Simulator
from boros_mcp.execution.snapshot import ChainSnapshot
from boros_mcp.execution.steps.amm import lp_holder, sweep
from boros_mcp.execution.steps.fence import Fence, NoFence
from boros_mcp.execution.steps.step import MarketStep, Step
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.venue.chain import Chain

_POOLS_PER_TOKEN = 2


@dataclass(frozen=True)
class SweepNothing(Fence, MarketStep, kind="SweepNothing"):
    """The last call of a liquidity removal, for a sub-account that holds no cash.

    It needs no entered market, and stays harmless however late it lands.
    """

    @property
    def touches(self) -> Sequence[int]:
        return []

    def fix_bounds(self, snapshot: ChainSnapshot) -> Self:
        holder = snapshot.account(lp_holder(snapshot, self.market_id))
        if holder.cash or holder.initial_margin or not snapshot.amm_id(self.market_id):
            raise NoFence
        return self

    def calls(self, snapshot: ChainSnapshot) -> list[Call]:
        return [sweep(snapshot, self.market_id)]


@dataclass(frozen=True)
class CancelNothing(Fence, MarketStep, kind="CancelNothing"):
    """Cancels all orders in an entered market that has none."""

    cross: bool

    def fix_bounds(self, snapshot: ChainSnapshot) -> Self:
        account = snapshot.account(snapshot.acc(self.market_id, self.cross))
        if account.position(self.market_id).orders:
            raise NoFence
        return self

    def calls(self, snapshot: ChainSnapshot) -> list[Call]:
        return [snapshot.call("bulkCancels", (self.cross, self.market_id, True, ()))]


async def sweeps(simulator: Simulator) -> list[Step]:
    """Of every collateral, because a sweep reverts while that one is below initial margin."""
    pools = defaultdict[int, list[Step]](list)
    for listing in await simulator.listings():
        if listing.amm_id:
            pools[listing.token_id].append(SweepNothing(listing.market_id))
    return [step for steps in pools.values() for step in steps[-_POOLS_PER_TOKEN:]]


async def cancels(chain: Chain, owner: str, pending: Sequence[Action]) -> list[Step]:
    """Not where a pending order could come to rest just ahead of the fence."""
    legs = [leg for action in pending for leg in action.legs]
    accs = [MarketAcc.of(owner, token_id) for token_id in LIKELY_TOKENS]
    accs += {MarketAcc.of(owner, leg.token_id, leg.market_id) for leg in legs if not leg.cross}
    entered = await chain.read(*(chain.contracts.hub("getEnteredMarkets", acc) for acc in accs))
    resting = {leg.market_id for leg in legs if leg.tif.rests}
    return [
        CancelNothing(market_id, acc.is_cross)
        for acc, market_ids in zip(accs, entered, strict=True)
        for market_id in market_ids
        if market_id not in resting
    ]
