"""Reads TrackML's truth, with our units and our numbers of modules and hits (docs/trackml.md)."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .._errors import Error
from .._formats.csv_cells import Layout
from .._formats.csv_table import CsvFile
from .._rows import Array, Rows
from .detector import Detector
from .trackml import (
    ADDRESS,
    FIELD_OF_ONE_TESLA,
    MM_PER_CM,
    TESLA,
    TrackmlDetector,
    addresses,
    list_events,
    vectors,
)
from .truth import Truth

MAX_START_RADIUS = 0.2  # cm; a particle that starts this near the beam counts as a primary

_COLLISION_SHIFT = 52  # the bits of a particle's id from here up number its collision
_HITS = Layout(ADDRESS, "x y z", key="hit_id")
_TRUTH = Layout(floats="weight", key="hit_id", identifiers="particle_id")
_PARTICLES = Layout("q", "vx vy vz px py pz", key="particle_id", identifiers="particle_id")


def _table(**columns: Array) -> Rows:
    return Rows(columns)


def _helices(start: Array, momentum: Array, charge: Array) -> dict[str, Array]:
    """Each particle's helix at its closest approach to the beam, in the terms of tracks.csv."""
    pt = np.maximum(np.hypot(momentum[:, 0], momentum[:, 1]), 1e-6)
    curvature = np.where(charge < 0, -1, 1) * TESLA * FIELD_OF_ONE_TESLA / pt  # clockwise positive
    start_phi = np.arctan2(momentum[:, 1], momentum[:, 0])
    # The centre of the circle times its curvature is (1 + curvature tip) (sin phi, -cos phi).
    x, y = curvature * start[:, 0] + np.sin(start_phi), curvature * start[:, 1] - np.cos(start_phi)
    phi = np.arctan2(x, -y)
    arc = ((phi - start_phi + math.pi) % math.tau - math.pi) / curvature
    slope = momentum[:, 2] / pt
    tip = (np.hypot(x, y) - 1) / curvature
    return {"pt": pt, "eta": np.arcsinh(slope), "phi": phi, "tip": tip, "zip": start[:, 2] - arc * slope}


def _sorted_by(file: CsvFile, key: str) -> Rows:
    rows = file.read_all()
    rows = rows[np.argsort(rows[key], kind="stable")]
    if (twice := np.flatnonzero(rows[key][1:] == rows[key][:-1])).size:
        first, second = rows["line"][twice[0] : twice[0] + 2]
        file.fail(f"line {second}: {key} {rows[key][twice[0]]} is on line {first} too.")
    return rows


class TrackmlTruthReader:
    def __init__(self, folder: Path, detector: Detector) -> None:
        if not isinstance(detector, TrackmlDetector):
            raise Error(f"{folder} has TrackML's truth, but no detectors.csv. Name that file with --detector.")
        self.folder = folder
        self._detector = detector

    def __iter__(self) -> Iterator[Truth]:
        return map(self.take, list_events(self.folder))

    def close(self) -> None:
        """No file stays open."""

    def take(self, event: int) -> Truth:
        return self._read(event)[0]

    def events_with_hits(self) -> Iterator[tuple[Truth, Rows]]:
        """Each event's truth, and the x, y and z of its hits."""
        return map(self._read, list_events(self.folder))

    def _file(self, event: int, kind: str, layout: Layout) -> CsvFile:
        return CsvFile(self.folder / f"event{event:09}-{kind}.csv", layout)

    def _pixel_hits(self, event: int) -> Rows:
        file = self._file(event, "hits", _HITS)
        rows = _sorted_by(file, "hit_id")
        rows = rows[np.isin(rows["volume_id"], (7, 8, 9))]
        module = np.array([self._detector.numbers.get(address, -1) for address in addresses(rows)], int)
        if (module < 0).any():
            file.fail(f"line {rows['line'][module < 0].min()}: the hit is on a module that detectors.csv lacks.")
        return _table(hit_id=rows["hit_id"], module=module, **{axis: rows[axis] / MM_PER_CM for axis in "xyz"})

    def _read(self, event: int) -> tuple[Truth, Rows]:
        hits = self._pixel_hits(event)
        file = self._file(event, "truth", _TRUTH)
        owners = _sorted_by(file, "hit_id")
        owners = owners[np.isin(owners["hit_id"], hits["hit_id"])]
        if len(owners) < len(hits):
            file.fail(f"it lacks hit_id {np.setdiff1d(hits['hit_id'], owners['hit_id'])[0]}.")
        made = np.flatnonzero(owners["particle_id"] != 0)  # the other hits are noise

        # A particle that has hits but no row of its own keeps zeros, and counts as a secondary.
        listed = _sorted_by(self._file(event, "particles", _PARTICLES), "particle_id")
        ids = np.union1d(listed["particle_id"], owners["particle_id"][made])
        rows = Rows({name: np.zeros(len(ids), column.dtype) for name, column in vars(listed).items()})
        places = np.searchsorted(ids, listed["particle_id"])
        for name, column in vars(listed).items():
            rows[name][places] = column
        start = vectors(rows, "vx vy vz") / MM_PER_CM
        primary = (np.hypot(start[:, 0], start[:, 1]) < MAX_START_RADIUS) & (rows["q"] != 0)

        crossings = _table(
            particle=np.searchsorted(ids, owners["particle_id"][made]), module=hits["module"][made], hit=made
        )

        # The files list no collisions. Each is put where its particle nearest to the beam starts.
        collision = np.unique(ids >> np.uint64(_COLLISION_SHIFT), return_inverse=True)[1]
        order = np.lexsort((np.hypot(start[:, 0], start[:, 1]), ~primary))
        z = start[order[np.unique(collision[order], return_index=True)[1]], 2]
        particles = _table(
            collision=collision,
            process=np.where(primary, "primary", "secondary"),
            charge=rows["q"],
            layers=self._detector.layers_crossed(crossings, len(ids)),
            **_helices(start, vectors(rows, "px py pz"), rows["q"]),
        )
        collisions = _table(z=z, kind=np.full(len(z), "pileup"))
        try:
            truth = Truth(event, collisions, particles, crossings, detector=self._detector)
        except ValueError as error:
            raise Error(f"{self.folder}: {error}") from None
        truth._hit_weights = owners["weight"]
        return truth, hits
