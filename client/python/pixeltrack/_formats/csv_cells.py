"""Turns a block of whole CSV rows into checked columns.

Arrow parses a block as our programs write it, without the GIL and without a Python object for any cell. What Arrow
refuses goes to pandas, which takes all that spreadsheets make of a table, and lets us name the line of a wrong value.
"""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
import pyarrow.csv  # type: ignore[import-untyped]

from .._rows import Array, Rows, padded

_MAX_INTEGER = 2.0**53  # pandas passes whole numbers through a double, which holds them exactly up to here
_LONGEST_LIST = 128  # a track on 32 layers, with three more hits picked up on each
_ARROW_BLOCK_BYTES = 1 << 23  # more than ours have, so that each column comes in one piece
_TEXT = pa.dictionary(pa.int32(), pa.string())
_ARROW_TYPES = {
    "integers": pa.int64(),
    "floats": pa.float32(),
    "identifiers": pa.uint64(),
    "words": _TEXT,
    "names": _TEXT,
    "lists": pa.string(),
}


@dataclass
class Layout:
    """The columns to read, by their kind. Names are separated by spaces."""

    integers: str = ""
    floats: str = ""
    identifiers: str = ""  # whole numbers of 64 bits, which must not pass through a double
    words: Mapping[str, str] = field(default_factory=dict)  # the words allowed in each, or "" for any; in lower case
    names: str = ""  # text that keeps its letter case, and may be empty
    lists: str = ""  # whole numbers with spaces between, which become rows that are filled up with -1
    optional: str = ""  # those of the above that the table may lack
    gaps: str = ""  # those of the floats in which a cell without a number is NaN, and no error
    numbered_by: str = ""  # the column that numbers an event's rows from 0; if it is missing, their order does
    key: str = "event"  # a whole number that the table always has, and by whose name the header is found
    # If only rows with one of these words are wanted, others may be left out unread. The column `stands_for` then
    # counts each row together with those of its event that were left out after it.
    wanted: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def kinds(self) -> dict[str, str]:
        kinds = dict.fromkeys(f"{self.key} {self.numbered_by}".split(), "integers") | dict.fromkeys(self.words, "words")
        for kind in ("integers", "floats", "identifiers", "names", "lists"):
            kinds |= dict.fromkeys(getattr(self, kind).split(), kind)
        return kinds


class WrongCell(Exception):
    """Its text says where and why, but not in which file."""


class CellParser:
    def __init__(self, layout: Layout, header: list[str], separator: str) -> None:
        self._layout = layout
        self._separator = separator
        self._width = len(header)
        self._kinds = {name: kind for name, kind in layout.kinds().items() if name in header}
        self._places = {name: header.index(name) for name in self._kinds}
        arrow_types = _ARROW_TYPES | ({"floats": pa.binary()} if layout.wanted else {})  # converted where wanted
        types = {str(self._places[name]): arrow_types[kind] for name, kind in self._kinds.items()}
        self._arrow_options = (
            pa.csv.ReadOptions(
                use_threads=False, block_size=_ARROW_BLOCK_BYTES, column_names=list(map(str, range(len(header))))
            ),
            pa.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, newlines_in_values=True),
            pa.csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=[""], strings_can_be_null=True
            ),
        )

    def no_rows(self) -> Rows:
        types = {"integers": np.int64, "floats": np.float32, "identifiers": np.uint64}
        columns = {
            name: np.empty((0, 0), np.int32) if kind == "lists" else np.empty(0, types.get(kind, np.str_))
            for name, kind in self._kinds.items()
        }
        return self._rows(columns, np.empty(0, np.int64), 1)

    def parse_clean(self, block: bytearray) -> tuple[Rows, int] | None:
        """As `parse` from line 0, but None if anything is unusual or wrong. Threads may call it at once."""
        try:
            table = pa.csv.read_csv(pa.py_buffer(block), *self._arrow_options)
            cells = {
                name: column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
                for name, column in zip(self._kinds, table.columns, strict=True)
            }
            lines = np.arange(len(table))
            if self._layout.wanted:
                lines = self._wanted_lines(cells)
                cells = {name: each.take(lines).cast(_ARROW_TYPES[self._kinds[name]]) for name, each in cells.items()}
            columns = {name: self._clean_column(name, each) for name, each in cells.items()}
        except (pa.ArrowInvalid, WrongCell):
            return None
        return self._rows(columns, lines, np.diff(lines, append=len(table)) if self._layout.wanted else 1), len(table)

    def _rows(self, columns: dict[str, Array], lines: Array, stands_for: Array | int) -> Rows:
        counts = {"stands_for": np.broadcast_to(stands_for, len(lines))} if self._layout.wanted else {}
        return Rows(columns | {"line": lines} | counts)

    def _wanted_lines(self, cells: dict[str, Any]) -> Array:
        """The first line of each event is kept too, so that it can stand for those that follow."""
        events = self._clean_column(self._layout.key, cells[self._layout.key])
        kept = np.concatenate(([True], events[1:] != events[:-1]))
        for name in self._layout.wanted.keys() & cells.keys():
            if cells[name].null_count:
                raise WrongCell
            texts, _ = self._texts(name, cells[name].dictionary.to_pylist())
            kept |= np.isin(texts, self._layout.wanted[name]).take(cells[name].indices.to_numpy())
        return np.flatnonzero(kept)

    def _clean_column(self, name: str, cells: Any) -> Array:
        kind = self._kinds[name]
        has_gaps = name in self._layout.gaps.split()
        if cells.null_count and not has_gaps:
            raise WrongCell
        if kind == "lists":
            return _lists(cells)
        if kind in ("words", "names"):
            texts, sound = self._texts(name, cells.dictionary.to_pylist())
            if not sound.all() or any('"' in text for text in texts):  # a quote after a space is no quote to Arrow
                raise WrongCell
            return np.asarray(texts.take(cells.indices.to_numpy()))
        values: Array = cells.to_numpy(zero_copy_only=False)
        if kind == "floats" and (np.isinf(values).any() if has_gaps else not np.isfinite(values).all()):
            raise WrongCell
        return values

    def parse(self, block: bytearray, first_line: int) -> tuple[Rows, int]:
        """Gives the rows that are not empty, with the column `line`, and the number of lines. Raises `WrongCell`."""
        import pandas  # type: ignore[import-untyped]  # slow to load

        as_text = [self._places[name] for name, kind in self._kinds.items() if kind not in ("integers", "floats")]
        try:
            # A spare column shows a row with too many fields, which pandas may otherwise cut without a word. The first
            # line, which is empty, has it too, so pandas holds all others against that width.
            frame = pandas.read_csv(
                io.StringIO(self._separator * self._width + "\n" + block.decode(errors="replace"), newline=None),
                sep=self._separator,
                header=None,
                dtype=dict.fromkeys(as_text, str),
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )
        except pandas.errors.ParserError as error:
            # pandas counts lines from 1 and rows from 0, both within what it was given.
            start = {"line": first_line - 2, "row": first_line - 1}
            cause = re.sub(r"(line|row) (\d+)", lambda at: f"line {start[at[1]] + int(at[2])}", str(error).strip())
            raise WrongCell(f"its rows cannot be told apart: {cause}. The file is cut short or damaged.") from None
        lines = len(frame) - 1
        frame.index += first_line - 1
        frame = frame.dropna(how="all")
        if (spare := frame[self._width].dropna()).size:
            raise WrongCell(f"line {spare.index[0]} has more fields than the header, which has {self._width}.")
        columns = {name: self._column(name, frame[place]) for name, place in self._places.items()}
        return self._rows(columns, frame.index.to_numpy(), 1), lines

    def _column(self, name: str, cells: Any) -> Array:
        """`cells` is a pandas series, with the line numbers as its index."""
        kind = self._kinds[name]
        if kind in ("integers", "floats"):
            return self._numbers(name, cells)
        stripped = cells.fillna("").astype(str).str.strip()
        if kind == "identifiers":
            # A spreadsheet keeps 15 digits, so only a number of up to 15 may have been through one.
            whole = stripped.str.fullmatch("[0-9]{1,20}|[0-9]{1,15}[.,]0*")
            _require(name, cells, whole, "a whole number in all its digits")
            numbers = [int(text.replace(",", ".").partition(".")[0]) for text in stripped]
            _require(name, cells, [number < 2**64 for number in numbers], "below 2⁶⁴")
            return np.array(numbers, np.uint64)
        if kind == "lists":
            listed = stripped.str.fullmatch("[0-9]{1,9}( +[0-9]{1,9})*") & (stripped.str.count(" +") < _LONGEST_LIST)
            _require(name, cells, listed, f"up to {_LONGEST_LIST} whole numbers with spaces between")
            return _lists(pa.array(stripped.tolist(), pa.string()))
        codes, distinct = stripped.factorize()
        texts, sound = self._texts(name, list(distinct))
        words = self._layout.words.get(name, "").split()
        _require(name, cells, sound[codes], f"one of {', '.join(words)}" if words else "a word")
        return np.asarray(texts[codes])

    def _texts(self, name: str, distinct: list[str]) -> tuple[Array, Array]:
        """The texts as they are kept, and whether each is allowed."""
        texts = [text.strip() for text in distinct]
        if self._kinds[name] == "names":
            return np.array(texts, object), np.ones(len(texts), bool)
        texts = [text.lower() for text in texts]
        words = self._layout.words[name].split()
        sound = [text in words if words else 0 < len(text) < 64 for text in texts]
        # Every row takes the room of the longest text, so one that is wrong is left out.
        kept = [text if is_sound else "" for text, is_sound in zip(texts, sound, strict=True)]
        return np.array(kept, np.str_), np.array(sound, bool)

    def _numbers(self, name: str, cells: Any) -> Array:
        import pandas

        numbers = cells
        if cells.dtype.kind not in "iuf":
            texts = cells.astype(str).str.strip()
            # Spreadsheets that write a decimal comma put something else between the columns.
            numbers = pandas.to_numeric(texts if self._separator == "," else texts.str.replace(",", "."), "coerce")
        values = np.asarray(numbers, np.float64)
        if self._kinds[name] == "integers":
            _require(name, cells, (np.abs(values) < _MAX_INTEGER) & (values == np.rint(values)), "a whole number")
            return values.astype(np.int64)
        is_gap = np.isnan(values) & (name in self._layout.gaps.split())
        _require(name, cells, is_gap | (np.abs(values) <= np.finfo(np.float32).max), "a finite number")
        return values.astype(np.float32)


def _lists(cells: Any) -> Array:
    """`cells` are Arrow's strings."""
    lists = pc.ascii_split_whitespace(cells)
    values, lengths = lists.flatten().cast(pa.int32()).to_numpy(), np.diff(lists.offsets.to_numpy())
    if values.min(initial=0) < 0 or lengths.max(initial=0) > _LONGEST_LIST:
        raise WrongCell
    return padded(values, lengths)


def _require(name: str, cells: Any, sound: Any, kind: str) -> None:
    if np.all(sound):
        return
    place = np.argmin(np.asarray(sound, bool))
    shown = "missing" if cells.isna().iloc[place] else repr(str(cells.iloc[place])[:80])
    raise WrongCell(f"line {cells.index[place]}: {name} is {shown}, but must be {kind}.")
