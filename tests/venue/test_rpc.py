"""The ways in which nodes and providers refuse, as their source and their users report them."""

import asyncio

import pytest
from aiohttp import web

from boros_mcp.protocol.network import ARBITRUM_ONE
from boros_mcp.sandbox.loopback import serve
from boros_mcp.venue import http as http_module
from boros_mcp.venue import rpc as rpc_module
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.http import Http
from boros_mcp.venue.rpc import Rpc, RpcRefused, RpcUnavailable


def error(message, code=-32000, id=None):
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}


BLOCK = {"number": "0x1", "hash": "0x" + "00" * 32, "timestamp": "0x1", "transactions": []}


def span_of(batch):
    query = batch[-1]["params"][0]
    return range(int(query["fromBlock"], 16), int(query["toBlock"], 16) + 1)


def log_in(block):
    place = {"blockNumber": hex(block), "logIndex": "0x0", "transactionHash": "0x" + "00" * 32}
    return place | {"address": ARBITRUM_ONE.router, "topics": [], "data": "0x"}


class Provider:
    """Has one log in each block, and echoes any other request. `objection` may answer instead."""

    def __init__(self):
        self.batches = []
        self.objection = lambda batch: None

    async def handle(self, request):
        self.batches.append(batch := await request.json())
        objection = self.objection(batch)
        if objection == "hang":
            await asyncio.sleep(5)
        elif objection:
            return web.json_response(objection[1], status=objection[0])
        results = {
            "eth_getLogs": lambda: [log_in(number) for number in span_of(batch)],
            "eth_getBlockByNumber": BLOCK.copy,
        }
        return web.json_response(
            [
                {"id": call["id"], "result": results.get(call["method"], call["params"].copy)()}
                for call in reversed(batch)
            ]
        )


@pytest.fixture
async def provider():
    provider, http = Provider(), Http()
    async with serve([web.post("/{key}", provider.handle)]) as url:
        provider.rpc = Rpc(http, f"{url}/a-credential", timeout=2)
        provider.chain = Chain(provider.rpc, ARBITRUM_ONE)
        yield provider
    await http.close()


async def blocks(provider, first, last):
    return [log.block for log in await provider.chain.logs([], [], first, last)]


@pytest.mark.parametrize(
    "refusal",
    [
        (413, error("eth_getLogs is limited to a 100 range", -32614, 1)),
        (400, error("block range too high", -32600)),
        (413, "Payload Too Large"),
        (200, [{"id": 0, "result": {}}, error("query returned more than 100 results", -32005, 1)]),
        (200, [{"padding": "x" * 20_000}]),
    ],
    ids=["413", "400", "413-text", "in-batch", "oversized"],
)
async def test_logs_are_whole_however_a_wide_range_is_refused(provider, refusal, monkeypatch):
    monkeypatch.setattr(http_module, "MAX_REPLY_BYTES", 10_000)
    provider.objection = lambda batch: len(span_of(batch)) > 100 and refusal

    assert await blocks(provider, 1, 1000) == list(range(1, 1001))

    provider.batches.clear()
    assert await blocks(provider, 1, 1000) == list(range(1, 1001))
    assert sum(len(span_of(batch)) > 100 for batch in provider.batches) <= 1


async def test_the_span_shrinks_after_a_timeout_and_recovers(provider):
    provider.objection = lambda batch: "hang"
    with pytest.raises(RpcUnavailable, match="timed out"):
        await blocks(provider, 1, 8)

    provider.objection = lambda batch: None
    await blocks(provider, 1, 60)

    assert [len(span_of(batch)) for batch in provider.batches] == [8, 4, 8, 16, 32]


async def test_a_search_too_long_for_the_provider_stops_and_says_why(provider):
    provider.objection = lambda batch: len(span_of(batch)) > 5 and (400, error("range"))

    with pytest.raises(RpcUnavailable, match=r"only \d blocks at a time"):
        await blocks(provider, 1, 345_600)

    assert len(provider.batches) == 200


@pytest.mark.parametrize(
    "objection",
    [
        (429, error("Too Many Requests", 429)),
        (200, [error("project ID request rate exceeded", -32005, 0)]),
        (200, error("Rate limit hit for a-credential", -32000)),
        (401, error("a-credential is not valid")),
    ],
)
async def test_throttling_or_a_bad_key_is_not_met_by_splitting(provider, objection, monkeypatch):
    monkeypatch.setattr(rpc_module, "THROTTLED_PAUSES", (0.01,))
    provider.objection = lambda batch: objection

    with pytest.raises(RpcUnavailable) as raised:
        await blocks(provider, 1, 1000)

    assert not isinstance(raised.value, RpcRefused)
    assert len(provider.batches) <= 2
    assert "a-credential" not in raised.value.details["upstream"]


@pytest.mark.parametrize(
    "refusal",
    [
        (200, [error("batch too large", -32600, 0)]),
        (200, [error("Too many requests in the batch", -32600)]),
        (413, error("Batch size limit exceeded", -32600)),
    ],
)
async def test_a_batch_that_is_too_large_is_split_and_keeps_its_order(provider, refusal):
    provider.objection = lambda batch: len(batch) > 10 and refusal
    requests = [("echo", [number]) for number in range(250)]

    assert await provider.rpc.batch(requests) == [[number] for number in range(250)]

    provider.batches.clear()
    await provider.rpc.batch(requests)
    assert max(map(len, provider.batches)) <= 10


async def test_a_throttled_batch_is_sent_in_pieces_that_pass(provider):
    provider.objection = lambda batch: len(batch) > 25 and (429, "Too Many Requests")
    requests = [("echo", [number]) for number in range(60)]

    assert await provider.rpc.batch(requests) == [[number] for number in range(60)]


async def test_a_throttled_transaction_is_not_sent_again(provider):
    provider.objection = lambda batch: (429, error("Too Many Requests", 429))

    with pytest.raises(RpcUnavailable, match="limiting"):
        await provider.rpc.call("eth_sendRawTransaction", "0x00")

    assert len(provider.batches) == 1
