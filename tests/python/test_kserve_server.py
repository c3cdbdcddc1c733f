"""What the server tells NVIDIA's tritonclient of itself, and who may ask."""

import time

import grpc
import numpy as np
import pixeltrack
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, text_format
from kserve_support import NO_FRAGMENTS, infer, inputs, metric, raw_events, refusal, stream
from support import PATIENCE, SOURCE, Server, run
from tritonclient.grpc import InferenceServerClient, model_config_pb2, service_pb2, service_pb2_grpc

MODELS = ["pixeltrack", "quadruplets", "real-conditions", "clean", "run3", "heavy-ion"]
ALL_PRESETS = ("--config", SOURCE / "config" / "all-presets.toml")


def eventually(holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_our_messages_are_part_of_tritons(tmp_path):
    run("protoc", f"--descriptor_set_out={tmp_path / 'set'}", "inference/inference.proto", cwd=SOURCE / "proto")
    (file,) = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    ours, theirs = (
        descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString()),
        descriptor_pool.Default(),
    )

    def of_field(field):
        parts = (field.message_type, field.enum_type, field.containing_oneof)
        return field.number, field.type, field.is_repeated, [part and part.full_name for part in parts]

    def of_method(method):
        return (
            method.input_type.full_name,
            method.output_type.full_name,
            method.client_streaming,
            method.server_streaming,
        )

    def fields_of(messages):
        return [field for message in messages for field in (*message.fields, *fields_of(message.nested_types))]

    fields = fields_of(ours.message_types_by_name.values())
    assert len(fields) > 70
    for field in fields:
        assert of_field(field) == of_field(theirs.FindFieldByName(field.full_name)), field.full_name
    for value in ours.enum_types_by_name["DataType"].values:
        assert value.number == model_config_pb2.DataType.Value(value.name)
    methods = ours.services_by_name["GRPCInferenceService"].methods
    assert len(methods) == 10
    for method in methods:
        assert of_method(method) == of_method(theirs.FindMethodByName(method.full_name))


def test_the_server_and_its_models(triton):
    assert triton.is_server_live() and triton.is_server_ready()
    about = triton.get_server_metadata()
    assert (about.name, about.version) == ("pixeltrack", pixeltrack.__version__)
    index = triton.get_model_repository_index().models
    assert [(model.name, model.version, model.state) for model in index] == [(name, "1", "READY") for name in MODELS]
    for name in MODELS:
        assert triton.is_model_ready(name) and triton.is_model_ready(name, "1")
        assert triton.get_model_metadata(name).name == triton.get_model_config(name, "1").config.name == name
    assert not triton.is_model_ready("sextuplets") and not triton.is_model_ready("pixeltrack", "2")
    for ask in (triton.get_model_metadata, triton.get_model_config, triton.get_inference_statistics):
        assert refusal(ask, "sextuplets").startswith("NOT_FOUND: there is no model `sextuplets`")
        assert refusal(ask, "pixeltrack", "2").startswith("NOT_FOUND: the model `pixeltrack` has no version `2`")
    assert refusal(triton.load_model, "pixeltrack").startswith("UNIMPLEMENTED")


def test_questions_may_be_compressed_but_must_make_sense(server):
    with grpc.insecure_channel(server.address, compression=grpc.Compression.Gzip) as channel:
        ask = channel.unary_unary("/inference.GRPCInferenceService/ModelReady")

        def code(question):
            return ask.future(question, timeout=PATIENCE).code().name

        # Later fields replace earlier ones. gRPC compresses only what gets shorter.
        question = service_pb2.ModelReadyRequest(name="pixeltrack").SerializeToString()
        assert code(question * 100) == "OK"
        assert code(question * 10_000) == code(question[:-1]) == "INVALID_ARGUMENT"
        index = service_pb2_grpc.GRPCInferenceServiceStub(channel).RepositoryIndex
        assert index.future(service_pb2.RepositoryIndexRequest(repository_name="other")).code().name == "NOT_FOUND"


def listed_tensors(triton, raw):
    """The inputs and outputs, once the metadata, the configuration and a response have been seen to agree."""
    metadata, config = triton.get_model_metadata("pixeltrack"), triton.get_model_config("pixeltrack").config
    assert (config.max_batch_size, metadata.versions) == (0, ["1"])
    for described, configured in ((metadata.inputs, config.input), (metadata.outputs, config.output)):
        assert [(t.name, f"TYPE_{t.datatype}", t.shape) for t in described] == [
            (t.name, model_config_pb2.DataType.Name(t.data_type), t.dims) for t in configured
        ]
    assert [tensor.name for tensor in config.input if not tensor.optional] == ["raw"]
    response = triton.infer("pixeltrack", inputs(raw=raw)).get_response()
    for listed, given in zip(metadata.outputs, response.outputs, strict=True):
        assert (given.name, given.datatype, given.shape[1:]) == (listed.name, listed.datatype, listed.shape[1:])
        assert listed.shape[0] in (-1, given.shape[0])
        assert given.shape[0] > 0 or given.name.startswith("fault_")
    return [{t.name: (t.datatype, *t.shape) for t in tensors} for tensors in (metadata.inputs, metadata.outputs)]


def test_by_default_a_model_lists_every_input_and_the_small_outputs(triton, sample):
    takes, gives = listed_tensors(triton, raw_events(sample)[0])
    assert takes == {"raw": ("UINT8", -1), "event_id": ("UINT64", 3), "beam_spot": ("FP32", 3)}
    assert gives["track_pt"] == gives["vertex_z"] == ("FP32", -1)
    assert {name.split("_")[0] for name in gives} == {"count", "conditions", "fault", "track", "vertex"}


@pytest.mark.parametrize(
    ("settings", "takes", "more"),
    [
        ("list_event_id = false, list_hits = true", ["raw", "beam_spot"], {"hit"}),
        (
            "list_beam_spot = false, list_pixels = true, list_rejected_tracks = true",
            ["raw", "event_id"],
            {"pixel", "rejected"},
        ),
    ],
)
def test_settings_choose_what_is_listed(sample, tmp_path, settings, takes, more):
    (tmp_path / "server.toml").write_text(f"server.kserve = {{{settings}}}")
    with (
        Server(sample, "--config", tmp_path / "server.toml") as server,
        InferenceServerClient(server.address) as triton,
    ):
        listed_inputs, listed_outputs = listed_tensors(triton, raw_events(sample)[0])
        assert list(listed_inputs) == takes
        assert {name.split("_")[0] for name in listed_outputs} & {"hit", "pixel", "rejected"} == more
        unlisted = inputs(raw=NO_FRAGMENTS, event_id=np.ones(3, "u8"), beam_spot=np.zeros(3, "f4"))
        assert triton.infer("pixeltrack", unlisted).as_numpy("count_tracks") == 0


@pytest.mark.parametrize("model", ["pixeltrack", "pixeltrack-sonic"])
def test_the_shipped_configuration_is_the_servers(triton, model):
    text = (SOURCE / "deploy" / "models" / model / "config.pbtxt").read_text()
    assert text_format.Parse(text, model_config_pb2.ModelConfig()) == triton.get_model_config(model).config


def test_statistics_and_metrics_count_the_events_of_both_protocols(sample, events):
    labels = [f'model="{name}",version="1"' for name in MODELS]
    with (
        Server(sample, *ALL_PRESETS) as server,
        InferenceServerClient(server.address) as triton,
        pixeltrack.Client(server.address, timeout=PATIENCE) as native,
    ):
        zeros = dict.fromkeys(labels, 0)
        assert metric(server, "nv_inference_exec_count") == metric(server, "nv_inference_queue_duration_us") == zeros
        start = time.time()
        stream(triton, raw_events(sample)[:3])
        native.reconstruct(events[0])
        native.reconstruct(events[0], preset="quadruplets")
        refusal(infer, triton, NO_FRAGMENTS[:1])
        refusal(infer, triton, raw_events(sample)[0], model="quadruplets", timeout=1)
        refusal(infer, triton, NO_FRAGMENTS, model="sextuplets")

        assert metric(server, "nv_inference_exec_count") == dict(zip(labels, [4, 2, 0, 0, 0, 0], strict=True))
        models = triton.get_inference_statistics().model_stats
        counts = [(m.name, m.inference_count, m.execution_count, m.inference_stats.fail.count) for m in models]
        assert counts == [("pixeltrack", 4, 4, 1), ("quadruplets", 1, 1, 1), *((name, 0, 0, 0) for name in MODELS[2:])]
        assert list(triton.get_inference_statistics("quadruplets", "1").model_stats) == [models[1]]
        assert start - 1 < models[0].last_inference / 1000 < time.time() + 1 and models[2].last_inference == 0
        times = models[0].inference_stats
        assert times.success.count == times.queue.count == times.compute_infer.count == 4
        assert times.compute_input.count == times.compute_output.count == 4  # or perf_analyzer aborts
        assert 0 < times.queue.ns < times.success.ns == pytest.approx(times.queue.ns + times.compute_infer.ns, abs=3)
        waits = metric(server, "nv_inference_queue_duration_us")
        assert waits[labels[0]] == pytest.approx(times.queue.ns / 1e3, abs=0.01)
        (seconds,) = metric(server, "pixeltrack_queue_wait_seconds_sum").values()
        assert sum(waits.values()) == pytest.approx(seconds * 1e6)


def test_nothing_is_ready_while_the_server_drains(sample, tmp_path):
    (tmp_path / "server.toml").write_text(f"server.drain_seconds = {PATIENCE}\nserver.stall_seconds = {PATIENCE}")
    raw = raw_events(sample)[0]
    request = service_pb2.ModelInferRequest(
        model_name="pixeltrack",
        inputs=[{"name": "raw", "datatype": "UINT8", "shape": raw.shape}],
        outputs=[{"name": f"pixel_{column}"} for column in ("module", "row", "column", "adc", "charge", "hit")],
        raw_input_contents=[raw.tobytes()],
    )
    with (
        Server(sample, "--config", tmp_path / "server.toml") as server,
        InferenceServerClient(server.address) as triton,
        grpc.insecure_channel(server.address, [("grpc.http2.bdp_probe", 0)]) as channel,
    ):
        # Responses that are not read keep the server from ending.
        responses = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelStreamInfer(iter([request] * 8))
        eventually(lambda: triton.get_inference_statistics().model_stats[0].inference_count == 8)
        server.process.terminate()
        eventually(lambda: not triton.is_server_ready())
        assert triton.is_server_live() and not triton.is_model_ready("pixeltrack")
        assert [model.state for model in triton.get_model_repository_index().models] == ["UNAVAILABLE"]
        assert refusal(infer, triton, raw) == "UNAVAILABLE: the server is stopping"
        for _ in range(8):
            assert next(responses).infer_response.ByteSize() > 64 << 10  # HTTP/2's window
        assert server.process.wait(PATIENCE) == 0


def test_tls_and_a_token(sample, keys):
    flags = ("--tls-cert", keys / "server.pem", "--tls-key", keys / "server.key", "--token-file", keys / "token")
    with (
        Server(sample, *flags) as server,
        InferenceServerClient(server.address, ssl=True, root_certificates=keys / "server.pem") as triton,
        InferenceServerClient(server.address) as plain,
    ):
        token = {"authorization": "Bearer " + (keys / "token").read_text().strip()}
        assert triton.is_server_live() and triton.is_server_ready()
        assert refusal(plain.is_server_live).startswith("UNAVAILABLE")
        for call, *arguments in (
            (triton.get_server_metadata,),
            (triton.get_model_repository_index,),
            (triton.get_inference_statistics,),
            (triton.is_model_ready, "pixeltrack"),
            (triton.get_model_metadata, "pixeltrack"),
            (triton.get_model_config, "pixeltrack"),
            (infer, triton, NO_FRAGMENTS),
            (stream, triton, [NO_FRAGMENTS]),
        ):
            assert call(*arguments, headers=token)
            for headers in (None, {"authorization": "Bearer wrong"}):
                assert refusal(call, *arguments, headers=headers).startswith("UNAUTHENTICATED")
