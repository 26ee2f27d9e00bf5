"""Finds and reads all of a wallet's margin accounts and AMM shares, from the chain alone.

No view lists tokens, markets or isolated accounts. Ids are issued in turn, so each read tries
the next unused ones, and probes the isolated account and the AMM of every market. It also reads in
full whatever the wallet held last time, so an unchanged wallet takes one round trip.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

from boros_mcp.protocol.abi import TOKEN, Call
from boros_mcp.protocol.contracts import Contracts
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import (
    CROSS,
    MAIN_ACCOUNT,
    ZERO_ADDRESS,
    MarketAcc,
    pack_account,
    usual_amm_id,
)
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.state import AccountState, MarketState, Position
from boros_mcp.protocol.text import clean
from boros_mcp.protocol.units import Cash
from boros_mcp.venue import amm_holdings
from boros_mcp.venue.amm_holdings import READS_PER_PROBE, AmmShare
from boros_mcp.venue.chain import Chain, Head
from boros_mcp.venue.rpc import RpcRefused, RpcUnavailable

_FIRST_MARKETS = 256
_FIRST_TOKENS = 8
_PROBES_PER_GROUP = 50
_NO_MARGIN = 2
_MOST_PARTS = 16
_MOST_ROUNDS = 12
_WALLETS_REMEMBERED = 256
_ABSENT = ("AddressEmptyCode", "MHTokenNotExists")

_Groups = dict[Hashable, Sequence[Call]]
_Answers = dict[Any, Any]


class MarketName(NamedTuple):
    name: str
    symbol: str


class KnownMarket(NamedTuple):
    token_id: int
    maturity: int


class Withdrawal(NamedTuple):
    amount: Cash  # With 18 decimals. It has already left the account's cash.
    ready_at: int


@dataclass(frozen=True)
class Holdings:
    head: Head
    accounts: Mapping[MarketAcc, AccountState]  # Those with cash or an entered market.
    markets: Mapping[int, MarketState]  # Every market that they have entered.
    withdrawals: Mapping[int, Withdrawal]  # By token.
    names: Mapping[int, MarketName]
    token_symbols: Mapping[int, str]
    amms: Mapping[int, AmmShare] = field(default_factory=dict)  # By market, of a main account.

    @property
    def value(self) -> dict[int, Cash]:
        """By token: equity, AMM shares and pending withdrawals."""
        totals = defaultdict[int, int](int)
        for acc, account in self.accounts.items():
            totals[acc.token_id] += account.equity
        for share in self.amms.values():
            totals[share.token_id] += share.value
        for token_id, withdrawal in self.withdrawals.items():
            totals[token_id] += withdrawal.amount
        return {token_id: Cash(total) for token_id, total in totals.items()}

    def token_name(self, token_id: int) -> str:
        return self.token_symbols.get(token_id, f"token {token_id}")

    def market_name(self, market_id: int) -> str:
        return name.symbol if (name := self.names.get(market_id)) else f"market {market_id}"

    def entered(self) -> Iterator[tuple[AccountState, Position]]:
        for account in self.accounts.values():
            for position in account.positions.values():
                yield account, position

    def positions(self) -> list[tuple[AccountState, Position]]:
        """Those with a size. It stays on record after maturity, until the market is exited."""
        return [(account, position) for account, position in self.entered() if position.size]


class _Wanted(NamedTuple):
    accs: frozenset[MarketAcc] = frozenset()
    market_ids: frozenset[int] = frozenset()
    parts: int = 1
    pools: frozenset[MarketAcc] = frozenset()
    searched_at: int = 0  # An AMM that had matured by then can have taken no deposit since.


class Joined(NamedTuple):
    """The answer to one request that read a wallet along with other groups."""

    head: Head
    results: list[list[Any] | Revert]  # Of the other groups.
    held: Holdings | None
    found_more: bool = False  # Than it read, so the next request may have it all.


class _Round(NamedTuple):
    account: bytes
    wanted: _Wanted
    groups: _Groups
    known: tuple[int, ...]


class HoldingsReader:
    def __init__(
        self, chain: Chain, listed_amm: Callable[[int], int | None] = lambda _: None
    ) -> None:
        """`listed_amm` gives the API's word for a market's AMM id, where there is one at hand."""
        self._chain, self._listed_amm = chain, listed_amm
        self.pools: dict[int, MarketAcc] = {}  # The AMM of each market that has one.
        self._contracts = chain.contracts
        self.markets: dict[int, KnownMarket] = {}
        """Every market that Boros had at the last read."""
        self._tokens: dict[int, Mapping[str, Any]] = {}
        self._names: dict[int, MarketName] = {}
        self._symbols: dict[int, str] = {}
        self._listed = False
        self._last: dict[bytes, _Wanted] = {}

    async def read(
        self, owner: str, account_id: int = MAIN_ACCOUNT, *, market_ids: Iterable[int] = ()
    ) -> Holdings:
        """`market_ids` are read too, where they exist. A read that fails raises."""
        also = frozenset(market_ids)
        for _ in range(_MOST_ROUNDS):
            round_ = self._round(owner, account_id, also)
            if held := self._conclude(round_, *await self._ask(round_.groups, round_.wanted.parts)):
                return held
        raise RpcUnavailable("the account kept changing while it was read")

    async def read_along(
        self,
        others: Sequence[Sequence[Call]],
        owner: str,
        market_ids: Iterable[int],
        changing: Iterable[MarketAcc],
    ) -> Joined:
        """Shares one call with `others`, which are answered even if the wallet cannot be read.

        The markets, and the accounts that are `changing`, are read the next time too.
        """
        also = frozenset(market_ids)
        round_ = self._round(owner, MAIN_ACCOUNT, also)
        if round_.wanted.parts == 1:
            groups = self._listing_reads() | round_.groups
            with suppress(Revert, RpcRefused):
                head, results = await self._chain.simulate([*others, *groups.values()], again=True)
                answers = _answers(groups, results[len(others) :])
                self._learn(answers)
                held = self._conclude(round_, head, answers, 1, also, frozenset(changing))
                return Joined(head, results[: len(others)], held, found_more=not held)

        async def apart() -> Holdings | None:
            with suppress(BorosError):
                return await self.read(owner, market_ids=also)
            return None

        (head, results), held = await asyncio.gather(self._chain.simulate(others), apart())
        return Joined(head, results, held)

    def _round(self, owner: str, account_id: int, also: frozenset[int]) -> _Round:
        account = pack_account(owner, account_id)
        wanted = self._last.get(account, _Wanted())
        isolated = {
            i: MarketAcc.of(owner, m.token_id, i, account_id) for i, m in self.markets.items()
        }
        if not wanted.searched_at:  # Reading these in full at once may spare a round trip.
            wanted = wanted._replace(
                accs=wanted.accs | {isolated[i] for i in also & isolated.keys()},
                pools=wanted.pools | {self.pools[i] for i in also & self.pools.keys()},
            )
        groups = self._probes([acc for acc in isolated.values() if acc not in wanted.accs])
        groups |= self._wallet_reads(owner, account_id) | self._account_reads(wanted.accs)
        groups |= self._market_reads(wanted.market_ids | also)
        if account_id == MAIN_ACCOUNT:
            groups |= self._amm_reads(owner, wanted)
        return _Round(account, wanted, groups, self._known)

    def _conclude(
        self,
        round_: _Round,
        head: Head,
        answers: _Answers,
        parts: int,
        next_markets: frozenset[int] = frozenset(),
        next_accs: frozenset[MarketAcc] = frozenset(),
    ) -> Holdings | None:
        """None while there is more to read. Either way the next round knows where to look."""
        found, found_pools = _hits(answers), _pool_hits(answers)
        held = self._holdings(head, _in_use(_accounts(answers)), answers)
        pools = found_pools | {self.pools[market_id] for market_id in held.amms}
        entered = {p.market_id for _, p in held.entered()} | {pool.market_id for pool in pools}
        all_read = not found and not found_pools and entered <= held.markets.keys()
        is_whole = all_read and round_.known == self._known
        accs = frozenset(acc for acc in (*found, *held.accounts, *next_accs) if not acc.is_cross)
        searched_at = head.time if is_whole else round_.wanted.searched_at
        market_ids = next_markets | entered | {acc.market_id for acc in found}
        self._remember(round_.account, _Wanted(accs, market_ids, parts, pools, searched_at))
        return held if is_whole else None

    @property
    def _known(self) -> tuple[int, ...]:
        return len(self.markets), len(self._tokens), len(self.pools)

    async def read_only(self, accs: Sequence[MarketAcc]) -> Holdings:
        """These accounts, of any wallets, whether or not they are empty."""
        _, answers, parts = await self._ask(self._account_reads(accs))
        entered = {i for state in _accounts(answers) for i in state.positions}
        groups = self._account_reads(accs) | self._market_reads(entered)
        head, answers, _ = await self._ask(groups, parts)
        if any(i not in entered for state in _accounts(answers) for i in state.positions):
            return await self.read_only(accs)
        return self._holdings(head, {state.acc: state for state in _accounts(answers)}, answers)

    async def ever_entered(
        self, owner: str, account_id: int = MAIN_ACCOUNT
    ) -> list[tuple[MarketAcc, int]]:
        """Each margin account and market that can have a history, the newest market first."""
        hub = self._contracts.hub
        while True:
            known = len(self.markets)
            pairs = [
                (MarketAcc.of(owner, market.token_id, where, account_id), market_id)
                for market_id, market in sorted(self.markets.items(), reverse=True)
                for where in (CROSS, market_id)
            ]
            groups: _Groups = {
                ("entered", chunk): [hub("hasEnteredMarketBefore", *pair) for pair in chunk]
                for chunk in _chunks(pairs)
            }
            _, answers, _ = await self._ask(groups)
            if known == len(self.markets):
                flags = (flag for chunk in _chunks(pairs) for flag in answers["entered", chunk])
                return list(compress(pairs, flags))

    @property
    def token_addresses(self) -> dict[int, str]:
        """Of each collateral, once a wallet has been read."""
        return {token_id: token["token"] for token_id, token in self._tokens.items()}

    def token_name(self, token_id: int) -> str:
        return self._symbols.get(token_id, f"token {token_id}")

    def scaled(self, token_id: int, unscaled: int) -> Cash:
        """From a token's own decimals to the 18 of cash, once a wallet has been read."""
        return Cash(unscaled * self._tokens[token_id]["scalingFactor"])

    def _token_ids(self) -> range:
        return range(1, len(self._tokens) + 1 + (1 if self._listed else _FIRST_TOKENS))

    def _next_ids(self) -> range:
        first = max(self.markets, default=0) + 1
        return range(first, first + (1 if self._listed else _FIRST_MARKETS))

    def _listing_reads(self) -> _Groups:
        groups: _Groups = {
            ("descriptor", i): [self._contracts.market(i, "descriptor")] for i in self._next_ids()
        }
        for i in self._token_ids():
            if i not in self._tokens:
                groups["token", i] = [self._contracts.hub("tokenData", i)]
            elif i not in self._symbols:
                groups["symbol", i] = [TOKEN.call(self._tokens[i]["token"], "symbol")]
        return groups

    def _probes(self, accs: Sequence[MarketAcc]) -> _Groups:
        return {
            ("probes", chunk): [_probe(self._contracts, acc) for acc in chunk]
            for chunk in _chunks(accs)
        }

    def _amm_reads(self, owner: str, wanted: _Wanted) -> _Groups:
        contracts, pools = self._contracts, self.pools
        live = [i for i, market in self.markets.items() if market.maturity > wanted.searched_at]
        ids = {
            amm_id
            for i in (*live, *self._next_ids())
            for amm_id in (usual_amm_id(i), self._listed_amm(i))
            if i not in pools and amm_id and 0 < amm_id < CROSS
        }
        groups: _Groups = {("pools", 0): [amm_holdings.lookup(contracts, tuple(sorted(ids)))]}
        for chunk in _chunks(
            [pools[i] for i in live if i in pools and pools[i] not in wanted.pools]
        ):
            probes = (amm_holdings.probe(contracts, owner, pool) for pool in chunk)
            groups["pool probes", chunk] = [call for probe in probes for call in probe]
        for pool in wanted.pools:
            groups["share", pool] = amm_holdings.share_reads(contracts, owner, pool)
        return groups

    def _account_reads(self, accs: Iterable[MarketAcc]) -> _Groups:
        return {("account", acc): [self._contracts.explorer("getUserInfo", acc)] for acc in accs}

    def _market_reads(self, market_ids: Iterable[int]) -> _Groups:
        groups: _Groups = {}
        for i in sorted(market_ids):
            groups["market", i] = MarketState.reads(self._contracts, i)
            if i not in self._names:
                groups["name", i] = [self._contracts.market(i, view) for view in MarketName._fields]
        return groups

    def _wallet_reads(self, owner: str, account_id: int) -> _Groups:
        contracts = self._contracts
        cross = (MarketAcc.of(owner, i, CROSS, account_id) for i in self._token_ids())
        groups = self._account_reads(cross)
        if account_id == MAIN_ACCOUNT:
            groups["withdrawals", tuple(self._tokens)] = [
                contracts.hub("getPersonalCooldown", owner),
                *(contracts.hub("getUserWithdrawalStatus", owner, i) for i in self._tokens),
            ]
        return groups

    async def _ask(self, groups: _Groups, parts: int = 1) -> tuple[Head, _Answers, int]:
        """Also tries the next unused ids. What does not exist is left out of the answers."""
        groups = self._listing_reads() | groups
        keys = list(groups)
        shares = [keys[i::parts] for i in range(min(parts, len(keys)))]
        try:
            replies = await asyncio.gather(
                *(
                    self._chain.simulate([groups[key] for key in share], again=True)
                    for share in shares
                )
            )
            answers: _Answers = {}
            for share, (_, results) in zip(shares, replies, strict=True):
                answers |= _answers(share, results)
        except Revert, RpcRefused:
            if parts >= _MOST_PARTS:
                raise
            # RPCs cap a call's gas, so a failure splits the call.
            return await self._ask(groups, parts * 4)
        self._learn(answers)
        return replies[0][0], answers, parts

    def _learn(self, answers: _Answers) -> None:
        more = False
        for (kind, id_), answer in answers.items():
            if kind == "descriptor":
                _, token_id, _, maturity, *_ = answer[0]
                self.markets[id_], more = KnownMarket(token_id, maturity), True
            elif kind == "token" and answer[0]["token"] != ZERO_ADDRESS:
                self._tokens[id_], more = answer[0], True
            elif kind == "pools":
                found = amm_holdings.pools_found(answer[0])
                self.pools = {pool.market_id: pool for pool in found} | self.pools
            elif kind == "symbol":
                self._symbols[id_] = clean(answer[0])
            elif kind == "name":
                self._names[id_] = MarketName(*map(clean, answer))
        # The ids that were tried may all have been in use.
        ran_out = self._listed or len(self.markets) >= _FIRST_MARKETS
        self._listed = not (more and (ran_out or len(self._tokens) >= _FIRST_TOKENS))

    def _remember(self, account: bytes, wanted: _Wanted) -> None:
        self._last.pop(account, None)
        self._last[account] = wanted
        if len(self._last) > _WALLETS_REMEMBERED:
            del self._last[next(iter(self._last))]

    def _holdings(
        self, head: Head, accounts: dict[MarketAcc, AccountState], answers: _Answers
    ) -> Holdings:
        markets = {i: MarketState.from_reads(reads) for i, reads in _of("market", answers)}
        withdrawals = {
            token_id: Withdrawal(
                self.scaled(token_id, status["unscaled"]),
                status["start"] + cooldown,
            )
            for token_ids, (cooldown, *statuses) in _of("withdrawals", answers)
            for token_id, status in zip(token_ids, statuses, strict=True)
            if status["unscaled"]
        }
        shares = {p.market_id: amm_holdings.share_of(p, r) for p, r in _of("share", answers)}
        amms = {i: share for i, share in shares.items() if share.lp or share.value or share.size}
        return Holdings(head, accounts, markets, withdrawals, self._names, self._symbols, amms)


@lru_cache(maxsize=2048)
def _probe(contracts: Contracts, acc: MarketAcc) -> Call:
    return contracts.hub("settleAllAndGet", acc, _NO_MARGIN, acc.market_id)


def _answers(keys: Iterable[Hashable], results: Sequence[list[Any] | Revert]) -> _Answers:
    for result in results:
        if isinstance(result, Revert) and result.name not in _ABSENT:
            raise result
    pairs = zip(keys, results, strict=True)
    return {key: result for key, result in pairs if not isinstance(result, Revert)}


def _of(kind: str, answers: _Answers) -> Iterator[tuple[Any, Any]]:
    return ((key, answer) for (its_kind, key), answer in answers.items() if its_kind == kind)


def _hits(answers: _Answers) -> frozenset[MarketAcc]:
    """An account with neither cash nor a position has no margin for an order."""
    return frozenset(
        acc
        for accs, results in _of("probes", answers)
        for acc, (cash, _, size) in zip(accs, results, strict=True)
        if cash or size
    )


def _pool_hits(answers: _Answers) -> frozenset[MarketAcc]:
    return frozenset(
        pools[index // READS_PER_PROBE]
        for pools, results in _of("pool probes", answers)
        for index, amount in enumerate(results)
        if amount
    )


def _chunks[T](items: Sequence[T]) -> Iterator[tuple[T, ...]]:
    starts = range(0, len(items), _PROBES_PER_GROUP)
    return (tuple(items[start : start + _PROBES_PER_GROUP]) for start in starts)


def _accounts(answers: _Answers) -> list[AccountState]:
    states = (AccountState.from_user_info(acc, info) for acc, (info,) in _of("account", answers))
    return sorted(states, key=lambda state: (state.acc.token_id, not state.acc.is_cross, state.acc))


def _in_use(states: Iterable[AccountState]) -> dict[MarketAcc, AccountState]:
    """An entered market fills one of a cross account's slots, even with nothing in it."""
    return {
        state.acc: state
        for state in states
        if state.cash or any(p.size or state.acc.is_cross for p in state.positions.values())
    }
