"""Efficiency, resolution, pulls, merging and splitting of the vertices."""

import numpy as np

from .event_result import EventResult
from .matching import Matches, best_of_each
from .measures import (
    PULL_MEASURES,
    UNITS,
    Axis,
    Curve,
    EventColumns,
    Histogram,
    Measures,
    figure,
    pull_histogram,
    rate,
    width,
)
from .truth import Truth

# A collision counts for the efficiency if it has enough particles that could be found. That depends on the truth alone,
# so that a change of settings cannot move the denominator.
MIN_PARTICLES = 2
MIN_PT = 0.5
MIN_LAYERS = 4
MIN_MERGED_TRACKS = 2

_VISIBLE = f"collisions with {MIN_PARTICLES} or more primaries above {MIN_PT} GeV that cross {MIN_LAYERS} layers"
_FOUND = "collisions with a vertex"
_PARTICLES = Axis(
    f"primaries above {MIN_PT} GeV in {MIN_LAYERS} layers", [2, 3, 4, 6, 8, 12, 18, 27, 40, 60, 120], True
)
_GAP = Axis("distance to the nearest collision (mm)", [0.01, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 1, 2, 5, 20], True)


class VertexStudy:
    def __init__(self) -> None:
        self._collisions = EventColumns()
        self._vertices = EventColumns()
        self._events = EventColumns()
        self._pulls = EventColumns()

    def add(self, result: EventResult, truth: Truth, matches: Matches) -> None:
        particles, z, owner = truth.particles, truth.collisions["z"], matches.collision
        seen = truth._is_primary & (particles["pt"] > MIN_PT) & (particles["layers"] >= MIN_LAYERS)
        # `real` are the vertices that have a collision. `main` is, for each collision, the vertex with most of its
        # tracks.
        real = np.flatnonzero(owner >= 0)
        vertices = np.bincount(owner[real], minlength=len(z))
        main = real[best_of_each(owner[real], -matches._shared_tracks[real, owner[real]])]
        residual = np.zeros(len(z))
        residual[owner[main]] = result.vertices["z"][main] - z[owner[main]]
        weight = result.vertices["weight"][main]
        self._pulls.add(result.number, z=residual[owner[main]][weight > 0] * np.sqrt(weight[weight > 0]))
        self._collisions.add(
            result.number,
            particles=np.bincount(particles["collision"][seen], minlength=len(z)),
            gap=10 * np.where(np.eye(len(z), dtype=bool), np.inf, np.abs(z[:, None] - z)).min(axis=1, initial=np.inf),
            vertices=vertices,
            residual=residual,
        )
        # A vertex is merged if it holds several tracks of a collision that has no vertex of its own.
        swallowed = (matches._shared_tracks >= MIN_MERGED_TRACKS) & (vertices == 0)
        self._vertices.add(result.number, fake=owner < 0, merged=swallowed.any(axis=1))
        hard = truth.collisions["kind"] == "hard"
        if hard.any():
            self._events.add(result.number, hard_first=len(owner) > 0 and owner[0] >= 0 and hard[owner[0]])

    def measures(self) -> Measures:
        out = Measures()
        collisions, fake = self._collisions, self._vertices["fake"]
        visible, found = collisions["particles"] >= MIN_PARTICLES, collisions["vertices"] > 0
        for key, label, estimator, values, selected, unit, words in (
            ("vertex_efficiency", "Vertex efficiency", rate, found, visible, "%", _VISIBLE),
            ("vertex_resolution_z", "Resolution of vertex z", width, collisions["residual"], found, "µm", _FOUND),
            ("vertex_split_rate", "Split rate", rate, collisions["vertices"] > 1, found, "%", _FOUND),
        ):
            out.figures[key] = figure(label, collisions.estimate(estimator, values, selected), unit, words)
            for name, axis in (("particles", _PARTICLES), ("gap", _GAP)):
                points = collisions.in_bins(estimator, values, selected, name, axis)
                out.curves[f"{key}_vs_{name}"] = Curve(label, unit, words, axis, points)
        out.figures |= {
            "vertex_merge_rate": figure(
                "Merge rate", self._vertices.estimate(rate, "merged", ~fake), "%", "vertices with a collision"
            ),
            "vertex_fake_rate": figure("Vertex fake rate", self._vertices.estimate(rate, fake), "%", "vertices"),
            "hard_collision_first": figure(
                "Hard collision first", self._events.estimate(rate, "hard_first"), "%", "events with a hard collision"
            ),
        }
        for kind, (start, of_pulls, unit, narrowed) in PULL_MEASURES.items():
            estimate = self._pulls.estimate(of_pulls, "z")
            out.figures[f"vertex_pull_{kind}_z"] = figure(f"{start} vertex z", estimate, unit, _FOUND + narrowed)
        residuals = Histogram("Vertex z less true z (µm)", 60, -300, 300)
        out.histograms["vertex_residual_z"] = collisions.fill(residuals, UNITS["µm"] * collisions["residual"], found)
        out.histograms["vertex_pull_z"] = self._pulls.fill(pull_histogram("vertex z"), self._pulls["z"])
        return out
