"""Goes through some results once, and gathers their figures."""

import os
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import EventError
from .._formats.csv_table import parsing_pool
from .._formats.provenance import Provenance
from .._formats.reading import Results, open_results, outcomes_of
from .._formats.stored import StoredResults
from .._result import Result
from .._rows import Array
from .changes import Change, change
from .detector import PHASE1, Detector
from .event_result import EventResult
from .grade_study import LEAST_GRADE, GradeStudy
from .matching import MIN_MATCHED_SHARE, match_event
from .measures import GROUPS, Curve, EventColumns, Figure, Measures, figure, mean
from .track_study import TrackStudy
from .trackml_study import TrackmlStudy
from .truth_files import Truths, TruthSource
from .vertex_study import VertexStudy

GRADES_TITLE = "Grades and scores"
_COUNTS = {
    "words": "Words",
    "hits": "Hits",
    "ntuplets": "N-tuplets",
    "tracks": "Good tracks",
    "vertices": "Vertices",
    "errors": "Faults in the raw data",
}


@dataclass(frozen=True, eq=False)
class Measurement:
    """The figures of pixeltrack-report, under the keys of its JSON (docs/report.md)."""

    events: dict[str, int]
    """By status. Only those that are "ok" count for the figures."""
    figures: dict[str, Figure] = field(repr=False)
    curves: dict[str, Curve] = field(repr=False)
    provenance: list[dict[str, Any]]
    """Each combination of release, conditions and preset that has made results, with their number as `events`."""
    warnings: list[str]
    _chapters: dict[str, Measures] = field(repr=False)
    _events_by_group: Array = field(repr=False)

    def changes_from(self, other: "Measurement") -> dict[str, Change]:
        """This less the other, for each figure that has a value in both. Events of one number are taken as pairs."""
        changes = {key: change(ours, other.figures[key]) for key, ours in self.figures.items() if key in other.figures}
        return {key: each for key, each in changes.items() if each is not None}


def measure(results: Results, truth: Truths | None = None) -> Measurement:
    """Measures results as they come, against the truth of the same numbers. With truth, they need `hits=True`."""
    with ExitStack() as files:
        survey = Survey(None if truth is None else files.enter_context(closing(TruthSource(truth))))
        is_path = isinstance(results, str | os.PathLike)
        stored = open_results(Path(results), LEAST_GRADE, parsing_pool()) if is_path else None  # type: ignore[arg-type]
        for outcome in stored or outcomes_of(results):
            survey.add(outcome)
        return survey.measurement(stored)


class Survey:
    def __init__(self, truth: TruthSource | None, detector: Detector | None = None) -> None:
        """Without `detector`, it is that of the first event's truth."""
        self._truth = truth
        self._statuses = Counter({"ok": 0})
        self._provenance = Provenance()
        self._counts = EventColumns()
        self._challenge: TrackmlStudy | None = None
        self._vertices = VertexStudy()
        self._crossings = self._crossings_with_hit = 0
        self._choose(detector or PHASE1)
        self._has_detector = detector is not None

    def _choose(self, detector: Detector) -> None:
        max_eta = detector.max_eta()
        self._tracks, self._grades = TrackStudy(max_eta), GradeStudy(max_eta)
        self._has_detector = True

    def add(self, outcome: Result | EventError) -> EventResult | None:
        if isinstance(outcome, EventError):
            self._statuses[outcome.status] += 1
            return None
        self._statuses["ok"] += 1
        self._provenance.add(outcome)
        result = EventResult(outcome)
        self._counts.add(result.number, **{name: getattr(result.counts, name) for name in _COUNTS})
        if self._truth is None:
            self._grades.add(result, None, None)
            return result
        truth = self._truth.take(result.number)
        if not self._has_detector:
            self._choose(truth._detector)
        matches = match_event(result, truth)
        self._crossings += len(truth.crossings)
        self._crossings_with_hit += matches._crossings_with_hit
        for study in (self._tracks, self._grades, self._vertices):
            study.add(result, truth, matches)
        if truth._hit_weights is not None:
            self._challenge = self._challenge or TrackmlStudy()
            self._challenge.add(result, truth, truth._hit_weights)
        return result

    def measurement(self, stored: StoredResults | None) -> Measurement:
        """`stored` is where the results were read from, if anywhere."""
        means = {
            f"{name}_per_event": figure(
                f"{label} per event", self._counts.estimate(mean, name), "", "events with a result"
            )
            for name, label in _COUNTS.items()
        }
        chapters = {"Counts": Measures(figures=means)}
        if self._challenge:
            chapters["TrackML"] = self._challenge.measures()
        if self._truth:
            chapters["Track finding"] = self._tracks.rates()
        chapters[GRADES_TITLE] = self._grades.measures()
        if self._truth:
            chapters["Resolutions"] = self._tracks.resolutions()
            chapters["Pulls"] = self._tracks.pulls()
            chapters["Vertices"] = self._vertices.measures()
        return Measurement(
            dict(self._statuses),
            {key: each for chapter in chapters.values() for key, each in chapter.figures.items()},
            {key: each for chapter in chapters.values() for key, each in chapter.curves.items()},
            self._provenance.entries(),
            self._warnings(stored),
            chapters,
            np.bincount(self._counts["group"], minlength=GROUPS),
        )

    def _warnings(self, stored: StoredResults | None) -> list[str]:
        total = self._statuses.total()
        warnings = []
        if stored and stored.interruption is not None:
            warnings.append(f"The tables are incomplete, and end after {total} events: {stored.interruption}.")
        if total == 0:
            warnings.append("The tables hold no event." if stored else "There are no events.")
        warnings += stored.warnings if stored else []
        warnings += [
            f"{count} of {total} events have the status {status}, and are left out of every figure."
            for status, count in self._statuses.items()
            if status != "ok"
        ]
        if self._crossings_with_hit < MIN_MATCHED_SHARE * self._crossings:
            warnings.append(
                f"Only {self._crossings_with_hit} of the {self._crossings} true crossings have a hit. "
                "Either hits are lost, or the truth is of a sample with more pile-up."
            )
        return warnings
