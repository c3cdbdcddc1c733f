"""Converts results to Arrow, with a row for each event, and from there to Parquet and to awkward arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet  # type: ignore[import-untyped]

from .._analysis.truth_files import Truths
from .._errors import Error, StrPath, file_errors
from .._rows import Array, Rows, concatenate
from .entries import Entries, Entry
from .provenance import METADATA_KEY
from .reading import Results, refuse_to_overwrite_a_source


def write_parquet(path: StrPath, results: Results, *, truth: Truths | None = None) -> int:
    """Writes a row for each outcome as the results come, and returns the number of rows.

    An `EventError` is a row with its status and empty tables. If `results` raises, the file holds what came before.
    """
    entries = Entries(results, truth)
    refuse_to_overwrite_a_source(path)
    schema = _table([entries.blank]).schema
    # Few floats repeat, so a dictionary of them would only cost time.
    repeating = [leaf for each in schema for leaf, kind in _leaves(each.name, each.type) if kind != pa.float32()]
    # Opened here, since pyarrow would read a name as a URL.
    with (
        file_errors(path, "write"),
        open(path, "wb") as file,
        pa.parquet.ParquetWriter(
            file, schema, compression="zstd", use_dictionary=repeating, write_page_checksum=True
        ) as writer,
    ):
        try:
            for batch in entries.batches():
                writer.write_table(_table(batch))
        except KeyboardInterrupt as error:
            entries.interruption = error
        writer.add_key_value_metadata({METADATA_KEY: entries.provenance.metadata(entries.interruption)})
    return entries.finish()


def to_awkward(results: Results, *, truth: Truths | None = None) -> Any:
    """An awkward array with a record for each outcome, as in `events.tracks.pt`. Needs the extra `awkward`."""
    try:
        import awkward  # type: ignore[import-untyped]
    except ImportError as error:
        raise Error("awkward arrays need awkward: install the package with its extra `awkward`.") from error

    entries = Entries(results, truth)
    tables = [_table(batch) for batch in entries.batches()] or [_table([entries.blank]).slice(0, 0)]
    entries.finish()
    return awkward.from_arrow(pa.concat_tables(tables))


def _table(batch: Sequence[Entry]) -> Any:
    return pa.Table.from_struct_array(_struct({name: _column([entry[name] for entry in batch]) for name in batch[0]}))


def _column(values: list[Any]) -> Any:
    """From one value of an entry for each event."""
    if isinstance(values[0], str):
        return pa.array(values, pa.string())
    if isinstance(values[0], dict):
        return _struct({name: _column([value[name] for value in values]) for name in values[0]})
    if isinstance(values[0], Rows):
        content = _struct({name: _flat(column) for name, column in vars(concatenate(values)).items()})
    elif values[0].ndim:
        content = pa.array(np.concatenate(values))
    else:
        return pa.array(np.array(values))
    return _lists(content, np.array(list(map(len, values))))


def _flat(column: Array) -> Any:
    """A table's column: of numbers, of names, of lists that are filled up with -1, or of matrices."""
    if column.ndim == 1:
        return pa.array(column, pa.string() if column.dtype.kind == "U" else None)
    if column.ndim == 2:
        return _lists(pa.array(column[column >= 0]), np.count_nonzero(column >= 0, axis=1))
    array = pa.array(column.ravel())
    for size in column.shape[:0:-1]:
        array = pa.FixedSizeListArray.from_arrays(array, type=pa.list_(_field("element", array), size))
    return array


def _field(name: str, array: Any) -> Any:
    """Nothing is ever null, which spares readers the masks and awkward its option types."""
    return pa.field(name, array.type, nullable=False)


def _struct(columns: dict[str, Any]) -> Any:
    return pa.StructArray.from_arrays(list(columns.values()), fields=[_field(*each) for each in columns.items()])


def _lists(content: Any, lengths: Array) -> Any:
    offsets = np.concatenate(([0], np.cumsum(lengths))).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, content, pa.list_(_field("element", content)))


def _leaves(path: str, kind: Any) -> list[tuple[str, Any]]:
    """Parquet's name and the type of each column of plain values within `kind`."""
    if pa.types.is_struct(kind):
        return [leaf for each in kind for leaf in _leaves(f"{path}.{each.name}", each.type)]
    return _leaves(f"{path}.list.element", kind.value_type) if pa.types.is_nested(kind) else [(path, kind)]
