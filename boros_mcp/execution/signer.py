"""The only way to an agent signature."""

import secrets
import time
from collections.abc import Sequence

from boros_mcp.agent.key import AgentKey
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.network import Network
from boros_mcp.protocol.signing import TypedData
from boros_mcp.protocol.stops import api_key_message
from boros_mcp.protocol.units import time_text
from boros_mcp.risk.checks import Verdict


def sign(key: AgentKey, verdict: Verdict, messages: Sequence[TypedData]) -> list[bytes]:
    """Call it under the trading lock, and journal the result before anything is sent."""
    if refusal := verdict.refusal:
        raise refusal
    return [key.sign_unchecked(message) for message in messages]


def sign_key_action(
    key: AgentKey, network: Network, action: str, key_id: str
) -> tuple[TypedData, bytes]:
    """An API key cannot trade, so no limit applies. Boros takes the signature for five minutes."""
    now, nonce = time.time_ns() // 10**6, secrets.token_bytes(32)
    message = api_key_message(network, key.identity.owner, action, key_id, now, nonce)
    return message, key.sign_unchecked(message)


def require_approved(expiry: int, chain_time: int) -> None:
    """`expiry` is the Router's for this agent, which is 0 once it is revoked."""
    if expiry > chain_time:
        return
    raise BorosError(
        "AGENT_EXPIRED",
        f"The agent expired at {time_text(expiry)}. Nothing was signed. Expiry does not end its "
        "stop orders; only revocation does."
        if expiry
        else "The agent has been revoked, or was never approved. Nothing was signed.",
        hint="Call setup_agent to approve a new one. To get out without one, use emergency_exit.",
    )
