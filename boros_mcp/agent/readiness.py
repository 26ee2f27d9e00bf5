"""What stands between the owner and a trade. Each check is here once, for all who show it."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal

from boros_mcp.portfolio.attention import NOTICE_SECONDS
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.ids import MAIN_ACCOUNT
from boros_mcp.protocol.signing import AgentIdentity
from boros_mcp.protocol.units import DUST, WAD, Usd
from boros_mcp.venue.api import indexer
from boros_mcp.venue.api.directory import Asset
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.holdings import Holdings


@dataclass(frozen=True)
class Approval:
    agent_address: str
    account_id: int
    expiry_time: int  # 0 once it is revoked.
    seconds_remaining: int

    @property
    def is_approved(self) -> bool:
        return self.seconds_remaining > 0

    @property
    def is_expired(self) -> bool:
        return self.expiry_time > 0 and not self.is_approved

    @property
    def needs_renewal(self) -> bool:
        return self.seconds_remaining <= NOTICE_SECONDS


async def approval(
    chain: Chain, owner: str, agent: str, account_id: int = MAIN_ACCOUNT
) -> Approval:
    return await _read(
        chain, chain.contracts.agent_expiry(owner, agent, account_id), agent, account_id
    )


async def approval_of(chain: Chain, key: AgentIdentity) -> Approval:
    """Of the profile's own key, which may be a guarded account's."""
    return await _read(chain, chain.contracts.key_expiry(key), key.agent, MAIN_ACCOUNT)


async def _read(chain: Chain, call: Call, agent: str, account_id: int) -> Approval:
    snapshot = await chain.snapshot(extra=[call])
    (expiry,) = snapshot.extra
    return Approval(agent, account_id, expiry, max(0, expiry - snapshot.head.time))


def is_dust(amount: int, asset: Asset | None) -> bool:
    """Worth less than a cent, as what a withdrawal of everything leaves behind is."""
    return amount * asset.price < WAD * WAD // 100 if asset and asset.price else amount < DUST


def has_collateral(held: Holdings, assets: Mapping[int, Asset] = MappingProxyType({})) -> bool:
    return not all(is_dust(a.equity, assets.get(acc.token_id)) for acc, a in held.accounts.items())


def gas_level(usd: Usd) -> Literal["enough", "low", "empty"]:
    return "enough" if usd >= indexer.LOW_GAS_USD else "low" if usd > 0 else "empty"
