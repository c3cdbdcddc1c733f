"""Reads a CSV table, whole or one event at a time, also after pandas or a spreadsheet has saved it again.

pandas parses the rows. This module finds the columns by name, checks the values, and names the line of a wrong one.
"""

import csv
import gzip
import itertools
import os
import sys
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, TextIO

import numpy as np
import pandas  # type: ignore[import-untyped]
from numpy.typing import NDArray

from .._errors import Error, file_errors

Rows = NDArray[Any]  # a structured array, with a field for each column

_SEPARATORS = ",;\t"
_HEAD_LINES = 20  # the header is among these; what stands above it is a title
_LINE_LETTERS = 1 << 16  # no header, and no last row, is looked at beyond this length
_CHUNK_ROWS = 50_000
_MAX_INTEGER = 2.0**53  # whole numbers pass through a double, which holds them exactly up to here


@dataclass
class Layout:
    """The columns to read. Names are separated by spaces."""

    integers: str = ""
    floats: str = ""
    texts: Mapping[str, str] = field(default_factory=dict)  # the words allowed in each, or "" for any text
    optional: str = ""  # floats, which are NaN if the column is missing
    numbered_by: str = ""  # the column that numbers an event's rows from 0; if it is missing, their order does
    numbers_only_if: tuple[str, str] | None = None  # (column, word): numbers are read only in rows with that word
    key: str = "event"  # a whole number that the table always has, and by whose name the header is found
    identifiers: str = ""  # whole numbers of 64 bits, which must not pass through a double


class CsvFile:
    """A table, which is gzipped if its name ends in .gz. If its writer was `interrupted`, it may end within a row."""

    def __init__(self, path: Path, layout: Layout, interrupted: bool = False) -> None:
        self.path = path
        self._layout = layout
        self._interrupted = interrupted
        self._separator = ","
        self._header: list[str] = []
        self._places: dict[str, int] = {}  # the index in the header of each column that is read
        self._type = np.dtype([])

    def fail(self, cause: str) -> NoReturn:
        raise Error(f"{self.path}: {cause}")

    def read_all(self) -> Rows:
        chunks = list(self._read_chunks())
        return np.concatenate([np.empty(0, self._type), *chunks])

    def _open(self, mode: str, **options: Any) -> Any:
        if self.path.suffix == ".gz":
            return gzip.open(self.path, mode, **options)
        return self.path.open(mode, **options)

    def _read_chunks(self) -> Iterator[Rows]:
        try:
            yield from self._parse()
        except (EOFError, zlib.error):
            self.fail("it is gzipped, but is cut short or corrupt; fetch it again.")

    def _parse(self) -> Iterator[Rows]:
        with file_errors(self.path, "read"), self._open("rt", encoding="utf-8-sig", errors="replace") as file:
            header_line = self._find_header(file)
            self._choose_columns()
            unended = self._unended_line()
            if unended and not self._interrupted:
                self._check_last_line(unended)
            try:
                # A spare column shows a row with too many fields, which pandas may otherwise cut without a word.
                frames = pandas.read_csv(
                    file,
                    sep=self._separator,
                    names=range(len(self._header) + 1),
                    header=None,
                    dtype={self._places[name]: str for name in self._layout.identifiers.split()},
                    skiprows=header_line,
                    index_col=False,
                    keep_default_na=False,
                    na_values=[""],
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    chunksize=_CHUNK_ROWS,
                    low_memory=False,
                )
                for frame, following in itertools.pairwise(itertools.chain(frames, [None])):
                    frame.index += header_line + 1
                    ends_within_a_row = following is None and unended and self._interrupted
                    yield self._convert((frame.iloc[:-1] if ends_within_a_row else frame).dropna(how="all"))
            except pandas.errors.ParserError as error:
                self.fail(f"its rows cannot be told apart: {str(error).strip()}. The file is cut short or damaged.")

    def _fields(self, line: str, separator: str) -> list[str]:
        return next(csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=True), [])

    def _find_header(self, file: TextIO) -> int:
        """Chooses the line and the separator that give most of the wanted column names. Returns the line's number."""
        layout = self._layout
        wanted = {*layout.integers.split(), *layout.floats.split(), *layout.texts}
        lines = [file.readline(_LINE_LETTERS) for _ in range(_HEAD_LINES)]
        file.seek(0)
        if not lines[0]:
            self.fail("it is empty.")
        candidates = [
            (number, separator, names)
            for (number, line), separator in itertools.product(enumerate(lines, 1), _SEPARATORS)
            if layout.key in (names := [name.strip().lower() for name in self._fields(line, separator)])
        ]
        if not candidates:
            self.fail(
                f"none of its first {_HEAD_LINES} lines names a column `{layout.key}`. It is not a table of "
                "pixeltrack or TrackML, or is not UTF-8 text with commas, semicolons or tabs between the columns."
            )
        number, self._separator, self._header = max(candidates, key=lambda each: len(wanted.intersection(each[2])))
        return number

    def _choose_columns(self) -> None:
        """Finds the layout's columns in the header, and makes the type of the rows."""
        layout = self._layout
        numbering = [layout.numbered_by] if layout.numbered_by and layout.numbered_by in self._header else []
        types = dict.fromkeys(layout.texts, "O") | dict.fromkeys(
            [layout.key, *numbering, *layout.integers.split()], "i8"
        )
        types |= dict.fromkeys(f"{layout.floats} {layout.optional}".split(), "f4")
        types |= dict.fromkeys(layout.identifiers.split(), "u8")
        for name in types:
            if self._header.count(name) > 1:
                self.fail(f"it has several columns named {name}. Delete or rename all but one.")
            if name not in self._header and name not in layout.optional.split():
                self.fail(f"it lacks the column {name}.")
        self._places = {name: self._header.index(name) for name in types if name in self._header}
        self._type = np.dtype([("line", "i8"), *types.items()])

    def _unended_line(self) -> str:
        """What follows the last newline, unless that is only white space."""
        with self._open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _LINE_LETTERS, 0))
            last: str = file.read().splitlines(keepends=True)[-1].decode(errors="replace")
        return "" if last.endswith(("\n", "\r")) or not last.strip() else last

    def _check_last_line(self, last: str) -> None:
        """A last line without a newline is whole if it has all its fields, though its last value may be cut."""
        fields = self._fields(last, self._separator)
        lacks_a_value = not fields[-1] and any(fields) and self._header[-1] in self._places
        if len(fields) < len(self._header) or lacks_a_value:
            self.fail(f"the file ends within its last line, {last[:160]!r}. It is cut short; write it again.")
        # This goes to standard error and not into the report, which is the same however the tables were saved.
        print(
            f"pixeltrack-report: note: {self.path} ends without a newline, so its last value may be cut.",
            file=sys.stderr,
        )

    def _convert(self, frame: Any) -> Rows:
        """`frame` has its columns by place, and the line numbers as its index."""
        if (spare := frame[len(self._header)].dropna()).size:
            self.fail(f"line {spare.index[0]} has more fields than the header, which has {len(self._header)}.")
        layout = self._layout
        rows = np.zeros(len(frame), self._type)
        rows["line"] = frame.index
        cells = {name: frame[place] for name, place in self._places.items()}
        for name in layout.identifiers.split():
            rows[name] = self._identifiers(name, cells.pop(name))
        if layout.key in cells:
            rows[layout.key] = self._numbers(layout.key, cells.pop(layout.key))
        for name in layout.texts:
            rows[name] = self._texts(name, cells.pop(name))
        for name in layout.optional.split():
            rows[name] = np.nan
        filled = rows[layout.numbers_only_if[0]] == layout.numbers_only_if[1] if layout.numbers_only_if else slice(None)
        for name, column in cells.items():
            rows[name][filled] = self._numbers(name, column.iloc[filled])
        return rows

    def _texts(self, name: str, cells: Any) -> NDArray[Any]:
        codes, distinct = pandas.factorize(cells)
        texts = [str(text).strip().lower() for text in distinct] + [""]  # an empty cell has the code -1
        words = self._layout.texts[name].split()
        sound = np.array([text in words if words else text != "" for text in texts])
        self._require(name, cells, sound[codes], f"one of {', '.join(words)}" if words else "text")
        return np.asarray(np.array(texts, object)[codes])

    def _identifiers(self, name: str, cells: Any) -> NDArray[np.uint64]:
        texts = cells.fillna("").astype(str).str.strip()
        self._require(
            name, cells, np.asarray(texts.str.fullmatch("[0-9]{1,19}"), bool), "a whole number in all its digits"
        )
        return np.array(list(map(int, texts)), np.uint64)

    def _numbers(self, name: str, cells: Any) -> NDArray[np.float64]:
        numbers = cells
        if cells.dtype.kind not in "iuf":
            texts = cells.astype(str).str.strip()
            # Spreadsheets that write a decimal comma put something else between the columns.
            numbers = pandas.to_numeric(texts if self._separator == "," else texts.str.replace(",", "."), "coerce")
        values = np.asarray(numbers, np.float64)
        if self._type[name].kind == "i":
            self._require(name, cells, (np.abs(values) < _MAX_INTEGER) & (values == np.rint(values)), "a whole number")
        else:
            self._require(name, cells, np.abs(values) <= np.finfo(np.float32).max, "a finite number")
        return values

    def _require(self, name: str, cells: Any, sound: NDArray[np.bool_], kind: str) -> None:
        if sound.all():
            return
        place = np.argmin(sound)
        value = cells.iloc[place]
        shown = "missing" if pandas.isna(value) else repr(str(value)[:80])
        self.fail(f"line {cells.index[place]}: {name} is {shown}, but must be {kind}.")


class CsvTable(CsvFile):
    """A table whose events stand in rising order."""

    def __init__(self, path: Path, layout: Layout, interrupted: bool = False) -> None:
        super().__init__(path, layout, interrupted)
        self._events = self._read_events()
        self._ahead = next(self._events, None)

    @property
    def next_event(self) -> int | None:
        return None if self._ahead is None else int(self._ahead["event"][0])

    def take(self, event: int) -> Rows:
        """Returns the rows of `event`, if any, and skips any rows of earlier events."""
        while self._ahead is not None and self._ahead["event"][0] <= event:
            rows, self._ahead = self._ahead, next(self._events, None)
            if rows["event"][0] == event:
                return self._in_order(rows)
        return np.empty(0, self._type)

    def _in_order(self, rows: Rows) -> Rows:
        """Other tables refer to rows by number, so an event that was sorted by another column is sorted back."""
        name = self._layout.numbered_by
        if name not in self._places:
            return rows
        rows = rows[np.argsort(rows[name], kind="stable")]
        if (wrong := np.flatnonzero(rows[name] != np.arange(len(rows)))).size:
            row = rows[wrong[0]]
            self.fail(
                f"line {row['line']}: event {row['event']} has {name} {row[name]} in place of {name} {wrong[0]}. "
                "A row is missing or repeated."
            )
        return rows

    def _read_events(self) -> Iterator[Rows]:
        """Yields the rows of one event at a time. An event may lie across several chunks."""
        pieces: list[Rows] = []
        last = 0
        for rows in filter(len, self._read_chunks()):
            steps = np.diff(rows["event"], prepend=last)
            if (steps < 0).any():
                place = np.argmax(steps < 0)
                line, event = rows["line"][place], rows["event"][place]
                self.fail(
                    f"line {line}: event {event} stands where event {event - steps[place]} or a later one must. "
                    "Sort the table by `event`."
                )
            for piece in filter(len, np.split(rows, np.flatnonzero(steps))):
                if pieces and piece["event"][0] != last:
                    yield np.concatenate(pieces)
                    pieces = []
                pieces.append(piece)
                last = piece["event"][0]
        if pieces:
            yield np.concatenate(pieces)
