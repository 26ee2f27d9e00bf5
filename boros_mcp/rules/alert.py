"""Tells the owner, once, when a figure reaches a level."""

from typing import ClassVar, Literal, NamedTuple

from boros_mcp.portfolio.rule import Message, Rule
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import WAD, about, health_text, percent_text
from boros_mcp.rules.kind import Decision, Kind, NoState
from boros_mcp.rules.view import View, Wants

Figure = Literal["mark", "funding", "spread", "health", "room", "vault_loss"]
_NO_CAP = 2**112


class Level(NamedTuple):
    figure: Figure
    is_upper: bool
    value: int


class Alert(Kind[NoState], frozen=True):
    """The first level that is reached ends it."""

    name: ClassVar[str] = "alert"
    levels: tuple[Level, ...]
    market_id: int | None = None  # For health it picks that market's margin accounts.
    other_market_id: int | None = None  # A spread is the first market's mark less this one's.
    lp_cost: int | None = None  # Of one LP token, from which a vault's loss is counted.

    def wants(self, state: NoState) -> Wants:
        own, figures = [self.market_id or 0], {level.figure for level in self.levels}
        return Wants(
            markets=[i for i in (self.market_id, self.other_market_id) if i],
            funding=own if "funding" in figures else (),
            amms=own if "room" in figures else (),
        )

    def summary(self, view: View) -> str:
        if any(level.figure == "room" for level in self.levels) and self.market_id not in view.amms:
            hint = "get_vault_info lists the markets that have one."
            raise BorosError("AMM_NOT_FOUND", f"Market {self.market_id} has no AMM.", hint=hint)
        if any(level.figure == "health" for level in self.levels):
            self._require_health(view)
        conditions = (
            f"{self._subject(level.figure, view)} is {self._bound(level, view)}"
            for level in self.levels
        )
        return f"Tell the owner when {', or '.join(conditions)}."

    def _require_health(self, view: View) -> None:
        """One for the whole account may be set ahead of the first trade, but not for a vault."""
        held = view.picture.held
        in_use = {p.market_id for _, p in held.entered() if p.size or p.orders}
        may_come = held.accounts and not held.amms
        if (self.market_id in in_use) if self.market_id else (in_use or may_come):
            return
        where = f" in {view.symbol(self.market_id)}" if self.market_id else ""
        raise BorosError(
            "NO_POSITION",
            f"There is no position or order{where}, so there is no health to watch.",
            hint="A vault holding has no health: watch it with marketId and vaultLossAbove."
            if held.amms
            else "Open the position first. See get_positions.",
        )

    def unprotected(self) -> str:
        return "Nobody is told, and a level that is reached and left again goes unnoticed."

    def decide(self, state: NoState, rule: Rule, view: View) -> Decision[NoState]:
        for level in self.levels:
            now = self._value(level.figure, view)
            if now is not None and (now >= level.value if level.is_upper else now <= level.value):
                subject, figure = self._subject(level.figure, view), level.figure
                text = (
                    f"{subject[0].upper()}{subject[1:]} is {self._text(figure, now, view)}. "
                    f"The alert was for {self._bound(level, view)}."
                )
                told = Message(
                    text=text, urgency="urgent", note=rule.note, market_id=self.market_id
                )
                return Decision(tell=[told], finished="")
        return Decision()

    def _value(self, figure: Figure, view: View) -> int | None:
        market_id = self.market_id or 0
        match figure:
            case "mark":
                return view.market(market_id).mark
            case "spread":
                return view.market(market_id).mark - view.market(self.other_market_id or 0).mark
            case "funding":
                return view.funding.get(market_id)
            case "room":
                return amm.room if (amm := view.amms.get(market_id)) else None
            case "vault_loss":
                share = view.picture.held.amms.get(market_id)
                if not (share and share.lp and self.lp_cost):
                    return None
                return WAD - share.value * WAD**2 // (share.lp * self.lp_cost)
        held = view.picture.held.positions()
        healths = (account.health for account, p in held if market_id in (0, p.market_id))
        return min((health for health in healths if health is not None), default=None)

    def _subject(self, figure: Figure, view: View) -> str:
        own, other = view.symbol(self.market_id or 0), view.symbol(self.other_market_id or 0)
        return {
            "mark": f"the mark rate of {own}",
            "funding": f"the last settled funding rate of {own}",
            "spread": f"the mark rate of {own} less that of {other}",
            "room": f"the room in the vault of {own}",
            "vault_loss": f"the loss on the holding in the vault of {own}",
            "health": f"the health behind {own}" if self.market_id else "the lowest health",
        }[figure]

    def _bound(self, level: Level, view: View) -> str:
        side = "more" if level.is_upper else "less"
        return f"{self._text(level.figure, level.value, view)} or {side}"

    def _text(self, figure: Figure, value: int, view: View) -> str:
        if figure == "room" and value > _NO_CAP:
            return "unlimited"
        if figure == "room":
            return about(value, view.token(view.market(self.market_id or 0).token_id))
        return health_text(value) if figure == "health" else percent_text(value)
