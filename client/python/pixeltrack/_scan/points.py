"""Reconstructs and measures a sample once for each point of a scan."""

import time
from collections import deque
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from .._analysis.measurement import measure
from .._analysis.measures import Figure
from .._analysis.truth import Truth
from .._analysis.truth_files import read_truth
from .._command_line import progress
from .._errors import Error
from .._event import Event
from .._hit_file import read_hits
from .._raw_file import read_raw
from .._reconstructor import Reconstructor
from .values import Value


@dataclass(frozen=True)
class Point:
    settings: dict[str, Value]
    """Those that vary."""
    events: dict[str, int]
    """By status."""
    milliseconds_per_event: float
    figures: dict[str, Figure]
    provenance: list[dict[str, object]]
    warnings: list[str]


class Sample:
    """The events of a data set and their truth, in memory."""

    def __init__(self, folder: Path, most: int | None) -> None:
        self.truth: list[Truth] = list(progress(islice(read_truth(folder), most), "Reading the truth", most))
        if (folder / "raw.bin").exists():
            events = read_raw(folder / "raw.bin")
        else:
            events = read_hits(folder / "hits.csv" if (folder / "true_particles.csv").exists() else folder)
        self.events: list[Event] = list(progress(islice(events, most), "Reading the events", len(self.truth)))
        if not self.events:
            raise Error(f"{folder}: it holds no events.")

    def measure(self, engine: Reconstructor, varied: dict[str, Value]) -> Point:
        measured = measure(engine.stream(self.events, hits=True, long_tracks=True), self.truth)
        seconds = self._time(engine)  # second, so that the engine is warm
        # A figure's private members, which pair events between measurements, would take much memory in a long scan.
        figures = {key: Figure(**public_members(figure)) for key, figure in measured.figures.items()}
        milliseconds = 1e3 * seconds / len(self.events)
        return Point(varied, measured.events, milliseconds, figures, measured.provenance, measured.warnings)

    def _time(self, engine: Reconstructor) -> float:
        """Timing has a pass of its own, since matching needs the hits and would compete for the cores."""
        began = time.perf_counter()
        deque(engine.stream(self.events, long_tracks=True), maxlen=0)
        return time.perf_counter() - began


def public_members(value: object) -> dict[str, Any]:
    return {name: member for name, member in vars(value).items() if not name.startswith("_")}
