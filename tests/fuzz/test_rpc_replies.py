"""Receipts, transactions and logs as a faulty node might give them."""

import pytest

from tests.fuzz.inputs import edits, examples
from tests.fuzz.pages import Visit
from tests.support.trading import market
from tests.wallet.helpers import DEPOSIT


@pytest.mark.parametrize(
    "method", ["eth_getTransactionReceipt", "eth_getTransactionByHash", "eth_getLogs"]
)
async def test_an_order_that_filled_is_never_said_to_have_failed(sandbox, client, trials, method):
    app = await client.backend.app()
    for number, edit in enumerate(examples(edits, 3, method)):
        if number % 4 == 0:
            await sandbox.advance(days=1 / 1000)  # Past the limit on orders a minute.
        if method == "eth_getLogs":  # Logs are searched only when no hash is known.
            sandbox.relay.drop_next_reply()
            sandbox.relay.forget_traces()

        async def spoil(edit=edit):  # Any earlier, and it could stop the order from being signed.
            sandbox.rpc.rewrite(method, lambda truth: truth and edit(truth))

        sandbox.relay.before_next_broadcast(spoil)
        before = await sandbox.position(1)
        order = market("0.01", ("long", "short")[number % 2], clientOrderId=f"fuzz-{number}")
        got = await trials.call(app, "place_order", order, edit)
        sandbox.clear_faults()
        filled, data = await sandbox.position(1) != before, got.get("data", {})
        if not filled or data.get("status") not in ("succeeded", "unknown"):
            trials.fail(
                f"filled: {filled}, {data.get('status')}, {got.get('error', {}).get('code')}", edit
            )
        elif data["status"] == "succeeded" and data["filledSize"] != "0.01":
            trials.fail("a wrong fill is reported", edit)
        await trials.call(app, "get_action", {"actionId": data.get("actionId")}, edit)


@pytest.mark.parametrize(
    "method", ["eth_getTransactionCount", "eth_estimateGas", "eth_getCode", "eth_call"]
)
async def test_no_reply_breaks_a_wallet_page(sandbox, client, trials, method):
    app = await client.backend.app()
    visit = await Visit.of(sandbox, app, (await client.call("deposit", DEPOSIT))["url"])
    for edit in examples(edits, 3, method):
        sandbox.rpc.rewrite(method, edit)
        await visit.post(trials, "/w/next", visit.next_step, edit)
        sandbox.rpc.clear()
