"""Reads what `write_parquet` has written, also after pandas, awkward or pyarrow has saved some of its rows again."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet  # type: ignore[import-untyped]

from .._errors import Error, EventError, file_errors
from .._event import BeamSpot, Event
from .._result import Counts, Result
from .._rows import Array, Rows, converted, padded
from .provenance import FORMAT_VERSION, METADATA_KEY
from .stored import BLANK, TABLES, Damaged, StoredResults, make_result

_BATCH_EVENTS = 16
_NEEDED = ("run", "lumisection", "event", "status", "counts", "tracks", "vertices")
_READ = {*_NEEDED, "message", *(each.name for each in fields(Result))}
# The columns that are there since the format's first version. Later ones get their defaults if a file lacks them.
_NEEDED_COLUMNS = {
    "tracks": "phi tip q_over_pt cot_theta zip covariance chi2 fitted quality vertex hit_count hits grade score",
    "vertices": "z weight chi2 ndof pt2",
    "hits": "module x_local y_local var_x var_y x y z iphi charge size_x size_y",
}


class ParquetResults(StoredResults):
    def __init__(self, path: Path, least_grade: str) -> None:
        super().__init__(path, least_grade)
        with self._open() as file:
            self.total = file.metadata.num_rows
            # Other programs drop the metadata when they save a file again.
            about = json.loads((file.metadata.metadata or {}).get(METADATA_KEY.encode(), "{}"))
            if about.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
                raise Error(
                    f"{path}: it has version {about['format_version']} of the format, and this release reads only "
                    f"version {FORMAT_VERSION}. Install a later release."
                )
            self.interruption = about.get("interruption")
            if missing := [name for name in _NEEDED if name not in file.schema_arrow.names]:
                raise Error(f"{path}: it lacks the column {missing[0]}, so it is not a whole file of write_parquet.")

    @contextmanager
    def _open(self) -> Iterator[Any]:
        # Opened here, since pyarrow would read a name as a URL.
        with file_errors(self.path, "read"), self.path.open("rb") as file:
            try:
                yield pa.parquet.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
            except (pa.ArrowException, OSError, ValueError, TypeError, AttributeError) as error:
                raise Error(
                    f"{self.path}: it is neither a folder of result tables nor a sound file of write_parquet: "
                    f"{str(error).strip().rstrip('.')}."
                ) from error

    def __iter__(self) -> Iterator[Result | EventError]:
        with self._open() as file:
            names = [name for name in file.schema_arrow.names if name in _READ]
            for batch in file.iter_batches(_BATCH_EVENTS, columns=names):
                tables = {name: _table(name, batch[name]) for name in names if name in TABLES}
                values = batch.select([name for name in names if name not in TABLES]).to_pylist()
                for index, row in enumerate(values):
                    own = {name: rows[offsets[index] : offsets[index + 1]] for name, (rows, offsets) in tables.items()}
                    yield self._outcome(row, own)

    def _outcome(self, row: dict[str, Any], tables: dict[str, Rows]) -> Result | EventError:
        event = Event(run=row["run"], lumisection=row["lumisection"], number=row.pop("event"))
        status, message = row.pop("status"), row.pop("message", "")
        if status != "ok":
            return EventError(event, status, message)
        row["counts"] = Counts(**{name: count for name, count in row["counts"].items() if name in vars(BLANK.counts)})
        row["beam_spot"] = BeamSpot(*(row.get("beam_spot", {}).get(name, 0) for name in BeamSpot._fields))
        row |= {name: converted(row[name], getattr(BLANK, name).dtype) for name in row if isinstance(row[name], list)}
        try:
            return make_result(row | {"number": event.number}, tables | {"tracks": self._wanted(tables["tracks"])})
        except Damaged as error:
            raise Error(f"{self.path}: event {event.number} {error.cause}. The file is damaged.") from None


def _table(name: str, lists: Any) -> tuple[Rows, list[int]]:
    """The rows of several events, and where each event's begin."""
    lists = _plain(lists)
    records = _plain(lists.flatten())
    blank = vars(getattr(BLANK, name))
    if len(records) == 0:  # pandas then saves no columns
        return Rows(blank), [0] * (len(lists) + 1)
    found = dict(zip((each.name for each in records.type), records.flatten(), strict=True))
    if missing := [column for column in _NEEDED_COLUMNS.get(name, next(iter(blank))).split() if column not in found]:
        raise ValueError(f"its {name} lack the column {missing[0]}")
    columns = {column: _column(found[column], empty) for column, empty in blank.items() if column in found}
    if name in ("hits", "vertices") and not all(np.isfinite(column).all() for column in columns.values()):
        raise ValueError(f"its {name} have a value that is missing or not finite")
    return Rows(columns), [0, *np.cumsum(lists.value_lengths().to_numpy()).tolist()]


def _column(array: Any, empty: Array) -> Array:
    array = _plain(array)
    if empty.dtype.kind == "U":
        names = array.cast(pa.string()).dictionary_encode()
        return np.asarray(np.array(names.dictionary.to_pylist(), np.str_)[names.indices.to_numpy()])
    if empty.ndim == 2:
        values = converted(_plain(array.flatten()).to_numpy(zero_copy_only=False), empty.dtype)
        return padded(values, array.value_lengths().to_numpy())
    rows = len(array)
    for _ in empty.shape[1:]:
        array = _plain(array.flatten())
    # The copy can be changed, as a server's columns can. pandas saves NaN as null, which becomes NaN again here.
    numbers = array.to_numpy(zero_copy_only=False, writable=True)
    return np.asarray(numbers.reshape(rows, *empty.shape[1:]))


def _plain(array: Any) -> Any:
    """awkward wraps each array that it saves in a type of its own."""
    return array.storage if isinstance(array, pa.ExtensionArray) else array
