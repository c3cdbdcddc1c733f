"""Reads TrackML's detector and truth, with our units and our numbers of modules and hits (docs/trackml.md)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .._errors import Error
from .csv_table import CsvFile, Layout, Rows
from .detector import Detector, outlines_of
from .inputs import EventTruth
from .measures import Array

MAX_START_RADIUS = 0.2  # cm; a particle that starts this near the beam counts as a primary
FIELD_OF_ONE_TESLA = 0.00299792458  # GeV/cm, so that pT = field * radius

_MM_PER_CM = 10
_TESLA = 2  # at the centre
_MATERIAL = 0.01  # of a module, in radiation lengths, judging by the kinks of its tracks
_BARREL_VOLUME = 8
# The volume and the layer_id of each of our layers.
_LAYERS = [(8, i) for i in range(2, 9, 2)] + [(9, i) for i in range(2, 15, 2)] + [(7, i) for i in range(14, 1, -2)]
_COLLISION_SHIFT = 52  # the bits of a particle's id from here up number its collision

_ADDRESS = "volume_id layer_id module_id"
_MODULES = Layout(
    _ADDRESS, "cx cy cz rot_xu rot_yu rot_zu rot_xv rot_yv rot_zv module_maxhu module_hv", key="module_id"
)
_HITS = Layout(_ADDRESS, "x y z", key="hit_id")
_TRUTH = Layout(floats="weight", key="hit_id", identifiers="particle_id")
_PARTICLES = Layout("q", "vx vy vz px py pz", key="particle_id", identifiers="particle_id")


@dataclass
class TrackmlDetector(Detector):
    numbers: dict[tuple[int, int, int], int] = field(default_factory=dict)  # ours, by volume, layer and module


def plain_or_gzipped(path: Path) -> Path:
    packed = path.with_name(path.name + ".gz")
    return packed if packed.exists() and not path.exists() else path


def list_events(folder: Path) -> list[int]:
    """The events of which the folder has the truth."""
    pattern = f"event{'[0-9]' * 9}-truth.csv"
    return sorted({int(path.name[5:14]) for end in ("", ".gz") for path in folder.glob(pattern + end)})


def _vectors(rows: Rows, names: str) -> Array:
    return np.column_stack([rows[name] for name in names.split()]).astype(float)


def _addresses(rows: Rows) -> list[tuple[int, int, int]]:
    return list(rows[_ADDRESS.split()].tolist())


def read_detector(path: Path) -> TrackmlDetector:
    file = CsvFile(path, _MODULES)
    rows = np.sort(file.read_all(), order="module_id")
    detector = TrackmlDetector("trackml", tesla=_TESLA)
    for volume, layer in _LAYERS:
        own = rows[(rows["volume_id"] == volume) & (rows["layer_id"] == layer)]
        detector.numbers |= {address: detector.module_count + i for i, address in enumerate(_addresses(own))}
        axes = _vectors(own, "rot_xu rot_yu rot_zu"), _vectors(own, "rot_xv rot_yv rot_zv")
        outlines = outlines_of(_vectors(own, "cx cy cz"), *axes, own["module_maxhu"], own["module_hv"])
        detector.add_layer(volume == _BARREL_VOLUME, outlines / _MM_PER_CM, _MATERIAL)
    if not detector.module_count:
        file.fail("it lists no module of the pixel volumes 7, 8 and 9.")
    return detector


def _table(**columns: Array) -> Rows:
    return np.asarray(np.rec.fromarrays(list(columns.values()), names=list(columns)))  # type: ignore[call-overload]


def _helices(start: Array, momentum: Array, charge: Array) -> dict[str, Array]:
    """Each particle's helix at its closest approach to the beam, in the terms of tracks.csv."""
    pt = np.maximum(np.hypot(momentum[:, 0], momentum[:, 1]), 1e-6)
    curvature = np.where(charge < 0, -1, 1) * _TESLA * FIELD_OF_ONE_TESLA / pt  # clockwise positive
    start_phi = np.arctan2(momentum[:, 1], momentum[:, 0])
    # The centre of the circle times its curvature is (1 + curvature tip) (sin phi, -cos phi).
    x, y = curvature * start[:, 0] + np.sin(start_phi), curvature * start[:, 1] - np.cos(start_phi)
    phi = np.arctan2(x, -y)
    arc = ((phi - start_phi + math.pi) % math.tau - math.pi) / curvature
    slope = momentum[:, 2] / pt
    tip = (np.hypot(x, y) - 1) / curvature
    return {"pt": pt, "eta": np.arcsinh(slope), "phi": phi, "tip": tip, "zip": start[:, 2] - arc * slope}


def _sorted_by(file: CsvFile, key: str) -> Rows:
    rows = np.sort(file.read_all(), order=[key, "line"])
    if (twice := np.flatnonzero(rows[key][1:] == rows[key][:-1])).size:
        first, second = rows[twice[0] : twice[0] + 2]
        file.fail(f"line {second['line']}: {key} {first[key]} is on line {first['line']} too.")
    return rows


class TrackmlTruthReader:
    def __init__(self, folder: Path, detector: Detector) -> None:
        if not isinstance(detector, TrackmlDetector):
            raise Error(f"{folder} has TrackML's truth, but no detectors.csv. Name that file with --detector.")
        self.folder = folder
        self._detector = detector

    def take(self, event: int) -> EventTruth:
        return self._read(event)[0]

    def events_with_hits(self) -> Iterator[tuple[EventTruth, Rows]]:
        """Each event's truth, and the x, y and z of its hits."""
        return map(self._read, list_events(self.folder))

    def _file(self, event: int, kind: str, layout: Layout) -> CsvFile:
        return CsvFile(plain_or_gzipped(self.folder / f"event{event:09}-{kind}.csv"), layout)

    def _pixel_hits(self, event: int) -> Rows:
        file = self._file(event, "hits", _HITS)
        rows = _sorted_by(file, "hit_id")
        rows = rows[np.isin(rows["volume_id"], (7, 8, 9))]
        module = np.array([self._detector.numbers.get(address, -1) for address in _addresses(rows)], int)
        if (module < 0).any():
            file.fail(f"line {rows['line'][module < 0].min()}: the hit is on a module that detectors.csv lacks.")
        return _table(hit_id=rows["hit_id"], module=module, **{axis: rows[axis] / _MM_PER_CM for axis in "xyz"})

    def _read(self, event: int) -> tuple[EventTruth, Rows]:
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
        rows = np.zeros(len(ids), listed.dtype)
        rows[np.searchsorted(ids, listed["particle_id"])] = listed
        start = _vectors(rows, "vx vy vz") / _MM_PER_CM
        primary = (np.hypot(start[:, 0], start[:, 1]) < MAX_START_RADIUS) & (rows["q"] != 0)

        crossings = _table(
            particle=np.searchsorted(ids, owners["particle_id"][made]), module=hits["module"][made], hit=made
        )
        crossed = np.zeros((len(ids), len(self._detector.layers)), bool)
        crossed[crossings["particle"], self._detector.layer_of(crossings["module"])] = True

        # The files list no collisions. Each is put where its particle nearest to the beam starts.
        collision = np.unique(ids >> np.uint64(_COLLISION_SHIFT), return_inverse=True)[1]
        order = np.lexsort((np.hypot(start[:, 0], start[:, 1]), ~primary))
        z = start[order[np.unique(collision[order], return_index=True)[1]], 2]
        particles = _table(
            collision=collision,
            process=np.where(primary, "primary", "secondary"),
            charge=rows["q"],
            layers=crossed.sum(axis=1),
            **_helices(start, _vectors(rows, "px py pz"), rows["q"]),
        )
        return EventTruth(_table(z=z, kind=np.full(len(z), "pileup")), particles, crossings, owners["weight"]), hits
