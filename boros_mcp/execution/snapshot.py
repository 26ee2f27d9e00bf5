"""What a plan knows of the chain: facts from one block, and a note of each one it asked for.

A plan is built from the last known facts. The same request then simulates it and reads those
facts again, so nothing remembered is signed without a check against the chain.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from boros_mcp.protocol.abi import AMM, Call
from boros_mcp.protocol.contracts import Contracts
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.guard import Guard, GuardLimit, GuardStatus
from boros_mcp.protocol.ids import CROSS, MAIN_ACCOUNT, MarketAcc, pack_account, usual_amm_id
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.state import AccountState, MarketState
from boros_mcp.protocol.units import POINT, Cash, Rate
from boros_mcp.risk.limits import Limits
from boros_mcp.venue.api.directory import Labels
from boros_mcp.venue.chain import market_state, succeeded

Results = list[Any] | Revert
Facts = dict[Hashable, Results]
# Beyond this spread the middle of the book says little about the market's rate.
_WIDE_SPREAD = POINT


class Unread(Exception):
    """The plan needs a fact that the next read will bring."""


class Amm(NamedTuple):
    id: int
    acc: MarketAcc


@dataclass
class ChainSnapshot:
    contracts: Contracts
    owner: str
    limits: Limits
    labels: Labels
    facts: Mapping[Hashable, Results]
    guard: Guard | None = None
    asked: dict[Hashable, Sequence[Call]] = field(default_factory=dict)
    # What earlier calls of the same plan have entered or left.
    entered: dict[tuple[MarketAcc, int], bool] = field(default_factory=dict)
    has_dependent_calls: bool = False
    _parsed: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def is_complete(self) -> bool:
        return all(key in self.facts for key in self.asked)

    def want(self, call: Call) -> Any:
        """A call's result or its Revert, or None until it has been read."""
        results = self._ask((call.target, call.data), lambda: [call])
        return results[0] if isinstance(results, list) else results

    def need(self, call: Call) -> Any:
        if (result := self.want(call)) is None:
            raise Unread
        if isinstance(result, Revert):
            raise result
        return result

    def want_market(self, market_id: int) -> Results | None:
        return self._ask(market_id, lambda: MarketState.reads(self.contracts, market_id))

    def market(self, market_id: int) -> MarketState:
        if market_id not in self._parsed:
            if (results := self.want_market(market_id)) is None:
                raise Unread
            self._parsed[market_id] = market_state(market_id, results)
        state: MarketState = self._parsed[market_id]
        return state

    def want_account(self, acc: MarketAcc) -> Results | None:
        return self._ask(acc, lambda: [self.contracts.explorer("getUserInfo", acc)])

    def account(self, acc: MarketAcc) -> AccountState:
        if acc not in self._parsed:
            if (results := self.want_account(acc)) is None:
                raise Unread
            self._parsed[acc] = AccountState.from_user_info(acc, succeeded(results)[0])
        state: AccountState = self._parsed[acc]
        return state

    def acc(self, market_id: int, cross: bool | None) -> MarketAcc:
        """With `cross` None, cross margin wherever the market and the guard allow it."""
        market = self.market(market_id)
        if cross is None and (limit := self.guard_limit(market_id)):
            cross = limit.cross
        if cross and market.isolated_only:
            raise Revert("MMIsolatedMarketDenied")
        isolated = market.isolated_only if cross is None else not cross
        return MarketAcc.of(self.owner, market.token_id, market_id if isolated else CROSS)

    def guard_limit(self, market_id: int) -> GuardLimit | None:
        listed = GuardStatus.from_read(self.need(self.guard.status())).markets if self.guard else {}
        return listed[market_id].limit if market_id in listed else None

    def cross_acc(self, market_id: int) -> MarketAcc:
        return MarketAcc.of(self.owner, self.market(market_id).token_id)

    def call(self, function: str, request: Any, account_id: int = MAIN_ACCOUNT) -> Call:
        return self.contracts.router(
            function, request, account=pack_account(self.owner, account_id)
        )

    def is_entered(self, acc: MarketAcc, market_id: int) -> bool:
        if (acc, market_id) in self.entered:
            self.has_dependent_calls = True
            return self.entered[acc, market_id]
        return market_id in self.account(acc).positions

    def enter(self, acc: MarketAcc, market_id: int) -> bool:
        """Whether the call being built has to enter the market."""
        if self.is_entered(acc, market_id):
            return False
        self.entered[acc, market_id] = True
        self.entrance_fee(acc, market_id)
        return True

    def matured(self, acc: MarketAcc) -> list[int]:
        """Of the markets that the account is in. They are read along with the simulation."""
        found = []
        for market_id in self.account(acc).positions:
            if isinstance(facts := self.want(self.contracts.market(market_id, "descriptor")), list):
                _, _, _, maturity, _, _, settled_at = facts
                found += [market_id] if settled_at >= maturity else []
        return found

    def entrance_fee(self, acc: MarketAcc, market_id: int) -> Cash:
        """0 until it has been read, which happens along with the simulation."""
        paid = self.want(self.contracts.hub("hasEnteredMarketBefore", acc, market_id))
        fees = self.want(self.contracts.hub("getCashFeeData", acc.token_id))
        return Cash(fees["marketEntranceFee"] if paid is False and isinstance(fees, dict) else 0)

    def amm_id(self, market_id: int) -> int:
        """The API's word for it until the Router has been asked, and 0 where they disagree.

        With no word from the API, the id that Boros has always given a market's AMM is tried.
        """
        listing = self.labels.markets.get(market_id)
        claimed = listing.amm_id if listing else usual_amm_id(market_id)
        if not claimed or not 0 < claimed < CROSS:
            return 0
        acc = self.want(self.contracts.router("ammIdToAcc", claimed))
        confirmed = isinstance(acc, bytes) and MarketAcc(acc).market_id == market_id
        return claimed if acc is None or confirmed else 0

    def amm(self, market_id: int) -> Amm | None:
        if not (amm_id := self.amm_id(market_id)):
            return None
        return Amm(amm_id, MarketAcc(self.need(self.contracts.router("ammIdToAcc", amm_id))))

    def mid(self, market_id: int) -> Rate:
        """The rate that slippage is measured from."""
        market = self.market(market_id)
        if market.bids and market.asks:
            bid, ask = market.bids[0].rate, market.asks[0].rate
            if ask - bid <= _WIDE_SPREAD:
                return Rate((bid + ask) // 2)
        try:
            amm = self.amm(market_id)
            return self.need(AMM.call(amm.acc.root, "impliedRate")) if amm else market.mark
        except Revert:  # The AMM has stopped trading.
            return market.mark

    def refuse_wrong_amm(self, market_id: int, amm_id: int) -> None:
        if amm_id and amm_id != (actual := self.amm_id(market_id)):
            raise InvalidParams(
                "ammId",
                f"{amm_id} is not the AMM of market {market_id}.",
                hint=f"Use {actual}." if actual else "Use 0: this market trades on its book.",
            )

    def _ask(self, key: Hashable, calls: Callable[[], Sequence[Call]]) -> Results | None:
        if key not in self.asked:
            self.asked[key] = calls()
        return self.facts.get(key)


def order_key(market_id: int, order_id: int) -> str:
    """Order ids are unique only within a market."""
    return f"{market_id}:{order_id}"


def split_order_key(key: str) -> tuple[int, int]:
    market_id, order_id = key.split(":")
    return int(market_id), int(order_id)
