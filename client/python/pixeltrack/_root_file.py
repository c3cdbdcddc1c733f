"""Writes results as a ROOT tree."""

from collections.abc import Iterable
from dataclasses import asdict, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error, EventError, StrPath, file_errors
from ._event import Event
from ._messages import ENUM_COLUMNS, decode_result, message_class
from ._result import Result, Table

_BASKET_BYTES = 32 << 20  # how much is held before it is written
_BASKET_EVENTS = 1000
_TABLES = {"track": "tracks", "vertex": "vertices", "hit": "hits", "pixel": "pixels", "fault": "faults"}

_Entry = dict[str, Any]  # an event's values by branch: NumPy's numbers, strings, and columns


def write_root(path: StrPath, results: Iterable[Result | EventError]) -> int:
    """Writes the TTree `Events` as the results come, and returns its number of entries. Needs the extra `root`.

    An `EventError` is an entry with its status and empty tables. If `results` raises, the file holds what came before.
    """
    try:
        import uproot  # type: ignore[import-untyped]
    except ImportError as error:
        raise Error("writing ROOT files needs uproot: install the package with its extra `root`.") from error

    blank = _entry(EventError(Event([]), "", ""))
    with file_errors(path, "write"):
        file = uproot.recreate(open(path, "w+b"))  # noqa: SIM115 (uproot closes it; a name would be read as a URL)
    with file:
        tree = file.mktree(
            "Events", {name: _branch_type(value) for name, value in blank.items()}, counter_name=_counter
        )
        basket: list[_Entry] = []
        held = 0

        def flush() -> None:
            entries, basket[:] = basket[:], []
            if entries:
                with file_errors(path, "write"):
                    tree.extend({name: _branch([entry[name] for entry in entries]) for name in blank})

        try:
            for result in results:
                basket.append(_entry(result))
                held += sum(np.asarray(value).nbytes for value in basket[-1].values())
                if held >= _BASKET_BYTES or len(basket) == _BASKET_EVENTS:
                    flush()
                    held = 0
        finally:
            flush()
        return int(tree.num_entries)


def _entry(result: Result | EventError) -> _Entry:
    status = "ok"
    if isinstance(result, EventError):
        status, result = result.status, decode_result(result.event, message_class("ReconstructReply")())
    entry: _Entry = {
        "run": np.uint32(result.run),
        "lumisection": np.uint32(result.lumisection),
        "event": np.uint64(result.number),
        "status": status,
    }
    entry |= {f"count_{name}": np.uint32(count) for name, count in asdict(result.counts).items()}
    for prefix, table in _TABLES.items():
        entry |= {f"{prefix}_{name}": column for name, column in _columns(getattr(result, table)).items()}
    return entry | {f"track_{name}": getattr(result.tracks, name) for name in ("pt", "eta", "charge")}


def _columns(table: Table) -> dict[str, NDArray[Any]]:
    """uproot's branches hold one list of numbers for each entry, so names become numbers and matrices are flattened."""
    columns = {field.name: getattr(table, field.name).ravel() for field in fields(table)}
    for name in columns.keys() & ENUM_COLUMNS.keys():
        columns[name] = np.argmax(columns[name][:, None] == ENUM_COLUMNS[name], axis=1).astype(np.uint32)
    return columns


def _counter(branch: str) -> str:
    """The columns of a table share the branch that counts its rows, as in CMS's NanoAOD."""
    return "n" + (branch if branch in ("track_covariance", "track_hits") else branch.partition("_")[0])


def _branch_type(value: Any) -> str:
    if isinstance(value, str):
        return "string"
    return f"var * {value.dtype}" if value.ndim else str(value.dtype)


def _branch(values: list[Any]) -> Any:
    import awkward  # type: ignore[import-untyped]

    if isinstance(values[0], str):
        return awkward.Array(values)
    if values[0].ndim:
        return awkward.unflatten(np.concatenate(values), [len(value) for value in values])
    return np.array(values)
