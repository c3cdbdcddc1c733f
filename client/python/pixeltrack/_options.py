"""The arguments of `reconstruct` and `stream`, which a `Client` and a `Reconstructor` have in common."""

from typing import TypedDict

from ._messages import grade_number


class Options(TypedDict, total=False):
    """The keywords of `reconstruct` and `stream`. By default, a result has the good tracks and the vertices."""

    preset: str | None
    """One of `info().presets`; by default the first."""
    time_budget: float | None
    """An event that has waited in the server or the engine for this many seconds expires."""
    hits: bool
    pixels: bool
    rejected_tracks: bool
    """Adds the duplicate and the bad n-tuplets to the tracks."""
    long_tracks: bool
    """A preset whose tracks can have more than five hits needs this. `Tracks.hits` is then as wide as the longest."""
    least_grade: str
    """Adds the tracks of this grade and above; by default "high_purity"."""
    track_details: bool
    """Fills `Tracks.nearest_vertex` and `Tracks.layers`."""
    track_hits: bool
    vertex_positions: bool
    stop_after_hits: bool
    """Only counts the hits."""


def check_options(options: Options, in_flight: int | None = None) -> None:
    for name in options.keys() - Options.__optional_keys__:
        raise TypeError(f"there is no keyword argument {name!r}, only: {', '.join(Options.__annotations__)}.")
    if (budget := options.get("time_budget")) is not None:
        checked_seconds("time_budget", budget)
    if "least_grade" in options:
        grade_number(options["least_grade"])
    if in_flight is not None and in_flight < 1:
        raise ValueError(f"in_flight is {in_flight}, but must be at least 1.")


def products_of(options: Options) -> dict[str, bool]:
    """The products that are either on or off."""
    return {name: bool(value) for name, value in options.items() if Options.__annotations__[name] is bool}


def checked_seconds(name: str, seconds: float) -> float:
    if not 0 < seconds <= 1e9:  # gRPC's deadlines overflow not far beyond
        raise ValueError(f"{name} is {seconds}, but must be more than 0 and at most 1e9 seconds.")
    return seconds
