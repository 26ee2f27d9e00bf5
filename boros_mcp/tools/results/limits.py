"""What get_limits returns."""

from typing import Literal

from boros_mcp.risk.limits import Unit
from boros_mcp.risk.signed_limits import Signer
from boros_mcp.tools.framework.results import Amount, Dollars, Failure, Part, Result


class Limit(Part):
    limit: str
    label: str
    unit: Unit
    value: Amount
    used: Dollars | None = None  # Only budgets and counts have these two.
    left: Dollars | None = None


class SignedPrice(Part):
    token_id: int
    collateral: str
    usd_price: Amount
    max_order_size: Amount


class OwnerLimits(Result):
    items: tuple[Limit, ...]
    prices: tuple[SignedPrice, ...]
    granted_by: Signer | None
    reduce_only: Failure | Literal[False]
