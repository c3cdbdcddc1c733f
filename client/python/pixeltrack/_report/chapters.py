"""Chooses and draws the plots of each chapter of the page."""

import math
from dataclasses import dataclass

import numpy as np

from .._analysis.changes import change, histogram_change
from .._analysis.measures import Curve, Histogram, Measures
from .._rows import Array
from . import plots
from .analysis import Analysis
from .distributions import NOT_DRAWN
from .elements import paragraph, picture, selection

# These are drawn with wider bins. A cluster's size, for one, peaks at every eighth bin, which hides its shape.
_MERGED_BINS = {"hit_sizex": 8, "hit_sizey": 8, "hit_charge": 4, "hit_gz": 4, "hit_n": 4, "track_pt": 4}


@dataclass
class Picture:
    html: str
    is_curve: bool
    significance: float  # of the difference between the two results, in standard deviations of its chi2


def _significance(changes: Array, errors: Array) -> float:
    used = errors > 0
    bins = np.count_nonzero(used)
    return float(((changes[used] / errors[used]) ** 2).sum() - bins) / math.sqrt(2 * bins) if bins else 0


def _shows_something(curve: Curve) -> bool:
    """A share must be clearly above 0 in some bin. For all else, 0 is a finding."""
    points = [(point.value, point.low) for point in curve.points if point.value is not None and point.low is not None]
    return any(curve.unit != "%" or value > 2 * (value - low) > 0 for value, low in points)


def _curve_picture(curves: list[Curve | None]) -> Picture | None:
    present = [curve for curve in curves if curve]
    if not any(map(_shows_something, present)):
        return None
    errors, significance = None, 0.0
    if len(present) > 1:
        changes = map(change, present[0].points, present[1].points)
        values, errors = np.array([(each.value, each.error) if each else (0, 0) for each in changes], float).T
        significance = _significance(values, errors)
    first = present[0]
    html = picture(
        plots.plot_curves(curves, errors),
        f"{first.label} against {first.axis.label}",
        f"Of {selection(first.denominator)}",
    )
    return Picture(html, True, significance)


def _histogram_picture(key: str, histograms: list[Histogram | None], events: list[Array]) -> Picture | None:
    histograms = [histogram and histogram.merged(_MERGED_BINS.get(key, 1)) for histogram in histograms]
    present = [histogram for histogram in histograms if histogram]
    if np.count_nonzero(sum(histogram.counts[1:-1] for histogram in present)) < 2:
        return None
    errors, significance = None, 0.0
    if len(present) > 1:
        values, errors = histogram_change(present, events)
        significance = _significance(values, errors)
    plot = plots.plot_histograms(histograms, [int(each.sum()) for each in events], errors)
    outside = [(counts[0] + counts[-1]) / max(counts.sum(), 1) for counts in (each.counts for each in present)]
    beyond = f": {' and '.join(f'{share:.2%}' for share in outside)} out of range" if max(outside) >= 1e-4 else ""
    return Picture(picture(plot, present[0].label, f"<code>{key}</code>{beyond}"), False, significance)


def draw_chapter(title: str, analyses: list[Analysis]) -> tuple[str, list[Picture]]:
    """The chapter's HTML, and the pictures in it."""
    chapters = [analysis.chapters.get(title, Measures()) for analysis in analyses]
    events = [analysis.measurement._events_by_group for analysis in analyses]
    drawn = [
        _curve_picture([chapter.curves.get(key) for chapter in chapters])
        for key in dict.fromkeys(key for chapter in chapters for key in chapter.curves)
    ]
    same = []
    for key in dict.fromkeys(key for chapter in chapters for key in chapter.histograms if key not in NOT_DRAWN):
        histograms = [chapter.histograms.get(key) for chapter in chapters]
        counts = [histogram.counts for histogram in histograms if histogram]
        if len(counts) > 1 and (counts[0] == counts[1]).all() and (events[0] == events[1]).all():
            same.append(key)
        else:
            drawn.append(_histogram_picture(key, histograms, events))
    pictures = [each for each in drawn if each]
    empty = len(drawn) - len(pictures)
    note = f"Left out for too few entries: {empty} of {len(drawn)} plots. " if empty else ""
    note += f"The same in both results, and so not drawn: {', '.join(same)}." if same else ""
    return paragraph(note) + grid(pictures), pictures


def grid(pictures: list[Picture]) -> str:
    return f'<div class="plots">{"".join(each.html for each in pictures)}</div>' if pictures else ""
