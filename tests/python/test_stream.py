"""The client against servers that do what the real one should not."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest
from pixeltrack import CallError, Client, Event
from pixeltrack._messages import MESSAGES
from support import PATIENCE

Request, Reply = MESSAGES["ReconstructRequest"], MESSAGES["ReconstructReply"]
EVENTS = [Event([], run=7, lumisection=8, number=number) for number in (11, 12, 13)]


@contextmanager
def client_of(answer, timeout=PATIENCE, **methods):
    """`answer` is given all the requests of a stream, and yields its replies."""
    method = grpc.stream_stream_rpc_method_handler(
        lambda requests, _: answer(list(requests)), Request.FromString, Reply.SerializeToString
    )
    service = grpc.method_handlers_generic_handler(
        "pixeltrack.v1.Reconstruction", {"ReconstructStream": method} | methods
    )
    server = grpc.server(ThreadPoolExecutor(1), [service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with Client(f"127.0.0.1:{port}", timeout=timeout) as client:
            yield client
    finally:
        server.stop(0)


def ok(request):
    return Reply(id=request.id, status="STATUS_OK", counts={"words": request.event})


def test_requests_carry_the_options_and_results_come_in_the_order_of_the_events():
    seen = []

    def backwards(requests):
        seen.extend(requests)
        yield from map(ok, reversed(requests))

    with client_of(backwards) as client:
        results = list(client.stream(EVENTS, in_flight=9, preset="p", time_budget=0.25))
    assert [(result.number, result.counts.words) for result in results] == [(11, 11), (12, 12), (13, 13)]
    assert {(r.run, r.lumisection, r.preset, r.time_budget_us) for r in seen} == {(7, 8, "p", 250_000)}


@pytest.mark.parametrize("understood", [True, False])
def test_events_share_messages_where_that_is_offered_and_go_singly_if_the_offer_was_false(understood):
    messages, all_queued = [], threading.Event()

    def events():
        yield from (Event([(1, bytes(300_000))], number=number) for number in range(1, 61))
        all_queued.set()

    def batches(requests, _):
        all_queued.wait(PATIENCE)
        for batch in requests:
            messages.append(len(batch.requests))
            yield MESSAGES["ReplyBatch"](replies=map(ok, batch.requests))

    info = MESSAGES["GetInfoReply"](max_events_per_stream=100, max_batch_bytes=1_000_000)
    methods = {"GetInfo": grpc.unary_unary_rpc_method_handler(lambda *_: info.SerializeToString())}
    if understood:
        coders = (MESSAGES["RequestBatch"].FromString, MESSAGES["ReplyBatch"].SerializeToString)
        methods["ReconstructBatches"] = grpc.stream_stream_rpc_method_handler(batches, *coders)
    with client_of(lambda requests: map(ok, requests), **methods) as client:
        assert [result.counts.words for result in client.stream(events())] == list(range(1, 61))
    assert (sum(messages), max(messages, default=0)) == ((60, 3) if understood else (0, 0))


def test_a_status_of_a_later_release_is_no_result():
    with client_of(lambda requests: (Reply(id=request.id, status=99) for request in requests)) as client:
        assert [error.status for error in client.stream(EVENTS, in_flight=9)] == ["unspecified"] * 3


def test_the_events_that_a_stream_has_left_unanswered_are_sent_again():
    with client_of(lambda requests: map(ok, requests[:2])) as client:
        assert [result.counts.words for result in client.stream(EVENTS, in_flight=9)] == [11, 12, 13]


@pytest.mark.parametrize(("more", "cause"), [([Reply(id=0)], "id 0, which no event"), ([Reply(id=2)], "id 2, which")])
def test_stray_and_repeated_replies_are_errors(more, cause):
    outcomes = []
    with client_of(lambda requests: iter([ok(requests[1]), *more])) as client, pytest.raises(CallError, match=cause):
        outcomes.extend(client.stream(EVENTS, in_flight=9))
    assert [getattr(outcome, "status", "ok") for outcome in outcomes] == ["lost", "ok", "lost"]


def test_a_silent_server_times_out():
    done = threading.Event()

    def silent(_):
        done.wait(PATIENCE)
        yield from ()

    with client_of(silent, timeout=0.1) as client, pytest.raises(CallError, match="no reply for 0.1 s"):
        try:
            list(client.stream(EVENTS, in_flight=9))
        finally:
            done.set()


def test_an_absent_server_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with Client(address) as client, pytest.raises(CallError, match=f"^{address}: .*unavailable"):
            client.reconstruct(EVENTS[0])
