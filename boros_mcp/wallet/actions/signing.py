"""Asks the owner for one signature, and hands it on."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.signing import TypedData
from boros_mcp.venue.chain import Chain
from boros_mcp.wallet import outcomes
from boros_mcp.wallet.screen import Screen
from boros_mcp.wallet.task import Data, Ending, Form, Signature, Task

_STEP = "Sign the message (no gas)"


class SignMessage(Task):
    def __init__(
        self,
        chain: Chain,
        owner: str,
        tool: str,
        title: str,
        screen: Screen,
        message: TypedData | Callable[[], Awaitable[TypedData]],
        on_signed: Callable[[bytes], Awaitable[Ending]],
        facts: Data | None = None,
    ) -> None:
        """A message that holds the time is given as a function, which runs on the owner's click."""
        super().__init__(chain, owner, facts)
        self.tool, self.title = tool, title
        self._screen = replace(screen, steps=[_STEP])
        self._message = message
        self._on_signed = on_signed

    async def screen(self, account: str | None) -> Screen:
        return self._screen

    async def next(self, account: str, form: Form) -> Signature:
        message = self._message
        return Signature(_STEP, message if isinstance(message, TypedData) else await message())

    async def signed(self, request: Signature, signature: bytes) -> Ending:
        try:
            return await self._on_signed(signature)
        except BorosError as error:
            return outcomes.broken(error)
