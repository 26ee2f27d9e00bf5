"""The long run of rules on a guarded account, where the runner also fires the stop orders."""

from dataclasses import replace

from boros_mcp.portfolio.rule import STOP
from boros_mcp.protocol.guard_risk import propose
from boros_mcp.protocol.units import WAD, Cash, to_raw
from boros_mcp.sandbox.default_world import USDT
from boros_mcp.sandbox.node import Contract
from tests.faults.guarded_soak import GuardedSoak, GuardedWitness
from tests.faults.unattended.run import Unattended
from tests.faults.unattended.wishes import THIN
from tests.support.faults.sequencer import FEE_TOO_LOW
from tests.support.guarded import guarded
from tests.support.trader import Trader

_BUDGET = Cash(4_000 * WAD)  # Of collateral, so that the owner's dollar limits bind first.


class _SafeOwner(Trader):
    def __init__(self, sandbox):
        super().__init__(sandbox.ctx, sandbox.root, isolated=True)
        self._safe = sandbox.safe

    async def send(self, *calls):
        return await self._safe.execute(*calls)


class _NotingWitness(GuardedWitness):
    """Rules sign at any moment, and a call is read against the markets as of its signing."""

    def __init__(self, sandbox, market_ids, note):
        super().__init__(sandbox, market_ids)
        self._note = note

    async def _events(self, first: int, last: int) -> list:
        await self._note()
        return await super()._events(first, last)


class GuardedUnattended(Unattended, GuardedSoak):
    traps = tuple(step for step in Unattended.traps if step != "stop sent")
    acting_kinds = (*Unattended.acting_kinds, STOP)

    async def _set_up_account(self) -> None:
        markets = (await self.sandbox.chain.snapshot(self.markets)).markets
        limits = {market_id: propose(market, _BUDGET) for market_id, market in markets.items()}
        thin = limits.pop(THIN)  # It is listed later, so that it gets no deposit.
        sandbox = self.sandbox = await guarded(self.sandbox, list(limits.values()))
        # The squeezes take its rate far.
        limits[THIN] = replace(thin, close_low=-2 * thin.close_high, close_high=2 * thin.close_high)
        await sandbox.safe.execute(sandbox.guard.set_limits(list(limits.values())))
        usdt = sandbox.world.tokens[USDT]
        funds = to_raw(5_000, usdt.decimals)
        await sandbox.owner.send(Contract("token", usdt.address)("transfer", sandbox.root, funds))
        self.witness = _NotingWitness(sandbox, self.markets, self._note_markets)
        self._owner = _SafeOwner(sandbox)

    def _refuse_and_send_later(self) -> None:
        self.sandbox.sequencer.hold(1, FEE_TOO_LOW)

    def _faults(self, times: int) -> dict:
        faults = super()._faults(times)
        del faults["stop's reply lost"], faults["refused, and sent before the next"]
        return faults

    async def _end_rules(self) -> None:
        await super()._end_rules()
        if stops := [r["id"] for r in self._rules("active", "paused") if r["kind"] == STOP]:
            await self.call("cancel_rules", ruleIds=stops)
