"""One streaming call to one server."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import grpc

from ._ending import Ending, Kind, explain
from ._errors import CallError
from ._farm import Farm, Server, method, single_call
from ._messages import MESSAGES

_MAX_BATCH_EVENTS = 256
_BYTES_AROUND_A_REQUEST = 6  # its tag and length in a batch


class Opened(NamedTuple):
    info: Any
    """The server's GetInfoReply."""


class Stream:
    """Its thread tells `arrivals` what happens, in pairs of the stream and news: `Opened`, replies, and one `Ending`.

    The thread is needed since gRPC can limit a whole call, but not the wait for one reply.
    """

    def __init__(
        self, farm: Farm, server: Server, arrivals: "queue.SimpleQueue[tuple[Stream, Any]]", *, may_batch: bool
    ) -> None:
        self.server = server
        self.batches = may_batch
        self._farm = farm
        self._arrivals = arrivals
        self._requests: queue.SimpleQueue[Any] = queue.SimpleQueue()  # ends with None
        self._call: Any = None
        self._is_aborted = False
        threading.Thread(target=self._run, name="pixeltrack-replies", daemon=True).start()

    def send(self, request: Any) -> None:
        self._requests.put(request)

    def finish(self) -> None:
        """The server answers what it was sent, and then ends the call."""
        self._requests.put(None)

    def abort(self) -> None:
        self._is_aborted = True
        self.finish()
        if self._call is not None:
            self._call.cancel()

    def _run(self) -> None:
        address = self.server.address
        cause = f"{address}: the server ended the stream without answering every event"
        ending = Ending(Kind.DEATH, CallError("internal", cause))
        try:
            with self._farm.connect(self.server) as channel, suppress(grpc.FutureCancelledError):
                self._converse(channel)
        except grpc.RpcError as error:
            ending = explain(address, error)
        except ValueError:  # as gRPC raises for a closed channel
            ending = Ending(Kind.REJECTED, CallError("cancelled", f"{address}: the client is closed"))
        finally:
            self._arrivals.put((self, ending))

    def _converse(self, channel: grpc.Channel) -> None:
        farm = self._farm
        try:
            ask = single_call(channel, "GetInfo").future
            info = self._track(ask(MESSAGES["GetInfoRequest"](), farm.timeout, farm.metadata)).result()
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNIMPLEMENTED:
                raise
            info = MESSAGES["GetInfoReply"]()
        self.batches = self.batches and info.max_batch_bytes > 0
        self._arrivals.put((self, Opened(info)))
        if self.batches:
            names = ("ReconstructBatches", "RequestBatch", "ReplyBatch")
            messages = _in_batches(self._requests, info.max_batch_bytes)
        else:
            names = ("ReconstructStream", "ReconstructRequest", "ReconstructReply")
            messages = iter(self._requests.get, None)
        start: Any = channel.stream_stream(*method(*names))
        for message in self._track(start(messages, metadata=farm.metadata)):
            for reply in message.replies if self.batches else [message]:
                self._arrivals.put((self, reply))

    def _track(self, call: Any) -> Any:
        """Makes `call` the one that `abort` cancels, whether that comes before or after."""
        self._call = call
        if self._is_aborted:
            call.cancel()
        return call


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
