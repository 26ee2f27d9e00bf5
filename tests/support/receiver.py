"""A notification service on the loopback interface."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp import web

SECRET = "s3cret-t0ken"


class Receiver:
    """What Apprise's json:// posts to."""

    def __init__(self):
        self.messages, self.refused, self.status, self.url = [], 0, 200, ""
        self._changed = asyncio.Event()

    async def take(self, request):
        if self.status == 200:
            self.messages.append(await request.json())
        self.refused += self.status != 200
        self._changed.set()
        return web.Response(status=self.status)

    async def until(self, condition):
        async with asyncio.timeout(40):
            while not condition():
                await self._changed.wait()
                self._changed.clear()

    async def gets(self, text):
        await self.until(lambda: text in self.text)

    @property
    def text(self):
        return "\n".join(message["message"] for message in self.messages)


@asynccontextmanager
async def receiving():
    receiver, app = Receiver(), web.Application()
    app.router.add_post("/{token}", receiver.take)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    receiver.url = f"json://127.0.0.1:{runner.addresses[0][1]}/{SECRET}"
    yield receiver
    await runner.cleanup()
