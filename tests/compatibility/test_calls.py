"""Today's server answers the requests that release 0.1.0 was sent, and today's clients read that release's replies."""

import json

import numpy as np
import pixeltrack
import pytest
from calls import NATIVE, Api, Call, compile_api, read_calls, real_server, send, stand_in
from google.protobuf.json_format import MessageToDict
from pinned import BIN, CONDITIONS_HASH, SOURCE, hash_tables, run
from surface import RELEASE, REPLAYS, write_server_settings

API = Api((RELEASE / "api.desc").read_bytes())
CALLS = {call.name: call for call in read_calls(RELEASE / "calls.tar.xz")}
HASHES = json.loads((RELEASE / "table-hashes.json").read_text())

# What may differ in each method's reply: the release, the machine, times, and text for people.
MAY_DIFFER = {
    "GetInfo": {"version", "device", "settings"},
    "GetStatus": {"uptime_seconds", "covers"},
    "Reconstruct": {"message"},
    "ServerMetadata": {"version"},
    "ModelStatistics": {"last_inference", "ns"},
}


def declarations(api):
    """Gives what a program can rely on for each method, field and enum value, by its full name."""
    found = {}

    def add(prefix, messages, enums):
        found.update({f"{prefix}.{value.name}": value.number for enum in enums for value in enum.value})
        for message in messages:
            name = f"{prefix}.{message.name}"
            found.update({f"{name}.{f.name}": (f.number, f.label, f.type, f.type_name) for f in message.field})
            add(name, message.nested_type, message.enum_type)

    for file in api.files:
        add(file.package, file.message_type, file.enum_type)
        found.update({f"{file.package}.{s.name}/{m.name}": str(m) for s in file.service for m in s.method})
    return found


def test_every_released_method_field_and_enum_value_is_still_declared():
    released, today = declarations(API), declarations(Api(compile_api(SOURCE)))
    assert {name: today.get(name) for name in released} == released


def released_fields(call):
    """Reads a reply as the release does, which passes over fields that were added since."""
    reply = API.parse_reply(call.method, call.reply)
    return MessageToDict(reply, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)


def differences(old, new, may_differ, path=""):
    """Yields the path of each value of `old` that `new` lacks or changes. `new` may have more keys in a map."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key == "error_message":  # only the status that it begins with is promised
                yield from differences(value.split(":")[0], new[key].split(":")[0], may_differ, f"{path}.{key}")
            elif key not in may_differ or bool(value) != bool(new.get(key)):
                yield from differences(value, new.get(key), may_differ, f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, may_differ, f"{path}[{index}]")
    elif old != new:
        yield path


@pytest.fixture(scope="module")
def answers(data, tmp_path_factory):
    """Today's answers. The calls keep their recorded order, since some replies count the events before them."""
    settings = write_server_settings(data, tmp_path_factory.mktemp("server"))
    with real_server(BIN, "--config", settings, "--backend", "cpu") as server:
        return {name: send(server.address, call) for name, call in CALLS.items()}


@pytest.mark.parametrize("name", CALLS)
def test_the_server_answers_a_recorded_request_as_the_release_did(answers, name):
    old, new = CALLS[name], answers[name]
    assert (new.code, new.details.split(":")[0]) == (old.code, old.details.split(":")[0])
    may_differ = MAY_DIFFER.get(API.method(old.method).name, set())
    assert list(differences(released_fields(old), released_fields(new), may_differ)) == []


def playing(name):
    """A server that gives the recorded reply of this name to any event, and describes itself as the release did."""

    def answer(method, request):
        if method in (NATIVE + "GetInfo", NATIVE + "GetStatus"):
            return CALLS["info" if method.endswith("Info") else "status"]
        # Of two values for a field, the last counts. So this gives the reply the id of the request, whose field is 1.
        sent = API.parse_request(method, request)
        return Call(name, method, request, CALLS[name].reply + type(sent)(id=sent.id).SerializeToString())

    return stand_in(answer)


@pytest.mark.parametrize("name", REPLAYS)
def test_the_client_program_writes_the_release_s_tables_from_its_replies(data, tmp_path, name):
    with playing(name) as address:
        replay = ("replay", "--server", address, "--data", data, "--events", 1, "--output", tmp_path)
        run(BIN / "pixeltrack-client", *replay, *REPLAYS[name])
    assert hash_tables(tmp_path) == HASHES[name]


def test_the_clients_read_the_release_s_description_of_itself():
    with playing("info") as address, pixeltrack.Client(address) as client:
        assert (client.info().version, client.info().presets) == ("0.1.0", ("pixeltrack", "quadruplets"))
        assert "0.1.0" in run(BIN / "pixeltrack-client", "info", "--server", address)
        assert CONDITIONS_HASH in run(BIN / "pixeltrack-client", "status", "--server", address)


@pytest.mark.parametrize("name", ["python", "python with every product", "python with faults"])
def test_the_python_client_reads_a_recorded_result(name):
    request = API.parse_request(CALLS[name].method, CALLS[name].request)
    reply = API.parse_reply(CALLS[name].method, CALLS[name].reply)
    products = {field.name: value for field, value in request.products.ListFields()}
    with playing(name) as address, pixeltrack.Client(address) as client:
        result = client.reconstruct(pixeltrack.Event([]), **products)

    assert result.conditions_hash == CONDITIONS_HASH
    assert len(result.tracks.phi) >= reply.counts.tracks > 0
    for field in reply.counts.DESCRIPTOR.fields:
        assert getattr(result.counts, field.name) == getattr(reply.counts, field.name)
    rows, columns = np.triu_indices(5)
    as_sent = {
        ("tracks", "covariance"): result.tracks.covariance[:, rows, columns].ravel(),
        ("tracks", "hits"): result.tracks.hits[result.tracks.hits >= 0],
    }
    for table in ("faults", "tracks", "vertices", "hits", "pixels"):
        for field in getattr(reply, table).DESCRIPTOR.fields:
            column = as_sent.get((table, field.name), getattr(getattr(result, table), field.name)).tolist()
            sent = list(getattr(getattr(reply, table), field.name))
            if field.name in ("quality", "type"):
                enum = reply.DESCRIPTOR.file.enum_types_by_name["Quality" if table == "tracks" else "FaultType"]
                prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
                sent = [enum.values_by_number[number].name.removeprefix(prefix).lower() for number in sent]
            assert column == sent, f"{table}.{field.name}"


@pytest.mark.parametrize("status", ["invalid", "too_busy", "no_conditions"])
def test_the_python_client_reads_a_recorded_refusal(status):
    with (
        playing(f"python {status}") as address,
        pixeltrack.Client(address) as client,
        pytest.raises(pixeltrack.EventError) as caught,
    ):
        client.reconstruct(pixeltrack.Event([]))
    assert caught.value.status == status
