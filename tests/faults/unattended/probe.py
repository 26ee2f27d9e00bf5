"""What the long run of rules patches into each server: a clock to set, and ways to watch it."""

import asyncio
import signal
import time

from tests.faults.children import RULE_STEPS, set_trap, wrap
from tests.support.forked import forks

POLL = signal.SIGUSR1  # It brings a server's next look at the chain forward.
WAITS = {
    "rules.duty:_PASSES_A_SECOND": 100,
    "rules.runner:BLIND_AFTER_SECONDS": 0.2,
    "rules.runner:_OUTCOME_SECONDS": 0.5,
    "venue.stream:_FIRST_PAUSE_SECONDS": 0.2,
    "events.recorder:PAUSES": (0.1,),
    "events.notifier:LOOK_SECONDS": 0.2,
    "events.notifier:RETRY_SECONDS": (0.2,),
    "events.notifier:ALARM_SECONDS": 0.1,
    "events.notifier:DIGEST_SECONDS": 0.5,
    # A digest then has every event in full.
    "events.messages:_MOST_IN_FULL": 1000,
    "events.channels:_LONGEST_MESSAGE": 10**6,
}


class Shared:
    """By the run and all its servers."""

    def __init__(self):
        self.skew = forks.RawValue("d")  # Of their clock, in seconds.
        # A pass that finds nothing to do answers the question that stood when it began.
        self.asked, self.answered = forks.RawValue("q"), forks.RawValue("q")


class Probe:
    """Its values are shared with one child, and outlive it."""

    def __init__(self, number: int, shared: Shared, sabotage):
        self.number, self._shared, self._sabotage = number, shared, sabotage
        self.is_telling = forks.RawValue("b", False)  # From a message's sending to its record.

    def __call__(self, armed) -> None:
        true_time = time.time
        time.time = lambda: true_time() + self._shared.skew.value
        signal.signal(POLL, signal.SIG_IGN)
        wrap("rules.duty:Duty.start", self._listen)
        wrap("rules.runner:Runner.make_pass", self._count)
        wrap("events.messages:_line", self._label)
        wrap("events.channels:Channel.send", self._send)
        wrap("events.notifier:Notifier._tell", self._tell)
        if self._sabotage:
            self._sabotage()
        for step, place in RULE_STEPS.items():
            set_trap(step, place, armed)

    def _listen(self, start, duty, **options):
        asyncio.get_running_loop().add_signal_handler(POLL, duty.wake)
        start(duty, **options)

    async def _count(self, make_pass, *args, **options):
        has_more, question = False, self._shared.asked.value
        try:
            return (has_more := await make_pass(*args, **options))
        finally:
            if not has_more:
                self._shared.answered.value = question

    def _label(self, line, event):
        """Two fills can read the same."""
        return f"{self.number} {event.number} {event.key} {line(event)}"

    def _send(self, send, *args):
        self.is_telling.value = True
        return send(*args)

    async def _tell(self, tell, *args):
        try:
            await tell(*args)
        finally:
            self.is_telling.value = False
