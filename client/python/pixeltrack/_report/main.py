"""The command line of pixeltrack-report."""

import argparse
import sys
from pathlib import Path

from .. import __version__
from .._errors import Error, file_errors
from .analysis import DEFAULT_DISPLAYS, analyse
from .json_output import to_json
from .sources import find_detector

_EXAMPLE = """example:
  pixeltrack-sim --output sample --events 100
  pixeltrack-standalone --data sample --output results
  pixeltrack-report results --truth sample --output report.html"""


def path_argument(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the value is empty")
    return Path(text)


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="pixeltrack-report",
        description="Measures a folder of result tables, and writes one page that works offline.",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "results",
        type=path_argument,
        metavar="RESULTS",
        help="the --output of pixeltrack-standalone or pixeltrack-client",
    )
    add("--truth", type=path_argument, metavar="DIR", help="the --output of pixeltrack-sim, or TrackML's folder")
    add(
        "--detector",
        type=path_argument,
        metavar="PATH",
        help="a detector.toml or detectors.csv; that of --truth, or Phase-1",
    )
    add("--against", type=path_argument, metavar="OTHER_RESULTS", help="results to compare with")
    add("--output", type=path_argument, metavar="FILE", help="the page; report.html, or none if --json is given")
    add(
        "--json",
        type=path_argument,
        nargs="?",
        const="-",
        metavar="FILE",
        help="the figures, by default on standard output",
    )
    add("--display", type=int, nargs="+", metavar="N", help=f"the events to draw; the first {DEFAULT_DISPLAYS}")
    add("--version", action="version", version=f"%(prog)s {__version__}")
    options = parser.parse_args(arguments)
    if options.output is None and options.json is None:
        options.output = Path("report.html")
    if options.output == options.json:
        parser.error("--output and --json name the same file")
    return options


def write_output(path: Path, text: str) -> None:
    content = text.encode(errors="replace")  # a folder's name need not be UTF-8
    if path == Path("-"):
        with file_errors("standard output", "write"):
            sys.stdout.buffer.write(content)
            sys.stdout.flush()
        return
    with file_errors(path, "write"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    print(f"Wrote {path}", file=sys.stderr)


def _report(options: argparse.Namespace) -> None:
    detector = find_detector(options.detector, options.truth)
    analyses = [analyse(options.results, options.truth, options.display, detector)]
    if options.against:
        analyses.append(analyse(options.against, options.truth, (), detector))
    for analysis in analyses:
        for warning in analysis.warnings:
            print(f"pixeltrack-report: warning: {analysis.name}: {warning}", file=sys.stderr)
    if options.json:
        write_output(options.json, to_json(analyses))
    if options.output:
        from .page import to_html  # Matplotlib is slow to load, and --json does without it

        write_output(options.output, to_html(analyses, options.truth))


def main(arguments: list[str] | None = None) -> int:
    try:
        _report(_parse(arguments))
    except Error as error:
        print(f"pixeltrack-report: {error}", file=sys.stderr)
        return 1
    return 0
