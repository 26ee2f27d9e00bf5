"""Drops what only a chain's past needs, because anvil slows down with all that it holds.

The API keeps its history all the same: `api/index/past.py` files the logs first.
"""

import gzip
import json
from collections.abc import Iterable
from typing import Any

from boros_mcp.protocol.abi import AMM, FINDEX_ORACLE, MARKET_HUB, ROUTER
from boros_mcp.protocol.ids import to_hex
from boros_mcp.sandbox.actors import ADMIN, KEEPER, MAKER
from boros_mcp.sandbox.anvil import BLOCK_HASHES
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.index import indexed
from boros_mcp.sandbox.world import Market

Slots = dict[str, set[int]]
"""Storage slots, by contract."""

_HOUSE = {ADMIN, MAKER, KEEPER}
RECENT_BLOCKS = 80  # anvil's finalised block is 64 behind its head.
_RECENT_TRANSACTIONS = 100
_PLAIN_VARIABLES = 256  # Arrays and mappings lie at hashes, far above.
_MARKET_VIEWS = (
    *("descriptor", "getMarketConfig", "name", "symbol", "getMarkRateView"),
    *("getLatestFIndex", "getImpliedRate", "getOI"),
)
# The product looks for these on the chain, however old they are.
_SEARCHED_FOR = {
    to_hex(event.topic)
    for event in (ROUTER["AgentApproved"], ROUTER["AgentRevoked"], MARKET_HUB["PayTreasury"])
}


async def abandoned_markets(ctx: Context) -> list[Market]:
    """Those that have matured, and in which no user has a position to settle or LP tokens."""
    world = ctx.world
    index = await indexed(ctx)
    not_users = _HOUSE | {market.amm.address for market in world.markets.values() if market.amm}
    users = [
        acc for log in index.accounts.values() for acc in log.accs if acc.root not in not_users
    ]
    entered = await ctx.chain.read(*(ctx.contracts.hub("getEnteredMarkets", acc) for acc in users))
    in_use = world.emptied.union(*entered)
    found = []
    for market_id, market in world.markets.items():
        latest = index.markets[market_id].latest
        if market_id in in_use or not latest or latest.time < market.maturity:
            continue
        holdings = (AMM.call(market.amm.address, "balanceOf", acc) for acc in users if market.amm)
        if not any(await ctx.chain.read(*holdings)):
            found.append(market)
    return found


async def slots_on_show(ctx: Context, markets: Iterable[Market]) -> Slots:
    """What each market needs in order to be listed. Its book and its funding history can go."""
    needed: Slots = {}
    for market in markets:
        slots = needed[market.address] = set(range(_PLAIN_VARIABLES))
        for call in (
            *(ctx.contracts.market(market.market_id, view) for view in _MARKET_VIEWS),
            ctx.contracts.explorer("getMarketInfo", market.market_id),
            FINDEX_ORACLE.call(market.oracle, "getLatestFIndex"),
        ):
            request = {"to": call.target, "data": to_hex(call.data)}
            for each in (await ctx.rpc.call("eth_createAccessList", request))["accessList"]:
                if each["address"] == market.address:
                    slots.update(int(key, 16) for key in each["storageKeys"])
    return needed


def trimmed(dump: bytes, needed: Slots) -> dict[str, Any]:
    """anvil's state, with only the `needed` storage of those contracts and few of its blocks."""
    state: dict[str, Any] = json.loads(gzip.decompress(dump))
    accounts, head = state["accounts"], state["best_block_number"]
    accounts[BLOCK_HASHES] = {"nonce": 1, "balance": "0x0", "code": "0x00", "storage": {}}
    for address, slots in needed.items():
        storage = accounts[address]["storage"]
        accounts[address]["storage"] = {k: v for k, v in storage.items() if int(k, 16) in slots}

    of_users = [tx for tx in state["transactions"] if tx["info"]["from"] not in _HOUSE]
    kept = {0, *range(head - RECENT_BLOCKS, head + 1)}
    kept.update(sorted(tx["block_number"] for tx in of_users)[-_RECENT_TRANSACTIONS:])
    kept.update(
        tx["block_number"]
        for tx in of_users
        if any(_SEARCHED_FOR.intersection(log["topics"][:1]) for log in tx["receipt"]["logs"])
    )
    state["blocks"] = [
        each for each in state["blocks"] if int(each["header"]["number"], 16) in kept
    ]
    state["transactions"] = [tx for tx in state["transactions"] if tx["block_number"] in kept]
    for transaction in state["transactions"]:
        transaction["info"]["traces"] = []
    return state
