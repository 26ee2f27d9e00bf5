"""Previews that nobody can confirm: for any address, or for none."""

import asyncio

from boros_mcp.execution.assessment import assess
from boros_mcp.execution.expectation import expected_of
from boros_mcp.execution.figures import Expected
from boros_mcp.execution.simulator import LIKELY_TOKENS, Simulator
from boros_mcp.execution.steps.order import Order
from boros_mcp.portfolio.picture import Picture
from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.units import WAD
from boros_mcp.risk.limits import Limits
from boros_mcp.venue.holdings import HoldingsReader

_NOBODY = "0x" + "b0" * 20
_IMAGINARY_CASH = 10**13 * WAD


async def quote(
    simulator: Simulator, holdings: HoldingsReader, order: Order, owner: str | None
) -> Expected:
    limits = Limits.defaults({})
    if owner and order.tif.rests:  # Its health if filled depends on the whole account.
        simulation, held = await asyncio.gather(
            simulator.simulate([order], owner, limits),
            holdings.read(owner, market_ids=order.markets),
        )
        return expected_of(simulation, assess(simulation, Picture(held)))
    if owner:
        simulation = await simulator.simulate([order], owner, limits)
        return expected_of(simulation, assess(simulation))
    snapshot = simulator.snapshot(_NOBODY, limits)
    tokens = {*LIKELY_TOKENS, *snapshot.labels.assets}
    accs = [MarketAcc.of(_NOBODY, token_id) for token_id in tokens]
    accs += [MarketAcc.of(_NOBODY, token_id, order.market_id) for token_id in tokens]
    funding = [snapshot.contracts.hub("simulateTransfer", acc, _IMAGINARY_CASH) for acc in accs]
    simulation = await simulator.simulate([order], _NOBODY, limits, prelude=funding)
    return expected_of(simulation, assess(simulation)).model_copy(update={"after": None})
