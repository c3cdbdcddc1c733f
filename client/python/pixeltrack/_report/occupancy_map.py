"""Draws the hits in each module, layer by layer."""

import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from .._analysis.detector import BARREL_LAYERS, MODULES_PER_LADDER, PHASE1, Detector, Layer
from .._rows import Array
from .modules import Occupancy
from .plots import plain_logarithm

_MARKS = {"dead": ("x", "#d7191c"), "weak": ("v", "#ff9d00"), "noisy": ("o", "#e600c8")}
_RING_RADII = (2.0, 4.3, 3.0, 5.3)  # on the map, in the order of the rings' modules
_DISKS_PER_SIDE = 3
_PANELS_IN_A_ROW = 6


def _phase1_cells(layer: int) -> Array:
    """The four corners of each module on its layer's map."""
    across, along = np.array([0, 1, 1, 0]), np.array([0, 0, 1, 1])
    if layer < BARREL_LAYERS:
        ladder, place = np.divmod(np.arange(len(PHASE1.layers[layer].modules)), MODULES_PER_LADDER)
        return np.stack((place[:, None] + across, ladder[:, None] + along), axis=-1) - 0.5
    cells = []
    for ring, radius in zip(PHASE1.layers[layer].rings, _RING_RADII, strict=True):
        phi = math.tau * (np.arange(len(ring))[:, None] + along - 0.5) / len(ring)
        cells.append(np.stack(((radius + across) * np.cos(phi), (radius + across) * np.sin(phi)), axis=-1))
    return np.concatenate(cells)


def _phase1_panels(figure: Figure) -> Iterator[tuple[Layer, Axes, Array]]:
    for index, layer in enumerate(PHASE1.layers):
        if layer.is_barrel:
            axes = figure.add_axes((0.045 + 0.105 * index, 0.15, 0.08, 0.78), title=f"Layer {index}")
            axes.set(xticks=(0, MODULES_PER_LADDER - 1), xticklabels=("−z", "+z"), ylabel="" if index else "ladder")
        else:
            side, disk = divmod(index - BARREL_LAYERS, _DISKS_PER_SIDE)
            axes = figure.add_axes((0.455 + 0.158 * disk, 0.54 - 0.42 * side, 0.152, 0.39), aspect=1)
            axes.set_title(f"Layer {index}: disk {disk + 1}, {'+−'[side]}z")
            axes.set_axis_off()
        yield layer, axes, _phase1_cells(index)


def _described_panels(figure: Figure, layers: list[Layer], outlines: Array) -> Iterator[tuple[Layer, Axes, Array]]:
    """A barrel layer is unrolled, with z to the right and phi upward. A disk is seen along the beam."""
    columns = min(len(layers), _PANELS_IN_A_ROW)
    rows = math.ceil(len(layers) / columns)
    height = 2 * rows + 0.9  # in inches
    figure.set_figheight(height)
    margins = {"left": 0.02, "right": 0.92, "bottom": 0.55 / height, "top": 1 - 0.35 / height}
    grid = figure.add_gridspec(rows, columns, wspace=0.1, hspace=0.25, **margins)
    for index, layer in enumerate(layers):
        if not layer.modules:
            continue
        corners = outlines[layer.modules]
        axes = figure.add_subplot(grid[index])
        axes.set_axis_off()
        if layer.is_barrel:
            across = corners[..., 0] + 1j * corners[..., 1]
            centre = across.mean(axis=1, keepdims=True)
            phi = np.angle(centre) + np.angle(across * centre.conj())  # no module is cut in two at phi = pi
            axes.set_title(f"Layer {index}: r = {np.abs(across).mean():.3g} cm")
            yield layer, axes, np.stack((corners[..., 2], phi), axis=-1)
        else:
            axes.set(title=f"Layer {index}: z = {corners[..., 2].mean():.3g} cm".replace("-", "−"), aspect=1)
            yield layer, axes, corners[..., :2]


def plot_occupancy(occupancy: Occupancy, events: int, detector: Detector) -> Figure:
    figure = Figure((12, 5.4))
    per_event = np.array(occupancy.hits) / max(events, 1)
    # Empty modules are left white, and the few weakest and noisiest do not stretch the scale.
    lowest, highest = np.quantile(per_event[per_event > 0] if per_event.any() else [1], (0.005, 0.995))
    scale = LogNorm(lowest, max(highest, 10 * lowest))
    outlines = detector.outlines
    panels = _phase1_panels(figure) if outlines is None else _described_panels(figure, detector.layers, outlines)
    for layer, axes, cells in panels:
        axes.title.set_fontsize(10)
        tiles = PolyCollection(
            cast(Any, cells), array=per_event[layer.modules], norm=scale, edgecolor="white", linewidth=0.3
        )
        axes.add_collection(tiles)
        for kind, (marker, colour) in _MARKS.items():
            marked = [module - layer.modules.start for module in getattr(occupancy, kind) if module in layer.modules]
            x, y = cells[marked].mean(axis=1).T
            axes.plot(x, y, marker, color=colour, markersize=6, markeredgewidth=1.6, clip_on=False, label=kind)
        axes.margins(0)
    figure.legend(*axes.get_legend_handles_labels(), loc="lower center", ncols=len(_MARKS), frameon=False)
    bar = figure.colorbar(tiles, figure.add_axes((0.935, 0.15, 0.012, 0.78)), label="hits per event")
    plain_logarithm(bar.ax.yaxis, subs=(1, 2, 5))
    return figure
