"""What the readers of stored results share: they make each `Result` from columns, and check it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import EventError
from .._event import Event
from .._messages import COLUMN_DEFAULTS, ENUM_COLUMNS, MESSAGES, decode_result, grades_of
from .._result import MAX_TRACK_HITS, Result, Table
from .._rows import Rows, converted, widened

BLANK = decode_result(Event(), MESSAGES["ReconstructReply"]())  # it has no rows, but the type of every column
TABLES = [each.name for each in fields(Result) if isinstance(getattr(BLANK, each.name), Table)]
PROVENANCE = [each.name for each in fields(Result) if isinstance(getattr(BLANK, each.name), str)]
GRADES: list[str] = ENUM_COLUMNS["grade"].tolist()  # from the worst to the best
MAX_ETA = 80  # not far beyond, cot theta overflows


class Damaged(Exception):
    """An event's rows make no sense. `cause` goes on from "event N"."""

    def __init__(self, table: str, cause: str) -> None:
        super().__init__(table, cause)
        self.table = table
        self.cause = cause


class StoredResults(ABC):
    """The outcomes in a folder or file, with the good tracks and those of `least_grade` or better."""

    def __init__(self, path: Path, least_grade: str) -> None:
        self.path = path
        self.total = 0  # about how many events there are
        self.interruption: str | None = None  # why the writer did not finish
        self.warnings: list[str] = []  # complete once all events are read
        # A track is wanted if it has one of these words. Without any, all tracks are.
        lower_grades = GRADES[GRADES.index(least_grade) : -1]
        self._words = {} if least_grade == GRADES[0] else {"quality": ["good"], "grade": lower_grades}

    @abstractmethod
    def __iter__(self) -> Iterator[Result | EventError]: ...

    def _wanted(self, tracks: Rows) -> Rows:
        wanted = np.full(len(tracks), not self._words)
        for name, words in self._words.items():
            wanted |= name in tracks and np.isin(tracks[name], words)
        return tracks if wanted.all() else tracks[np.flatnonzero(wanted)]


def make_result(values: Mapping[str, Any], tables: Mapping[str, Rows]) -> Result:
    """`values` are the fields that are no tables. What is left out gets its default. Raises `Damaged`."""
    result = replace(BLANK, **values, **{name: _make_table(name, rows) for name, rows in tables.items()})
    tracks = result.tracks
    good = tracks.quality == "good"
    if not ((tracks.hit_count >= 3) & (tracks.hit_count == np.count_nonzero(tracks.hits >= 0, axis=1))).all():
        raise Damaged("tracks", "has a broken list of hits")
    check_range("tracks", "hit", tracks.hits, len(result.hits) or result.counts.hits, start=-1)
    check_range("tracks", "vertex", tracks.vertex, len(result.vertices), start=-1)
    helices = (tracks.phi, tracks.tip, tracks.q_over_pt, tracks.cot_theta, tracks.zip, tracks.chi2)
    finite = np.isfinite(helices).all(axis=0) & np.isfinite(tracks.covariance.diagonal(0, 1, 2)).all(axis=1)
    if not (finite & (tracks.q_over_pt != 0) & tracks.fitted)[good | tracks.fitted].all():
        raise Damaged("tracks", "has a good or fitted track whose fit lacks a number")
    return result


def check_range(table: str, name: str, values: Any, end: int, start: int = 0) -> None:
    if values.size and not start <= values.min() <= values.max() < end:
        raise Damaged(table, f"names {name} {values[(values < start) | (values >= end)][0]}, which does not exist")


def check_helices(table: str, pt: Any, eta: Any) -> None:
    if not (pt > 0).all():
        raise Damaged(table, "has a pT that is not positive")
    if not (np.abs(eta) < MAX_ETA).all():
        raise Damaged(table, f"has an eta beyond {MAX_ETA}")


def completed(name: str, table: Table) -> Any:
    """The table with the usual types and all columns. A program of release 0.1 leaves the later columns empty."""
    rows, blank = len(table), vars(getattr(BLANK, name))
    given = {key: column for key, column in vars(table).items() if len(column) == rows}
    usual = all(
        key in given and (empty.dtype.kind == "U" or given[key].dtype == empty.dtype) for key, empty in blank.items()
    )
    return table if usual else _make_table(name, Rows(given))


def _make_table(name: str, rows: Rows) -> Any:
    blank = getattr(BLANK, name)
    columns = {}
    for column, empty in vars(blank).items():
        try:
            if column in rows:
                columns[column] = converted(rows[column], empty.dtype)
            else:
                columns[column] = np.full((len(rows), *empty.shape[1:]), COLUMN_DEFAULTS.get(column, 0), empty.dtype)
        except ValueError as error:
            raise Damaged(name, f"has a wrong {column}: {error}") from None
    if name == "tracks":
        if "grade" not in rows:
            columns["grade"] = grades_of(columns["quality"], columns["fitted"])
        columns["hits"] = widened(columns["hits"], int(columns["hit_count"].max(initial=MAX_TRACK_HITS)))
    return type(blank)(**columns)
