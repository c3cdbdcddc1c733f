"""Draws curves and histograms. No user's text is drawn: the legend, which names folders, is in the page's HTML."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from .measures import Array, Curve, Histogram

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


def _panels(x_label: str, y_label: str, with_ratio: bool) -> tuple[Figure, Axes, Axes | None]:
    figure = Figure(_SIZE)
    bottom = 0.39 if with_ratio else 0.16
    main = figure.add_axes((0.17, bottom, 0.78, 0.96 - bottom), ylabel=y_label)
    ratio = figure.add_axes((0.17, 0.16, 0.78, 0.19), ylabel="ratio", sharex=main) if with_ratio else None
    (ratio or main).set_xlabel(x_label)
    main.tick_params(labelbottom=not with_ratio)
    main.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    main.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    main.grid()
    return figure, main, ratio


def _draw_ratio(axes: Axes, edges: Array, ours: Array, theirs: Array, relative_error: Array) -> None:
    """The band is the statistical error of the other results alone, since both are often of the same events."""
    ratio = np.divide(ours, theirs, out=np.full(len(ours), np.nan), where=theirs > 0)
    error = np.nan_to_num(relative_error)
    axes.stairs(1 + error, edges, baseline=1 - error, fill=True, color=COLOURS[1], alpha=0.25, linewidth=0)
    axes.axhline(1, color=COLOURS[1], linewidth=0.6)
    axes.plot(*_bars(edges[:-1], edges[1:], ratio, ratio), color=COLOURS[0], linewidth=1.3)
    reach = 1.2 * np.max(np.abs(np.nan_to_num(ratio, nan=1) - 1), initial=0.05)
    axes.set_ylim(max(1 - reach, -0.05), 1 + reach)
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 4, 5, 10]))


def _bars(x0: Array, x1: Array, y0: Array, y1: Array) -> tuple[Array, Array]:
    """Joins separate strokes into one line with gaps, which Matplotlib draws much faster than many lines."""
    gap = np.full(len(x0), np.nan)
    return np.column_stack((x0, x1, gap)).ravel(), np.column_stack((y0, y1, gap)).ravel()


def plot_curves(curves: Sequence[Curve]) -> Figure:
    first = curves[0]
    figure, axes, ratio = _panels(
        first.axis.label, first.label + (f" ({first.unit})" if first.unit else ""), len(curves) > 1
    )
    edges = np.array(first.axis.edges)
    centres = np.sqrt(edges[:-1] * edges[1:]) if first.axis.logarithmic else (edges[:-1] + edges[1:]) / 2
    tables = [np.array([(p.value, p.low, p.high) for p in curve.points], float).T for curve in curves]
    for (value, low, high), colour, marker in reversed(list(zip(tables, COLOURS, "os", strict=False))):
        axes.plot(*_bars(edges[:-1], edges[1:], value, value), color=colour, linewidth=0.8)
        axes.plot(*_bars(centres, centres, low, high), color=colour, linewidth=0.8)
        axes.plot(centres, value, marker, color=colour, markersize=3.2)
    if ratio:
        value, low, high = tables[1]
        _draw_ratio(ratio, edges, tables[0][0], value, (high - low) / np.where(value > 0, 2 * value, np.nan))
    axes.set_xlim(edges[0], edges[-1])
    if first.axis.logarithmic:
        axes.set_xscale("log")
        plain_logarithm(axes.xaxis, subs=(1, 2, 5) if edges[-1] <= 500 * edges[0] else (1,))
    # A bin with few entries has an error that would dwarf the rest.
    top = max(np.max(np.nan_to_num(np.minimum(high, 1.3 * value)), initial=0) for value, _, high in tables)
    top = 100 if first.unit == "%" and 70 < top < 100 else top or 1
    axes.set_ylim(-0.02 * top, 1.04 * top)
    return figure


def plain_logarithm(axis: Any, subs: tuple[int, ...] = (1,)) -> None:
    """Labels such as 20 and 0.5, in place of powers of ten."""
    axis.set_major_locator(LogLocator(subs=subs, numticks=12 if len(subs) > 1 else 6))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter("{x:g}")


def plot_histograms(histograms: Sequence[Histogram], events: Sequence[int]) -> Figure:
    """Each is divided by its number of events, so that samples of different sizes compare."""
    first = histograms[0]
    figure, axes, ratio = _panels(first.label, "entries per event", len(histograms) > 1)
    counts = np.array([histogram.counts[1:-1] for histogram in histograms])
    edges = np.linspace(first.low, first.high, counts.shape[1] + 1)
    heights = counts / np.maximum(events, 1)[:, None]
    for height, colour in reversed(list(zip(heights, COLOURS, strict=False))):
        axes.plot(np.repeat(edges, 2), np.pad(np.repeat(height, 2), 1), color=colour, linewidth=1)
    if ratio:
        _draw_ratio(ratio, edges, heights[0], heights[1], 1 / np.sqrt(np.where(counts[1] > 0, counts[1], np.nan)))
    used = np.flatnonzero(counts.any(axis=0))
    shown = np.clip((used[0] - 2, used[-1] + 3), 0, len(edges) - 1) if len(used) else (0, -1)
    axes.set_xlim(edges[shown[0]], edges[shown[1]])
    filled = heights[heights > 0]
    if len(filled) and filled.max() > 30 * np.median(filled):  # most bins would be too low to see
        axes.set_yscale("log")
        plain_logarithm(axes.yaxis)
    else:
        axes.set_ylim(bottom=0)
    return figure
