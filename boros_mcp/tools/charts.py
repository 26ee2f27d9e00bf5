"""Pictures of results, drawn only on request. matplotlib is in the `analysis` extra."""

import asyncio
import io
import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate, cycle
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from boros_mcp.notices import attach_image, warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

Point = tuple[float, float]
Unit = Literal["number", "percent", "time"]  # A percent is given as a fraction, a time in seconds.

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#5f6b76"
COLOURS = (BLUE, ORANGE, GREEN, RED, "#cc79a7", "#56b4e9", "#222222", "#8c6d31")

_LOOKS: dict[str, dict[str, Any]] = {
    "line": {},
    "steps": {"drawstyle": "steps-post", "linewidth": 1.2},
    "area": {"drawstyle": "steps-post"},
    "dashed": {"linestyle": "--", "linewidth": 1.3},
    "dots": {"marker": "o"},
    "rings": {"marker": "o", "markerfacecolor": "white", "linestyle": ""},
}
_STYLE: Any = {
    "font.size": 10,
    "text.parse_math": False,  # Names come from outside, and a $ in them is a dollar.
    "lines.linewidth": 1.9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ec",
    "legend.frameon": False,
}
_drawing = threading.Lock()  # matplotlib's settings and fonts are shared by all threads.


class Series(NamedTuple):
    label: str  # Empty keeps it out of the legend.
    points: Sequence[Point]
    look: Literal["line", "steps", "area", "dashed", "dots", "rings"] = "line"
    colour: str | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    series: Sequence[Series]
    x_label: str = ""
    y_label: str = ""
    x_unit: Unit = "time"
    y_unit: Unit = "number"
    note: str = ""
    x_marks: Mapping[str, float] = field(default_factory=dict)
    y_marks: Mapping[str, float] = field(default_factory=dict)
    y_range: tuple[float | None, float | None] = (None, None)


async def attach(name: str, chart: Chart) -> None:
    """Adds a PNG to the reply. Where there can be none, the figures still go out."""
    if not any(series.points for series in chart.series):
        warn("There is no chart, because there is nothing to draw.")
        return
    try:
        attach_image(name, await asyncio.to_thread(png, chart))
    except ImportError:
        warn("There is no chart, because it needs an extra: pip install 'boros-mcp[analysis]'.")
    except Exception:
        logging.getLogger(__name__).exception("A chart could not be drawn")
        warn("There is no chart, because drawing it failed. The log has the cause.")


def rate_history(market: str, implied: Sequence[Point], underlying: Sequence[Point]) -> Chart:
    series = [
        Series("Underlying (floating)", underlying, "steps", ORANGE),
        Series("Implied (fixed)", implied, "line", BLUE),
    ]
    note = "A long gains while the underlying stays above the rate that it fixed"
    title = f"{market}: implied and underlying rate"
    return Chart(title, series, "UTC", "APR", y_unit="percent", note=note)


def book_depth(
    market: str, bids: Sequence[Point], asks: Sequence[Point], mark: float, collateral: str
) -> Chart:
    """Levels are pairs of rate and size, best first."""

    def summed(levels: Sequence[Point]) -> list[Point]:
        totals = accumulate(size for _, size in levels)
        steps = [(rate, total) for (rate, _), total in zip(levels, totals, strict=True)]
        return [(steps[0][0], 0), *steps] if steps else []

    series = [
        Series("Bids (a short fills here)", summed(bids), "area", GREEN),
        Series("Asks (a long fills here)", summed(asks), "area", RED),
    ]
    return Chart(
        f"{market}: book depth",
        series,
        "Fixed APR",
        f"Cumulative size, YU ({collateral})",
        x_unit="percent",
        x_marks={f"mark {mark:.2%}": mark},
        y_range=(0, None),
    )


def png(chart: Chart) -> bytes:
    with _drawing:
        from matplotlib import style
        from matplotlib.figure import Figure

        # A matplotlibrc of the user's may ask for fonts or programs that are not here.
        with style.context(_STYLE, after_reset=True):
            figure = Figure(figsize=(8, 4.5), dpi=110, layout="constrained")
            axes = figure.subplots()
            _draw(axes, chart)
            if len(labels := axes.get_legend_handles_labels()[1]) > 1:
                columns = 4 if max(map(len, labels)) < 20 else 3 if len(labels) > 2 else 2
                figure.legend(loc="outside lower center", ncols=columns, fontsize=9)
            image = io.BytesIO()
            figure.savefig(image, format="png")
            return image.getvalue()


def _draw(axes: Axes, chart: Chart) -> None:
    for series, spare_colour in zip(chart.series, cycle(COLOURS)):
        if not series.points:
            continue
        xs, ys = zip(*series.points, strict=True)
        across: Any = [datetime.fromtimestamp(x, UTC) for x in xs] if chart.x_unit == "time" else xs
        colour = series.colour or spare_colour
        look: dict[str, Any] = {"marker": "o"} if len(xs) == 1 else {}
        axes.plot(across, ys, color=colour, label=series.label, **look | _LOOKS[series.look])
        if series.look == "area":
            axes.fill_between(across, ys, step="post", color=colour, alpha=0.15, linewidth=0)
    rule: dict[str, Any] = {"color": GREY, "linestyle": ":", "linewidth": 1.2}
    words: dict[str, Any] = {"color": GREY, "fontsize": 9, "textcoords": "offset points"}
    for label, x in chart.x_marks.items():
        axes.axvline(x, **rule)
        axes.annotate(label, (x, 1), (4, -11), axes.get_xaxis_transform(), **words)
    for label, y in chart.y_marks.items():
        axes.axhline(y, **rule)
        axes.annotate(label, (0, y), (4, 4), axes.get_yaxis_transform(), **words)
    axes.set_title(chart.title, loc="left", fontweight="bold", pad=24 if chart.note else 10)
    axes.annotate(chart.note, (0, 1), (0, 9), "axes fraction", **words)
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label, ylim=chart.y_range)
    _label_ticks(axes.xaxis, chart.x_unit)
    _label_ticks(axes.yaxis, chart.y_unit)


def _label_ticks(axis: Axis, unit: Unit) -> None:
    from matplotlib.dates import ConciseDateFormatter

    if unit == "time":
        dates: Any = ConciseDateFormatter
        axis.set_major_formatter(dates(axis.get_major_locator(), tz=UTC))
        return
    scale, suffix = (100, "%") if unit == "percent" else (1, "")
    axis.set_major_formatter(lambda value, _: f"{round(value * scale, 9) or 0:,.12g}{suffix}")
