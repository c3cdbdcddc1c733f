"""Sends many events on one call, and hands back what became of each in their order."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import grpc

from ._errors import CallError, EventError
from ._event import Event
from ._messages import MESSAGES, decode_reply, encode_request, options_of
from ._result import Result

_MAX_BATCH_EVENTS = 256
_BYTES_AROUND_A_REQUEST = 6  # its tag and length in a batch


def call_error(address: str, error: grpc.RpcError) -> CallError:
    return CallError(error.code().name.lower(), f"{address}: {error.details()}")


def _in_batches(requests: queue.SimpleQueue[Any], max_bytes: int) -> Iterator[Any]:
    """Puts the requests that have queued up, until a None, into as few messages as it can. It waits for no more."""
    request = requests.get()
    while request is not None:
        batch, size = MESSAGES["RequestBatch"](), 0
        while request is not None and len(batch.requests) < _MAX_BATCH_EVENTS:
            size += request.ByteSize() + _BYTES_AROUND_A_REQUEST
            if batch.requests and size > max_bytes:
                break
            batch.requests.append(request)
            if requests.empty():
                yield batch
                batch, size = MESSAGES["RequestBatch"](), 0
            request = requests.get()
        if batch.requests:
            yield batch


class Stream:
    """Takes events in the caller's thread alone, so that the caller gets an outcome for every event that was taken.

    `start_call(messages, batches)` starts ReconstructBatches or ReconstructStream. With `max_batch_bytes` of 0, it is
    the latter.
    """

    def __init__(
        self, start_call: Callable[[Iterator[Any], bool], Any], max_batch_bytes: int, address: str, timeout: float
    ) -> None:
        self._start_call = start_call
        self._address = address
        self._timeout = timeout
        self._arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()  # replies, then one CallError
        self._owed: deque[tuple[int, Event, list[str]]] = deque()  # to the caller, with their ids and options
        self._replies: dict[int, Any] = {}  # by id; None until it has come
        self._failure: CallError | None = None
        self._unconfirmed: list[Any] | None = (
            None  # all that was queued, until a reply shows that batches are understood
        )
        self._start(max_batch_bytes)

    def _start(self, max_batch_bytes: int) -> None:
        batches = max_batch_bytes > 0
        self._unconfirmed = [] if batches else None
        self._requests: queue.SimpleQueue[Any] = queue.SimpleQueue()  # ends with None
        messages = _in_batches(self._requests, max_batch_bytes) if batches else iter(self._requests.get, None)
        self._call = self._start_call(messages, batches)
        # gRPC can limit a whole call, but not the wait for one reply.
        threading.Thread(target=self._receive, args=(batches,), name="pixeltrack-replies", daemon=True).start()

    def _send(self, request: Any) -> None:
        self._requests.put(request)
        if self._unconfirmed is not None:
            self._unconfirmed.append(request)

    def _start_again_without_batches(self, requests: list[Any]) -> None:
        """Behind a proxy, the server that offered batches may be newer than the server that got the call."""
        self._requests.put(None)
        self._start(0)
        for request in requests:
            self._send(request)

    def run(
        self, events: Iterable[Event], options: dict[str, Any], in_flight: int
    ) -> Generator[Result | EventError, None, None]:
        try:
            source_error = None
            try:
                for request_id, event in enumerate(events, 1):
                    request = encode_request(event, request_id, options)
                    self._owed.append((request_id, event, options_of(request)))
                    self._send(request)
                    self._replies[request_id] = None
                    if len(self._owed) == in_flight:
                        yield self._oldest()
                    if self._failure:
                        break
            except Exception as error:  # the events before a bad one still get their answers
                source_error = error
            self._send(None)
            while self._owed:
                yield self._oldest()
            if failure := source_error or self._failure:
                raise failure
        finally:
            self._requests.put(None)
            self._call.cancel()

    def _receive(self, batches: bool) -> None:
        end = CallError("internal", f"{self._address}: the server ended the stream without answering every event")
        try:
            for message in self._call:
                for reply in message.replies if batches else [message]:
                    self._arrivals.put(reply)
        except grpc.RpcError as error:
            end = call_error(self._address, error)
        self._arrivals.put(end)

    def _oldest(self) -> Result | EventError:
        request_id, event, asked = self._owed.popleft()
        while self._replies[request_id] is None and not self._failure:
            self._failure = self._await_reply()
        reply = self._replies.pop(request_id)
        return EventError(event, "lost", str(self._failure)) if reply is None else decode_reply(event, asked, reply)

    def _await_reply(self) -> CallError | None:
        try:
            arrival = self._arrivals.get(timeout=self._timeout)
        except queue.Empty:
            return CallError("deadline_exceeded", f"{self._address}: no reply for {self._timeout:g} s")
        unconfirmed, self._unconfirmed = self._unconfirmed, None
        if isinstance(arrival, CallError):
            if arrival.code != "unimplemented" or unconfirmed is None:
                return arrival
            self._start_again_without_batches(unconfirmed)
            return None
        if self._replies.get(arrival.id, arrival) is not None:
            return CallError("internal", f"{self._address}: a reply has the id {arrival.id}, which no event awaits")
        self._replies[arrival.id] = arrival
        return None
