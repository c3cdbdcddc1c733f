"""Follows the tracks' helices through the detector, and measures how far they pass from a vertex.

These are the formulas of the C++ header pixeltrack/helix.h, for all tracks of a result at once. The field is taken as
uniform, and scattering beyond the first layer is left out of the errors.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import Error
from ._result import Result

_Numbers = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class TrackStates:
    """A row for each track, in the detector's frame. It is NaN if the track is not fitted, or never gets there."""

    position: _Numbers
    momentum: _Numbers
    covariance: _Numbers
    """A 6 x 6 matrix of (x, y, z, px, py, pz). The point stays on the surface, so it has no error across that."""


@dataclass(frozen=True, eq=False)
class ImpactParameters:
    value: _Numbers
    error: _Numbers

    @property
    def significance(self) -> _Numbers:
        return self.value / self.error


def states_at_radius(result: Result, radius: float) -> TrackStates:
    """Where each track first reaches `radius` from the detector's axis."""

    def arc_of(parameters: _Numbers) -> _Numbers:
        phi, curvature = parameters[0], parameters[2] * result.field
        x, y = _point_on_helix(parameters, result, np.zeros_like(phi))[:2]
        ahead, right = x * np.cos(phi) + y * np.sin(phi), x * np.sin(phi) - y * np.cos(phi)
        # With u = 2 tan(turn / 2) / curvature, the condition on the radius is a u^2 + 2 ahead u = gap.
        gap = radius**2 - x**2 - y**2
        a = 1 + curvature * right - curvature**2 * gap / 4
        u = gap / (ahead + np.sqrt(ahead**2 + a * gap))
        return np.asarray(2 * np.arctan(curvature * u / 2) / curvature)

    return _states_on_surface(result, arc_of)


def states_at_z(result: Result, z: float) -> TrackStates:
    """Where each track reaches the plane at `z` in the detector's frame."""
    return _states_on_surface(result, lambda parameters: (z - result.beam_spot.z - parameters[4]) / parameters[3])


def impact_parameters(result: Result, vertex: int, jet_phi: ArrayLike) -> ImpactParameters:
    """Each track's distance in x-y from a row of `result.vertex_positions`, with the errors of both.

    It is positive if the track crosses a jet of azimuth `jet_phi` ahead of the vertex, as the tracks of a b hadron's
    decay do. `jet_phi` is one number, or one for each track.
    """
    tracks, positions = result.tracks, result.vertex_positions
    if len(positions) < len(result.vertices):
        raise Error("impact parameters need a result that was asked for with vertex_positions=True.")
    phi = tracks.phi.astype(float)
    sin, cos = np.sin(phi), np.cos(phi)
    x, y, c = positions.x[vertex], positions.y[vertex], positions.covariance[vertex]
    distance, ahead = tracks.tip - (x * sin - y * cos), x * cos + y * sin
    own = tracks.covariance
    variance = own[:, 1, 1] - 2 * ahead * own[:, 0, 1] + ahead**2 * own[:, 0, 0]
    variance += sin**2 * c[0, 0] - 2 * sin * cos * c[0, 1] + cos**2 * c[1, 1]
    signed = np.where(np.sin(phi - np.asarray(jet_phi, float)) < 0, -distance, distance)
    return ImpactParameters(np.where(tracks.fitted, signed, np.nan), np.sqrt(variance))


def _point_on_helix(parameters: _Numbers, result: Result, arc: _Numbers) -> _Numbers:
    """Position and momentum after an arc in x-y from the point nearest the beam. Positive tracks run clockwise."""
    phi, tip, q_over_pt, cot_theta, zip_ = parameters
    half_turn = q_over_pt * result.field * arc / 2
    chord, pt, beam = arc * np.sinc(half_turn / np.pi), 1 / np.abs(q_over_pt), result.beam_spot
    x = beam.x + tip * np.sin(phi) + chord * np.cos(phi - half_turn)
    y = beam.y - tip * np.cos(phi) + chord * np.sin(phi - half_turn)
    heading = phi - 2 * half_turn
    return np.array([x, y, beam.z + zip_ + cot_theta * arc, pt * np.cos(heading), pt * np.sin(heading), pt * cot_theta])


def _states_on_surface(result: Result, arc_of: Callable[[_Numbers], _Numbers]) -> TrackStates:
    """`arc_of(parameters)` gives the arcs to the surface. The errors are carried there by central differences."""
    if result.field == 0:
        raise Error("the result has no field; its server is probably of an older release.")
    tracks = result.tracks
    parameters = np.array([tracks.phi, tracks.tip, tracks.q_over_pt, tracks.cot_theta, tracks.zip], float)

    def point_of(given: _Numbers) -> _Numbers:
        return _point_on_helix(given, result, arc_of(given))

    with np.errstate(all="ignore"):
        parameters[:, ~(tracks.fitted & (arc_of(parameters) >= 0) & np.isfinite(arc_of(parameters)))] = np.nan
        derivatives = np.empty((len(tracks), 6, 5))
        for i in range(5):
            step = np.zeros_like(parameters)
            step[i] = 1e-5 * parameters[i] if i == 2 else 1e-6  # q/pT must keep its sign
            derivatives[:, :, i] = ((point_of(parameters + step) - point_of(parameters - step)) / (2 * step[i])).T
        point = point_of(parameters).T
    return TrackStates(point[:, :3], point[:, 3:], derivatives @ tracks.covariance @ derivatives.transpose(0, 2, 1))
