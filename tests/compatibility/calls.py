"""Recorded gRPC calls: how they are stored, and the servers that record them, answer them and play them back."""

import contextlib
import io
import json
import re
import subprocess
import tarfile
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from pinned import PATIENCE, run

NATIVE = "/pixeltrack.v1.Reconstruction/"
CHANNEL_OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]


@dataclass
class Call:
    """One request and its answer. `code` is the name of a gRPC status, and `reply` is empty unless that is OK."""

    name: str
    method: str
    request: bytes
    reply: bytes = b""
    code: str = "OK"
    details: str = ""


def write_calls(path, calls):
    index = [{key: value for key, value in vars(call).items() if isinstance(value, str)} for call in calls]
    files = {"index.json": json.dumps(index, indent=1).encode()}
    for number, call in enumerate(calls):
        files |= {f"{number}.request": call.request, f"{number}.reply": call.reply}
    with tarfile.open(path, "w:xz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def read_calls(path):
    with tarfile.open(path) as archive:
        files = {entry.name: archive.extractfile(entry).read() for entry in archive}
    return [
        Call(**entry, request=files[f"{number}.request"], reply=files[f"{number}.reply"])
        for number, entry in enumerate(json.loads(files["index.json"]))
    ]


def compile_api(source):
    """Gives the descriptors of the .proto files in a source tree, as the bytes of a FileDescriptorSet."""
    with tempfile.NamedTemporaryFile() as output:
        protos = ("pixeltrack/v1/reconstruction.proto", "inference/inference.proto")
        run("protoc", f"--descriptor_set_out={output.name}", *protos, cwd=source / "proto")
        return output.read()


class Api:
    """The services and messages of one release, in a pool of their own."""

    def __init__(self, descriptors):
        self.files = descriptor_pb2.FileDescriptorSet.FromString(descriptors).file
        self._pool = descriptor_pool.DescriptorPool()
        for file in self.files:
            self._pool.Add(file)

    def method(self, path):
        return self._pool.FindMethodByName(path[1:].replace("/", "."))

    def parse_request(self, path, content):
        return message_factory.GetMessageClass(self.method(path).input_type).FromString(content)

    def parse_reply(self, path, content):
        return message_factory.GetMessageClass(self.method(path).output_type).FromString(content)


def send(address, call):
    """Sends the request of `call` to a server, and gives a `Call` with that server's answer."""
    answered = Call(call.name, call.method, call.request)
    with grpc.insecure_channel(address, CHANNEL_OPTIONS) as channel:
        try:
            # On the wire, a unary call is a stream with one request and one reply.
            (answered.reply,) = channel.stream_stream(call.method)(iter([call.request]), timeout=PATIENCE)
        except grpc.RpcError as error:
            answered.code, answered.details = error.code().name, error.details()
    return answered


@contextlib.contextmanager
def stand_in(answer):
    """Gives the address of a server on loopback that answers each request with `answer(method, request)`, a `Call`."""

    class Handler(grpc.GenericRpcHandler):
        def service(self, details):
            def handle(requests, context):
                for request in requests:
                    call = answer(details.method, request)
                    if call.code != "OK":
                        context.abort(grpc.StatusCode[call.code], call.details)
                    yield call.reply

            return grpc.stream_stream_rpc_method_handler(handle)

    server = grpc.server(ThreadPoolExecutor(8), [Handler()])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None).wait()


@dataclass
class RunningServer:
    address: str
    metrics_url: str

    def metrics_page(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.metrics_url, timeout=PATIENCE) as reply:
            return reply.read().decode()


@contextlib.contextmanager
def real_server(programs, *flags):
    """Runs the pixeltrack-server of a release on free ports of loopback."""
    ports = [word for flag in ("--listen", "--metrics", "--health") for word in (flag, "127.0.0.1:0")]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([programs / "pixeltrack-server", "--threads", "2", *ports, *flags], stderr=log)
        try:
            deadline = time.monotonic() + PATIENCE
            while not (address := re.search(r"listening on (127\.0\.0\.1:\d+)\s", text := Path(log.name).read_text())):
                assert process.poll() is None and time.monotonic() < deadline, f"the server did not start:\n{text}"
                time.sleep(0.02)
            yield RunningServer(address[1], re.search(r"metrics on (http://127\.0\.0\.1:\d+)", text)[1] + "/metrics")
        finally:
            process.terminate()
            process.wait(PATIENCE)
