"""The guard's limits as a form: what is proposed, what the owner typed, and what that can cost."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.guard import GuardLimit
from boros_mcp.protocol.guard_risk import Corridor, propose
from boros_mcp.protocol.state import MarketState, OpenOrder
from boros_mcp.protocol.ticks import tick_to_rate
from boros_mcp.protocol.units import (
    WAD,
    Cash,
    Rate,
    Size,
    Usd,
    about,
    amount_text,
    ceil_div,
    date_text,
    rate_text,
    rounded_text,
    usd_text,
)
from boros_mcp.risk.stolen_key import LossTerms
from boros_mcp.venue.api.directory import Labels
from boros_mcp.venue.holdings import Holdings
from boros_mcp.venue.venue import Venue
from boros_mcp.wallet.actions import limits_form
from boros_mcp.wallet.screen import Field, Fieldset, Row
from boros_mcp.wallet.task import Form

_DAY_AT_RISK = Usd(250 * WAD)  # In each market that is proposed.
_MOST_OFFERED = 12
_RATES = {
    "closeLow": "Lowest rate to close",
    "low": "Lowest rate",
    "high": "Highest rate",
    "closeHigh": "Highest rate to close",
}
_SIZES = {"dailySize": "Size of all orders in a day", "cap": "Largest position"}


@dataclass(frozen=True)
class Line:
    market: MarketState
    proposed: GuardLimit
    in_force: GuardLimit | None
    is_ticked: bool
    is_sized_by_assistant: bool

    def name(self, field: str) -> str:
        return f"{field}{self.market.market_id}"

    @property
    def texts(self) -> dict[str, str]:
        rates = Corridor.of(self.proposed, self.market.tick_step)
        sizes = (self.proposed.daily_size, self.proposed.cap)
        texts = [*(rounded_text(rate * 100, 2) for rate in rates), *map(amount_text, sizes)]
        return dict(zip(_RATES | _SIZES, texts, strict=True))


@dataclass(frozen=True)
class GuardForm:
    """Made once for a Safe, so that the rates on the page do not move under the owner's hands."""

    lines: Sequence[Line]
    labels: Labels
    terms: LossTerms

    @classmethod
    async def propose(
        cls, venue: Venue, in_force: Mapping[int, GuardLimit], asked: Sequence[int], cap: Usd | None
    ) -> Self:
        """The markets that are `asked` for, or whose rate is drifting out, get new corridors.

        `cap` is for those that are asked for, or else for all that are ticked.
        """
        listings, assets = await asyncio.gather(
            venue.directory.markets(), venue.directory.collaterals()
        )
        labels = Labels({}, assets)
        priced = [m for m in listings if labels.usd(m.token_id, WAD)]
        priced.sort(key=lambda m: -(m.figures.volume24h or 0) * assets[m.token_id].price)
        busiest = {m.token_id: m.market_id for m in reversed(priced) if not m.isolated_only}
        ticked = [*in_force, *asked] or sorted(busiest.values())
        ids = list(dict.fromkeys([*ticked, *(m.market_id for m in priced[:_MOST_OFFERED])]))
        terms, named = await asyncio.gather(LossTerms.read(venue, ids), venue.directory.by_ids(ids))
        lines = []
        for market_id in ids:
            market, old = terms.markets[market_id], in_force.get(market_id)
            price = labels.usd(market.token_id, WAD)
            if not market.time_to_maturity:
                if market_id in asked:
                    problem = f"market {market_id} has matured."
                    raise InvalidParams("marketIds", problem, hint="See get_markets for live ones.")
                continue
            if not price:
                raise BorosError(
                    "API_UNAVAILABLE",
                    f"Boros gives no price for the collateral of market {market_id}, so what a "
                    "stolen key can lose there cannot be stated.",
                    hint="Try again later.",
                )
            limit = propose(market, Cash(_DAY_AT_RISK * WAD // price))
            if old:
                is_drifting = Corridor.of(old, market.tick_step).is_drifting(market.mark)
                moved = replace(limit, cross=old.cross, daily_size=old.daily_size, cap=old.cap)
                limit = moved if is_drifting or market_id in asked else old
            is_sized = bool(cap) and market_id in (asked or ticked)
            if cap and is_sized:
                size = _rounded_up(ceil_div(cap * WAD, price))
                limit = replace(
                    limit, cap=size, daily_size=max(size, old.daily_size if old else size)
                )
            lines.append(Line(market, limit, old, market_id in ticked, is_sized))
        return cls(lines, Labels(named, assets), terms)

    @property
    def fieldsets(self) -> list[Fieldset]:
        shown = [self._fieldset(line) for line in self.lines if line.is_ticked]
        if others := [self._fieldset(line) for line in self.lines if not line.is_ticked]:
            shown.append(Fieldset("Add another market", [], folded=True, inner=others))
        return shown

    @property
    def proposals(self) -> list[Row]:
        """How the form, before any edit, differs from the limits in force."""
        return [row for line in self.lines if line.is_ticked for row in self._changes(line)]

    def read(self, form: Form) -> list[GuardLimit]:
        """A field that the form lacks keeps what was proposed."""
        chosen = [
            self._limit(line, form)
            for line in self.lines
            if form.get(line.name("market"), "on" if line.is_ticked else "off") == "on"
        ]
        if not chosen:
            raise limits_form.invalid("Markets", "at least one that is ticked")
        return sorted(chosen, key=lambda limit: limit.market_id)

    def token_ids(self, limits: Iterable[GuardLimit]) -> set[int]:
        return {self._market(limit.market_id).token_id for limit in limits}

    def rows(self, limits: Iterable[GuardLimit]) -> list[Row]:
        return [
            Row(self.labels.market(each.market_id), self._range(each), note=self._sizes(each))
            for each in limits
        ]

    def cautions(self, limits: Sequence[GuardLimit], held: Holdings) -> list[str]:
        listed, said = {limit.market_id: limit for limit in limits}, []
        for market_id, limit in listed.items():
            market = self._market(market_id)
            rates = Corridor.of(limit, market.tick_step)
            if not rates.low <= market.mark <= rates.high:
                name = self.labels.market(market_id)
                said.append(f"Today's rate in {name} is outside its corridor.")
        for account, position in held.entered():
            own = listed.get(position.market_id)
            is_live = held.markets[position.market_id].time_to_maturity
            if position.size and is_live and not (own and own.cross == account.acc.is_cross):
                name = held.names[position.market_id].symbol
                said.append(f"The key cannot close the position in {name}, which is left out.")
            elif own and any(
                _is_outside(order, own, self._market(own.market_id)) for order in position.orders
            ):
                name = held.names[position.market_id].symbol
                said.append(f"An order in {name} rests outside its corridor, and can cost more.")
        return said

    def _changes(self, line: Line) -> Iterator[Row]:
        old, new, name = line.in_force, line.proposed, self.labels.market(line.market.market_id)
        if not old or self._range(old) != self._range(new):
            before = self._range(old) if old else "Not allowed"
            yield Row(name, before, self._range(new), self._sizes(new))
        token = self.labels.token(line.market.token_id)
        sizes = ((old.daily_size, new.daily_size), (old.cap, new.cap)) if old else ()
        for label, (was, now) in zip(_SIZES.values(), sizes, strict=False):
            if was != now:
                yield Row(label, about(was, token), about(now, token), f"In {name}.")

    def _market(self, market_id: int) -> MarketState:
        return next(line.market for line in self.lines if line.market.market_id == market_id)

    def _range(self, limit: GuardLimit) -> str:
        rates = Corridor.of(limit, self._market(limit.market_id).tick_step)
        return f"{rate_text(rates.low)} to {rate_text(rates.high)}"

    def _sizes(self, limit: GuardLimit) -> str:
        market = self._market(limit.market_id)
        rates, token = Corridor.of(limit, market.tick_step), self.labels.token(market.token_id)
        return (
            f"Closes from {rate_text(rates.close_low)} to {rate_text(rates.close_high)}. Orders of "
            f"{about(limit.daily_size, token)} a day, and a position of {about(limit.cap, token)}."
        )

    def _fieldset(self, line: Line) -> Fieldset:
        market, texts = line.market, line.texts
        token = self.labels.token(market.token_id)
        price = usd_text(round(self.labels.usd(market.token_id, WAD) or 0, -16))
        notes = [
            f"Today's rate is {rate_text(market.mark)}. It ends on {date_text(market.maturity)}.",
            f"Sizes and deposits are in {token}, at {price} each.",
        ]
        if not line.proposed.cross:
            notes.append("It has a margin of its own, so deposit into this market itself.")
        if line.is_sized_by_assistant:
            notes.append(
                "Your assistant proposed these sizes. Accept them only if you wanted them."
            )
        if line.in_force and self._range(line.in_force) != self._range(line.proposed):
            notes.append(f"This moves its corridor, which was {self._range(line.in_force)}.")
            notes.append("Follow only a real move: a thief can push the rate of a thin market.")
        elif line.is_ticked and not line.in_force and any(each.in_force for each in self.lines):
            notes.append("This adds it.")
        tick = "on" if line.is_ticked else ""
        fields = [
            Field(line.name("market"), "Trade this market", tick, "checkbox", note=" ".join(notes))
        ]
        for name in ("low", "high", "closeLow", "closeHigh", *_SIZES):
            label, unit = (_RATES[name], "%") if name in _RATES else (_SIZES[name], token)
            fields.append(Field(line.name(name), label, texts[name], unit=unit))
        return Fieldset(self.labels.market(market.market_id), fields, folded=not line.is_ticked)

    def _limit(self, line: Line, form: Form) -> GuardLimit:
        shown, old, market = line.texts, line.proposed, self.labels.market(line.market.market_id)
        typed = {name: form.get(line.name(name), text).strip() for name, text in shown.items()}

        def number(name: str) -> int:
            text, label = typed[name], f"{(_RATES | _SIZES)[name]} in {market}"
            sign = -1 if name in _RATES and text.startswith("-") else 1
            return sign * limits_form.number({name: text[sign < 0 :]}, name, label)

        rates = Corridor(*(Rate(number(name) // 100) for name in _RATES))
        # A rate is shown rounded, and must not move by a tick each time that it is left alone.
        proposed = (old.close_low, old.low, old.high, old.close_high)
        close_low, low, high, close_high = ticks = [
            same if typed[name] == shown[name] else new
            for name, same, new in zip(
                _RATES, proposed, rates.ticks(line.market.tick_step), strict=True
            )
        ]
        if ticks != sorted(ticks):
            order = "its lowest rate below its highest, and the rates to close outside those"
            raise limits_form.invalid(market, order)
        daily_size, cap = (
            same if typed[name] == shown[name] else Size(number(name))
            for name, same in zip(_SIZES, (old.daily_size, old.cap), strict=True)
        )
        return GuardLimit(
            old.market_id, old.cross, close_low, low, high, close_high, daily_size, cap
        )


def _rounded_up(size: int) -> Size:
    """To three figures."""
    unit = 10 ** max(0, len(str(size)) - 3)
    return Size(ceil_div(size, unit) * unit)


def _is_outside(order: OpenOrder, limit: GuardLimit, market: MarketState) -> bool:
    worst = tick_to_rate(limit.worst_tick(order.side, closes=False), market.tick_step)
    return order.side.sign * (order.rate - worst) > 0
