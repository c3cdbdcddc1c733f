"""Reads a CSV table one event at a time, and names the line of whatever is wrong with it."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._errors import Error, file_errors

Rows = NDArray[Any]  # a structured array, with a field for each column


class CsvTable:
    """A table whose first column is the event, in rising order. `columns` gives NumPy's type of those to read."""

    def __init__(self, path: Path, columns: dict[str, str]) -> None:
        self.path = path
        self._type = np.dtype(list(columns.items()))
        self._groups = self._read_groups()
        self._places: list[int] = []
        self._first_line = 2  # of the event that was taken last
        self._ahead = next(self._groups, None)

    def fail(self, cause: str) -> NoReturn:
        raise Error(f"{self.path}: {cause}")

    @property
    def next_event(self) -> int | None:
        return self._ahead[0] if self._ahead else None

    def take_lines(self, event: int) -> list[str]:
        """The lines of `event`, if any. Those of earlier events are passed over."""
        while self._ahead and self._ahead[0] <= event:
            found, self._first_line, lines = self._ahead
            self._ahead = next(self._groups, None)
            if found == event:
                return lines
        return []

    def take(self, event: int) -> Rows:
        return self.parse(self.take_lines(event))

    def parse(self, lines: list[str], containing: str = "") -> Rows:
        """Converts those of the lines just taken that have `containing` in them."""
        try:
            return self._convert([line for line in lines if containing in line])
        except ValueError:
            for number, line in enumerate(lines, self._first_line):
                try:
                    self._convert([line] if containing in line else [])
                except ValueError:
                    self._fail_at(number, line, "a value is missing, or is not a finite number of its column's type")
            raise

    def _convert(self, lines: list[str]) -> Rows:
        if not lines:
            return np.empty(0, self._type)
        rows = np.loadtxt(lines, self._type, comments=None, delimiter=",", usecols=self._places, ndmin=1)
        if not all(np.isfinite(rows[name]).all() for name in self._type.names or () if rows[name].dtype.kind == "f"):
            raise ValueError("not finite")
        return rows

    def _fail_at(self, number: int, line: str, cause: str) -> NoReturn:
        self.fail(f"line {number}: {cause}: {line.rstrip()[:160]!r}. The file is damaged; write it again.")

    def _read_groups(self) -> Iterator[tuple[int, int, list[str]]]:
        """Yields each event, the number of its first line, and its lines."""
        with file_errors(self.path, "read"), self.path.open(encoding="utf-8-sig", errors="replace") as file:
            header = file.readline().rstrip("\n").split(",")
            wanted = self._type.names or ()
            if header[0] != "event":
                self.fail("its first line does not start with `event`. It is not a table of pixeltrack.")
            if missing := [name for name in wanted if name not in header]:
                self.fail(f"it lacks the column {missing[0]}.")
            self._places = [header.index(name) for name in wanted]
            number, last = 2, 0
            for key, group in itertools.groupby(file, lambda line: line.partition(",")[0]):
                lines = list(group)
                if not lines[-1].endswith("\n"):
                    self._fail_at(number + len(lines) - 1, lines[-1], "the file ends within this line")
                if not (key.isdecimal() and len(key) < 19 and int(key) > last):
                    self._fail_at(number, lines[0], f"expected the number of an event above {last}")
                last = int(key)
                yield last, number, lines
                number += len(lines)
