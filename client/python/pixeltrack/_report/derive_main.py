"""The command line of pixeltrack-derive."""

import argparse
import sys
from pathlib import Path

from .. import __version__
from .._errors import Error
from .derived_preset import derive_preset
from .detector import PHASE1
from .main import path_argument, write_output
from .sources import find_detector, open_truth
from .true_steps import TrueSteps

FEWEST_PARTICLES = 200  # with fewer, the widest true values are not seen
ADVISED_PARTICLES = 2000

_EXAMPLE = """example:
  pixeltrack-sim --detector my-detector.toml --output sample --events 20
  pixeltrack-derive sample --output my-preset.toml"""


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="pixeltrack-derive",
        description="Derives a preset's pairs of layers, windows and cuts from the truth of some events.",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "truth",
        type=path_argument,
        metavar="DIR",
        help="the --output of pixeltrack-sim --detector, or TrackML's folder",
    )
    add(
        "--output", type=path_argument, default=Path("-"), metavar="FILE", help="the preset; standard output by default"
    )
    add("--min-pt", type=float, default=0.9, metavar="GEV", help="the least pT of the particles to find (0.9)")
    add("--triplets", action="store_true", help="also find particles that cross only three layers, with more fakes")
    add("--detector", type=path_argument, metavar="PATH", help="a detector.toml or detectors.csv, if DIR has none")
    add("--version", action="version", version=f"%(prog)s {__version__}")
    options = parser.parse_args(arguments)
    if not 0.01 <= options.min_pt <= 10_000:
        parser.error("--min-pt must be from 0.01 to 10000")
    return options


def _derive(options: argparse.Namespace) -> None:
    detector = find_detector(options.detector, options.truth)
    if detector is PHASE1:
        raise Error(
            f"{options.truth}: it has no detector.toml or detectors.csv. Give the --output of "
            "pixeltrack-sim --detector, or a folder of TrackML's events."
        )
    if detector.tesla is None:
        raise Error(f"the description of {detector.name} has no `tesla`, and the preset needs the field.")
    layers = 3 if options.triplets else 4
    steps = TrueSteps(open_truth(options.truth, detector).events_with_hits(), detector, options.min_pt, layers)
    found = f"only {len(steps.lengths)} primaries above {options.min_pt:g} GeV cross {layers} layers"
    if len(steps.lengths) < FEWEST_PARTICLES:
        remedy = "Take more events" + ("" if options.triplets else ", or give --triplets")
        raise Error(f"{options.truth}: {found}, and it takes {FEWEST_PARTICLES}. {remedy}.")
    if len(steps.lengths) < ADVISED_PARTICLES:
        print(f"pixeltrack-derive: warning: {found}, so some windows may be too narrow.", file=sys.stderr)
    write_output(options.output, derive_preset(steps, detector, options.min_pt, options.triplets))


def main(arguments: list[str] | None = None) -> int:
    try:
        _derive(_parse(arguments))
    except Error as error:
        print(f"pixeltrack-derive: {error}", file=sys.stderr)
        return 1
    return 0
