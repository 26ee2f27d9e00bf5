"""What a message to the owner says. Several events make one digest, the gravest first."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from boros_mcp.events.event import Event, Urgency
from boros_mcp.events.wording import HEADINGS, sentence
from boros_mcp.protocol.text import clean
from boros_mcp.protocol.units import date_text

_MOST_IN_FULL = 10
_LONGEST_LINE = 1000


class Message(NamedTuple):
    title: str
    body: str
    is_alarm: bool = False


def is_alarm(event: Event) -> bool:
    """It does not wait as long as a fill does."""
    return event.urgency is Urgency.URGENT and event.kind != "fill"


def gravest_first(events: Sequence[Event]) -> list[Event]:
    return sorted(
        events,
        key=lambda e: (e.kind != "liquidation", not is_alarm(e), [-part for part in e.place]),
    )


def message_of(events: Sequence[Event], sender: str, room: int) -> Message:
    """`room` is how many characters the service takes."""
    ranked = gravest_first(events)
    heading = HEADINGS[ranked[0].kind]
    more = f", and {len(ranked) - 1} more" if ranked[1:] else ""
    for count in range(min(len(ranked), _MOST_IN_FULL), 0, -1):
        lines = [*map(_line, ranked[:count])]
        if rest := Counter(HEADINGS[event.kind].lower() for event in ranked[count:]):
            kinds = ", ".join(f"{kind} ({number})" for kind, number in rest.items())
            lines.append(f"Also: {kinds}. The dashboard lists them all.")
        if len(body := "\n\n".join(lines)) <= room:
            break
    return Message(f"{sender}: {heading}{more}", body[:room], is_alarm(ranked[0]))


def _line(event: Event) -> str:
    parts = ("Correction:" * event.is_correction, sentence(event), event.next_step)
    note = f' Note: "{event.note}"' if event.note else ""
    line = clean(f"{' '.join(filter(None, parts))}{note}", _LONGEST_LINE)
    # In a chat, "@everyone" calls everyone even as plain text.
    return f"{line} ({date_text(event.at)})".replace("@", "@\N{ZERO WIDTH SPACE}")
