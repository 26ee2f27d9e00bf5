"""What a position would have made, from Boros's archive."""

from pathlib import Path

from pydantic import Field

from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.strategies.backtest.question import Question
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.paging import ResumeToken
from boros_mcp.tools.framework.params import MarketId, Params, Rate, SideParam, SizeParam, Time
from boros_mcp.tools.results.backtest import BacktestReport, backtest_report
from boros_mcp.wiring import App


class Backtest(Params):
    side: SideParam
    size: SizeParam
    markets: str = Field("", description="Words, 'Hyperliquid BTC': every market that fits")
    market_ids: list[MarketId] = Field(default_factory=list, max_length=100)
    days_before_maturity: float | None = Field(
        None, ge=0.01, le=3650, description="When to enter. Default: at listing"
    )
    start_timestamp: Time = Field(0, description="Enter no earlier")
    fixed_apr: Rate | None = Field(None, description="Enter at this rate, not the book's")
    margin: SizeParam | None = Field(None, description="Per market, in size's unit")
    folder: str | None = Field(None, description="Local archive files, to work offline")
    terms_like: MarketId | None = Field(None, description="Market to stand in for unknown fees")
    chart: bool = False
    resume_token: ResumeToken = None

    def question(self) -> Question:
        if self.margin and self.margin.unit not in ("yu", self.size.unit):
            raise InvalidParams(
                "margin", "its unit differs from size's.", hint="Give both in dollars, or neither."
            )
        days = self.days_before_maturity
        return Question(
            self.side,
            self.size.amount / WAD,
            self.size.unit,
            words=self.markets,
            market_ids=tuple(self.market_ids),
            seconds_before_maturity=round(days * DAY) if days else None,
            not_before=self.start_timestamp,
            fixed_apr=None if self.fixed_apr is None else self.fixed_apr / WAD,
            margin=self.margin.amount / WAD if self.margin else None,
            folder=self.folder and str(Path(self.folder).expanduser().absolute()),
            terms_like=self.terms_like,
        )


@tool(
    "analysis",
    saves_file=True,
    example={
        "markets": "Hyperliquid BTC",
        "side": "short",
        "size": "$100k",
        "daysBeforeMaturity": 30,
    },
)
async def backtest(app: App, args: Backtest) -> BacktestReport:
    """What a position held to maturity would have made in past markets, and whether it would have
    been liquidated: PnL, drawdown, lowest health and gaps in the data. Daily rows go to a file.

    If finished is false, repeat the same call.
    """
    if args.folder:
        app.require_local_files("folder")
    question = args.question()
    found = await app.backtests.answer(question)
    return await backtest_report(question, found, args.resume_token, chart=args.chart)
