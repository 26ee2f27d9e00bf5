"""Reads from the chain, each checked for the right network and a fresh head."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from eth_abi.exceptions import DecodingError

from boros_mcp.notices import warn
from boros_mcp.protocol.abi import Call, Entry
from boros_mcp.protocol.contracts import Contracts
from boros_mcp.protocol.errors import BorosError, MarketNotFound
from boros_mcp.protocol.events import Event, decode_logs
from boros_mcp.protocol.ids import ZERO_ADDRESS, MarketAcc, from_hex, to_hex
from boros_mcp.protocol.network import Network
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.signing import recover_signer
from boros_mcp.protocol.state import AccountState, MarketState
from boros_mcp.protocol.units import time_text
from boros_mcp.venue.rpc import Request, Rpc, RpcRefused, RpcTimedOut, RpcUnavailable

STALE_AFTER_SECONDS = 60
_MOST_LOG_REQUESTS = 200
_GROUPS_REMEMBERED = 128

_IS_VALID_SIGNATURE = Entry(
    {
        "type": "function",
        "name": "isValidSignature",
        "inputs": [{"type": "bytes32"}, {"type": "bytes"}],
    }
)


@dataclass(frozen=True, slots=True)
class Head:
    number: int
    hash: str
    time: int
    local_time: int

    @property
    def is_stale(self) -> bool:
        return self.local_time - self.time > STALE_AFTER_SECONDS

    @property
    def clocks(self) -> str:
        return (
            f"The RPC's latest block is from {time_text(self.time)} "
            f"and this computer's clock says {time_text(self.local_time)}"
        )


@dataclass(frozen=True, slots=True)
class Snapshot:
    head: Head
    markets: dict[int, MarketState]
    accounts: dict[MarketAcc, AccountState]
    extra: list[Any]


class Chain:
    def __init__(self, rpc: Rpc, network: Network) -> None:
        self.rpc = rpc
        self.network = network
        self.contracts = Contracts(network)
        self.log_span = 10**9
        """How many blocks the RPC is thought to give the logs of in one request."""
        self._batch = lru_cache(_GROUPS_REMEMBERED)(self._encode_group)

    def _encode_group(self, group: tuple[Call, ...]) -> Call:
        calls = [(call.account, call.target, call.data) for call in group]
        return self.contracts.router("batchSimulate", calls)

    async def ask(self, *requests: Request) -> tuple[Head, list[Any]]:
        """Sends raw requests in one round trip, along with the check of chain and head."""
        checks: list[Request] = [("eth_chainId", []), ("eth_getBlockByNumber", ["latest", False])]
        chain_id, block, *results = await self.rpc.batch([*checks, *requests])
        try:
            found = int(chain_id, 16)
            number, mined_at = int(block["number"], 16), int(block["timestamp"], 16)
            head = Head(number, str(block["hash"]), mined_at, int(time.time()))
        except (KeyError, TypeError, ValueError):
            raise RpcUnavailable("its latest block is malformed") from None
        if found != self.network.chain_id:
            raise self._wrong_chain(f"is on chain {found}")
        if head.is_stale:
            warn(f"Chain data is {head.local_time - head.time} s old. {head.clocks}.")
        elif head.time - head.local_time > STALE_AFTER_SECONDS:
            minutes = round((head.time - head.local_time) / 60)
            warn(f"The chain is {minutes:,} min ahead of this computer's clock.")
        return head, results

    async def head(self) -> Head:
        return (await self.ask())[0]

    async def simulate(
        self, groups: Sequence[Sequence[Call]], block: int | None = None
    ) -> tuple[Head, list[list[Any] | Revert]]:
        """Runs everything in one eth_call.

        A call sees the effects of those before it in its group, and none of other groups.
        A group gives its decoded results, or the Revert of the call that failed.
        """
        head, results, _ = await self.simulate_and_ask(groups, (), block)
        return head, results

    async def simulate_and_ask(
        self,
        groups: Sequence[Sequence[Call]],
        requests: Sequence[Request],
        block: int | None = None,
    ) -> tuple[Head, list[list[Any] | Revert], list[Any]]:
        """As `simulate`, with raw requests in the same round trip."""
        asked = [tuple(group) for group in groups]
        batches = {group: self._batch(group) for group in asked}  # Equal groups run once.
        outer = self.contracts.router("tryAggregate", False, [b.data for b in batches.values()])
        # MarketHub allows imaginary cash only in a call from the zero address.
        request = {"from": ZERO_ADDRESS, "to": outer.target, "data": to_hex(outer.data)}
        tag = "latest" if block is None else hex(block)
        head, (*others, answer) = await self.ask(*requests, ("eth_call", [request, tag]))
        if answer == "0x":
            raise self._wrong_chain(f"is on chain {self.network.chain_id} with no Boros Router")
        try:
            results, _ = outer.function.decode_output(from_hex(answer))
            outcomes = map(_decode_group, batches, batches.values(), results)
            decoded = dict(zip(batches, outcomes, strict=True))
            return head, [decoded[group] for group in asked], others
        except (AttributeError, DecodingError, ValueError):
            raise RpcUnavailable("its answer to a call is malformed") from None

    async def read(self, *calls: Call) -> list[Any]:
        """The decoded results, in one round trip. Raises the Revert of a call that fails."""
        _, (results,) = await self.simulate([calls])
        return succeeded(results)

    async def snapshot(
        self,
        market_ids: Iterable[int] = (),
        accs: Iterable[MarketAcc] = (),
        extra: Sequence[Call] = (),
        depth: int = 1,
    ) -> Snapshot:
        """Markets, margin accounts and any other reads, all from one block in one round trip."""
        ids, unique_accs = list(dict.fromkeys(market_ids)), list(dict.fromkeys(accs))
        groups = [MarketState.reads(self.contracts, market_id, depth) for market_id in ids]
        groups.append([self.contracts.explorer("getUserInfo", acc) for acc in unique_accs])
        head, (*markets, infos, extras) = await self.simulate([*groups, extra])
        return Snapshot(
            head,
            {id_: market_state(id_, reads) for id_, reads in zip(ids, markets, strict=True)},
            account_states(unique_accs, succeeded(infos)),
            succeeded(extras),
        )

    async def logs(
        self, addresses: Sequence[str], topics: Sequence[Any], first: int, last: int
    ) -> list[dict[str, Any]]:
        """Raw logs of a block range.

        Providers allow from five blocks a request to any number, so the span is learnt: it halves
        on a refusal, and doubles while none has come.
        """
        found: list[dict[str, Any]] = []
        span, refused = self.log_span, False
        for _ in range(_MOST_LOG_REQUESTS):
            if first > last:
                return found
            asked = min(span, last - first + 1)
            try:
                found += await self._logs_at_once(addresses, topics, first, first + asked - 1)
            except RpcRefused:
                if asked == 1:
                    raise
                span, refused = asked // 2, True
                continue
            except RpcTimedOut:
                # Not tried again now, because an RPC that hangs would cost a timeout each time.
                self.log_span = max(1, asked // 2)
                raise
            first += asked
            self.log_span = span = span if refused else max(span, asked * 2)
        if first > last:
            return found
        raise RpcUnavailable(f"it gives the logs of only {span} blocks at a time")

    async def _logs_at_once(
        self, addresses: Sequence[str], topics: Sequence[Any], first: int, last: int
    ) -> list[dict[str, Any]]:
        query = {"address": addresses, "topics": topics}
        query |= {"fromBlock": hex(first), "toBlock": hex(last)}
        # A node that lags would report no logs for the blocks that it lacks.
        block, logs = await self.rpc.batch(
            [("eth_getBlockByNumber", [hex(last), False]), ("eth_getLogs", [query])]
        )
        if block is None or not isinstance(logs, list):
            raise RpcUnavailable(f"it does not have block {last} yet")
        return logs

    async def events(
        self, addresses: Sequence[str], topics: Sequence[Any], first: int, last: int
    ) -> list[Event]:
        return decode_logs(await self.logs(addresses, topics, first, last))

    async def is_signed_by(self, signer: str, digest: bytes, signature: bytes) -> bool:
        """Checks an ordinary signature here, and asks a contract wallet through EIP-1271."""
        if recover_signer(digest, signature) == signer:
            return True
        request = {"to": signer, "data": to_hex(_IS_VALID_SIGNATURE.encode(digest, signature))}
        try:
            _, (answer,) = await self.ask(("eth_call", [request, "latest"]))
        except (Revert, RpcRefused):
            return False
        return bool(answer == to_hex(_IS_VALID_SIGNATURE.selector.ljust(32, b"\0")))

    def _wrong_chain(self, found: str) -> BorosError:
        return BorosError(
            "WRONG_CHAIN",
            f"The RPC {found}, but {self.network.name} is chain {self.network.chain_id} "
            f"with the Router at {self.network.router}. Nothing was signed.",
            hint=f"Set ARBITRUM_RPC to a node of {self.network.name}.",
        )


def _decode_group(group: Sequence[Call], batch: Call, result: dict[str, Any]) -> list[Any] | Revert:
    if not result["success"]:
        return Revert.from_data(result["returnData"])
    outputs, _ = batch.function.decode_output(result["returnData"])
    return [call.function.decode_output(data) for call, data in zip(group, outputs, strict=True)]


def succeeded(results: list[Any] | Revert) -> list[Any]:
    if isinstance(results, Revert):
        raise results
    return results


def market_state(market_id: int, reads: list[Any] | Revert) -> MarketState:
    if isinstance(reads, Revert) and reads.name == "AddressEmptyCode":
        raise MarketNotFound(market_id)
    return MarketState.from_reads(succeeded(reads))


def account_states(
    accs: Sequence[MarketAcc], infos: Sequence[Any]
) -> dict[MarketAcc, AccountState]:
    pairs = zip(accs, infos, strict=True)
    return {acc: AccountState.from_user_info(acc, info) for acc, info in pairs}
