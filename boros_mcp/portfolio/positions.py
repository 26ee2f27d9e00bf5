"""What an account holds now. The chain gives every size and margin; the API adds entry rates."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from boros_mcp.notices import warn
from boros_mcp.protocol.ids import MAIN_ACCOUNT, MarketAcc, Side, to_hex
from boros_mcp.protocol.margin import liquidation_rate
from boros_mcp.protocol.state import AccountState, Position
from boros_mcp.protocol.units import (
    WAD,
    amount_text,
    floored_text,
    rate_number,
    rounded_or_none,
    rounded_text,
    time_text,
    to_wad,
)
from boros_mcp.venue.api import indexer
from boros_mcp.venue.api.directory import Asset
from boros_mcp.venue.api.kinds import kind_of_symbol
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.holdings import Holdings
from boros_mcp.wiring import App

Row = dict[str, Any]

_PRICE_SECONDS = 600
_MOST_ROWS = 20
_LOW_HEALTH = 3 * WAD // 2
_BRIEFLY = (
    "marketId",
    "marketSymbol",
    "isSpreadMarket",
    "side",
    "size",
    "collateral",
    "isCross",
    "fixedApr",
    "markApr",
    "liquidationApr",
    "unrealisedPnl",
)


def acc_fields(acc: MarketAcc) -> Row:
    decoded = {
        "root": acc.root,
        "accountId": acc.account_id,
        "tokenId": acc.token_id,
        "marketId": None if acc.is_cross else acc.market_id,
    }
    return {"marketAcc": to_hex(acc), "marketAccDecoded": decoded, "isCross": acc.is_cross}


def _rate(raw: int | None) -> float | None:
    return None if raw is None else rate_number(raw)


def total_or_none(amounts: Iterable[int | None]) -> int | None:
    """Unknown where any part is."""
    parts = list(amounts)
    return None if None in parts else sum(filter(None, parts))


@dataclass(frozen=True)
class Portfolio:
    held: Holdings
    assets: Mapping[int, Asset]
    indexed: Mapping[tuple[MarketAcc, int], indexer.ActivePosition] = field(default_factory=dict)
    """Only the positions whose size the indexer has right."""
    sync: indexer.Sync | None = None

    def token(self, token_id: int) -> str:
        if asset := self.assets.get(token_id):
            return asset.symbol
        return self.held.token_symbols.get(token_id, f"token {token_id}")

    def usd(self, token_id: int, amount: int) -> int | None:
        asset = self.assets.get(token_id)
        return amount * asset.price // WAD if asset and asset.price else None

    def unrealised(self, account: AccountState, position: Position) -> int | None:
        market = self.held.markets[position.market_id]
        if not position.size or not market.time_to_maturity:
            return 0
        if (past := self.indexed.get((account.acc, position.market_id))) is None:
            return None
        return position.value - market.value(position.size, to_wad(past.fixed_apr))

    def market_fields(self, market_id: int) -> Row:
        market, name = self.held.markets[market_id], self.held.names[market_id]
        return {
            "marketId": market_id,
            "marketSymbol": name.symbol,
            "isSpreadMarket": kind_of_symbol(name.symbol).is_spread,
            "marketName": name.name,
            "collateral": self.token(market.token_id),
            "maturity": time_text(market.maturity),
            "isMatured": not market.time_to_maturity,
        }

    def position_row(self, account: AccountState, position: Position) -> Row:
        market = self.held.markets[position.market_id]
        past = self.indexed.get((account.acc, position.market_id))
        return {
            **self.market_fields(position.market_id),
            **acc_fields(account.acc),
            "side": Side.of(position.size).word if position.size else None,
            "size": amount_text(abs(position.size)),
            "signedSize": amount_text(position.size),
            "sizeUsd": rounded_or_none(self.usd(market.token_id, abs(position.size)), 2),
            "fixedApr": round(past.fixed_apr, 8) if past else None,
            "markApr": rate_number(market.mark),
            "liquidationApr": _rate(liquidation_rate(account, market)),
            "unrealisedPnl": rounded_or_none(self.unrealised(account, position)),
            "cumulativePnl": rounded_text(past.cumulative_pnl) if past else None,
            "settlementPnl": rounded_text(past.settlement_pnl) if past else None,
            "positionValue": rounded_text(position.value),
            "initialMargin": rounded_text(position.initial_margin),
            "maintMargin": rounded_text(position.maintenance_margin),
            "openOrderCount": len(position.orders),
        }

    def account_row(self, account: AccountState) -> Row:
        """Exact, since people withdraw and transfer these amounts."""
        acc = account.acc
        return {
            **acc_fields(acc),
            **({} if acc.is_cross else {"marketId": acc.market_id}),
            "collateral": self.token(acc.token_id),
            "tokenId": acc.token_id,
            "health": _rate(account.health),
            "netBalance": amount_text(account.equity),
            "totalCash": amount_text(account.cash),
            "initialMargin": amount_text(account.initial_margin),
            "maintMargin": amount_text(account.maintenance_margin),
            "availableInitialMargin": amount_text(account.free_margin),
            "availableMaintMargin": amount_text(account.equity - account.maintenance_margin),
        }


async def collaterals(app: App) -> Mapping[int, Asset]:
    return await if_available(app.venue.directory.collaterals(_PRICE_SECONDS)) or {}


async def load(app: App, owner: str, account_id: int = MAIN_ACCOUNT) -> Portfolio:
    held, assets, active = await asyncio.gather(
        app.venue.holdings.read(owner, account_id),
        collaterals(app),
        if_available(
            indexer.active_positions(app.venue.api, owner, account_id),
            "entry rates and PnL are unknown",
        ),
    )
    if active is None:
        return Portfolio(held, assets)
    sizes = {(account.acc, p.market_id): p.size for account, p in held.positions()}
    listed = {(row.market_acc, row.market_id): row for row in active.results}
    level = {key: row for key, row in listed.items() if row.signed_size == sizes.get(key)}
    if any(key not in level and held.markets[key[1]].time_to_maturity for key in sizes):
        warn(
            "Boros's indexer has not seen the latest trade yet, so its entry rate and PnL are "
            "null for some seconds. Sizes and margins are current."
        )
    return Portfolio(held, assets, level, active.sync_status)


async def overview(
    app: App, owner: str, account_id: int = MAIN_ACCOUNT, *, with_pnl: bool = False
) -> Row:
    """Accounts and positions come with the least healthy first."""
    portfolio, gas = await asyncio.gather(
        load(app, owner, account_id),
        if_available(indexer.gas_balance(app.venue.api, owner), "the gas balance is unknown"),
    )
    held = portfolio.held
    accounts = sorted(held.accounts.values(), key=lambda a: (a.health is None, a.health))
    live = [
        (account, position)
        for account in accounts
        for position in account.positions.values()
        if position.size and held.markets[position.market_id].time_to_maturity
    ]
    lowest = accounts[0].health if accounts else None
    if lowest is not None and lowest < _LOW_HEALTH:
        health = floored_text(lowest, 2)
        warn(f"An account's health is {health}; liquidation is below 1. See assess_risk.")
    if live and gas is not None and gas < indexer.LOW_GAS_USD:
        warn("The gas balance is low, and closing a position needs it. See pay_gas.")
    shown = _BRIEFLY + (("cumulativePnl", "settlementPnl") if with_pnl else ())
    rows = [portfolio.position_row(*pair) for pair in live[:_MOST_ROWS]]
    data: Row = {
        "userAddress": owner,
        "accountId": account_id,
        "asOf": time_text(held.head.time),
        "summary": {
            "netBalanceUsd": rounded_or_none(
                total_or_none(portfolio.usd(a.acc.token_id, a.equity) for a in accounts), 2
            ),
            "lowestHealth": _rate(lowest),
            "openPositionCount": len(live),
            "openOrderCount": sum(
                len(p.orders)
                for _, p in held.entered()
                if held.markets[p.market_id].time_to_maturity
            ),
            "gasBalanceUsd": rounded_or_none(None if gas is None else to_wad(gas), 2),
        },
        "summaryByToken": _by_token(portfolio, with_pnl),
        "accounts": [_brief(portfolio, account) for account in accounts[:_MOST_ROWS]],
        "positions": [{name: row[name] for name in shown} for row in rows],
    }
    if max(len(accounts), len(live)) > _MOST_ROWS:
        data["omitted"] = {
            "accounts": max(0, len(accounts) - _MOST_ROWS),
            "positions": len(live) - len(rows),
            "hint": "The totals cover them. get_collateral and get_positions list them all.",
        }
    return data


def _brief(portfolio: Portfolio, account: AccountState) -> Row:
    acc = account.acc
    return {
        "collateral": portfolio.token(acc.token_id),
        "isCross": acc.is_cross,
        **({} if acc.is_cross else {"marketId": acc.market_id}),
        "netBalance": rounded_text(account.equity),
        "availableMargin": floored_text(account.free_margin),
        "health": _rate(account.health),
    }


def _by_token(portfolio: Portfolio, with_pnl: bool) -> list[Row]:
    held, grouped = portfolio.held, defaultdict[int, list[AccountState]](list)
    for account in held.accounts.values():
        grouped[account.acc.token_id].append(account)
    rows = []
    for token_id in sorted({*grouped, *held.withdrawals}):
        accounts = grouped[token_id]
        row: Row = {
            "collateral": portfolio.token(token_id),
            "tokenId": token_id,
            "netBalance": rounded_text(sum(a.equity for a in accounts)),
            "initialMargin": rounded_text(sum(a.initial_margin for a in accounts)),
            "availableMargin": floored_text(sum(a.free_margin for a in accounts)),
        }
        if with_pnl:
            each = (portfolio.unrealised(a, p) for a in accounts for p in a.positions.values())
            row["unrealizedPnl"] = rounded_or_none(total_or_none(each))
        if withdrawal := held.withdrawals.get(token_id):
            row["pendingWithdrawal"] = amount_text(withdrawal.amount)
            row["withdrawalReadyAt"] = time_text(withdrawal.ready_at)
        rows.append(row)
    return rows
