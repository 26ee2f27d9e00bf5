"""Which links are on show in a browser, and still offer something to do there."""

from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

from boros_mcp.wallet.link import Link


class Tabs:
    """An open tab always waits for the next state, and a closed one drops that connection."""

    def __init__(self) -> None:
        self._waiting: list[tuple[web.Request, Link]] = []
        self._has_form: dict[Link, bool] = {}

    @property
    def offering(self) -> set[Link]:
        return {
            link
            for link, has_form in self._has_form.items()
            if has_form or link.may_change or (link.task.guide and link.is_open)
        }

    @property
    def attended(self) -> set[Link]:
        return self.offering & {link for request, link in self._waiting if request.transport}

    @contextmanager
    def waiting(self, request: web.Request, link: Link) -> Iterator[None]:
        self._waiting.append((request, link))
        try:
            yield
        finally:
            self._waiting.remove((request, link))

    def shown(self, link: Link, *, has_form: bool) -> None:
        self._has_form[link] = has_form

    def forget(self, link: Link) -> None:
        self._has_form.pop(link, None)
