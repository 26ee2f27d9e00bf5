"""Reads the chain through the owner's wallet, for when the configured RPC is of no use."""

import asyncio
import contextlib
import itertools
from typing import Any

from boros_mcp.venue.http import Http
from boros_mcp.venue.rpc import Rpc, RpcUnavailable

_ANSWER_SECONDS = 20


class WalletRpc(Rpc):
    """The page collects each batch, puts it to the wallet and brings back the answers."""

    def __init__(self) -> None:
        super().__init__(Http(), "")
        self.is_attended = False
        self._numbers = itertools.count()
        self._batches = asyncio.Queue[tuple[int, list[dict[str, Any]]]]()
        self._answers: dict[int, asyncio.Future[list[Any]]] = {}

    async def _post(self, payload: list[dict[str, Any]]) -> list[Any]:
        number = next(self._numbers)
        answer = self._answers[number] = asyncio.Future[list[Any]]()
        self._batches.put_nowait((number, payload))
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                return await answer
        except TimeoutError:
            raise RpcUnavailable("neither did the wallet, which was asked in its place") from None
        finally:
            del self._answers[number]

    @property
    def is_waiting(self) -> bool:
        return bool(self._answers)

    def deliver(self, number: int, answers: list[Any]) -> None:
        if (waiting := self._answers.get(number)) and not waiting.done():
            waiting.set_result(answers)

    async def collect(self, wait: float) -> dict[str, Any]:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(wait):
                while True:
                    number, batch = await self._batches.get()
                    if number in self._answers:
                        return {"number": number, "batch": batch}
        return {}
