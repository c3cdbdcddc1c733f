"""Draws the hits in each module, layer by layer."""

import math

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from .detector import BARREL_LAYERS, FIRST_MODULES, LAYERS, MODULES_PER_LADDER
from .measures import Array
from .modules import Occupancy, rings
from .plots import plain_logarithm

_MARKS = {"dead": ("x", "#d7191c"), "weak": ("v", "#ff9d00"), "noisy": ("o", "#e600c8")}
_RING_RADII = (2.0, 4.3, 3.0, 5.3)  # on the map, in the order of the rings' modules
_DISKS_PER_SIDE = 3


def _cells(layer: int) -> Array:
    """The four corners of each module on its layer's map."""
    across, along = np.array([0, 1, 1, 0]), np.array([0, 0, 1, 1])
    if layer < BARREL_LAYERS:
        ladder, place = np.divmod(np.arange(FIRST_MODULES[layer + 1] - FIRST_MODULES[layer]), MODULES_PER_LADDER)
        return np.stack((place[:, None] + across, ladder[:, None] + along), axis=-1) - 0.5
    cells = []
    for ring, radius in zip(rings(layer), _RING_RADII, strict=True):
        phi = math.tau * (np.arange(len(ring))[:, None] + along - 0.5) / len(ring)
        cells.append(np.stack(((radius + across) * np.cos(phi), (radius + across) * np.sin(phi)), axis=-1))
    return np.concatenate(cells)


def plot_occupancy(occupancy: Occupancy, events: int) -> Figure:
    figure = Figure((12, 5.4))
    per_event = np.array(occupancy.hits) / max(events, 1)
    # Empty modules are left white, and the few weakest and noisiest do not stretch the scale.
    lowest, highest = np.quantile(per_event[per_event > 0] if per_event.any() else [1], (0.005, 0.995))
    scale = LogNorm(lowest, max(highest, 10 * lowest))
    for layer in range(LAYERS):
        if layer < BARREL_LAYERS:
            axes = figure.add_axes((0.045 + 0.105 * layer, 0.15, 0.08, 0.78), title=f"Layer {layer}")
            axes.set(xticks=(0, MODULES_PER_LADDER - 1), xticklabels=("−z", "+z"), ylabel="" if layer else "ladder")
        else:
            side, disk = divmod(layer - BARREL_LAYERS, _DISKS_PER_SIDE)
            axes = figure.add_axes((0.455 + 0.158 * disk, 0.54 - 0.42 * side, 0.152, 0.39), aspect=1)
            axes.set_title(f"Layer {layer}: disk {disk + 1}, {'+−'[side]}z")
            axes.set_axis_off()
        axes.title.set_fontsize(10)
        first, end = FIRST_MODULES[layer : layer + 2]
        cells = _cells(layer)
        tiles = PolyCollection(list(cells), array=per_event[first:end], norm=scale, edgecolor="white", linewidth=0.3)
        axes.add_collection(tiles)
        for kind, (marker, colour) in _MARKS.items():
            marked = [module - first for module in getattr(occupancy, kind) if first <= module < end]
            x, y = cells[marked].mean(axis=1).T
            axes.plot(x, y, marker, color=colour, markersize=6, markeredgewidth=1.6, clip_on=False, label=kind)
        axes.margins(0)
    figure.legend(*axes.get_legend_handles_labels(), loc="lower center", ncols=len(_MARKS), frameon=False)
    bar = figure.colorbar(tiles, figure.add_axes((0.935, 0.15, 0.012, 0.78)), label="hits per event")
    plain_logarithm(bar.ax.yaxis, subs=(1, 2, 5))
    return figure
