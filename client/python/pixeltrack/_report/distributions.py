"""The histograms of `pixeltrack-standalone --histogram`, filled from the results. A test compares the two."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .._analysis.detector import PHASE1, Detector
from .._analysis.event_result import EventResult
from .._analysis.measures import Histogram
from .._errors import Error, file_errors
from .._rows import Array

_GOOD = 2  # a good track's value in the histogram track_quality
# The original's histograms that only the JSON has. They are constant, repeat another, or show only the geometry.
NOT_DRAWN = {
    *("track_quality", "cluster_n", "track_zip_zoom"),
    *("hit_lx", "hit_ly", "hit_lex", "hit_ley", "hit_gx", "hit_gy"),
}
_OF_RAW_DATA = ("digi_n", "cluster_n", "hit_charge", "hit_sizex")


def _hits_per_module(event: EventResult) -> Array:
    counts = np.bincount(event.hits["module"])
    counts = counts[counts > 0]
    without_hits = max(event.counts.modules - len(counts), 0) if event.has_hits else 0  # their pixels made none
    return np.concatenate((counts, np.zeros(without_hits)))


# For each histogram: its label, its number of bins, its two limits, and a function that gives an event's values.
_DEFINITIONS: dict[str, tuple[str, int, float, float, Callable[[EventResult], Any]]] = {
    "digi_n": ("Words per event", 100, 0, 1e5, lambda e: e.counts.words),
    "module_n": ("Modules per event", 100, 1500, 2000, lambda e: e.counts.modules),
    "cluster_n": ("Clusters per event", 200, 5000, 25000, lambda e: e.counts.hits),
    "cluster_per_module_n": ("Clusters per module", 110, 0, 110, _hits_per_module),
    "hit_n": ("Hits per event", 200, 5000, 25000, lambda e: e.counts.hits),
    "hit_lx": ("Hit local x (cm)", 200, -1, 1, lambda e: e.hits["x_local"]),
    "hit_ly": ("Hit local y (cm)", 800, -4, 4, lambda e: e.hits["y_local"]),
    "hit_lex": ("Hit variance in x (cm²)", 100, 0, 5e-5, lambda e: e.hits["var_x"]),
    "hit_ley": ("Hit variance in y (cm²)", 100, 0, 1e-4, lambda e: e.hits["var_y"]),
    "hit_gx": ("Hit x (cm)", 200, -20, 20, lambda e: e.hits["x"]),
    "hit_gy": ("Hit y (cm)", 200, -20, 20, lambda e: e.hits["y"]),
    "hit_gz": ("Hit z (cm)", 600, -60, 60, lambda e: e.hits["z"]),
    "hit_gr": ("Hit r (cm)", 200, 0, 20, lambda e: np.hypot(e.hits["x"], e.hits["y"])),
    "hit_charge": ("Hit charge (electrons)", 400, 0, 4e6, lambda e: e.hits["charge"]),
    "hit_sizex": ("Hit size in x (⅛ pixel)", 800, 0, 800, lambda e: e.hits["size_x"]),
    "hit_sizey": ("Hit size in y (⅛ pixel)", 800, 0, 800, lambda e: e.hits["size_y"]),
    "track_n": ("Tracks per event", 150, 0, 15000, lambda e: len(e.tracks)),
    "track_nhits": ("Hits per track", 3, 3, 6, lambda e: e.hit_counts),
    "track_chi2": ("Track χ² / ndof", 100, 0, 40, lambda e: e.tracks["chi2"]),
    "track_pt": ("Track pT (GeV)", 400, 0, 400, lambda e: e.tracks["pt"]),
    "track_pt_zoom": ("Track pT, below 5 (GeV)", 100, 0, 5, lambda e: e.tracks["pt"]),  # ours alone
    "track_eta": ("Track η", 100, -3, 3, lambda e: e.tracks["eta"]),
    "track_phi": ("Track φ", 100, -3.15, 3.15, lambda e: e.tracks["phi"]),
    "track_tip": ("Track tip (cm)", 100, -1, 1, lambda e: e.tracks["tip"]),
    "track_tip_zoom": ("Track tip, near 0 (cm)", 100, -0.05, 0.05, lambda e: e.tracks["tip"]),
    "track_zip": ("Track zip (cm)", 100, -15, 15, lambda e: e.tracks["zip"]),
    "track_zip_zoom": ("Track zip, near 0 (cm)", 100, -0.1, 0.1, lambda e: e.tracks["zip"]),
    "track_quality": ("Track quality", 6, 0, 6, lambda e: np.full(len(e.tracks), _GOOD)),
    "vertex_n": ("Vertices per event", 60, 0, 60, lambda e: len(e.vertices)),
    "vertex_z": ("Vertex z (cm)", 100, -15, 15, lambda e: e.vertices["z"]),
    "vertex_chi2": ("Vertex χ²", 100, 0, 40, lambda e: e.vertices["chi2"]),
    "vertex_ndof": ("Vertex ndof", 170, 0, 170, lambda e: e.vertices["ndof"]),
    "vertex_pt2": ("Vertex Σ pT² (GeV²)", 100, 0, 4000, lambda e: e.vertices["pt2"]),
}


def _histograms_for(detector: Detector) -> dict[str, Histogram]:
    """The original's bins suit Phase-1. Another detector gets wider ranges, and nothing that only raw data has."""
    histograms = {name: Histogram(*definition[:-1]) for name, definition in _DEFINITIONS.items()}
    if detector is PHASE1:
        return histograms
    r, z = map(math.ceil, detector.reach())
    bins = dict.fromkeys(("hit_gx", "hit_gy"), (200, -r, r)) | {
        "hit_gz": (600, -z, z),
        "hit_gr": (200, 0, r),
        "hit_lx": (400, -10, 10),
        "hit_ly": (800, -20, 20),
        "hit_n": (800, 0, 400_000),
        "module_n": (100, 0, detector.module_count + 1),
        "cluster_per_module_n": (500, 0, 500),
        "track_nhits": (61, 3, 64),
        "track_eta": (100, -5, 5),
        "track_zip": (100, -30, 30),
        "vertex_n": (300, 0, 300),
        "vertex_z": (100, -30, 30),
    }
    histograms |= {name: Histogram(histograms[name].label, *each) for name, each in bins.items()}
    return {name: each for name, each in histograms.items() if name not in _OF_RAW_DATA}


class Distributions:
    def __init__(self, detector: Detector, for_json: bool) -> None:
        wanted = _histograms_for(detector).items()
        self.histograms = {name: each for name, each in wanted if for_json or name not in NOT_DRAWN}

    def add(self, event: EventResult) -> None:
        for name, histogram in self.histograms.items():
            histogram.fill(_DEFINITIONS[name][-1](event), event.group)

    def add_pixel_charge(self, folder: Path) -> None:
        """The tables have no pixels, so digi_adc comes from the same run's histogram file, if that lies beside them."""
        if "hit_charge" not in self.histograms:
            return
        for path in sorted(folder.glob("histograms_*.txt")):
            charge = Histogram("Pixel charge (electrons)", 250, 0, 5e4)
            charge.has_groups = False
            with file_errors(path, "read"):
                lines = {name: rest for name, *rest in filter(None, map(bytes.split, path.read_bytes().splitlines()))}
            try:
                charge.by_group[0] = np.array(lines[b"digi_adc"][3:], np.uint32).reshape(charge.counts.shape)
                hit_charge = [int(count) for count in lines[b"hit_charge"][3:]]
            except (KeyError, ValueError, OverflowError):
                raise Error(f"{path}: digi_adc or hit_charge is missing or damaged. Write the file again.") from None
            if hit_charge == self.histograms["hit_charge"].counts.tolist():
                self.histograms = {"digi_adc": charge} | self.histograms
                return
