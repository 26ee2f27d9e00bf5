"""A fault of ours is never passed off as Boros's, which would invite retries and hide it."""

import pytest

from boros_mcp.venue.api.directory import Labels
from tests.fuzz.inputs import replaced

CAMPAIGN = "/v1/incentives/maker-incentives/campaigns/1"
READS = [
    ("get_markets", {}, "/v1/markets", ("results", 0, "config", "status")),
    ("get_orderbook", {"marketId": 1}, "/v1/markets/order-book", ("long", "sz", 0)),
    ("get_market_ohlcv", {"marketId": 1}, "/v1/markets/ohlcv", ("results", -1, "c")),
    ("get_maker_incentives", {"marketId": 1}, CAMPAIGN, ("makerFeeRebate",)),
]


@pytest.mark.parametrize(("tool", "arguments"), [read[:2] for read in READS])
async def test_a_key_error_of_ours_is_a_logged_internal_error(
    client, monkeypatch, caplog, tool, arguments
):
    monkeypatch.setattr(Labels, "token", lambda _, token_id: {}[token_id])
    error = await client.fail(tool, arguments)
    assert (error["code"], error["retryable"]) == ("INTERNAL_ERROR", False)
    assert f"{tool} failed with KeyError" in caplog.text


@pytest.mark.parametrize(("tool", "arguments", "path", "field"), READS)
async def test_a_malformed_reply_is_boros_s_fault(sandbox, client, tool, arguments, path, field):
    sandbox.api.rewrite(path, lambda reply: replaced(reply, field, "junk"))
    error = await client.fail(tool, arguments)
    assert (error["code"], error["retryable"]) == ("API_UNAVAILABLE", True)
