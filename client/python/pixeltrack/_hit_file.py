"""Reads events of hits, through the engine's readers."""

import os
import warnings
from collections.abc import Iterator
from functools import partial

from ._engine import engine_errors, native
from ._errors import StrPath
from ._event import Event, HitInput


def read_hits(path: StrPath, *, run: int = 1, lumisection: int = 1) -> Iterator[Event]:
    """Yields the events of a hits.csv, or of a folder of TrackML's events with their detectors.csv, one at a time.

    It needs the package pixeltrack-engine, and raises `Error` where it cannot read on.
    """
    warn = partial(warnings.warn, stacklevel=2)
    with engine_errors():
        reader = native().TrackmlReader(path, path, warn) if os.path.isdir(path) else native().HitFileReader(path, warn)
        for number, hits in iter(reader.read, None):
            yield Event(hits=HitInput(*hits), run=run, lumisection=lumisection, number=number)
