"""The API's core, the RPC's switches, the built-in wallet, and who may reach them."""

import asyncio
import json
import sys
from types import SimpleNamespace

import pytest

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import from_hex, to_hex
from boros_mcp.protocol.network import ARBITRUM_ONE
from boros_mcp.protocol.signing import approve_agent_message, recover_signer
from boros_mcp.sandbox.api import app
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.rpc import Rpc
from tests.support import guard, openapi
from tests.support.faults.api import Exchange

BALANCE = "/v1/accounts/gas-balance"


@pytest.fixture
def chain(sandbox, http):
    return Chain(Rpc(http, sandbox.env["ARBITRUM_RPC"]), sandbox.network)


@pytest.fixture
def wallet(sandbox, http):
    async def ask(method, *params):
        call = {"jsonrpc": "2.0", "id": 3, "method": method, "params": params}
        return (await http.request("POST", sandbox.env["BOROS_SANDBOX_WALLET"], json=call)).json()

    return ask


async def test_only_successful_calls_spend_the_minutes_budget(sandbox, monkeypatch):
    clock = SimpleNamespace(time=lambda: 119)
    monkeypatch.setattr(app, "time", clock)
    sandbox.set_budget(10)
    query = {"root": sandbox.owner.address, "limit": "2000"}

    invalid = await sandbox.request("GET", BALANCE, params={"root": "me"})
    spent = await sandbox.request("GET", "/v1/accounts/gas-consumption-history", params=query)
    refused = await sandbox.request("GET", BALANCE, params={"root": query["root"]})
    clock.time = lambda: 120

    assert (invalid.status, invalid.json()["message"][0]["property"]) == (400, "root")
    assert spent.headers["x-computing-unit"] == "10"
    assert refused.json() == {"statusCode": 429, "message": "ThrottlerException: Too Many Requests"}
    assert await sandbox.get(BALANCE, root=query["root"]) == {"balanceInUSD": 20}


@pytest.mark.parametrize("path", ["/rpc", "/wallet", "/control", "/apis/v1/send-txs/trace"])
@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://shop.example"},
        {"Origin": "null"},
        {"Host": "shop.example"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
async def test_web_pages_are_refused(sandbox, http, path, headers):
    reply = await http.request("POST", sandbox.running.url + path, json={}, headers=headers)
    assert reply.status == 403


async def test_the_wallet_signs_for_the_owner_on_its_own_chain_only(sandbox, wallet):
    owner = sandbox.owner.address
    here, live = (
        approve_agent_message(network, owner, sandbox.agent, 2**40, 2**63)
        for network in (sandbox.network, ARBITRUM_ONE)
    )

    signed = await wallet("eth_signTypedData_v4", owner, json.dumps(here.to_json()))

    assert recover_signer(here.digest, from_hex(signed["result"])) == owner
    assert (await wallet("eth_requestAccounts"))["result"] == [owner]
    assert int((await wallet("eth_chainId"))["result"], 16) == sandbox.network.chain_id
    assert len((await wallet("personal_sign", "0x6869", owner))["result"]) == 132
    assert (await wallet("eth_signTypedData_v4", owner, live.to_json()))["error"]["code"] == 4902
    assert (await wallet("personal_sign", "0x68", sandbox.maker.address))["error"]["code"] == 4100
    assert (await wallet("evm_mine"))["error"]["code"] == 4100
    assert (await wallet("personal_sign"))["error"]["code"] == -32602


async def test_the_wallet_sends_what_would_succeed(sandbox, wallet):
    async def withdraw(amount):
        call = sandbox.contracts.router("requestVaultWithdrawal", 2, amount)
        return await wallet("eth_sendTransaction", {"to": call.target, "data": to_hex(call.data)})

    sent, refused = await withdraw(10**18), await withdraw(10**24)

    receipt = await wallet("eth_getTransactionReceipt", sent["result"])
    assert (receipt["result"]["status"], "error" in refused) == ("0x1", True)
    assert await sandbox.cash() == 19


async def test_the_rpc_can_be_down_foreign_empty_or_stale(sandbox, chain):
    rpc = sandbox.rpc
    for switch, code in (
        (rpc.down, "RPC_UNAVAILABLE"),
        (lambda: rpc.down(503), "RPC_UNAVAILABLE"),
        (lambda: rpc.fail("eth_call"), "RPC_UNAVAILABLE"),
        (lambda: rpc.claim_chain_id(1), "WRONG_CHAIN"),
        (rpc.lose_contracts, "WRONG_CHAIN"),
    ):
        switch()
        with pytest.raises(BorosError) as raised:
            await chain.snapshot([1])
        assert raised.value.code == code
        rpc.clear()

    assert not (await chain.head()).is_stale
    rpc.stale()
    assert (await chain.head()).is_stale


async def test_a_lagging_rpc_has_not_seen_the_latest_transaction(sandbox, chain):
    await sandbox.ctx.rpc.call("anvil_mine", 20, 0)
    receipt = await sandbox.owner.deposit(2, 1)
    acc = sandbox.owner.acc(1)
    sandbox.rpc.lag(10)

    assert await chain.rpc.call("eth_getTransactionReceipt", receipt["transactionHash"]) is None
    assert (await chain.snapshot(accs=[acc])).accounts[acc].cash == 20 * 10**18
    assert (await chain.head()).number < int(receipt["blockNumber"], 16)


async def test_the_api_can_lie_about_one_row(sandbox):
    path = "/v1/accounts/gas-consumption-history"
    sandbox.api.lie_about(path, {"actionType": "payTreasury"}, {"topUpAmount": 99})

    (row,) = (await sandbox.get(path, root=sandbox.owner.address))["results"]

    assert row["topUpAmount"] == 99


async def test_the_proxy_counts_overlapping_requests_as_one_round_trip(sandbox, proxy, http):
    proxy.delay = 0.3
    url = proxy.env["BOROS_API_URL"] + BALANCE

    def read():
        return http.request("GET", url, params={"root": sandbox.owner.address})

    await asyncio.gather(read(), read(), Rpc(http, proxy.env["ARBITRUM_RPC"]).call("eth_chainId"))
    await read()

    assert (len(proxy.trips), proxy.round_trips, proxy.compute_units) == (4, 2, 3)


@pytest.mark.skipif(not openapi.SPEC.exists(), reason="Boros's OpenAPI file is not at hand")
def test_the_openapi_check_notices_departures():
    def check(path, query, reply):
        return openapi.violations(Exchange("GET", path, query, b"", 200, reply))

    assert not check(BALANCE, {"root": "0x"}, b'{"balanceInUSD": 1}')
    assert check(BALANCE, {"root": "0x"}, b'{"balanceInUSD": "1"}')
    assert check(BALANCE, {"root": "0x", "page": "2"}, b'{"balanceInUSD": 1}')
    assert check(BALANCE, {}, b'{"balanceInUSD": 1}')
    assert check("/v1/gas", {}, b"{}")


def test_the_guard_stops_a_lookup_of_a_public_host():
    # Raising the audit event by hand tests the guard without opening any socket.
    with pytest.raises(PermissionError):
        sys.audit("socket.getaddrinfo", "rpc.example", 443, 0, 0, 0)

    assert guard.trespasses.pop() == "socket.getaddrinfo rpc.example"
