"""What the tests of KServe share: events as tensors, and calls through NVIDIA's client."""

import contextlib
import queue
import re
import struct
import urllib.request

import numpy as np
import pixeltrack
import pytest
from support import PATIENCE
from tritonclient.grpc import InferenceServerException, InferInput, InferRequestedOutput
from tritonclient.utils import np_to_triton_dtype


def raw_events(data):
    """Each event's bytes, as they stand in raw.bin."""
    whole = np.fromfile(data / "raw.bin", np.uint8)
    sizes = [4 + sum(8 + len(part) for _, part in event.fragments) for event in pixeltrack.read_raw(data / "raw.bin")]
    return np.split(whole, np.cumsum(sizes)[:-1])


def packed(layout, *values):
    return np.frombuffer(struct.pack("<" + layout, *values), np.uint8)


NO_FRAGMENTS = packed("I", 0)


def inputs(**arrays):
    return [InferInput(n, a.shape, np_to_triton_dtype(a.dtype)).set_data_from_numpy(a) for n, a in arrays.items()]


def outputs(*names):
    return [InferRequestedOutput(name) for name in names]


def as_arrays(result):
    return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}


def infer(client, raw, *names, model="pixeltrack", **options):
    return as_arrays(client.infer(model, inputs(raw=raw), outputs=outputs(*names), client_timeout=PATIENCE, **options))


def stream(client, raws, *names, model="pixeltrack", **options):
    """The results, in the order of the events."""
    answers = queue.SimpleQueue()
    client.start_stream(lambda result, error: answers.put(result or error), stream_timeout=PATIENCE, **options)
    with contextlib.suppress(InferenceServerException):  # the stream has ended, and the callback is told why
        for number, raw in enumerate(raws):
            client.async_stream_infer(model, inputs(raw=raw), outputs=outputs(*names), request_id=str(number))
    client.stop_stream()
    results = [answers.get_nowait() for _ in range(answers.qsize())]
    for result in results:
        if isinstance(result, Exception):
            raise result
    results.sort(key=lambda result: int(result.get_response().id))
    assert [result.get_response().id for result in results] == list(map(str, range(len(raws))))
    return list(map(as_arrays, results))


def refusal(call, *arguments, **options):
    """Such as "NOT_FOUND: there is no ..."."""
    with pytest.raises(InferenceServerException) as caught:
        call(*arguments, **options)
    return f"{caught.value.status().removeprefix('StatusCode.')}: {caught.value.message()}"


def metric(server, name):
    """Its values, by the text of their labels."""
    url = re.search(r"metrics on (http://127\.0\.0\.1:\d+)", server.log)[1] + "/metrics"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=PATIENCE) as reply:
        page = reply.read().decode()
    return {labels: float(value) for labels, value in re.findall(rf"^{name}(?:{{(.*)}})? (\S+)$", page, re.MULTILINE)}
