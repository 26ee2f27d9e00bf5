"""The ways in which any wallet action can end without success."""

from boros_mcp.protocol.errors import BorosError, Problem
from boros_mcp.wallet.task import Ending

_AGAIN = "Call the tool again for a new link, if the owner still wants it."
_CHECK_FIRST = (
    "Do not ask again until the owner has checked the wallet. get_action looks at the chain anew."
)


def _failure(headline: str, code: str, message: str, hint: str = _AGAIN) -> Ending:
    error = Problem(code, message, hint)
    return Ending(headline, message, error=error, unknown=code == "OUTCOME_UNKNOWN")


DECLINED = _failure("Declined", "USER_CANCELLED", "The request was declined. No funds moved.")
CANCELLED = _failure(
    "Cancelled",
    "USER_CANCELLED",
    "The transaction was cancelled or replaced in the wallet, and did not take effect.",
)
EXPIRED = _failure(
    "This link has expired", "LINK_EXPIRED", "The link closed unused. No funds moved."
)
REVERTED = _failure(
    "The transaction failed",
    "EXECUTION_REVERTED",
    "The transaction reached the chain and had no effect. Only its network fee was spent.",
)
UNKNOWN = _failure(
    "Not confirmed yet",
    "OUTCOME_UNKNOWN",
    "The link closed after the wallet was asked, and the chain does not show the result yet. "
    "It may still happen, as when a multisig waits for its other signers. "
    "To stop it, reject the request in the wallet.",
    _CHECK_FIRST,
)
UNDONE = _failure(
    "Undone by a reorganisation",
    "OUTCOME_UNKNOWN",
    "The chain replaced the block that held the transaction. It may still land again.",
    _CHECK_FIRST,
)
KEY_DELETED = _failure(
    "The agent cannot trade",
    "AGENT_CHANGED",
    "The wallet approved the agent after a revocation had deleted its key.",
    "Call setup_agent for a new agent. revoke_agent clears the approval.",
)


def mismatch(happened: str) -> Ending:
    return _failure(
        "Something else was sent",
        "WALLET_MISMATCH",
        f"The wallet sent something other than what was asked: {happened}",
        "Funds moved. See get_collateral before asking for anything more.",
    )


def repeated(times: int, moved: str, asked: str) -> Ending:
    often = "twice" if times == 2 else f"{times} times"
    return _failure(
        f"It was sent {often}",
        "WALLET_MISMATCH",
        f"The wallet sent the request {often}, so {moved} moved and not {asked}.",
        "Funds moved, so do not ask again. cancel_withdraw takes back a withdrawal.",
    )


def broken(error: BorosError) -> Ending:
    return Ending("It did not go through", error.message, error=error.problem)
