"""explain_pnl, get_statement and export_history."""

from typing import Annotated

from pydantic import Field

from boros_mcp.portfolio.history.cache import NEVER
from boros_mcp.portfolio.history.export import export
from boros_mcp.portfolio.history.periods import period
from boros_mcp.portfolio.history.pnl import explain
from boros_mcp.portfolio.history.statement import draw_up
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.units import date_text
from boros_mcp.tools.account import OfAccount
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import Date, MarketId, Params
from boros_mcp.tools.results.pnl import ExportedHistory, PnlExplanation, Statement
from boros_mcp.wiring import App

_PERIODS = "Give a month such as 2027-01, a range such as 2027-01..2027-03, or since and before."


class Period(Params):
    since: Date | None = None
    before: Date | None = None

    @property
    def ends(self) -> tuple[int, int]:
        since, before = max(0, self.since or 0), NEVER if self.before is None else self.before
        if before <= since:
            raise InvalidParams(
                "before",
                "it is not after since.",
                hint="The period stops just short of `before`: for one day, give the next day.",
            )
        return since, before


class OfPeriod(Period, OfAccount):
    pass


class ExplainPnl(OfPeriod):
    market_id: MarketId | None = None


@tool("analysis", core=True, example={})
async def explain_pnl(app: App, args: ExplainPnl) -> PnlExplanation:
    """Why the account is up or down, by token and by market, closed positions included.

    totalPnl = carry (funding less the fixed rate) + unrealisedPnl (the mark's move) +
    realisedTrades + entranceFees + vaultPnl. With openingBalance, transfers, gasTopUps and
    remainder it comes to closingBalance. marketId narrows byMarket only. Never add tokens.
    """
    owner, ends = app.owner(args.user_address), args.ends
    found = await explain(app.venue, app.settings, owner, args.account_id, *ends)
    return PnlExplanation.read(found, owner, *ends, args.market_id)


class GetStatement(OfPeriod):
    month: Annotated[str, Field(max_length=60, coerce_numbers_to_str=True)] | None = Field(
        None, description="Such as 2027-01, 'last month', 2027 or 2027-01..2027-03"
    )


@tool("analysis", saves_file=True, example={"month": "this month"})
async def get_statement(app: App, args: GetStatement) -> Statement:
    """A month's opening value, transfers, PnL, fees and closing value, by token and in dollars.

    Also writes it as a CSV file for an accountant. Give month, or since and before, in UTC.
    """
    owner, head = app.owner(args.user_address), await app.venue.chain.head()
    now, has_dates = max(head.time, head.local_time), (args.since, args.before) != (None, None)
    if args.month and has_dates:
        raise InvalidParams("month", "it cannot go with since or before.", hint=_PERIODS)
    try:
        since, before = args.ends if has_dates else period(args.month or "this month", now)
    except ValueError as error:
        raise InvalidParams("month", f"{error}.", hint=_PERIODS) from None
    if since > now:
        field = "since" if has_dates else "month"
        raise InvalidParams(field, f"it has not begun: today is {date_text(now)}.", hint=_PERIODS)
    found = await draw_up(app.venue, app.settings, owner, args.account_id, since, before)
    return Statement.read(found, owner)


class ExportHistory(OfPeriod):
    pass


@tool("analysis", saves_file=True, example={"since": "2026-01-01"})
async def export_history(app: App, args: ExportHistory) -> ExportedHistory:
    """Writes every trade, settlement, transfer and fee to a new CSV file, and returns its path.

    Dates are UTC. The year 2026 is since 2026-01-01, before 2027-01-01.
    """
    owner = app.owner(args.user_address)
    written = await export(app.venue, app.settings, owner, args.account_id, *args.ends)
    return ExportedHistory.read(written)
