"""Tells which detector a file or a folder describes."""

from functools import lru_cache
from pathlib import Path

from .._errors import Error, file_errors
from .._formats.csv_table import plain_or_gzipped
from . import trackml
from .detector import PHASE1, Detector, read_description


def _description_in(folder: Path) -> Path | None:
    candidates = (folder / "detector.toml", plain_or_gzipped(folder / "detectors.csv"))
    return next((path for path in candidates if path.exists()), None)


def find_detector(named: Path | None, truth: Path | None = None) -> Detector:
    """The detector of the file or folder that is `named`, else that of the truth's folder, else Phase-1."""
    if named is not None:
        path = _description_in(named) if named.is_dir() else named
        if path is None:
            raise Error(f"{named}: it has neither a detector.toml nor TrackML's detectors.csv.")
    else:
        path = None if truth is None else _description_in(truth)
    if path is None:
        return PHASE1
    with file_errors(path, "read"):
        return _read(path, path.read_bytes())


@lru_cache(maxsize=2)
def _read(path: Path, content: bytes) -> Detector:
    """The truth of each event may name the same file. `content` tells the cache whether that has changed."""
    return trackml.read_detector(path) if ".csv" in path.suffixes else read_description(path)
