"""Reads the cause out of the text with which Boros's API or relay refuses something."""

import re

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.text import clean
from boros_mcp.protocol.units import WAD, Usd

MIN_ORDER_USD = Usd(10 * WAD)  # A rule of Boros's backend. The contracts have no minimum.

# The backend rewords these errors of the contracts, and leaves out their names.
_REWORDED = {
    "deposits closed": "AMMCutOffReached",
    "exceeded max orders": "MarketMaxOrdersExceeded",
    "exceeded oi cap": "MarketOICapExceeded",
    "executed rate out of range": "MarketLastTradedRateTooFar",
    "insufficient liquidity": "MarketOrderFOKNotFilled",
    "insufficient margin": "MMInsufficientIM",
    "large rate deviation": "MarketLastTradedRateTooFar",
    "market expired": "MarketMatured",
    "market limit exceeded": "MMMarketLimitExceeded",
    "not enough margin": "MMInsufficientIM",
    "rate too far off|limit rate out of bound": "MarketOrderRateOutOfBound",
    "self swapping": "MarketSelfSwap",
    "slippage (too high|exceeded)": "TradeUndesiredRate",
    "top up at least": "MMInsufficientMinCash",
    "vault cap hit": "AMMTotalSupplyCapExceeded",
}
_RENEW = "See agent_status, then call setup_agent with force to approve a new agent."
_TOO_SMALL = (
    "MIN_ORDER_VALUE",
    "Boros takes no order that is worth under about $10.",
    "Raise the size. To close a position that small, use emergency_exit.",
)
# The backend's own rules: its words, then our code, the cause and the next step.
_RULES = {
    "gas ?balance|insufficient gas": (
        "INSUFFICIENT_GAS",
        "The relay refused: the account's gas balance is empty.",
        "Top it up with pay_gas, or from the wallet with vault_pay_treasury. A negative balance "
        "must be cleared too; see get_gas_info.",
    ),
    "order value": _TOO_SMALL,
    "agent expired|invalid agent": ("AGENT_EXPIRED", "The agent is expired or revoked.", _RENEW),
    "disabled agent|agent .*disabled": ("DISABLED_AGENT", "Boros has disabled the agent.", _RENEW),
    "eip ?7702": (
        "WALLET_INCOMPATIBLE",
        "Boros does not accept this account's EIP-7702 delegation.",
        "Switch the account back from a smart account in the wallet, or use another account.",
    ),
    "stop order limit": (
        "TOO_MANY_ORDERS",
        "The account has as many stop orders as Boros allows for a position of this value.",
        "Cancel one with cancel_stop_orders.",
    ),
}
# The contracts have errors of these names too, but bare they are the API's own words.
_ORDINARY_WORDS = re.compile(r"\b(unauthorized|insufficient_balance|overflow|panic)\b(?!\()", re.I)


def too_small() -> BorosError:
    code, message, hint = _TOO_SMALL
    return BorosError(code, f"{message} Nothing was signed.", hint=hint)


def one_line(said: str) -> str:
    """A line break may be all that ends an error's selector, so it becomes a space."""
    # An echoed signature is hidden, because a refused call can still be submitted.
    return clean(re.sub("0x[0-9a-fA-F]{65,}", "0x…", " ".join(said.split())), 300)


def explained(said: str) -> BorosError | None:
    """None where the text names no cause that is known."""
    if revert := Revert.named_in(_ORDINARY_WORDS.sub("", said)):
        return revert
    words = re.sub("[_-]", " ", said.lower())
    for pattern, (code, message, hint) in _RULES.items():
        if re.search(pattern, words):
            return BorosError(code, message, hint=hint, upstream=said)
    names = (name for pattern, name in _REWORDED.items() if re.search(pattern, words))
    return Revert(name) if (name := next(names, None)) else None
