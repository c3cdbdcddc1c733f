"""Writes a preset whose windows and cuts let nearly all true steps pass (docs/detectors.md)."""

import json
import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from .._analysis.detector import Detector, radius
from .._analysis.trackml import FIELD_OF_ONE_TESLA
from .._rows import Array
from .true_steps import TrueSteps

# Each cut is put where it keeps this share of the true values, and is then widened by the margin.
KEPT_SHARE = 0.995
MARGIN = 0.15
# A pair of layers is used, or starts tracks, if at least this share of the particles and this many of them take it.
MIN_SHARE = 0.001
MIN_PARTICLES = 3
MIN_ENTRIES = 50  # with fewer true values, a layer keeps the general cuts, and a pair gets no window in z

# The limits of the settings.
_MAX_DELTA_IPHI = 16384
_MAX_NEIGHBOURS = 32
_MAX_HITS = (4, 32)
_MAX_LENGTH = 1e6

Pair = tuple[int, int]


def _upper(values: Array) -> float:
    """The cut stays near the bulk of the values, or one hard scatter would set it in a small sample."""
    limit = min(np.quantile(values, KEPT_SHARE, method="higher"), 3 * np.quantile(values, 0.95, method="lower"))
    return min(float(limit) * (1 + MARGIN), _MAX_LENGTH)


def _iphi_window(values: Array) -> int:
    return min(math.ceil(_upper(values)), _MAX_DELTA_IPHI)


def _leads_to(start: int, goal: int, pairs: list[Pair]) -> bool:
    reached = {start}
    while further := {outer for inner, outer in pairs if inner in reached} - reached:
        reached |= further
    return goal in reached


def _choose_pairs(counts: Counter[Pair], enough: float) -> list[Pair]:
    """Takes the commonest pairs first, and leaves out any that would close a cycle or give a layer too many."""
    chosen: list[Pair] = []
    for (inner, outer), count in counts.most_common():
        neighbours = max(sum(pair[0] == inner for pair in chosen), sum(pair[1] == outer for pair in chosen))
        if count >= enough and neighbours < _MAX_NEIGHBOURS and not _leads_to(outer, inner, chosen):
            chosen.append((inner, outer))
    return sorted(chosen)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_text(each)}' for key, each in value.items())} }}"
    return f"{value:.4g}" if isinstance(value, float) else json.dumps(value)


def _pair_cuts(steps: TrueSteps, pair: Pair, detector: Detector, enough: float) -> dict[str, Any]:
    doublets = steps.doublets
    own = (doublets["inner"] == pair[0]) & (doublets["outer"] == pair[1])
    cuts: dict[str, Any] = {
        "max_delta_iphi": _iphi_window(doublets["delta_iphi"][own]),
        "max_delta_r": _upper(doublets["delta_r"][own]),
    }
    if detector.layers[pair[0]].is_barrel and own.sum() >= MIN_ENTRIES:
        low, high = doublets["z"][own].min(), doublets["z"][own].max()
        cuts |= {"min_z": low - MARGIN * (high - low) / 2, "max_z": high + MARGIN * (high - low) / 2}
    if doublets["first"][own].sum() < enough:
        cuts |= {"starts_triplets": False, "starts_quadruplets": False}
    return cuts


def _layer_cuts(steps: TrueSteps, detector: Detector, min_pt: float) -> dict[int, dict[str, float]]:
    assert detector.outlines is not None
    cuts: dict[int, dict[str, float]] = defaultdict(dict)
    for index, layer in enumerate(detector.layers):
        if not layer.modules:
            continue
        for key, role, values in (
            ("theta", "middle", min_pt * steps.links["kink"]),
            ("max_dca", "inner", steps.links["dca"]),
        ):
            if (own := steps.links[role] == index).sum() >= MIN_ENTRIES:
                cuts[index][key] = _upper(values[own])
        # A track near a layer's edge may miss it, so only the middle 90 % must give a hit.
        corners = detector.outlines[layer.modules]
        along = corners[..., 2] if layer.is_barrel else radius(corners)
        edge = 0.05 * np.ptp(along)
        cuts[index] |= {"material": layer.material, "active_min": along.min() + edge, "active_max": along.max() - edge}
    return cuts


def derive_preset(steps: TrueSteps, detector: Detector, min_pt: float, triplets: bool) -> str:
    assert detector.tesla is not None
    doublets, links = steps.doublets, steps.links
    enough = max(MIN_PARTICLES, MIN_SHARE * len(steps.lengths))
    pairs = _choose_pairs(Counter(zip(doublets["inner"].tolist(), doublets["outer"].tolist(), strict=True)), enough)
    max_z0, theta, max_dca = _upper(doublets["z0"]), _upper(min_pt * links["kink"]), _upper(links["dca"])
    sections: dict[str, dict[Any, Any]] = {
        "": {
            "detector": detector.name,
            "field": FIELD_OF_ONE_TESLA * detector.tesla,
            "quadruplets": not triplets,
            "max_hits": int(np.clip(max(steps.lengths), *_MAX_HITS)),
        },
        ".doublets": {"max_z0": max_z0, "min_radius": min(1 / _upper(doublets["inverse_radius"]), _MAX_LENGTH)},
        # Nothing is known of the sensors' pixels, so clusters' sizes are not cut on.
        ".doublets.shape": dict.fromkeys(("layer0_max_difference", "max_difference"), 2048)
        | {"layer0_min_size": 0, "layer1_min_size": 0, "max_residual": 1_000_000},
        ".doublets.pairs": {f"{pair[0]}-{pair[1]}": _pair_cuts(steps, pair, detector, enough) for pair in pairs},
        ".layers": _layer_cuts(steps, detector, min_pt),
        ".links": {
            "min_pt": min_pt,
            "barrel_theta": theta,
            "disk_theta": theta,
            "max_curvature": _upper(links["curvature"]),
            "layer0_max_dca": max_dca,
            "max_dca": max_dca,
            "fishbone_within_layer": True,
            "kill_shortcuts": True,
        },
        # From here on the values are not measured, but are those that serve the shipped presets.
        ".fit": {
            "max_hits": 6,
            "spread_hits": True,
            "layer_material": float(np.mean([layer.material for layer in detector.layers])),
            "scattering_scale": 1,
            "true_tangent": True,
        },
        ".selection": {
            "cleaning": "ranked",
            "max_zip": max_z0,
            "triplet_max_tip": max_dca,
            "triplet_min_pt": 0.85 * min_pt,
            "max_tip": max_dca,
            "min_pt": 0.55 * min_pt,
        },
        ".selection.fitted_hits": {hits: {"max_cost": cost} for hits, cost in ((3, 11), (4, 25), (5, 35), (6, 45))},
        ".selection.ranking": {"hit_reward": 20, "missing_layer_cost": 4},
    }
    if len(steps.overlaps["delta_iphi"]) >= MIN_PARTICLES:
        window = _iphi_window(steps.overlaps["delta_iphi"])
        sections[".selection.pick_up"] = {"max_distance": max(0.015, 6 * detector.sigma), "max_delta_iphi": window}
    text = f"# Starting cuts by pixeltrack-derive, from {len(steps.lengths)} particles above {min_pt:g} GeV.\n"
    for section, settings in sections.items():
        text += f"\n[reconstruction{section}]\n" + "".join(
            f"{key} = {_text(value)}\n" for key, value in settings.items()
        )
    return text
