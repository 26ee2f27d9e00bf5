"""What the owner's overview page shows."""

import asyncio
from functools import partial
from typing import NamedTuple

from boros_mcp.agent.profile import Profile
from boros_mcp.events.recorder import Recorder
from boros_mcp.execution.last_known import LastKnown
from boros_mcp.execution.picture_reader import PictureReader
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.notices import Asked, collecting, warn
from boros_mcp.portfolio import positions
from boros_mcp.portfolio.attention import needs_attention
from boros_mcp.portfolio.picture import Picture
from boros_mcp.portfolio.positions import Portfolio, total_or_none
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import Rate, Size, span_text
from boros_mcp.risk.report import LimitUse
from boros_mcp.venue.best_effort import or_warning
from boros_mcp.wallet.actions.emergency_exit import ExitStep
from boros_mcp.wallet.dashboard import event_list, pnl_curve, rules
from boros_mcp.wallet.pages.rendering import render
from boros_mcp.wallet.pages.site import Board

# An open tab must leave the API's budget to trading.
_SLOW_SECONDS = 60
_MOST_ORDERS = 100


class _Order(NamedTuple):
    kind: str
    market_id: int
    side: Side
    size: Size | None  # None for the whole position.
    rate: Rate | None
    state: str


def _orders(now: Portfolio) -> list[_Order]:
    return [
        _Order(s.kind.word.replace("_", "-"), s.market_id, s.side, s.size, s.trigger, s.state)
        for s in now.picture.stops_to_show
    ] + [
        _Order("limit", position.market.market_id, order.side, order.size, order.rate, "resting")
        for position in now.entered
        if not position.is_matured
        for order in position.state.orders
    ]


def _agent(picture: Picture) -> str:
    if not (expiry := picture.agent_expiry):
        return "None"
    left = expiry - picture.head.time
    return f"{span_text(left)} left" if left > 0 else "Expired"


class Dashboard:
    def __init__(self, profile: Profile, stops: StopReader, recorder: Recorder) -> None:
        self._profile, self._stops = profile, stops
        self._events = event_list.EventLists(recorder)
        self._pictures = PictureReader(profile.venue, stops)
        self._charts = pnl_curve.Charts(profile)

    def board(self) -> Board:
        way_out = partial(ExitStep().task, self._profile, self._stops)
        return Board(self.html, None if self._profile.settings.read_only else way_out)

    async def html(self, page: int) -> str:
        venue, owner = self._profile.venue, self._profile.owner()
        with collecting(Asked("open_dashboard", {})) as notices:
            picture = self._pictures.read(owner, gas_max_age=_SLOW_SECONDS)
            now, budgets = await asyncio.gather(
                positions.load(venue, owner, picture=picture),
                self._budgets(),
            )
            events = await self._events.of(owner, now.picture, page)
        orders, guard = _orders(now), now.picture.guard
        gains = (now.usd(p.market.token_id, p.unrealised_pnl) for p in now.entered if p.is_open)
        return render(
            "parts/board.html",
            venue.network,
            owner=owner,
            now=now,
            labels=await venue.directory.labels(guard.markets) if guard else None,
            unrealised=total_or_none(gains),
            attention=needs_attention(now.picture),
            agent=_agent(now.picture),
            orders=orders[:_MOST_ORDERS],
            more_orders=len(orders[_MOST_ORDERS:]),
            chart=await self._charts.of(owner, now.held),
            budgets=budgets,
            events=events,
            rules=rules.load(self._profile, owner),
            warnings=[*notices.warnings, *now.warnings],
        )

    async def _budgets(self) -> list[LimitUse]:
        if not self._profile.keystore.identity():
            return []
        reading = self._profile.policy.report(LastKnown(self._profile.journal).picture)
        if not (report := await or_warning(reading, "The limits")):
            return []
        if report.reduce_only:
            warn(report.reduce_only.message)
        return [row for row in report.items if row.used is not None and row.unit == "usd"]
