"""Money of a guarded account's owner that its Boros account does not show, and the way to it."""

import asyncio
from typing import TYPE_CHECKING, Literal, NamedTuple

from boros_mcp.agent.readiness import is_dust
from boros_mcp.portfolio.positions import collaterals
from boros_mcp.protocol.units import Cash, about
from boros_mcp.venue.best_effort import or_warning
from boros_mcp.venue.safes import read_safe, read_tokens

if TYPE_CHECKING:
    from boros_mcp.agent.profile import Profile

_MOST_WALLETS = 3


class Elsewhere(NamedTuple):
    where: Literal["safe", "wallets_own_account"]
    address: str
    token_id: int
    collateral: str
    amount: Cash
    message: str


async def funds_elsewhere(profile: Profile, owner: str | None) -> list[Elsewhere]:
    """Empty, without a request, unless `owner` is the profile's guarded account."""
    if not (owner and profile.keystore.module() and profile.keystore.owner() == owner):
        return []
    return await or_warning(_read(profile, owner), "The funds outside this account") or []


async def _read(profile: Profile, safe: str) -> list[Elsewhere]:
    venue = profile.venue
    state, assets = await asyncio.gather(read_safe(venue.chain, safe), collaterals(venue))
    if not state:
        return []
    # A wallet's own account is in no way lost while another profile trades it.
    in_use = {each.owner() for each in profile.neighbours().values() if each.identity()}
    wallets = [wallet for wallet in state.signers if wallet not in in_use][:_MOST_WALLETS]
    if not venue.holdings.token_addresses:
        await venue.holdings.read(safe)
    in_safe, theirs = await asyncio.gather(
        read_tokens(venue, safe), asyncio.gather(*map(venue.holdings.read, wallets))
    )
    found = []
    onward = "withdraw with fromSafe" if state.signers else "Safe's own app"
    for token_id, amount in in_safe.items():
        if not is_dust(amount, assets.get(token_id)):
            name = venue.holdings.token_name(token_id)
            message = (
                f"The Safe holds {about(amount, name)} outside Boros: {onward} sends it on, and "
                "deposit puts it to work."
            )
            found.append(Elsewhere("safe", safe, token_id, name, amount, message))
    for wallet, held in zip(wallets, theirs, strict=True):
        for token_id, value in held.value.items():
            leaving = held.withdrawals.get(token_id)
            amount, name = (
                Cash(value - (leaving.amount if leaving else 0)),
                held.token_name(token_id),
            )
            if not is_dust(amount, assets.get(token_id)):
                message = (
                    f"The wallet's own Boros account holds {about(amount, name)}, which this key "
                    f"cannot trade: withdraw with userAddress {wallet} takes it out."
                )
                found.append(
                    Elsewhere("wallets_own_account", wallet, token_id, name, amount, message)
                )
    return found
