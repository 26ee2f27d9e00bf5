"""Finds blocks by their time."""

from collections.abc import Sequence

from boros_mcp.venue.chain import Chain
from boros_mcp.venue.rpc import RpcUnavailable

_PROBES = 10


async def block_times(chain: Chain, numbers: Sequence[int]) -> list[int]:
    blocks = await chain.rpc.ask(*(("eth_getBlockByNumber", [hex(n), False]) for n in numbers))
    if None in blocks:
        raise RpcUnavailable("it lacks an earlier block")
    return [block.time for block in blocks]


async def block_at(chain: Chain, time: int, earlier: int, later: int) -> int:
    """The last block that is not after `time`, given one that is not and one that is."""
    while later - earlier > 1:
        step = max(1, (later - earlier) // _PROBES)
        numbers = range(earlier + step, later, step)[:_PROBES]
        for number, its_time in zip(numbers, await block_times(chain, numbers), strict=True):
            if its_time > time:
                later = number
                break
            earlier = number
    return earlier
