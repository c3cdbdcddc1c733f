"""Draws a scan: efficiency against the fake rate, and against time."""

import io
import math
from collections import defaultdict
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from numpy.typing import NDArray

from .._report.plots import style
from .points import Point
from .values import Value, as_text

_MOST_LABELS = 6  # along a line
_LABEL_SIZE = (0.14, 0.05)  # as shares of a panel's width and height


def draw(points: list[Point], title: str, kind: str) -> bytes:
    """Each value of a second setting has a line, along which the first setting varies. `kind` is such as "png"."""
    first, *second = points[0].settings
    lines: dict[str, list[Point]] = defaultdict(list)
    for point in points:
        lines[", ".join(as_text(point.settings[name]) for name in second)].append(point)
    # Too many lines for distinct colours get shades.
    shades = [tuple(shade) for shade in matplotlib.colormaps["viridis"](np.linspace(0, 1, len(lines)))]
    colours: list[Any] = list(TABLEAU_COLORS) if len(lines) <= len(TABLEAU_COLORS) else shades

    with style(), matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure((9.5, 4.2), layout="constrained")
        fakes, times = figure.subplots(1, 2, sharey=True)
        figure.suptitle(f"{title}. The labels give {first}.")
        fakes.set(xlabel="fake rate, %", ylabel="efficiency, %")
        times.set(xlabel="time per event, ms")
        labels: dict[Axes, list[tuple[float, float, str]]] = {fakes: [], times: []}
        for (name, line), colour in zip(lines.items(), colours, strict=False):
            efficiency, efficiency_errors = _with_errors(line, "efficiency")
            fake_rate, fake_errors = _with_errors(line, "fake_rate")
            milliseconds = [point.milliseconds_per_event for point in line]
            look = {"marker": "o", "markersize": 3.5, "color": colour, "linewidth": 1.2, "elinewidth": 0.5}
            fakes.errorbar(fake_rate, efficiency, efficiency_errors, fake_errors, label=name, **look)
            times.errorbar(milliseconds, efficiency, efficiency_errors, **look | {"linewidth": 0})
            # The ends come first, so that they are not the labels that give way.
            for i in dict.fromkeys([0, len(line) - 1, *range(0, len(line), math.ceil(len(line) / _MOST_LABELS))]):
                text = _short(line[i].settings[first])
                labels[fakes].append((fake_rate[i], efficiency[i], text))
                labels[times].append((milliseconds[i], efficiency[i], text))
        fakes.margins(0.15, 0.1)
        times.set_xlim(0, 1.2 * max(point.milliseconds_per_event for point in points))
        for axes, listed in labels.items():
            axes.grid()
            _label(axes, listed)
        if second:
            figure.legend(title=second[0], loc="outside right center", frameon=False)
        picture = io.BytesIO()
        figure.savefig(picture, format=kind, dpi=150)
    return picture.getvalue()


def _short(value: Value) -> str:
    return f"{value:.3g}" if isinstance(value, float) else as_text(value)


def _with_errors(line: list[Point], key: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A figure without a value is NaN, which leaves a gap."""
    figures = [point.figures[key] for point in line]
    value, low, high = np.array([(each.value, each.low, each.high) for each in figures], float).T
    return value, np.maximum([value - low, high - value], 0)


def _label(axes: Axes, labels: list[tuple[float, float, str]]) -> None:
    """Leaves out a label that would run into an earlier one."""
    spans = np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1)
    taken: list[NDArray[np.float64]] = []
    for x, y, text in labels:
        place = np.array([x, y]) / spans
        if np.isfinite(place).all() and all((np.abs(place - other) > _LABEL_SIZE).any() for other in taken):
            taken.append(place)
            axes.annotate(text, (x, y), xytext=(5, -11), textcoords="offset points", fontsize=8)
