"""What the owner's overview page shows."""

import asyncio
from functools import partial
from typing import Any, NamedTuple

from boros_mcp.agent import readiness
from boros_mcp.agent.profile import Profile
from boros_mcp.execution.engine import Engine
from boros_mcp.execution.last_known import LastKnown
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.notices import Asked, collecting, warn
from boros_mcp.portfolio import positions
from boros_mcp.portfolio.positions import Portfolio, total_or_none
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import DAY, Rate, Size, to_wad
from boros_mcp.risk.report import LimitUse
from boros_mcp.venue.api import indexer
from boros_mcp.venue.api.stops import Stop
from boros_mcp.venue.best_effort import if_available, or_warning
from boros_mcp.venue.cache import Cache
from boros_mcp.wallet.actions.emergency_exit import ExitStep
from boros_mcp.wallet.dashboard import pnl_curve
from boros_mcp.wallet.pages.rendering import render
from boros_mcp.wallet.pages.site import Board

# An open tab must leave the API's budget to trading.
_SLOW_SECONDS = 60
_CURVE_SECONDS = 600
_ACTIONS = 15
_MOST_ORDERS = 100


class _Order(NamedTuple):
    kind: str
    market_id: int
    side: Side
    size: Size | None  # None for the whole position.
    rate: Rate


def _orders(now: Portfolio, stops: list[Stop]) -> list[_Order]:
    return [
        _Order(
            stop.order_type.word.replace("_", "-"),
            stop.market_id,
            stop.side,
            None if stop.is_close_position else Size(stop.placed_size),
            Rate(to_wad(stop.stop_apr)),
        )
        for stop in stops
    ] + [
        _Order("limit", position.market.market_id, order.side, order.size, order.rate)
        for position in now.entered
        if not position.is_matured
        for order in position.state.orders
    ]


class Dashboard:
    def __init__(self, profile: Profile, stops: StopReader, engine: Engine[Any, Any, Any]) -> None:
        self._profile, self._stops, self._engine = profile, stops, engine
        self._slow = Cache[Any]()

    def board(self) -> Board:
        way_out = partial(ExitStep().task, self._profile, self._stops)
        return Board(self.html, None if self._profile.settings.read_only else way_out)

    async def html(self) -> str:
        profile, venue, owner = self._profile, self._profile.venue, self._profile.owner()
        with collecting(Asked("open_dashboard", {})) as notices:
            balance = self._slow.get(
                ("gas", owner, venue.chain.last_receipt.block),
                _SLOW_SECONDS,
                partial(indexer.gas_balance, venue.api, owner),
            )
            load_chart = partial(pnl_curve.load, profile, owner)
            now, gas, stops, (agent, budgets), chart = await asyncio.gather(
                positions.load(venue, owner),
                if_available(balance, "the gas balance is unknown"),
                or_warning(self._active_stops(owner), "Stop orders"),
                self._agent(),
                if_available(self._slow.get(("curve", owner), _CURVE_SECONDS, load_chart)),
            )
            actions = self._engine.recent(_ACTIONS)
        orders = _orders(now, stops or [])
        gains = (now.usd(p.market.token_id, p.unrealised_pnl) for p in now.entered if p.is_open)
        return render(
            "parts/board.html",
            venue.network,
            owner=owner,
            now=now,
            unrealised=total_or_none(gains),
            gas=gas,
            agent=agent,
            orders=orders[:_MOST_ORDERS],
            more_orders=len(orders[_MOST_ORDERS:]),
            chart=chart,
            budgets=budgets,
            actions=actions,
            warnings=[*notices.warnings, *now.warnings],
        )

    async def _active_stops(self, owner: str) -> list[Stop]:
        return await self._stops.active(owner) if self._stops.keys.key_id(owner) else []

    async def _agent(self) -> tuple[str, list[LimitUse]]:
        """The agent's state in a word, and the budgets."""
        if not (identity := self._profile.keystore.identity()):
            return "None", []
        approval, report = await asyncio.gather(
            readiness.approval(self._profile.venue.chain, identity.owner, identity.agent),
            or_warning(
                self._profile.policy.report(LastKnown(self._profile.journal).picture), "The limits"
            ),
        )
        if report and report.reduce_only:
            warn(report.reduce_only.message)
        rows = report.items if report else ()
        budgets = [row for row in rows if row.used is not None and row.unit == "usd"]
        if not approval.is_approved:
            return "Expired" if approval.is_expired else "Revoked", budgets
        days = round(approval.seconds_remaining / DAY)
        return f"{days} days left" if days > 1 else "Ends soon", budgets
