"""A table whose columns are NumPy arrays."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Rows:
    """`rows.pt` and `rows["pt"]` give a column, and `dict(rows)` all of them. A mask, slice or indices give rows."""

    def __init__(self, columns: Mapping[str, Array]) -> None:
        vars(self).update(columns)

    def keys(self) -> Iterable[str]:
        return vars(self).keys()

    def __contains__(self, name: str) -> bool:
        return name in vars(self)

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    @overload
    def __getitem__(self, key: str) -> Array: ...
    @overload
    def __getitem__(self, key: Array | slice) -> "Rows": ...
    def __getitem__(self, key: str | Array | slice) -> Any:
        if isinstance(key, str):
            return vars(self)[key]
        if isinstance(key, np.ndarray) and key.dtype == bool and len(key) == len(self):
            key = np.flatnonzero(key)  # once, and not for each column
        return Rows({name: column[key] for name, column in vars(self).items()})

    def __getattr__(self, name: str) -> Array:
        raise AttributeError(f"the table has no column {name!r}, but {', '.join(self.keys())}.")

    def __repr__(self) -> str:
        return f"<{len(self)} rows of {', '.join(self.keys())}>"


def concatenate(pieces: Sequence[Rows]) -> Rows:
    """The pieces have the same columns, and there is at least one."""
    if len(pieces) == 1:
        return pieces[0]
    return Rows({name: _join([piece[name] for piece in pieces]) for name in vars(pieces[0])})


def _join(columns: list[Array]) -> Array:
    if columns[0].ndim == 2:
        width = max(column.shape[1] for column in columns)
        columns = [widened(column, width) for column in columns]
    return np.concatenate(columns)


def converted(values: Any, dtype: Any) -> Array:
    """Raises ValueError where NumPy's conversion would silently give another integer."""
    given = np.asarray(values)
    dtype = np.dtype(dtype)
    if given.dtype == dtype or given.dtype.kind == dtype.kind == "U":
        return given
    if given.dtype.kind == "i" and dtype.kind in "iu":  # the usual case, which needs no comparison of each value
        limits = np.iinfo(dtype)
        if limits.min <= int(given.min(initial=0)) and int(given.max(initial=0)) <= limits.max:
            return given.astype(dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        column = given.astype(np.str_ if dtype.kind == "U" else dtype)
    if column.dtype.kind in "iub" and (changed := column != given).any():
        raise ValueError(f"{given[changed][0]} is no whole number of type {column.dtype.name}")
    return column


def padded(values: Array, lengths: Array, least_width: int = 0) -> NDArray[np.int32]:
    """Makes a row of each of the lists that stand one after another in `values`, and fills it up with -1."""
    width = int(lengths.max(initial=least_width))
    lists = np.full((len(lengths), width), -1, np.int32)
    lists[np.arange(width) < lengths[:, None]] = values
    return lists


def widened(lists: Array, width: int) -> Array:
    """Cuts or fills up the rows that `padded` has made."""
    missing = width - lists.shape[1]
    return lists[:, :width] if missing <= 0 else np.pad(lists, ((0, 0), (0, missing)), constant_values=-1)
