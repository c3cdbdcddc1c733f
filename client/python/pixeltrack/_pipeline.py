"""The loop behind `stream`: it keeps some events in flight, and hands back what became of each in their order."""

from collections import deque
from collections.abc import Generator, Iterable
from typing import Protocol, TypeVar

from ._errors import Error, EventError
from ._event import Event
from ._result import Result

Ticket = TypeVar("Ticket")


class Pipeline(Protocol[Ticket]):
    """Reconstructs events in the background: on servers, or in this process."""

    @property
    def window(self) -> int:
        """How many events should be in flight."""

    @property
    def failure(self) -> Error | None:
        """Why it can take no more events."""

    def open(self) -> None: ...

    def submit(self, event: Event) -> Ticket: ...

    def expect_no_more(self) -> None: ...

    def outcome(self, ticket: Ticket) -> Result | EventError:
        """Waits for the oldest event in flight, whose ticket this is."""

    def close(self) -> None:
        """Gives up the events that are still in flight."""


def run_through(
    pipeline: Pipeline[Ticket], events: Iterable[Event | EventError]
) -> Generator[Result | EventError, None, None]:
    """Takes events in the caller's thread alone, so that the caller gets an outcome for every event that was taken."""
    owed: deque[Ticket | EventError] = deque()

    def oldest() -> Result | EventError:
        ticket = owed.popleft()
        return ticket if isinstance(ticket, EventError) else pipeline.outcome(ticket)

    try:
        pipeline.open()
        source, source_error = iter(events), None
        while not pipeline.failure:
            try:
                event = next(source)
                owed.append(event if isinstance(event, EventError) else pipeline.submit(checked_event(event)))
            except StopIteration:
                break
            except Exception as error:  # the events before a bad one still get their outcomes
                source_error = error
                break
            while len(owed) >= pipeline.window:
                yield oldest()
        pipeline.expect_no_more()
        while owed:
            yield oldest()
        if failure := source_error or pipeline.failure:
            raise failure
    finally:
        pipeline.close()


def checked_event(event: object) -> Event:
    if isinstance(event, EventError):
        raise event
    if not isinstance(event, Event):
        raise TypeError(f"an event must be a pixeltrack.Event, such as read_raw gives, not {type(event).__name__}.")
    return event
