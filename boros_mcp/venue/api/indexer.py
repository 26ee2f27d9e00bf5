"""An account's past as Boros's indexer has it. It trails the chain by some seconds.

Amounts are raw integers, and rates plain fractions. Every list is newest first.
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field

from boros_mcp.protocol.ids import MAIN_ACCOUNT, MarketAcc, Side, to_hex
from boros_mcp.protocol.order_codes import OrderStatus, OrderType
from boros_mcp.protocol.units import WAD, Cash, Rate, Size, Usd, to_wad
from boros_mcp.venue.api.client import Api, ApiUnavailable, clean_names
from boros_mcp.venue.api.records import Acc, Page, Record, Time, bulk_limit, cost_of, parsed
from boros_mcp.venue.http import Reply

LOW_GAS_USD = Usd(WAD)


class InMarket(Record):
    market_acc: Acc
    market_id: int


class ActivePosition(InMarket):
    signed_size: Size
    fixed_apr: float
    cumulative_pnl: Cash
    settlement_pnl: Cash


class PastOrder(InMarket):
    order_id: str
    side: Side
    status: OrderStatus
    order_type: OrderType
    placed_size: Size
    unfilled_size: Size
    implied_apr: float
    tick: int
    margin_required: Cash
    block_timestamp: Time
    event_index: int
    placed_timestamp: Time
    placed_event_index: int
    placed_tx_hash: str
    metadata: Annotated[dict[str, Any], AfterValidator(clean_names)] | None = None


class Fill(InMarket):
    id: str
    timestamp: Time
    block_number: int
    tx_hash: str
    side: Side
    trade_size: Size
    trade_rate: float
    trade_value: Cash
    fee: Cash
    pnl: Cash  # Net of the fee.
    is_limit_order_trade: bool = False
    order_id: str | None = None
    prev_position_s: Size
    post_position_s: Size
    prev_position_f: Rate
    post_position_f: Rate


class Location(Record):
    fund_type: str
    market_id: int | None = None
    token_id: int | None = None  # With `amount`, only where one collateral became another.
    amount: Cash | None = None


class Transfer(Record):
    transfer_log_id: str
    block_timestamp: Time
    token_id: int
    amount: Cash
    source: Location = Field(alias="fromFundLocation")
    target: Location = Field(alias="toFundLocation")
    status: Literal["pending", "success", "failed"]

    @property
    def kind(self) -> str:
        source, target = self.source.fund_type, self.target.fund_type
        if "wallet" in (source, target):
            return "deposit" if source == "wallet" else "withdraw"
        if "amm" in (source, target):
            return "vault_deposit" if target == "amm" else "vault_withdraw"
        return f"{source}_to_{target}".replace("_account", "")


class GasEntry(Record):
    action_type: str
    gas_fee: float
    top_up_amount: float | None = None
    tx_hash: str
    block_timestamp: Time


class _GasBalance(Record):
    usd: float = Field(alias="balanceInUSD")


class GasPrice(Record):
    gas_price_wei: int | None = None
    gas_price_usd: float | None = None
    estimated_order_gas_cost_usd: float | None = None
    timestamp: float | None = None


class Feed[R](NamedTuple):
    """One of the API's paged lists."""

    path: str
    query: Mapping[str, Any]
    parse: Callable[[Reply], Page[R]]

    def where(self, **more: object) -> Feed[R]:
        return self._replace(query={**self.query, **more})

    async def whole(
        self, api: Api, token: str | None = None, until: Callable[[R], bool] | None = None
    ) -> Page[R]:
        pages: dict[str | None, Page[R]] = {}
        while token not in pages:
            page = pages[token] = await self.read(api, bulk_limit(token), token)
            if not (token := page.resume_token) or (until and any(map(until, page.results))):
                rows = [row for each in pages.values() for row in each.results]
                return pages[next(iter(pages))].model_copy(
                    update={"results": rows, "resume_token": token}
                )
        raise ApiUnavailable("its pages repeat")

    async def since(self, api: Api, time: int, time_of: Callable[[R], int]) -> Page[R]:
        """Back to that time, and perhaps further."""
        return await self.whole(api, until=lambda row: time_of(row) < time)

    async def read(self, api: Api, limit: int, token: str | None = None) -> Page[R]:
        query = {**self.query, "limit": limit, "resumeToken": token}
        page: Page[R] = await api.get(
            f"accounts/{self.path}", query, cost=cost_of(limit), parse=self.parse
        )
        return page


def orders(root: str, account_id: int, *, by_placement: bool = False) -> Feed[PastOrder]:
    path = "orders-by-placed-time" if by_placement else "orders"
    return Feed(path, {"root": root, "accountId": account_id}, Page[PastOrder].of_reply)


def fills(acc: MarketAcc, market_id: int) -> Feed[Fill]:
    query = {"marketAcc": to_hex(acc), "marketId": market_id}
    return Feed("position-update-events", query, Page[Fill].of_reply)


def transfers(root: str, account_id: int) -> Feed[Transfer]:
    return Feed("transfer-logs", {"root": root, "accountId": account_id}, Page[Transfer].of_reply)


def gas_entries(root: str) -> Feed[GasEntry]:
    return Feed("gas-consumption-history", {"root": root}, Page[GasEntry].of_reply)


async def active_positions(api: Api, root: str, account_id: int) -> Page[ActivePosition]:
    answer = await api.get("accounts/active-positions", {"root": root, "accountId": account_id})
    return parsed(Page[ActivePosition], answer)


async def entry_rates(api: Api, root: str) -> dict[tuple[MarketAcc, int, int], Rate]:
    """By account, market and size, so that those of an indexer that lags match nothing."""
    rows = (await active_positions(api, root, MAIN_ACCOUNT)).results
    return {(r.market_acc, r.market_id, r.signed_size): Rate(to_wad(r.fixed_apr)) for r in rows}


async def gas_balance(api: Api, root: str) -> Usd:
    answer = await api.get("accounts/gas-balance", {"root": root})
    return Usd(to_wad(parsed(_GasBalance, answer).usd))


async def gas_price(api: Api) -> GasPrice:
    return parsed(GasPrice, await api.get("gas-price/current", max_age=10))
