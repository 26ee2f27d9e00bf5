"""What the owner's overview page shows."""

import asyncio
from functools import partial
from typing import Any

from boros_mcp.agent import readiness
from boros_mcp.notices import Asked, collecting, warn
from boros_mcp.portfolio import positions
from boros_mcp.portfolio.positions import Portfolio, total_or_none
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.state import AccountState
from boros_mcp.protocol.units import DAY, WAD, to_wad
from boros_mcp.venue.api import indexer
from boros_mcp.venue.api.stops import Stop
from boros_mcp.venue.best_effort import if_available, or_warning
from boros_mcp.venue.cache import Cache
from boros_mcp.wallet import activity
from boros_mcp.wallet.dashboard import pnl_curve
from boros_mcp.wallet.pages.site import Board
from boros_mcp.wallet.route import exit_task
from boros_mcp.wiring import App

Row = dict[str, Any]

# An open tab must leave the API's budget to trading.
_SLOW_SECONDS = 60
_CURVE_SECONDS = 600
_ACTIONS = 15
_MOST_ORDERS = 100


def _account(now: Portfolio, account: AccountState) -> Row:
    acc, held = account.acc, now.held
    isolated = held.names[acc.market_id].symbol if acc.market_id in held.names else None
    return {
        "kind": "Cross margin" if acc.is_cross else "Isolated margin",
        "market": None if acc.is_cross else isolated or f"market {acc.market_id}",
        "symbol": now.token(acc.token_id),
        "equity": account.equity,
        "usd": now.usd(acc.token_id, account.equity),
        "free": account.free_margin,
        "health": account.health,
        "positions": [
            {
                "market": each.held_in.market_symbol,
                "size": each.state.size,
                "entry": each.fixed_apr,
                "mark": each.market.mark,
                "liquidation": each.liquidation_apr,
                "pnl": each.unrealised_pnl,
                "pnl_usd": now.usd(acc.token_id, each.unrealised_pnl),
            }
            for each in now.entered_by(account)
            if each.is_open
        ],
    }


def _orders(now: Portfolio, stops: list[Stop]) -> list[Row]:
    held = now.held

    def row(kind: str, market_id: int, side: str, size: int | None, rate: int) -> Row:
        market, name = held.markets.get(market_id), held.names.get(market_id)
        return {
            "kind": kind,
            "market": name.symbol if name else f"market {market_id}",
            "symbol": now.token(market.token_id) if market else "YU",
            "side": side,
            "size": size,
            "rate": rate,
        }

    return [
        row(
            stop.order_type.word.replace("_", "-"),
            stop.market_id,
            stop.side.word,
            None if stop.is_close_position else stop.placed_size,
            to_wad(stop.stop_apr),
        )
        for stop in stops
    ] + [
        row("limit", position.market_id, order.side.word, order.size, order.rate)
        for _, position in held.entered()
        if held.markets[position.market_id].time_to_maturity
        for order in position.orders
    ]


class Dashboard:
    def __init__(self, app: App) -> None:
        self._app = app
        self._slow = Cache[Any]()

    def board(self) -> Board:
        app = self._app
        return Board(self.content, None if app.settings.read_only else partial(exit_task, app))

    async def content(self) -> Row:
        with collecting(Asked("open_dashboard", {})) as notices:
            return await self._content(self._app.owner()) | {"warnings": notices.warnings}

    async def _content(self, owner: str) -> Row:
        app = self._app
        receipt_block = app.venue.chain.last_receipt.block
        balance = self._slow.get(
            ("gas", owner, receipt_block),
            _SLOW_SECONDS,
            partial(indexer.gas_balance, app.venue.api, owner),
        )
        curve = self._slow.get(("curve", owner), _CURVE_SECONDS, partial(self._curve, owner))
        now, gas, stops, (agent, limits), chart = await asyncio.gather(
            positions.load(app.venue, owner),
            if_available(balance, "the gas balance is unknown"),
            or_warning(self._stops(owner), "Stop orders"),
            self._agent(),
            if_available(curve),
        )
        for warning in now.warnings:
            warn(warning)
        accounts, orders = [_account(now, a) for a in now.accounts], _orders(now, stops or [])
        return {
            "owner": owner,
            "as_of": now.held.head.time,
            "balance": now.net_balance_usd,
            "unrealised": total_or_none(p["pnl_usd"] for a in accounts for p in a["positions"]),
            "health": now.lowest_health,
            "gas": None if gas is None else to_wad(gas),
            "agent": agent,
            "accounts": accounts,
            "withdrawals": [(now.token(i), *each) for i, each in now.held.withdrawals.items()],
            "orders": orders[:_MOST_ORDERS],
            "more_orders": len(orders[_MOST_ORDERS:]),
            "chart": chart,
            "limits": limits,
            "actions": activity.recent(app, _ACTIONS),
        }

    async def _curve(self, owner: str) -> Row | None:
        """A failure is kept like an answer: a long history is read a part at a time."""
        try:
            curve = await pnl_curve.load(self._app, owner)
        except BorosError:
            return None
        size = {"width": pnl_curve.WIDTH, "height": pnl_curve.HEIGHT}
        return {"curve": curve, "days": pnl_curve.DAYS, **size}

    async def _stops(self, owner: str) -> list[Stop]:
        return await self._app.stop_reader.active(owner) if self._app.api_keys.key_id(owner) else []

    async def _agent(self) -> tuple[str, list[Row]]:
        """The agent's state in a word, and the budgets."""
        app = self._app
        if not (identity := app.profile.keystore.identity()):
            return "None", []
        approval, report = await asyncio.gather(
            readiness.approval(app.venue.chain, identity.owner, identity.agent),
            or_warning(app.profile.policy.report(), "The limits"),
        )
        if report and report.reduce_only:
            warn(report.reduce_only.message)
        budgets: list[Row] = [
            {"label": row.label, "used": row.used, "limit": row.value}
            for row in (report.items if report else [])
            if row.used is not None and row.unit == "usd"
        ]
        for budget in budgets:
            budget["share"] = min(1, budget["used"] / (budget["limit"] or WAD))
        if not approval.is_approved:
            return "Expired" if approval.is_expired else "Revoked", budgets
        days = round(approval.seconds_remaining / DAY)
        return f"{days} days left" if days > 1 else "Ends soon", budgets
