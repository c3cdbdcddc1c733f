"""The servers of a client: their addresses, how each has fared, and the calls that have one request and one reply."""

import logging
import random
import re
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

import grpc

from ._agreement import Agreement
from ._ending import Ending, Kind, explain
from ._errors import CallError
from ._messages import MESSAGES, SERVICE

REFRESH_SECONDS = 10.0  # between lookups of the servers' names
MAX_DEATHS = 3  # of servers that had one event in flight
MAX_FAILED_REPLIES = 3  # to one event
_PAUSE_SECONDS = (0.05, 2.0)  # the first and the longest, before a lost server is tried again
_FAILED = MESSAGES["ReconstructReply"](status="STATUS_FAILED").status
_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    # A channel has a connection of its own, since some proxies balance connections and not calls.
    ("grpc.use_local_subchannel_pool", 1),
)

_log = logging.getLogger("pixeltrack")


@dataclass(eq=False)
class Server:
    address: str
    name: str
    """As the user wrote it, which is what the server's certificate must name."""
    channel: grpc.Channel | None = None
    """For single calls. Each stream has its own."""
    calls: int = 0
    """The single calls that are in flight."""
    last_used: float = 0
    trouble: Ending | None = None
    pause: float = 0
    retry_at: float = 0


class Farm:
    """Threads may share it."""

    def __init__(
        self,
        names: Sequence[str],
        credentials: grpc.ChannelCredentials | None,
        metadata: tuple[tuple[str, str], ...],
        timeout: float,
        outage_timeout: float,
        streams: int,
    ) -> None:
        self.metadata = metadata
        self.timeout = timeout
        self.outage_timeout = outage_timeout
        self.streams = streams
        self.is_known_to_work = False  # whether a server has answered since the farm was last given up
        self._agreement = Agreement()
        self._credentials = credentials
        self._addresses = {name: [name] for name in names}
        self._servers: list[Server] = []
        self._refresh_at = 0.0
        self._channels: WeakSet[grpc.Channel] = WeakSet()
        self._is_closed = False
        self._lock = threading.RLock()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            channels = list(self._channels)
        for channel in channels:
            channel.close()

    def servers(self) -> list[Server]:
        """Only the first call waits for names to be looked up."""
        with self._lock:
            if (now := time.monotonic()) >= self._refresh_at:
                self._refresh_at = now + REFRESH_SECONDS
                if self._servers:
                    threading.Thread(target=self._refresh, name="pixeltrack-names", daemon=True).start()
                else:
                    self._refresh()
            return self._servers

    def _refresh(self) -> None:
        for name in self._addresses:
            with suppress(OSError, UnicodeError):  # the name keeps its addresses; if it has none, gRPC says why
                self._addresses[name] = addresses_of(name)
        with self._lock:
            known = {server.address: server for server in self._servers}
            names = {address: name for name, addresses in self._addresses.items() for address in addresses}
            self._servers = [known.get(address) or Server(address, name) for address, name in names.items()]

    def has_choice(self) -> bool:
        """Whether an event that is sent again can reach another server."""
        return len(self._servers) > 1 or self.streams > 1

    def connect(self, server: Server) -> grpc.Channel:
        options: list[tuple[str, int | str]] = list(_CHANNEL_OPTIONS)
        if server.address != server.name:
            options.append(("grpc.default_authority", server.name))
        with self._lock:
            if self._is_closed:
                raise ValueError("the client is closed.")
            if self._credentials is None:
                channel = grpc.insecure_channel(server.address, options)
            else:
                channel = grpc.secure_channel(server.address, self._credentials, options)
            self._channels.add(channel)
        return channel

    def note_life(self, server: Server) -> None:
        self.is_known_to_work = True
        if server.trouble:
            _log.info("%s: it serves again", server.address)
            server.trouble, server.pause, server.retry_at = None, 0, 0

    def note_trouble(self, server: Server, ending: Ending) -> None:
        now = time.monotonic()
        with self._lock:
            if not server.trouble and not self._is_closed and (self.is_known_to_work or len(self._servers) > 1):
                _log.warning("%s", ending.error)
            # Calls that fail together lengthen the pause once. The random factor spreads out the clients' returns.
            if now >= server.retry_at:
                server.pause = min(max(2 * server.pause, _PAUSE_SECONDS[0]), _PAUSE_SECONDS[1])
            server.trouble, server.retry_at = ending, now + server.pause * random.uniform(0.75, 1)
            server.channel = None  # gRPC would wait ever longer before it connects that channel again

    def why_hopeless(self, endings: Mapping[Server, Ending], seconds_unserved: float) -> CallError | None:
        """The error for a caller who should wait no longer. `endings` are what that caller has last met with."""
        servers = self._servers
        if not all(server in endings for server in servers):
            return None
        may_recover = self.is_known_to_work and any(endings[server].kind is not Kind.REJECTED for server in servers)
        if may_recover and seconds_unserved < self.outage_timeout:
            return None
        self.is_known_to_work = False
        return _joined([endings[server].error for server in servers])

    def call(self, name: str, request: Any, *, waits: bool = True) -> Any:
        """Tries servers until one answers, or raises `CallError`. Unless it `waits`, it tries each at most once."""
        endings: dict[Server, Ending] = {}
        began, deaths, failures = time.monotonic(), 0, 0
        while True:
            server = self._choose(endings)
            if server in endings:
                time.sleep(max(0, server.retry_at - time.monotonic()))
            try:
                reply = self._call_at(server, name, request)
            except grpc.RpcError as error:
                endings[server] = ending = explain(server.address, error)
                if ending.error.code in ("invalid_argument", "failed_precondition"):  # the request is at fault
                    raise ending.error from None
                self.note_trouble(server, ending)
                deaths += ending.kind is Kind.DEATH
                if not waits:
                    if endings.keys() >= set(servers := self._servers):
                        raise _joined([endings[each].error for each in servers]) from None
                elif deaths == MAX_DEATHS:
                    raise ending.error from None
                elif failure := self.why_hopeless(endings, time.monotonic() - began):
                    raise failure from None
                continue
            if name != "Reconstruct":
                self.note_life(server)
                return reply
            if not self.note_reply(server, request, reply) or (failures := failures + 1) == MAX_FAILED_REPLIES:
                return reply

    def note_reply(self, server: Server, request: Any, reply: Any) -> bool:
        """Tells whether the event is worth another try: the server has failed it, and there are others."""
        for difference in self._agreement.note(server.address, request, reply):
            _log.warning("%s", difference)
        if reply.status == _FAILED and self.has_choice():
            # A server that fails every event answers fast, so as the least loaded it would draw them all.
            error = CallError("internal", f"{server.address}: it fails events: {reply.message}")
            self.is_known_to_work = True
            self.note_trouble(server, Ending(Kind.AWAY, error))
            return True
        self.note_life(server)
        return False

    def _choose(self, tried: Mapping[Server, Ending]) -> Server:
        """The least busy of the servers that are well. Equals take turns."""
        with self._lock:
            servers, now = self.servers(), time.monotonic()
            best = min(servers, key=lambda each: (bool(each.trouble), each in tried, each.calls, each.last_used))
            best.last_used = now
            for server in servers:
                if server.trouble and not best.trouble and now >= server.retry_at:
                    self._probe(server)
            return best

    def _probe(self, server: Server) -> None:
        """Asks in the background whether a lost server is back, so that no event has to wait for the answer."""

        def ask() -> None:
            try:
                self._call_at(server, "GetInfo", MESSAGES["GetInfoRequest"]())
                self.note_life(server)
            except grpc.RpcError as error:
                server.retry_at = 0  # so that the pause grows
                self.note_trouble(server, explain(server.address, error))
            except ValueError:
                pass  # the client has been closed

        server.retry_at = time.monotonic() + self.timeout
        threading.Thread(target=ask, name="pixeltrack-probe", daemon=True).start()

    def _call_at(self, server: Server, name: str, request: Any) -> Any:
        with self._lock:
            channel = server.channel = server.channel or self.connect(server)
            server.calls += 1
        try:
            return single_call(channel, name)(request, self.timeout, self.metadata)
        finally:
            with self._lock:
                server.calls -= 1


def _joined(errors: list[CallError]) -> CallError:
    return CallError(errors[0].code, "; ".join(error.message for error in errors))


def single_call(channel: grpc.Channel, name: str) -> Any:
    return channel.unary_unary(*method(name, f"{name}Request", f"{name}Reply"))


def method(name: str, request: str, reply: str) -> tuple[str, Any, Any]:
    return f"/{SERVICE}/{name}", MESSAGES[request].SerializeToString, MESSAGES[reply].FromString


def split_names(address: str | Sequence[str]) -> list[str]:
    # These two of gRPC's own forms list addresses with commas too.
    is_one = isinstance(address, str) and address.startswith(("ipv4:", "ipv6:"))
    listed = address if not isinstance(address, str) else [address] if is_one else address.split(",")
    names = [name.strip() for name in listed]
    if not names or not all(names):
        raise ValueError(f"the address is {address!r}, but must be HOST:PORT or unix:PATH, or several of those.")
    return names


def addresses_of(name: str) -> list[str]:
    """A host's IPv4 addresses, or else its IPv6 ones. A name for just one server is left as it is, for gRPC."""
    parts = re.fullmatch(r"([\w.-]+):(\d+)", name)
    if not parts:
        return [name]
    found = socket.getaddrinfo(parts[1], None, type=socket.SOCK_STREAM)
    hosts = {entry[4][0] for entry in found if entry[0] == socket.AF_INET} or {f"[{entry[4][0]}]" for entry in found}
    return [f"{host}:{parts[2]}" for host in sorted(hosts)] if len(hosts) > 1 else [name]
