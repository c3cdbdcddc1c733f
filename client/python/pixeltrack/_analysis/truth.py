"""The truth of one event, checked, with what is worked out from it only once."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import StrPath
from .._formats.stored import Damaged, check_helices, check_range
from .._rows import Array, Rows, converted
from .detector import PHASE1, Detector
from .detector_files import find_detector

KINDS = ("hard", "pileup", "gun")
PROCESSES = ("primary", "decay", "conversion", "nuclear", "secondary")  # TrackML does not say what made a secondary

_INTEGER, _FLOAT = np.int32, np.float32
_TYPES: dict[str, dict[str, Any]] = {
    "collisions": {"kind": np.str_} | dict.fromkeys("xyz", _FLOAT),
    "particles": {"collision": _INTEGER, "process": np.str_, "pdg": _INTEGER, "charge": _INTEGER}
    | dict.fromkeys(("pt", "eta", "phi", "tip", "zip"), _FLOAT)
    | {"layers": _INTEGER},
    "crossings": {"particle": _INTEGER, "module": _INTEGER, "hit": _INTEGER}
    | dict.fromkeys(("x_local", "y_local", "length_x", "length_y"), _FLOAT),
}
_DEFAULTS = {"x": np.nan, "y": np.nan, "pdg": 0}
_WORDS = {"kind": KINDS, "process": PROCESSES}


class Truth:
    """What was simulated in one event: the tables `collisions`, `particles` and `crossings` (docs/simulation.md).

    Each is given as columns by name, such as a dict of arrays or a pandas frame, and is read as `truth.particles.pt`.
    `detector` names a detector.toml or its folder, unless the detector is CMS Phase-1.
    """

    def __init__(
        self,
        number: int,
        collisions: Any,
        particles: Any,
        crossings: Any,
        *,
        detector: StrPath | Detector | None = None,
    ) -> None:
        self.number = int(number)
        self._detector = (
            detector if isinstance(detector, Detector) else find_detector(Path(detector) if detector else None)
        )
        self._hit_weights: Array | None = None  # by hit, for TrackML's score
        self._last_match: Any = None  # see `particles_of_hits`
        try:
            self.collisions = _table("collisions", collisions)
            self.particles = _table("particles", particles)
            self.crossings = _table("crossings", crossings)
            self._check()
        except Damaged as error:
            raise ValueError(f"the truth's {error.table}: event {number} {error.cause}.") from error

    def __repr__(self) -> str:
        return f"<Truth of event {self.number}: {len(self.collisions)} collisions, {len(self.particles)} particles>"

    def _check(self) -> None:
        particles, crossings = self.particles, self.crossings
        check_range("particles", "collision", particles["collision"], len(self.collisions))
        check_range("crossings", "particle", crossings["particle"], len(particles))
        if cause := self._detector.unknown_module(crossings["module"]):
            raise Damaged("crossings", cause)
        check_helices("particles", particles["pt"], particles["eta"])
        if (self._detector.layers_crossed(crossings, len(particles)) != particles["layers"]).any():
            raise Damaged("crossings", "has other layers than its particles' column `layers` says")

    @cached_property
    def _is_primary(self) -> Array:
        return np.asarray(self.particles["process"] == "primary")


def _table(table: str, given: Any) -> Rows:
    names = given.dtype.names if isinstance(given, np.ndarray) else list(given.keys())
    columns: dict[str, Array] = {}
    for name, dtype in _TYPES[table].items():
        if name not in names:
            # A crossing either names its hit, or has the place by which that is found.
            if name in _DEFAULTS or (table == "crossings" and (name == "hit" or (dtype is _FLOAT and "hit" in names))):
                continue
            raise Damaged(table, f"lacks the column {name}")
        try:
            column = columns[name] = converted(given[name], dtype)
        except (ValueError, TypeError) as error:
            raise Damaged(table, f"has a wrong {name}: {error}") from None
        if column.ndim != 1 or len(column) != len(next(iter(columns.values()))):
            raise Damaged(table, f"has a column {name} of another shape than the others")
        if dtype is _FLOAT and name not in _DEFAULTS and not np.isfinite(column).all():
            raise Damaged(table, f"has a {name} that is not finite")
        if name in _WORDS and not (known := np.isin(column, _WORDS[name])).all():
            raise Damaged(table, f"has the {name} {str(column[~known][0])!r}, not one of {', '.join(_WORDS[name])}")
    count = len(next(iter(columns.values())))
    return Rows(
        {
            name: columns[name] if name in columns else np.full(count, _DEFAULTS[name], dtype)
            for name, dtype in _TYPES[table].items()
            if name in columns or name in _DEFAULTS
        }
    )


NO_TRUTH = Truth(0, *(dict.fromkeys(types, ()) for types in _TYPES.values()), detector=PHASE1)
