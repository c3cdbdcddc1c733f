"""Reads the events of CMS's FRD files (docs/formats.md)."""

import itertools
import os
import re
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from ._errors import Error, EventError, StrPath, file_errors
from ._event import BeamSpot, Event

_START_BYTES = 8  # the text that a file header starts with
# What follows that text. Only the header's size and the file's are used.
_FILE_HEADERS = {b"RAW_0001": struct.Struct("<H6xQ"), b"RAW_0002": struct.Struct("<H14xQ")}
# The version, run, lumisection, number, size of the payload, and its checksum.
_EVENT_HEADER = struct.Struct("<H2x5I")
_WORD = struct.Struct("<Q")
_MAX_PAYLOAD_BYTES = 1 << 30
_PIECE_BYTES = 1 << 22  # so that a corrupt size takes no more memory than the file has bytes
_PIXEL_FEDS = range(1200, 1350)
_TRIGGER_FEDS = range(1024, 1100)
_NUMBER_OFFSET = 96  # of the event's full number, in the trigger-control fragment


def read_frd(
    paths: StrPath | Iterable[StrPath], *, beam_spot: BeamSpot | tuple[float, float, float] | None = None
) -> Iterator[Event | EventError]:
    """Yields the events of one file or of several, with their runs, lumisections, numbers and pixel fragments.

    An event whose checksum or fragments are wrong comes as an `EventError` of the status "invalid", which `stream`
    passes on. Raises `Error` where a file cannot be read on.
    """
    # Only this function needs the library, so importing the package does not wait for it.
    from google_crc32c import value as crc32c

    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        with file_errors(path, "read"), open(path, "rb") as file:
            for (run, lumisection, number, checksum), payload in _FrdFile(file, os.fspath(path)).records():
                fragments: list[tuple[int, bytes]] = []
                cause = None
                try:
                    if (found := crc32c(payload)) != checksum:
                        raise ValueError(f"its checksum is {found:#010x}, but its header says {checksum:#010x}")
                    fragments, number = _walk(payload, number)
                except ValueError as error:
                    cause = f"in {os.fspath(path)}, {error}"
                event = Event(fragments, run=run, lumisection=lumisection, number=number, beam_spot=beam_spot)
                yield event if cause is None else EventError(event, "invalid", cause)


def _walk(payload: bytes, number: int) -> tuple[list[tuple[int, bytes]], int]:
    """Gives the pixel fragments and the event's full number, or raises `ValueError`.

    The payload has no index, but each fragment's trailer gives its length. So this walks from the end, and of a
    repeated FED the first fragment is left.
    """
    fragments = {}
    end = len(payload)
    while end > 0:
        if end < _WORD.size:
            raise ValueError(f"its payload starts with {end} bytes that belong to no fragment")
        size = (_WORD.unpack_from(payload, end - _WORD.size)[0] >> 32 & 0xFFFFFF) * _WORD.size
        if not 2 * _WORD.size <= size <= end:
            raise ValueError(f"the fragment that ends at byte {end} of its payload claims to have {size} bytes")
        end -= size
        fed = _WORD.unpack_from(payload, end)[0] >> 8 & 0xFFF
        if fed in _PIXEL_FEDS:
            fragments[fed] = payload[end : end + size]
        elif fed in _TRIGGER_FEDS and size >= _NUMBER_OFFSET + 2 * _WORD.size:
            (number,) = _WORD.unpack_from(payload, end + _NUMBER_OFFSET)
    return sorted(fragments.items()), number


class _FrdFile:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self._name = name
        self._position = 0

    def records(self) -> Iterator[tuple[tuple[int, int, int, int], bytes]]:
        """Yields each event's run, lumisection, number and checksum, and its payload."""
        start = self._read(_START_BYTES, "the first header", may_end=True)
        stated_bytes = 0  # stays so if there is no header, or its writer has not filled this in
        if re.fullmatch(rb"RAW_\d{4}", start):
            stated_bytes, start = self._read_file_size(start), b""
        for place in itertools.count(1):
            what = f"event {place}"
            header = start + self._read(_EVENT_HEADER.size - len(start), what, may_end=not start)
            if not header:
                break
            start = b""
            version, run, lumisection, number, size, checksum = _EVENT_HEADER.unpack(header)
            if version not in (5, 6):
                raise self._error(
                    f"{what} has version {version}, but only 5 and 6 can be read. "
                    "The file is corrupt, from before 2015, or no FRD file."
                )
            if size > _MAX_PAYLOAD_BYTES:
                raise self._error(
                    f"{what} claims {size} bytes, where {_MAX_PAYLOAD_BYTES} is the most. The file is corrupt."
                )
            yield (run, lumisection, number, checksum), self._read(size, what)
        if stated_bytes not in (0, self._position):
            raise self._error(
                f"it has {self._position} bytes, but its header says {stated_bytes}. "
                "The file is cut short or corrupt; fetch it again."
            )

    def _read_file_size(self, version: bytes) -> int:
        if version not in _FILE_HEADERS:
            raise self._error(f"its header is {version.decode()}, but this release reads only RAW_0001 and RAW_0002.")
        layout = _FILE_HEADERS[version]
        header_bytes, file_bytes = layout.unpack(self._read(layout.size, "the file's header"))
        if header_bytes != self._position:
            raise self._error(
                f"its header claims to have {header_bytes} bytes, where {version.decode()} has {self._position}. "
                "The file is corrupt."
            )
        return int(file_bytes)

    def _read(self, size: int, what: str, *, may_end: bool = False) -> bytes:
        """With `may_end`, gives no bytes if the file has none left."""
        pieces = []
        while size > 0 and (piece := self._file.read(min(size, _PIECE_BYTES))):
            pieces.append(piece)
            size -= len(piece)
            self._position += len(piece)
        if size > 0 and (pieces or not may_end):
            raise self._error(
                f"it ends after {self._position} bytes, within {what}. "
                "The file is cut short or corrupt; fetch it again."
            )
        return b"".join(pieces)

    def _error(self, cause: str) -> Error:
        return Error(f"{self._name}: {cause}")
