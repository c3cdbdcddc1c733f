"""Efficiency, fakes, duplicates and the score, by the rule of the TrackML challenge, on the pixels."""

import numpy as np

from .._rows import Array
from .event_result import EventResult
from .matching import best_of_each
from .measures import EventColumns, Measures, figure, mean, rate
from .track_study import MIN_PT
from .truth import Truth

_MIN_LAYERS = _MIN_HITS = 3


def _track_of_each_hit(result: EventResult) -> Array:
    """-1 for none. As in a submission, a shared hit goes to the track with the most hits, and then the least chi2."""
    track, place = np.nonzero(result.track_hits >= 0)
    hit = result.track_hits[track, place]
    best = best_of_each(hit, -result.hit_counts[track], result.tracks["chi2"][track])
    tracks = np.full(len(result.hits), -1)
    tracks[hit[best]] = track[best]
    return tracks


class TrackmlStudy:
    def __init__(self) -> None:
        self._targets = EventColumns()
        self._tracks = EventColumns()
        self._events = EventColumns()

    def add(self, result: EventResult, truth: Truth, weights: Array) -> None:
        particles, hit, owner = truth.particles, truth.crossings["hit"], truth.crossings["particle"]
        track_of_hit = _track_of_each_hit(result)
        track_sizes = np.bincount(track_of_hit[track_of_hit >= 0], minlength=len(result.tracks))
        particle_sizes = np.bincount(owner, minlength=len(particles))

        # Each pair of a track and a particle that share hits.
        used = track_of_hit[hit] >= 0
        keys = track_of_hit[hit[used]] * len(particles) + owner[used]
        keys, pair_of_hit, shared = np.unique(keys, return_inverse=True, return_counts=True)
        track, particle = np.divmod(keys, max(len(particles), 1))
        genuine = 2 * shared > track_sizes[track]
        matched = genuine & (2 * shared > particle_sizes[particle])
        counted = track_sizes >= _MIN_HITS

        targets = (
            (particles["process"] == "primary") & (particles["pt"] > MIN_PT) & (particles["layers"] >= _MIN_LAYERS)
        )
        genuine_particles = particle[genuine & counted[track]]
        duplicates = len(genuine_particles) - len(np.unique(genuine_particles))
        self._targets.add(result.number, found=np.isin(np.flatnonzero(targets), particle[matched & counted[track]]))
        self._tracks.add(
            result.number,
            fake=~np.isin(np.flatnonzero(counted), track[genuine]),
            duplicate=np.arange(counted.sum()) < duplicates,
        )
        score = weights[hit[used]][matched[pair_of_hit]].sum(dtype=float) / (weights.sum(dtype=float) or 1)
        self._events.add(result.number, score=score)

    def measures(self) -> Measures:
        targets = f"primaries with pT > {MIN_PT} GeV that cross {_MIN_LAYERS} layers or more, by double majority"
        tracks = f"good tracks that keep {_MIN_HITS} hits or more"
        return Measures(
            figures={
                "trackml_efficiency": figure("TrackML efficiency", self._targets.estimate(rate, "found"), "%", targets),
                "trackml_fake_rate": figure("TrackML fake rate", self._tracks.estimate(rate, "fake"), "%", tracks),
                "trackml_duplicate_rate": figure(
                    "TrackML duplicate rate", self._tracks.estimate(rate, "duplicate"), "%", tracks
                ),
                "trackml_score": figure(
                    "Score in the pixels", self._events.estimate(mean, "score"), "%", "events with a result"
                ),
            }
        )
