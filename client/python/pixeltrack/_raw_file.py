"""Reads the events of a raw.bin (docs/formats.md)."""

import itertools
import os
from collections.abc import Iterator

from ._errors import Error, StrPath, file_errors
from ._event import Event

_PIECE_BYTES = 1 << 20  # so that a corrupt size takes no more memory than the file has bytes
_MAX_FRAGMENTS = 1 << 20
_MAX_FRAGMENT_BYTES = 8 << 24


def read_raw(
    path: StrPath, *, run: int = 1, lumisection: int = 1, beam_spot: tuple[float, float, float] | None = None
) -> Iterator[Event]:
    """Yields the file's events one at a time, numbered from 1. Raises `Error` where it cannot read on."""
    position = 0

    def read(size: int) -> bytes:
        nonlocal position
        pieces = []
        while size > 0 and (piece := file.read(min(size, _PIECE_BYTES))):
            pieces.append(piece)
            size -= len(piece)
            position += len(piece)
        if size > 0:
            raise Error(
                f"{os.fspath(path)}: it ends after {position} bytes, within event {number}. "
                "The file is cut short or corrupt; fetch it again."
            )
        return b"".join(pieces)

    def read_count(most: int, things: str) -> int:
        count = int.from_bytes(read(4), "little")
        if count > most:
            raise Error(
                f"{os.fspath(path)}: event {number} claims {count} {things}, where {most} is the most. "
                "The file is corrupt, or is no raw.bin."
            )
        return count

    with file_errors(path, "read"), open(path, "rb") as file:
        for number in itertools.count(1):
            if not file.peek(1):
                return
            fragments = []
            for _ in range(read_count(_MAX_FRAGMENTS, "fragments")):
                fed = int.from_bytes(read(4), "little")
                fragments.append((fed, read(read_count(_MAX_FRAGMENT_BYTES, "bytes in a fragment"))))
            yield Event(fragments, run=run, lumisection=lumisection, number=number, beam_spot=beam_spot)
