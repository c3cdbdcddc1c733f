"""Reads a CSV table, whole or one event at a time, also after pandas or a spreadsheet has saved it again."""

import csv
import gzip
import itertools
import os
import warnings
import zlib
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from .._errors import Error, file_errors
from .._rows import Rows, concatenate
from .csv_cells import CellParser, Layout, WrongCell

_SEPARATORS = ",;\t"
_HEAD_LINES = 20  # the header is among these; what stands above it is a title
_HEAD_BYTES = 1 << 16
_BLOCK_BYTES = 4 << 20
_LINE_ROOM = 1 << 10
_BLOCKS_AHEAD = 4  # of each table
_USEFUL_THREADS = 4  # more would only wait for the one thread that takes their rows


def useful_threads() -> int:
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 2, _USEFUL_THREADS)


def parsing_pool(threads: int | None = None) -> Executor | None:
    """Threads for several tables to share. With one thread, there is no pool, and the caller's does all the work."""
    threads = threads or useful_threads()
    return ThreadPoolExecutor(threads, "pixeltrack-csv") if threads > 1 else None


def plain_or_gzipped(path: Path) -> Path:
    packed = path.with_name(path.name + ".gz")
    return packed if packed.exists() and not path.exists() else path


class CsvFile:
    """A table, plain or with .gz after its name. If its writer was `interrupted`, it may end within a row.

    Its rows have the layout's columns that the file has, and the column `line`.
    """

    def __init__(self, path: Path, layout: Layout, pool: Executor | None = None, interrupted: bool = False) -> None:
        self.path = plain_or_gzipped(path)
        self._layout = layout
        self._pool = pool
        self._interrupted = interrupted
        self._separator = ","
        self._header: list[str] = []

    def fail(self, cause: str) -> NoReturn:
        raise Error(f"{self.path}: {cause}")

    def read_all(self) -> Rows:
        return concatenate(list(self._read_blocks()))

    def count_lines(self) -> int:
        with self._reading() as file:
            return sum(1 for _ in file)

    def _read_blocks(self) -> Generator[Rows, None, None]:
        """The first block has the columns and no rows."""
        with self._reading() as file:
            line = self._read_header(file) + 1
            parser = CellParser(self._layout, self._header, self._separator)
            yield parser.no_rows()
            for block, clean in self._parsed_ahead(parser, self._whole_rows(file)):
                rows, lines = clean or parser.parse(block, line)
                if clean:
                    rows["line"][:] += line
                line += lines
                yield rows

    @contextmanager
    def _reading(self) -> Iterator[Any]:
        opener: Any = gzip.open if self.path.suffix == ".gz" else open
        try:
            with file_errors(self.path, "read"), opener(self.path, "rb") as file:
                yield file
        except (EOFError, zlib.error):
            self.fail("it is gzipped, but is cut short or corrupt; fetch it again.")
        except WrongCell as error:
            raise Error(f"{self.path}: {error}") from None

    def _parsed_ahead(
        self, parser: CellParser, blocks: Iterator[bytearray]
    ) -> Iterator[tuple[bytearray, tuple[Rows, int] | None]]:
        if self._pool is None:
            yield from ((block, parser.parse_clean(block)) for block in blocks)
            return
        pool = self._pool
        jobs = ((block, pool.submit(parser.parse_clean, block)) for block in blocks)
        ahead = deque(itertools.islice(jobs, _BLOCKS_AHEAD - 1))
        while ahead:
            ahead.extend(itertools.islice(jobs, 1))
            block, job = ahead.popleft()
            yield block, job.result()

    def _whole_rows(self, file: Any) -> Iterator[bytearray]:
        while True:
            # The room at the end lets the block take the rest of its last line without being copied.
            block = bytearray(_BLOCK_BYTES + _LINE_ROOM)
            size = file.readinto(memoryview(block)[:_BLOCK_BYTES])
            if size == 0:
                return
            block[size:] = file.readline()
            # After an odd number of quotes, the newline is within a cell.
            quotes = block.count(b'"') if b'"' in block else 0
            while quotes % 2 and (line := file.readline()):
                block += line
                quotes += line.count(b'"')
            if not block.endswith((b"\n", b"\r")):
                end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
                if self._interrupted or not block[end:].strip():
                    block = block[:end]
                else:
                    self._check_last_line(block[end : end + _HEAD_BYTES].decode(errors="replace"))
            if block:
                yield block

    def _fields(self, line: str, separator: str) -> list[str]:
        return next(csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=True), [])

    def _read_header(self, file: Any) -> int:
        """Chooses the line and the separator that give most of the wanted column names. Returns the line's number."""
        layout, wanted = self._layout, set(self._layout.kinds())
        lines: list[bytes] = file.read(_HEAD_BYTES).splitlines(keepends=True)[:_HEAD_LINES]
        if not lines:
            self.fail("it is empty.")
        texts = [line.decode("utf-8-sig", errors="replace") for line in lines]
        candidates = [
            (number, separator, names)
            for (number, line), separator in itertools.product(enumerate(texts, 1), _SEPARATORS)
            if layout.key in (names := [name.strip().lower() for name in self._fields(line, separator)])
        ]
        if not candidates:
            self.fail(
                f"none of its first {_HEAD_LINES} lines names a column `{layout.key}`. It is not a table of "
                "pixeltrack or TrackML, or is not UTF-8 text with commas, semicolons or tabs between the columns."
            )
        number, self._separator, self._header = max(candidates, key=lambda each: len(wanted.intersection(each[2])))
        for name in layout.kinds():
            if self._header.count(name) > 1:
                self.fail(f"it has several columns named {name}. Delete or rename all but one.")
            if name not in self._header and name not in (*layout.optional.split(), layout.numbered_by):
                self.fail(f"it lacks the column {name}.")
        file.seek(sum(map(len, lines[:number])))
        return number

    def _check_last_line(self, last: str) -> None:
        """A last line without a newline is whole if it has all its fields, though its last value may be cut."""
        fields = self._fields(last, self._separator)
        lacks_a_value = not fields[-1] and any(fields) and self._header[-1] in self._layout.kinds()
        if len(fields) < len(self._header) or lacks_a_value:
            self.fail(f"the file ends within its last line, {last[:160]!r}. It is cut short; write it again.")
        # This does not go into a report, which is the same however the tables were saved.
        warnings.warn(f"{self.path} ends without a newline, so its last value may be cut.", stacklevel=1)


class CsvTable(CsvFile):
    """A table whose events stand in rising order. Use it in a `with` block, which closes the file."""

    def __enter__(self) -> "CsvTable":
        self._blocks = self._read_blocks()
        self._no_rows = next(self._blocks)
        self._events = self._read_events()
        try:
            self._ahead = next(self._events, None)
        except BaseException:
            self._blocks.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._blocks.close()

    @property
    def next_event(self) -> int | None:
        return None if self._ahead is None else int(self._ahead["event"][0])

    def take(self, event: int) -> Rows:
        """Returns the rows of `event`, if any, and skips any rows of earlier events."""
        while self._ahead is not None and self._ahead["event"][0] <= event:
            rows, self._ahead = self._ahead, next(self._events, None)
            if rows["event"][0] == event:
                return self._in_order(rows)
        return self._no_rows

    def damaged(self, event: int, cause: str) -> Error:
        return Error(f"{self.path}: event {event} {cause}. The file is cut short or damaged, or is from another run.")

    def _in_order(self, rows: Rows) -> Rows:
        """Other tables refer to rows by number, so an event that was sorted by another column is sorted back."""
        name, numbers = self._layout.numbered_by, np.arange(len(rows))
        if name not in rows or (rows[name] == numbers).all():
            return rows
        rows = rows[np.argsort(rows[name], kind="stable")]
        if (wrong := np.flatnonzero(rows[name] != numbers)).size:
            line, event, number = (rows[column][wrong[0]] for column in ("line", "event", name))
            self.fail(
                f"line {line}: event {event} has {name} {number} in place of {name} {wrong[0]}. "
                "A row is missing or repeated."
            )
        return rows

    def _read_events(self) -> Iterator[Rows]:
        """Yields the rows of one event at a time. An event may lie across several blocks."""
        pieces: list[Rows] = []
        last = 0
        for rows in filter(len, self._blocks):
            events = rows["event"]
            starts = [0, *(np.flatnonzero(events[1:] != events[:-1]) + 1).tolist()]
            for start, end in itertools.pairwise([*starts, len(rows)]):
                if events[start] < last:
                    self.fail(
                        f"line {rows['line'][start]}: event {events[start]} stands where event {last} or a later one "
                        "must. Sort the table by `event`."
                    )
                if pieces and events[start] != last:
                    yield concatenate(pieces)
                    pieces = []
                pieces.append(rows[start:end])
                last = events[start]
        if pieces:
            yield concatenate(pieces)
