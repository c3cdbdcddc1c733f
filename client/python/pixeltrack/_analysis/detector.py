"""What the report knows of a detector: its layers, and its modules' numbers and places. Lengths are in cm."""

import math
import tomllib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import Error, file_errors
from .._rows import Array, Rows

# CMS Phase-1 (docs/formats.md)
FIRST_MODULES = (0, 96, 320, 672, 1184, 1296, 1408, 1520, 1632, 1744, 1856)  # of each layer, and the total
BARREL_LAYERS = 4
MODULES_PER_LADDER = 8
DISK_RINGS = (22, 34, 22, 34)  # modules in the inner and outer ring of one face, and then of the other
PITCH = {"x": 0.01, "y": 0.015}
HALF_SIZE = {"x": 0.81, "y": 3.24}

CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])  # of a module, in halves of its size along local x and y
_DEFAULT_MATERIAL, _DEFAULT_SIGMA = 0.015, 0.0015  # as in the simulation
_MAX_LAYERS, _MAX_MODULES = 64, 1 << 16


@dataclass
class Layer:
    is_barrel: bool
    modules: range
    rings: list[Array]  # the groups of modules that differ in azimuth alone
    material: float = _DEFAULT_MATERIAL  # in radiation lengths


@dataclass
class Detector:
    name: str
    layers: list[Layer] = field(default_factory=list)
    # The four corners of each module, from the beam spot. None for Phase-1, whose modules are placed by their hits.
    outlines: Array | None = None
    tesla: float | None = None
    sigma: float = _DEFAULT_SIGMA  # the largest error of a hit

    @property
    def module_count(self) -> int:
        return self.layers[-1].modules.stop if self.layers else 0

    def layer_of(self, module: Array) -> Array:
        return np.asarray(self._layer_of_module.take(module))

    @cached_property
    def _layer_of_module(self) -> Array:
        return np.repeat(np.arange(len(self.layers)), [len(layer.modules) for layer in self.layers])

    def layers_crossed(self, crossings: Rows, particles: int) -> Array:
        """For each of so many particles, how many layers hold one of its crossings."""
        crossed = np.zeros((len(self.layers), particles), np.uint8)
        crossed[self.layer_of(crossings["module"]), crossings["particle"]] = 1
        return np.asarray(crossed.sum(axis=0, dtype=np.int32))

    def unknown_module(self, modules: Array) -> str | None:
        """If one of the modules is not this detector's, words that say so after "event N"."""
        if modules.size == 0 or 0 <= modules.min() <= modules.max() < self.module_count:
            return None
        return (
            f"names module {modules[(modules < 0) | (modules >= self.module_count)][0]}, which does not exist in the "
            f"detector {self.name}. Perhaps it is of another detector, which --detector must name, "
            "or `detector` in Python"
        )

    def add_layer(self, is_barrel: bool, outlines: Array, material: float = _DEFAULT_MATERIAL) -> None:
        modules = range(self.module_count, self.module_count + len(outlines))
        rings = [modules.start + ring for ring in _rings(is_barrel, outlines)] if modules else []
        self.layers.append(Layer(is_barrel, modules, rings, material))
        self.outlines = outlines if self.outlines is None else np.concatenate((self.outlines, outlines))

    def reach(self) -> tuple[float, float]:
        """The largest r and |z| of any module."""
        if self.outlines is None:
            return 17.5, 54
        return float(radius(self.outlines).max()), float(np.abs(self.outlines[..., 2]).max())

    def max_eta(self) -> float:
        """The largest |eta| at which a line from the beam spot crosses three layers, up to the simulations' 4."""
        if self.outlines is None:
            return 2.5
        etas = np.linspace(-4, 4, 81).round(1)
        crossed = np.zeros(len(etas), int)
        for layer in (layer for layer in self.layers if layer.modules):
            corners = self.outlines[layer.modules]
            spanned = np.arcsinh(corners[..., 2] / np.maximum(radius(corners), 1e-6))
            crossed += (spanned.min() <= etas) & (etas <= spanned.max())
        return float(np.abs(etas[crossed >= 3]).max(initial=0)) or 4


def radius(points: Array) -> Array:
    return np.asarray(np.hypot(points[..., 0], points[..., 1]))


def _rings(is_barrel: bool, outlines: Array) -> list[Array]:
    """Sorts a layer's modules along z or r, and starts a new ring at each step of over a quarter of a module."""
    along = outlines[..., 2] if is_barrel else radius(outlines)
    middle = along.mean(axis=1)
    order = np.argsort(middle, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(middle[order]) > np.median(np.ptp(along, axis=1)) / 4) + 1)


def _phase1() -> Detector:
    detector = Detector("cms-phase1")
    for index, ends in enumerate(zip(FIRST_MODULES, FIRST_MODULES[1:], strict=False)):
        modules, is_barrel = np.arange(*ends), index < BARREL_LAYERS
        ladders = modules.reshape(-1, MODULES_PER_LADDER)
        rings = list(ladders.T) if is_barrel else np.split(modules, np.cumsum(DISK_RINGS)[:-1])
        detector.layers.append(Layer(is_barrel, range(*ends), rings))
    return detector


PHASE1 = _phase1()


def outlines_of(centres: Array, x_axes: Array, y_axes: Array, half_x: Any, half_y: Any) -> Array:
    """The corners of rectangular modules. Each half size is one number, or one for each module."""
    across, along = (np.reshape(half, (-1, 1)) * axes for half, axes in ((half_x, x_axes), (half_y, y_axes)))
    return np.asarray(centres[:, None] + CORNERS[:, :1] * across[:, None] + CORNERS[:, 1:] * along[:, None])


def _ring_of_tiles(count: int, radii: tuple[float, float], zs: tuple[float, float]) -> Array:
    """`count` modules around the beam, without overlap or stagger. `radii` and `zs` are those of their two ends."""
    phi = math.tau * (np.arange(count)[:, None] + CORNERS[:, 0] / 2) / count
    r, z = (np.where(CORNERS[:, 1] < 0, *ends) for ends in (radii, zs))
    return np.stack(np.broadcast_arrays(r * np.cos(phi), r * np.sin(phi), z), axis=-1)


def _layers_of_entry(entry: dict[str, Any]) -> list[Array]:
    """The outlines of each layer that an entry of `[[layers]]` makes, in the order of docs/detectors.md."""
    if "modules" in entry:
        rows = np.array(entry["modules"], float).reshape(len(entry["modules"]), 3, 3)
        width, length = entry.get("module_size", (1, 1))
        return [outlines_of(rows[:, 0], rows[:, 1], rows[:, 2], width / 2, length / 2)]
    if entry["kind"] == "barrel":
        _expect_room(1, entry["ladders"] * entry["modules_per_ladder"])
        zs = np.linspace(-1, 1, entry["modules_per_ladder"] + 1) * entry["half_length"]
        rings = [
            _ring_of_tiles(entry["ladders"], (entry["radius"],) * 2, ends) for ends in zip(zs, zs[1:], strict=False)
        ]
        return [np.stack(rings, axis=1).reshape(-1, 4, 3)]
    counts, zs = np.ravel(entry["rings"]).tolist(), np.ravel(entry["z"])
    _expect_room(len(zs), len(zs) * sum(map(abs, counts)))
    radii = np.linspace(entry["inner_radius"], entry["outer_radius"], len(counts) + 1)
    return [
        np.concatenate([_ring_of_tiles(count, (radii[i], radii[i + 1]), (z, z)) for i, count in enumerate(counts)])
        for z in zs
    ]


def _expect_room(layers: int, modules: int) -> None:
    if layers > _MAX_LAYERS or not 0 <= modules <= _MAX_MODULES:
        raise ValueError(f"a detector has at most {_MAX_LAYERS} layers and {_MAX_MODULES} modules")


def read_description(path: Path) -> Detector:
    """Reads a detector.toml. The programs that made the results have checked it in full, so this checks little."""
    with file_errors(path, "read"):
        content = path.read_bytes()
    try:
        root = tomllib.loads(content.decode("utf-8-sig"))
        if root["version"] != 1:
            raise ValueError("`version` must be 1")
        detector = Detector(str(root["name"]), tesla=float(root["tesla"]) if "tesla" in root else None)
        detector.sigma = max(float(max(entry.get("sigma", [_DEFAULT_SIGMA]))) for entry in root["layers"])
        beam_spot = np.array(root.get("beam_spot", (0, 0, 0)), float)
        for entry in root["layers"]:
            if entry["kind"] not in ("barrel", "disk"):
                raise ValueError('`kind` must be "barrel" or "disk"')
            material = float(entry.get("material", _DEFAULT_MATERIAL))
            for outlines in _layers_of_entry(entry):
                detector.add_layer(entry["kind"] == "barrel", outlines - beam_spot, material)
                _expect_room(len(detector.layers), detector.module_count)
        if not detector.module_count or not np.isfinite(detector.reach()).all():
            raise ValueError("it has no modules, or one whose place is not finite")
    except KeyError as error:
        raise Error(f"{path}: `{error.args[0]}` is missing.") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise Error(f"{path}: it is no description of a detector: {error}.") from None
    return detector
