"""The settings and values that the command line of pixeltrack-scan names."""

import math
from argparse import ArgumentTypeError
from contextlib import suppress

import numpy as np

Value = bool | int | float | str

MAX_POINTS = 10_000
_ROUNDING = 1e-3  # of a step: how far a range's value may move to have fewer digits


def setting_argument(text: str) -> tuple[str, Value]:
    """NAME=VALUE"""
    name, value = _split(text, "NAME=VALUE")
    return name, _value(value)


def variation_argument(text: str) -> tuple[str, list[Value]]:
    """NAME=A,B,C or NAME=FIRST:LAST:COUNT, with :log after it for equal ratios in place of equal steps."""
    name, values = _split(text, "NAME=A,B,C or NAME=FIRST:LAST:COUNT")
    if ":" in values:
        return name, _range(values)
    listed = [value.strip() for value in values.split(",")]
    if not all(listed):
        raise ArgumentTypeError(f"{values!r} has an empty value")
    return name, list(map(_value, listed))


def as_text(value: Value) -> str:
    """As a settings file spells it, but for the quotes."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _split(text: str, form: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not name or not value:
        raise ArgumentTypeError(f"{text!r} is not of the form {form}")
    return name, value


def _value(text: str) -> Value:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text.strip("\"'")


def _range(text: str) -> list[Value]:
    parts = [part.strip() for part in text.split(":")]
    is_logarithmic = parts[-1].lower() == "log"
    try:
        first_text, last_text, count_text = parts[:-1] if is_logarithmic else parts
        first, last, count = float(first_text), float(last_text), int(count_text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not of the form FIRST:LAST:COUNT, as in 0.001:0.004:20") from None
    if not math.isfinite(last - first) or not 2 <= count <= MAX_POINTS:
        raise ArgumentTypeError(f"{text!r} must have finite ends, and a count from 2 to {MAX_POINTS}")
    if is_logarithmic and min(first, last) <= 0:
        raise ArgumentTypeError(f"{text!r} is logarithmic, so both ends must be above 0")
    exact = np.geomspace(first, last, count) if is_logarithmic else np.linspace(first, last, count)
    tolerances = _ROUNDING * np.abs(np.gradient(exact))
    tolerances[[0, -1]] = 0
    return list(map(_shortest, exact.tolist(), tolerances.tolist()))


def _shortest(value: float, tolerance: float) -> Value:
    """The nearby number with the fewest digits, so that the table can show exactly what was used."""
    candidates = [0.0, *(float(f"{value:.{digits}g}") for digits in range(1, 18))]
    shortest = next(each for each in candidates if abs(each - value) <= tolerance)
    return int(shortest) if shortest.is_integer() else shortest
