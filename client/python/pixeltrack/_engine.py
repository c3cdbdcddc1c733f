"""Finds the compiled engine, which is the package pixeltrack-engine (bindings/ in the checkout)."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

from ._errors import Error

_REMEDY = "Install it from the same checkout, with `pip install ./bindings`."


@cache
def native() -> Any:
    try:
        module = importlib.import_module("pixeltrack_engine._native")
    except ModuleNotFoundError as error:
        raise Error(f"this needs the package pixeltrack-engine. {_REMEDY}") from error
    if module.version != (ours := version("pixeltrack")):
        raise Error(f"pixeltrack is {ours}, but pixeltrack-engine is {module.version}. {_REMEDY}")
    return module


@contextmanager
def engine_errors(kind: type[Exception] = Error) -> Iterator[None]:
    """Raises the engine's errors as `kind`."""
    engine_error = native().Error
    try:
        yield
    except engine_error as error:
        raise kind(str(error)) from None
