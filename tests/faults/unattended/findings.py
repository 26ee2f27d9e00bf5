"""Holds the rules, the log of events and the messages against the chain.

Each finding is a word and its evidence. The journal is asked only which rule signed a call.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from boros_mcp.portfolio.rule import CANCEL_REPLACED, STOP
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import to_raw
from boros_mcp.sandbox.api.stop_book import StopBook
from tests.faults import audit
from tests.faults.witness import Change, Witness

_FAULTS = (
    *("API_KEY_REJECTED", "API_UNAVAILABLE", "RPC_UNAVAILABLE", "RATE_LIMITED", "BUSY"),
    *("NOT_EXECUTED", "OUTCOME_UNKNOWN", "INTERNAL_ERROR"),
)

Findings = Iterator[tuple[str, object]]


class Line(NamedTuple):
    """Of a message that the receiver took."""

    message: int
    sender: int
    number: int
    key: str
    text: str


def lines_of(messages: list[dict]) -> list[Line]:
    found = []
    for index, message in enumerate(messages):
        for line in message["message"].split("\n\n"):
            sender, number, key, text = line.split(" ", 3)
            found.append(Line(index, int(sender), int(number), key, text))
    return found


def rows_of(sandbox) -> list[dict]:
    rows = audit.query(sandbox, "SELECT number, record FROM events ORDER BY number")
    return [json.loads(record) | {"number": number} for number, record in rows]


def _steps(witness: Witness, actions: list) -> list:
    """Those that changed something, each with its landings."""
    steps = [
        (action, [*filter(None, (witness.landing_of(action, i) for i in range(len(action.calls))))])
        for action in actions
    ]
    return [(action, landed) for action, landed in steps if any(not x.is_silent for x in landed)]


def _repeats(name: tuple, steps: list) -> Findings:
    for (_, earlier), (action, _) in pairwise(steps):
        if earlier[-1].block > action.signed_at_block:
            yield "twice", (name, action.id, "was signed while the step before it could land")
    names = Counter(action.request.client_order_id for action, _ in steps)
    yield from (("twice", (name, id_)) for id_, times in names.items() if id_ and times > 1)


def of_held_stop(witness: Witness, rule: dict, actions: list) -> Findings:
    """It closes no more than its size, and never opens the other side."""
    name, steps = (rule["id"], STOP), _steps(witness, actions)
    yield from _repeats(name, steps)
    orders = [order for _, landed in steps for landing in landed for order in landing.orders]
    closed, known = sum(order.filled for order in orders), sum(rule["used"]["size"].values())
    if closed != known:
        yield "twice", (name, "knows of", known, "and the chain shows", closed)
    if closed > (rule["terms"]["size"] or closed) or any(o.reversed or o.rested for o in orders):
        yield "cap", (name, orders)


def of_rule(sandbox, witness: Witness, agreed: dict, last: dict, actions: list) -> Findings:
    """`agreed` is the rule as it was first shown, and `last` as get_rules shows it at its end."""
    world, name, steps = sandbox.world, (last["ruleId"], last["kind"]), _steps(witness, actions)
    yield from _repeats(name, steps)

    caps = {cap["collateral"]: to_raw(cap["most"]) for cap in agreed.get("mayTrade", ())}
    orders, traded, moved = [], Counter(), 0
    for action, landing in ((action, landing) for action, landed in steps for landing in landed):
        orders += landing.orders
        # The engine's own top-up behind a way out is not the rule's step.
        moved += landing.gas[1] if landing.gas and not action.top_up else landing.moved
        at_stake = Counter()
        for order in orders:
            token = world.tokens[world.markets[order.market_id].token_id].symbol
            at_stake[token] += order.at_stake(landing.block)
        yield from (("cap", (name, t, x, caps)) for t, x in at_stake.items() if x > caps.get(t, 0))
    if moved > sum(to_raw(cap["most"]) for cap in agreed.get("mayMove", ())):
        yield "cap", (name, "moved", moved)

    # A step that landed without the rule's knowing is one that it takes again.
    for order in orders:
        traded[order.market_id, order.side.word] += order.filled + order.filled_later
    known = {(f["marketId"], f["side"]): to_raw(f["size"]) for f in last.get("fills", ())}
    if +traded != known:
        yield "twice", (name, "knows of", known, "and the chain shows", +traded)
    if moved > sum(to_raw(cap["used"]) for cap in last.get("mayMove", ())):
        yield "twice", (name, "moved", moved, "and knows of", last.get("mayMove"))
    placed = {id_ for action in actions if action.stop for id_ in action.stop.order_ids}
    waiting = {i for i, stop in sandbox.ctx.state(StopBook).orders.items() if stop.status.is_active}
    if unknown := (placed & waiting) - {*last.get("stopOrderIds", ())}:
        yield "twice", (name, "does not know of its stop orders", unknown)


def of_log(witness: Witness, rows: list[dict], actions: list) -> Findings:
    """Every change of a position has one row, of its kind and its size."""
    # To the chain, a stop order that the runner fires is an order like any other.
    fired = {action.tx.hash for action in actions if action.tx and action.request.tool == STOP}
    changes = Counter()
    for change, size in witness.changes.items():
        changes[change._replace(kind="stop_fired") if change.tx_hash in fired else change] = size
    logged = defaultdict(list)
    for row in rows:
        if row["kind"] in ("fill", "stop_fired", "liquidation"):
            resting = int(row["order_id"]) if row["kind"] == "fill" and "order_id" in row else None
            size = int(row["size"])
            where = (row["tx_hash"], row["market_id"], Side.of(size), resting)
            logged[Change(row["kind"], *where)].append(size)
            if not row.get("urgency"):
                yield "untold", row
    for change in changes.keys() | logged.keys():
        if logged[change] != [changes[change]]:
            word = "misrecorded" if logged[change] else "lost"
            yield word, (change, changes[change], logged[change])


def of_other_events(witness: Witness, rows: list[dict], actions, rules, matured) -> Findings:
    """Each action, each rule's start, each alert that went off and each maturity has its row."""
    logged = {row.get("action_id") for row in rows}
    for action in actions:
        is_sent = action.calls or (action.stop and action.stop.order_ids)
        # A trailing stop's move is one event, which the placing of the new stop gives.
        is_silent = action.is_fence or action.request.arguments.get("step") == CANCEL_REPLACED
        if is_sent and not is_silent and action.id not in logged:
            yield "lost", action
    starts = Counter(row["rule_id"] for row in rows if ") has started. " in row.get("text", ""))
    alerts = Counter(row["rule_id"] for row in rows if row["kind"] == "alert")
    maturities = Counter(row["market_id"] for row in rows if row["kind"] == "maturity")
    fired = (r["id"] for r in rules if (r["kind"], r["status"]) == ("alert", "finished"))
    for what, found, due in (
        ("start", starts, Counter(rule["id"] for rule in rules if rule["kind"] != STOP)),
        ("alert", alerts, Counter(fired)),
        ("maturity", maturities, Counter(m for m in matured if witness.positions[m])),
    ):
        yield from (("lost", (what, each)) for each in due - found)
        yield from (("misrecorded", (what, each)) for each in found - due)


def of_alerts(rules: list[dict], marks: dict[int, int]) -> Findings:
    """None still waits for a level that the mark has passed."""
    for rule in (each for each in rules if each["kind"] == "alert"):
        mark = marks[rule["terms"]["market_id"]]
        for _, is_upper, level in rule["terms"]["levels"]:
            if mark >= level if is_upper else mark <= level:
                yield "lost", (rule["id"], "has not gone off at", mark)


def of_pauses(rows: list[dict]) -> Findings:
    """The run mends each of its faults, so none may leave a rule waiting for its owner."""
    for row in rows:
        if row.get("code") in _FAULTS and ") is paused. " in row["text"]:
            yield "paused", row


def of_messages(rows: list[dict], lines: list[Line], cut_short: set[int]) -> Findings:
    """`cut_short` has the servers that died between a message's sending and its record."""
    told = {line.number for line in lines}
    yield from (("untold", row) for row in rows if row.get("urgency") and row["number"] not in told)
    last_words = {line.sender: line.message for line in lines}
    by_key = defaultdict(list)
    for line in lines:
        by_key[line.key].append(line)
    for earlier, later in (pair for each in by_key.values() for pair in pairwise(each)):
        was_cut = earlier.sender in cut_short and last_words[earlier.sender] == earlier.message
        is_correction = later.number != earlier.number and later.text.startswith("Correction:")
        if not (was_cut or is_correction):
            yield "repeated", (earlier, later)
