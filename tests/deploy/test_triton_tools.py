"""NVIDIA's client and perf_analyzer against servers that restart or are flooded. No call is ever tried twice."""

import base64
import contextlib
import csv
import json
import os
import queue
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from deployed import BIN, PATIENCE, Server, eventually, free_port, get, proxy, run, total
from tritonclient.grpc import InferenceServerClient, InferInput, InferRequestedOutput

PERF_ANALYZER = BIN.parent / "perf_analyzer"
ANSWERED = r'pixeltrack_events_total\S*status="ok"'


@pytest.fixture(scope="module")
def event(tmp_path_factory):
    """A data set of one event, whose request is larger than a call may send unasked."""
    folder = tmp_path_factory.mktemp("event")
    run(BIN / "pixeltrack-sim", "--output", folder, "--events", "1", "--pileup", "15", "--seed", "1")
    assert (folder / "raw.bin").stat().st_size > 64 << 10
    return folder


@pytest.fixture(scope="module")
def call(event):
    raw = np.fromfile(event / "raw.bin", np.uint8)
    inputs = [InferInput("raw", raw.shape, "UINT8").set_data_from_numpy(raw)]
    outputs = [InferRequestedOutput("count_tracks")]
    return {"model_name": "pixeltrack", "inputs": inputs, "outputs": outputs, "client_timeout": PATIENCE}


def connect(address):
    options = [("grpc.enable_retries", 0), ("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    return InferenceServerClient(address, channel_args=options)


def metric(server, series):
    return total(get(f"http://{server.address('metrics')}/metrics"), series)


def test_a_rolling_restart_behind_haproxy_loses_no_call(event, call, tmp_path):
    clients, least_calls, most_calls = 4, 500, 20_000  # of each client
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    restarted = threading.Event()
    haproxy, front = proxy(tmp_path, *addresses)

    def keep_calling():
        tracks = []
        with connect(front) as client:
            while len(tracks) < (least_calls if restarted.wait(0.02) else most_calls):
                tracks.append(client.infer(**call).as_numpy("count_tracks")[0])
        return tracks

    with contextlib.ExitStack() as running:

        def start(place, name):
            flags = (f"--data={event}", f"--listen={addresses[place]}", "--linger=4")
            return running.enter_context(Server(tmp_path / f"{name}{place}.log", *flags))

        def wait_for_calls(server):
            def check():
                assert metric(server, ANSWERED) > 20

            eventually(check)

        old = [start(place, "old") for place in range(2)]
        running.enter_context(haproxy)

        def first_call():
            with connect(front) as client, contextlib.suppress(Exception):
                return client.infer(**call).as_numpy("count_tracks")[0]
            raise AssertionError("the proxy does not answer")

        for server in old:
            server.address()
        expected = eventually(first_call)
        pool = running.enter_context(ThreadPoolExecutor(clients))
        running.callback(restarted.set)
        work = [pool.submit(keep_calling) for _ in range(clients)]
        for place, server in enumerate(old):
            wait_for_calls(server)
            server.child.terminate()
            assert server.child.wait(PATIENCE) == 0
            wait_for_calls(start(place, "new"))
        assert not any(each.done() for each in work), [each.exception() for each in work if each.done()]
        restarted.set()
        tracks = [count for each in work for count in each.result()]
    assert len(tracks) >= 2000 and set(tracks) == {expected} and expected > 0


@pytest.mark.parametrize("connections", [1, 128])
def test_512_calls_at_once_all_succeed(event, call, tmp_path, connections):
    answers = queue.SimpleQueue()
    with contextlib.ExitStack() as running:
        server = running.enter_context(Server(tmp_path / "server.log", f"--data={event}"))
        clients = [running.enter_context(connect(server.address())) for _ in range(connections)]
        assert all(client.is_server_ready() for client in clients)
        # While the server is stopped, the calls pile up, so that they all reach it at once.
        server.child.send_signal(signal.SIGSTOP)
        for number in range(512):
            clients[number % connections].async_infer(callback=lambda result, error: answers.put(error), **call)
        server.child.send_signal(signal.SIGCONT)
        assert [answers.get(timeout=PATIENCE) for _ in range(512)] == [None] * 512
        assert metric(server, ANSWERED) == 512


@pytest.mark.parametrize("model", ["pixeltrack", "pixeltrack-sonic"])
def test_perf_analyzer_finishes_a_sweep(event, tmp_path, model):
    program = PERF_ANALYZER / "bin/perf_analyzer"
    if not program.exists():
        pytest.skip(f"there is no {program}; scripts/test installs it")
    raw = (event / "raw.bin").read_bytes()
    data = {"data": [{"raw": {"content": {"b64": base64.b64encode(raw).decode()}, "shape": [len(raw)]}}]}
    (tmp_path / "events.json").write_text(json.dumps(data))
    with Server(tmp_path / "server.log", f"--data={event}") as server:
        # A fixed count of requests needs no steady rate, which a busy machine would not give.
        flags = "-i grpc --input-data events.json --concurrency-range 1:3 -f sweep.csv --measurement-mode count_windows"
        libraries = {"LD_LIBRARY_PATH": str(PERF_ANALYZER / "nvidia/cuda_runtime/lib")}
        command = (program, "-m", model, "-u", server.address(), *flags.split(), "--stability-percentage", "999")
        run(*command, "--measurement-interval", "100", cwd=tmp_path, env=os.environ | libraries)
    with (tmp_path / "sweep.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert sorted(row["Concurrency"] for row in rows) == ["1", "2", "3"]
    assert all(float(row["Server Compute Infer"]) > 0 for row in rows)
