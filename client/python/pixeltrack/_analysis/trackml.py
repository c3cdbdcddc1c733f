"""Reads TrackML's detector, with our units and our numbers of modules (docs/trackml.md)."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .._formats.csv_cells import Layout
from .._formats.csv_table import CsvFile
from .._rows import Array, Rows
from .detector import Detector, outlines_of

FIELD_OF_ONE_TESLA = 0.00299792458  # GeV/cm, so that pT = field * radius

MM_PER_CM = 10
TESLA = 2  # at the centre
_MATERIAL = 0.01  # of a module, in radiation lengths, judging by the kinks of its tracks
_BARREL_VOLUME = 8
# The volume and the layer_id of each of our layers.
_LAYERS = [(8, i) for i in range(2, 9, 2)] + [(9, i) for i in range(2, 15, 2)] + [(7, i) for i in range(14, 1, -2)]

ADDRESS = "volume_id layer_id module_id"
_MODULES = Layout(ADDRESS, "cx cy cz rot_xu rot_yu rot_zu rot_xv rot_yv rot_zv module_maxhu module_hv", key="module_id")


@dataclass
class TrackmlDetector(Detector):
    numbers: dict[tuple[int, int, int], int] = field(default_factory=dict)  # ours, by volume, layer and module


def list_events(folder: Path) -> list[int]:
    """The events of which the folder has the truth."""
    pattern = f"event{'[0-9]' * 9}-truth.csv"
    return sorted({int(path.name[5:14]) for end in ("", ".gz") for path in folder.glob(pattern + end)})


def vectors(rows: Rows, names: str) -> Array:
    return np.column_stack([rows[name] for name in names.split()]).astype(float)


def addresses(rows: Rows) -> list[tuple[int, int, int]]:
    return list(zip(*(rows[name].tolist() for name in ADDRESS.split()), strict=True))


def read_detector(path: Path) -> TrackmlDetector:
    file = CsvFile(path, _MODULES)
    rows = file.read_all()
    rows = rows[np.argsort(rows["module_id"], kind="stable")]
    detector = TrackmlDetector("trackml", tesla=TESLA)
    for volume, layer in _LAYERS:
        own = rows[(rows["volume_id"] == volume) & (rows["layer_id"] == layer)]
        detector.numbers |= {address: detector.module_count + i for i, address in enumerate(addresses(own))}
        axes = vectors(own, "rot_xu rot_yu rot_zu"), vectors(own, "rot_xv rot_yv rot_zv")
        outlines = outlines_of(vectors(own, "cx cy cz"), *axes, own["module_maxhu"], own["module_hv"])
        detector.add_layer(volume == _BARREL_VOLUME, outlines / MM_PER_CM, _MATERIAL)
    if not detector.module_count:
        file.fail("it lists no module of the pixel volumes 7, 8 and 9.")
    return detector
