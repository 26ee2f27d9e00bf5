"""explain_pnl and export_history."""

from boros_mcp.portfolio.history.cache import NEVER
from boros_mcp.portfolio.history.export import export
from boros_mcp.portfolio.history.pnl import explain
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.tools.account import OfAccount
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import Date, MarketId
from boros_mcp.tools.results.pnl import ExportedHistory, PnlExplanation
from boros_mcp.wiring import App


class ExplainPnl(OfAccount):
    since: Date | None = None
    market_id: MarketId | None = None


@tool("analysis", core=True, example={})
async def explain_pnl(app: App, args: ExplainPnl) -> PnlExplanation:
    """Why the account is up or down, by token and by market, closed positions included.

    totalPnl = carry (funding less the fixed rate) + unrealisedPnl (the mark's move) +
    realisedTrades + entranceFees. With transfers, gasTopUps and remainder it comes to
    netBalance + pendingWithdrawal. marketId narrows byMarket only. Never add different tokens.
    """
    owner = app.owner(args.user_address)
    found = await explain(app.venue, app.settings, owner, args.account_id, args.since or 0)
    return PnlExplanation.read(found, owner, args.since or None, args.market_id)


class ExportHistory(OfAccount):
    since: Date | None = None
    before: Date | None = None


@tool("analysis", saves_file=True, example={"since": "2026-01-01"})
async def export_history(app: App, args: ExportHistory) -> ExportedHistory:
    """Writes every trade, settlement, transfer and fee to a new CSV file, and returns its path.

    Dates are UTC. The year 2026 is since 2026-01-01, before 2027-01-01.
    """
    since, before = args.since or 0, NEVER if args.before is None else args.before
    if before <= since:
        raise InvalidParams(
            "before",
            "it is not after since.",
            hint="The period stops just short of `before`: for one day, give the next day.",
        )
    owner = app.owner(args.user_address)
    written = await export(app.venue, app.settings, owner, args.account_id, since, before)
    return ExportedHistory.read(written)
