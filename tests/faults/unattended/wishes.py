"""The rules that the long run asks for. Each gives a tool and its arguments."""

from datetime import UTC, datetime

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import DAY, WAD
from tests.faults.soak import Wish

THIN = 6  # An isolated market, in which the owner keeps too little margin.


def _away(run, market_id: int, basis_points: float) -> float:
    return round(run.marks[market_id] / WAD + basis_points / 10_000, 5)


async def alert(run) -> Wish:
    market_id, gap = run.random.choice(run.books), run.random.choice((5, 15))
    levels = {"markAbove": _away(run, market_id, gap), "markBelow": _away(run, market_id, -gap)}
    return Wish("set_alert", {"marketId": market_id} | levels)


async def bracket(run) -> Wish:
    pick, wish = run.random, Wish("place_order", {})
    market_id = pick.choice(run.books)
    await run.witness.catch_up()
    price = run.prices[market_id]
    # It protects only what an order opens.
    side = Side.of(run.witness.positions[market_id] or pick.choice((1, -1)))
    wish.arguments = {
        "marketId": market_id,
        "side": side.word,
        "size": run._size(wish, market_id, pick.randint(100, 400) * WAD**2 // price),
        "orderType": "market",
        "stopLossApr": _away(run, market_id, -side.sign * pick.choice((15, 25))),
        "takeProfitApr": _away(run, market_id, side.sign * pick.choice((15, 40))),
        "trailingStop": pick.random() < 0.3,
        "clientOrderId": f"bracket-{run.tally['sizes']}",
    }
    if pick.random() < 0.5:
        wish.arguments |= {"orderType": "limit", "limitApr": _away(run, market_id, -side.sign * 3)}
    return wish


async def work_order(run) -> Wish:
    pick, side = run.random, run.random.choice(list(Side))
    market_id, hours = pick.choice(run.books), pick.choice((0.5, 2, 30))
    order = {"marketId": market_id, "size": "$900", "slice": "$200", "hours": hours}
    if held := pick.random() < 0.2 and run.witness.positions[market_id]:
        side, order = Side.of(-held), order | {"close": True, "size": None}
    else:
        order["side"] = side.word
    order["limitApr"] = _away(run, market_id, side.sign * 60)
    if "side" in order and pick.random() < 0.4:
        spread = _away(run, 1, side.sign * 80) - _away(run, 8, 0)
        order |= {"marketId": 1, "otherMarketId": 8, "limitApr": round(spread, 5)}
    return Wish("work_order", {name: value for name, value in order.items() if value is not None})


async def standing_roll(run) -> Wish:
    """Of a position that is opened for it, with a stop-loss."""
    market_id, now = run.live(run.series)[0], await run.sandbox.now()
    if run.witness.positions[market_id] <= 0:
        order = {"marketId": market_id, "side": "long", "orderType": "market", "size": "$400"}
        await run.call("place_order", **order, mode="execute")
        stop = {"marketId": market_id, "type": "stop_loss", "stopApr": 0.03}
        await run.call("place_stop_order", **stop, mode="execute")
    until = datetime.fromtimestamp(now + 40 * DAY, UTC).date().isoformat()
    terms = {"until": until, "limitApr": 0.5, "daysBefore": run.random.choice((4, 9))}
    return Wish("roll_position", {"marketId": market_id} | terms)


async def ladder(run) -> Wish:
    terms = {"margin": "$10", "levels": 2, "width": 0.0004, "requotesPerDay": 500, "days": 3}
    return Wish("quote_ladder", terms | {"marketId": run.random.choice(run.books)})


async def protection(run) -> Wish:
    await run.squeeze(0)
    terms = {"marketId": THIN, "healthBelow": 1.25, "maxAddUsd": run.random.choice((1, 3))}
    return Wish("protect_account", terms | {"maxCut": run.random.choice((0.5, 1))})


_ALL = (ladder, bracket, work_order, standing_roll, protection, alert)
WISHES = {each.__name__: each for each in _ALL}
