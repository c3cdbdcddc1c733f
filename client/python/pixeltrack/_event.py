"""What goes into the reconstruction."""

import array
import math
import operator
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The columns of `HitInput`, and their types on the wire.
HIT_COLUMNS = {"module": "<u4", "x": "<f4", "y": "<f4", "z": "<f4", "var_x": "<f4", "var_y": "<f4", "size_y": "<i4"}


class BeamSpot(NamedTuple):
    """Where the collisions are, in the detector's frame. Only x, y and z change a result; the rest is 0 if unknown."""

    x: float = 0
    y: float = 0
    z: float = 0
    sigma_x: float = 0
    sigma_y: float = 0
    sigma_z: float = 0
    dx_dz: float = 0
    dy_dz: float = 0


class Region(NamedTuple):
    """The tracks within `delta_eta` of `eta` and `delta_phi` of `phi` at the beam, with zip from `min_z` to `max_z`."""

    eta: float
    phi: float
    delta_eta: float
    delta_phi: float
    min_z: float = -math.inf
    max_z: float = math.inf


@dataclass(frozen=True, eq=False, repr=False)
class HitInput:
    """Hits that were found elsewhere, as columns of equal length. A hit's number in the result is its row.

    The columns are copied into read-only NumPy arrays. It is the engine that checks whether the hits make sense.
    """

    module: ArrayLike
    """As the detector's description numbers its modules."""
    x: ArrayLike
    y: ArrayLike
    z: ArrayLike
    var_x: ArrayLike
    """In square cm, along the module's axes."""
    var_y: ArrayLike
    size_y: ArrayLike = ()
    """The cluster's length in eighths of a pixel. Without it, the cuts on cluster shape are off."""
    from_beam_spot: bool = False
    """True if the positions are already measured from the beam spot, as those of an earlier result are."""

    def __post_init__(self) -> None:
        for name, wire_type in HIT_COLUMNS.items():
            object.__setattr__(self, name, _as_column(name, getattr(self, name), np.dtype(wire_type)))


def _as_column(name: str, values: ArrayLike, wire_type: np.dtype[np.generic]) -> NDArray[np.generic]:
    """Refuses values that NumPy's conversion would silently change into other integers."""
    given = np.asarray(values)
    if given.ndim != 1 or (given.size > 0 and given.dtype.kind not in "iuf"):
        raise ValueError(f"the hits' {name} must be a one-dimensional array of numbers.")
    with np.errstate(invalid="ignore", over="ignore"):
        column = given.astype(wire_type)
    if wire_type.kind != "f" and (changed := given[column != given]).size > 0:
        raise ValueError(f"the hits' {name} holds {changed[0]}, which is no whole number of type {wire_type.name}.")
    column.flags.writeable = False  # a `Reconstructor` reads it in place, while the script goes on
    return column


@dataclass(frozen=True)
class Event:
    """The raw data or the hits of one event, and the experiment's name for it."""

    fragments: Sequence[tuple[int, bytes]] = field(default=(), repr=False)
    """For each front-end driver (FED), its id and what it sent, headers and trailers included."""
    _: KW_ONLY
    run: int = 1
    lumisection: int = 1
    number: int = 1
    beam_spot: BeamSpot | tuple[float, float, float] | None = None
    """x, y and z in the detector's frame. It replaces the beam spot of the server's conditions."""
    hits: HitInput | None = field(default=None, repr=False)
    """In place of fragments."""
    regions: Sequence[Region] = ()
    """Unless this is empty, only the modules that matter to these regions are read, and only their tracks returned."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "fragments", tuple(self.fragments))  # an iterator would be used up by the check
        numbers = [("run", self.run, 32), ("lumisection", self.lumisection, 32), ("number", self.number, 64)]
        feds = [fed for fed, _ in self.fragments]
        try:
            array.array("I", feds)  # checks them all at once, several times as fast as the loop below
        except OverflowError:
            numbers += [("FED id", fed, 32) for fed in feds]
        for name, value, bits in numbers:
            if not 0 <= operator.index(value) < 2**bits:
                raise ValueError(f"the {name} is {value}, but must be from 0 to {2**bits - 1}.")
        if not isinstance(self.hits, HitInput | None):
            raise ValueError("the hits must be a HitInput; for those of an earlier result, use result.hits.as_input().")
        if self.beam_spot is not None and len(self.beam_spot) not in (3, len(BeamSpot._fields)):
            raise ValueError(f"the beam spot is {self.beam_spot}, but must be x, y and z, or a BeamSpot.")
        try:
            object.__setattr__(self, "regions", tuple(Region(*map(float, region)) for region in self.regions))
        except (TypeError, ValueError):
            raise ValueError(f"the regions are {self.regions}, but must be a list of Region.") from None
