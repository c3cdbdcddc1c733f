"""Opens stored results, whichever form they have."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from .._errors import Error, EventError, StrPath
from .._messages import grade_number
from .._result import Result
from .csv_table import parsing_pool
from .parquet_reader import ParquetResults
from .result_tables import ResultTables
from .stored import GRADES, StoredResults

Results = Iterable[Result | EventError] | StrPath

_BEING_READ: WeakKeyDictionary[Any, Path] = WeakKeyDictionary()  # the generators of `read_results`, and their paths


def open_results(path: Path, least_grade: str, pool: Executor | None, whole_hits: bool = True) -> StoredResults:
    """Without `whole_hits`, the hits' variances and `iphi` may be left at 0, since parsing them takes time."""
    if path.is_dir():
        return ResultTables(path, least_grade, pool, whole_hits)
    if not path.exists():
        raise Error(f"{path}: there is no such folder or file.")
    return ParquetResults(path, least_grade)


def read_results(
    path: StrPath, *, least_grade: str = "high_purity", rejected_tracks: bool = False
) -> Iterator[Result | EventError]:
    """Yields the outcomes in a folder of result tables or in a Parquet file, one at a time.

    As from a server, the tracks are the good ones, unless `least_grade` or `rejected_tracks` asks for more. If the
    writer was interrupted, `Error` is raised after the last whole event.
    """
    grade_number(least_grade)  # refuses a wrong one
    stored = open_results(Path(path), GRADES[0] if rejected_tracks else least_grade, parsing_pool())
    outcomes = _outcomes(stored)
    _BEING_READ[outcomes] = stored.path.resolve()
    return outcomes


def _outcomes(stored: StoredResults) -> Iterator[Result | EventError]:
    yield from stored
    if stored.interruption is not None:
        raise Error(f"{stored.path}: the results are incomplete: {stored.interruption}.")


def refuse_to_overwrite_a_source(path: StrPath) -> None:
    """Results are read only as they are written, so a file that is replaced by its own results would be lost."""
    if any(reader.gi_frame and source == Path(path).resolve() for reader, source in list(_BEING_READ.items())):
        raise ValueError(f"{os.fspath(path)} is still being read by read_results. Write to another file.")


def outcomes_of(results: Results) -> Iterable[Result | EventError]:
    if isinstance(results, Result | EventError):
        raise ValueError("the results must be several, such as a list or a stream; for one, give [result].")
    return read_results(results) if isinstance(results, str | os.PathLike) else map(_checked, results)


def _checked(outcome: object) -> Result | EventError:
    if not isinstance(outcome, Result | EventError):
        raise ValueError(
            f"the results must be of the class Result or EventError, but one is of {type(outcome).__name__}."
        )
    return outcome
