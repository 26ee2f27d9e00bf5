"""The ways to bring up a sandbox's chain: new or forked. `saving` reopens a saved one."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from eth_abi.abi import encode
from eth_hash.auto import keccak

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import from_hex, to_hex
from boros_mcp.protocol.network import Network
from boros_mcp.sandbox import actors
from boros_mcp.sandbox.anvil import BLOCK_HASHES, SANDBOX_CHAIN_ID, Anvil
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.default_world import (
    HOUSE_USD,
    MARKETS,
    WALLET_USD,
    deploy_world,
    history_start,
)
from boros_mcp.sandbox.discovery import discover
from boros_mcp.sandbox.history import seed_history
from boros_mcp.sandbox.liquidator import permit_liquidations
from boros_mcp.sandbox.node import Node
from boros_mcp.sandbox.npm import ToolUnavailable
from boros_mcp.sandbox.world import World
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.http import Http
from boros_mcp.venue.rpc import Rpc

# Not the id of a sandbox either, so that a fork's signatures are worthless on what it forked.
FORK_CHAIN_ID = SANDBOX_CHAIN_ID + 1

_PATIENCE_SECONDS = 600
# Where the real Router keeps its relayers and its stop-order validators.
_RELAYERS_SLOT = 0x1DCEF2E798663D6B937FDBD5BA38ACD05DEC7CDA0A62BBE350103D48314E0603
_VALIDATORS_SLOT = 0xDA57E91253D607E7578E3CE3C97F6418B759566A2B7382AAF0878C3A700B2E00


@dataclass(frozen=True)
class Opened:
    anvil: Anvil
    http: Http
    ctx: Context
    is_fork: bool = False

    @property
    def url(self) -> str:
        return self.anvil.url


@asynccontextmanager
async def run_anvil(
    state: dict[str, Any] | None = None, **options: Any
) -> AsyncIterator[tuple[Anvil, Http, Rpc]]:
    anvil, http = Anvil(**options), Http()
    try:
        await anvil.restart(state)
        yield anvil, http, Rpc(http, anvil.url, timeout=_PATIENCE_SECONDS)
    except ToolUnavailable as error:
        said = str(error)
        if "fork_url" in options:
            # An RPC's address often holds its credential, and anvil repeats it.
            raise BorosError(
                "SANDBOX_UNAVAILABLE",
                f"--fork: {said.splitlines()[0]}",
                hint="Check that the RPC answers, and that anvil or Node is installed.",
            ) from None
        hint = "The sandbox needs Foundry's anvil on PATH, or Node to install it with."
        raise BorosError("SANDBOX_UNAVAILABLE", " ".join(said.split()), hint=hint) from None
    finally:
        await anvil.stop()
        await http.close()


async def dump_chain(http: Http, url: str) -> bytes:
    """All blocks, receipts and state, gzipped. It can exceed what `Rpc` takes in one reply."""
    call = {"jsonrpc": "2.0", "id": 1, "method": "anvil_dumpState", "params": []}
    async with http.session.post(url, json=call) as response:
        return from_hex((await response.json())["result"])


async def with_history(rpc: Rpc, network: Network) -> Context:
    ctx = Context(rpc, await discover(Chain(rpc, network)))
    ctx.world.bookless = {id_ for id_, blueprint in MARKETS.items() if not blueprint.book}
    await seed_history(ctx)
    return ctx


@asynccontextmanager
async def new_chain() -> AsyncIterator[Opened]:
    async with run_anvil(timestamp=history_start()) as (anvil, http, rpc):
        await rpc.call("anvil_setCode", BLOCK_HASHES, "0x00")
        yield Opened(anvil, http, await with_history(rpc, await deploy_world(rpc)))


@asynccontextmanager
async def forked_chain(source_url: str, network: Network) -> AsyncIterator[Opened]:
    """The contracts and books of `network` as they are now, under a chain id of our own."""
    async with run_anvil(chain_id=FORK_CHAIN_ID, fork_url=source_url) as (anvil, http, rpc):
        if await rpc.call("eth_getCode", network.router, "latest") == "0x":
            raise BorosError(
                "WRONG_CHAIN",
                f"--fork: that chain has no Boros Router at {network.router}.",
                hint="Give an RPC of Arbitrum One, or describe another chain in BOROS_DEPLOYMENT.",
            )
        chain = Chain(rpc, network.model_copy(update={"chain_id": FORK_CHAIN_ID}))
        world = await discover(chain)
        world.first_block = (await chain.head()).number + 1
        await _take_over(rpc, world)
        # One jump, because the indexer has yet to read the state of the fork's first block.
        await Node(rpc).mine(int(time.time()))
        yield Opened(anvil, http, Context(rpc, world), is_fork=True)


async def _take_over(rpc: Rpc, world: World) -> None:
    """Gives the sandbox's wallets their roles and their tokens."""
    await rpc.call("anvil_autoImpersonateAccount", True)
    for actor, base in ((actors.RELAYER, _RELAYERS_SLOT), (actors.VALIDATOR, _VALIDATORS_SLOT)):
        slot = to_hex(keccak(encode(["address", "uint256"], [actor, base])))
        await rpc.call("anvil_setStorageAt", world.network.router, slot, to_hex((1).to_bytes(32)))
    await permit_liquidations(rpc, world.network.market_hub)
    holdings = {actors.OWNER: WALLET_USD, actors.MAKER: HOUSE_USD, actors.ADMIN: HOUSE_USD}
    # anvil's keys are public, so on a real chain these addresses carry sweepers' code.
    for actor in (*holdings, actors.RELAYER, actors.VALIDATOR, actors.KEEPER):
        await rpc.call("anvil_setCode", actor, "0x")
    for token in world.tokens.values():
        for actor, usd in holdings.items():
            amount = int(usd / world.token_price(token.token_id)) * 10**token.decimals
            await rpc.call("anvil_dealERC20", actor, token.address, hex(amount))
