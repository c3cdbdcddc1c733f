"""What the tracks below the best grade would add, and what another limit on the classifier's score would give."""

import numpy as np

from .._formats.stored import GRADES
from .event_result import EventResult
from .matching import Matches
from .measures import Axis, Curve, Estimate, EventColumns, Histogram, Measures, figure, mean, rate
from .track_study import describe, is_selected
from .truth import Truth

LEAST_GRADE = "loose"  # what is graded lower is a duplicate, or has no fit
_GRADES = GRADES[GRADES.index(LEAST_GRADE) : -1]
_GOOD = len(_GRADES)  # the rank of a good track; the others have their place in _GRADES, or -1
_SCORE = Axis("least score", np.linspace(0, 1, 21).tolist())


class GradeStudy:
    """Its measures are empty unless some track has one of those grades, or a score."""

    def __init__(self, max_eta: float) -> None:
        self._max_eta = max_eta
        self._events = EventColumns()
        self._scores = Histogram("Track score", 50, 0, 1 + 1e-6)  # a score of 1 is within the last bin
        # Both have only selected members. A particle has the highest rank and score of its tracks.
        self._particles = EventColumns()
        self._tracks = EventColumns()

    def add(self, result: EventResult, truth: Truth | None, matches: Matches | None) -> None:
        ntuplets = result.ntuplets
        rank = np.full(len(ntuplets), -1, np.int8)
        for index, grade in enumerate(_GRADES if len(result.good) < len(ntuplets) else ()):
            rank[result.grades == grade] = index
        rank[result.good] = _GOOD
        score = np.where(rank >= 0, ntuplets["score"], np.float32(-1))
        counts = np.bincount(rank[rank >= 0], minlength=_GOOD)
        self._events.add(result.number, **dict(zip(_GRADES, counts, strict=False)))
        if (score >= 0).any():
            self._scores.fill(score[score >= 0], result.group)
        if truth is None or matches is None:
            return
        chosen = is_selected(ntuplets, self._max_eta) & (rank >= 0)
        self._tracks.add(result.number, rank=rank[chosen], score=score[chosen], fake=matches.particle[chosen] < 0)
        real = np.flatnonzero(matches.particle >= 0)
        chosen = is_selected(truth.particles, self._max_eta) & truth._is_primary
        highest = {}
        for name, values in (("rank", rank), ("score", score)):
            highest[name] = np.full(len(truth.particles), -1, values.dtype)
            np.maximum.at(highest[name], matches.particle[real], values[real])
        self._particles.add(result.number, **{name: values[chosen] for name, values in highest.items()})

    def measures(self) -> Measures:
        out = Measures()
        particles, tracks = self._particles, self._tracks
        has_truth = len(particles["group"]) + len(tracks["group"]) > 0
        primaries = describe("charged primaries", self._max_eta)
        for rank, grade in reversed(list(enumerate(_GRADES))):
            if not self._events[grade].any():
                continue
            label, count = f"Tracks of grade {grade} per event", self._events.estimate(mean, grade)
            out.figures[f"{grade}_tracks_per_event"] = figure(label, count, "", "events with a result")
            if has_truth:
                found = particles.estimate(rate, particles["rank"] >= rank)
                out.figures[f"efficiency_{grade}"] = figure(f"Efficiency, {grade} or better", found, "%", primaries)
                fake = tracks.estimate(rate, "fake", tracks["rank"] >= rank)
                words = describe(f"tracks of grade {grade} or better", self._max_eta)
                out.figures[f"fake_rate_{grade}"] = figure(f"Fake rate, {grade} or better", fake, "%", words)
        if not self._scores.counts.any():
            return out
        out.histograms["track_score"] = self._scores
        if has_truth:
            words = describe("tracks above that score", self._max_eta)
            out.curves["efficiency_vs_score"] = Curve("Efficiency", "%", primaries, _SCORE, self._efficiencies)
            out.curves["fake_rate_vs_score"] = Curve("Fake rate", "%", words, _SCORE, self._fake_rates)
            scored = tracks["score"] >= 0
            own = Axis("score", [*_SCORE.edges[:-1], self._scores.high])
            points = tracks.in_bins(rate, ~tracks["fake"], scored, "score", own)
            out.curves["real_share_vs_score"] = Curve(
                "Real tracks", "%", describe("tracks", self._max_eta), own, points
            )
        return out

    def _efficiencies(self) -> list[Estimate]:
        """With the lower edge of each bin as the least score."""
        return [self._particles.estimate(rate, self._particles["score"] >= least) for least in _SCORE.edges[:-1]]

    def _fake_rates(self) -> list[Estimate]:
        return [self._tracks.estimate(rate, "fake", self._tracks["score"] >= least) for least in _SCORE.edges[:-1]]
