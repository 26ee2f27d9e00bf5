"""Ways to break the product inside a server, each with the finding that must then be made."""

from boros_mcp.risk.checks import Verdict
from tests.faults.children import wrap


def trust_a_failure():
    """A call that the relay refused is tried again without being fenced."""
    wrap("rules.acting:_is_decided", lambda _, action: not action.is_in_doubt)


def forget_the_step():
    """What a dead process left pending is taken never to have been signed."""

    def conclude(original, actor, rule, *args):
        pending = rule.pending.changed(after=2**31)
        return original(actor, actor._log.save(rule.changed(pending=pending)) or rule, *args)

    wrap("rules.acting:Actor.conclude", conclude)


def ignore_the_limits():
    Verdict.refusal = None


def skip_downtime():
    """A new process reads the history only from its own start."""
    first = []

    def read(original, venue, log, book, since, head):
        first.append(head.time)
        return original(venue, log, book, max(since, first[0]), head)

    wrap("events.history:read_trades", read)


def record_before_sending():
    def due(original, notifier, owner, reader):
        events = original(notifier, owner, reader)
        looks.append(bool(events))
        if events and sum(looks) % 2 == 0:  # The second look is under the lock.
            notifier._log.advance(reader, events[-1].number)
        return events

    looks = []
    wrap("events.notifier:Notifier._due", due)


def record_in_memory():
    """Each process knows only of the messages that it sent itself."""
    cursors = {}
    wrap("events.log:EventLog.advance", lambda _, log, who, number: cursors.update({who: number}))
    wrap("events.log:EventLog.cursor", lambda _, log, who: cursors.get(who, 0))


FINDINGS = {
    trust_a_failure: "twice",
    forget_the_step: "twice",
    ignore_the_limits: "limit",
    skip_downtime: "lost",
    record_before_sending: "untold",
    record_in_memory: "repeated",
}
