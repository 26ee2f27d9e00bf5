"""Works out each answer about the markets once a second, however many ask for it."""

import json
from functools import cached_property
from typing import Any

from boros_mcp.notices import Progress
from boros_mcp.protocol.clock import Moment
from boros_mcp.server.backend import Backend
from boros_mcp.server.http.monitor import MonitoredBackend
from boros_mcp.tools.framework.envelope import Reply

_SHARED_SECONDS = 1


class _Rendered(Reply):
    @cached_property
    def _compact(self) -> str:
        return super().text()

    def text(self, *, pretty: bool = False) -> str:
        return super().text(pretty=True) if pretty else self._compact


class _Sharing(Backend):
    _since = Moment(0, 0)
    _replies: dict[str, Reply]

    async def call(
        self, name: str, arguments: dict[str, Any], on_progress: Progress | None = None
    ) -> Reply:
        if name not in self.tools or self.tools[name].module != "market":
            return await super().call(name, arguments, on_progress)
        if self._since.age >= _SHARED_SECONDS:
            self._since, self._replies = Moment.now(), {}
        # A slow answer goes into the second in which it was asked for, which is over by then.
        replies, key = self._replies, json.dumps([name, arguments])
        if not (reply := replies.get(key)):
            reply = await super().call(name, arguments, on_progress)
            if reply.ok:
                reply = replies[key] = _Rendered(reply.envelope, reply.images)
        return reply


class PublicBackend(MonitoredBackend, _Sharing):
    """Not for an owner, who must see their own order in the book at once."""
