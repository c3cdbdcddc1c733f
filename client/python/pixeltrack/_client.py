"""The client of one pixeltrack-server, or of a farm of them."""

import codecs
import math
import operator
import os
import re
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self, Unpack

import grpc

from ._errors import Error, EventError, StrPath, file_errors
from ._event import Event
from ._farm import Farm, split_names
from ._messages import MESSAGES, decode_reply, describe_event, encode_request, grade_number, options_of, read_column
from ._options import Options, check_options, checked_seconds, products_of
from ._pipeline import checked_event, run_through
from ._result import Result
from ._sender import Sender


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
    """Talks to the servers at `address`: HOST:PORT or unix:PATH, or several, in a list or with commas between them.

    It connects at the first call, and threads may share it. Events go to the least busy server, and are sent again if
    that is lost. A server that owes a reply and is silent for `timeout` seconds counts as lost. Once there has been no
    server for `outage_timeout` seconds, by default `timeout`, a call raises `CallError`. Behind a proxy, give as many
    `streams` as it has servers, or more.
    """

    def __init__(
        self,
        address: str | Sequence[str] = "127.0.0.1:50051",
        *,
        tls: Tls | None = None,
        token: str | None = None,
        timeout: float = 30,
        outage_timeout: float | None = None,
        streams: int = 1,
    ) -> None:
        if operator.index(streams) < 1:
            raise ValueError(f"streams is {streams}, but must be at least 1.")
        credentials = None
        if tls is not None:
            credentials = grpc.ssl_channel_credentials(
                _read_pem(tls.ca, "certificate"), _read_pem(tls.key, "private key"), _read_pem(tls.cert, "certificate")
            )
        self._farm = Farm(
            split_names(address),
            credentials,
            metadata=() if token is None else (("authorization", f"Bearer {_checked_token(token)}"),),
            timeout=checked_seconds("timeout", timeout),
            outage_timeout=timeout if outage_timeout is None else checked_seconds("outage_timeout", outage_timeout),
            streams=streams,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._farm.close()

    def info(self) -> ServerInfo:
        """Describes one of the servers. It does not wait for a lost server to come back."""
        reply = self._farm.call("GetInfo", MESSAGES["GetInfoRequest"](), waits=False)
        values = {field.name: getattr(reply, field.name) for field in fields(ServerInfo)}
        values.update({name: tuple(values[name]) for name in ("presets", "inputs", "options", "detectors")})
        return ServerInfo(**values)

    def feds_for(self, event: Event, *, preset: str | None = None) -> list[int]:
        """The FEDs that the event's regions need with its run and beam spot. Its other fragments need not be sent."""
        request = MESSAGES["GetFedsRequest"](preset=preset)
        describe_event(event, request)
        return list(map(int, read_column(self._farm.call("GetFeds", request), "feds")))

    def reconstruct(self, event: Event, **options: Unpack[Options]) -> Result:
        """Reconstructs one event, or raises `EventError` or `CallError`. `Options` explains the keywords."""
        check_options(options)
        request = encode_request(checked_event(event), 1, _request_fields(options))
        outcome = decode_reply(event, options_of(request), self._farm.call("Reconstruct", request))
        if isinstance(outcome, EventError):
            raise outcome
        return outcome

    def stream(
        self, events: Iterable[Event | EventError], *, in_flight: int | None = None, **options: Unpack[Options]
    ) -> Generator[Result | EventError, None, None]:
        """Yields a `Result` or an `EventError` for each event that it takes from `events`, in their order.

        It runs `in_flight` events ahead of the caller: by default, as many as keep the servers busy. If no server is
        left or `events` raises, the events that were taken are accounted for first, and then the error is raised.
        `Options` explains the other keywords.
        """
        check_options(options, in_flight)
        return run_through(Sender(self._farm, _request_fields(options), in_flight), events)


def _request_fields(options: Options) -> dict[str, Any]:
    grade = {"least_grade": grade_number(options["least_grade"])} if "least_grade" in options else {}
    return {
        "preset": options.get("preset"),
        "time_budget_us": math.ceil(1e6 * (options.get("time_budget") or 0)),  # rounded up, since 0 is no limit
        "products": products_of(options) | grade,
    }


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
