"""Finds the particle of each track and the collision of each vertex, within one event."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .._errors import Error
from .._result import Result
from .._rows import Array, Rows
from .detector import HALF_SIZE, PITCH
from .event_result import EventResult
from .truth import Truth

MIN_SHARE_OF_HITS = 0.75  # a track belongs to a particle that made more than this share of its hits
MAX_VERTEX_DISTANCE = 0.1  # cm, between a vertex and its collision
# If a smaller share of the hits has a true crossing, the truth is refused as another event's. At pile-up 50 the share
# is over 99.9 % with the right truth, and under 1 % with another event's.
MIN_MATCHED_SHARE = 0.8

_HIT_PLACE = ("module", "x_local", "y_local", "size_x", "size_y")  # all that decides which crossings a hit has
_STRIPS = 32  # of a module


@dataclass(frozen=True, eq=False)
class Matches:
    """How a result's tracks and vertices belong to its truth, by the rules of docs/report.md."""

    particle: NDArray[np.int32]
    """For each track, its row of `Truth.particles`, or -1 for a fake."""
    duplicate: NDArray[np.bool_]
    """For each track, whether its particle has a better track. A good track is better than any other."""
    collision: NDArray[np.int32]
    """For each vertex, its row of `Truth.collisions`, or -1 for a fake."""
    track: NDArray[np.int32]
    """For each particle, its best good track, or -1 if it was not found."""
    _shared_tracks: Array = field(repr=False)  # how many tracks each vertex (row) has from each collision (column)
    _crossings_with_hit: int = field(repr=False)


class WrongTruth(Error):
    def __init__(self, finding: str) -> None:
        super().__init__(finding)
        self.finding = finding

    def __str__(self) -> str:
        return f"the truth is of other events than the results: {self.finding}."


def match(result: Result, truth: Truth) -> Matches:
    """Matches one event. The result must have its hits: ask for them with `hits=True`."""
    return match_event(EventResult(result), truth)


def match_event(result: EventResult, truth: Truth) -> Matches:
    of_hits = particles_of_hits(result, truth)
    ntuplets = result.ntuplets
    particle = _particles_of_tracks(ntuplets, truth.particles, of_hits)
    is_good = np.zeros(len(ntuplets), bool)
    is_good[result.good] = True
    # Every track with a particle is a duplicate, except that particle's best track.
    duplicate = particle >= 0
    real = np.flatnonzero(duplicate)
    best = real[best_of_each(particle[real], ~is_good[real], -ntuplets["hit_count"][real], ntuplets["chi2"][real])]
    duplicate[best] = False
    track = np.full(len(truth.particles), -1, np.int32)
    best = best[is_good[best]]
    track[particle[best]] = best

    shape = len(result.vertices), len(truth.collisions)
    used = is_good & (particle >= 0) & (ntuplets["vertex"] >= 0)
    cells = ntuplets["vertex"][used].astype(int) * shape[1] + truth.particles["collision"][particle[used]]
    shared = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
    # A vertex goes to the collision that gave it most tracks, if that is near. Of several such, the nearest wins.
    collision = np.full(shape[0], -1, np.int32)
    if shared.size:
        distance = np.abs(result.vertices["z"][:, None] - truth.collisions["z"])
        most = (shared > 0) & (shared == shared.max(axis=1, keepdims=True)) & (distance < MAX_VERTEX_DISTANCE)
        collision[:] = np.where(most.any(axis=1), np.where(most, distance, np.inf).argmin(axis=1), -1)
    return Matches(particle, duplicate, collision, track, shared, of_hits.crossings_with_hit)


def best_of_each(group: Array, *ranks: Array) -> Array:
    """For each value of `group`, the index of the member with the lowest ranks. The first rank matters most."""
    order = np.argsort(group, kind="stable")
    first = _is_first(group[order])
    # Most members are alone in their group, and need no ranking.
    rivals = np.flatnonzero(~first | ~np.roll(first, -1))
    members = order[rivals]
    order[rivals] = members[np.lexsort([key[members] for key in (*ranks[::-1], group)])]
    return np.asarray(order[first])


def _is_first(ordered: Array) -> Array:
    """Whether each value differs from the one before it."""
    first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return first


def _distinct_pairs(left: Array, right: Array) -> tuple[Array, Array, Array]:
    """Sorts pairs of row numbers, and gives each pair once, with how often it occurs."""
    keys = np.sort((left.astype(np.int64) << 32) | right)
    starts = np.flatnonzero(_is_first(keys))
    distinct = keys.take(starts)
    return distinct >> 32, distinct & 0xFFFFFFFF, np.diff(starts, append=len(keys))


def _ranges(begin: Array, count: Array) -> tuple[Array, Array]:
    """Each index i, `count[i]` times over, and beside it the numbers from `begin[i]` on."""
    i = np.repeat(np.arange(len(count)), count)
    return i, np.arange(len(i)) + (begin + count - np.cumsum(count)).take(i)


@dataclass
class _HitParticles:
    """The particles that made each hit: those of hit i are `particle[begin[i]:begin[i + 1]]`."""

    hits: dict[str, Array]
    begin: Array
    particle: Array
    crossings_with_hit: int


def particles_of_hits(result: EventResult, truth: Truth) -> _HitParticles:
    """Most settings leave the hits as they are, so the truth keeps the answer for the last hits that it has met."""
    hits, crossings = result.hits, truth.crossings
    if not result.has_hits:
        raise Error(f"event {result.number} has no table of hits, which the matching needs. Ask for it with hits=True.")
    last: _HitParticles | None = truth._last_match
    if last and all(np.array_equal(last.hits[name], hits[name]) for name in _HIT_PLACE):
        return last
    if cause := truth._detector.unknown_module(hits["module"]):
        raise Error(f"event {result.number} {cause}.")
    hit, crossing = _named_pairs(hits, crossings) if "hit" in crossings else _near_pairs(hits, crossings)
    hit, particle, _ = _distinct_pairs(hit, crossings["particle"].take(crossing))  # it may cross a cluster twice
    counts = np.bincount(hit, minlength=len(hits))
    hits_with_crossing, crossings_with_hit = np.count_nonzero(counts), np.count_nonzero(np.bincount(crossing))
    if "hit" in crossings:  # any share of the hits may be noise
        weights = truth._hit_weights
        fits = crossings_with_hit == len(crossings) and (weights is None or len(weights) == len(hits))
    else:  # a few hits may lack a crossing, which in a small event can be a large share
        fits = hits_with_crossing >= MIN_MATCHED_SHARE * len(hits) - 2
    if not fits:
        raise WrongTruth(f"in event {result.number}, a particle crosses only {hits_with_crossing} of {len(hits)} hits")
    begin = np.concatenate(([0], np.cumsum(counts)), dtype=np.int32)
    kept = {name: hits[name].copy() for name in _HIT_PLACE}  # a view would keep the whole result
    truth._last_match = found = _HitParticles(kept, begin, particle.astype(np.int32), int(crossings_with_hit))
    return found


def _named_pairs(hits: Rows, crossings: Rows) -> tuple[Array, Array]:
    """A hit that is missing or on another module shows that this is another event's truth."""
    named = crossings["hit"].astype(int)
    crossing = np.flatnonzero((named >= 0) & (named < len(hits)))
    crossing = crossing[hits["module"][named[crossing]] == crossings["module"][crossing]]
    return named[crossing], crossing


def _near_pairs(hits: Rows, crossings: Rows) -> tuple[Array, Array]:
    """The pairs of hit and crossing, by the rule of docs/simulation.md."""
    if len(hits) == 0 or len(crossings) == 0:
        return np.empty(0, int), np.empty(0, int)
    modules = int(max(hits["module"].max(), crossings["module"].max())) + 1
    extents = {axis: (np.abs(hits[f"size_{axis}"]) / 8 + 1) * pitch for axis, pitch in PITCH.items()}
    # Clusters are narrow in x. So the crossings are sorted into strips along x, and a hit looks only at those nearby.
    strips = _strips(crossings["module"], crossings["x_local"])
    order = np.argsort(strips.astype(np.min_scalar_type(modules * _STRIPS)), kind="stable")  # fast for 16 bits
    begin = np.zeros(modules * _STRIPS + 1, np.intp)
    np.cumsum(np.bincount(strips, minlength=modules * _STRIPS), out=begin[1:])
    longest = np.zeros(modules, np.float32)
    np.maximum.at(longest, crossings["module"], crossings["length_x"])
    reach = (extents["x"] + longest.take(hits["module"])) / 2 + 1e-5  # with a margin for rounding
    first = begin.take(_strips(hits["module"], hits["x_local"] - reach))
    last = begin.take(_strips(hits["module"], hits["x_local"] + reach) + 1)
    hit, place = _ranges(first, np.maximum(last - first, 0))
    crossing = order.take(place)
    for axis in "yx":
        distance = np.abs(hits[f"{axis}_local"].take(hit) - crossings[f"{axis}_local"].take(crossing))
        near = np.flatnonzero(2 * distance <= extents[axis].take(hit) + crossings[f"length_{axis}"].take(crossing))
        hit, crossing = hit.take(near), crossing.take(near)
    return hit, crossing


def _strips(module: Array, x: Array) -> Array:
    """Numbers the strips of all modules. The two outer strips of a module also have what lies beyond its edges."""
    strip = np.clip((x.astype(np.float64) / HALF_SIZE["x"] + 1) * (_STRIPS / 2), 0, _STRIPS - 1)
    return np.asarray(module.astype(np.intp) * _STRIPS + strip.astype(np.intp))


def _particles_of_tracks(tracks: Rows, particles: Rows, of_hits: _HitParticles) -> Array:
    """The particle of each track, or -1."""
    hit = tracks["hits"][tracks["hits"] >= 0]
    owner = np.repeat(np.arange(len(tracks)), tracks["hit_count"])
    begin = of_hits.begin[hit]
    place, pair = _ranges(begin, of_hits.begin[hit + 1] - begin)
    track, particle, shared = _distinct_pairs(owner[place], of_hits.particle[pair])
    enough = np.flatnonzero(shared > MIN_SHARE_OF_HITS * tracks["hit_count"][track])
    track, particle, shared = track[enough], particle[enough], shared[enough]
    # Particles that fly together can share every cluster. The track goes to one of them only.
    mismatch = np.abs(tracks["q_over_pt"][track] - particles["charge"][particle] / particles["pt"][particle])
    best = best_of_each(track, -shared, mismatch)
    matched = np.full(len(tracks), -1, np.int32)
    matched[track[best]] = particle[best]
    return matched
