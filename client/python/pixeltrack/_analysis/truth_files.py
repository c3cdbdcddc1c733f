"""Reads the truth of pixeltrack-sim and of TrackML, and finds each result's truth by its number."""

import os
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from .._errors import Error, StrPath
from .._formats.csv_cells import Layout
from .._formats.csv_table import CsvTable, parsing_pool, plain_or_gzipped
from .._formats.stored import Damaged
from .._rows import Rows
from . import trackml
from .detector import Detector
from .detector_files import find_detector
from .trackml_truth import TrackmlTruthReader
from .truth import KINDS, PROCESSES, Truth

Truths = Iterable[Truth] | StrPath

_LAYOUTS = {
    "collisions": Layout(floats="x y z", words={"kind": " ".join(KINDS)}, optional="x y", numbered_by="collision"),
    "particles": Layout(
        "collision pdg charge layers",
        "pt eta phi tip zip",
        words={"process": " ".join(PROCESSES)},
        optional="pdg",
        numbered_by="particle",
    ),
    "crossings": Layout("particle module hit", "x_local y_local length_x length_y", optional="hit"),
}
_SIMULATED_HITS = Layout("module", "x y z", numbered_by="hit")


class SimulatedTruthReader:
    def __init__(self, folder: Path, detector: Detector, pool: Executor | None) -> None:
        self.folder = folder
        self._detector = detector
        self._pool = pool
        with ExitStack() as files:
            self._tables = {
                name: files.enter_context(CsvTable(folder / f"true_{name}.csv", layout, pool))
                for name, layout in _LAYOUTS.items()
            }
            self.close = files.pop_all().close

    def __iter__(self) -> Iterator[Truth]:
        while (event := self._tables["collisions"].next_event) is not None:
            yield self.take(event)

    def take(self, event: int) -> Truth:
        """Events must be taken in rising order."""
        rows = {name: table.take(event) for name, table in self._tables.items()}
        if len(rows["collisions"]) == 0:
            self._tables["collisions"].fail(
                f"it lacks event {event}. The results must be of these events, and in the same order."
            )
        try:
            return Truth(event, **rows, detector=self._detector)
        except ValueError as error:
            damage = error.__cause__
            assert isinstance(damage, Damaged)
            raise self._tables[damage.table].damaged(event, damage.cause) from None

    def events_with_hits(self) -> Iterator[tuple[Truth, Rows]]:
        """Each event's truth, and the x, y and z of its hits. Only `pixeltrack-sim --detector` writes those."""
        with CsvTable(self.folder / "hits.csv", _SIMULATED_HITS, self._pool) as table:
            while (event := table.next_event) is not None:
                truth, hits = self.take(event), table.take(event)
                if "hit" not in truth.crossings:
                    self._tables["crossings"].fail("it lacks the column hit.")
                named = truth.crossings["hit"]
                exist = ((named >= 0) & (named < len(hits))).all()
                if not exist or (hits["module"][named] != truth.crossings["module"]).any():
                    raise table.damaged(event, "has other hits than its truth")
                yield truth, hits


def open_truth(folder: Path, detector: Detector, pool: Executor | None) -> SimulatedTruthReader | TrackmlTruthReader:
    if not plain_or_gzipped(folder / "true_particles.csv").exists():
        if isinstance(detector, trackml.TrackmlDetector) or trackml.list_events(folder):
            return TrackmlTruthReader(folder, detector)
        if not any(folder.glob("true_*.csv*")):
            raise Error(f"{folder}: it holds no truth. Give the --output of pixeltrack-sim, or TrackML's folder.")
    return SimulatedTruthReader(folder, detector, pool)


def read_truth(folder: StrPath, *, detector: StrPath | None = None) -> Iterator[Truth]:
    """Yields the truth of each event in a folder of pixeltrack-sim or of TrackML. Keep it in a list to use it often.

    `detector` names a detector.toml or TrackML's detectors.csv. By default it is the folder's own, or CMS Phase-1.
    """
    found = find_detector(None if detector is None else Path(detector), Path(folder))
    with closing(open_truth(Path(folder), found, parsing_pool())) as reader:
        yield from reader


class TruthSource:
    """Gives the truth of an event by its number. A collection has them in any order, and all else in rising order."""

    def __init__(self, truth: Truths, detector: Detector | None = None, pool: Executor | None = None) -> None:
        """`detector` and `pool` are for a folder. Without them, it gets those that `read_truth` would use."""
        self.name = "the truth"
        self._reader: SimulatedTruthReader | TrackmlTruthReader | None = None
        self._kept: dict[int, Truth] = {}
        self._rest: Iterator[Truth] = iter(())
        if isinstance(truth, str | os.PathLike):
            self.name = os.fspath(truth)
            if detector is None:
                detector, pool = find_detector(None, Path(truth)), parsing_pool()
            self._reader = open_truth(Path(truth), detector, pool)
        elif isinstance(truth, Truth):
            self._kept = {truth.number: truth}
        elif isinstance(truth, Collection):
            events: list[Any] = list(truth)
            self._kept = {each.number: each for each in events}
            if len(self._kept) < len(events):
                raise ValueError("the truth has several events of one number, so a result cannot find its own.")
        else:
            self._rest = iter(truth)

    def take(self, number: int) -> Truth:
        if number not in self._kept:
            truth = next((each for each in self._rest if each.number >= number), None)
            if self._reader:
                truth = self._reader.take(number)
            if truth is None or truth.number != number:
                raise Error(
                    f"the truth lacks event {number}. Unless it is a list, it can be used only once, and the results "
                    "must come in rising order."
                )
            self._kept = {number: truth}
        return self._kept[number]

    def close(self) -> None:
        if self._reader:
            self._reader.close()
