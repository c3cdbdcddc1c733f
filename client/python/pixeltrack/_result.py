"""What comes out of the reconstruction. Row i of a table is entry i of each of its columns."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._event import HIT_COLUMNS, BeamSpot, HitInput

MAX_TRACK_HITS = 5  # unless `long_tracks` was asked for


def _empty(dtype: type) -> Any:
    """The default of a column that release 0.1 lacks, so that a program of that time can still make the table."""
    return field(default_factory=lambda: np.empty(0, dtype))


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
    bunch_crossing: int = 0
    """Of the LHC's orbit, as the lowest FED that was unpacked gives it. 0 if there is no such FED."""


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
class FedErrors(Table):
    """Faults as CMS numbers them, by FED, then link, then type."""

    fed: NDArray[np.uint32] = _empty(np.uint32)
    link: NDArray[np.uint32] = _empty(np.uint32)
    """0 for a fault of the whole fragment."""
    cms_type: NDArray[np.uint32] = _empty(np.uint32)
    """From 25 to 40. Type 25 says that the FED has disabled the link."""
    count: NDArray[np.uint32] = _empty(np.uint32)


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
    grade: NDArray[np.str_] = _empty(np.str_)
    """From the worst to the best: "bad", "edup", "dup", "loose", "strict", "tight" or "high_purity"."""
    score: NDArray[np.float32] = _empty(np.float32)
    """From 0 to 1: how likely the preset's classifier finds it that one particle made the track. Otherwise -1."""
    nearest_vertex: NDArray[np.int32] = _empty(np.int32)
    """With `track_details`: `vertex`, or else the nearest vertex that suits the track's zip. Otherwise -1."""
    layers: NDArray[np.uint64] = _empty(np.uint64)
    """With `track_details`, bit i is set if the track has a hit on layer i."""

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
    """The sum of the tracks' squared transverse momenta, within the preset's limits for ranking."""


@dataclass(frozen=True, eq=False)
class VertexPositions(Table):
    """For each row of `Vertices`: the vertex fitted in three dimensions to its tracks alone, without the beam line."""

    x: NDArray[np.float32] = _empty(np.float32)
    y: NDArray[np.float32] = _empty(np.float32)
    z: NDArray[np.float32] = _empty(np.float32)
    covariance: NDArray[np.float32] = _empty(np.float32)
    """A 3 x 3 matrix for each vertex."""
    chi2: NDArray[np.float32] = _empty(np.float32)
    ndof: NDArray[np.int32] = _empty(np.int32)


@dataclass(frozen=True, eq=False)
class TrackHits(Table):
    """The hits on the result's tracks, sorted by number. The last seven columns are as in `Hits`."""

    hit: NDArray[np.uint32] = _empty(np.uint32)
    """As `Tracks.hits` names it."""
    detector_id: NDArray[np.uint32] = _empty(np.uint32)
    """CMS's name for the module; 0 in a detector that has none."""
    module: NDArray[np.uint32] = _empty(np.uint32)
    layer: NDArray[np.uint32] = _empty(np.uint32)
    x_local: NDArray[np.float32] = _empty(np.float32)
    y_local: NDArray[np.float32] = _empty(np.float32)
    var_x: NDArray[np.float32] = _empty(np.float32)
    var_y: NDArray[np.float32] = _empty(np.float32)
    x: NDArray[np.float32] = _empty(np.float32)
    y: NDArray[np.float32] = _empty(np.float32)
    z: NDArray[np.float32] = _empty(np.float32)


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
    """A reconstructed event. `hits`, `pixels` and the last two tables are empty unless they were asked for."""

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
    beam_spot: BeamSpot = BeamSpot()
    """The one that all positions are measured from. A server of release 0.1 gives neither it nor the next two."""
    field: float = 0
    """In GeV/cm, so that pT is this times a track's radius."""
    layer_hits: NDArray[np.uint32] = _empty(np.uint32)
    """How many of the hits each layer has."""
    track_hits: TrackHits = TrackHits()
    vertex_positions: VertexPositions = VertexPositions()
    preset: str = ""
    """A server of release 0.1 gives neither this nor what follows."""
    preset_hash: str = ""
    """Of the preset's settings."""
    version: str = ""
    """The release that made the result."""
    wait_seconds: float = 0
    """How long the event waited for a worker."""
    work_seconds: float = 0
    """How long the work then took. On a device, that is the time of the event's whole batch."""
    silent_feds: NDArray[np.uint32] = _empty(np.uint32)
    """The FEDs that sent no fragment, of those that the conditions list and that the event's regions need."""
    fed_errors: FedErrors = FedErrors()
