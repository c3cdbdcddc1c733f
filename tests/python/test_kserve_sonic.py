"""The calls that a SONIC job makes, in its order and its form. It ends at any status but OK."""

import time

import grpc
import numpy as np
import pytest
from kserve_support import NO_FRAGMENTS, as_arrays, infer, inputs, metric, raw_events, refusal, stream
from support import BIN, PATIENCE, Server, run
from tritonclient.grpc import InferenceServerClient, InferResult, service_pb2, service_pb2_grpc

MODEL = "pixeltrack-sonic"
OK, TOO_BUSY, EXPIRED, NO_CONDITIONS = 1, 3, 5, 6


class Job:
    """It sends every listed input, with no bytes unless it is filled, and asks for every listed output."""

    def __init__(self, channel, model=MODEL):
        self.stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        index = self.stub.RepositoryIndex(service_pb2.RepositoryIndexRequest(), timeout=PATIENCE)
        assert (model, "READY") in [(entry.name, entry.state) for entry in index.models]
        assert self.stub.ModelConfig(service_pb2.ModelConfigRequest(name=model)).config.max_batch_size == 0
        self.model = self.stub.ModelMetadata(service_pb2.ModelMetadataRequest(name=model))

    def request(self, **filled):
        message = service_pb2.ModelInferRequest(model_name=self.model.name)
        for tensor in self.model.inputs:
            array = filled.get(tensor.name)
            shape = tensor.shape if array is None else array.shape
            message.inputs.add(name=tensor.name, datatype=tensor.datatype, shape=shape)
            message.raw_input_contents.append(b"" if array is None else array.tobytes())
        for tensor in self.model.outputs:
            message.outputs.add(name=tensor.name)
        return message

    def send(self, request, **options):
        response = self.stub.ModelInfer(request, timeout=PATIENCE, **options)
        assert response.model_name == self.model.name
        return as_arrays(InferResult(response))


@pytest.fixture(scope="module")
def raw(sample):
    return raw_events(sample)[0]


def test_inputs_that_are_not_filled_count_as_absent_and_the_result_is_that_of_the_plain_model(sample, raw, triton):
    expected = infer(triton, raw)
    with Server(sample, "--sonic") as server, grpc.insecure_channel(server.address) as channel:
        for model, more in ((MODEL, {"status": [OK], "status_message": []}), ("pixeltrack", {})):
            job = Job(channel, model)
            assert len(job.model.inputs) == 3
            np.testing.assert_equal(job.send(job.request(raw=raw)), expected | more)


def test_unlisted_inputs_without_bytes_count_as_absent_too(triton, raw):
    empty = {"regions": "f4", "stop_after_hits": "?", "beam_spot": "f4", "input_hit_module": "u4", "input_hit_x": "f4"}
    given = inputs(raw=raw, **{name: np.zeros(0, kind) for name, kind in empty.items()})
    np.testing.assert_equal(as_arrays(triton.infer("pixeltrack", given)), infer(triton, raw))


def test_an_event_without_a_result_gets_empty_columns_and_its_status(sample, raw, tmp_path):
    (tmp_path / "server.toml").write_text(
        "limits.hits = 10\nserver.max_request_bytes = 200_000\n"
        "server.kserve = {list_hits = true, list_pixels = true, list_rejected_tracks = true}\n"
        f'[[conditions]]\nname = "early"\nfolder = "{sample}"\nlast_run = 7\n'
    )
    with (
        Server(None, "--config", tmp_path / "server.toml", "--sonic") as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        job = Job(channel)
        hurried = job.request(raw=NO_FRAGMENTS)
        hurried.parameters["timeout"].int64_param = 1
        oversized = job.request(raw=np.zeros(1 << 20, "u1"))
        for request, options, status, cause in (
            (job.request(raw=raw), {}, TOO_BUSY, "limits.hits"),
            (oversized, {}, TOO_BUSY, "server.max_request_bytes"),
            (oversized, {"compression": grpc.Compression.Gzip}, TOO_BUSY, "server.max_request_bytes"),
            (job.request(raw=raw, event_id=np.array([8, 1, 1], "u8")), {}, NO_CONDITIONS, "run 8"),
            (hurried, {}, EXPIRED, "time"),
        ):
            arrays = job.send(request, **options)
            assert arrays.pop("status") == [status] and cause in bytes(arrays.pop("status_message")).decode()
            for tensor in job.model.outputs:
                if tensor.name.startswith("count_"):
                    assert arrays[tensor.name] == [0]
                elif not tensor.name.startswith(("status", "conditions")):
                    assert len(arrays[tensor.name]) == 0, tensor.name
        assert metric(server, "pixeltrack_events_total")['backend="cpu",status="too_busy"'] == 3

        with InferenceServerClient(server.address) as triton:
            (answer,) = stream(triton, [raw], "status", "track_pt", "used_beam_spot", "layer_hits", model=MODEL)
            assert answer["status"] == [TOO_BUSY] and len(answer["track_pt"]) == 0
            assert triton.get_inference_statistics(MODEL).model_stats[0].inference_stats.fail.count == 6


def test_a_bad_request_is_still_an_error_and_so_is_one_that_would_not_see_the_status(triton, raw):
    assert refusal(infer, triton, raw[:-1], model=MODEL).startswith("INVALID_ARGUMENT: invalid: `raw` is cut short")
    assert "must ask for the output `status`" in refusal(infer, triton, raw, "track_pt", model=MODEL)


def test_a_reload_changes_the_models_and_a_job_can_still_start_while_the_server_lingers(sample, raw, tmp_path):
    settings = tmp_path / "server.toml"
    settings.write_text("")
    with (
        Server(sample, "--config", settings, "--sonic", "--linger", PATIENCE) as server,
        InferenceServerClient(server.address) as triton,
        grpc.insecure_channel(server.address) as channel,
    ):
        assert not triton.is_model_ready("quadruplets-sonic")
        settings.write_text('[[presets]]\nname = "quadruplets"')
        run(BIN / "pixeltrack-server", "--reload", server.process.pid)
        server.process.terminate()
        deadline = time.monotonic() + PATIENCE
        while triton.is_server_ready():
            assert time.monotonic() < deadline
        job = Job(channel, "quadruplets-sonic")
        assert set(job.send(job.request(raw=raw))["track_hit_count"]) <= {4, 5}
        assert [model.name for model in triton.get_inference_statistics().model_stats] == ["pixeltrack", "quadruplets"]
