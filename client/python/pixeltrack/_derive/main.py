"""The command line of pixeltrack-derive."""

import argparse
import itertools
import warnings
from contextlib import closing
from pathlib import Path

from .._analysis.detector import PHASE1
from .._analysis.detector_files import find_detector
from .._analysis.truth_files import open_truth
from .._command_line import add_reading_flags, make_parser, path_argument, progress, run, write_output
from .._errors import Error
from .._formats.csv_table import parsing_pool
from .derived_preset import derive_preset
from .true_steps import TrueSteps

FEWEST_PARTICLES = 200  # with fewer, the widest true values are not seen
ADVISED_PARTICLES = 2000

_DESCRIPTION = """Makes a first preset for a new detector. It follows the true particles of some
events, and chooses pairs of layers and cuts that nearly all of them pass."""
_EXAMPLE = """example:
  pixeltrack-sim --detector my-detector.toml --output sample --events 20
  pixeltrack-derive sample --output my-preset.toml"""


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = make_parser("pixeltrack-derive", _DESCRIPTION, _EXAMPLE)
    add = parser.add_argument
    add(
        "truth",
        type=path_argument,
        metavar="DIR",
        help="the --output folder of pixeltrack-sim --detector, or a folder of TrackML's events",
    )
    add(
        "--output",
        type=path_argument,
        default=Path("-"),
        metavar="FILE",
        help="where to write the preset (default: standard output)",
    )
    add("--min-pt", type=float, default=0.9, metavar="GEV", help="the least pT of the particles to find (default: 0.9)")
    add("--triplets", action="store_true", help="also find particles that cross only three layers, with more fakes")
    add(
        "--detector",
        type=path_argument,
        metavar="PATH",
        help="a detector.toml or TrackML's detectors.csv (default: the one in DIR)",
    )
    add_reading_flags(parser)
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
    with closing(open_truth(options.truth, detector, parsing_pool(options.threads))) as truth:
        events = progress(itertools.islice(truth.events_with_hits(), options.events), "Reading", options.events)
        steps = TrueSteps(events, detector, options.min_pt, layers)
    found = f"only {len(steps.lengths)} primaries above {options.min_pt:g} GeV cross {layers} layers"
    if len(steps.lengths) < FEWEST_PARTICLES:
        remedy = "Take more events" + ("" if options.triplets else ", or give --triplets")
        raise Error(f"{options.truth}: {found}, and it takes {FEWEST_PARTICLES}. {remedy}.")
    if len(steps.lengths) < ADVISED_PARTICLES:
        warnings.warn(f"{found}, so some windows may be too narrow.", stacklevel=1)
    write_output(options.output, derive_preset(steps, detector, options.min_pt, options.triplets))


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    return run("pixeltrack-derive", lambda: _derive(options))
