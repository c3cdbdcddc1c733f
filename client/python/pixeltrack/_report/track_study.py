"""Efficiency, fakes, duplicates, resolutions and pulls of the tracks."""

import math
from typing import NamedTuple

import numpy as np

from .inputs import EventResult, EventTruth
from .matching import Matches, q_over_pt
from .measures import (
    PULL_MEASURES,
    Array,
    Axis,
    Columns,
    Estimator,
    Measures,
    curve,
    figure,
    pull_histogram,
    rate,
    width,
)

MIN_PT = 0.9
CENTRAL_ETA = 0.8

_AXES = {
    "pt": Axis("pT (GeV)", [0.2, 0.3, 0.4, 0.5, 0.6, 0.75, 0.9, 1.2, 1.6, 2.2, 3, 5, 10, 20, 50, 100], True),
    "phi": Axis("φ", np.linspace(-math.pi, math.pi, 17).tolist()),
}
# Pulls are plotted up to a higher pT than the rest. They keep their meaning where the pixels can no longer measure pT,
# and a fit's faults may show only there.
_PULL_AXIS = Axis(_AXES["pt"].label, [*_AXES["pt"].edges, 200, 500, 2000], True)


class _Parameter(NamedTuple):
    label: str
    variance: str  # its column in tracks.csv
    unit: str  # of its resolution


_PARAMETERS = {
    "pt": _Parameter("q/pT", "var_qpt", "%"),
    "phi": _Parameter("φ", "var_phi", "mrad"),
    "cot_theta": _Parameter("cot θ", "var_cot", "10⁻³"),
    "tip": _Parameter("tip", "var_tip", "µm"),
    "zip": _Parameter("zip", "var_zip", "µm"),
}


def _residuals(tracks: Array, particles: Array) -> dict[str, Array]:
    return {
        "pt": q_over_pt(tracks) - q_over_pt(particles),
        "phi": (tracks["phi"] - particles["phi"] + math.pi) % math.tau - math.pi,
        "cot_theta": np.sinh(tracks["eta"]) - np.sinh(particles["eta"]),
        "tip": tracks["tip"] - particles["tip"],
        "zip": tracks["zip"] - particles["zip"],
    }


class _Population(Columns):
    """Particles or tracks, with the columns pt, eta and phi among others."""

    def __init__(self, name: str, max_eta: float) -> None:
        super().__init__()
        self.name = name
        self._max_eta = max_eta
        edge = math.ceil(max_eta + 0.5)
        self.axes = _AXES | {"eta": Axis("η", np.linspace(-edge, edge, 8 * edge + 1).tolist())}

    def add_rows(self, rows: Array, **columns: Array) -> None:
        self.add(**{name: rows[name] for name in self.axes}, **columns)

    def select(self, free: str = "", max_eta: float = math.inf) -> tuple[Array, str]:
        """Returns a mask of the members that pass all cuts except that on the variable `free`, and its description."""
        max_eta = min(max_eta, self._max_eta)
        cuts = {
            "pt": (self["pt"] > MIN_PT, f"pT > {MIN_PT} GeV"),
            "eta": (np.abs(self["eta"]) < max_eta, f"|η| < {max_eta:g}"),
        }
        masks, words = zip(*(cut for name, cut in cuts.items() if name != free), strict=True)
        return np.logical_and.reduce(masks), f"{self.name} with {' and '.join(words)}"


class TrackStudy:
    def __init__(self, max_eta: float) -> None:
        self._particles = _Population("charged primaries", max_eta)
        self._tracks = _Population("good tracks", max_eta)
        self._found = _Population("found primaries", max_eta)  # at the true pT, eta and phi

    def add(self, result: EventResult, truth: EventTruth, matches: Matches) -> None:
        particles = truth.particles
        primary = particles["process"] == "primary"
        self._particles.add_rows(
            particles[primary],
            found=np.isin(np.flatnonzero(primary), matches.particle),
            hard=truth.collisions["kind"][particles["collision"][primary]] == "hard",
            layers=particles["layers"][primary],
        )
        self._tracks.add_rows(result.tracks, fake=matches.particle < 0, duplicate=matches.duplicate)

        best = np.isin(matches.particle, np.flatnonzero(primary)) & ~matches.duplicate
        tracks, particles = result.tracks[best], particles[matches.particle[best]]
        columns = {}
        for name, residual in _residuals(tracks, particles).items():
            variance = np.maximum(tracks[_PARAMETERS[name].variance], np.finfo(np.float32).tiny)
            columns[f"pull_{name}"] = residual / np.sqrt(variance)
            columns[f"residual_{name}"] = residual * particles["pt"] if name == "pt" else residual
        self._found.add_rows(particles, **columns)

    def rates(self) -> Measures:
        out = Measures()
        particles, tracks = self._particles, self._tracks
        _measure(out, "efficiency", "Efficiency", rate, particles, "found", "%", "pt eta phi")
        selected, words = particles.select()
        for key, label, mask, narrowed in (
            ("hard", "hard collision", particles["hard"], "from the hard collision"),
            ("crossing", "three layers crossed", particles["layers"] >= 3, "that cross three layers or more"),
            ("crossing_four", "four layers crossed", particles["layers"] >= 4, "that cross four layers or more"),
        ):
            estimate = rate(particles["found"][selected & mask])
            out.figures[f"efficiency_{key}"] = figure(f"Efficiency, {label}", estimate, "%", f"{words}, {narrowed}")
        _measure_central(out, "efficiency", rate, particles, "found")
        for name in ("fake", "duplicate"):
            label = f"{name.capitalize()} rate"
            _measure(out, f"{name}_rate", label, rate, tracks, name, "%", "pt eta phi")
            out.figures[f"{name}_rate_all"] = figure(f"{label}, all tracks", rate(tracks[name]), "%", tracks.name)
        return out

    def resolutions(self) -> Measures:
        out = Measures()
        for name, (label, _, unit) in _PARAMETERS.items():
            key, column = f"resolution_{name}", f"residual_{name}"
            _measure(out, key, f"Resolution of {label}", width, self._found, column, unit, "pt eta")
            _measure_central(out, key, width, self._found, column)
        return out

    def pulls(self) -> Measures:
        out = Measures()
        found = self._found
        selected, words = found.select()
        at_any_pt, words_at_any_pt = found.select(free="pt")
        for name, parameter in _PARAMETERS.items():
            pulls = found[f"pull_{name}"]
            for kind, (start, estimator, unit, narrowed) in PULL_MEASURES.items():
                key, label = f"pull_{kind}_{name}", f"{start} {parameter.label}"
                out.figures[key] = figure(label, estimator(pulls[selected]), unit, words + narrowed)
                values, pt = pulls[at_any_pt], found["pt"][at_any_pt]
                denominator = words_at_any_pt + narrowed
                out.curves[f"{key}_vs_pt"] = curve(label, estimator, values, unit, denominator, _PULL_AXIS, pt)
            out.histograms[f"pull_{name}"] = pull_histogram(parameter.label, pulls[selected])
        return out


def _measure(
    out: Measures, key: str, label: str, estimator: Estimator, members: _Population, column: str, unit: str, axes: str
) -> None:
    """Adds a figure, and its curve along each of the axes."""
    selected, words = members.select()
    out.figures[key] = figure(label, estimator(members[column][selected]), unit, words)
    for axis in axes.split():
        selected, words = members.select(free=axis)
        values, x = members[column][selected], members[axis][selected]
        out.curves[f"{key}_vs_{axis}"] = curve(label, estimator, values, unit, words, members.axes[axis], x)


def _measure_central(out: Measures, key: str, estimator: Estimator, members: _Population, column: str) -> None:
    selected, words = members.select(max_eta=CENTRAL_ETA)
    whole, estimate = out.figures[key], estimator(members[column][selected])
    out.figures[f"{key}_central"] = figure(f"{whole.label}, central", estimate, whole.unit, words)
