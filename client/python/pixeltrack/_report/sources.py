"""Tells which kind of detector and of truth a folder holds."""

from pathlib import Path

from .._errors import Error
from . import trackml
from .detector import PHASE1, Detector, read_description
from .inputs import TruthReader


def _description_in(folder: Path) -> Path | None:
    candidates = (folder / "detector.toml", trackml.plain_or_gzipped(folder / "detectors.csv"))
    return next((path for path in candidates if path.exists()), None)


def find_detector(named: Path | None, truth: Path | None) -> Detector:
    """The detector of the file or folder that is `named`, else that of the truth's folder, else Phase-1."""
    if named is not None:
        path = _description_in(named) if named.is_dir() else named
        if path is None:
            raise Error(f"{named}: it has neither a detector.toml nor TrackML's detectors.csv.")
    else:
        path = None if truth is None else _description_in(truth)
    if path is None:
        return PHASE1
    return trackml.read_detector(path) if ".csv" in path.suffixes else read_description(path)


def open_truth(folder: Path, detector: Detector) -> TruthReader | trackml.TrackmlTruthReader:
    is_trackml = isinstance(detector, trackml.TrackmlDetector) or trackml.list_events(folder)
    if is_trackml and not (folder / "true_particles.csv").exists():
        return trackml.TrackmlTruthReader(folder, detector)
    return TruthReader(folder, detector)
