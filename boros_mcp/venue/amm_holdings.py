"""The reads that find a wallet's shares of Boros's AMMs.

No view maps a market to its AMM, so the Router is asked about the id that it should have.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from boros_mcp.protocol.abi import AMM, Call
from boros_mcp.protocol.amm import is_at_edge
from boros_mcp.protocol.contracts import Contracts
from boros_mcp.protocol.ids import AMM_ACCOUNT, CROSS, MAIN_ACCOUNT, MarketAcc
from boros_mcp.protocol.state import AccountState
from boros_mcp.protocol.units import Cash, Size

READS_PER_PROBE = 5


class AmmShare(NamedTuple):
    """With whatever lies in the sub-account through which cash enters and leaves the pool."""

    token_id: int
    lp: int
    value: Cash
    size: Size  # Its part of the pool's signed position.
    is_at_edge: bool = False


@lru_cache(maxsize=32)
def lookup(contracts: Contracts, amm_ids: tuple[int, ...]) -> Call:
    """An unknown id reverts, and must not take the others with it."""
    datas = [contracts.router("ammIdToAcc", amm_id).data for amm_id in amm_ids]
    return contracts.router("tryAggregate", False, datas)


def pools_found(answer: Sequence[Any]) -> list[MarketAcc]:
    return [MarketAcc(each["returnData"][:26]) for each in answer[0] if each["success"]]


@lru_cache(maxsize=1024)
def probe(contracts: Contracts, owner: str, pool: MarketAcc) -> tuple[Call, ...]:
    """Boros's app keeps LP tokens in sub-account 255, but the contracts let any account do so."""
    holders = (
        MarketAcc.of(owner, pool.token_id, where, account_id)
        for account_id in (AMM_ACCOUNT, MAIN_ACCOUNT)
        for where in (pool.market_id, CROSS)
    )
    balances = (AMM.call(pool.root, "balanceOf", holder) for holder in holders)
    return (contracts.hub("accCash", _passage(owner, pool)), *balances)


def share_reads(contracts: Contracts, owner: str, pool: MarketAcc) -> list[Call]:
    infos = (contracts.explorer("getUserInfo", acc) for acc in (pool, _passage(owner, pool)))
    return [*infos, AMM.call(pool.root, "readState"), *probe(contracts, owner, pool)[1:]]


def share_of(pool: MarketAcc, results: Sequence[Any]) -> AmmShare:
    whole, own = (AccountState.from_user_info(pool, info) for info in results[:2])
    lp, total = sum(results[3:]), results[2]["totalLp"]
    size = whole.position(pool.market_id).size * lp // total + own.position(pool.market_id).size
    value = Cash(whole.equity * lp // total + own.equity)
    return AmmShare(pool.token_id, lp, value, Size(size), is_at_edge(results[2]))


def _passage(owner: str, pool: MarketAcc) -> MarketAcc:
    return MarketAcc.of(owner, pool.token_id, pool.market_id, AMM_ACCOUNT)
