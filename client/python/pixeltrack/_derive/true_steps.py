"""The doublets and triples of hits that true particles make, with each quantity that the reconstruction cuts on."""

import math
from collections.abc import Iterable

import numpy as np

from .._analysis.detector import Detector, radius
from .._analysis.measures import Columns
from .._analysis.truth import Truth
from .._rows import Array, Rows

IPHI_PER_RADIAN = 32768 / math.pi
_TINY = 1e-12  # keeps a quotient finite where hits coincide


def _delta_phi(a: Array, b: Array) -> Array:
    return np.abs(np.angle((b[:, 0] + 1j * b[:, 1]) * (a[:, 0] - 1j * a[:, 1])))


def _doublet_quantities(a: Array, b: Array) -> dict[str, Array]:
    """For inner hits `a` and outer hits `b`, by the formulas of docs/method.md."""
    dr, dphi = radius(b) - radius(a), _delta_phi(a, b)
    return {
        "delta_iphi": IPHI_PER_RADIAN * dphi,
        "delta_r": dr,
        "z": a[:, 2],
        "z0": np.abs(a[:, 2] * radius(b) - radius(a) * b[:, 2]) / (dr + _TINY),
        "inverse_radius": 2 / np.sqrt((dr / (dphi + _TINY)) ** 2 + radius(a) * radius(b)),
    }


def _link_quantities(a: Array, b: Array, c: Array) -> dict[str, Array]:
    """For three hits in a row. `kink` is what the reconstruction holds against theta / min_pt."""
    ra, rb, rc = map(radius, (a, b, c))
    twice_area = np.abs(a[:, 2] * (rb - rc) + b[:, 2] * (rc - ra) + c[:, 2] * (ra - rb))
    kink = twice_area / (np.hypot(rc - ra, c[:, 2] - a[:, 2]) * np.abs(rc - ra) + _TINY)

    # In x-y, with points as complex numbers. The circle's normal at b is that of the line through the images of a and c
    # under an inversion about b.
    p, q, s = (points[:, 0] + 1j * points[:, 1] for points in (a, b, c))
    before, after = 1 / np.conj(p - q + _TINY), 1 / np.conj(s - q + _TINY)
    normal = 1j * (after - before) / (np.abs(after - before) + _TINY)
    curvature = 2 * (after * normal.conj()).real  # the centre is at q + normal / curvature
    # This form of | |centre| - radius | stays exact as the circle becomes a line.
    dca = np.abs(curvature * np.abs(q) ** 2 + 2 * (q * normal.conj()).real) / (1 + np.abs(curvature * q + normal))
    return {"kink": kink, "curvature": np.abs(curvature), "dca": dca}


class TrueSteps:
    """Follows each primary above `min_pt` outward, by its first hit in each layer, if it has `min_layers` of those."""

    def __init__(
        self, events: Iterable[tuple[Truth, Rows]], detector: Detector, min_pt: float, min_layers: int
    ) -> None:
        self.lengths: list[int] = []  # the number of layers of each particle
        self.doublets = Columns()  # inner and outer layer, whether it is a particle's `first`, and the quantities
        self.links = Columns()  # inner and middle layer, and the quantities
        self.overlaps = Columns()  # `delta_iphi` from a particle's first hit in a layer to each further hit there
        for truth, hits in events:
            self._add(truth, hits, detector, min_pt, min_layers)

    def _add(self, truth: Truth, hits: Rows, detector: Detector, min_pt: float, min_layers: int) -> None:
        wanted = (truth.particles["process"] == "primary") & (truth.particles["pt"] > min_pt)
        crossings = truth.crossings[wanted[truth.crossings["particle"]]]
        particle, layer = crossings["particle"], detector.layer_of(crossings["module"])
        points = np.column_stack([hits[axis] for axis in "xyz"]).astype(float)[crossings["hit"].astype(int)]
        flown = np.hypot(radius(points), points[:, 2] - truth.particles["zip"][particle])
        order = np.lexsort((flown, particle))

        doublets: list[tuple[int, int, bool]] = []
        links: list[list[int]] = []
        overlaps: list[tuple[int, int]] = []
        for own in np.split(order, np.flatnonzero(np.diff(particle[order])) + 1):
            path, further = _outward_path(own.tolist(), layer, radius(points[own]).tolist())
            if len(path) < min_layers:
                continue
            self.lengths.append(len(path))
            doublets += [(path[i], path[i + 1], i == 0) for i in range(len(path) - 1)]
            links += [path[i : i + 3] for i in range(len(path) - 2)]
            overlaps += further

        a, b, first = np.array(doublets, int).reshape(-1, 3).T
        self.doublets.append(
            inner=layer[a], outer=layer[b], first=first > 0, **_doublet_quantities(points[a], points[b])
        )
        a, b, c = np.array(links, int).reshape(-1, 3).T
        self.links.append(inner=layer[a], middle=layer[b], **_link_quantities(points[a], points[b], points[c]))
        a, b = np.array(overlaps, int).reshape(-1, 2).T
        self.overlaps.append(delta_iphi=IPHI_PER_RADIAN * _delta_phi(points[a], points[b]))


def _outward_path(hits: list[int], layer: Array, radii: list[float]) -> tuple[list[int], list[tuple[int, int]]]:
    """One particle's first hit in each layer until it turns back, and each further hit paired with that first hit."""
    path: list[int] = []
    further = []
    reached = 0.0
    for hit, r in zip(hits, radii, strict=True):
        if path and layer[hit] == layer[path[-1]]:
            further.append((path[-1], hit))
        elif r < reached or layer[hit] in layer[path]:
            break
        else:
            path.append(hit)
            reached = r
    return path, further
