"""What the hits say about the modules: which are dead or noisy, and where they stand."""

from dataclasses import dataclass

import numpy as np

from .._analysis.detector import CORNERS, HALF_SIZE, PHASE1, Detector
from .._rows import Array, Rows

FACTOR = 3  # a module with this many times fewer or more hits than its ring's median stands out,
SIGNIFICANCE = 6  # but only if it is also this many Poisson standard deviations away
MIN_HITS = 15  # with a lower median, a module may be empty by chance
_ENOUGH_TO_PLACE = 32  # hits of a module


@dataclass
class Occupancy:
    hits: list[int]  # by module
    dead: list[int]
    weak: list[int]
    noisy: list[int]
    unjudged: list[int]  # in a ring with too few hits to tell a dead module


class Modules:
    """Gathers sums over each module's hits, from which its occupancy and its position follow."""

    def __init__(self, detector: Detector = PHASE1) -> None:
        self._detector = detector
        self._hits = np.zeros(detector.module_count, int)
        # Over each module's first hits, the sums of (1, local x, local y) times (1, local x, local y, x, y, z).
        self._moments = np.zeros((detector.module_count, 3, 6))

    def add(self, hits: Rows) -> None:
        module = hits["module"].astype(np.intp)
        counts = np.bincount(module, minlength=len(self._hits))
        unplaced = (self._hits < _ENOUGH_TO_PLACE) & (counts > 0)
        self._hits += counts
        if self._detector.outlines is not None or not unplaced.any():
            return
        hits, module = hits[unplaced[module]], module[unplaced[module]]
        terms = [np.ones(len(hits)), *(hits[name].astype(float) for name in ("x_local", "y_local", "x", "y", "z"))]
        for row, column in np.ndindex(3, 6):
            self._moments[:, row, column] += np.bincount(module, terms[row] * terms[column], len(self._moments))

    def occupancy(self) -> Occupancy:
        hits = self._hits
        usual = np.zeros(len(hits))
        for ring in (ring for layer in self._detector.layers for ring in layer.rings):
            # The median is of the modules that have hits, or a ring that is half dead would look normal.
            usual[ring] = np.median(hits[ring][hits[ring] > 0]) if hits[ring].any() else 0
        if hits.any():
            usual[usual == 0] = usual[usual > 0].min()  # an empty ring is compared with the quietest other ring
        judged = usual >= MIN_HITS
        # The square root of a Poisson count has a standard deviation of a half.
        significant = 2 * np.abs(np.sqrt(hits) - np.sqrt(usual)) > SIGNIFICANCE
        dead = judged & (hits == 0)
        weak = significant & (hits > 0) & (FACTOR * hits < usual)
        noisy = significant & (hits > FACTOR * usual)
        return Occupancy(hits.tolist(), *(np.flatnonzero(mask).tolist() for mask in (dead, weak, noisy, ~judged)))

    def outlines(self) -> Array:
        """The corners of each module, as x, y and z.

        Phase-1's conditions are not at hand. A hit's global position is linear in its local one, so least squares give
        each module's centre and axes. Its corners are NaN unless three of its hits span its plane.
        """
        if self._detector.outlines is not None:
            return self._detector.outlines
        spanned = np.linalg.det(self._moments[:, :, :3]) > 1e-4 * np.maximum(self._moments[:, 0, 0], 1) ** 3
        frames = np.full((len(spanned), 3, 3), np.nan)
        frames[spanned] = np.linalg.solve(self._moments[spanned, :, :3], self._moments[spanned, :, 3:])
        corners = [(1, x * HALF_SIZE["x"], y * HALF_SIZE["y"]) for x, y in CORNERS]
        return np.asarray(np.array(corners) @ frames)
