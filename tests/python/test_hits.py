"""Hits as input, through the Python client and through KServe."""

from dataclasses import fields

import numpy as np
import pixeltrack
import pytest
from pixeltrack import Event, EventError, HitInput
from pixeltrack._messages import _FIRST_OPTIONS, _LATER_OPTIONS, MESSAGES, decode_reply, encode_request, options_of
from tritonclient.grpc import InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

ONE_HIT = {"module": [0], "x": [3], "y": [0], "z": [0], "var_x": [1e-6], "var_y": [1e-6]}


def bytes_of(table):
    return {field.name: getattr(table, field.name).tobytes() for field in fields(table)}


def tensors_of(hits):
    for field in fields(hits):
        column = np.atleast_1d(getattr(hits, field.name))
        tensor = InferInput(f"input_hit_{field.name}", column.shape, np_to_triton_dtype(column.dtype))
        yield tensor.set_data_from_numpy(column)


def test_the_hits_of_a_result_give_its_tracks_and_vertices_again(client, events):
    of_raw = list(client.stream(events, hits=True, rejected_tracks=True))
    again = [Event(hits=result.hits.as_input()) for result in of_raw]
    of_hits = [*client.stream(again[:-1], rejected_tracks=True), client.reconstruct(again[-1], rejected_tracks=True)]
    for first, second in zip(of_raw, of_hits, strict=True):
        assert len(first.vertices) > 0
        assert bytes_of(second.tracks) == bytes_of(first.tracks)
        assert bytes_of(second.vertices) == bytes_of(first.vertices)


def test_kserve_takes_hits_although_no_model_lists_them(client, triton, events):
    first = client.reconstruct(events[0], hits=True)
    outputs = [InferRequestedOutput("track_phi"), InferRequestedOutput("vertex_z")]
    second = triton.infer("pixeltrack", list(tensors_of(first.hits.as_input())), outputs=outputs)
    assert second.as_numpy("track_phi").tobytes() == first.tracks.phi.tobytes() != b""
    assert second.as_numpy("vertex_z").tobytes() == first.vertices.z.tobytes()
    listed = [tensor.name for tensor in triton.get_model_metadata("pixeltrack").inputs]
    assert listed == ["raw", "event_id", "beam_spot"]


@pytest.mark.parametrize(
    ("change", "cause"), [({"module": [1856]}, "1856"), ({"y": [0, 0]}, "length"), ({"z": [np.nan]}, "finite")]
)
def test_bad_hits_are_invalid(client, triton, change, cause):
    assert client.reconstruct(Event(hits=HitInput(**ONE_HIT))).counts.hits == 1
    hits = HitInput(**ONE_HIT | change)
    with pytest.raises(EventError, match=f"invalid: .*{cause}"):
        client.reconstruct(Event(hits=hits))
    with pytest.raises(InferenceServerException, match=f"invalid: .*{cause}"):
        triton.infer("pixeltrack", list(tensors_of(hits)))


@pytest.mark.parametrize(
    "change",
    [{"module": [-1]}, {"module": [2**32]}, {"module": [0.5]}, {"size_y": [np.nan]}, {"x": [[3]]}, {"x": ["3"]}],
)
def test_a_column_that_would_change_on_its_way_is_refused(change):
    with pytest.raises(ValueError, match=f"the hits' {next(iter(change))}"):
        HitInput(**ONE_HIT | change)


def test_the_server_lists_what_it_takes(client):
    info = client.info()
    assert (info.inputs, info.detectors) == (("raw", "hits"), ("cms-phase1",))
    assert info.options == (*_FIRST_OPTIONS, _LATER_OPTIONS[0], "products.long_tracks", *_LATER_OPTIONS[1:])


def test_a_reply_that_does_not_confirm_the_request_is_no_result():
    def outcome(event, **reply):
        options = options_of(encode_request(event, 1, {"products": {"hits": True, "pixels": False}}))
        return decode_reply(event, options, MESSAGES["ReconstructReply"](status="STATUS_OK", **reply))

    event = Event(hits=HitInput(**ONE_HIT, from_beam_spot=True))
    assert isinstance(outcome(Event()), pixeltrack.Result), "release 0.1 confirms nothing"
    assert "failed: the server did not confirm the input `hits`" in str(outcome(event))
    assert "the option `hits.from_beam_spot`" in str(outcome(event, input="hits", options=["products.hits"]))
    assert isinstance(outcome(event, input="hits", options=["products.hits", "hits.from_beam_spot"]), pixeltrack.Result)
