"""Reads the events of a raw.bin (docs/formats.md)."""

import itertools
import os
import struct
from collections.abc import Iterator

from ._errors import Error, StrPath, file_errors
from ._event import Event

_PIECE_BYTES = 1 << 18  # so that a corrupt size takes no more memory than the file has bytes
_FRAGMENT_HEAD = struct.Struct("<II")  # the FED's id, and the size in bytes
_MAX_FRAGMENTS = 1 << 20
_MAX_FRAGMENT_BYTES = 8 << 24


def read_raw(
    path: StrPath, *, run: int = 1, lumisection: int = 1, beam_spot: tuple[float, float, float] | None = None
) -> Iterator[Event]:
    """Yields the file's events one at a time, numbered from 1. Raises `Error` where it cannot read on."""
    name = os.fspath(path)
    position = 0  # the bytes that have been read

    def cut_short(more_bytes: int) -> Error:
        return Error(
            f"{name}: it ends after {position + more_bytes} bytes, within event {number}. "
            "The file is cut short or corrupt; fetch it again."
        )

    def too_many(count: int, things: str, most: int) -> Error:
        return Error(
            f"{name}: event {number} claims {count} {things}, where {most} is the most. "
            "The file is corrupt, or is no raw.bin."
        )

    def read_in_pieces(size: int) -> bytes:
        return b"".join(read(min(_PIECE_BYTES, size - start)) for start in range(0, size, _PIECE_BYTES))

    # The inner loop makes no call that it can avoid, since the engine takes only some microseconds for a fragment.
    with file_errors(path, "read"), open(path, "rb", _PIECE_BYTES) as file:
        read, unpack = file.read, _FRAGMENT_HEAD.unpack
        for number in itertools.count(1):
            if not (head := read(4)):
                return
            if len(head) < 4:
                raise cut_short(len(head))
            if (count := int.from_bytes(head, "little")) > _MAX_FRAGMENTS:
                raise too_many(count, "fragments", _MAX_FRAGMENTS)
            position += 4
            fragments = []
            for _ in range(count):
                if len(head := read(8)) < 8:
                    raise cut_short(len(head))
                fed, size = unpack(head)
                if size > _MAX_FRAGMENT_BYTES:
                    raise too_many(size, "bytes in a fragment", _MAX_FRAGMENT_BYTES)
                data = read(size) if size <= _PIECE_BYTES else read_in_pieces(size)
                if len(data) < size:
                    raise cut_short(8 + len(data))
                position += 8 + size
                fragments.append((fed, data))
            yield Event(fragments, run=run, lumisection=lumisection, number=number, beam_spot=beam_spot)
