"""Turns what needs attention, which can stand for days, into one event for each episode."""

from pydantic import BaseModel, TypeAdapter

from boros_mcp.events.event import Event, Urgency
from boros_mcp.events.log import EventLog
from boros_mcp.portfolio.attention import needs_attention
from boros_mcp.portfolio.picture import Picture
from boros_mcp.protocol.units import HOUR

# A health that hovers at the threshold is one episode, and not one for each crossing.
_OVER_AFTER_SECONDS = HOUR
# The first two are not about the account. A maturity and a pause are events of their own. A
# bracket's stop is partial for a moment after each fill.
_NO_NEWS = ("stops_unknown", "stops_unwatched", "matured", "paused_rule", "partial_stop")


class _Episode(BaseModel, frozen=True):
    urgency: Urgency
    cleared_at: int | None = None
    grade: int = 0


_EPISODES = TypeAdapter(dict[str, _Episode])


def log_conditions(log: EventLog, owner: str, picture: Picture) -> None:
    journal, now, fact = log.journal, picture.head.time, f"episodes:{owner}"
    items = {f"{a.kind}:{a.subject}": a for a in needs_attention(picture) if a.kind not in _NO_NEWS}
    unread = {"low_gas": picture.gas is None, "void_stop": picture.stops is None}
    unread |= dict.fromkeys(("agent_ending", "agent_ended"), picture.agent_expiry is None)
    unread |= {f"vault_loss:{i}": i not in picture.paid for i in picture.held.amms}

    def next_state() -> tuple[dict[str, _Episode], dict[str, _Episode], list[Event]]:
        old = journal.checked_fact(fact, _EPISODES.validate_python) or {}
        new, events = {}, []
        for name, episode in old.items():
            is_unread = unread.get(name) or unread.get(name.partition(":")[0])
            if name in items or is_unread or episode.cleared_at:
                if not episode.cleared_at or now - episode.cleared_at < _OVER_AFTER_SECONDS:
                    new[name] = episode
            else:
                new[name] = episode.model_copy(update={"cleared_at": now})
        for name, item in items.items():
            urgency = Urgency.URGENT if item.urgency == "urgent" else Urgency.NOTICE
            told = new.get(name) or _Episode(urgency=Urgency.INFO)
            new[name] = _Episode(
                urgency=max(urgency, told.urgency), grade=max(item.grade, told.grade)
            )
            if urgency > told.urgency or item.grade > told.grade:
                key = f"condition:{name}:{urgency.word}:{now}"
                event = Event(key=key, owner=owner, at=now, kind="warning", urgency=urgency)
                words = {"text": item.message, "next_step": item.next_step, "code": item.kind}
                events.append(event.changed(market_id=item.market_id, **words))
        return old, new, events

    old, new, _ = next_state()
    if old != new:
        with journal.transaction(durable=True):
            _, new, events = next_state()  # Another process may have been quicker.
            for event in events:
                log.add(event)
            journal.set_fact(fact, _EPISODES.dump_python(new, mode="json"))
