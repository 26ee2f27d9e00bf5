"""The texts are those that Pendle's SDK, docs and own clients show the live relay to give."""

from types import SimpleNamespace

import pytest

from boros_mcp.protocol.abi import ERRORS
from boros_mcp.protocol.ids import to_hex
from boros_mcp.venue.api.refusals import explained
from boros_mcp.venue.relay import Claim, Relay
from tests.support.trading import entry, impatient, market  # noqa: F401

pytestmark = pytest.mark.usefixtures("impatient")


def by_selector(name):
    return f"Unrecognized custom error: {to_hex(ERRORS[name].selector)}\nVersion: viem@2.44.4"


@pytest.mark.parametrize(
    ("said", "code"),
    [
        ("[SIMULATE] Top up at least ~$10 to trade", "INSUFFICIENT_MARGIN"),
        ("[SIMULATE] Not enough margin", "INSUFFICIENT_MARGIN"),
        ("[SIMULATE] Insufficient liquidity", "NO_FILL"),
        ("[SIMULATE] Slippage too high", "SLIPPAGE_EXCEEDED"),
        ("Slippage Too High", "SLIPPAGE_EXCEEDED"),
        ("Large Rate Deviation", "PRICE_IMPACT_TOO_HIGH"),
        ("[SIMULATE] Executed Rate Out of Range", "PRICE_IMPACT_TOO_HIGH"),
        ("Limit Rate Out of Bounds", "RATE_OUT_OF_BOUND"),
        ("Rate Too Far Off", "RATE_OUT_OF_BOUND"),
        ("Self swapping error", "SELF_TRADE"),
        ("Exceeded max orders", "TOO_MANY_ORDERS"),
        ("Exceeded OI Cap", "MARKET_FULL"),
        ("Vault Cap Hit", "AMM_CLOSED"),
        ("Deposits Closed (Market Maturing)", "AMM_CLOSED"),
        ("[SIMULATE] MarketOrderALOFilled()", "WOULD_CROSS"),
        (by_selector("MMInsufficientIM"), "INSUFFICIENT_MARGIN"),
        ("MH_MARKET_NOT_EXISTS", "MARKET_NOT_FOUND"),
        ("MARKET_EXPIRED Market 5 is expired", "MARKET_MATURED"),
        ("Insufficient gas balance 0xab. Required: 0.05", "INSUFFICIENT_GAS"),
        ("INSUFFICIENT_GAS", "INSUFFICIENT_GAS"),
        ("Order value must be greater than 10 USD", "MIN_ORDER_VALUE"),
        ("ORDER_VALUE_TOO_LOW", "MIN_ORDER_VALUE"),
        ("Invalid agent", "AGENT_EXPIRED"),
        ("DISABLED_AGENT", "DISABLED_AGENT"),
        ("EIP7702_INCOMPATIBLE", "WALLET_INCOMPATIBLE"),
        ("Stop order limit exceeded", "TOO_MANY_ORDERS"),
        ("Unauthorized()", "EXECUTION_REVERTED"),
        ("Unauthorized", None),
        ("Invalid signature", None),
    ],
)
def test_boros_s_words_give_the_cause(said, code):
    assert getattr(explained(said), "code", None) == code


async def test_a_failed_simulation_in_the_relay_s_words_names_its_cause(sandbox, client):
    sandbox.relay.fail_next(201, [{"error": "[SIMULATE] Not enough margin"}])
    assert (await client.fail("place_order", market()))["code"] == "INSUFFICIENT_MARGIN"


async def test_a_used_nonce_named_by_its_selector_is_no_failure(sandbox, client):
    sandbox.relay.fail_next(201, [{"error": by_selector("AuthInvalidNonce")}])
    relay = Relay((await client.backend.app()).venue.api)
    call = SimpleNamespace(account="0x", connection_id="0x", nonce=1, signature="0x", calldata="0x")
    assert await relay.send(sandbox.agent, [call], atomic=True) == Claim()


async def test_only_several_calls_are_sent_as_all_or_nothing(sandbox, client):
    await client.call("place_order", market())
    await client.call("place_orders", {"entries": [entry(), entry("2")], "atomic": True})
    assert [sent["requireSuccess"] for sent in sandbox.relay.submissions] == [False, True]
