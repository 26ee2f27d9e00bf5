"""Previews that nobody can confirm: for any address, or for none."""

from boros_mcp.execution.assessment import assess
from boros_mcp.execution.presentation import preview_data
from boros_mcp.execution.records import Json
from boros_mcp.execution.simulator import LIKELY_TOKENS, Simulator
from boros_mcp.execution.steps.order import Order
from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.units import WAD
from boros_mcp.risk.limits import Limits

_NOBODY = "0x" + "b0" * 20
_IMAGINARY_CASH = 10**13 * WAD
_NEEDS_AN_ACCOUNT = ("healthAfter", "freeMarginAfter", "positionAfter", "liquidationApr")


async def quote(simulator: Simulator, order: Order, owner: str | None) -> Json:
    limits = Limits.defaults({})
    if owner:
        simulation = await simulator.simulate([order], owner, limits)
        return preview_data(simulation, assess(simulation))
    snapshot = simulator.snapshot(_NOBODY, limits)
    tokens = {*LIKELY_TOKENS, *snapshot.labels.assets}
    accs = [MarketAcc.of(_NOBODY, token_id) for token_id in tokens]
    accs += [MarketAcc.of(_NOBODY, token_id, order.market_id) for token_id in tokens]
    funding = [snapshot.contracts.hub("simulateTransfer", acc, _IMAGINARY_CASH) for acc in accs]
    simulation = await simulator.simulate([order], _NOBODY, limits, prelude=funding)
    data = preview_data(simulation, assess(simulation))
    return {name: value for name, value in data.items() if name not in _NEEDS_AN_ACCOUNT}
