"""Efficiency, fakes, duplicates, resolutions and pulls of the tracks."""

import math
from typing import NamedTuple

import numpy as np

from .._rows import Array, Rows
from .event_result import EventResult
from .matching import Matches
from .measures import (
    ALL_ROWS,
    PULL_MEASURES,
    Axis,
    Curve,
    Estimator,
    EventColumns,
    Measures,
    figure,
    pull_histogram,
    rate,
    width,
)
from .truth import Truth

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
    column: str
    unit: str  # of its resolution


_PARAMETERS = {
    "pt": _Parameter("q/pT", "q_over_pt", "%"),
    "phi": _Parameter("φ", "phi", "mrad"),
    "cot_theta": _Parameter("cot θ", "cot_theta", "10⁻³"),
    "tip": _Parameter("tip", "tip", "µm"),
    "zip": _Parameter("zip", "zip", "µm"),
}


def _residuals(tracks: Rows, particles: Rows) -> dict[str, Array]:
    return {
        "pt": tracks["q_over_pt"] - particles["charge"].astype(np.float32) / particles["pt"],
        "phi": (tracks["phi"] - particles["phi"] + math.pi) % math.tau - math.pi,
        "cot_theta": np.sinh(tracks["eta"]) - np.sinh(particles["eta"]),
        "tip": tracks["tip"] - particles["tip"],
        "zip": tracks["zip"] - particles["zip"],
    }


def is_selected(rows: Rows, max_eta: float) -> Array:
    return np.asarray((rows["pt"] > MIN_PT) & (np.abs(rows["eta"]) < max_eta))


def describe(members: str, max_eta: float, free: str = "") -> str:
    """The selection in words, without the cut on the variable `free`."""
    cuts = {"pt": f"pT > {MIN_PT} GeV", "eta": f"|η| < {max_eta:g}"}
    return f"{members} with {' and '.join(words for name, words in cuts.items() if name != free)}"


class _Population(EventColumns):
    """Particles or tracks, with the columns pt, eta and phi among others."""

    def __init__(self, name: str, max_eta: float) -> None:
        super().__init__()
        self.name = name
        self._max_eta = max_eta
        edge = math.ceil(max_eta + 0.5)
        self.axes = _AXES | {"eta": Axis("η", np.linspace(-edge, edge, 8 * edge + 1).tolist())}
        self._selections: dict[tuple[str, float], Array] = {}

    def add_rows(self, event: int, table: Rows, rows: Array | slice = ALL_ROWS, **columns: Array) -> None:
        self.add(event, **{name: table[name][rows] for name in self.axes}, **columns)

    def select(self, free: str = "", max_eta: float = math.inf) -> tuple[Array, str]:
        """Gives the members that pass all cuts except that on the variable `free`, by number, and their description."""
        max_eta = min(max_eta, self._max_eta)
        if (free, max_eta) not in self._selections:
            cuts = {"pt": self["pt"] > MIN_PT, "eta": np.abs(self["eta"]) < max_eta}
            passed = np.logical_and.reduce([mask for name, mask in cuts.items() if name != free])
            self._selections[free, max_eta] = np.flatnonzero(passed)
        return self._selections[free, max_eta], describe(self.name, max_eta, free)


class TrackStudy:
    def __init__(self, max_eta: float) -> None:
        self._particles = _Population("charged primaries", max_eta)
        self._tracks = _Population("good tracks", max_eta)
        self._found = _Population("found primaries", max_eta)  # at the true pT, eta and phi

    def add(self, result: EventResult, truth: Truth, matches: Matches) -> None:
        primary = np.flatnonzero(truth._is_primary)
        track = matches.track[primary]
        self._particles.add_rows(
            result.number,
            truth.particles,
            primary,
            found=track >= 0,
            hard=(truth.collisions["kind"] == "hard")[truth.particles["collision"][primary]],
            layers=truth.particles["layers"][primary].astype(np.uint8),
        )
        fake, duplicate = matches.particle[result.good] < 0, matches.duplicate[result.good]
        self._tracks.add_rows(result.number, result.tracks, fake=fake, duplicate=duplicate)

        tracks, particles = result.ntuplets[track[track >= 0]], truth.particles[primary[track >= 0]]
        columns = {}
        for name, residual in _residuals(tracks, particles).items():
            variance = np.maximum(tracks[f"var_{_PARAMETERS[name].column}"], np.finfo(np.float32).tiny)
            columns[f"pull_{name}"] = residual / np.sqrt(variance)
            columns[f"residual_{name}"] = residual * particles["pt"] if name == "pt" else residual
        self._found.add_rows(result.number, particles, **columns)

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
            estimate = particles.estimate(rate, "found", selected[mask[selected]])
            out.figures[f"efficiency_{key}"] = figure(f"Efficiency, {label}", estimate, "%", f"{words}, {narrowed}")
        _measure_central(out, "efficiency", rate, particles, "found")
        for name in ("fake", "duplicate"):
            label = f"{name.capitalize()} rate"
            _measure(out, f"{name}_rate", label, rate, tracks, name, "%", "pt eta phi")
            estimate = tracks.estimate(rate, name)
            out.figures[f"{name}_rate_all"] = figure(f"{label}, all tracks", estimate, "%", tracks.name)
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
            column = f"pull_{name}"
            for kind, (start, estimator, unit, narrowed) in PULL_MEASURES.items():
                key, label = f"pull_{kind}_{name}", f"{start} {parameter.label}"
                out.figures[key] = figure(label, found.estimate(estimator, column, selected), unit, words + narrowed)
                points = found.in_bins(estimator, column, at_any_pt, "pt", _PULL_AXIS)
                out.curves[f"{key}_vs_pt"] = Curve(label, unit, words_at_any_pt + narrowed, _PULL_AXIS, points)
            out.histograms[column] = found.fill(pull_histogram(parameter.label), found[column], selected)
        return out


def _measure(
    out: Measures, key: str, label: str, estimator: Estimator, members: _Population, column: str, unit: str, axes: str
) -> None:
    """Adds a figure, and its curve along each of the axes."""
    selected, words = members.select()
    out.figures[key] = figure(label, members.estimate(estimator, column, selected), unit, words)
    for name in axes.split():
        selected, words = members.select(free=name)
        points = members.in_bins(estimator, column, selected, name, members.axes[name])
        out.curves[f"{key}_vs_{name}"] = Curve(label, unit, words, members.axes[name], points)


def _measure_central(out: Measures, key: str, estimator: Estimator, members: _Population, column: str) -> None:
    selected, words = members.select(max_eta=CENTRAL_ETA)
    whole, estimate = out.figures[key], members.estimate(estimator, column, selected)
    out.figures[f"{key}_central"] = figure(f"{whole.label}, central", estimate, whole.unit, words)
