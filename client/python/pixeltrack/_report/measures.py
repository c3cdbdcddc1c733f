"""Estimates with their errors, and the figures, curves and histograms that a report is made of."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

UNITS = {"": 1.0, "%": 1e2, "µm": 1e4, "mrad": 1e3, "10⁻³": 1e3}  # factors from ratios, cm and radians
MAX_PULL = 5  # a Gaussian has less than one in a million beyond it
_ONE_SIGMA = 0.682689
_FEWEST_FOR_A_WIDTH = 10


@dataclass
class Estimate:
    """A value and its 68 % interval, with the number of entries. With too few entries, value and interval are None."""

    entries: int
    value: float | None = None
    low: float | None = None
    high: float | None = None


Estimator = Callable[[Array], Estimate]


def rate(passed: Array) -> Estimate:
    """The share of true entries, with Wilson's binomial interval, which stays between 0 and 1."""
    n, k = len(passed), int(np.count_nonzero(passed))
    if n == 0:
        return Estimate(0)
    spread = math.sqrt(k * (n - k) / n + 0.25)
    return Estimate(n, k / n, (k + 0.5 - spread) / (n + 1), (k + 0.5 + spread) / (n + 1))


def mean(values: Array) -> Estimate:
    n = len(values)
    if n == 0:
        return Estimate(0)
    value = float(np.mean(values, dtype=np.float64))
    error = float(np.std(values, dtype=np.float64)) / math.sqrt(max(n - 1, 1))
    return Estimate(n, value, value - error, value + error)


def width(values: Array) -> Estimate:
    """Half the range of the central 68.3 %: the sigma of a Gaussian, whatever the far tails hold."""
    n = len(values)
    if n < _FEWEST_FOR_A_WIDTH:
        return Estimate(n)
    # The share of entries within any range is binomial, which gives the interval for any shape.
    shares = _ONE_SIGMA + np.array([0, -1, 1]) * math.sqrt(_ONE_SIGMA * (1 - _ONE_SIGMA) / n)
    value, low, high = (np.quantile(values, 0.5 + shares / 2) - np.quantile(values, 0.5 - shares / 2)) / 2
    return Estimate(n, float(value), float(low), float(high))


def core_mean(pulls: Array) -> Estimate:
    return mean(pulls[np.abs(pulls) < MAX_PULL])


def tail_share(pulls: Array) -> Estimate:
    """The share of pulls beyond `MAX_PULL`, which `core_mean` leaves out and `width` does not see."""
    return rate(np.abs(pulls) >= MAX_PULL)


def _in_unit(estimate: Estimate, unit: str) -> Estimate:
    numbers = (estimate.value, estimate.low, estimate.high)
    return Estimate(estimate.entries, *(None if number is None else number * UNITS[unit] for number in numbers))


@dataclass
class Figure(Estimate):
    label: str = ""
    unit: str = ""
    denominator: str = ""  # what the entries are


def figure(label: str, estimate: Estimate, unit: str, denominator: str) -> Figure:
    return Figure(**vars(_in_unit(estimate, unit)), label=label, unit=unit, denominator=denominator)


@dataclass
class Axis:
    label: str
    edges: list[float]
    logarithmic: bool = False


@dataclass
class Curve:
    """An estimate for each bin of an axis."""

    label: str
    unit: str
    denominator: str
    axis: Axis
    points: list[Estimate]


def curve(label: str, estimator: Estimator, values: Array, unit: str, denominator: str, axis: Axis, x: Array) -> Curve:
    bins = itertools.pairwise(axis.edges)
    points = [_in_unit(estimator(values[(x >= low) & (x < high)]), unit) for low, high in bins]
    return Curve(label, unit, denominator, axis, points)


class Histogram:
    """Equal bins. `counts` runs from the underflow to the overflow."""

    def __init__(self, label: str, bins: int, low: float, high: float) -> None:
        self.label = label
        self.low = low
        self.high = high
        self.counts = np.zeros(bins + 2, np.int64)

    def fill(self, values: Any) -> "Histogram":
        bins = len(self.counts) - 2
        place = np.floor((np.asarray(values, np.float64).ravel() - self.low) * bins / (self.high - self.low))
        self.counts += np.bincount(np.clip(place, -1, bins).astype(int) + 1, minlength=bins + 2)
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


def pull_histogram(name: str, pulls: Array) -> Histogram:
    return Histogram(f"Pull of {name}", 50, -MAX_PULL, MAX_PULL).fill(pulls)


class Columns:
    """Gathers named columns over the events."""

    def __init__(self) -> None:
        self._pieces: dict[str, list[Array]] = {}

    def add(self, **columns: Any) -> None:
        for name, column in columns.items():
            self._pieces.setdefault(name, []).append(np.array(column, ndmin=1))  # a view would keep its whole table

    def __getitem__(self, name: str) -> Array:
        # Without any event a column has no type. An empty array of bools serves as numbers and as a mask.
        pieces = self._pieces.setdefault(name, [np.empty(0, bool)])
        pieces[:] = [np.concatenate(pieces)]
        return pieces[0]
