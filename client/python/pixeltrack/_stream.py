"""Sends many events on one call, and hands back what became of each in their order."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Any

import grpc

from ._errors import CallError, EventError
from ._event import Event
from ._messages import decode_reply, encode_request, options_of
from ._result import Result


def call_error(address: str, error: grpc.RpcError) -> CallError:
    return CallError(error.code().name.lower(), f"{address}: {error.details()}")


class Stream:
    """Events are taken in the caller's thread alone, so none is taken that the caller does not hear of again."""

    def __init__(self, start_call: Callable[[Any], Any], address: str, timeout: float) -> None:
        self._address = address
        self._timeout = timeout
        self._requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()  # replies, then one CallError
        self._owed: deque[tuple[int, Event, list[str]]] = deque()  # to the caller, with their ids and options
        self._replies: dict[int, Any] = {}  # by id; None until it has come
        self._failure: CallError | None = None
        self._call = start_call(iter(self._requests.get, None))
        # gRPC can limit a whole call, but not the wait for one reply.
        threading.Thread(target=self._receive, name="pixeltrack-replies", daemon=True).start()

    def run(
        self, events: Iterable[Event], options: dict[str, Any], in_flight: int
    ) -> Generator[Result | EventError, None, None]:
        try:
            source_error = None
            try:
                for request_id, event in enumerate(events, 1):
                    request = encode_request(event, request_id, options)
                    self._owed.append((request_id, event, options_of(request)))
                    self._requests.put(request)
                    self._replies[request_id] = None
                    if len(self._owed) == in_flight:
                        yield self._oldest()
                    if self._failure:
                        break
            except Exception as error:  # the events before a bad one still get their answers
                source_error = error
            self._requests.put(None)
            while self._owed:
                yield self._oldest()
            if failure := source_error or self._failure:
                raise failure
        finally:
            self._requests.put(None)
            self._call.cancel()

    def _receive(self) -> None:
        end = CallError("internal", f"{self._address}: the server ended the stream without answering every event")
        try:
            for reply in self._call:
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
        if isinstance(arrival, CallError):
            return arrival
        if self._replies.get(arrival.id, arrival) is not None:
            return CallError("internal", f"{self._address}: a reply has the id {arrival.id}, which no event awaits")
        self._replies[arrival.id] = arrival
        return None
