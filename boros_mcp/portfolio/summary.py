"""An account with its gas balance, and what in either needs attention."""

import asyncio
from typing import NamedTuple

from boros_mcp.portfolio.positions import Portfolio, load
from boros_mcp.protocol.units import WAD, Usd, floored_text
from boros_mcp.venue.api import indexer
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.venue import Venue

_LOW_HEALTH = 3 * WAD // 2


class Summary(NamedTuple):
    portfolio: Portfolio
    gas_balance_usd: Usd | None
    warnings: tuple[str, ...]


async def summarise(venue: Venue, owner: str, account_id: int) -> Summary:
    portfolio, gas = await asyncio.gather(
        load(venue, owner, account_id),
        if_available(indexer.gas_balance(venue.api, owner), "the gas balance is unknown"),
    )
    warnings = [*portfolio.warnings]
    if (lowest := portfolio.lowest_health) is not None and lowest < _LOW_HEALTH:
        low = floored_text(lowest, 2)
        warnings.append(f"An account's health is {low}; liquidation is below 1. See assess_risk.")
    if gas is not None and gas < indexer.LOW_GAS_USD and any(p.is_open for p in portfolio.entered):
        warnings.append("The gas balance is low, and closing a position needs it. See pay_gas.")
    return Summary(portfolio, gas, tuple(warnings))
