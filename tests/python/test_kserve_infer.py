"""Events through NVIDIA's tritonclient: their numbers, and their errors."""

import dataclasses
import re
import sys

import grpc
import numpy as np
import pixeltrack
import pytest
from kserve_support import NO_FRAGMENTS, as_arrays, infer, inputs, outputs, packed, raw_events, refusal, stream
from support import PATIENCE, SOURCE, Server, read_table, reconstruct, reference_data, run
from tritonclient.grpc import InferenceServerClient, InferRequestedOutput, service_pb2

TABLES = {
    "count": pixeltrack.Counts,
    "fault": pixeltrack.Faults,
    "track": pixeltrack.Tracks,
    "rejected_track": pixeltrack.Tracks,
    "vertex": pixeltrack.Vertices,
    "hit": pixeltrack.Hits,
    "pixel": pixeltrack.Pixels,
}
COLUMNS = {table: [field.name for field in dataclasses.fields(kind)] for table, kind in TABLES.items()}
for table in ("track", "rejected_track"):
    COLUMNS[table] = sorted({*COLUMNS[table], "pt", "eta", "charge", "hit_count"})
EVERYTHING = [f"{table}_{column}" for table, columns in COLUMNS.items() for column in columns]


@pytest.fixture(scope="module")
def raws(sample):
    return raw_events(sample)


def assert_same_as_tables(results, folder):
    """Every value of pixeltrack-standalone's tables, bit for bit."""

    def joined(name):
        return np.concatenate([result[name] for result in results])

    def same(ours, text):
        np.testing.assert_array_equal(ours, np.where(text == "", "0", text).astype(ours.dtype), strict=True)

    for prefix, file in (("count", "events"), ("hit", "hits"), ("vertex", "vertices")):
        table = read_table(folder / f"{file}.csv")
        for column in COLUMNS[prefix]:
            same(joined(f"{prefix}_{column}"), table[column])
    tracks = read_table(folder / "tracks.csv")
    good = tracks["quality"] == "good"
    for prefix, rows in (("track", good), ("rejected_track", ~good)):
        assert rows.sum() > 10
        for column in ("charge", "pt", "eta", "phi", "tip", "zip", "chi2", "vertex"):
            same(joined(f"{prefix}_{column}"), tracks[column][rows])
        for place, column in {0: "phi", 5: "tip", 9: "qpt", 12: "cot", 14: "zip"}.items():
            same(joined(f"{prefix}_covariance")[:, place], tracks[f"var_{column}"][rows])
        qualities = np.array(["", "good", "duplicate", "bad"])[joined(f"{prefix}_quality")]
        assert list(qualities) == list(tracks["quality"][rows])
        assert list(joined(f"{prefix}_fitted")) == list(tracks["pt"][rows] != "")
        assert [" ".join(map(str, hits[hits >= 0])) for hits in joined(f"{prefix}_hits")] == list(tracks["hits"][rows])
        np.testing.assert_array_equal(joined(f"{prefix}_hit_count"), (joined(f"{prefix}_hits") >= 0).sum(axis=1))


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_calls_and_streams_give_the_numbers_of_the_standalone_program(triton, raws, tables, compression):
    assert_same_as_tables([infer(triton, raw, *EVERYTHING, compression_algorithm=compression) for raw in raws], tables)
    assert_same_as_tables(stream(triton, raws, *EVERYTHING, compression_algorithm=compression), tables)


def test_and_on_events_of_cms(tmp_path):
    data = reference_data("cms")
    tables = reconstruct(data, tmp_path)
    with Server(data) as server, InferenceServerClient(server.address) as triton:
        assert_same_as_tables([infer(triton, raw, *EVERYTHING) for raw in raw_events(data)], tables)
        assert_same_as_tables(stream(triton, raw_events(data), *EVERYTHING), tables)


def test_a_model_gives_the_numbers_of_its_preset(triton, raws, sample, tmp_path):
    tables = reconstruct(sample, tmp_path, settings=(SOURCE / "config" / "quadruplets.toml").read_text())
    assert_same_as_tables(stream(triton, raws, *EVERYTHING, model="quadruplets"), tables)


def test_what_the_tables_lack_is_as_in_the_native_reply(triton, client, raws, events):
    ours, native = infer(triton, raws[0], *EVERYTHING), client.reconstruct(events[0], pixels=True)
    for column in COLUMNS["pixel"]:
        np.testing.assert_array_equal(ours[f"pixel_{column}"], getattr(native.pixels, column))
    np.testing.assert_array_equal(ours["track_q_over_pt"], native.tracks.q_over_pt)
    np.testing.assert_array_equal(ours["track_cot_theta"], native.tracks.cot_theta)
    np.testing.assert_array_equal(ours["track_covariance"], native.tracks.covariance[:, *np.triu_indices(5)])

    faulty = infer(triton, packed("III5s", 1, 1200, 5, b"short"))
    assert (*faulty["fault_fed"], *faulty["fault_type"], *faulty["fault_count"]) == (1200, 1, 1)
    assert faulty["track_hits"].shape == (0, 5)
    crc = packed("IIIQQ", 1, 1200, 16, 0x5 << 60 | 1200 << 8, 0xA << 60 | 2 << 32 | 4)
    broken = infer(triton, crc, "silent_feds", "fed_error_fed", "fed_error_cms_type")
    assert (*broken["fed_error_fed"], *broken["fed_error_cms_type"]) == (1200, 39)
    assert len(broken["silent_feds"]) == 107 and broken["silent_feds"][0] == 1201


def test_a_response_has_the_id_the_conditions_and_the_outputs_asked_for(triton, client, raws, events):
    names = ["vertex_z", "conditions_hash", "track_pt", "conditions"]
    result = triton.infer("pixeltrack", inputs(raw=raws[0]), "1", outputs(*names), request_id="événement")
    response, arrays, native = result.get_response(), as_arrays(result), client.reconstruct(events[0])
    assert (response.model_name, response.model_version, response.id) == ("pixeltrack", "1", "événement")
    assert list(arrays) == names
    assert arrays["track_pt"].dtype == arrays["vertex_z"].dtype == np.float32
    for name in ("conditions", "conditions_hash"):
        assert response.parameters[name].string_param == bytes(arrays[name]).decode() == getattr(native, name) != ""
    for name in ("preset_hash", "version"):
        assert response.parameters[name].string_param == getattr(native, name) != ""
    assert response.parameters["wait_us"].int64_param > 0 and response.parameters["work_us"].int64_param > 0
    assert native.wait_seconds > 0 and native.work_seconds > 0


def test_optional_inputs_may_come_in_any_order_and_do_not_linger(triton, raws):
    given = inputs(beam_spot=np.zeros(3, "f4"), raw=raws[0], event_id=np.array([1, 2, 2**63], "u8"))
    moved = triton.infer("pixeltrack", given, outputs=outputs("hit_z")).as_numpy("hit_z")
    np.testing.assert_allclose(moved - infer(triton, raws[0], "hit_z")["hit_z"], 0.3, atol=1e-4)


def request(edit=None, **arrays):
    """A good request, with further inputs and then edited."""
    message = service_pb2.ModelInferRequest(model_name="pixeltrack")
    for tensor in inputs(**{"raw": NO_FRAGMENTS} | arrays):
        message.inputs.append(tensor._get_tensor())
        message.raw_input_contents.append(tensor._get_content())
    if edit:
        edit(message)
    return message


def with_shape(length, **arrays):
    return request(lambda r: r.inputs[-1].shape.__setitem__(0, length), **arrays)


def with_typed_contents(length):
    message = with_shape(length)
    message.ClearField("raw_input_contents")
    message.inputs[0].contents.uint_contents.extend([0] * length)
    return message


def merged(**fields):
    return request(lambda r: r.MergeFrom(service_pb2.ModelInferRequest(**fields)))


NOT_FOUND = {
    "no model `sextuplets`; the server has pixeltrack, quadruplets, real-conditions": merged(model_name="sextuplets"),
    "no model ``": request(lambda r: r.ClearField("model_name")),
    "no model `?x????": merged(model_name="\nx" + "é" * 10_000),
    "has no version `2`": merged(model_version="2"),
}
INVALID = {
    "the input `raw` is missing": service_pb2.ModelInferRequest(model_name="pixeltrack"),
    "no input `beamspot`": request(beamspot=np.zeros(3, "f4")),
    "`raw` is given twice": request(lambda r: r.inputs.append(r.inputs[0])),
    "`raw` has the datatype `INT8`, but must be UINT8": request(raw=NO_FRAGMENTS.view("i1")),
    "`beam_spot` has the datatype `FP64`": request(beam_spot=np.zeros(3)),
    "`raw` has a shape of 2 dimensions, but must be [-1]": request(raw=NO_FRAGMENTS[None]),
    "`raw` has a shape of 0 dimensions": request(lambda r: r.inputs[0].ClearField("shape")),
    "`event_id` has the shape [2], but must be [3]": request(event_id=np.zeros(2, "u8")),
    "`event_id` has the shape [2305843009213693955]": with_shape(2**61 + 3, event_id=np.zeros(3, "u8")),
    "`beam_spot` has 8 bytes, which disagrees with its shape, FP32 [3]": with_shape(3, beam_spot=np.zeros(2, "f4")),
    "`raw` has 4 bytes, which disagrees with its shape, UINT8 [-1]": with_shape(-1),
    "UINT8 [4294967300]": with_shape(2**32 + 4),
    "1 inputs but 0 raw_input_contents": request(lambda r: r.ClearField("raw_input_contents")),
    "1 inputs but 6 raw_input_contents": merged(raw_input_contents=[b""] * 5),
    "`raw` has typed `contents`": with_typed_contents(4),
    "in place of typed `contents`": with_typed_contents(100_000),
    "ends after 0 bytes, within the number of fragments": request(raw=NO_FRAGMENTS[:0]),
    "ends after 11 bytes, within fragment 1 of 1": request(raw=packed("II3x", 1, 1200)),
    "ends after 22 bytes, within fragment 2 of 2": request(raw=packed("IIIII2x", 2, 7, 0, 8, 3)),
    "ends after 12 bytes, within fragment 1 of 1": request(raw=packed("III", 1, 7, 2**32 - 1)),
    "claims 4294967295 fragments": request(raw=packed("I", 2**32 - 1)),
    "4 bytes left over after its 0 fragments": request(raw=packed("II", 0, 0)),
    "run 4294967296 and lumisection 1": request(event_id=np.array([2**32, 1, 1], "u8")),
    "beam spot": request(beam_spot=np.full(3, np.nan, "f4")),
    "no output `track_px`": merged(outputs=[{"name": "track_px"}]),
    "`track_pt` is asked for twice": merged(outputs=[{"name": "track_pt"}] * 2),
    "`track_pt` has the parameter `classification`": request(
        lambda r: r.outputs.append(InferRequestedOutput("track_pt", class_count=2)._get_tensor())
    ),
    "`raw` has the parameter `shared_memory_region`": request(
        lambda r: setattr(r.inputs[0].parameters["shared_memory_region"], "string_param", "mine")
    ),
    "`timeout` must be a whole number": merged(parameters={"timeout": {"int64_param": -1}}),
}
BAD_REQUESTS = [("NOT_FOUND", "not_found: ", *case) for case in NOT_FOUND.items()]
BAD_REQUESTS += [("INVALID_ARGUMENT", "invalid: ", *case) for case in INVALID.items()]


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.address) as channel:
        yield channel


def test_a_bad_request_ends_its_call_with_the_cause(channel):
    call = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
    for code, start, cause, message in BAD_REQUESTS:
        error = call.future(message.SerializeToString(), timeout=PATIENCE).exception()
        assert error.code().name == code and error.details().startswith(start) and cause in error.details(), cause


def test_on_a_stream_it_gets_the_cause_with_its_id_and_the_stream_goes_on(channel):
    def with_id(message, text):
        return service_pb2.ModelInferRequest(id=text).SerializeToString() + message.SerializeToString()

    messages = [with_id(message, cause) for *_, cause, message in BAD_REQUESTS]
    messages += [with_id(request(), "cut")[:-1], b"\x1a\x01\xff", with_id(request(), "good")]
    call = channel.stream_stream(
        "/inference.GRPCInferenceService/ModelStreamInfer",
        response_deserializer=service_pb2.ModelStreamInferResponse.FromString,
    )
    responses = {response.infer_response.id: response for response in call(iter(messages), timeout=PATIENCE)}
    assert len(responses) == len(messages)
    for _, start, cause, _ in BAD_REQUESTS:
        assert responses[cause].error_message.startswith(start) and cause in responses[cause].error_message
        assert not responses[cause].infer_response.outputs
    assert "does not parse" in responses["cut"].error_message and "does not parse" in responses[""].error_message
    assert not responses["good"].error_message and responses["good"].infer_response.outputs


def test_an_event_without_a_result_is_an_error(sample, raws, tmp_path):
    (tmp_path / "server.toml").write_text(
        f"limits.hits = 10\nserver.max_request_bytes = 200_000\n"
        f'[[conditions]]\nname = "late"\nfolder = "{sample}"\nfirst_run = 7\nfirst_lumisection = 3\n'
    )
    with Server(None, "--config", tmp_path / "server.toml") as server, InferenceServerClient(server.address) as triton:

        def send(raw, *event_id, **options):
            return triton.infer("pixeltrack", inputs(raw=raw, event_id=np.array(event_id, "u8")), **options)

        assert bytes(send(NO_FRAGMENTS, 7, 3, 1).as_numpy("conditions")) == b"late"
        assert refusal(send, NO_FRAGMENTS, 7, 2, 1).startswith("FAILED_PRECONDITION: no_conditions: ")
        assert re.match("RESOURCE_EXHAUSTED: too_busy: .*limits.hits", refusal(send, raws[0], 8, 1, 1))
        for compression in (None, "gzip"):
            cause = refusal(send, np.zeros(1 << 20, "u1"), 8, 1, 1, compression_algorithm=compression)
            assert re.match("RESOURCE_EXHAUSTED: too_busy: .*server.max_request_bytes", cause)
        assert triton.get_inference_statistics().model_stats[0].inference_stats.fail.count == 4


def test_the_timeout_is_a_time_budget(triton, raws):
    assert refusal(infer, triton, raws[0], timeout=1).startswith("DEADLINE_EXCEEDED: expired: ")
    assert infer(triton, raws[0], timeout=2**63 - 1, priority=1)["count_tracks"] > 0


def test_the_example_in_the_manual(server, sample, tables, tmp_path):
    example = re.search(r"```python\n(.*?)```", (SOURCE / "docs" / "kserve.md").read_text(), re.DOTALL)[1]
    (tmp_path / "sample").symlink_to(sample)
    output = run(sys.executable, "-c", example.replace("127.0.0.1:50051", server.address), cwd=tmp_path)
    assert re.findall(r"(\d+) tracks", output) == list(read_table(tables / "events.csv")["tracks"])
