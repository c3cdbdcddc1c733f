"""What comes out of the reconstruction. Row i of a table is entry i of each of its columns."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from ._event import HIT_COLUMNS, HitInput

MAX_TRACK_HITS = 5  # unless `long_tracks` was asked for


@dataclass(frozen=True)
class Counts:
    """The same whichever tables were asked for."""

    modules: int
    """With at least one calibrated pixel."""
    words: int
    hits: int
    ntuplets: int
    """Of any quality."""
    tracks: int
    """Good ones."""
    vertices: int
    errors: int
    """The sum of `Faults.count`."""


@dataclass(frozen=True, eq=False)
class Table:
    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))


@dataclass(frozen=True, eq=False)
class Faults(Table):
    """What was wrong with the raw data, by FED and then type."""

    fed: NDArray[np.uint32]
    type: NDArray[np.str_]
    """Such as "crc_error"."""
    count: NDArray[np.uint32]


@dataclass(frozen=True, eq=False)
class Tracks(Table):
    """Sorted by their hits. The first five columns are the helix at its closest approach to the beam."""

    phi: NDArray[np.float32]
    tip: NDArray[np.float32]
    """The track passes (tip sin phi, -tip cos phi)."""
    q_over_pt: NDArray[np.float32]
    cot_theta: NDArray[np.float32]
    zip: NDArray[np.float32]
    covariance: NDArray[np.float32]
    """A 5 x 5 matrix for each track, in the order above."""
    chi2: NDArray[np.float32]
    """Per degree of freedom."""
    fitted: NDArray[np.bool_]
    """False for a rejected n-tuplet without a finite fit. The columns above then hold 0."""
    quality: NDArray[np.str_]
    """One of "good", "duplicate" and "bad"."""
    vertex: NDArray[np.int32]
    """A row of `Vertices`, or -1."""
    hit_count: NDArray[np.uint32]
    hits: NDArray[np.int32]
    """Rows of `Hits` from the inside out, and -1 beyond `hit_count`: five for each track, or what the longest has."""

    @property
    def pt(self) -> NDArray[np.float32]:
        """0 for a track that is not fitted."""
        pt = np.zeros_like(self.q_over_pt)
        np.reciprocal(np.abs(self.q_over_pt), out=pt, where=self.fitted)
        return pt

    @property
    def eta(self) -> NDArray[np.float32]:
        return np.asarray(np.arcsinh(self.cot_theta, dtype=np.float64), np.float32)

    @property
    def charge(self) -> NDArray[np.int32]:
        return np.asarray(np.sign(self.q_over_pt), np.int32)


@dataclass(frozen=True, eq=False)
class Vertices(Table):
    """Sorted by `pt2`, largest first."""

    z: NDArray[np.float32]
    weight: NDArray[np.float32]
    """1 / variance of z."""
    chi2: NDArray[np.float32]
    ndof: NDArray[np.int32]
    pt2: NDArray[np.float32]
    """The sum of the tracks' squared transverse momenta."""


@dataclass(frozen=True, eq=False)
class Hits(Table):
    """Sorted by module, then by the column and row of the first pixel. Hits that were the input keep their order."""

    module: NDArray[np.uint32]
    x_local: NDArray[np.float32]
    y_local: NDArray[np.float32]
    var_x: NDArray[np.float32]
    var_y: NDArray[np.float32]
    x: NDArray[np.float32]
    y: NDArray[np.float32]
    z: NDArray[np.float32]
    iphi: NDArray[np.int32]
    """The azimuth, 65536 to the turn."""
    charge: NDArray[np.uint64]
    size_x: NDArray[np.int32]
    """In eighths of a pixel; negative if the cluster touches the module's border."""
    size_y: NDArray[np.int32]

    def as_input(self) -> HitInput:
        """These hits, for an `Event` that gives the same tracks and vertices again."""
        return HitInput(**{name: getattr(self, name) for name in HIT_COLUMNS}, from_beam_spot=True)


@dataclass(frozen=True, eq=False)
class Pixels(Table):
    """The calibrated pixels, sorted by module, column and row."""

    module: NDArray[np.uint32]
    row: NDArray[np.uint32]
    column: NDArray[np.uint32]
    adc: NDArray[np.uint32]
    charge: NDArray[np.uint32]
    hit: NDArray[np.int32]
    """The row of `Hits` that the pixel's cluster became, or -1."""


@dataclass(frozen=True, eq=False)
class Result:
    """A reconstructed event. `hits` and `pixels` are empty unless they were asked for."""

    run: int
    lumisection: int
    number: int
    conditions: str
    """The name of the set of conditions that the server used."""
    conditions_hash: str
    counts: Counts
    faults: Faults
    tracks: Tracks
    vertices: Vertices
    hits: Hits
    pixels: Pixels
