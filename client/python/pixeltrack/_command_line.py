"""What the package's programs share: flags, progress, output and the exit status."""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from . import __version__
from ._errors import Error, file_errors

_T = TypeVar("_T")
_MOST_THREADS = 1024
_QUIET_SECONDS = 1  # work that is done sooner shows no progress


def make_parser(program: str, description: str, example: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=program,
        description=description,
        epilog=example,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    return parser


def path_argument(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the value is empty")
    return Path(text)


def count_argument(text: str, most: int = sys.maxsize) -> int:
    if not text.strip().isdecimal() or not 1 <= int(text) <= most:
        limits = "1 or more" if most == sys.maxsize else f"from 1 to {most}"
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, {limits}")
    return int(text)


def threads_argument(text: str) -> int:
    return count_argument(text, _MOST_THREADS)


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--events", type=count_argument, metavar="N", help="use only the first N events (default: all)")
    add(
        "--threads",
        type=threads_argument,
        metavar="N",
        help="how many cores to use (default: the cores, up to 4)",
    )


def progress(items: Iterable[_T], what: str, total: int | None = None, unit: str = "events") -> Iterator[_T]:
    """Yields the items. If standard error is a terminal, it shows how many are done, and is cleared afterwards."""
    yield from tqdm(items, what, total, leave=False, disable=None, unit=f" {unit}", delay=_QUIET_SECONDS)


def write_output(path: Path, text: str) -> None:
    """`-` stands for standard output."""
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


def run(program: str, work: Callable[[], None]) -> int:
    """Gives the exit status of `work`. Its warnings and its error are printed as one line each."""

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        tqdm.write(f"{program}: warning: {message}", file=sys.stderr)

    with warnings.catch_warnings(action="default", category=UserWarning):
        warnings.showwarning = show_warning
        try:
            work()
        except Error as error:
            tqdm.write(f"{program}: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            tqdm.write(f"{program}: interrupted.", file=sys.stderr)
            return 130
    return 0
