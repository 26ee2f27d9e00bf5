"""Keeps the index up with the chain."""

from collections.abc import AsyncIterator, Iterable
from typing import Any

from boros_mcp.protocol import rpc_results
from boros_mcp.protocol.events import decode_logs
from boros_mcp.protocol.ids import FIndex
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.index.indexer import Index
from boros_mcp.sandbox.api.index.past import Log, PastLogs
from boros_mcp.sandbox.api.index.records import Logged
from boros_mcp.venue.chain import succeeded

_BLOCKS_AT_ONCE = 500  # Keeps a reply within the size that the RPC client accepts.


async def indexed(ctx: Context) -> Index:
    """The index, with every block mined so far unless it has been frozen."""
    async with ctx.locks["index"]:
        index = ctx.cache(Index)
        if index.frozen:
            return index
        if not index.markets:
            await _start(ctx, index)
        index.follow(ctx.world)
        head = await ctx.rpc.call("eth_getBlockByNumber", "latest", False)
        async for last, logs in _logs(ctx, index.block + 1, int(head["number"], 16)):
            _apply(index, logs)
            index.block = last
        index.time = int(head["timestamp"], 16)
        return index


async def file_past_logs(ctx: Context) -> None:
    """From then on, the index can be rebuilt without the blocks mined so far."""
    past, newest = ctx.cache(PastLogs), (await indexed(ctx)).block
    runs = _logs(ctx, past.last_block + 1, newest)
    past.add([log async for _, logs in runs for log in logs], newest)


async def _logs(ctx: Context, first: int, newest: int) -> AsyncIterator[tuple[int, list[Log]]]:
    """Runs of blocks: the last one's number, and their logs."""
    for start in range(first, newest + 1, _BLOCKS_AT_ONCE):
        last = min(newest, start + _BLOCKS_AT_ONCE - 1)
        blocks = {"fromBlock": hex(start), "toBlock": hex(last)}
        yield last, await ctx.rpc.call("eth_getLogs", blocks)


def _apply(index: Index, logs: Iterable[Log]) -> None:
    for log in logs:
        for event in decode_logs([rpc_results.Log.model_validate(log)]):
            index.apply(Logged(event, int(log["blockTimestamp"], 16), log["blockHash"]))


async def _start(ctx: Context, index: Index) -> None:
    """A fork has no event for the settlement before its first block, so that one is read."""
    latest: list[Any] = []
    if ctx.world.first_block:
        reads = [[ctx.contracts.market(id_, "getLatestFIndex")] for id_ in ctx.world.markets]
        _, latest = await ctx.chain.simulate(reads, ctx.world.first_block - 1)
    index.follow(ctx.world)
    for market, answer in zip(index.markets.values(), latest, strict=False):
        market.latest = FIndex.unpack(succeeded(answer)[0])
    past = ctx.cache(PastLogs)
    _apply(index, past.logs())
    index.block = max(ctx.world.first_block - 1, past.last_block)
