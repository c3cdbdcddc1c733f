"""Reads a folder of result tables (docs/formats.md), and checks that the tables belong together."""

import math
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import EventError, file_errors
from .._event import Event
from .._result import Counts, Result
from .._rows import Rows
from .csv_cells import Layout
from .csv_table import CsvFile, CsvTable, plain_or_gzipped
from .stored import GRADES, PROVENANCE, Damaged, StoredResults, check_helices, make_result

_VARIANCES = ["var_phi", "var_tip", "var_qpt", "var_cot", "var_zip"]
_FIT = ["charge", "pt", "eta", "phi", "tip", "zip", "chi2", *_VARIANCES]  # empty for an n-tuplet without a fit
_BRIEF_HITS = Layout("module charge size_x size_y", "x_local y_local x y z", numbered_by="hit")
_LAYOUTS = {
    "events": Layout(
        "modules words hits ntuplets tracks vertices errors bunch_crossing run lumisection",
        identifiers="number",
        words={"status": ""},
        optional="bunch_crossing run lumisection number",
    ),
    "hits": Layout(
        f"{_BRIEF_HITS.integers} iphi", f"{_BRIEF_HITS.floats} var_x var_y", optional="iphi", numbered_by="hit"
    ),
    "tracks": Layout(
        "vertex nearest_vertex",
        " ".join([*_FIT, "score"]),
        identifiers="layers",
        words={"quality": "good duplicate bad", "grade": " ".join(GRADES)},
        lists="hits",
        optional="grade score nearest_vertex layers",
        gaps=" ".join(_FIT),
    ),
    "vertices": Layout("ndof", "z chi2 pt2 weight", optional="weight", numbered_by="vertex"),
    "provenance": Layout("wait_us work_us", names=" ".join(PROVENANCE)),
}


class ResultTables(StoredResults):
    """The tables of an interrupted writer may go on with a part of one more event than events.csv lists."""

    def __init__(self, folder: Path, least_grade: str, pool: Executor | None, whole_hits: bool) -> None:
        super().__init__(folder, least_grade)
        self._pool = pool
        self._layouts = _LAYOUTS | {"tracks": replace(_LAYOUTS["tracks"], wanted=self._words)}
        self._whole_hits = whole_hits
        if not whole_hits:
            self._layouts["hits"] = _BRIEF_HITS
        self.interruption = _read_interruption(folder / "incomplete.txt")
        self.total = max(CsvFile(folder / "events.csv", _LAYOUTS["events"]).count_lines() - 1, 0)

    def __iter__(self) -> Iterator[Result | EventError]:
        interrupted = self.interruption is not None
        with ExitStack() as files:
            tables = {
                name: files.enter_context(CsvTable(path, layout, self._pool, interrupted))
                for name, layout in self._layouts.items()
                # Release 0.1 wrote no provenance.csv.
                if (path := plain_or_gzipped(self.path / f"{name}.csv")).exists() or name != "provenance"
            }
            events = tables["events"]
            rows = last = words = hits = 0
            while (event := events.next_event) is not None or not interrupted:
                for name in ("hits", "tracks", "vertices"):
                    if (ahead := tables[name].next_event) is not None and (event is None or ahead < event):
                        raise events.damaged(ahead, f"is only in {name}.csv")
                if event is None:
                    break
                try:
                    outcome = self._outcome({name: table.take(event) for name, table in tables.items()})
                except Damaged as error:
                    raise tables[error.table].damaged(event, error.cause) from None
                rows, last = rows + 1, event
                if isinstance(outcome, Result):
                    words, hits = words + outcome.counts.words, hits + outcome.counts.hits
                yield outcome
        # Only raw data is numbered from 1 without gaps.
        if rows < last and (words or not hits):
            self.warnings = [f"Only {rows} of the events 1 to {last} have a row in events.csv."]

    def _outcome(self, tables: dict[str, Rows]) -> Result | EventError:
        if len(tables["events"]) > 1:
            raise Damaged("events", "has several rows")
        row = {name: column[0].item() for name, column in vars(tables["events"]).items()}
        name = {
            "run": row.get("run", 1),
            "lumisection": row.get("lumisection", 1),
            "number": row.get("number", row["event"]),
        }
        if not all(0 <= row.get(key, 0) < 2**32 for key in _LAYOUTS["events"].integers.split()):
            raise Damaged("events", "has a number that is negative or too large")
        hits, tracks, vertices = tables["hits"], tables["tracks"], tables["vertices"]
        for table, count, found in (
            ("hits", "hits", len(hits)),
            ("tracks", "ntuplets", tracks["stands_for"].sum() if self._words else len(tracks)),
            ("tracks", "tracks", np.count_nonzero(tracks["quality"] == "good")),
            ("vertices", "vertices", len(vertices)),
        ):
            if found != row[count]:
                raise Damaged(table, f"has {found} {count}, but events.csv says {row[count]}")
        if row["status"] != "ok":
            if len(hits) or len(tracks):
                raise Damaged("events", f"has hits or tracks, but its status is {row['status']!r} and not 'ok'")
            return EventError(Event(**name), row["status"], "the tables do not keep the cause.")
        if self._whole_hits and "iphi" not in hits:
            turns = np.arctan2(hits["y"], hits["x"]) / math.tau
            hits = Rows(vars(hits) | {"iphi": np.rint(65536 * turns).astype(np.int32).astype(np.int16)})
        counts = Counts(**{each.name: row[each.name] for each in fields(Counts) if each.name in row})
        return make_result(
            name | {"counts": counts} | _provenance(tables.get("provenance")),
            {"hits": hits, "tracks": _as_in_a_result(self._wanted(tracks)), "vertices": vertices},
        )


def _provenance(rows: Rows | None) -> dict[str, Any]:
    if rows is None:
        return {}
    if len(rows) != 1:
        raise Damaged("provenance", f"has {len(rows)} rows in place of one")
    times = {f"{kind}_seconds": float(rows[f"{kind}_us"][0]) / 1e6 for kind in ("wait", "work")}
    return {name: rows[name][0] for name in PROVENANCE} | times


def _as_in_a_result(tracks: Rows) -> Rows:
    """Turns the columns of tracks.csv into those of `Tracks`, whose `pt` and `eta` then give the table's again."""
    fit = np.array([tracks[name] for name in _FIT])
    fitted = ~np.isnan(fit).any(axis=0)
    if (gap := np.isnan(fit) & ((tracks["quality"] == "good") | ~np.isnan(fit).all(axis=0))).any():
        row, column = np.argwhere(gap.T)[0]
        raise Damaged("tracks", f"has a track on line {tracks['line'][row]} whose {_FIT[column]} is not a number")
    fit[:, ~fitted] = 0
    columns = vars(tracks) | dict(zip(_FIT, fit, strict=True))
    check_helices("tracks", columns["pt"][fitted], columns["eta"])
    covariance = np.zeros((len(tracks), 5, 5), np.float32)
    covariance[fitted] = np.nan  # the table has only the diagonal
    covariance[:, range(5), range(5)] = fit[-len(_VARIANCES) :].T
    return Rows(
        columns
        | {
            "q_over_pt": columns["charge"] / np.where(fitted, columns["pt"], np.float32(1)),
            "cot_theta": np.sinh(columns["eta"], dtype=np.float64),
            "covariance": covariance,
            "fitted": fitted,
            "hit_count": np.count_nonzero(tracks["hits"] >= 0, axis=1),
        }
    )


def _read_interruption(path: Path) -> str | None:
    """Why the tables are incomplete, by the note that their writer has left beside them. None if there is no note."""
    with file_errors(path, "read"):
        if not path.exists():
            return None
        note = path.read_text(encoding="utf-8", errors="replace")
    cause = " ".join(note.partition("Cause:")[2].split()).rstrip(".")
    return cause or "their writer was killed, or is still at work"
