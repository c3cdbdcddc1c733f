"""The numbering and the size of the Phase-1 detector's modules (docs/formats.md)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FIRST_MODULES = (0, 96, 320, 672, 1184, 1296, 1408, 1520, 1632, 1744, 1856)  # of each layer, and the total
MODULES = FIRST_MODULES[-1]
LAYERS = len(FIRST_MODULES) - 1
BARREL_LAYERS = 4
MODULES_PER_LADDER = 8
DISK_RINGS = (22, 34, 22, 34)  # modules in the inner and outer ring of one face, and then of the other
PITCH = {"x": 0.01, "y": 0.015}
HALF_SIZE = {"x": 0.81, "y": 3.24}


def layer_of(module: NDArray[Any]) -> NDArray[np.intp]:
    return np.searchsorted(FIRST_MODULES, module, side="right") - 1
