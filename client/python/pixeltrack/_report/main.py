"""The command line of pixeltrack-report."""

import argparse
import sys
from pathlib import Path

from .._analysis.detector_files import find_detector
from .._command_line import add_reading_flags, make_parser, path_argument, run, write_output
from .._formats.csv_table import useful_threads
from .analysis import DEFAULT_DISPLAYS, analyse
from .json_output import to_json

_DESCRIPTION = """Shows how good some results are: efficiency, fakes, resolutions and more, on one
web page that works offline. With --against, it shows what has changed."""
_EXAMPLE = """example:
  pixeltrack-sim --output sample --events 100
  pixeltrack-standalone --data sample --output results
  pixeltrack-report results --truth sample --output report.html"""


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = make_parser("pixeltrack-report", _DESCRIPTION, _EXAMPLE)
    add = parser.add_argument
    add(
        "results",
        type=path_argument,
        metavar="RESULTS",
        help="the --output folder of pixeltrack-standalone or pixeltrack-client, or a Parquet file of results",
    )
    add(
        "--truth",
        type=path_argument,
        metavar="DIR",
        help="the --output folder of pixeltrack-sim, or a folder of TrackML's events; efficiencies, fakes and "
        "resolutions need it",
    )
    add("--against", type=path_argument, metavar="OTHER_RESULTS", help="other results to compare with")
    add(
        "--detector",
        type=path_argument,
        metavar="PATH",
        help="a detector.toml or TrackML's detectors.csv (default: the one in --truth, or else CMS Phase-1)",
    )
    add(
        "--output",
        type=path_argument,
        metavar="FILE",
        help="where to write the page (default: report.html, or no page if --json is given)",
    )
    add(
        "--json",
        type=path_argument,
        nargs="?",
        const="-",
        metavar="FILE",
        help="write the figures as JSON, to FILE or to standard output",
    )
    add("--display", type=int, nargs="+", metavar="N", help=f"events to draw (default: the first {DEFAULT_DISPLAYS})")
    add_reading_flags(parser)
    options = parser.parse_args(arguments)
    if options.output is None and options.json is None:
        options.output = Path("report.html")
    if options.output == options.json:
        parser.error("--output and --json name the same file")
    options.paths = [options.results, *filter(None, [options.against])]
    for output in (options.output, options.json):
        if output and output.is_file() and any(path.exists() and output.samefile(path) for path in options.paths):
            parser.error(f"{output} holds the results, and would be overwritten")
    return options


def _report(options: argparse.Namespace) -> None:
    detector = find_detector(options.detector, options.truth)
    threads = options.threads or useful_threads()
    analyses = analyse(
        options.paths, options.truth, options.display, detector, options.events, threads, for_json=bool(options.json)
    )
    for analysis in analyses:
        for warning in analysis.warnings:
            print(f"pixeltrack-report: warning: {analysis.name}: {warning}", file=sys.stderr)
    if options.json:
        write_output(options.json, to_json(analyses))
    if options.output:
        from .page import to_html  # Matplotlib is slow to load, and --json does without it

        write_output(options.output, to_html(analyses, options.truth, threads))


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    return run("pixeltrack-report", lambda: _report(options))
