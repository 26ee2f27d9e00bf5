"""Turns the contracts' errors into a cause and a next step."""

import re

from boros_mcp.protocol.abi import ERRORS, GUARD
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import from_hex, to_hex

_FUND = "Reduce the size, or add collateral with deposit (cash_transfer for an isolated market)."
_DEPTH = "Reduce the size, use timeInForce IOC, or widen slippage within the owner's limits."
_RENEW = "Call setup_agent with force to approve a new agent."
REVOKED_HINT = (
    "The owner may have ended it on purpose, or given a guarded account to another key, so ask "
    "before calling setup_agent. To get out without one, use emergency_exit."
)
_ORDERS = "List the open orders with get_orders."
_AGAIN = "Preview the action again."
_WIDEN = "The owner can change a market's limits: call setup_agent with marketIds."
_ENLARGE = "The owner can raise it: call setup_agent with marketIds and capUsd."
_NO_REASON = (
    "EXECUTION_REVERTED",
    "The call stopped without a reason, which usually means that it ran out of gas. "
    "RPCs cap the gas of a simulation, and every resting order of the account adds to it.",
    "Send fewer entries at once or use one bulk entry, cancel resting orders, or set "
    "ARBITRUM_RPC to a provider with a higher cap. emergency_exit gets out of positions.",
)

# The contract's error, then our code, the cause and the next step.
_EXPLANATIONS = {
    "0x": _NO_REASON,
    "FailedCall": _NO_REASON,
    "AuthAgentExpired": ("AGENT_EXPIRED", "The agent is expired or revoked.", _RENEW),
    "AuthInvalidMessage": ("DISABLED_AGENT", "Boros did not accept the signature.", _RENEW),
    "MMInsufficientIM": ("INSUFFICIENT_MARGIN", "The account has too little free margin.", _FUND),
    "MMHealthCritical": ("INSUFFICIENT_MARGIN", "Health would be critically low.", _FUND),
    "MMInsufficientMinCash": (
        "INSUFFICIENT_MARGIN",
        "The margin account holds less than the minimum for entering a market.",
        "Add collateral with deposit (cash_transfer for an isolated market).",
    ),
    "MMIsolatedMarketDenied": (
        "INVALID_PARAMS",
        "marginMode: this market allows isolated margin only.",
        "Use marginMode isolated.",
    ),
    "MMMarketLimitExceeded": (
        "TOO_MANY_MARKETS",
        "The account has entered as many markets as Boros allows.",
        "Leave an unused or matured one with enter_exit_markets.",
    ),
    "MMMarketExitDenied": (
        "EXECUTION_REVERTED",
        "A position or open orders would remain in a market that is being left.",
        "See get_positions and get_orders, then cancel or close first.",
    ),
    "MMMarketNotEntered": ("EXECUTION_REVERTED", "The market is not entered.", _AGAIN),
    "MMMarketAlreadyEntered": ("EXECUTION_REVERTED", "The market is already entered.", _AGAIN),
    "MMTokenMismatch": (
        "INVALID_PARAMS",
        "marketId: these markets have different collateral.",
        "Send one entry for each collateral token.",
    ),
    "MHTokenNotExists": ("INVALID_PARAMS", "tokenId: no such collateral.", "See get_assets."),
    "MHMarketNotExists": ("MARKET_NOT_FOUND", "marketId: no such market.", "See get_markets."),
    "MarketOrderFOKNotFilled": (
        "NO_FILL",
        "There is not enough liquidity inside the rate limit to fill the whole order.",
        _DEPTH,
    ),
    "TradeUndesiredRate": ("SLIPPAGE_EXCEEDED", "The rate would be worse than allowed.", _DEPTH),
    "MarketLastTradedRateTooFar": (
        "PRICE_IMPACT_TOO_HIGH",
        "The order would trade further from the mark rate than the market allows.",
        "Reduce the size, or trade in parts a few minutes apart.",
    ),
    "MarketOrderRateOutOfBound": (
        "RATE_OUT_OF_BOUND",
        "The unfilled part of the order is further from the mark rate than the market allows.",
        "Move the limit closer to the mark rate, or reduce the size.",
    ),
    "MarketOrderALOFilled": (
        "WOULD_CROSS",
        "A post-only order would have traded at once.",
        "Move the limit away from the other side of the book, or use timeInForce GTC.",
    ),
    "MarketSelfSwap": (
        "SELF_TRADE",
        "The order would trade with one of the account's own orders.",
        "Cancel that order with cancel_orders first.",
    ),
    "MarketOrderNotFound": ("ORDER_NOT_FOUND", "An order id is not this account's.", _ORDERS),
    "MarketOrderFilled": ("ORDER_NOT_FOUND", "The order to replace has been filled.", _ORDERS),
    "MarketOrderCancelled": ("ORDER_NOT_FOUND", "The order to replace is cancelled.", _ORDERS),
    "MarketMaxOrdersExceeded": (
        "TOO_MANY_ORDERS",
        "The account would have more open orders than this market allows.",
        "Cancel some with cancel_orders.",
    ),
    "MarketOICapExceeded": (
        "MARKET_FULL",
        "The market's open interest is at its cap.",
        "Reduce the size, or choose another market.",
    ),
    "MarketCLO": (
        "MARKET_HALTED",
        "The market accepts only orders that reduce a position.",
        "Use close_position, or choose another market.",
    ),
    "MarketPaused": ("MARKET_PAUSED", "Boros has paused this market.", "Try when it reopens."),
    "MarketMatured": (
        "MARKET_MATURED",
        "The market has matured, and its positions have settled by themselves.",
        "Find a later maturity with get_markets.",
    ),
    "AMMNotFound": ("AMM_NOT_FOUND", "There is no such AMM.", "See get_vault_info."),
    "AMMInsufficientLpOut": ("SLIPPAGE_EXCEEDED", "Fewer LP tokens than the minimum.", _AGAIN),
    "AMMInsufficientCashOut": ("SLIPPAGE_EXCEEDED", "Less cash than the minimum.", _AGAIN),
    "AMMInsufficientLiquidity": ("NO_FILL", "The pool cannot take this size.", "Reduce the size."),
    "AMMCutOffReached": ("AMM_CLOSED", "The pool has stopped trading.", "See get_vault_info."),
    "AMMWithdrawOnly": ("AMM_CLOSED", "The pool allows removals only.", "See get_vault_info."),
    "AMMTotalSupplyCapExceeded": ("AMM_CLOSED", "The pool is full.", "See get_vault_info."),
    "BOROS20NotEnoughBalance": (
        "INSUFFICIENT_BALANCE",
        "The account holds fewer LP tokens than that.",
        "See its holding with get_vault_info.",
    ),
    "GuardNotKey": ("AGENT_EXPIRED", "The guard's key was revoked or replaced.", REVOKED_HINT),
    "GuardKeyExpired": ("AGENT_EXPIRED", "The guard's key has expired.", _RENEW),
    "GuardDeadlinePassed": ("EXECUTION_REVERTED", "The transaction came too late.", _AGAIN),
    "GuardCallNotAllowed": (
        "GUARD_REFUSED",
        "A guarded account's key can only place and cancel orders, and enter and leave markets.",
        "The owner can do the rest through the Safe.",
    ),
    "GuardCashMoveNotAllowed": (
        "GUARD_REFUSED",
        "A guarded account's key cannot move cash between margin accounts.",
        "The owner can deposit straight into the isolated market.",
    ),
    "GuardMarketNotAllowed": ("GUARD_REFUSED", "The guard does not list this market.", _WIDEN),
    "GuardMarginModeNotAllowed": (
        "GUARD_REFUSED",
        "marginMode: the guard lists this market under the other margin mode.",
        "Use the other marginMode.",
    ),
    "GuardOutsideCorridor": (
        "GUARD_REFUSED",
        "The order's limit rate is outside the guard's corridor.",
        f"Give a limit inside it, or less slippage. {_WIDEN}",
    ),
    "GuardAllowanceExceeded": (
        "GUARD_REFUSED",
        "The order is larger than what is left of the guard's daily size.",
        f"Reduce the size, or wait: the allowance refills evenly over a day. {_ENLARGE}",
    ),
    "GuardCapExceeded": (
        "GUARD_REFUSED",
        "The position and the resting orders on this side would exceed the guard's cap.",
        f"Reduce the size, or cancel resting orders on this side. {_ENLARGE}",
    ),
}


class Revert(BorosError):
    """A refusal by the contracts. `name` is their error's, or its selector if it is unknown."""

    def __init__(self, name: str, data: bytes = b"") -> None:
        code, message, hint = _EXPLANATIONS.get(
            name, ("EXECUTION_REVERTED", f"Boros's contracts refused this with {name}.", _AGAIN)
        )
        super().__init__(code, message, hint=hint, contractError=name)
        self.name, self.data = name, data

    @classmethod
    def from_data(cls, data: bytes) -> Revert:
        entry = ERRORS.by_selector.get(data[:4]) or GUARD.by_selector.get(data[:4])
        return cls(entry.name if entry else to_hex(data[:4]), data)

    @classmethod
    def named_in(cls, text: str) -> Revert | None:
        """The API gives a contract's error by name, in upper snake case, or by selector."""
        known = {entry.name.lower(): entry.name for entry in ERRORS.entries}
        for word in re.findall(r"\w+", text):
            if (name := known.get(word.replace("_", "").lower())) and name != "Error":
                return cls(name)
            if re.fullmatch("0x[0-9a-f]{8}", word):
                return cls.from_data(from_hex(word))
        return None
