"""What the journal's actions came to. An action that changes is logged again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pydantic import TypeAdapter

from boros_mcp.events.event import Event, Urgency
from boros_mcp.events.log import EventLog
from boros_mcp.execution import figures
from boros_mcp.execution.legs import Leg, fills
from boros_mcp.execution.outcomes import Outcome
from boros_mcp.execution.records import Action
from boros_mcp.execution.reports import outcome_of, summary_of
from boros_mcp.execution.stop_mover import MOVE_TOOL
from boros_mcp.portfolio.rule import CANCEL_REPLACED, REPLACE_STOP, STOP
from boros_mcp.protocol.ids import MarketAcc, Side, to_hex
from boros_mcp.protocol.units import about, rate_text

# An action is journalled before it is sent, so for this long "unknown" is only "on its way".
ON_ITS_WAY_SECONDS = 45
_RESTED, _BLOCKS = "lastRested", TypeAdapter(dict[int, int])
_QUEUED = "SELECT record FROM action_records WHERE number IN actions_to_log ORDER BY number"


def book_prefix(acc: MarketAcc, market_id: int) -> str:
    return f"trade:{to_hex(acc)}:{market_id}:"


def taker_key(acc: MarketAcc, market_id: int, tx_hash: str, side: Side) -> str:
    """The receipt and Boros's history both arrive at this key, so a fill is logged once."""
    return f"{book_prefix(acc, market_id)}{tx_hash.lower()}:{side.word}"


def last_rested(log: EventLog) -> dict[int, int]:
    """By market, the block in which an order of ours last came to rest."""
    return log.journal.checked_fact(_RESTED, _BLOCKS.validate_python) or {}


def log_actions(log: EventLog, now: int) -> list[Action]:
    """Gives the actions that are still on their way."""
    journal = log.journal
    with journal.database.reading() as db:
        if not db.execute("SELECT 1 FROM actions_to_log LIMIT 1").fetchone():
            return []
    with journal.transaction() as db:
        actions = [a for a in journal.read(Action.model_validate_json, _QUEUED) if not a.is_fence]
        on_their_way = [a for a in actions if a.is_in_doubt and now - a.at < ON_ITS_WAY_SECONDS]
        for action in actions:
            _replace(log, action, list(_events(action, action in on_their_way)))
            for leg in action.legs:
                if leg.resting and (proof := action.calls[leg.call].proof):
                    rested = last_rested(log)
                    rested[leg.market_id] = max(proof.block, rested.get(leg.market_id, 0))
                    journal.set_fact(_RESTED, rested)
        db.execute("DELETE FROM actions_to_log")
        requeue = "INSERT INTO actions_to_log SELECT number FROM action_records WHERE id = ?"
        db.executemany(requeue, [(action.id,) for action in on_their_way])
    return on_their_way


def _replace(log: EventLog, action: Action, events: Sequence[Event]) -> None:
    # A later fill of its resting order, or the firing of its stop, names the action too.
    olds = {
        old.key: old
        for old in log.of_action(action.request.owner, action.id)
        if old.key.startswith("action:") or (old.key.startswith("trade:") and not old.order_id)
    }
    gone = [old for key, old in olds.items() if key not in {event.key for event in events}]
    wrong = [old for old in gone if old.kind != "unknown" or old.urgency]
    for old in gone:
        log.remove(old)
    for event in events:
        if (known := log.get(event.owner, event.key)) and event.size and known.kind == event.kind:
            asker = {name: getattr(event, name) for name in ("by", "rule_id", "action_id")}
            event = known.changed(asked_size=event.asked_size, text=event.text, **asker)
        if wrong:
            event = event.correcting(max(wrong, key=lambda old: old.urgency))
            if known:
                log.remove(known)
        log.revise(event)


def _events(action: Action, is_on_its_way: bool) -> Iterator[Event]:
    request, outcome = action.request, outcome_of(action)
    base = Event(
        key=f"action:{action.id}",
        owner=request.owner,
        at=action.at,
        kind="order",
        by=request.by,
        rule_id=request.rule,
        action_id=action.id,
        market_id=action.markets[0] if len(action.markets) == 1 else None,
        tx_hash=outcome.tx_hash,
        block=max((call.proof.block for call in action.calls if call.proof), default=None),
    )
    is_move = request.tool == MOVE_TOOL
    step = request.arguments.get("step") if request.by == "rule" else None
    found = _stop(base, outcome, is_move, step) if action.stop else _calls(base, action, outcome)
    done = list(found)
    yield from done
    asked = summary_of(action).summary or request.tool
    if outcome.status == "unknown":
        lead = "Sent, and not confirmed yet" if is_on_its_way else "The outcome of this is unknown"
        yield base.changed(
            key=f"{base.key}:unknown",
            kind="unknown",
            urgency=Urgency.INFO if is_on_its_way else Urgency.URGENT,
            text=f"{lead}: {asked}.",
            next_step=None if is_on_its_way else "Check the account before asking for it again.",
        )
    elif error := outcome.error:
        lead = "Done only in part" if error.code == "PARTIAL" else "Not done"
        text = f"{lead}: {asked}. {error.message}"
        yield base.changed(key=f"{base.key}:failed", kind="refusal", code=error.code, text=text)
    elif not done and action.calls:
        yield base.changed(text=f"Done: {asked}.")


def _stop(base: Event, outcome: Outcome, is_move: bool, step: object) -> Iterator[Event]:
    if outcome.status != "succeeded":
        return
    base, terms = base.changed(kind="stop"), outcome.details
    for result in outcome.effects:
        if isinstance(result, figures.StopListed) and isinstance(terms, figures.StopTerms):
            size = about(terms.size, terms.collateral or "YU")
            part = "the whole" if terms.closes_whole_position else f"{size} of the"
            placed = "For the new agent, placed" if is_move else "Placed"
            kind = terms.order_type.in_words
            lead = f"The {kind} is now" if step == REPLACE_STOP else f"{placed} a {kind}"
            yield base.changed(
                text=f"{lead} at {rate_text(result.stop_apr)} for {part} "
                f"{terms.position_side.word} in {terms.symbol}.",
                market_id=terms.market_id,
                symbol=terms.symbol,
                order_id=result.order_id,
            )
        elif isinstance(result, figures.StopsCancelled):
            if step == CANCEL_REPLACED and not result.cancelled_or_fired_order_ids:
                continue
            count = len(result.cancelled_order_ids)
            whose = " of the old agent, now replaced or no longer needed" * is_move
            text = f"Cancelled {_count(count, 'stop order')}{whose}." if count else ""
            if unsure := len(result.cancelled_or_fired_order_ids):
                text += f" {_count(unsure, 'stop order')} ended, either cancelled or fired."
            yield base.changed(text=text.strip() or "No stop order was left to cancel.")


def _calls(base: Event, action: Action, outcome: Outcome) -> Iterator[Event]:
    if outcome.cancelled:
        text = f"Cancelled {_count(len(outcome.cancelled), 'resting order')}"
        text += f" in market {base.market_id}." if base.market_id else "."
        yield base.changed(key=f"{base.key}:cancel", text=text)
    elif outcome.missed:
        yield base.changed(key=f"{base.key}:cancel", text="No order was left to cancel.")
    groups = defaultdict[str, list[Leg]](list)
    for leg in action.legs:
        if (call := action.calls[leg.call]).status == "succeeded" and call.proof:
            acc = leg.acc(base.owner)
            groups[taker_key(acc, leg.market_id, call.proof.tx_hash, leg.side)].append(leg)
    for number, (key, legs) in enumerate(groups.items()):
        yield from _orders(base.changed(key=f"{base.key}:rests:{number}"), key, action, legs)
    details = outcome.details
    steps = details.steps if isinstance(details, figures.SeveralSteps) else [details]
    effects = iter(outcome.effects)
    for number, step in enumerate(steps):
        is_amm = isinstance(step, figures.AmmDeposit | figures.AmmWithdrawal)
        key = f"{base.key}:transfer:{number}"
        if moved := _transfer(base.changed(key=key), step, next(effects, step) if is_amm else step):
            yield moved
    if (paid := outcome.gas_top_up) and paid.status == "succeeded":
        gas = figures.GasPayment(paid=paid.paid, collateral=paid.collateral, credit_usd=None)
        yield from filter(None, [_transfer(base.changed(key=f"{base.key}:gas"), gas, gas)])


def _orders(base: Event, key: str, action: Action, legs: Sequence[Leg]) -> Iterator[Event]:
    first, parts = legs[0], fills(legs, proved=True)
    base = base.changed(market_id=first.market_id, symbol=first.symbol, collateral=first.collateral)
    filled, asked = sum(leg.filled.size for leg in legs), sum(leg.size for leg in legs)
    if filled:
        after = action.after.position_after if action.after and len(action.legs) == 1 else None
        proof = action.calls[first.call].proof
        is_stop = (action.request.by, action.request.tool) == ("rule", STOP)
        yield base.changed(
            key=key,
            kind="stop_fired" if is_stop else "fill",
            urgency=Urgency.URGENT if is_stop else Urgency.NOTICE,
            text="The runner fired a stop order." * is_stop,
            size=filled,
            asked_size=asked if asked > abs(filled) else None,
            rate=sum((p.average_apr or 0) * p.filled_size for p in parts) // abs(filled),
            fee=sum(leg.fee for leg in legs),
            position_after=legs[-1].position_after if legs[-1].closing else after,
            tx_hash=proof and proof.tx_hash,
            block=proof and proof.block,
        )
    if resting := {id_: size for leg in legs for id_, size in leg.resting.items()}:
        rates = sorted(order.rate for leg in legs if leg.resting for order in leg.orders)
        at = " to ".join(dict.fromkeys(map(rate_text, (rates[0], rates[-1]))))
        size = about(sum(resting.values()), first.collateral)
        what = f"close {size} of the {first.side.opposite.word}"
        what = what if first.closing else f"go {first.side.word} {size}"
        count = "An order rests" if len(resting) == 1 else f"{len(resting)} orders rest"
        yield base.changed(
            text=f"{count} at {at} in {first.symbol}, to {what}.",
            order_id=str(next(iter(resting))) if len(resting) == 1 else None,
        )


def _transfer(base: Event, step: object, proved: object) -> Event | None:
    """What an AMM took or gave is in `proved`. The step has only the preview's figures."""
    match step, proved:
        case figures.CashMove(amount=amount) as step, _:
            way = "into" if step.direction == "cross_to_isolated" else "out of"
            verb, rest = "Moved", f"{way} the isolated margin of market {step.market_id}"
        case figures.GasPayment(paid=amount) as step, _:
            verb, rest = "Paid", "into the gas balance"
        case figures.AmmDeposit() as step, figures.Minted(cash_in=amount):
            verb, rest = "Put", f"into the vault of {step.symbol}"
        case figures.AmmWithdrawal() as step, figures.Redeemed(cash_out=amount):
            verb, rest = "Took", f"out of the vault of {step.symbol}"
        case _:
            return None
    text, fee = f"{verb} {about(amount, step.collateral)} {rest}.", getattr(proved, "fee", None)
    return base.changed(
        kind="transfer",
        text=text if fee is None else f"{text} Fee {about(fee, step.collateral)}.",
        amount=amount,
        fee=fee,
        collateral=step.collateral,
        market_id=getattr(step, "market_id", None),
    )


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
