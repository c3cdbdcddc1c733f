"""Draws an event across the beam and along it."""

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from .._analysis.detector import PHASE1, Detector
from .._analysis.event_result import EventResult
from .._rows import Array

_FIRST_VERTEX = to_rgba("#d7191c")
_NO_VERTEX = to_rgba("#8a8f98", 0.35)
_MODULE = "#7f8da1"
_HIT = "#1c2430"


def track_paths(event: EventResult) -> Array:
    """Points (x, y, z) on each track: the helix that leaves its closest approach as fitted, out to its last hit.

    The curvature is taken from that hit and not from pT, since the tables do not have the magnetic field.
    """
    tracks = event.tracks
    last = event.hits[event.track_hits[np.arange(len(tracks)), event.hit_counts - 1]]
    heading = np.exp(1j * tracks["phi"])  # a point (x, y) is the complex number x + iy
    start = -1j * heading * tracks["tip"]
    chord = last["x"] + 1j * last["y"] - start
    # A circle's chord is turned from its tangent by half the arc's angle, and is shorter than the arc by sinc of that.
    half_turn = np.angle(chord / heading)[:, None]
    arc = np.linspace(0, 1, 12) * np.abs(chord)[:, None] / np.sinc(half_turn / np.pi)
    turned = np.linspace(0, 1, 12) * half_turn
    across = start[:, None] + heading[:, None] * arc * np.sinc(turned / np.pi) * np.exp(1j * turned)
    return np.stack((across.real, across.imag, (tracks["zip"] + arc.T * np.sinh(tracks["eta"])).T), axis=-1)


def _vertex_colours(event: EventResult) -> Array:
    """A colour for each vertex, and last the colour for no vertex. Neighbours in z differ; only the first is red."""
    palette = matplotlib.colormaps["tab10"]([0, 2, 4, 1, 9, 5, 8, 6])
    colours = palette[np.argsort(np.argsort(event.vertices["z"])) % len(palette)]
    colours[:1] = _FIRST_VERTEX
    return np.vstack((colours, _NO_VERTEX))


def _along(points: Array, upper: Array) -> Array:
    """Projects points onto the r-z view. r is positive for points that are `upper`, and negative for the others."""
    return np.stack((points[..., 2], np.hypot(points[..., 0], points[..., 1]) * np.where(upper, 1, -1)), axis=-1)


def _joined(paths: Array) -> Array:
    """The x and the y of one line with gaps, which Matplotlib draws much faster than many lines."""
    return np.pad(paths, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2).T


def _draw_tracks(axes: Axes, paths: Array, colours: Array, widths: Array) -> None:
    axes.add_collection(LineCollection(list(paths), colors=colours, linewidths=widths, zorder=1), autolim=False)


def _draw(axes: Axes, modules: Array, hits: Array, paths: Array, colours: Array, widths: Array) -> None:
    axes.plot(*_joined(np.concatenate((modules, modules[:, :1]), axis=1)), color=_MODULE, linewidth=0.5, zorder=2)
    axes.plot(*hits.T, ".", color=_HIT, markersize=1.6, markeredgewidth=0, zorder=3)
    _draw_tracks(axes, paths, colours, widths)


def plot_event(event: EventResult, outlines: Array, detector: Detector) -> Figure:
    r, z = (reach * (1 if detector is PHASE1 else 1.04) for reach in detector.reach())
    luminous = max(13, 1.05 * np.abs(event.vertices["z"]).max(initial=0))
    figure = Figure((12, 5.4))
    across = figure.add_axes((0.05, 0.09, 0.4, 0.889), xlim=(-r, r), ylim=(-r, r), xlabel="x (cm)")
    along = figure.add_axes((0.505, 0.44, 0.485, 0.539), xlim=(-z, z), ylim=(-r, r))
    beam = figure.add_axes((0.505, 0.09, 0.485, 0.29), xlim=(-luminous, luminous), ylim=(-1, 1), xlabel="z (cm)")
    across.set_ylabel("y (cm)", labelpad=0)
    for axes in (along, beam):
        axes.set_ylabel("± r (cm)", labelpad=0)

    vertex_colours = _vertex_colours(event)
    vertex = event.tracks["vertex"]
    order = np.lexsort((vertex == 0, vertex >= 0))  # what is drawn last lies on top
    paths, colours = track_paths(event)[order], vertex_colours[vertex[order]]
    widths = np.where(vertex[order] == 0, 0.8, 0.35)
    hits = np.column_stack([event.hits[axis] for axis in "xyz"])

    barrel = [module for layer in detector.layers if layer.is_barrel for module in layer.modules]
    _draw(across, outlines[barrel, :, :2], hits[:, :2], paths[..., :2], colours, widths)
    side_paths = _along(paths, paths[:, -1:, 1] > 0)
    side_modules = _along(outlines, outlines[..., 1].mean(axis=1, keepdims=True) > 0)
    _draw(along, side_modules, _along(hits, hits[:, 1] > 0), side_paths, colours, widths)
    _draw_tracks(beam, side_paths, colours, widths)
    places = event.vertices["z"][::-1]
    beam.scatter(
        places, np.zeros(len(places)), 22, vertex_colours[-2::-1], edgecolors="black", linewidths=0.5, zorder=4
    )
    return figure
