"""Drives the runner by hand, so that simulated weeks take no wall time.

The `runner` fixture                 No pass happens in its server unless the test makes it.
await runner.run()                   Passes, until no rule has anything more to do.
await runner.through(days=14, step_hours=8, each=move_the_market)
runner.rule(rule_id), runner.events()   The stored rule, and the log's events from the first.
"""

import asyncio

from boros_mcp.events.log import EventLog
from boros_mcp.execution.route import Ask
from boros_mcp.protocol.units import DAY
from boros_mcp.rules.service import Wish
from boros_mcp.tasks import end


class Driver:
    def __init__(self, app, sandbox):
        self.app, self.sandbox = app, sandbox

    async def run(self):
        await self.app.rules.runner.run()

    async def through(self, *, days=0, hours=0, step_hours=8, each=None):
        """`each(elapsed_hours)` is awaited after every step in time, ahead of the passes."""
        for step in range(1, round((days * 24 + hours) / step_hours) + 1):
            await self.sandbox.advance(hours=step_hours)
            if each:
                await each(step * step_hours)
            await self.run()

    async def add(self, terms, *, days=7) -> str:
        """For a kind that has no tool."""
        ask = Ask(terms.name, {}, terms=terms.model_dump(mode="json"))
        return (await self.app.rules.create(Wish(terms, int(days * DAY)), ask)).rule.id

    def rule(self, rule_id):
        return self.app.rules.get(rule_id)

    def events(self, *kinds):
        found = EventLog(self.app.profile.journal).after(self.app.owner(), 0)
        return [event for event in found if not kinds or event.kind in kinds]


async def driver_of(client, sandbox) -> Driver:
    app = await client.backend.app()
    await end(app.rules.duty._task)
    return Driver(app, sandbox)


async def until(check, seconds=60):
    """For the tests that leave the runner to itself. Gives the first true result."""
    async with asyncio.timeout(seconds):
        while not (result := await check()):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    return result
