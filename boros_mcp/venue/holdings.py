"""Finds and reads all of a wallet's margin accounts, from the chain alone.

No view lists tokens, markets or isolated accounts. Ids are issued in turn, so each read tries
the next unused ones, and probes the isolated account of every market. It also reads in full
whatever the wallet held last time, so an unchanged wallet takes one round trip.
"""

import asyncio
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple, TypeVar

from boros_mcp.protocol.abi import TOKEN, Call
from boros_mcp.protocol.contracts import Contracts
from boros_mcp.protocol.ids import CROSS, MAIN_ACCOUNT, ZERO_ADDRESS, MarketAcc, pack_account
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.state import AccountState, MarketState, Position
from boros_mcp.protocol.text import clean
from boros_mcp.protocol.units import Cash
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


_T = TypeVar("_T")
_Groups = dict[Hashable, Sequence[Call]]
_Answers = dict[Any, Any]


class HoldingsReader:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain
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
        account, also = pack_account(owner, account_id), frozenset(market_ids)
        wanted = self._last.get(account, _Wanted())
        for _ in range(_MOST_ROUNDS):
            known = (len(self.markets), len(self._tokens))
            isolated = (
                MarketAcc.of(owner, m.token_id, i, account_id) for i, m in self.markets.items()
            )
            unseen = [acc for acc in isolated if acc not in wanted.accs]
            groups = self._probes(unseen) | self._wallet_reads(owner, account_id)
            groups |= self._account_reads(wanted.accs)
            groups |= self._market_reads(wanted.market_ids | also)
            head, answers, parts = await self._ask(groups, wanted.parts)
            found, accounts = _hits(answers), _in_use(_accounts(answers))
            entered = frozenset(i for state in accounts.values() for i in state.positions)
            wanted = _Wanted(found | {acc for acc in accounts if not acc.is_cross}, entered, parts)
            all_read = not found and all(("market", i) in answers for i in entered)
            if all_read and known == (len(self.markets), len(self._tokens)):
                self._remember(account, wanted)
                return self._holdings(head, accounts, answers)
        raise RpcUnavailable("the account kept changing while it was read")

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

    async def list_markets(self) -> None:
        """Spares the first `read` a round trip."""
        await self._ask({})

    def _token_ids(self) -> range:
        return range(1, len(self._tokens) + 1 + (1 if self._listed else _FIRST_TOKENS))

    def _listing_reads(self) -> _Groups:
        first = max(self.markets, default=0) + 1
        groups: _Groups = {
            ("descriptor", i): [self._contracts.market(i, "descriptor")]
            for i in range(first, first + (1 if self._listed else _FIRST_MARKETS))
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
                *(self._chain.simulate([groups[key] for key in share]) for share in shares)
            )
            answers = {}
            for share, (_, results) in zip(shares, replies, strict=True):
                for key, result in zip(share, results, strict=True):
                    if not isinstance(result, Revert):
                        answers[key] = result
                    elif result.name not in _ABSENT:
                        raise result
        except (Revert, RpcRefused):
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
                Cash(status["unscaled"] * self._tokens[token_id]["scalingFactor"]),
                status["start"] + cooldown,
            )
            for token_ids, (cooldown, *statuses) in _of("withdrawals", answers)
            for token_id, status in zip(token_ids, statuses, strict=True)
            if status["unscaled"]
        }
        return Holdings(head, accounts, markets, withdrawals, self._names, self._symbols)


@lru_cache(maxsize=2048)
def _probe(contracts: Contracts, acc: MarketAcc) -> Call:
    return contracts.hub("settleAllAndGet", acc, _NO_MARGIN, acc.market_id)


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


def _chunks(items: Sequence[_T]) -> Iterator[tuple[_T, ...]]:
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
