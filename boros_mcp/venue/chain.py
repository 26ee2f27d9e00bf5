"""Reads from the chain, each checked for the right network and against our last receipt."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from eth_abi.exceptions import DecodingError

from boros_mcp.notices import warn
from boros_mcp.protocol.abi import ROUTER, Abi, Call, Entry
from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.contracts import Contracts
from boros_mcp.protocol.errors import BorosError, MarketNotFound
from boros_mcp.protocol.events import Event, decode_logs
from boros_mcp.protocol.ids import ZERO_ADDRESS, MarketAcc, from_hex, to_hex
from boros_mcp.protocol.network import Network
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.rpc_results import Block, Log
from boros_mcp.protocol.signing import recover_signer
from boros_mcp.protocol.state import AccountState, MarketState
from boros_mcp.protocol.units import span_text, time_text
from boros_mcp.venue.lanes import Lane, errand, under_way
from boros_mcp.venue.last_receipt import LastReceipt
from boros_mcp.venue.pooling import Pool
from boros_mcp.venue.rpc import Request, Rpc, RpcForbidden, RpcRefused, RpcTimedOut, RpcUnavailable

STALE_AFTER_SECONDS = 60
_MOST_LOG_REQUESTS = 200
_GROUPS_REMEMBERED = 128
_READS_REMEMBERED = 16
_ALONG_PAUSE_SECONDS = 600
# Before each further try at a node that is behind our last receipt.
LAG_PAUSES: Sequence[float] = (0.1, 0.2, 0.3, 0.4, 0.5, 0.5, 1, 1, 1)
_WAY_OUT_LAG_TRIES = 6

# In a call on Arbitrum, `block.number` is Ethereum's. This precompile gives the chain's own.
ARB_SYS = "0x" + "64".zfill(40)
_ARB_BLOCK_NUMBER = Entry(
    {"type": "function", "name": "arbBlockNumber", "inputs": [], "outputs": [{"type": "uint256"}]}
)
_WHICH_BLOCK = (Call(ARB_SYS, _ARB_BLOCK_NUMBER, _ARB_BLOCK_NUMBER.selector),)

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
    is_behind: bool = False  # What was read may lack our last receipt. Only a way out gets this.
    called_at: int | None = None  # The block that calls ran at, which can be a later one.
    base_fee: int = 0

    @property
    def block(self) -> int:
        """The one that the calls read."""
        return self.called_at or self.number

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


_Group = tuple[Call, ...]


@dataclass(frozen=True, slots=True)
class _Answer:
    head: Head
    outcomes: dict[_Group, dict[str, Any]]  # Undecoded, so that each caller gets its own values.
    others: list[Any]
    called_at: int | None  # The block that the groups ran at, where the chain tells.


@dataclass
class LogsAlong:
    """A search from `first` to the latest block, which shares another read's round trip."""

    addresses: Sequence[str]
    topics: Sequence[Any]
    first: int
    last: int = 0
    logs: list[Log] | None = None  # None where no read took it along, or the RPC refused it.

    @property
    def request(self) -> Request:
        query = {"address": self.addresses, "topics": self.topics, "fromBlock": hex(self.first)}
        return "eth_getLogs", [query | {"toBlock": "latest"}]


_along: ContextVar[LogsAlong | None] = ContextVar("logs along", default=None)


@contextmanager
def taking_along(search: LogsAlong | None) -> Iterator[None]:
    token = _along.set(search)
    try:
        yield
    finally:
        _along.reset(token)


class TooManyBlocks(RpcUnavailable):
    def __init__(self) -> None:
        super().__init__("it gives the logs of too few blocks at a time")


class NodeBehind(RpcUnavailable):
    def __init__(self, block: int, needed: int) -> None:
        super().__init__(
            f"it is at block {block}, and this account's last transaction is in block {needed}"
        )


class Chain:
    def __init__(self, rpc: Rpc, network: Network, last_receipt: LastReceipt | None = None) -> None:
        self.rpc = rpc
        self.network = network
        self.contracts = Contracts(network)
        self.last_receipt = last_receipt or LastReceipt()
        self.log_span = 10**9
        """How many blocks the RPC is thought to give the logs of in one request."""
        self._pool = Pool(self._fetch)
        self._last_results: dict[_Group, tuple[dict[str, Any], list[Any] | Revert]] = {}
        self._newest_time = 0
        self._is_right_chain = False
        self._along_failed: Moment | None = None

    @property
    def time(self) -> int:
        """That of the latest block that this process has read, or 0."""
        return self._newest_time

    def note_receipt(self, block: int) -> None:
        """From now on, no process of the profile reads a state from before this block."""
        self.last_receipt.note(block, max(self._newest_time, int(time.time())))

    async def ask(self, *requests: Request) -> tuple[Head, list[Any]]:
        """Sends requests in one round trip, along with the check of chain and head."""
        head, answer = await self._caught_up([], requests)
        return head, answer.others

    async def head(self) -> Head:
        return (await self.ask())[0]

    async def balance_of(self, address: str) -> int:
        """In wei."""
        return int((await self.ask(("eth_getBalance", [address, "latest"])))[1][0])

    async def code_at(self, address: str) -> bytes:
        return from_hex((await self.ask(("eth_getCode", [address, "latest"])))[1][0])

    async def simulate(
        self, groups: Sequence[Sequence[Call]], block: int | None = None, *, again: bool = False
    ) -> tuple[Head, list[list[Any] | Revert]]:
        """Runs everything in one eth_call.

        A call sees the effects of those before it in its group, and none of other groups.
        A group gives its decoded results, or the Revert of the call that failed.

        `again` is for a read that is mostly like the last such one. A group whose answer is the
        same then gives the same objects, so do not change them.
        """
        head, results, _ = await self.simulate_and_ask(groups, (), block, again=again)
        return head, results

    async def simulate_and_ask(
        self,
        groups: Sequence[Sequence[Call]],
        requests: Sequence[Request],
        block: int | None = None,
        *,
        again: bool = False,
    ) -> tuple[Head, list[list[Any] | Revert], list[Any]]:
        """As `simulate`, with other requests in the same round trip."""
        asked = [tuple(group) for group in groups]
        head, answer = await self._caught_up(list(dict.fromkeys(asked)), requests, block)
        results = self._decoded(asked, answer, again=again)
        return replace(head, called_at=answer.called_at), results, answer.others

    async def send_and_simulate(
        self, sending: Request, groups: Sequence[Sequence[Call]]
    ) -> tuple[Head, list[list[Any] | Revert], Any]:
        """In one round trip, and never twice. The head says which block the results are of."""
        asked = [tuple(group) for group in groups]
        answer = await self._fetch([*dict.fromkeys(asked), _WHICH_BLOCK], [sending])
        head = replace(answer.head, called_at=answer.called_at)
        return head, self._decoded(asked, answer), answer.others[0]

    def _decoded(
        self, groups: Sequence[_Group], answer: _Answer, *, again: bool = False
    ) -> list[list[Any] | Revert]:
        last, decoded = self._last_results if again else {}, {}
        with _decoding():
            for group in dict.fromkeys(groups):
                outcome, known = answer.outcomes[group], last.get(group)
                if not known or known[0] != outcome:
                    known = outcome, _decode_group(group, outcome)
                decoded[group] = known
        if again:  # A Revert is raised, and would gather the frames of every call that it served.
            self._last_results = {g: each for g, each in decoded.items() if each[0]["success"]}
        return [decoded[group][1] for group in groups]

    async def _caught_up(
        self, groups: list[_Group], requests: Sequence[Request], block: int | None = None
    ) -> tuple[Head, _Answer]:
        """Behind a load balancer each request may reach another node, so each part is checked."""
        current, needed = errand(), self.last_receipt.block
        pauses = LAG_PAUSES
        if current.lane is Lane.WAY_OUT:
            pauses = () if current.lag else pauses[:_WAY_OUT_LAG_TRIES]
        if needed and groups and block is None:
            groups = [*groups, _WHICH_BLOCK]
        shares = current.lane is Lane.READING and block is None and not (requests or _along.get())
        head = None
        for pause in (0, *pauses):
            if pause:
                await asyncio.sleep(pause)
            answer = await (
                self._shared(groups) if shares else self._fetch(groups, requests, block)
            )
            head = head if head and head.number > answer.head.number else answer.head
            if head.number < needed:
                self.last_receipt.check_against(head.number, head.time)
                needed = min(needed, self.last_receipt.block)
            oldest = min(head.number, answer.called_at or answer.head.number)
            if oldest >= needed:
                break
        assert head
        if oldest < needed:
            if current.lane is not Lane.WAY_OUT:
                raise NodeBehind(oldest, needed)
            current.lag, head = NodeBehind(oldest, needed), replace(head, is_behind=True)
            warn("The RPC does not show our last transaction yet, so figures may be old.")
        if head.is_stale:
            warn(f"Chain data is {head.local_time - head.time} s old. {head.clocks}.")
        elif head.time - head.local_time > STALE_AFTER_SECONDS:
            ahead = span_text(head.time - head.local_time)
            warn(f"The chain is {ahead} ahead of this computer's clock.")
        return head, answer

    async def _shared(self, groups: list[_Group]) -> _Answer:
        """Together, reads can pass a node's cap on gas or size that each keeps to by itself."""
        try:
            answer = await self._pool.ask(groups)
        except Revert, RpcRefused:
            return await self._fetch(groups)
        own = (answer.outcomes[group] for group in groups)
        starved = any(not each["success"] and not each["returnData"] for each in own)
        if starved and len(answer.outcomes) > len(groups):
            return await self._fetch(groups)
        return answer

    async def _fetch(
        self, groups: list[_Group], requests: Sequence[Request] = (), block: int | None = None
    ) -> _Answer:
        # Reads that run together spare the call. An order always asks anew which chain this is.
        is_shared = errand().lane is Lane.READING and under_way(Lane.READING) > 1
        skips_id = is_shared and self._is_right_chain
        batch: list[Request] = [] if skips_id else [("eth_chainId", [])]
        batch += [("eth_getBlockByNumber", ["latest", False]), *requests]
        if groups:
            # Last, because on a fork of Arbitrum a call to a precompile can burn all the gas.
            groups = sorted(groups, key=lambda group: group is _WHICH_BLOCK)
            outer = _aggregate(self.network.router, tuple(groups))
            # MarketHub allows imaginary cash only in a call from the zero address.
            call = {"from": ZERO_ADDRESS, "to": outer.target, "data": to_hex(outer.data)}
            batch.append(("eth_call", [call, "latest" if block is None else hex(block)]))
        results = await self._send(batch, _along.get() if groups and block is None else None)
        chain_id = self.network.chain_id if skips_id else results.pop(0)
        latest, *others = results
        head = self._checked_head(chain_id, latest)
        if not groups:
            return _Answer(head, {}, others, None)
        if (returned := others.pop()) == "0x":
            raise self._wrong_chain(f"is on chain {self.network.chain_id} with no Boros Router")
        with _decoding():
            outcomes = dict(
                zip(groups, outer.function.decode_output(from_hex(returned))[0], strict=True)
            )
            told = outcomes.get(_WHICH_BLOCK)
            called_at = told and _decode_group(_WHICH_BLOCK, told)
        return _Answer(
            head, outcomes, others, called_at[0] if isinstance(called_at, list) else None
        )

    async def _send(self, batch: list[Request], search: LogsAlong | None) -> list[Any]:
        """An RPC that will not search logs must not fail the read that the search went with."""
        failed = self._along_failed
        if search is None or (failed and failed.age < _ALONG_PAUSE_SECONDS):
            return await self.rpc.ask(*batch)
        try:
            *results, logs = await self.rpc.ask(*batch, search.request)
        except RpcRefused, RpcForbidden:
            results = await self.rpc.ask(*batch)
            self._along_failed = Moment.now()
        except RpcTimedOut:
            self._along_failed = Moment.now()
            raise
        else:
            if latest := next((each for each in results if isinstance(each, Block)), None):
                search.last, search.logs = latest.number, logs
        return results

    def _checked_head(self, chain_id: int, block: Block | None) -> Head:
        if block is None:
            raise RpcUnavailable("its latest block is malformed")
        self._is_right_chain = chain_id == self.network.chain_id
        if not self._is_right_chain:
            raise self._wrong_chain(f"is on chain {chain_id}")
        self._newest_time = block.time
        return Head(block.number, block.hash, block.time, int(time.time()), base_fee=block.base_fee)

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
        accounts = [self.contracts.explorer("getUserInfo", acc) for acc in unique_accs]
        head, (*markets, infos, extras) = await self.simulate([*groups, accounts, extra])
        return Snapshot(
            head,
            {id_: market_state(id_, reads) for id_, reads in zip(ids, markets, strict=True)},
            account_states(unique_accs, succeeded(infos)),
            succeeded(extras),
        )

    async def logs(
        self,
        addresses: Sequence[str],
        topics: Sequence[Any],
        first: int,
        last: int,
        give_up_beyond: int | None = None,
    ) -> list[Log]:
        """The logs of a block range. `give_up_beyond` is a number of requests.

        Providers allow from five blocks a request to any number, so the span is learnt: it halves
        on a refusal, and doubles while none has come.
        """
        found: list[Log] = []
        span, refused = self.log_span, False
        for _ in range(_MOST_LOG_REQUESTS):
            if first > last:
                return found
            if refused and give_up_beyond and last - first >= span * give_up_beyond:
                raise TooManyBlocks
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
    ) -> list[Log]:
        query = {"address": addresses, "topics": topics}
        query |= {"fromBlock": hex(first), "toBlock": hex(last)}
        # A node that lags would report no logs for the blocks that it lacks.
        block, logs = await self.rpc.ask(
            ("eth_getBlockByNumber", [hex(last), False]), ("eth_getLogs", [query])
        )
        if block is None or not isinstance(logs, list):
            raise RpcUnavailable(f"it does not have block {last} yet")
        return logs

    async def events(
        self, addresses: Sequence[str], topics: Sequence[Any], first: int, last: int, *more: Abi
    ) -> list[Event]:
        return decode_logs(
            await self.logs(addresses, topics, first, last, _MOST_LOG_REQUESTS), *more
        )

    async def is_signed_by(self, signer: str, digest: bytes, signature: bytes) -> bool:
        """Checks an ordinary signature here, and asks a contract wallet through EIP-1271."""
        if recover_signer(digest, signature) == signer:
            return True
        request = {"to": signer, "data": to_hex(_IS_VALID_SIGNATURE.encode(digest, signature))}
        try:
            _, (answer,) = await self.ask(("eth_call", [request, "latest"]))
        except Revert, RpcRefused:
            return False
        return bool(answer == to_hex(_IS_VALID_SIGNATURE.selector.ljust(32, b"\0")))

    def _wrong_chain(self, found: str) -> BorosError:
        return BorosError(
            "WRONG_CHAIN",
            f"The RPC {found}, but {self.network.name} is chain {self.network.chain_id} "
            f"with the Router at {self.network.router}. Nothing was signed.",
            hint=f"Set ARBITRUM_RPC to a node of {self.network.name}.",
        )


@lru_cache(_GROUPS_REMEMBERED)
def _simulation(router: str, group: _Group) -> bytes:
    calls = [(call.account, call.target, call.data) for call in group]
    return ROUTER.call(router, "batchSimulate", calls).data


@lru_cache(_READS_REMEMBERED)
def _aggregate(router: str, groups: tuple[_Group, ...]) -> Call:
    return ROUTER.call(
        router, "tryAggregate", False, [_simulation(router, each) for each in groups]
    )


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except AttributeError, DecodingError, OverflowError, ValueError:
        raise RpcUnavailable("its answer to a call is malformed") from None


def _decode_group(group: Sequence[Call], result: dict[str, Any]) -> list[Any] | Revert:
    if not result["success"]:
        return Revert.from_data(result["returnData"])
    outputs, _ = ROUTER["batchSimulate"].decode_output(result["returnData"])
    return [call.function.decode_output(data) for call, data in zip(group, outputs, strict=True)]


def lookups(tx_hashes: Iterable[str]) -> list[Request]:
    """For each transaction, itself and then its receipt."""
    methods = ("eth_getTransactionByHash", "eth_getTransactionReceipt")
    return [(method, [tx_hash]) for tx_hash in tx_hashes for method in methods]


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
