"""Estimates with their errors, and the figures, curves and histograms that a report is made of.

For a comparison, events are dealt into *groups* by their number, and each estimate notes how far each group has shifted
it. Two results of the same events are shifted nearly alike, so the differences of their shifts give a far smaller error
for their change than their own errors would (`changes.py`).
"""

import copy
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from .._rows import Array

UNITS = {"": 1.0, "%": 1e2, "µm": 1e4, "mrad": 1e3, "10⁻³": 1e3}  # factors from ratios, cm and radians
MAX_PULL = 5  # a Gaussian has less than one in a million beyond it
GROUPS = 127  # a prime, so that events whose numbers go in even steps still fill them all
ALL_ROWS = slice(None)
_ONE_SIGMA = 0.682689
_FEWEST_FOR_A_WIDTH = 10


@dataclass
class Estimate:
    """A value and its 68 % interval, with the number of entries. With too few entries, value and interval are None."""

    entries: int
    value: float | None = None
    low: float | None = None
    high: float | None = None
    # To first order, what each group adds to the value; NaN for a group without entries.
    _shifts: Array | None = field(default=None, compare=False, repr=False)
    _step: float = field(default=0, compare=False, repr=False)  # how far one entry more or less can move the value


Estimator = Callable[[Array, Array], Estimate]  # from the entries' values and groups


def _shifts(deviations: Array, groups: Array | None) -> Array | None:
    """`deviations` are what each entry would add to the value, if it were the only entry."""
    if groups is None:
        return None
    groups = groups.astype(np.intp)
    sums = np.bincount(groups, deviations, GROUPS) / len(groups)
    return np.where(np.bincount(groups, minlength=GROUPS) > 0, sums, np.nan)


def rate(passed: Array, groups: Array | None = None) -> Estimate:
    """The share of true entries, with Wilson's binomial interval, which stays between 0 and 1."""
    n, k = len(passed), int(np.count_nonzero(passed))
    if n == 0:
        return Estimate(0)
    spread = math.sqrt(k * (n - k) / n + 0.25)
    low, high = (k + 0.5 - spread) / (n + 1), (k + 0.5 + spread) / (n + 1)
    return Estimate(n, k / n, low, high, _shifts(passed - k / n, groups), 1 / n)


def mean(values: Array, groups: Array | None = None) -> Estimate:
    n = len(values)
    if n == 0:
        return Estimate(0)
    values = values.astype(np.float64)
    value = float(np.mean(values))
    error = float(np.std(values)) / math.sqrt(max(n - 1, 1))
    return Estimate(n, value, value - error, value + error, _shifts(values - value, groups))


def width(values: Array, groups: Array | None = None) -> Estimate:
    """Half the range of the central 68.3 %: the sigma of a Gaussian, whatever the far tails hold."""
    n = len(values)
    if n < _FEWEST_FOR_A_WIDTH:
        return Estimate(n)
    # The share of entries within any range is binomial, which gives the interval for any shape.
    sigma = math.sqrt(_ONE_SIGMA * (1 - _ONE_SIGMA) / n)
    # The last two ranges give the slope of each end against the share. They lie further apart, for less noise.
    reach = min(4 * sigma, 0.3)
    shares = _ONE_SIGMA + np.array([0, -sigma, sigma, -reach, reach])
    ordered = np.sort(values)
    upper, lower = (_quantiles(ordered, 0.5 + sign * shares / 2) for sign in (1, -1))
    value, low, high = ((upper - lower)[:3] / 2).tolist()
    upper_slope, lower_slope = ((ends[4] - ends[3]) / (2 * reach) for ends in (upper, -lower))
    deviations = upper_slope * (values > upper[0]) + lower_slope * (values < lower[0])
    step = max(upper_slope, lower_slope) / n
    return Estimate(n, value, low, high, _shifts(deviations - deviations.mean(), groups), step)


def _quantiles(ordered: Array, shares: Array) -> Array:
    """As `np.quantile`, which would sort again."""
    place = shares * (len(ordered) - 1)
    below = np.minimum(place.astype(int), len(ordered) - 2)
    return np.asarray(ordered[below] + (place - below) * (ordered[below + 1] - ordered[below]))


def core_mean(pulls: Array, groups: Array) -> Estimate:
    core = np.abs(pulls) < MAX_PULL
    estimate = mean(pulls[core], groups[core])
    return replace(estimate, _step=MAX_PULL / max(estimate.entries, 1))


def tail_share(pulls: Array, groups: Array) -> Estimate:
    """The share of pulls beyond `MAX_PULL`, which `core_mean` leaves out and `width` does not see."""
    return rate(np.abs(pulls) >= MAX_PULL, groups)


def in_unit(estimate: Estimate, unit: str) -> Estimate:
    numbers: list[Any] = [getattr(estimate, name) for name in ("value", "low", "high", "_shifts", "_step")]
    numbers = [None if number is None else number * UNITS[unit] for number in numbers]
    return Estimate(estimate.entries, *numbers)


@dataclass
class Figure(Estimate):
    """An estimate in `unit`. `denominator` says what its entries are."""

    label: str = ""
    unit: str = ""
    denominator: str = ""


def figure(label: str, estimate: Estimate, unit: str, denominator: str) -> Figure:
    return Figure(**vars(in_unit(estimate, unit)), label=label, unit=unit, denominator=denominator)


@dataclass
class Axis:
    label: str
    edges: list[float]
    logarithmic: bool = False


@dataclass(eq=False)
class Curve:
    """`points` has an estimate in `unit` for each bin of the axis. They are worked out when they are first read."""

    label: str
    unit: str
    denominator: str
    axis: Axis
    _estimate: Callable[[], list[Estimate]] = field(repr=False)

    @cached_property
    def points(self) -> list[Estimate]:
        return [in_unit(estimate, self.unit) for estimate in self._estimate()]


class Histogram:
    """Equal bins. `counts` runs from the underflow to the overflow."""

    def __init__(self, label: str, bins: int, low: float, high: float) -> None:
        self.label = label
        self.low = low
        self.high = high
        self.by_group = np.zeros((GROUPS, bins + 2), np.int64)
        self.has_groups = True  # false if the counts are known only for all events together

    @property
    def counts(self) -> Array:
        return np.asarray(self.by_group.sum(axis=0))

    def merged(self, factor: int) -> "Histogram":
        """With one bin for each `factor` of these."""
        under, inner, over = np.split(self.by_group, [1, -1], axis=1)
        merged = copy.copy(self)
        merged.by_group = np.hstack((under, inner.reshape(GROUPS, -1, factor).sum(axis=2), over))
        return merged

    def fill(self, values: Any, groups: int | Array = 0) -> "Histogram":
        """`groups` is one group for all the values, or one for each."""
        bins = self.by_group.shape[1] - 2
        if isinstance(values, int):
            bin_ = math.floor((values - self.low) * bins / (self.high - self.low))
            self.by_group[groups, min(max(bin_, -1), bins) + 1] += 1
            return self
        place = np.array(values, np.float64, ndmin=1)
        place -= self.low
        place *= bins
        place /= self.high - self.low
        index = np.floor(place, out=place).clip(-1, bins, out=place).astype(np.intp)
        index += 1
        if isinstance(groups, int):
            self.by_group[groups] += np.bincount(index, minlength=bins + 2)
        else:
            np.add.at(self.by_group, (groups, index), 1)
        return self


@dataclass
class Measures:
    """One chapter of a report. The keys are public, through the JSON."""

    figures: dict[str, Figure] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)
    histograms: dict[str, Histogram] = field(default_factory=dict)


class PullMeasure(NamedTuple):
    label: str  # to be followed by the name of what is pulled
    estimator: Estimator
    unit: str = ""
    narrowed: str = ""  # words to append to the description of the denominator


PULL_MEASURES = {
    "mean": PullMeasure("Mean pull of", core_mean, narrowed=f", pull within ±{MAX_PULL}"),
    "width": PullMeasure("Width of the pull of", width),
    "tail": PullMeasure(f"Pulls beyond ±{MAX_PULL} of", tail_share, "%"),
}


def pull_histogram(name: str) -> Histogram:
    return Histogram(f"Pull of {name}", 50, -MAX_PULL, MAX_PULL)


class Columns:
    """Gathers named columns over the events."""

    def __init__(self) -> None:
        self._pieces: dict[str, list[Array]] = {}

    def append(self, **columns: Any) -> None:
        for name, column in columns.items():
            self._pieces.setdefault(name, []).append(np.array(column, ndmin=1))  # a view would keep its whole table

    def __getitem__(self, name: str) -> Array:
        # Without any event a column has no type. An empty array of bools serves as numbers and as a mask.
        pieces = self._pieces.setdefault(name, [np.empty(0, bool)])
        if len(pieces) > 1:
            pieces[:] = [np.concatenate(pieces)]
        return pieces[0]


class EventColumns(Columns):
    """Columns of equal length, and the column `group`. `rows` choose among them, as a mask or by number."""

    def add(self, event: int, **columns: Any) -> None:
        count = np.size(next(iter(columns.values())))
        self.append(group=np.full(count, event % GROUPS, np.uint8), **columns)

    def estimate(self, estimator: Estimator, column: str | Array, rows: Array | slice = ALL_ROWS) -> Estimate:
        values = self[column] if isinstance(column, str) else column
        return estimator(values[rows], self["group"][rows])

    def fill(self, histogram: Histogram, values: Array, rows: Array | slice = ALL_ROWS) -> Histogram:
        return histogram.fill(values[rows], self["group"][rows].astype(np.intp))

    def in_bins(
        self, estimator: Estimator, column: str | Array, rows: Array, x: str, axis: Axis
    ) -> Callable[[], list[Estimate]]:
        """For a `Curve` against the column `x`."""
        return partial(self._in_bins, estimator, column, rows, x, axis)

    def _in_bins(self, estimator: Estimator, column: str | Array, rows: Array, x: str, axis: Axis) -> list[Estimate]:
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        places = self[x][rows]
        bins = np.zeros(len(rows), np.uint8)
        for edge in axis.edges:
            bins += places >= edge
        rows = rows[np.argsort(bins, kind="stable")]
        ends = np.cumsum(np.bincount(bins, minlength=len(axis.edges)))[: len(axis.edges)]
        return [self.estimate(estimator, column, rows[begin:end]) for begin, end in itertools.pairwise(ends)]
