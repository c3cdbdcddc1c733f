"""The change of an estimate or a histogram from one result to another, with the error of that change."""

import math
from dataclasses import dataclass

import numpy as np

from .._rows import Array
from .measures import Estimate, Histogram

FEWEST_EVENTS = 10  # with fewer, the spread between the events says too little
_ROUNDING = 1e-6  # a change below this share of an estimate's own error comes from the order of a sum


@dataclass(frozen=True)
class Change:
    """One figure less the other, in their unit, and the standard error of that difference."""

    value: float
    error: float
    paired: bool
    """True if the error comes from the differences event by event. It takes ten events."""

    @property
    def significance(self) -> float:
        """How many errors the change is from 0."""
        return abs(self.value) / self.error if self.error else math.inf if self.value else 0


def change(ours: Estimate, theirs: Estimate) -> Change | None:
    """None if either has too few entries."""
    if ours.value is None or theirs.value is None:
        return None
    apart = math.hypot(*(((each.high or 0) - (each.low or 0)) / 2 for each in (ours, theirs)))
    value = ours.value - theirs.value
    value = value if abs(value) > _ROUNDING * apart else 0
    if ours._shifts is not None and theirs._shifts is not None:
        groups = min(int(np.count_nonzero(~np.isnan(shifts))) for shifts in (ours._shifts, theirs._shifts))
        if groups >= FEWEST_EVENTS:
            error = float(_spread(np.nan_to_num(ours._shifts) - np.nan_to_num(theirs._shifts), groups))
            # The shifts are of first order, and miss a change that is less than one entry can make.
            return Change(value, max(error, ours._step, theirs._step) if value else error, True)
    return Change(value, apart, False)


def _spread(shifts: Array, groups: int) -> Array:
    """The standard error of a sum over groups, from their shifts along the first axis."""
    return np.asarray(np.sqrt((shifts**2).sum(axis=0) * groups / (groups - 1)))


def histogram_change(histograms: list[Histogram], events: list[Array]) -> tuple[Array, Array]:
    """For each bin in range, the first's entries per event less the second's, and the error. `events` are by group."""
    counts = [histogram.by_group[:, 1:-1] for histogram in histograms]
    totals = [max(int(each.sum()), 1) for each in events]
    heights = [count.sum(axis=0) / total for count, total in zip(counts, totals, strict=True)]
    groups = min(int(np.count_nonzero(each)) for each in events)
    if groups < FEWEST_EVENTS or not all(histogram.has_groups for histogram in histograms):
        error = np.sqrt(heights[0] / totals[0] + heights[1] / totals[1])
    else:
        ours, theirs = ((counts[i] - np.outer(events[i], heights[i])) / totals[i] for i in range(2))
        error = np.maximum(_spread(ours - theirs, groups), (heights[0] != heights[1]) / min(totals))
    return heights[0] - heights[1], error
