"""Spreads the events of one `Client.stream` over a farm, and sends them again when a server is lost.

The rules are those of the C++ client (docs/client.md). All of this runs in the caller's thread.
"""

import queue
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from ._ending import Ending, Kind
from ._errors import CallError, EventError
from ._event import Event
from ._farm import MAX_DEATHS, MAX_FAILED_REPLIES, REFRESH_SECONDS, Farm, Server
from ._messages import decode_reply, encode_request, options_of
from ._result import Result
from ._stream import Opened, Stream

_TICK_SECONDS = 0.05  # how often a waiting caller looks for silent servers, and for lost ones to try again
_CAPACITY_IF_UNSAID = 64


@dataclass(eq=False)
class Job:
    event: Event
    request: Any
    answer: Any = None
    """The reply, or an `EventError` of the client's own."""
    deaths: int = 0
    failures: int = 0

    @property
    def is_suspect(self) -> bool:
        """It may have killed servers, so it gets its last try alone."""
        return self.deaths == MAX_DEATHS - 1


@dataclass(eq=False)
class _Load:
    """What a stream has been given."""

    jobs: dict[int, Job] = field(default_factory=dict)
    capacity: int = 0
    """0 until the stream has opened."""
    is_retired: bool = False
    heard_at: float = 0
    last_id: int = 0

    @property
    def is_open(self) -> bool:
        return self.capacity > 0 and not self.is_retired


class Sender:
    """A `Pipeline`. Its time-outs count only the time that the caller waits, since nothing is resent in between."""

    def __init__(self, farm: Farm, options: dict[str, Any], in_flight: int | None) -> None:
        self.window = in_flight or 0
        self.failure: CallError | None = None
        self._farm = farm
        self._options = options
        self._is_window_fixed = in_flight is not None
        self._arrivals: queue.SimpleQueue[tuple[Stream, Any]] = queue.SimpleQueue()
        self._streams: dict[Stream, _Load] = {}  # oldest first
        self._waiting: deque[Job] = deque()
        self._suspects: deque[Job] = deque()
        self._endings: dict[Server, Ending] = {}  # of the servers that have not answered since
        self._without_batches: set[Server] = set()
        self._submitted = 0
        self._expects_more = True
        self._waited = 0.0  # the clock of the time-outs
        self._served_at = 0.0
        self._renew_at = time.monotonic() + REFRESH_SECONDS

    def open(self) -> None:
        self._advance()
        while not self.window and not self.failure:
            self._wait()

    def submit(self, event: Event) -> Job:
        self._submitted += 1
        job = Job(event, encode_request(event, self._submitted, self._options))
        self._waiting.append(job)
        self._advance()
        return job

    def expect_no_more(self) -> None:
        self._expects_more = False
        self._advance()

    def outcome(self, ticket: Job) -> Result | EventError:
        while ticket.answer is None and not self.failure:
            self._wait()
        if ticket.answer is None:
            return EventError(ticket.event, "lost", str(self.failure))
        if isinstance(ticket.answer, EventError):
            return ticket.answer
        return decode_reply(ticket.event, options_of(ticket.request), ticket.answer)

    def close(self) -> None:
        for stream in self._streams:
            stream.abort()

    def _wait(self) -> None:
        began = time.monotonic()
        try:
            arrivals = [self._arrivals.get(timeout=_TICK_SECONDS)]
        except queue.Empty:
            arrivals = []
        # A process that was suspended has not been waiting for its servers.
        self._waited += min(time.monotonic() - began, 2 * _TICK_SECONDS)
        for arrival in arrivals:
            self._take(*arrival)
        self._advance()

    def _advance(self) -> None:
        while not self._arrivals.empty():
            self._take(*self._arrivals.get())
        for stream, load in list(self._streams.items()):
            if load.jobs and self._waited - load.heard_at >= self._farm.timeout:
                cause = f"{stream.server.address}: no reply for {self._farm.timeout:g} s"
                self._end(stream, Ending(Kind.DEATH, CallError("deadline_exceeded", cause)))
        if not self.failure:
            self._send()
            self._open_and_retire()

    def _take(self, stream: Stream, news: Any) -> None:
        load = self._streams.get(stream)
        if load is None:  # it was given up
            return
        if isinstance(news, Opened):
            load.capacity = news.info.max_events_per_stream or _CAPACITY_IF_UNSAID
            self._farm.is_known_to_work = True
            if not self._is_window_fixed:
                self.window = max(self.window, sum(each.capacity for each in self._streams.values() if each.is_open))
        elif isinstance(news, Ending):
            self._end(stream, news)
        elif job := load.jobs.pop(news.id, None):
            load.heard_at = self._served_at = self._waited
            self._endings.pop(stream.server, None)
            self._take_reply(stream.server, job, news)
        else:
            cause = f"{stream.server.address}: a reply has the id {news.id}, which no event awaits"
            self._end(stream, Ending(Kind.REJECTED, CallError("internal", cause)))

    def _take_reply(self, server: Server, job: Job, reply: Any) -> None:
        if self._farm.note_reply(server, job.request, reply):
            self._retire_all_of(server)
            job.failures += 1
            if job.failures < MAX_FAILED_REPLIES:
                return self._send_again(job)
        job.answer = reply

    def _end(self, stream: Stream, ending: Ending) -> None:
        load, server = self._streams.pop(stream), stream.server
        stream.abort()
        for job in reversed(load.jobs.values()):
            job.deaths += ending.kind is Kind.DEATH
            if job.deaths < MAX_DEATHS:
                self._send_again(job)
            else:
                cause = f"it was in flight at {MAX_DEATHS} deaths of servers, the last time alone: {ending.error}"
                job.answer = EventError(job.event, "failed", cause)
        if ending.error.code == "unimplemented" and stream.batches:
            # Behind a proxy, the server that offered batches may be newer than the server that got the call.
            self._without_batches.add(server)
        elif load.jobs or not load.is_retired:
            self._endings[server] = ending
            self._farm.note_trouble(server, ending)
            if ending.kind is Kind.DEATH:
                # The other streams may lead to the same dead server, whose death must not count twice for one event.
                self._retire_all_of(server)
            is_needed = self._expects_more or self._waiting or self._suspects
            if is_needed and not any(each.jobs for each in self._streams.values()):
                self.failure = self.failure or self._farm.why_hopeless(self._endings, self._waited - self._served_at)

    def _send_again(self, job: Job) -> None:
        (self._suspects if job.is_suspect else self._waiting).appendleft(job)

    def _send(self) -> None:
        reserved = self._quarantine()
        takers = {stream: load for stream, load in self._streams.items() if load.is_open}
        if reserved and self._suspects and not self._jobs_at(reserved):
            self._give(next(stream for stream in takers if stream.server is reserved), self._suspects.popleft())
        while self._waiting:
            free = [
                each for each, load in takers.items() if each.server is not reserved and len(load.jobs) < load.capacity
            ]
            if not free:
                return
            # Among equally loaded streams the least recently used wins, so they take turns.
            best = min(free, key=lambda each: (len(takers[each].jobs) / takers[each].capacity, takers[each].last_id))
            self._give(best, self._waiting.popleft())

    def _quarantine(self) -> Server | None:
        """The address that is kept free for a suspect. Any two streams to a proxy may end at the same server."""
        for stream, load in self._streams.items():
            if len(load.jobs) == 1 and next(iter(load.jobs.values())).is_suspect:
                return stream.server
        candidates = [stream.server for stream, load in self._streams.items() if load.is_open]
        if not self._suspects or not candidates:
            return None
        return min(candidates, key=self._jobs_at)

    def _jobs_at(self, server: Server) -> int:
        return sum(len(load.jobs) for stream, load in self._streams.items() if stream.server is server)

    def _give(self, stream: Stream, job: Job) -> None:
        load = self._streams[stream]
        if not load.jobs:
            load.heard_at = self._waited
        load.jobs[job.request.id], load.last_id = job, job.request.id
        stream.send(job.request)

    def _open_and_retire(self) -> None:
        farm, now = self._farm, time.monotonic()
        wanted = farm.servers() if self._expects_more or self._waiting or self._suspects else []
        active: dict[Server, list[Stream]] = {server: [] for server in wanted}
        for stream, load in self._streams.items():
            if stream.server not in active:
                self._retire(stream)
            elif not load.is_retired:
                active[stream.server].append(stream)
        # The oldest of several streams is renewed, since a server that is new behind a proxy gets only new streams.
        if renews := now >= self._renew_at:
            self._renew_at = now + REFRESH_SECONDS
        for server, streams in active.items():
            if renews and len(streams) > 1:
                self._retire(streams.pop(0))
            if now >= server.retry_at:
                for _ in range(farm.streams - len(streams)):
                    may_batch = server not in self._without_batches
                    self._streams[Stream(farm, server, self._arrivals, may_batch=may_batch)] = _Load()

    def _retire_all_of(self, server: Server) -> None:
        for stream in self._streams:
            if stream.server is server:
                self._retire(stream)

    def _retire(self, stream: Stream) -> None:
        if not self._streams[stream].is_retired:
            self._streams[stream].is_retired = True
            stream.finish()
