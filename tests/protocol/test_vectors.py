"""Our encodings against rows recorded from Boros's real contracts."""

import json
from pathlib import Path

import pytest
from eth_account import Account
from eth_account.messages import encode_typed_data
from hypothesis import given, settings
from hypothesis import strategies as st

from boros_mcp.agent.key import AgentKey
from boros_mcp.protocol.abi import MARKET_HUB, ROUTER, TOKEN
from boros_mcp.protocol.contracts import market_address
from boros_mcp.protocol.ids import (
    FIndex,
    MarketAcc,
    Side,
    Trade,
    from_hex,
    order_side,
    order_tick,
    pack_account,
    to_hex,
)
from boros_mcp.protocol.network import ARBITRUM_ONE
from boros_mcp.protocol.signing import BOROS_MCP, TypedData, agent_call_message, recover_signer
from boros_mcp.protocol.state import MarketConfig, MarketState
from boros_mcp.protocol.ticks import MAX_TICK, limit_tick, tick_to_rate
from boros_mcp.protocol.units import amount_text, to_raw
from tests.support.reference import CONFIG

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text())
LOCAL = ARBITRUM_ONE.model_copy(
    update={"chain_id": 31337, "router": VECTORS["localDomain"]["verifyingContract"]}
)
seeded = settings(derandomize=True, deadline=None, max_examples=200)


def rows(group):
    found = VECTORS["groups"][group]["rows"]
    return pytest.mark.parametrize(("row", "out"), [(row["in"], row["out"]) for row in found])


@pytest.fixture(scope="module")
def agent():
    Account.enable_unaudited_hdwallet_features()
    index = VECTORS["signers"]["agent"]["anvilKeyIndex"]
    account = Account.from_mnemonic("test " * 11 + "junk", account_path=f"m/44'/60'/0'/0/{index}")
    return AgentKey(VECTORS["signers"]["owner"]["address"], bytes(account.key))


def typed(kind, value, members=()):
    if kind.endswith("[]"):
        return [typed(kind[:-2], item, members) for item in value]
    if kind == "tuple":
        return {m["name"]: typed(m["type"], value[m["name"]], m.get("components")) for m in members}
    if kind.startswith("bytes"):
        return from_hex(value)
    return int(value) if "int" in kind else value


def a_market(mark=0, floor=0, seconds=0, **config):
    config = MarketConfig.from_read(CONFIG | config)
    return MarketState(1, 1, False, seconds, 1, int(floor), 0, config, int(mark), (), ())


@rows("tickToRate")
def test_rate_at_a_tick(row, out):
    assert tick_to_rate(row["tick"], row["tickStep"]) == int(out["rate"])


@rows("rateToTick")
def test_a_long_rounds_down_and_a_short_up(row, out):
    rate, step = int(row["rate"]), row["tickStep"]
    assert limit_tick(rate, Side.LONG, step) == out["floorTick"]
    assert limit_tick(rate, Side.SHORT, step) == out["ceilTick"]


@seeded
@given(st.integers(-4 * 10**18, 4 * 10**18), st.sampled_from(Side), st.integers(1, 15))
def test_a_limit_tick_is_the_nearest_that_is_no_worse(rate, side, step):
    tick = limit_tick(rate, side, step)
    assert tick_to_rate(tick, step) * side.sign <= rate * side.sign
    assert abs(tick) == MAX_TICK or (tick_to_rate(tick + side.sign, step) - rate) * side.sign > 0


@seeded
@given(st.integers(-(2**200), 2**200), st.sampled_from([0, 6, 8, 18]))
def test_amounts_survive_being_written(raw, decimals):
    assert to_raw(amount_text(raw, decimals), decimals) == raw


@rows("accountPacking")
def test_accounts(row, out):
    acc = MarketAcc.of(row["root"], row["tokenId"], row["marketId"], row["accountId"])
    assert to_hex(pack_account(row["root"], row["accountId"])) == out["account"]
    assert to_hex(acc) == out["marketAcc"]
    assert (acc.root, acc.account_id, acc.token_id, acc.market_id) == tuple(row.values())


@rows("orderId")
def test_order_ids(row, out):
    order_id = int(out["orderId"])
    assert (order_side(order_id), order_tick(order_id)) == (row["side"], row["tick"])


@rows("tradePacking")
def test_trades(row, out):
    assert Trade.unpack(int(out["packed"])) == (int(row["size"]), int(row["cost"]))


@rows("fIndexPacking")
def test_settlement_indexes(row, out):
    assert FIndex.unpack(from_hex(out["packed"])) == tuple(map(int, row.values()))


@rows("marketAddress")
def test_market_addresses(row, out):
    assert market_address(row["factory"], row["marketId"]) == out["address"]


@rows("fee")
def test_fees(row, out):
    fee = a_market(seconds=row["timeToMat"]).fee(int(row["absSize"]), int(row["feeRate"]))
    assert fee == int(out["fee"])


@rows("positionValue")
def test_position_values(row, out):
    value = a_market(seconds=row["timeToMat"]).value(int(row["size"]), int(row["markRate"]))
    assert value == int(out["value"])


@rows("rateBound")
def test_rate_bounds(row, out):
    state = a_market(row["markRate"], row["rateFloor"], **row)
    assert state.rate_bound(Side.LONG) == int(out["maxLongRate"])
    assert state.rate_bound(Side.SHORT) == int(out["minShortRate"])


@rows("calldata")
def test_calldata_and_its_signature(row, out, agent):
    abi = {"router": ROUTER, "token": TOKEN, "marketHub": MARKET_HUB}[row["contract"]]
    function = next(entry for entry in abi.entries if entry.signature == row["function"])
    given_ = zip(function.inputs, row["args"].values(), strict=True)
    arguments = [typed(p["type"], value, p.get("components")) for p, value in given_]

    calldata = function.encode(*arguments)

    assert to_hex(calldata) == out["calldata"]
    if row["sentBy"] != "relayer":
        assert abi.call("0x", function.name, *arguments).data == calldata
    if row["sentBy"] == "agent":
        message = agent_call_message(LOCAL, from_hex(row["account"]), calldata, int(row["nonce"]))
        assert to_hex(message.digest) == out["digest"]
        assert to_hex(agent.sign_unchecked(message)) == out["signature"]


def _flat_messages():
    for group, network in [
        ("eip712", LOCAL),
        ("eip712OffChain", LOCAL),
        ("eip712Mainnet", ARBITRUM_ONE),
    ]:
        for row in VECTORS["groups"][group]["rows"]:
            if row["in"]["typeString"].count("(") == 1:
                yield network, row["in"], row["out"]


@pytest.mark.parametrize(("network", "row", "out"), list(_flat_messages()))
def test_eip712_digests(network, row, out):
    fields = (field.split() for field in row["typeString"][:-1].partition("(")[2].split(","))
    values = {name: typed(kind, row["message"][name]) for kind, name in fields}

    digest = TypedData(network, row["typeString"], values).digest

    assert to_hex(digest) == out["digest"]
    if "signature" in out:
        signer = VECTORS["signers"][row["signer"]]["address"]
        assert recover_signer(digest, from_hex(out["signature"])) == signer


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.text(), max_size=4), st.integers(0, 2**64 - 1))
def test_our_own_messages_hash_as_eth_account_hashes_them(lines, version):
    values = {"lines": lines, "version": version, "plan": b"\x01" * 32}
    message = TypedData(LOCAL, "Own(string[] lines,uint64 version,bytes32 plan)", values, BOROS_MCP)

    signed = Account.sign_message(encode_typed_data(full_message=message.to_json()), b"\x07" * 32)

    assert signed.message_hash == message.digest
