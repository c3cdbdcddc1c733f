"""The classifier's inputs, from a result. They are those of `make_features` in engine/physics/classifier.h."""

import numpy as np

from .._analysis.detector import Detector
from .._analysis.event_result import EventResult
from .._rows import Array

_MOST_VERTICES = 256
_MOST_CHI2 = 1e6


def features_of(result: EventResult, detector: Detector) -> dict[str, Array]:
    """A column for each input, by its name and in its order, with a row for each good track."""
    tracks, hits, counts = result.tracks, result.hits, result.hit_counts
    numbers = result.track_hits
    places: dict[str, int | Array] = {"first": 0, "second": 1, "last": counts - 1}
    chosen = {name: numbers[np.arange(len(tracks)), place] for name, place in places.items()}
    sector = 32 * detector.layer_of(hits["module"]) + ((hits["iphi"].astype(int) & 0xFFFF) >> 11)
    return {
        "chi2": np.log(tracks["chi2"] + 0.1),
        "pt": np.log(np.minimum(tracks["pt"], 100)),
        "secant": 2 * np.log(np.cosh(tracks["eta"])),
        "hits": counts,
        "tip_pull": _log_pull(tracks["tip"] ** 2 / tracks["var_tip"]),
        "tip": np.log(np.abs(tracks["tip"]) + 0.002),
        "tip_variance": np.log(tracks["var_tip"]),
        "zip_variance": np.log(tracks["var_zip"]),
        "zip": np.where(tracks["eta"] < 0, -tracks["zip"], tracks["zip"]),
        **{f"{name}_r": np.hypot(hits["x"][hit], hits["y"][hit]) for name, hit in chosen.items()},
        **{f"{name}_z": np.abs(hits["z"][hit]) for name, hit in chosen.items()},
        "occupancy": np.log(np.bincount(sector)[sector[chosen["second"]]]),
        **{name: np.where(counts == 3, column, 0) for name, column in _of_nearest_vertex(result).items()},
    }


def _log_pull(chi2: Array) -> Array:
    return np.asarray(np.log1p(np.minimum(chi2, _MOST_CHI2)))


def _of_nearest_vertex(result: EventResult) -> dict[str, Array]:
    tracks, vertices = result.tracks, result.vertices[:_MOST_VERTICES]
    if len(vertices) == 0:
        none = np.zeros(len(tracks))
        return {"vertex_pull": _log_pull(none + _MOST_CHI2), "vertex_tracks": none, "is_first_vertex": none}
    row = np.abs(tracks["zip"][:, None] - vertices["z"]).argmin(axis=1)
    nearest = vertices[row]
    return {
        "vertex_pull": _log_pull((tracks["zip"] - nearest["z"]) ** 2 / (tracks["var_zip"] + 1 / nearest["weight"])),
        "vertex_tracks": np.log(nearest["ndof"] + 1),
        "is_first_vertex": row == 0,
    }
