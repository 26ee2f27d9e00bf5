"""A resting close or a stop order never acts on a position other than its own."""

import asyncio
import random
from decimal import Decimal
from functools import partial

import pytest

from boros_mcp.execution import follow_up
from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.known_stops import KnownStops
from boros_mcp.execution.position_history import Seen, replayed
from boros_mcp.execution.stops import sender
from boros_mcp.protocol.units import to_raw
from boros_mcp.sandbox.default_world import WETH
from tests.sandbox.test_liquidator import pass_liquidation_rate, strip
from tests.support.faults.rpc import as_of
from tests.support.stops import give_api_key, stops_at_boros
from tests.support.trading import close, impatient, limit, market

STOP = {"marketId": 1, "type": "stop_loss", "stopApr": 0.07}
TARGET = {"marketId": 1, "type": "take_profit", "stopApr": 0.09}
RESTING = close(closeType="limit", limitApr=0.085)
CANCEL = "/v1/stop-orders/cancel"

unwatched = pytest.mark.usefixtures(impatient.__name__)


@pytest.fixture(autouse=True)
def _read_back_at_once(monkeypatch):
    monkeypatch.setattr(sender, "_READ_BACK_PAUSES", (0,))


@pytest.fixture
async def long(client, sandbox):
    await sandbox.owner.order(1, "long", "10")
    await give_api_key(sandbox, client)


@pytest.fixture
def watchful(monkeypatch):
    monkeypatch.setattr(follow_up, "PATROL_SECONDS", 0.1)


def ids(rows):
    return [row["orderId"] for row in rows]


def live(sandbox):
    return [id_ for id_, status in stops_at_boros(sandbox).items() if status == "pending"]


async def journal(client):
    return (await client.backend.app()).profile.journal


async def until_nothing_stands(sandbox, market_id=1):
    async with asyncio.timeout(30):
        while live(sandbox) or await sandbox.open_orders(market_id):  # noqa: ASYNC110
            await asyncio.sleep(0.1)


@pytest.mark.parametrize("first", ["close", "stop"])
async def test_an_ordinary_bracket_ends_flat_with_no_process_running(
    client, connect, sandbox, long, first
):
    if first == "close":
        await client.call("close_position", RESTING)
        await client.call("place_stop_order", STOP)
    else:
        await client.call("place_stop_order", STOP)
        if error := (await client.envelope("close_position", RESTING)).get("error"):
            await client.call("place_stop_order", error["details"]["takeProfit"])
    await connect.close(client)

    await sandbox.move_rate(1, "0.069")
    await sandbox.move_rate(1, "0.09")

    assert await sandbox.position(1) == 0
    assert len(stops_at_boros(sandbox)) == 2


@unwatched
async def test_a_stop_says_which_close_it_replaces_and_the_target_works(client, sandbox, long):
    resting = await client.call("close_position", RESTING | {"size": "6"})
    ask = await client.call("place_order", limit("1", "0.095", "short"))

    preview = await client.call("place_stop_order", STOP | {"mode": "simulate"})
    assert len(await sandbox.open_orders(1)) == 2
    placed = await client.call("confirm_action", {"previewId": preview["previewId"]})

    assert ids(preview["replacesCloses"]) == ids(placed["closesCancelled"]) == resting["orderIds"]
    (target,) = placed["takeProfitsPlaced"]
    assert target["size"] == "6" and target["stopApr"] == pytest.approx(resting["worstApr"], 1e-4)
    assert [str(order.id) for order in await sandbox.open_orders(1)] == ask["orderIds"]
    await sandbox.move_rate(1, "0.087")
    assert await sandbox.position(1) == 4


@unwatched
async def test_a_close_is_kept_when_its_stop_cannot_be_placed(client, sandbox, long):
    await client.call("close_position", RESTING)
    sandbox.relay.refuse("bulkCancels")

    error = await client.fail("place_stop_order", STOP)

    assert error["code"] == "CLOSE_BESIDE_STOP" and "not protected" in error["message"]
    assert (live(sandbox), len(await sandbox.open_orders(1))) == ([], 1)


@unwatched
@pytest.mark.parametrize(
    ("tool", "ending"), [("close_position", close()), ("place_order", market("15", "short"))]
)
async def test_the_action_that_ends_a_position_cancels_its_stops(
    client, sandbox, long, tool, ending
):
    stops = [(await client.call("place_stop_order", each))["orderId"] for each in (STOP, TARGET)]
    part = await client.call("close_position", close(size="4"))

    ended = await client.call(tool, ending)
    retried = await client.call(tool, ending)

    assert "stopsCancelled" not in part and "stopsLeft" not in ended
    assert sorted(ids(ended["stopsCancelled"])) == sorted(stops) and not live(sandbox)
    assert retried["actionId"] == ended["actionId"]
    request = ActionLog(await journal(client)).recent(1)[0].request
    assert (request.tool, request.by) == ("cancel_orphans", "engine")


@unwatched
async def test_a_close_that_has_become_too_large_is_cancelled(client, sandbox, long):
    older = await client.call("close_position", RESTING | {"size": "5"})
    newer = await client.call("close_position", RESTING | {"size": "4"})

    shrunk = await client.call("place_order", market("3", "short"))
    retried = await client.call("place_order", market("3", "short"))

    assert ids(shrunk["closesCancelled"]) == newer["orderIds"] and retried["duplicate"]
    assert [str(order.id) for order in await sandbox.open_orders(1)] == older["orderIds"]


@unwatched
@pytest.mark.parametrize("standing", ["stopsCancelled", "closesCancelled"])
@pytest.mark.parametrize("since", ["closed", "flipped", "reopened", "sold as a maker, reopened"])
async def test_an_orphan_is_cancelled_before_the_next_action(
    client, sandbox, long, standing, since
):
    is_stop = standing == "stopsCancelled"
    await client.call(*(("place_stop_order", STOP) if is_stop else ("close_position", RESTING)))
    if "maker" in since:
        await sandbox.owner.order(1, "short", "10", "0.082")
        await sandbox.move_rate(1, "0.083")
        assert await sandbox.position(1) == 0
    else:
        await sandbox.owner.order(1, "short", "12" if since == "flipped" else "10")
    if "reopened" in since:
        await sandbox.owner.order(1, "long", "10")

    opened = await client.call("place_order", market("5"))

    assert len(opened[standing]) == 1
    assert (live(sandbox), await sandbox.open_orders(1)) == ([], [])
    assert ActionLog(await journal(client)).recent(1)[0].id == opened["actionId"]


@unwatched
async def test_the_same_stop_on_a_new_position_is_placed_anew(client, sandbox, long):
    old = await client.call("place_stop_order", STOP)
    await sandbox.owner.order(1, "short", "10")
    await sandbox.owner.order(1, "long", "10")

    new = await client.call("place_stop_order", STOP)

    assert (ids(new["stopsCancelled"]), live(sandbox)) == ([old["orderId"]], [new["orderId"]])


@unwatched
async def test_a_position_that_only_changed_keeps_its_stop_at_no_cost(connect, proxy, sandbox):
    client = await connect(**proxy.env)
    await give_api_key(sandbox, client)
    await client.call("place_order", market("10"))
    stop = await client.call("place_stop_order", STOP)
    await client.call("place_order", market("1"))
    await sandbox.owner.order(1, "short", "9")
    await sandbox.owner.order(1, "long", "4")
    await client.call("place_order", market("2", mode="simulate"))
    proxy.reset()

    await client.call("place_order", market("2"))

    assert (proxy.round_trips_before_relay, proxy.round_trips, proxy.compute_units) == (1, 3, 5)
    assert live(sandbox) == [stop["orderId"]]


@unwatched
async def test_nothing_opens_under_an_orphan_that_stays_but_ways_out_work(client, sandbox, long):
    stop = await client.call("place_stop_order", STOP)
    sandbox.api.fail(CANCEL, status=500)

    closed = await client.call("close_position", close())
    refused = await client.fail("place_order", market())
    await client.call("place_order", market(market_id=3))
    await sandbox.owner.order(1, "long", "2")
    await client.call("close_position", close(size="1"))

    assert ids(closed["stopsLeft"]) == refused["details"]["orderIds"] == [stop["orderId"]]
    assert (refused["code"], await sandbox.position(1)) == ("ORPHAN_LEFT", 1)
    sandbox.clear_faults()
    await client.call("cancel_stop_orders", {"orderIds": refused["details"]["orderIds"]})
    await client.call("place_order", market())


async def test_a_running_server_cancels_the_target_once_the_stop_has_fired(
    watchful, client, sandbox, long
):
    stop, target = [(await client.call("place_stop_order", s))["orderId"] for s in (STOP, TARGET)]
    units = sandbox.compute_units
    await asyncio.sleep(0.5)
    assert sandbox.compute_units == units

    await sandbox.move_rate(1, "0.069")

    await until_nothing_stands(sandbox)
    assert stops_at_boros(sandbox) == {stop: "filled", target: "cancelled"}


async def test_a_running_server_cancels_the_close_of_what_the_wallet_closed(
    watchful, client, sandbox, long
):
    await client.call("close_position", RESTING)

    await sandbox.owner.order(1, "short", "10")

    await until_nothing_stands(sandbox)
    await sandbox.move_rate(1, "0.09")
    assert await sandbox.position(1) == 0


@unwatched
@pytest.mark.parametrize("is_whole", [False, True])
async def test_a_stop_stays_on_what_a_liquidation_leaves_until_that_ends(
    client, sandbox, long, is_whole
):
    target = await client.call("place_stop_order", TARGET)
    await strip(sandbox)
    sandbox.running.automatic = True
    await pass_liquidation_rate(sandbox)
    rest = await sandbox.position(1)
    assert 0 < rest < 10
    await sandbox.owner.deposit(WETH, "5")
    if is_whole:
        await sandbox.owner.order(1, "short", str(rest))
    await sandbox.owner.order(1, "long", "2")

    opened = await client.call("place_order", market())

    assert ids(opened.get("stopsCancelled", ())) == [target["orderId"]] * is_whole


@unwatched
async def test_nothing_is_watched_after_maturity(client, connect, sandbox, long):
    await client.call("place_stop_order", STOP)
    await sandbox.advance((await sandbox.market(1)).time_to_maturity + 60)

    assert await (await client.backend.app()).engine._cancel_orphans()

    assert KnownStops(await journal(client)).live(sandbox.owner.address) == ()
    assert not live(sandbox)


@unwatched
async def test_the_first_releases_stops_are_unknown_until_listed(client, sandbox, long):
    stop = await client.call("place_stop_order", STOP)
    stored = await journal(client)
    for fact, value in {"marketsWithStops": [1], "knownStops": {}, "positionsSeen": {}}.items():
        stored.set_fact(fact, value)
    assert KnownStops(stored).live(sandbox.owner.address) is None

    await client.call("place_order", market(market_id=3))

    (known,) = KnownStops(stored).live(sandbox.owner.address)
    assert (known.order_id, known.size, known.trigger) == (stop["orderId"], None, to_raw("0.07"))


async def test_a_replay_of_the_events_arrives_at_the_position(sandbox):
    rng, chain, sizes = random.Random(16), sandbox.ctx.chain, []
    await sandbox.owner.order(1, "long", "3")
    acc, first = (await sandbox.account()).acc, (await chain.head()).number
    seen = Seen.of((await sandbox.account()).position(1), first)
    for turn in range(8):
        side, away = rng.choice([("long", -1), ("short", 1)])
        mark = Decimal((await sandbox.market(1)).mark).scaleb(-18)
        await sandbox.owner.cancel_all(1)
        await sandbox.owner.order(1, side, str(rng.randint(1, 4)))
        sizes.append(await sandbox.position(1))
        await sandbox.owner.order(1, side, "2", f"{mark + away * Decimal('0.002'):.4f}")
        if turn % 3:
            await sandbox.move_rate(1, f"{mark + away * Decimal('0.003'):.4f}")
        sizes.append(await sandbox.position(1))

        last = (await chain.head()).number
        events = await chain.events([chain.contracts.market_address(1)], [], first, last)
        now = Seen.of((await sandbox.account()).position(1), last, has_ended=min(sizes) <= 0)
        assert replayed(seen, acc, events, last) == now


@unwatched
async def test_a_node_that_is_behind_ends_no_stop_that_was_placed_elsewhere(client, sandbox):
    await give_api_key(sandbox, client)
    before = (await sandbox.ctx.chain.head()).number
    await sandbox.owner.order(1, "long", "10")
    stop = await client.call("place_stop_order", STOP)
    (await journal(client)).set_fact("positionsSeen", {})  # As if it had only been listed.
    sandbox.rpc.stale()
    sandbox.rpc.distort(partial(as_of, before))

    await (await client.backend.app()).engine._cancel_orphans()
    sandbox.clear_faults()
    await client.call("place_order", market())

    assert live(sandbox) == [stop["orderId"]]


@unwatched
async def test_an_rpc_that_forbids_logs_stops_neither_orders_nor_the_lookout(client, sandbox, long):
    await client.call("place_stop_order", STOP)
    sandbox.rpc.forbid("eth_getLogs")

    await client.call("place_order", market("1"))
    await sandbox.owner.order(1, "short", "11")
    opened = await client.call("place_order", market("2"))

    assert len(opened["stopsCancelled"]) == 1


@unwatched
async def test_an_rpc_with_short_searches_is_not_asked_for_the_same_blocks_again(
    client, sandbox, long
):
    await client.call("place_stop_order", STOP)
    engine, asked = (await client.backend.app()).engine, sandbox.rpc.limit_logs(2)

    async def searches_after(blocks):
        await sandbox.ctx.rpc.call("anvil_mine", hex(blocks), "0x0")
        asked.clear()
        await engine._cancel_orphans()
        return len(asked)

    assert await searches_after(40) >= 20
    assert await searches_after(2) < 10
    assert await searches_after(450) < 20
    assert len(live(sandbox)) == 1
