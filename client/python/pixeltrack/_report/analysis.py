"""Goes through one or two sets of results and their truth once, and gathers all that a report says about them."""

import heapq
import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from .._analysis.detector import PHASE1, Detector
from .._analysis.event_result import EventResult
from .._analysis.grade_study import LEAST_GRADE
from .._analysis.matching import WrongTruth
from .._analysis.measurement import Measurement, Survey
from .._analysis.measures import Measures
from .._analysis.truth_files import TruthSource
from .._command_line import progress
from .._errors import Error, EventError
from .._formats.csv_table import parsing_pool
from .._formats.reading import open_results
from .._formats.stored import StoredResults
from .._result import Result
from .._rows import Array
from .distributions import Distributions
from .modules import Modules, Occupancy

DEFAULT_DISPLAYS = 3


@dataclass
class Analysis:
    name: str
    measurement: Measurement
    complete: bool  # false if the results' writer was interrupted
    warnings: list[str]
    chapters: dict[str, Measures]  # the measurement's, and the distributions
    occupancy: Occupancy
    outlines: Array
    displayed: list[EventResult]
    detector: Detector


class _Subject:
    """One set of results, while it is read."""

    def __init__(
        self,
        stored: StoredResults,
        truth: TruthSource | None,
        display: Collection[int] | None,
        detector: Detector,
        for_json: bool,
    ) -> None:
        self.stored = stored
        self._truth = truth
        self._display = display
        self._detector = detector
        self._survey = Survey(truth, detector)
        self._distributions = Distributions(detector, for_json)
        self._modules = Modules(detector)
        self._displayed: list[EventResult] = []
        self._lacks_hits = False

    def outcomes(self, most: int | None) -> Iterator[tuple[int, "_Subject", Result | EventError]]:
        for outcome in itertools.islice(self.stored, most):
            yield outcome.number if isinstance(outcome, Result) else outcome.event.number, self, outcome

    def add(self, outcome: Result | EventError) -> None:
        if isinstance(outcome, Result) and (cause := self._detector.unknown_module(outcome.hits.module)):
            raise Error(f"{self.stored.path}: event {outcome.number} {cause}.")
        try:
            result = self._survey.add(outcome)
        except WrongTruth as error:
            assert self._truth
            raise Error(f"{self._truth.name} is not the truth of {self.stored.path}: {error.finding}.") from None
        if result is None:
            return
        self._distributions.add(result)
        self._modules.add(result.hits)
        self._lacks_hits |= not result.has_hits
        wanted = len(self._displayed) < DEFAULT_DISPLAYS if self._display is None else result.number in self._display
        if wanted and result.has_hits:
            self._displayed.append(result)

    def finish(self) -> Analysis:
        path = self.stored.path
        if missing := set(self._display or ()) - {result.number for result in self._displayed}:
            what = "hits" if self._lacks_hits else "result"
            raise Error(f"{path} has no {what} for event {min(missing)}, which --display names.")
        self._distributions.add_pixel_charge(path)
        measurement = self._survey.measurement(self.stored)
        warnings = list(measurement.warnings)
        hits, words = (measurement.figures[f"{name}_per_event"].value for name in ("hits", "words"))
        if self._lacks_hits:
            warnings.append("The results were made without hits=True, so hits, modules and events are not drawn.")
        elif hits and not words and self._detector is PHASE1 and not self._truth:
            warnings.append("The events came as hits, and are taken to be of CMS Phase-1. --detector names another.")
        return Analysis(
            str(path),
            measurement,
            self.stored.interruption is None,
            warnings,
            measurement._chapters | {"Distributions": Measures(histograms=self._distributions.histograms)},
            self._modules.occupancy(),
            self._modules.outlines(),
            self._displayed,
            self._detector,
        )


def analyse(
    paths: Sequence[Path],
    truth_folder: Path | None,
    display: Collection[int] | None,
    detector: Detector = PHASE1,
    events: int | None = None,
    threads: int | None = None,
    for_json: bool = True,
) -> list[Analysis]:
    """`display` names the events of the first results to keep for the event display; None stands for the first few.

    Unless it is `for_json`, it leaves out what the page does not show.
    """
    pool = parsing_pool(threads)
    with ExitStack() as stack:
        if pool:
            stack.enter_context(pool)
        stored = [open_results(path, LEAST_GRADE, pool, whole_hits=for_json) for path in paths]
        truth = stack.enter_context(closing(TruthSource(truth_folder, detector, pool))) if truth_folder else None
        subjects = [
            _Subject(each, truth, () if index else display, detector, for_json) for index, each in enumerate(stored)
        ]
        # The results are read side by side, so that each event's truth is read and matched to its hits only once.
        outcomes = heapq.merge(*(subject.outcomes(events) for subject in subjects), key=lambda each: each[0])
        total = sum(min(each.total, events or each.total) for each in stored)
        for _, subject, outcome in progress(outcomes, "Measuring", total):
            subject.add(outcome)
    return [subject.finish() for subject in subjects]
