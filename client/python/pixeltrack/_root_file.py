"""Writes results as a ROOT tree."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error, EventError, StrPath, file_errors
from ._event import Event
from ._messages import ENUM_COLUMNS, MESSAGES, decode_result
from ._result import Result, Table

_BASKET_BYTES = 32 << 20  # how much is held before it is written
_BASKET_EVENTS = 1000
_TABLES = {
    "track": "tracks",
    "vertex": "vertices",
    "hit": "hits",
    "pixel": "pixels",
    "fault": "faults",
    "trackhit": "track_hits",
    "vertexposition": "vertex_positions",
}

_Entry = dict[str, Any]  # an event's values by branch: a number, a string, a list of numbers, or a table


def write_root(path: StrPath, results: Iterable[Result | EventError]) -> int:
    """Writes the TTree `Events` as the results come, and returns its number of entries. Needs the extra `root`.

    An `EventError` is an entry with its status and empty tables. If `results` raises, the file holds what came before.
    """
    try:
        import uproot  # type: ignore[import-untyped]
    except ImportError as error:
        raise Error("writing ROOT files needs uproot: install the package with its extra `root`.") from error

    blank = _entry(EventError(Event([]), "", ""))
    types = {name: "string" if name == "status" else _branch([value]).type.content for name, value in blank.items()}
    source_errors: list[BaseException] = []
    # Opened here, since uproot would read a name as a URL.
    with file_errors(path, "write"), open(path, "w+b") as file, uproot.recreate(file) as directory:
        tree = directory.mktree("Events", types)
        for basket in _baskets(results, source_errors):
            tree.extend({name: _branch([entry[name] for entry in basket]) for name in types})
    if source_errors:
        raise source_errors[0]
    return int(tree.num_entries)


def _baskets(results: Iterable[Result | EventError], errors: list[BaseException]) -> Iterator[list[_Entry]]:
    """What `results` raises goes to `errors`, so that the last basket is still written."""
    basket: list[_Entry] = []
    held = 0
    try:
        for result in results:
            basket.append(_entry(result))
            held += sum(getattr(value, "nbytes", 0) for value in basket[-1].values())
            if held >= _BASKET_BYTES or len(basket) == _BASKET_EVENTS:
                yield basket
                basket, held = [], 0
    except (Exception, KeyboardInterrupt) as error:
        errors.append(error)
    if basket:
        yield basket


def _entry(result: Result | EventError) -> _Entry:
    status = "ok"
    if isinstance(result, EventError):
        status, result = result.status, decode_result(result.event, MESSAGES["ReconstructReply"]())
    entry: _Entry = {
        "run": np.uint32(result.run),
        "lumisection": np.uint32(result.lumisection),
        "event": np.uint64(result.number),
        "status": status,
    }
    entry |= {f"count_{name}": np.uint32(count) for name, count in asdict(result.counts).items()}
    entry |= {f"beam_spot_{name}": np.float32(value) for name, value in result.beam_spot._asdict().items()}
    entry |= {"field": np.float32(result.field), "layer_hits": result.layer_hits}
    for prefix, table in _TABLES.items():
        columns = _columns(getattr(result, table))
        if table == "tracks":
            columns |= {name: getattr(result.tracks, name) for name in ("pt", "eta", "charge")}
        # The columns of a table share the branch that counts its rows, as in CMS's NanoAOD. Wider ones have their own.
        narrow = {name: column for name, column in columns.items() if column.ndim == 1}
        entry[prefix] = np.rec.fromarrays(list(narrow.values()), [(name, narrow[name].dtype) for name in narrow])
        entry |= {f"{prefix}_{name}": column.ravel() for name, column in columns.items() if name not in narrow}
    return entry


def _columns(table: Table) -> dict[str, NDArray[Any]]:
    """uproot writes no lists of strings, so names become the API's numbers."""
    columns = {field.name: getattr(table, field.name) for field in fields(table)}
    for name in columns.keys() & ENUM_COLUMNS.keys():
        columns[name] = np.argmax(columns[name][:, None] == ENUM_COLUMNS[name], axis=1).astype(np.uint32)
    return columns


def _branch(values: list[Any]) -> Any:
    import awkward  # type: ignore[import-untyped]

    if isinstance(values[0], str):
        return awkward.Array(values)
    if values[0].ndim:
        return awkward.unflatten(np.concatenate(values), [len(value) for value in values])
    return awkward.Array(np.array(values))
