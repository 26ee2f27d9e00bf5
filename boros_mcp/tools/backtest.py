"""What a position would have made, from Boros's archive."""

import asyncio
import importlib
from pathlib import Path

from pydantic import Field

from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError, ExtraMissing, InvalidParams
from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.strategies.backtest.jobs import Progress
from boros_mcp.strategies.backtest.question import Question
from boros_mcp.tools import charts
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.paging import ResumeToken, page
from boros_mcp.tools.framework.params import MarketId, Params, Rate, SideParam, SizeParam, Time
from boros_mcp.venue.archive import Archive, Folder
from boros_mcp.wiring import App

_MARKETS_SHOWN = 12
_SKIPPED_SHOWN = 50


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


async def _answer(app: App, question: Question, progress: Progress) -> Data:
    try:
        await asyncio.to_thread(importlib.import_module, "polars")
    except ImportError:
        raise ExtraMissing("backtest", "analysis") from None
    from boros_mcp.strategies.backtest.run import run

    settings = app.settings
    cache = settings.network_dir / "archive"
    source = (
        Folder(Path(question.folder))
        if question.folder
        else Archive(app.venue.http, settings.archive_url, cache / "files")
    )
    try:
        return await run(
            question, source, app.venue.directory, cache, settings.home / "exports", progress
        )
    except OSError as error:
        raise BorosError(
            "FILE_ERROR",
            f"The backtest could not read or write a file: {error.strerror}.",
            hint="Check the free space and the permissions of BOROS_HOME, and of folder.",
        ) from None


def _warn_of_doubts(answer: Data) -> None:
    rows = answer["rows"]
    if answer["isStale"]:
        warn("The archive cannot be reached, so this uses what was downloaded before.")
    if any("termsUnknown" in row for row in rows):
        warn(
            "Boros's API did not describe the rows with termsUnknown, so their fees, margin and "
            "liquidation are unknown. For an estimate, give a similar market's id as termsLike."
        )
    if len(rows) > sum(total["markets"] for total in answer["totals"]):
        warn("Markets of unknown collateral are in no total or chart. Give size in dollars.")
    if any("marginToOpen" in row for row in rows):
        warn("The margin is too small to open the rows that have marginToOpen.")
    if answer["skipped"]:
        warn("The markets in data.skipped have no quote or no settlement after the entry time.")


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
async def backtest(app: App, args: Backtest) -> Data:
    """What a position held to maturity would have made in past markets, and whether it would have
    been liquidated: PnL, drawdown, lowest health and gaps in the data. Daily rows go to a file.

    If finished is false, repeat the same call.
    """
    if args.folder:
        app.require_local_files("folder")
    question = args.question()
    answer = await app.backtests.answer(question, lambda progress: _answer(app, question, progress))
    if isinstance(answer, Progress):
        warn("The backtest has not finished. Repeat the same call: the work so far is kept.")
        return {"finished": False, "marketsDone": answer.done, "markets": answer.total}
    _warn_of_doubts(answer)
    if args.chart:
        for label, points in answer["curves"].items():
            title = f"Backtest: {args.side.word}, held to maturity"
            line = charts.Series("", points)
            curve = charts.Chart(title, [line], y_label=label)
            await charts.attach("equity", curve)
    skipped = {"skipped": answer["skipped"][:_SKIPPED_SHOWN]} if answer["skipped"] else {}
    return (
        {"finished": True, "totals": answer["totals"]}
        | page(answer["rows"], _MARKETS_SHOWN, args.resume_token)
        | skipped
        | {"file": answer["file"], "assumptions": answer["assumptions"]}
    )
