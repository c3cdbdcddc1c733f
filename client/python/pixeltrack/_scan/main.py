"""The command line of pixeltrack-scan."""

import argparse
import itertools
import json
import math
import sys
import warnings
from pathlib import Path

from .._command_line import count_argument, make_parser, path_argument, progress, run, threads_argument, write_output
from .._engine import engine_errors, native
from .._errors import Error, file_errors
from .._reconstructor import Reconstructor, plain_changes
from .points import Point, Sample, public_members
from .values import MAX_POINTS, Value, as_text, setting_argument, variation_argument

_DESCRIPTION = """Reconstructs a sample with each value of one or two settings. It prints efficiency, fakes
and time for each, and draws them. It needs the package pixeltrack-engine."""
_EXAMPLE = """example:
  pixeltrack-sim --output sample --events 100
  pixeltrack-scan --data sample --vary selection.triplet_max_tip=0.002:0.3:20:log"""
_PICTURES = (".png", ".pdf", ".svg", ".webp")
_COLUMNS = {"efficiency": "efficiency, %", "fake_rate": "fakes, %", "duplicate_rate": "duplicates, %"}


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = make_parser("pixeltrack-scan", _DESCRIPTION, _EXAMPLE)
    add = parser.add_argument
    add(
        "--data",
        type=path_argument,
        required=True,
        metavar="DIR",
        help="the --output folder of pixeltrack-sim, or a folder of TrackML's events with their truth",
    )
    add(
        "--vary",
        type=variation_argument,
        action="append",
        required=True,
        metavar="NAME=VALUES",
        help="a setting and its values: A,B,C or FIRST:LAST:COUNT or FIRST:LAST:COUNT:log; give it twice for a grid",
    )
    add(
        "--set",
        type=setting_argument,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a setting for all points; it may repeat",
    )
    add("--preset", metavar="NAME", help="the preset to start from, such as clean (default: that of the settings)")
    add("--config", type=path_argument, metavar="FILE", help="a settings file (default: the default settings)")
    add("--events", type=count_argument, metavar="N", help="use only the first N events (default: all)")
    add("--backend", metavar="NAME", help="such as cpu or cuda (default: the GPUs, or else cpu)")
    add("--threads", type=threads_argument, metavar="N", help="threads of the cpu back end (default: all cores)")
    add(
        "--output",
        type=path_argument,
        metavar="FILE",
        help=f"where to draw, as {', '.join(_PICTURES)} (default: scan.png, or no picture if --json is given)",
    )
    add(
        "--json",
        type=path_argument,
        nargs="?",
        const="-",
        metavar="FILE",
        help="write every figure of each point as JSON, to FILE, or to standard output in place of the table",
    )
    options = parser.parse_args(arguments)
    names = [name.removeprefix("reconstruction.") for name, _ in options.vary + options.set]
    if len(options.vary) > 2:
        parser.error("--vary may be given once or twice")
    if repeated := next((name for name in names if names.count(name) > 1), None):
        parser.error(f"the setting {repeated} is named twice")
    if (count := math.prod(len(values) for _, values in options.vary)) > MAX_POINTS:
        parser.error(f"that makes {count} points, where {MAX_POINTS} is the most")
    if options.output is None and options.json is None:
        options.output = Path("scan.png")
    if options.output and options.output.suffix.lower() not in _PICTURES:
        parser.error(f"the name of --output must end in one of {', '.join(_PICTURES)}")
    return options


def _grid(options: argparse.Namespace) -> list[dict[str, Value]]:
    """The first setting varies fastest. Every point is checked here, so that a wrong value does not end a long scan."""
    names, values = zip(*options.vary, strict=True)
    grid = [dict(zip(names, point[::-1], strict=True)) for point in itertools.product(*values[::-1])]
    with engine_errors():
        offered = native().read_settings(options.data, options.config)
        for varied in grid:
            offered.choose(options.preset or "", plain_changes(dict(options.set) | varied))
    return grid


def _table(points: list[Point]) -> str:
    def cells(point: Point) -> list[str]:
        figures = (point.figures[key] for key in _COLUMNS)
        rates = ("-" if each.value is None else f"{each.value:.2f}" for each in figures)
        return [*map(as_text, point.settings.values()), *rates, f"{point.milliseconds_per_event:.3f}"]

    rows = [[*points[0].settings, *_COLUMNS.values(), "ms per event"], *map(cells, points)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  ".join(map(str.rjust, row, widths)) + "\n" for row in rows)


def _warn(points: list[Point]) -> None:
    for point in points:
        place = ", ".join(f"{name} = {as_text(value)}" for name, value in point.settings.items())
        for warning in point.warnings:
            is_everywhere = all(warning in other.warnings for other in points)
            warnings.warn(warning if is_everywhere else f"at {place}: {warning}", stacklevel=1)


def _write(points: list[Point], events: int, options: argparse.Namespace) -> None:
    _warn(points)
    if options.json != Path("-"):
        write_output(Path("-"), _table(points))
    if options.json:
        write_output(options.json, json.dumps({"format_version": 1, "points": points}, default=public_members) + "\n")
    if options.output:
        from .plot import draw  # Matplotlib takes a second to load

        preset = f", preset {options.preset}" if options.preset else ""
        picture = draw(points, f"{events} events{preset}", options.output.suffix[1:].lower())
        with file_errors(options.output, "write"):
            options.output.parent.mkdir(parents=True, exist_ok=True)
            options.output.write_bytes(picture)
        print(f"Wrote {options.output}", file=sys.stderr)


def _scan(options: argparse.Namespace) -> None:
    def engine_at(varied: dict[str, Value]) -> Reconstructor:
        common = {name: getattr(options, name) for name in ("preset", "config", "backend", "threads")}
        return Reconstructor(options.data, settings=dict(options.set) | varied, **common)

    grid = _grid(options)
    engine_at(grid[0]).close()  # a wrong folder or back end is refused before the sample is read
    sample = Sample(options.data, options.events)
    points: list[Point] = []
    try:
        for varied in progress(grid, "Scanning", len(grid), "points"):
            with engine_at(varied) as engine:
                points.append(sample.measure(engine, varied))
    finally:
        if points:  # also after Ctrl-C, so that the finished points are not lost
            _write(points, len(sample.events), options)
    if not any(point.events["ok"] for point in points):
        raise Error("no event has a result.")


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    return run("pixeltrack-scan", lambda: _scan(options))
