"""Balancing and resending, against several servers whose troubles the tests decide."""

import itertools
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import pytest
from pixeltrack import CallError, Client, Event, EventError, Tls, _farm
from pixeltrack._messages import MESSAGES
from support import PATIENCE, Server

Request, Reply = MESSAGES["ReconstructRequest"], MESSAGES["ReconstructReply"]
GONE = grpc.StatusCode.UNAVAILABLE


class Mock:
    """Answers each event with its number as the count of words. `meddle(request, context)` may answer instead."""

    def __init__(self, meddle=None, address="127.0.0.1:0"):
        self.seen, self.streams, self.meddle = [], 0, meddle
        info = MESSAGES["GetInfoReply"](max_events_per_stream=4).SerializeToString()
        coders = (Request.FromString, Reply.SerializeToString)
        methods = {
            "GetInfo": grpc.unary_unary_rpc_method_handler(lambda *_: info),
            "Reconstruct": grpc.unary_unary_rpc_method_handler(self._answer, *coders),
            "ReconstructStream": grpc.stream_stream_rpc_method_handler(self._stream, *coders),
        }
        service = grpc.method_handlers_generic_handler("pixeltrack.v1.Reconstruction", methods)
        self.server = grpc.server(ThreadPoolExecutor(16), [service])
        self.address = f"{address.rpartition(':')[0]}:{self.server.add_insecure_port(address)}"
        self.server.start()

    def _stream(self, requests, context):
        self.streams += 1
        return (self._answer(request, context) for request in requests)

    def _answer(self, request, context):
        self.seen.append(request.event)
        reply = self.meddle and self.meddle(request, context)
        return reply or Reply(id=request.id, status="STATUS_OK", counts={"words": request.event})


@pytest.fixture
def mock():
    with ExitStack() as stack:

        def start(*arguments, **keywords):
            started = Mock(*arguments, **keywords)
            stack.callback(started.server.stop, 0)
            return started

        yield start


def client_of(*servers, timeout=PATIENCE, **options):
    return Client([server.address for server in servers], timeout=timeout, **options)


def events_until(condition):
    """The streams open in their own time, so a test sends events until it has seen what it waits for."""
    deadline = time.monotonic() + PATIENCE
    for number in itertools.count(1):
        if condition():
            return
        assert time.monotonic() < deadline
        yield Event(number=number)


def assert_all_answered(outcomes):
    words = [outcome.counts.words for outcome in outcomes]
    assert words and words == list(range(1, len(words) + 1))
    return words


def one_by_one(client, events):
    return map(client.reconstruct, events)


both_ways = pytest.mark.parametrize("send", [Client.stream, one_by_one])


@both_ways
def test_every_server_gets_work_and_no_event_goes_twice(mock, send):
    servers = [mock(), mock(), mock()]
    with client_of(*servers) as client:
        words = assert_all_answered(send(client, events_until(lambda: all(len(s.seen) > 10 for s in servers))))
    assert sorted(number for server in servers for number in server.seen) == words


def test_a_server_that_is_held_up_gets_no_more_than_it_takes(mock):
    go_on, others = threading.Event(), []

    def count(request, _):
        others.append(request.event)
        if len(others) == 96:
            go_on.set()

    slow, quick = mock(lambda *_: go_on.wait(PATIENCE) and None), mock(count)
    with client_of(slow, quick) as client:
        assert_all_answered(client.stream((Event(number=number) for number in range(1, 101)), in_flight=100))
    assert len(slow.seen) <= 4


@both_ways
@pytest.mark.parametrize(
    "meddle",
    [
        lambda _, context: context.abort(GONE, "Socket closed"),
        lambda _, context: context.abort(GONE, "the server is stopping"),
        lambda _, context: context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "the server is full"),
        lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "wrong token"),
        lambda request, _: Reply(id=request.id, status="STATUS_FAILED", message="the device is lost"),
    ],
    ids=["dies", "drains", "is full", "refuses", "fails events"],
)
def test_events_get_their_results_although_one_server(mock, meddle, send, caplog):
    def once(request, context):
        bad.meddle = None
        return meddle(request, context)

    bad, good = mock(once), mock()
    with client_of(bad, good) as client:
        assert_all_answered(send(client, events_until(lambda: len(bad.seen) > 10)))  # so it is used again
    assert f"{bad.address}: " in caplog.text


def test_the_events_of_a_silent_server_go_to_another(mock):
    done = threading.Event()
    silent, good = mock(lambda *_: done.wait(PATIENCE) and None), mock()
    try:
        with client_of(silent, good, timeout=2, outage_timeout=PATIENCE) as client:
            assert_all_answered(client.stream(events_until(lambda: silent.seen)))
    finally:
        done.set()
    assert silent.seen[0] in good.seen


def test_a_deadly_event_costs_three_deaths_and_its_neighbours_get_results(mock):
    servers = [mock(lambda request, context: request.event == 5 and context.abort(GONE, "crash")) for _ in range(2)]
    with client_of(*servers) as client:
        outcomes = list(client.stream(Event(number=number) for number in range(1, 31)))
        assert [getattr(outcome, "status", "ok") for outcome in outcomes] == ["ok"] * 4 + ["failed"] + ["ok"] * 25
        assert "3 deaths" in outcomes[4].message
        assert sum(server.seen.count(5) for server in servers) == 3
        with pytest.raises(CallError, match="crash"):
            client.reconstruct(Event(number=5))
        assert sum(server.seen.count(5) for server in servers) == 6


@pytest.mark.parametrize(("count", "tries"), [(1, 1), (2, 3)])
def test_a_failed_event_is_tried_three_times_if_there_is_a_choice(mock, count, tries):
    servers = [mock(lambda request, _: Reply(id=request.id, status="STATUS_FAILED")) for _ in range(count)]
    with client_of(*servers) as client:
        assert [error.status for error in client.stream([Event()])] == ["failed"]
        with pytest.raises(EventError, match="failed"):
            client.reconstruct(Event())
    assert sum(len(server.seen) for server in servers) == 2 * tries


@both_ways
def test_the_only_server_may_be_away_for_a_while(mock, send):
    server = mock()

    def events():
        for number in range(1, 21):
            if number == 10:
                server.server.stop(0).wait()
                with pytest.raises(CallError):
                    client.info()  # does not wait, and must not make the others give up
                threading.Timer(0.3, mock, kwargs={"address": server.address}).start()
            yield Event(number=number)

    with client_of(server) as client:
        assert len(assert_all_answered(send(client, events()))) == 20


def test_after_an_outage_calls_name_every_server_and_work_again_once_one_is_back(mock):
    servers = [mock(), mock()]
    with client_of(*servers, outage_timeout=0.2) as client:
        client.reconstruct(Event())
        for server in servers:
            server.server.stop(0).wait()
        for attempt in (lambda: client.reconstruct(Event()), lambda: list(client.stream([Event()])), client.info):
            with pytest.raises(CallError, match=f"^{servers[0].address}: .*; {servers[1].address}: .*unavailable"):
                attempt()
        mock(address=servers[1].address)
        assert client.reconstruct(Event(number=7)).counts.words == 7


@both_ways
@pytest.mark.parametrize(("field", "subject"), [("preset_hash", "preset `p`"), ("conditions_hash", "conditions for")])
def test_servers_that_differ_are_named_once(mock, send, field, subject, caplog):
    def server_with(value):
        hashes = {"preset": "p", "preset_hash": "same", "conditions_hash": "same", field: value}
        return mock(lambda request, _: Reply(id=request.id, status="STATUS_OK", **hashes))

    servers = [server_with("one"), server_with("one"), server_with("other")]
    with client_of(*servers) as client:
        list(send(client, events_until(lambda: all(len(server.seen) > 10 for server in servers))))
    (warning,) = caplog.messages
    assert warning.startswith(f"the servers differ in the {subject}") and servers[2].address in warning


def test_several_streams_go_to_one_address(mock):
    server = mock()
    with client_of(server, streams=3) as client:
        assert_all_answered(client.stream(events_until(lambda: server.streams == 3)))


@pytest.fixture
def hosts(monkeypatch):
    """The addresses that every name stands for."""
    listed = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(socket.AF_INET, 0, 0, "", (h, 0)) for h in listed])
    return listed


def test_a_name_stands_for_all_its_addresses_and_is_looked_up_again(mock, hosts, monkeypatch):
    monkeypatch.setattr(_farm, "REFRESH_SECONDS", 0.05)
    first = mock()
    port = first.address.rpartition(":")[2]
    second, third = (mock(address=f"127.0.0.{i}:{port}") for i in (2, 3))
    hosts += ["127.0.0.1", "127.0.0.2"]

    def the_third_has_work():
        if first.seen and second.seen:
            hosts[0] = "127.0.0.3"
        return third.seen

    with Client(f"localhost:{port}", timeout=PATIENCE) as client:
        assert_all_answered(client.stream(events_until(the_third_has_work)))
        seen_before = len(first.seen)
        assert_all_answered(one_by_one(client, (Event(number=number) for number in range(1, 7))))
    assert len(first.seen) == seen_before


def test_each_address_of_a_name_must_have_the_certificate_of_that_name(sample, keys, hosts):
    # The certificate names 127.0.0.1 alone.
    hosts += ["127.0.0.2", "127.0.0.3"]
    flags = ("--listen", "127.0.0.2:0", "--tls-cert", keys / "server.pem", "--tls-key", keys / "server.key")
    with Server(sample, *flags) as server:
        port, tls = server.address.rpartition(":")[2], Tls(ca=keys / "server.pem")
        with Client(f"127.0.0.1:{port}", tls=tls) as client:
            assert client.info().backend == "cpu"
        with Client(f"localhost:{port}", tls=tls) as client, pytest.raises(CallError):
            client.info()


def test_a_spoilt_event_of_a_reader_keeps_its_place(mock):
    spoilt = EventError(Event(number=2), "invalid", "its checksum is wrong")
    with client_of(mock()) as client:
        first, second, third = client.stream([Event(number=1), spoilt, Event(number=3)])
    assert (first.number, second, third.number) == (1, spoilt, 3)


def test_closing_the_client_ends_its_streams(mock):
    with client_of(mock()) as client:
        stream = client.stream(Event(number=number) for number in range(1, 1000))
        next(stream)
    with pytest.raises(CallError, match="cancelled"):
        list(stream)
