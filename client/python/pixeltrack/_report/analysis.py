"""Goes through a folder of results once, and gathers all that a report says about it."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._errors import Error
from .detector import PHASE1, Detector
from .distributions import Distributions
from .inputs import EventResult, EventTruth, read_interruption, read_results
from .matching import Matches, match
from .measures import Array, Columns, Measures, figure, mean
from .modules import Modules, Occupancy
from .sources import open_truth
from .track_study import TrackStudy
from .trackml_study import TrackmlStudy
from .vertex_study import VertexStudy

DEFAULT_DISPLAYS = 3
# If a smaller share of the hits has a true crossing, the truth is refused as another event's. If a smaller share of the
# crossings has a hit, there is a warning. At pile-up 50 the share is over 99.9 % with the right truth, and under 1 %
# with another event's.
_MIN_MATCHED_SHARE = 0.8
_COUNTS = {
    "words": "Words",
    "hits": "Hits",
    "ntuplets": "N-tuplets",
    "tracks": "Good tracks",
    "vertices": "Vertices",
    "errors": "Faults in the raw data",
}


@dataclass
class Analysis:
    name: str
    events: dict[str, int]  # by status
    complete: bool  # false if the tables' writer was interrupted
    warnings: list[str]
    chapters: dict[str, Measures]
    occupancy: Occupancy
    outlines: Array
    displayed: list[EventResult]
    detector: Detector


def _belong_together(result: EventResult, truth: EventTruth, matches: Matches) -> bool:
    if truth.hit_weights is not None and len(truth.hit_weights) != len(result.hits):
        return False
    if len(truth.crossings) and not np.isnan(truth.crossings["hit"]).any():
        # This truth names its hits, and any share of the hits may be noise.
        return matches.crossings_with_hit == len(truth.crossings)
    # A few hits may lack a crossing, which in a small event can be a large share.
    return matches.hits_with_crossing >= _MIN_MATCHED_SHARE * len(result.hits) - 2


class _TruthStudy:
    def __init__(self, folder: Path, detector: Detector) -> None:
        self._reader = open_truth(folder, detector)
        self._tracks = TrackStudy(detector.max_eta())
        self._challenge: TrackmlStudy | None = None
        self._vertices = VertexStudy()
        self._crossings = self._crossings_with_hit = 0

    def add(self, result: EventResult, results_folder: Path) -> None:
        truth = self._reader.take(result.number)
        matches = match(result, truth)
        if not _belong_together(result, truth, matches):
            raise Error(
                f"{self._reader.folder} is not the truth of {results_folder}: in event {result.number}, a particle "
                f"crosses only {matches.hits_with_crossing} of the {len(result.hits)} hits."
            )
        self._crossings += len(truth.crossings)
        self._crossings_with_hit += matches.crossings_with_hit
        self._tracks.add(result, truth, matches)
        self._vertices.add(result, truth, matches)
        if truth.hit_weights is not None:
            self._challenge = self._challenge or TrackmlStudy()
            self._challenge.add(result, truth, truth.hit_weights)

    def chapters(self) -> dict[str, Measures]:
        challenge = {"TrackML": self._challenge.measures()} if self._challenge else {}
        return challenge | {
            "Track finding": self._tracks.rates(),
            "Resolutions": self._tracks.resolutions(),
            "Pulls": self._tracks.pulls(),
            "Vertices": self._vertices.measures(),
        }

    def warnings(self) -> list[str]:
        if self._crossings_with_hit >= _MIN_MATCHED_SHARE * self._crossings:
            return []
        return [
            f"Only {self._crossings_with_hit} of the {self._crossings} true crossings have a hit. "
            "Either hits are lost, or the truth is of a sample with more pile-up."
        ]


def analyse(
    folder: Path, truth_folder: Path | None, display: Collection[int] | None, detector: Detector = PHASE1
) -> Analysis:
    """`display` names the events to keep for the event display; None stands for the first few."""
    truth = None if truth_folder is None else _TruthStudy(truth_folder, detector)
    statuses = Counter({"ok": 0})
    counts, distributions, modules = Columns(), Distributions(detector), Modules(detector)
    displayed: list[EventResult] = []
    interruption = read_interruption(folder)
    last_event = 0
    for result in read_results(folder, interruption is not None, detector):
        last_event = result.number
        statuses[str(result.counts["status"])] += 1
        if result.counts["status"] != "ok":
            continue
        counts.add(**{name: result.counts[name] for name in _COUNTS})
        distributions.add(result)
        modules.add(result.hits)
        if truth:
            truth.add(result, folder)
        if len(displayed) < DEFAULT_DISPLAYS if display is None else result.number in display:
            displayed.append(result)
    if missing := set(display or ()) - {result.number for result in displayed}:
        raise Error(f"{folder} has no result for event {min(missing)}, which --display names.")
    distributions.add_pixel_charge(folder)

    means = {
        f"{name}_per_event": figure(f"{label} per event", mean(counts[name]), "", "events with a result")
        for name, label in _COUNTS.items()
    }
    chapters = {"Counts": Measures(figures=means)} | (truth.chapters() if truth else {})
    chapters["Distributions"] = Measures(histograms=distributions.histograms)
    # Only raw data is numbered from 1 without gaps.
    came_as_hits = counts["hits"].any() and not counts["words"].any()
    warnings = _event_warnings(statuses, 0 if came_as_hits else last_event, interruption)
    warnings += truth.warnings() if truth else []
    if came_as_hits and detector is PHASE1 and not truth:
        warnings.append("The events came as hits, and are taken to be of CMS Phase-1. --detector names another.")
    complete = interruption is None
    occupancy, outlines = modules.occupancy(), modules.outlines()
    return Analysis(str(folder), dict(statuses), complete, warnings, chapters, occupancy, outlines, displayed, detector)


def _event_warnings(statuses: Counter[str], last_event: int, interruption: str | None) -> list[str]:
    total = statuses.total()
    warnings = []
    if interruption is not None:
        warnings.append(f"The tables are incomplete, and end after {total} events: {interruption}.")
    if total == 0:
        warnings.append("The tables hold no event.")
    if total < last_event:
        warnings.append(f"Only {total} of the events 1 to {last_event} have a row in events.csv.")
    return warnings + [
        f"{count} of {total} events have the status {status}, and are left out of every figure."
        for status, count in statuses.items()
        if status != "ok"
    ]
