"""Writes results as a ROOT tree."""

from typing import Any

import numpy as np

from .._analysis.truth import KINDS, PROCESSES
from .._analysis.truth_files import Truths
from .._errors import Error, StrPath, file_errors
from .._messages import ENUM_COLUMNS
from .._rows import Array, Rows
from .entries import Entries, Entry, spread_out
from .provenance import METADATA_KEY
from .reading import Results, refuse_to_overwrite_a_source

_ENUMS = ENUM_COLUMNS | {"process": np.array(PROCESSES), "kind": np.array(KINDS)}


def write_root(path: StrPath, results: Results, *, truth: Truths | None = None) -> int:
    """Writes the TTree `Events` as the results come, and returns its number of entries. Needs the extra `root`.

    An `EventError` is an entry with its status and empty tables. If `results` raises, the file holds what came before.
    """
    try:
        import uproot  # type: ignore[import-untyped]
    except ImportError as error:
        raise Error("writing ROOT files needs uproot: install the package with its extra `root`.") from error

    entries = Entries(results, truth)
    refuse_to_overwrite_a_source(path)
    blank = _branches(entries.blank)
    types = {name: "string" if isinstance(each, str) else _branch([each]).type.content for name, each in blank.items()}
    # Opened here, since uproot would read a name as a URL.
    with file_errors(path, "write"), open(path, "w+b") as file, uproot.recreate(file) as directory:
        tree = directory.mktree("Events", types)
        for batch in entries.batches():
            basket = list(map(_branches, batch))
            tree.extend({name: _branch([branches[name] for branches in basket]) for name in types})
        directory[METADATA_KEY] = entries.provenance.metadata(entries.interruption)
    return entries.finish()


def _branches(entry: Entry) -> dict[str, Any]:
    """An event's values by branch: a number, a string, a list of numbers, or a table."""
    branches = {}
    for name, value in spread_out(entry).items():
        if not isinstance(value, Rows):
            branches[name] = value
            continue
        prefix = "vertex" if name == "vertices" else name.replace("_", "").removesuffix("s")
        columns = {key: _as_numbers(key, column) for key, column in vars(value).items()}
        # The columns of a table share the branch that counts its rows, as in CMS's NanoAOD. Wider ones have their own.
        narrow = {key: column for key, column in columns.items() if column.ndim == 1}
        branches[prefix] = np.rec.fromarrays(list(narrow.values()), [(key, narrow[key].dtype) for key in narrow])
        branches |= {f"{prefix}_{key}": column.ravel() for key, column in columns.items() if key not in narrow}
    return branches


def _as_numbers(name: str, column: Array) -> Array:
    """uproot writes no lists of strings, so names become the API's numbers."""
    if column.dtype.kind != "U":
        return column
    return np.asarray(np.argmax(column[:, None] == _ENUMS[name], axis=1), np.uint32)


def _branch(values: list[Any]) -> Any:
    import awkward  # type: ignore[import-untyped]

    if isinstance(values[0], str):
        return awkward.Array(values)
    if values[0].ndim:
        return awkward.unflatten(np.concatenate(values), [len(value) for value in values])
    return awkward.Array(np.array(values))
