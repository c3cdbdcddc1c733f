"""Reads result tables and truth tables, and checks that the tables of a folder belong together."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import file_errors
from .csv_table import CsvTable, Layout, Rows
from .detector import Detector

_LONGEST_TRACK = 128  # 32 layers, with three more hits picked up on each
_MAX_ETA = 80  # not far beyond, cot theta overflows
_EVENTS = Layout("modules words hits ntuplets tracks vertices errors", texts={"status": ""})
_HITS = Layout("module charge size_x size_y", "x_local y_local var_x var_y x y z", optional="iphi", numbered_by="hit")
_TRACKS = Layout(
    "charge vertex",
    "pt eta phi tip zip chi2 var_phi var_tip var_qpt var_cot var_zip",
    optional="score",
    texts={"hits": "", "quality": "good duplicate bad"},
    numbers_only_if=("quality", "good"),
)
_VERTICES = Layout("ndof", "z chi2 pt2", optional="weight", numbered_by="vertex")
_COLLISIONS = Layout(floats="z", texts={"kind": "hard pileup gun"}, numbered_by="collision")
_PARTICLES = Layout(
    "collision charge layers",
    "pt eta phi tip zip",
    texts={"process": "primary decay conversion nuclear"},
    numbered_by="particle",
)
_CROSSINGS = Layout("particle module", "x_local y_local length_x length_y", optional="hit")
_SIMULATED_HITS = Layout("module", "x y z", numbered_by="hit")


@dataclass
class EventResult:
    number: int
    counts: Any  # its row of events.csv
    hits: Rows
    tracks: Rows  # only the good tracks
    track_hits: NDArray[np.int64]  # the numbers of each track's hits, padded with -1
    vertices: Rows

    @property
    def hit_counts(self) -> NDArray[np.intp]:
        return np.asarray(np.count_nonzero(self.track_hits >= 0, axis=1))


@dataclass
class EventTruth:
    collisions: Rows
    particles: Rows
    crossings: Rows  # `hit` is the hit that each made, or NaN where only its place in the module can tell
    hit_weights: NDArray[Any] | None = None  # by hit, for TrackML's score


def _check(table: CsvTable, event: int, holds: Any, otherwise: str) -> None:
    if not np.all(holds):
        table.fail(f"event {event} {otherwise}. The file is cut short or damaged, or is from another run.")


def _check_range(table: CsvTable, event: int, name: str, values: NDArray[Any], end: int, start: int = 0) -> None:
    wrong = values[(values < start) | (values >= end)]
    _check(table, event, len(wrong) == 0, f"names {name} {wrong[0] if len(wrong) else ''}, which does not exist")


def _check_modules(table: CsvTable, event: int, rows: Rows, detector: Detector) -> None:
    if (wrong := rows["module"][(rows["module"] < 0) | (rows["module"] >= detector.module_count)]).size:
        table.fail(
            f"event {event} names module {wrong[0]}, which does not exist in the detector {detector.name}. The file "
            "is damaged, or is of another detector, which --detector must name."
        )


def _check_helices(table: CsvTable, event: int, rows: Rows) -> None:
    _check(table, event, rows["pt"] > 0, "has a pT that is not positive")
    _check(table, event, np.abs(rows["eta"]) < _MAX_ETA, f"has an eta beyond {_MAX_ETA}")


def _track_hits(table: CsvTable, event: int, tracks: Rows) -> NDArray[np.int64]:
    lists = [text.split() for text in tracks["hits"].tolist()]
    sound = all(3 <= len(hits) <= _LONGEST_TRACK and "".join(hits).isdecimal() for hits in lists)
    _check(table, event, sound and all(len(hit) < 10 for hits in lists for hit in hits), "has a broken list of hits")
    width = max(map(len, lists), default=1)
    return np.array([hits + ["-1"] * (width - len(hits)) for hits in lists], np.int64).reshape(-1, width)


def read_interruption(folder: Path) -> str | None:
    """Why the tables are incomplete, by the note that their writer has left beside them. None if there is no note."""
    path = folder / "incomplete.txt"
    with file_errors(path, "read"):
        if not path.exists():
            return None
        note = path.read_text(encoding="utf-8", errors="replace")
    cause = " ".join(note.partition("Cause:")[2].split()).rstrip(".")
    return cause or "their writer was killed, or is still at work"


def read_results(folder: Path, interrupted: bool, detector: Detector) -> Iterator[EventResult]:
    """The tables of an `interrupted` writer may go on with a part of one more event than events.csv lists."""
    events = CsvTable(folder / "events.csv", _EVENTS, interrupted)
    hit_table = CsvTable(folder / "hits.csv", _HITS, interrupted)
    track_table = CsvTable(folder / "tracks.csv", _TRACKS, interrupted)
    vertex_table = CsvTable(folder / "vertices.csv", _VERTICES, interrupted)
    while True:
        number = events.next_event
        if number is None and interrupted:
            return
        for table in (hit_table, track_table, vertex_table):
            if table.next_event is not None:
                _check(
                    events,
                    table.next_event,
                    number is not None and number <= table.next_event,
                    f"is only in {table.path.name}",
                )
        if number is None:
            return
        counts, *repeats = events.take(number)
        _check(events, number, not repeats, "has several rows")
        hits, vertices, ntuplets = hit_table.take(number), vertex_table.take(number), track_table.take(number)
        tracks = ntuplets[ntuplets["quality"] == "good"]
        for table, name, count in (
            (hit_table, "hits", len(hits)),
            (track_table, "ntuplets", len(ntuplets)),
            (track_table, "tracks", len(tracks)),
            (vertex_table, "vertices", len(vertices)),
        ):
            _check(table, number, count == counts[name], f"has {count} {name}, but events.csv says {counts[name]}")
        track_hits = _track_hits(track_table, number, tracks)
        _check_modules(hit_table, number, hits, detector)
        _check_range(track_table, number, "hit", track_hits, len(hits), start=-1)
        _check_range(track_table, number, "vertex", tracks["vertex"], len(vertices), start=-1)
        _check_helices(track_table, number, tracks)
        modules = len(np.unique(hits["module"]))
        _check(events, number, modules <= counts["modules"] <= detector.module_count, f"has hits in {modules} modules")
        yield EventResult(number, counts, hits, tracks, track_hits, vertices)


class TruthReader:
    """Reads the truth of pixeltrack-sim."""

    def __init__(self, folder: Path, detector: Detector) -> None:
        self.folder = folder
        self._detector = detector
        self._collisions = CsvTable(folder / "true_collisions.csv", _COLLISIONS)
        self._particles = CsvTable(folder / "true_particles.csv", _PARTICLES)
        self._crossings = CsvTable(folder / "true_crossings.csv", _CROSSINGS)

    def take(self, event: int) -> EventTruth:
        """Events must be taken in rising order."""
        collisions, particles, crossings = (t.take(event) for t in (self._collisions, self._particles, self._crossings))
        if len(collisions) == 0:
            self._collisions.fail(f"it lacks event {event}. The results must be of these events, each at most once.")
        _check_range(self._particles, event, "collision", particles["collision"], len(collisions))
        _check_range(self._crossings, event, "particle", crossings["particle"], len(particles))
        _check_modules(self._crossings, event, crossings, self._detector)
        _check_helices(self._particles, event, particles)
        crossed = np.zeros((len(particles), len(self._detector.layers)), bool)
        crossed[crossings["particle"], self._detector.layer_of(crossings["module"])] = True
        complete = crossed.sum(axis=1) == particles["layers"]
        _check(self._crossings, event, complete, f"has other layers than {self._particles.path.name} says")
        return EventTruth(collisions, particles, crossings)

    def events_with_hits(self) -> Iterator[tuple[EventTruth, Rows]]:
        """Each event's truth, and the x, y and z of its hits. Only `pixeltrack-sim --detector` writes those."""
        table = CsvTable(self.folder / "hits.csv", _SIMULATED_HITS)
        while (event := table.next_event) is not None:
            truth, hits = self.take(event), table.take(event)
            named = np.nan_to_num(truth.crossings["hit"], nan=-1).astype(int)
            _check_range(self._crossings, event, "hit", named, len(hits))
            _check(table, event, hits["module"][named] == truth.crossings["module"], "has other hits than its truth")
            yield truth, hits
