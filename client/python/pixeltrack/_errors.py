"""The exceptions of this package."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ._event import Event

StrPath = str | os.PathLike[str]


class Error(Exception):
    """A file cannot be used. Also the base of the other errors."""


class CallError(Error):
    """The server cannot be reached, refuses the call, or has gone. `code` is gRPC's, such as "unavailable"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class EventError(Error):
    """An event has no result.

    `status` is the server's "invalid", "too_busy", "failed", "expired" or "no_conditions", or "lost" if the stream
    broke before the reply came. Later releases may add others.
    """

    def __init__(self, event: Event, status: str, message: str) -> None:
        super().__init__(event, status, message)
        self.event = event
        self.status = status
        self.message = message

    def __str__(self) -> str:
        return f"event {self.event.number}: {self.status}: {self.message}"


@contextmanager
def file_errors(path: StrPath, action: str) -> Iterator[None]:
    """Turns the system's errors into one that names the file."""
    try:
        yield
    except OSError as error:
        raise Error(f"{os.fspath(path)}: cannot {action} it: {error.strerror or error}.") from error
