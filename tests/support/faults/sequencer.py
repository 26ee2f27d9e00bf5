"""What Arbitrum's sequencer, and the RPC before it, can do to a transaction.

Each switch lasts for so many sendings, or until the RPC's faults are cleared.
"""

from contextlib import suppress

from aiohttp import web

from boros_mcp.protocol.errors import BorosError
from tests.support.faults.rpc import _error

TIMED_OUT = "the transaction was not processed in time"
FEE_TOO_LOW = "max fee per gas less than block base fee"


class SequencerFaults:
    def __init__(self, sandbox):
        self._rpc, self._chain = sandbox.rpc, sandbox.ctx.rpc
        self.held: list[str] = []  # Raw transactions that were kept from the chain.

    def intercept(self, spoil, times: int | None = 1) -> None:
        """`await spoil(call, ask)` answers the next sendings."""

        async def distortion(call, ask):
            nonlocal times
            if not call["method"].startswith("eth_sendRaw") or times == 0:
                return await ask(call)
            times = times and times - 1
            return await spoil(call, ask)

        self._rpc.distort(distortion)

    def hold(self, times: int | None = None, saying: str = TIMED_OUT) -> None:
        """Keeps it from the chain. It is stuck until `release`, or else dropped."""

        async def spoil(call, _):
            if call["params"][0] not in self.held:
                self.held.append(call["params"][0])
            return _error(call, -32000, saying)

        self.intercept(spoil, times)

    async def release(self, raw: str | None = None) -> None:
        """The oldest that is held reaches the chain, unless its nonce is not the next."""
        with suppress(BorosError):
            await self._chain.call("eth_sendRawTransactionSync", raw or self.held.pop(0))

    def lose_reply(self, times: int | None = 1, then=lambda: None) -> None:
        async def spoil(call, ask):
            await ask(call)
            then()
            raise web.HTTPBadGateway

        self.intercept(spoil, times)

    def refuse_yet_send(self, saying: str = FEE_TOO_LOW) -> None:
        async def spoil(call, ask):
            await ask(call)
            return _error(call, -32000, saying)

        self.intercept(spoil)

    def before(self, act) -> None:
        async def spoil(call, ask):
            await act()
            return await ask(call)

        self.intercept(spoil)

    def answer_early(self) -> None:
        """With a receipt whose block is not sealed yet, so that its hash is zeros."""
        unsealed = {"blockHash": "0x" + "00" * 32}
        self._rpc.rewrite("eth_sendRawTransactionSync", lambda receipt: receipt | unsealed)

    def lack_sync(self) -> None:
        self._rpc.fail("eth_sendRawTransactionSync", "the method does not exist", -32601)
