"""Converts one table of some results to a pandas frame."""

from typing import Any

import numpy as np
import pandas  # type: ignore[import-untyped]

from .._analysis.truth_files import Truths
from .._rows import Array, Rows, concatenate
from .entries import Entries, Entry, spread_out
from .reading import Results

_EVENT_NAME = ("run", "lumisection", "event")
# The tables whose rows are referred to by number, and what such a row is called.
_ROW_NAMES = {
    "tracks": "track",
    "vertices": "vertex",
    "hits": "hit",
    "vertex_positions": "vertex",
    "particles": "particle",
    "collisions": "collision",
}
_MATRIX_AXES = {"tracks": ("phi", "tip", "q_over_pt", "cot_theta", "zip"), "vertex_positions": ("x", "y", "z")}


def to_pandas(results: Results, table: str = "tracks", *, truth: Truths | None = None) -> Any:
    """A frame with the rows of one table for all events, or with a row for each outcome if `table` is "events".

    Only that table is held in memory. With `truth`, there are also the tables "particles" and "collisions".
    """
    entries = Entries(results, truth)
    tables = ["events", *(name for name, value in entries.blank.items() if isinstance(value, Rows))]
    if table not in tables:
        hint = "" if truth else "; with truth, also particles and collisions"
        raise ValueError(f"the table is {table!r}, but must be one of {', '.join(tables)}{hint}.")
    pieces = [_rows(entries.blank, table)[:0]]
    pieces += [concatenate([_rows(entry, table) for entry in batch]) for batch in entries.batches()]
    entries.finish()
    columns: dict[str, Any] = {}
    for name, column in vars(concatenate(pieces)).items():
        if column.ndim == 1:
            columns[name] = pandas.Categorical(column) if column.dtype.kind == "U" else column
        else:
            columns |= _single_columns(table, name, column)
    return pandas.DataFrame(columns)


def _rows(entry: Entry, table: str) -> Rows:
    if table == "events":
        values = spread_out(entry).items()
        return Rows({name: np.array([value]) for name, value in values if isinstance(value, str | np.generic)})
    count = len(entry[table])
    names = {name: np.full(count, entry[name]) for name in _EVENT_NAME}
    numbers = {_ROW_NAMES[table]: np.arange(count, dtype=np.int32)} if table in _ROW_NAMES else {}
    return Rows(names | numbers | vars(entry[table]))


def _single_columns(table: str, name: str, column: Array) -> dict[str, Array]:
    """A frame has one number in a cell, so a list or a symmetric matrix becomes several columns."""
    if column.ndim == 2:
        return {f"{name}_{place}": values for place, values in enumerate(column.T)}
    axes = _MATRIX_AXES[table]
    return {
        f"var_{axes[i]}" if i == j else f"cov_{axes[i]}_{axes[j]}": column[:, i, j]
        for i, j in zip(*np.triu_indices(len(axes)), strict=True)
    }
