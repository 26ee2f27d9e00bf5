"""Binds the ABIs to the addresses of one deployment."""

from functools import lru_cache, partial
from typing import Any

import rlp  # type: ignore[import-untyped,unused-ignore]
from eth_hash.auto import keccak

from boros_mcp.protocol.abi import EXPLORER, MARKET, MARKET_HUB, ROUTER, Call
from boros_mcp.protocol.guard import Guard
from boros_mcp.protocol.ids import MAIN_ACCOUNT, from_hex, pack_account, to_hex
from boros_mcp.protocol.network import Network
from boros_mcp.protocol.signing import AgentIdentity


@lru_cache(maxsize=1024)
def market_address(factory: str, market_id: int) -> str:
    """The factory creates market N at its nonce N, so the address needs no lookup."""
    return to_hex(keccak(rlp.encode([from_hex(factory), market_id]))[12:])


class Contracts:
    """Builds calls: `contracts.hub("tokenData", 2)`, `contracts.market(1, "descriptor")`."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.router = partial(ROUTER.call, network.router)
        self.hub = partial(MARKET_HUB.call, network.market_hub)
        self.explorer = partial(EXPLORER.call, network.explorer)

    def market_address(self, market_id: int) -> str:
        return market_address(self.network.market_factory, market_id)

    def market(self, market_id: int, name: str, *arguments: Any) -> Call:
        return MARKET.call(self.market_address(market_id), name, *arguments)

    def agent_expiry(self, owner: str, agent: str, account_id: int = MAIN_ACCOUNT) -> Call:
        return self.router("agentExpiry", pack_account(owner, account_id), agent)

    def key_expiry(self, key: AgentIdentity) -> Call:
        """Of an agent or a hot key alike. It gives 0 once the key is revoked."""
        if key.module:
            return Guard(key.module).expiry_of(key.agent)
        return self.agent_expiry(key.owner, key.agent)

    def agent_reads(self, owner: str, agent: str) -> list[Call]:
        """The agent's last nonce and its expiry."""
        return [self.router("signerNonce", agent), self.agent_expiry(owner, agent)]
