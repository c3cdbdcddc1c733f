"""Finds the particle of each track and the collision of each vertex, within one event."""

from dataclasses import dataclass

import numpy as np

from .detector import PITCH
from .inputs import EventResult, EventTruth
from .measures import Array

MIN_SHARE_OF_HITS = 0.75  # a track belongs to a particle that made more than this share of its hits
MAX_VERTEX_DISTANCE = 0.1  # cm, between a vertex and its collision


@dataclass
class Matches:
    hits_with_crossing: int
    crossings_with_hit: int
    particle: Array  # of each track; -1 for a fake
    duplicate: Array  # for each track, whether its particle has a better track
    collision: Array  # of each vertex; -1 for a fake
    shared_tracks: Array  # how many tracks each vertex (row) has from each collision (column)


def match(result: EventResult, truth: EventTruth) -> Matches:
    hit, crossing = _crossings_of_hits(result, truth)
    particle = _particles_of_tracks(result, truth, hit, truth.crossings["particle"][crossing])
    # Every track with a particle is a duplicate, except that particle's best track.
    duplicate = particle >= 0
    duplicate[best_of_each(particle, -result.hit_counts, result.tracks["chi2"])] = False

    shared = np.zeros((len(result.vertices), len(truth.collisions)), int)
    used = (particle >= 0) & (result.tracks["vertex"] >= 0)
    np.add.at(shared, (result.tracks["vertex"][used], truth.particles["collision"][particle[used]]), 1)
    # A vertex goes to the collision that gave it most tracks, if that is near. Of several such, the nearest wins.
    distance = np.abs(result.vertices["z"][:, None] - truth.collisions["z"])
    most = (shared > 0) & (shared == shared.max(axis=1, keepdims=True)) & (distance < MAX_VERTEX_DISTANCE)
    collision = np.where(most.any(axis=1), np.where(most, distance, np.inf).argmin(axis=1), -1)
    return Matches(len(np.unique(hit)), len(np.unique(crossing)), particle, duplicate, collision, shared)


def best_of_each(group: Array, *ranks: Array) -> Array:
    """For each value of `group`, the index of the member with the lowest ranks. The first rank matters most."""
    order = np.lexsort(ranks[::-1])
    return np.asarray(order[np.unique(group[order], return_index=True)[1]])


def _equal_pairs(left: Array, right: Array) -> tuple[Array, Array]:
    """The indices i and j of every pair with left[i] == right[j]."""
    order = np.argsort(right, kind="stable")
    begin = np.searchsorted(right[order], left, side="left")
    count = np.searchsorted(right[order], left, side="right") - begin
    i = np.repeat(np.arange(len(left)), count)
    return i, order[np.arange(len(i)) + (begin + count - np.cumsum(count))[i]]


def _crossings_of_hits(result: EventResult, truth: EventTruth) -> tuple[Array, Array]:
    """The pairs of hit and crossing, by the rule of docs/simulation.md."""
    hits, crossings = result.hits, truth.crossings
    if not np.isnan(crossings["hit"]).any():
        # The truth names the hits. One that is missing or on another module shows that it is another event's truth.
        named = crossings["hit"].astype(int)
        crossing = np.flatnonzero((named >= 0) & (named < len(hits)))
        crossing = crossing[hits["module"][named[crossing]] == crossings["module"][crossing]]
        return named[crossing], crossing
    hit, crossing = _equal_pairs(hits["module"], crossings["module"])
    for axis, pitch in PITCH.items():
        distance = np.abs(hits[f"{axis}_local"][hit] - crossings[f"{axis}_local"][crossing])
        extent = (np.abs(hits[f"size_{axis}"]) / 8 + 1) * pitch
        near = 2 * distance <= extent[hit] + crossings[f"length_{axis}"][crossing]
        hit, crossing = hit[near], crossing[near]
    return hit, crossing


def _particles_of_tracks(result: EventResult, truth: EventTruth, hit: Array, particle: Array) -> Array:
    """The particle of each track, or -1. `hit` and `particle` list the pairs of a hit and a particle that made it."""
    stride = len(truth.particles) + 1  # packs an index and a particle into one integer, for np.unique
    hit, particle = np.divmod(np.unique(hit * stride + particle), stride)  # a particle may cross a cluster twice
    place, pair = _equal_pairs(result.track_hits.ravel(), hit)
    keys, shared = np.unique(place // result.track_hits.shape[1] * stride + particle[pair], return_counts=True)
    enough = shared > MIN_SHARE_OF_HITS * result.hit_counts[keys // stride]
    track, particle = np.divmod(keys[enough], stride)
    # Particles that fly together can share every cluster. The track goes to one of them only.
    mismatch = np.abs(q_over_pt(result.tracks[track]) - q_over_pt(truth.particles[particle]))
    best = best_of_each(track, -shared[enough], mismatch)
    matched = np.full(len(result.tracks), -1)
    matched[track[best]] = particle[best]
    return matched


def q_over_pt(rows: Array) -> Array:
    return np.asarray(rows["charge"] / rows["pt"])
