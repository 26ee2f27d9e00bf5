"""Every change of a position, whoever caused it.

Boros's history has the figures, also of a time when nothing ran. It does not say why a position
changed, so that comes from each transaction's receipt.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from boros_mcp.events.event import Event, Urgency
from boros_mcp.events.log import EventLog
from boros_mcp.events.own_actions import book_prefix, taker_key
from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.figures import StopTerms
from boros_mcp.execution.records import Action
from boros_mcp.portfolio.history.liquidations import penalties
from boros_mcp.protocol.events import decode_logs
from boros_mcp.protocol.ids import MarketAcc, Side, Trade, to_hex
from boros_mcp.protocol.rpc_results import Receipt, Transaction
from boros_mcp.protocol.units import Size, to_wad
from boros_mcp.venue.api import indexer
from boros_mcp.venue.api.indexer import Fill
from boros_mcp.venue.api.records import Sync
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.chain import Chain, Head, lookups
from boros_mcp.venue.rpc import RpcUnavailable
from boros_mcp.venue.venue import Venue

_TRANSACTIONS_AT_ONCE = 20
_NODE_LAG_SECONDS = 60
_LIQUIDATED = "Boros liquidated the account, because its health had fallen below 1."
_AFTER_LIQUIDATION = "Check its health. If a position is left, add collateral or close some."


class Book(NamedTuple):
    """One margin account in one market."""

    acc: MarketAcc
    market_id: int
    symbol: str
    collateral: str

    def event(self, key: str, at: int) -> Event:
        where = {"market_id": self.market_id, "symbol": self.symbol, "collateral": self.collateral}
        return Event(key=key, owner=self.acc.root, at=at, kind="fill").changed(**where)


class Trades(NamedTuple):
    """What Boros lists of a book from `since` on, and how far its list has got."""

    book: Book
    since: int
    events: list[Event]
    indexed: Sync
    size: Size | None  # The position after the last trade, if there ever was one.

    def record(self, log: EventLog) -> None:
        owner, keys = self.book.acc.root, {event.key for event in self.events}
        for event in self.events:
            known = log.get(owner, event.key)
            log.revise(known.changed(**_figures(event)) if known and known.size else event)

        def stands(old: Event) -> bool:
            # An action's own fill is proved by its receipt, which Boros's list cannot outweigh.
            is_own = old.action_id and not old.order_id
            return bool(is_own) or old.key in keys or (old.block or 0) > self.indexed.block_number

        log.undo_missing(owner, book_prefix(*self.book[:2]), self.since, stands)


def _figures(event: Event) -> dict[str, object]:
    names = ("at", "size", "rate", "fee", "realised_pnl", "position_after", "block")
    return {name: getattr(event, name) for name in names}


async def read_trades(venue: Venue, log: EventLog, book: Book, since: int, head: Head) -> Trades:
    feed = indexer.fills(book.acc, book.market_id)
    page = await feed.since(venue.api, since, lambda fill: fill.timestamp)
    groups = defaultdict[str, list[Fill]](list)
    for fill in reversed({fill.id: fill for fill in page.results}.values()):
        if fill.timestamp >= since and fill.trade_size:
            key = taker_key(book.acc, book.market_id, fill.tx_hash, fill.side)
            groups[f"{key}:{fill.order_id}" if fill.is_limit_order_trade else key].append(fill)
    events, actions = (
        [_summed(book, key, rows) for key, rows in groups.items()],
        ActionLog(log.journal),
    )
    new = [e for e in events if not ((known := log.get(e.owner, e.key)) and known.size)]
    proofs = await _proofs(venue.chain, [e.tx_hash for e in new if e.tx_hash and not e.order_id])
    explained = {
        event.key: _as_maker(actions, event)
        if event.order_id
        else _as_taker(venue.chain, actions, book, event, *proofs[event.tx_hash or ""])
        for event in new
    }
    if forced := [key for key, event in explained.items() if event.kind == "liquidation"]:
        paid = await if_available(penalties(venue, [row for key in forced for row in groups[key]]))
        for key in forced:
            if known_parts := [paid[row.id] for row in groups[key] if paid and row.id in paid]:
                explained[key] = explained[key].changed(penalty=sum(known_parts))
    indexed = page.sync_status or Sync.model_construct(
        block_number=head.number, timestamp=head.time
    )
    size = page.results[0].post_position_s if page.results else None
    return Trades(book, since, [explained.get(e.key, e) for e in events], indexed, size)


def _summed(book: Book, key: str, rows: Sequence[Fill]) -> Event:
    """Boros lists what one order took from the book and from the AMM as two trades."""
    last, total = rows[-1], sum(row.trade_size for row in rows)
    reduces = any(row.prev_position_s * row.side.sign < 0 for row in rows)
    return book.event(key, last.timestamp).changed(
        size=total * last.side.sign,
        rate=sum(row.trade_size * to_wad(row.trade_rate) for row in rows) // total,
        fee=sum(row.fee for row in rows),
        realised_pnl=sum(row.pnl for row in rows) if reduces else None,
        position_after=max((row.post_position_s for row in rows), key=lambda s: s * last.side.sign),
        order_id=(last.order_id or "unknown") if last.is_limit_order_trade else None,
        tx_hash=last.tx_hash.lower(),
        block=last.block_number,
    )


async def _proofs(
    chain: Chain, hashes: Sequence[str]
) -> dict[str, tuple[Transaction | None, Receipt | None]]:
    unique = list(dict.fromkeys(hashes))
    found: dict[str, tuple[Transaction | None, Receipt | None]] = {}
    for start in range(0, len(unique), _TRANSACTIONS_AT_ONCE):
        chunk = unique[start : start + _TRANSACTIONS_AT_ONCE]
        answers = await chain.rpc.ask(*lookups(chunk))
        found |= dict(zip(chunk, zip(answers[::2], answers[1::2], strict=True), strict=True))
    return found


def _asked_in(action: Action | None, event: Event) -> Event:
    if action is None:
        return event.changed(by="elsewhere")
    return event.changed(by=action.request.by, rule_id=action.request.rule, action_id=action.id)


def _as_maker(actions: ActionLog, event: Event) -> Event:
    placing = actions.resting(event.market_id or 0, event.order_id or "")
    event = _asked_in(placing, event)
    # A rule expects its own orders to fill.
    urgency = Urgency.NOTICE if event.by == "rule" else Urgency.URGENT
    return event.changed(text="A resting order filled.", urgency=urgency)


def _as_taker(
    chain: Chain,
    actions: ActionLog,
    book: Book,
    event: Event,
    tx: Transaction | None,
    receipt: Receipt | None,
) -> Event:
    event = event.changed(urgency=Urgency.URGENT)
    if tx is None or receipt is None:
        if event.at > chain.time - _NODE_LAG_SECONDS:
            raise RpcUnavailable("it lacks the receipt of a trade that Boros lists")
        return event  # Nodes drop old transactions, so its cause stays unknown.
    for cause in _causes(chain, actions, book, event, receipt):
        return cause
    if event.owner in (tx.sender, tx.to):
        return event.changed(by="wallet", urgency=Urgency.NOTICE)
    doubts = (a for a in actions.in_doubt() if book.market_id in a.markets)
    return event if any(doubts) else event.changed(by="elsewhere")


def _causes(
    chain: Chain, actions: ActionLog, book: Book, event: Event, receipt: Receipt
) -> Iterator[Event]:
    market, side = chain.contracts.market_address(book.market_id), Side.of(event.size or 0)
    for logged in decode_logs(receipt.logs):
        name, args = logged.name, logged.args
        if logged.emitter == market and name == "Liquidate" and args["vio"] == book.acc:
            yield event.changed(kind="liquidation", text=_LIQUIDATED, next_step=_AFTER_LIQUIDATION)
        elif logged.emitter == market and name == "ForceDeleverage":
            if book.acc in (args["win"], args["lose"]):
                text = "Boros closed this by force, against an account that was running out."
                yield event.changed(kind="deleverage", text=text)
        elif logged.emitter == chain.network.router and name == "ConditionalOrderExecuted":
            is_ours = (args["user"], args["marketId"]) == (book.acc, book.market_id)
            if is_ours and Side.of(Trade.unpack(args["matched"]).size) is side:
                order_id = to_hex(args["orderHash"])
                terms = (placing := actions.placing(order_id)) and placing.preview.details
                kind = terms.order_type.in_words if isinstance(terms, StopTerms) else "stop order"
                text = f"A {kind} fired."
                fired = event.changed(kind="stop_fired", order_id=order_id, text=text)
                yield _asked_in(placing, fired)
