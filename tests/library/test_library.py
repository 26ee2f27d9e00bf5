"""The library, as a program uses it."""

import asyncio
import inspect
import os
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import ValidationError

from boros_mcp import ActionFailed, Boros, BorosError
from boros_mcp.tools.framework.catalog import catalog

LONG = {"market_id": 1, "side": "long", "size": Decimal("0.5"), "order_type": "market"}
NOW = LONG | {"mode": "execute"}


def test_every_tool_is_a_method_with_its_parameters():
    for name, tool in catalog().items():
        _, *keywords = inspect.signature(getattr(Boros, name)).parameters
        folded = [keyword.replace("_", "") for keyword in keywords]
        assert folded == [each.lower() for each in tool.input_schema["properties"]], name


async def test_an_order_is_previewed_confirmed_and_held(boros, sandbox):
    preview = await boros.place_order(**LONG)
    assert (preview.status, await sandbox.position(1)) == ("previewed", 0)

    outcome = await boros.confirm_action(preview_id=preview.preview_id)
    (position,) = (await boros.get_positions()).items

    assert outcome.filled_size == position.size == await sandbox.position(1) == Decimal("0.5")
    assert isinstance(outcome.average_apr, Decimal) and isinstance(outcome.fee, Decimal)
    assert position.maturity.timestamp() == sandbox.world.markets[1].maturity
    with pytest.raises(ValidationError):
        position.size = Decimal(1)


async def test_a_result_is_what_the_server_sends(boros, client):
    await boros.place_order(**NOW)

    assert (await boros.get_assets()).to_json() == await client.call("get_assets")
    assert (await boros.get_limits()).to_json() == await client.call("get_limits")


async def test_it_shares_the_limits_and_the_journal_with_the_server(boros, client, sandbox):
    first = await boros.place_order(**NOW, client_order_id="one")
    again = await client.call(
        "place_order",
        {"marketId": 1, "side": "LONG", "size": 0.5, "orderType": "market"}
        | {"mode": "execute", "clientOrderId": "one"},
    )
    await client.call("change_limits", {"orderNotional": 100})

    with pytest.raises(BorosError) as refused:
        await boros.place_order(**NOW, client_order_id="two")

    assert (again["actionId"], again["duplicate"]) == (first.action_id, True)
    assert (refused.value.code, refused.value.details["limit"]) == (
        "LIMIT_EXCEEDED",
        "orderNotional",
    )
    assert await sandbox.position(1) == Decimal("0.5")


async def test_a_failed_write_raises_with_its_outcome(boros, sandbox):
    sandbox.relay.fail_next(201, [{"error": "Insufficient gas balance"}])

    with pytest.raises(ActionFailed) as failed:
        await boros.place_order(**NOW)
    later = await boros.get_action(action_id=failed.value.result.action_id)

    assert (failed.value.code, failed.value.result.status) == ("INSUFFICIENT_GAS", "failed")
    assert (later.status, later.error.code) == ("failed", "INSUFFICIENT_GAS")


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ({"sise": 1}, "did you mean size?"),
        ({"size": Decimal("1e-19")}, "more than 18 decimals"),
        ({"size": Decimal("NaN")}, "not a size"),
        ({"size": float("inf")}, "size"),
        ({"side": object()}, "side"),
    ],
)
async def test_a_mistake_is_named_and_signs_nothing(boros, sandbox, mistake, named):
    with pytest.raises(BorosError, match="INVALID_PARAMS") as refused:
        await boros.place_order(**NOW | mistake)

    assert named in refused.value.message
    assert await sandbox.agent_nonce() == 0


async def test_keywords_outrank_variables(sandbox):
    """Without them, every address leads nowhere."""
    keywords = {
        "rpc_url" if name == "ARBITRUM_RPC" else name.removeprefix("BOROS_").lower(): value
        for name, value in sandbox.env.items()
    }
    assert os.environ["ARBITRUM_RPC"] != keywords["rpc_url"]

    async with Boros(**keywords, read_only=True) as boros:
        assert (await boros.get_portfolio_summary()).user_address == sandbox.owner.address
        with pytest.raises(BorosError, match="TOOL_DISABLED"):
            await boros.place_order(**NOW)


async def test_it_must_be_open(variables):
    with pytest.raises(BorosError, match="async with"):
        await Boros().get_assets()


async def test_history_comes_whole_unless_a_page_is_asked_for(boros, sandbox):
    await boros.place_order(**NOW | {"market_id": 3})
    await sandbox.advance(hours=60, every_period=True)

    whole, page = await asyncio.gather(boros.get_pnl_history(), boros.get_pnl_history(limit=7))

    assert len({row.settled_at for row in whole.items}) == len(whole.items) >= 59
    assert (whole.resume_token, page.items) == (None, whole.items[:7])
    assert page.resume_token


async def test_pages_of_boros_are_followed_to_their_end(boros, client, sandbox):
    first = sandbox.first_block
    for _ in range(30):
        await sandbox.other.deposit(2, 1)
    for _ in range(4):
        await sandbox.advance(hours=8, every_period=True)
    arguments, paged = {"fromBlockNumber": first, "limit": 50}, []
    while True:
        page = await client.call("get_on_chain_events", arguments)
        paged += page["items"]
        if "resumeToken" not in page:
            break
        arguments["resumeToken"] = page["resumeToken"]

    whole = await boros.get_on_chain_events(from_block_number=first)

    assert len(whole.items) == len(paged) > 50


async def test_a_series_comes_whole_past_the_buckets_that_boros_sends_at_once(boros):
    start = datetime.now(UTC) - timedelta(days=2)

    series = await boros.get_market_indicators(
        market_id=1, select=["u"], time_frame="5m", start_timestamp=start
    )

    times = [row.time for row in series.items]
    assert len(times) > 500 and times == sorted(set(times))
    assert times[0] - start < timedelta(minutes=5)


async def test_a_series_is_as_long_as_its_limit(boros, client):
    series = await boros.get_market_indicators(
        market_id=1, select=["u"], time_frame="5m", limit=720
    )

    assert (len(series.items), series.warnings) == (720, ())
    start = series.items[0].time
    few = await boros.get_market_ohlcv(market_id=1, start_timestamp=start, limit=3)
    assert len(few.items) == 3
    refusal = await client.fail("get_market_ohlcv", {"marketId": 1, "limit": 720})
    assert "at most 200" in refusal["message"]


def test_methods_are_described_in_python_s_names():
    texts = " ".join(inspect.getdoc(getattr(Boros, name)) for name in catalog())
    assert "preview_id" in texts and not re.findall(r"\b[a-z]+[A-Z]\w*", texts)
