"""Draws curves and histograms. Encode each plot before the next is made, since they share their figures.

No user's text is drawn: the legend, which names folders, is in the page's HTML.
"""

import io
from collections.abc import Sequence
from functools import cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from .._analysis.measures import Curve, Estimate, Histogram
from .._rows import Array

COLOURS = ("#1f66c1", "#e07b00")  # of the results, and of those they are compared with
STYLE: Any = {
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "pixeltrack",  # the same input gives the same page
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#777777",
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
}
_SIZE = (3.9, 2.9)  # inches


def encode(figure: Figure, kind: str) -> bytes:
    """`kind` is "svg", or "webp" for a plot with too many strokes for that."""
    data = io.BytesIO()
    if kind == "svg":
        figure.savefig(data, format=kind, metadata={"Date": None, "Creator": None})
    else:
        figure.savefig(data, format=kind, dpi=140, pil_kwargs={"quality": 85, "method": 1})
    return data.getvalue()


def style() -> Any:
    """A context in which Matplotlib draws in our style, whatever the user's matplotlibrc says."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if not key.startswith("backend")}
    return matplotlib.rc_context(defaults | STYLE)


@cache
def _canvas(with_change: bool) -> tuple[Figure, Axes, Axes | None]:
    figure = Figure(_SIZE)
    bottom = 0.39 if with_change else 0.16
    main = figure.add_axes((0.17, bottom, 0.78, 0.96 - bottom))
    lower = figure.add_axes((0.17, 0.16, 0.78, 0.19), ylabel="change", sharex=main) if with_change else None
    main.tick_params(labelbottom=not with_change)
    main.grid()
    # Labels and titles at fixed places spare Matplotlib from measuring every tick's text, twice.
    for axes in figure.axes:
        axes.set_title("", y=1)
        axes.xaxis.set_label_coords(0.5, 0.065, figure.transFigure)
        axes.yaxis.set_label_coords(-0.165, 0.5)
    return figure, main, lower


def _panels(x_label: str, y_label: str, with_change: bool) -> tuple[Figure, Axes, Axes | None]:
    """Making axes takes longer than drawing them, so each plot wipes the one before it."""
    figure, main, lower = _canvas(with_change)
    for axes in figure.axes:
        for artist in (*axes.lines, *axes.collections):
            artist.remove()
    main.set(xscale="linear", yscale="linear", ylabel=y_label)
    (lower or main).set_xlabel(x_label)
    main.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    main.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    return figure, main, lower


def _draw_change(axes: Axes, edges: Array, change: Array, error: Array) -> None:
    """The band is the change's error, around 0."""
    axes.fill_between(
        np.repeat(edges, 2)[1:-1], np.repeat(-error, 2), np.repeat(error, 2), color="#c9ced6", linewidth=0
    )
    axes.axhline(0, color=COLOURS[1], linewidth=0.6)
    axes.plot(*_bars(edges[:-1], edges[1:], change, change), color=COLOURS[0], linewidth=1.3)
    # A bin with few entries has a change and an error that would dwarf the rest.
    known = np.isfinite(change) & (error > 0)
    usual = 4 * np.median(error[known]) if known.any() else 0
    size = np.abs(np.nan_to_num(change))
    reach = 1.15 * max(np.max(size[(size > 2 * error) | (size < usual)], initial=0), usual / 3) or 1
    axes.set_ylim(-reach, reach)
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 4, 5, 10], symmetric=True))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:.3g}".replace("-", "−"))


def _bars(x0: Array, x1: Array, y0: Array, y1: Array) -> tuple[Array, Array]:
    """Joins separate strokes into one line with gaps, which Matplotlib draws much faster than many lines."""
    gap = np.full(len(x0), np.nan)
    return np.column_stack((x0, x1, gap)).ravel(), np.column_stack((y0, y1, gap)).ravel()


def plot_curves(curves: Sequence[Curve | None], errors: Array | None = None) -> Figure:
    """There is a curve for each set of results, or None if that lacks it. `errors` are those of their difference."""
    first = next(curve for curve in curves if curve)
    figure, axes, lower = _panels(
        first.axis.label, first.label + (f" ({first.unit})" if first.unit else ""), errors is not None
    )
    edges = np.array(first.axis.edges)
    centres = np.sqrt(edges[:-1] * edges[1:]) if first.axis.logarithmic else (edges[:-1] + edges[1:]) / 2
    nothing = [Estimate(0)] * len(centres)
    points = [curve.points if curve else nothing for curve in curves]
    tables = [np.array([(point.value, point.low, point.high) for point in each], float).T for each in points]
    for (value, low, high), colour, marker in reversed(list(zip(tables, COLOURS, "os", strict=False))):
        axes.plot(*_bars(edges[:-1], edges[1:], value, value), color=colour, linewidth=0.8)
        axes.plot(*_bars(centres, centres, low, high), color=colour, linewidth=0.8)
        axes.plot(centres, value, marker, color=colour, markersize=3.2)
    if lower and errors is not None:
        _draw_change(lower, edges, tables[0][0] - tables[1][0], errors)
    axes.set_xlim(edges[0], edges[-1])
    if first.axis.logarithmic:
        axes.set_xscale("log")
        plain_logarithm(axes.xaxis, subs=(1, 2, 5) if edges[-1] <= 500 * edges[0] else (1,))
    # A bin with few entries has an error that would dwarf the rest.
    value, low, high = np.nan_to_num(np.concatenate(tables, axis=1))
    top = np.minimum(high, value + 0.3 * np.abs(value)).max(initial=0)
    bottom = np.maximum(low, value - 0.3 * np.abs(value)).min(initial=0)
    top = 100 if first.unit == "%" and 70 < top < 100 else top
    span = top - bottom or 1
    axes.set_ylim(bottom - 0.02 * span, bottom + 1.04 * span)
    return figure


def plain_logarithm(axis: Any, subs: tuple[int, ...] = (1,)) -> None:
    """Labels such as 20 and 0.5, in place of powers of ten."""
    axis.set_major_locator(LogLocator(subs=subs, numticks=12 if len(subs) > 1 else 6))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter("{x:g}")


def plot_histograms(
    histograms: Sequence[Histogram | None], events: Sequence[int], errors: Array | None = None
) -> Figure:
    """Each is divided by its number of events, so that samples of different sizes compare."""
    first = next(histogram for histogram in histograms if histogram)
    figure, axes, lower = _panels(first.label, "entries per event", errors is not None)
    counts = np.array([(histogram.counts if histogram else 0 * first.counts)[1:-1] for histogram in histograms])
    edges = np.linspace(first.low, first.high, counts.shape[1] + 1)
    heights = counts / np.maximum(events, 1)[:, None]
    for histogram, height, colour in reversed(list(zip(histograms, heights, COLOURS, strict=False))):
        if histogram:
            axes.plot(np.repeat(edges, 2), np.pad(np.repeat(height, 2), 1), color=colour, linewidth=1)
    if lower and errors is not None:
        _draw_change(lower, edges, heights[0] - heights[1], errors)
    used = np.flatnonzero(counts.any(axis=0))
    shown = np.clip((used[0] - 2, used[-1] + 3), 0, len(edges) - 1) if len(used) else (0, -1)
    axes.set_xlim(edges[shown[0]], edges[shown[1]])
    filled = heights[heights > 0]
    if len(filled) and filled.max() > 30 * np.median(filled):  # most bins would be too low to see
        axes.set_ylim(0.7 * filled.min(), 1.5 * filled.max())
        axes.set_yscale("log")
        plain_logarithm(axes.yaxis)
    else:
        axes.set_ylim(0, 1.05 * heights.max() or 1)
    return figure
