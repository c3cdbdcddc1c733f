"""A result in the form that the analysis reads."""

from functools import cached_property

import numpy as np

from .._formats.stored import completed
from .._result import Result
from .._rows import Array, Rows
from .measures import GROUPS

_HELIX = ("phi", "tip", "q_over_pt", "cot_theta", "zip")  # in the order of the covariance


class EventResult:
    """`ntuplets` are all the result's tracks. `good` numbers those that are good, and `tracks` has just them."""

    def __init__(self, result: Result) -> None:
        self.number = result.number
        self.group = int(result.number) % GROUPS
        self.counts = result.counts
        self.hits = Rows(vars(result.hits))
        self.vertices = Rows(vars(result.vertices))
        tracks = completed("tracks", result.tracks)
        columns = {name: getattr(tracks, name) for name in (*_HELIX, "chi2", "vertex", "hits", "pt", "eta", "score")}
        columns |= {f"var_{name}": tracks.covariance[:, i, i] for i, name in enumerate(_HELIX)}
        columns["hit_count"] = tracks.hit_count.astype(np.int32)
        self.grades = tracks.grade
        self.ntuplets = Rows(columns)
        self.good = np.flatnonzero(tracks.quality == "good")

    @cached_property
    def tracks(self) -> Rows:
        return self.ntuplets if len(self.good) == len(self.ntuplets) else self.ntuplets[self.good]

    @property
    def track_hits(self) -> Array:
        """The numbers of each good track's hits, filled up with -1."""
        return self.tracks["hits"]

    @property
    def hit_counts(self) -> Array:
        return self.tracks["hit_count"]

    @property
    def has_hits(self) -> bool:
        """False if the hits were not asked for."""
        return len(self.hits) > 0 or self.counts.hits == 0
