"""The connection to a pixeltrack-server."""

import codecs
import math
import os
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import grpc

from ._errors import CallError, Error, EventError, StrPath, file_errors
from ._event import Event
from ._messages import (
    MESSAGES,
    SERVICE,
    decode_reply,
    describe_event,
    encode_request,
    grade_number,
    options_of,
    read_column,
)
from ._result import Result
from ._stream import Stream, call_error


@dataclass(frozen=True, kw_only=True)
class Tls:
    """How to encrypt a connection. The files are in PEM form."""

    ca: StrPath | None = None
    """The authority that signed the server's certificate. Without it, gRPC's public authorities are trusted."""
    cert: StrPath | None = None
    """With `key`, the client's own certificate, for mutual TLS."""
    key: StrPath | None = None

    def __post_init__(self) -> None:
        if (self.cert is None) != (self.key is None):
            raise ValueError("mutual TLS needs both cert and key.")


@dataclass(frozen=True)
class ServerInfo:
    version: str
    backend: str
    device: str
    threads: int
    max_events_per_stream: int
    max_request_bytes: int
    presets: tuple[str, ...]
    """The first is the default."""
    settings: str = field(repr=False)
    """Every setting in force, as a TOML settings file."""
    inputs: tuple[str, ...] = ()
    """What an event may be: "raw" and "hits". A server of release 0.1 leaves this and the next two fields empty."""
    options: tuple[str, ...] = ()
    """The optional fields of a request that the server applies."""
    detectors: tuple[str, ...] = ()
    max_batch_bytes: int = 0
    """The most that a message of several events should hold. 0 if the server takes only one event in a message."""


class Client:
    """Talks to the server at `address`, HOST:PORT or unix:PATH. It connects at the first call.

    Threads may share it. A server that owes a reply and is silent for `timeout` seconds is a `CallError`.
    """

    def __init__(
        self, address: str = "127.0.0.1:50051", *, tls: Tls | None = None, token: str | None = None, timeout: float = 30
    ) -> None:
        self._address = address
        self._timeout = _checked_seconds("timeout", timeout)
        self._metadata = () if token is None else (("authorization", f"Bearer {_checked_token(token)}"),)
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        if tls is None:
            self._channel = grpc.insecure_channel(address, options)
        else:
            credentials = grpc.ssl_channel_credentials(
                _read_pem(tls.ca, "certificate"), _read_pem(tls.key, "private key"), _read_pem(tls.cert, "certificate")
            )
            self._channel = grpc.secure_channel(address, credentials, options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def info(self) -> ServerInfo:
        reply = self._call("GetInfo", MESSAGES["GetInfoRequest"]())
        values = {field.name: getattr(reply, field.name) for field in fields(ServerInfo)}
        values.update({name: tuple(values[name]) for name in ("presets", "inputs", "options", "detectors")})
        return ServerInfo(**values)

    def feds_for(self, event: Event, *, preset: str | None = None) -> list[int]:
        """The FEDs that the event's regions need with its run and beam spot. Its other fragments need not be sent."""
        request = MESSAGES["GetFedsRequest"](preset=preset)
        describe_event(event, request)
        return list(map(int, read_column(self._call("GetFeds", request), "feds")))

    def reconstruct(
        self,
        event: Event,
        *,
        preset: str | None = None,
        time_budget: float | None = None,
        hits: bool = False,
        pixels: bool = False,
        rejected_tracks: bool = False,
        long_tracks: bool = False,
        least_grade: str = "high_purity",
        track_details: bool = False,
        track_hits: bool = False,
        vertex_positions: bool = False,
        stop_after_hits: bool = False,
    ) -> Result:
        """Reconstructs one event, or raises `EventError` or `CallError`.

        `preset` is one of `info().presets`. An event that waits in the server for more than `time_budget` seconds
        expires. `hits`, `pixels` and `rejected_tracks` ask for more than the good tracks and the vertices. A preset
        whose tracks can have more than five hits needs `long_tracks`, and `Tracks.hits` is then as wide as the longest.
        `least_grade` adds the tracks of that grade and above. `track_details` fills `Tracks.nearest_vertex` and
        `Tracks.layers`, and `track_hits` and `vertex_positions` fill those tables. `stop_after_hits` only counts hits.
        """
        options = _request_options(
            preset,
            time_budget,
            hits=hits,
            pixels=pixels,
            rejected_tracks=rejected_tracks,
            long_tracks=long_tracks,
            least_grade=grade_number(least_grade),
            track_details=track_details,
            track_hits=track_hits,
            vertex_positions=vertex_positions,
            stop_after_hits=stop_after_hits,
        )
        request = encode_request(event, 1, options)
        outcome = decode_reply(event, options_of(request), self._call("Reconstruct", request))
        if isinstance(outcome, EventError):
            raise outcome
        return outcome

    def stream(
        self,
        events: Iterable[Event],
        *,
        preset: str | None = None,
        time_budget: float | None = None,
        hits: bool = False,
        pixels: bool = False,
        rejected_tracks: bool = False,
        long_tracks: bool = False,
        least_grade: str = "high_purity",
        track_details: bool = False,
        track_hits: bool = False,
        vertex_positions: bool = False,
        stop_after_hits: bool = False,
        in_flight: int | None = None,
    ) -> Generator[Result | EventError, None, None]:
        """Yields a `Result` or an `EventError` for each event that it takes from `events`, in their order.

        It runs `in_flight` events ahead of the caller: by default, as many as keep the server busy. If the call breaks
        or `events` raises, the events that were taken are accounted for first, and then the error is raised.
        The other arguments are those of `reconstruct`.
        """
        options = _request_options(
            preset,
            time_budget,
            hits=hits,
            pixels=pixels,
            rejected_tracks=rejected_tracks,
            long_tracks=long_tracks,
            least_grade=grade_number(least_grade),
            track_details=track_details,
            track_hits=track_hits,
            vertex_positions=vertex_positions,
            stop_after_hits=stop_after_hits,
        )
        max_batch_bytes = 0
        if in_flight is None:
            info = self.info()
            in_flight, max_batch_bytes = info.max_events_per_stream, info.max_batch_bytes
        elif in_flight > 1:
            with suppress(CallError):  # the stream will fail too, and then account for its events
                max_batch_bytes = self.info().max_batch_bytes
        if in_flight < 1:
            raise ValueError(f"in_flight is {in_flight}, but must be at least 1.")
        stream = Stream(self._start_stream, max_batch_bytes, self._address, self._timeout)
        yield from stream.run(events, options, in_flight)

    def _start_stream(self, messages: Iterator[Any], batches: bool) -> Any:
        if batches:
            method: Any = self._channel.stream_stream(*_method("ReconstructBatches", "RequestBatch", "ReplyBatch"))
        else:
            method = self._channel.stream_stream(
                *_method("ReconstructStream", "ReconstructRequest", "ReconstructReply")
            )
        return method(messages, metadata=self._metadata)

    def _call(self, name: str, request: Any) -> Any:
        try:
            method: Any = self._channel.unary_unary(*_method(name, f"{name}Request", f"{name}Reply"))
            return method(request, self._timeout, self._metadata)
        except grpc.RpcError as error:
            raise call_error(self._address, error) from None


def _method(name: str, request: str, reply: str) -> tuple[str, Any, Any]:
    return f"/{SERVICE}/{name}", MESSAGES[request].SerializeToString, MESSAGES[reply].FromString


def _request_options(preset: str | None, time_budget: float | None, **products: int) -> dict[str, Any]:
    # Rounded up, since 0 is no limit.
    microseconds = 0 if time_budget is None else math.ceil(1e6 * _checked_seconds("time_budget", time_budget))
    return {"preset": preset, "time_budget_us": microseconds, "products": products}


def _checked_seconds(name: str, seconds: float) -> float:
    if not 0 < seconds <= 1e9:  # gRPC's deadlines overflow not far beyond
        raise ValueError(f"{name} is {seconds}, but must be more than 0 and at most 1e9 seconds.")
    return seconds


def _checked_token(token: str) -> str:
    word = token.removeprefix("\N{BYTE ORDER MARK}").strip()
    if not re.fullmatch("[!-~]+", word):
        raise ValueError("the token must be one word of printable ASCII characters.")
    return word


def _read_pem(path: StrPath | None, kind: str) -> bytes | None:
    if path is None:
        return None
    with file_errors(path, "read"):
        content = Path(path).read_bytes().removeprefix(codecs.BOM_UTF8)
    if f"{kind.upper()}-----".encode() not in content:
        raise Error(f"{os.fspath(path)}: it holds no {kind} in PEM form.")
    return content
