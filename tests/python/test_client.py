"""The client against the real server."""

import dataclasses
import itertools
import math
import pickle
import re
import sys
from contextlib import ExitStack
from tempfile import TemporaryDirectory

import numpy as np
import pixeltrack
import pytest
from pixeltrack import CallError, Client, Error, Event, EventError, Result, Tls
from support import PATIENCE, SOURCE, Server, read_table, reconstruct, reference_data, run


def assert_same_as_tables(results, folder):
    """Every value of pixeltrack-standalone's tables, bit for bit."""

    def same(table, name, values, rows=...):
        ours = np.concatenate([np.atleast_1d(values(result)) for result in results])[rows]
        np.testing.assert_array_equal(ours, table[name][rows].astype(ours.dtype), err_msg=name)

    events, hits, tracks, vertices = (read_table(folder / f"{n}.csv") for n in ("events", "hits", "tracks", "vertices"))
    same(events, "event", lambda r: r.number)
    for table, part, kind in (
        (events, "counts", pixeltrack.Counts),
        (hits, "hits", pixeltrack.Hits),
        (vertices, "vertices", pixeltrack.Vertices),
    ):
        for name in (field.name for field in dataclasses.fields(kind)):
            same(table, name, lambda r, part=part, name=name: getattr(getattr(r, part), name))
    fitted = tracks["pt"] != ""
    assert fitted.sum() > 100
    np.testing.assert_array_equal(np.concatenate([result.tracks.fitted for result in results]), fitted)
    for name in ("charge", "pt", "eta", "phi", "tip", "zip", "chi2"):
        same(tracks, name, lambda r, name=name: getattr(r.tracks, name), fitted)
    for i, name in enumerate(("var_phi", "var_tip", "var_qpt", "var_cot", "var_zip")):
        same(tracks, name, lambda r, i=i: r.tracks.covariance[:, i, i], fitted)
    same(tracks, "quality", lambda r: r.tracks.quality)
    same(tracks, "vertex", lambda r: r.tracks.vertex)
    same(tracks, "hits", lambda r: [" ".join(map(str, hits[hits >= 0])) for hits in r.tracks.hits])


def test_a_stream_gives_the_numbers_of_the_standalone_program(client, events, tables):
    assert_same_as_tables(list(client.stream(events, hits=True, rejected_tracks=True)), tables)


def test_single_calls_do_so_too(client, events, tables):
    assert_same_as_tables([client.reconstruct(event, hits=True, rejected_tracks=True) for event in events], tables)


def test_and_on_events_of_cms(tmp_path):
    data = reference_data("cms")
    with Server(data) as server, Client(server.address, timeout=PATIENCE) as client:
        results = list(client.stream(pixeltrack.read_raw(data / "raw.bin"), hits=True, rejected_tracks=True))
    assert_same_as_tables(results, reconstruct(data, tmp_path))


def test_a_preset_gives_the_numbers_of_its_file(client, events, sample, tmp_path):
    assert "quadruplets" in client.info().presets
    results = list(client.stream(events, preset="quadruplets", hits=True, rejected_tracks=True))
    settings = (SOURCE / "config" / "quadruplets.toml").read_text()
    assert_same_as_tables(results, reconstruct(sample, tmp_path, settings=settings))


def test_by_default_there_are_good_tracks_and_vertices_only(client, events):
    result = client.reconstruct(events[0])
    assert (len(result.tracks), len(result.vertices)) == (result.counts.tracks, result.counts.vertices)
    assert set(result.tracks.quality) == {"good"}
    assert len(result.hits) == len(result.pixels) == len(result.faults) == 0
    covariance = result.tracks.covariance
    np.testing.assert_array_equal(covariance, covariance.transpose(0, 2, 1))
    assert covariance[:, 0, 1].all() and covariance[:, 3, 4].all() and not covariance[:, :3, 3:].any()
    assert result.conditions_hash


def test_pixels_add_up_to_their_hits(client, events):
    result = client.reconstruct(events[0], hits=True, pixels=True)
    used = result.pixels.hit >= 0
    np.testing.assert_array_equal(np.bincount(result.pixels.hit[used], result.pixels.charge[used]), result.hits.charge)


def test_silent_feds_and_errors_are_named(client, events):
    timeout = 7 << 26 | 29 << 21
    fragment = np.array([0x5 << 60 | 1200 << 8, timeout, 0xA << 60 | 3 << 32], "<u8").tobytes()
    result = client.reconstruct(Event([(1200, fragment)]))
    assert [1200, *result.silent_feds] == sorted(fed for fed, _ in events[0].fragments)
    errors = result.fed_errors
    assert (*errors.fed, *errors.link, *errors.cms_type, *errors.count) == (1200, 7, 29, 1)
    sound = client.reconstruct(events[0])
    assert len(sound.silent_feds) == len(sound.fed_errors) == 0


def test_faults_are_named(client):
    result = client.reconstruct(Event([(1200, b"short")]))
    assert (*result.faults.fed, *result.faults.type, *result.faults.count) == (1200, "malformed_fragment", 1)
    assert result.tracks.hits.shape == (0, 5) and len(result.tracks.pt) == 0


def test_a_beam_spot_at_the_origin_replaces_the_servers(client, events):
    usual = client.reconstruct(events[0], hits=True)
    moved = client.reconstruct(dataclasses.replace(events[0], beam_spot=(0, 0, 0)), hits=True)
    np.testing.assert_allclose(moved.hits.z - usual.hits.z, 0.3, atol=1e-4)


def test_a_bad_event_is_one_error_among_the_results(client, events):
    bad = dataclasses.replace(events[1], beam_spot=(math.nan, 0, 0))
    first, error, last = client.stream([events[0], bad, events[2]])
    assert (first.number, last.number) == (1, 3)
    assert (error.event, error.status) == (bad, "invalid")
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
    with pytest.raises(EventError, match="event 2: invalid: .*beam spot"):
        client.reconstruct(bad)
    with pytest.raises(EventError, match="invalid: .*no such preset"):
        client.reconstruct(events[0], preset="sextuplets")


def test_events_beyond_their_time_budget_expire(client, events):
    outcomes = list(client.stream(events * 10, time_budget=1e-9))
    assert len(outcomes) == 40
    assert {outcome.status for outcome in outcomes if isinstance(outcome, EventError)} == {"expired"}


def test_a_stream_takes_events_only_as_it_is_read(client):
    taken = itertools.count(1)
    stream = client.stream((Event([], number=next(taken)) for _ in range(1000)), in_flight=5)
    assert [result.number for result in itertools.islice(stream, 20)] == list(range(1, 21))
    stream.close()
    assert next(taken) == 25


def test_the_events_before_a_break_in_the_file_get_their_results(client, sample, tmp_path):
    (tmp_path / "raw.bin").write_bytes((sample / "raw.bin").read_bytes()[:-1])
    stream = client.stream(pixeltrack.read_raw(tmp_path / "raw.bin"))
    assert [result.number for result in itertools.islice(stream, 3)] == [1, 2, 3]
    with pytest.raises(Error, match="within event 4"):
        next(stream)


def test_every_event_is_accounted_for_when_the_server_dies(sample):
    taken, outcomes = [], []

    def source():
        for number in range(1, 1000):
            if number == 20:
                server.kill()
            taken.append(number)
            yield Event([], number=number)

    with (
        Server(sample) as server,
        Client(server.address, outage_timeout=0.2) as client,
        pytest.raises(CallError, match="unavailable"),
    ):
        outcomes.extend(client.stream(source(), in_flight=4))
    assert [o.number if isinstance(o, Result) else o.event.number for o in outcomes] == taken
    assert isinstance(outcomes[15], Result) and outcomes[-1].status == "lost"


def test_no_event_is_lost_when_one_of_two_servers_dies_and_the_other_drains_and_is_replaced(client, sample, events):
    def source():
        for number, event in enumerate(events * 20):
            if number == 20:
                first.kill()
            if number == 50:
                second.process.terminate()
                second.process.wait(PATIENCE)
                stack.enter_context(Server(sample, "--listen", second.address))
            yield event

    with ExitStack() as stack:
        first, second = (stack.enter_context(Server(sample)) for _ in range(2))
        farm = stack.enter_context(Client(f"{first.address},{second.address}", timeout=PATIENCE))
        counts = [result.counts for result in farm.stream(source(), in_flight=8)]
    assert counts == [client.reconstruct(event).counts for event in events] * 20


def test_a_unix_socket_gives_what_tcp_does(client, sample, events):
    # The path of pytest's own folders can be too long for a socket.
    with (
        TemporaryDirectory() as folder,
        Server(sample, "--listen", f"unix:{folder}/socket") as server,
        Client(server.address) as local,
    ):
        results = list(local.stream(events * 5))
    assert [result.counts for result in results] == [client.reconstruct(event).counts for event in events] * 5


def refusal(server, **access):
    with Client(server.address, **access) as client, pytest.raises(CallError) as caught:
        client.info()
    return caught.value.code


def test_keys_and_a_token_as_windows_saves_them(sample, keys, events, tmp_path):
    for file in keys.iterdir():
        (tmp_path / file.name).write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    certificate, key, token = tmp_path / "server.pem", tmp_path / "server.key", tmp_path / "token"
    flags = ("--tls-cert", certificate, "--tls-key", key, "--tls-client-ca", certificate, "--token-file", token)
    tls = Tls(ca=certificate, cert=certificate, key=key)
    with Server(sample, *flags) as server, Client(server.address, tls=tls, token=token.read_text()) as client:
        assert client.reconstruct(events[0]).counts.hits > 0


def test_tls_and_a_token(sample, keys, events):
    flags = ("--tls-cert", keys / "server.pem", "--tls-key", keys / "server.key", "--token-file", keys / "token")
    tls, token = Tls(ca=keys / "server.pem"), (keys / "token").read_text()
    with Server(sample, *flags) as server, Client(server.address, tls=tls, token=token) as client:
        assert client.reconstruct(events[0]).counts == next(client.stream(events)).counts
        assert refusal(server, tls=tls) == refusal(server, tls=tls, token="wrong") == "unauthenticated"
        assert refusal(server) == refusal(server, tls=Tls(ca=keys / "client.pem"), token=token) == "unavailable"


def test_mutual_tls(sample, keys):
    flags = (
        "--tls-cert",
        keys / "server.pem",
        "--tls-key",
        keys / "server.key",
        "--tls-client-ca",
        keys / "client.pem",
    )
    tls = Tls(ca=keys / "server.pem", cert=keys / "client.pem", key=keys / "client.key")
    with Server(sample, *flags) as server, Client(server.address, tls=tls) as client:
        assert client.info().version == pixeltrack.__version__
        assert refusal(server, tls=Tls(ca=keys / "server.pem")) == "unavailable"


def test_wrong_arguments_are_named(server, client, keys):
    for attempt, kind, cause in (
        (lambda: Tls(cert=keys / "client.pem"), ValueError, "both cert and key"),
        (lambda: Client(server.address, tls=Tls(ca=keys / "absent")), Error, "absent: cannot read it"),
        (lambda: Client(server.address, tls=Tls(ca=keys / "server.key")), Error, "holds no certificate"),
        (lambda: Client(server.address, token="two\nlines"), ValueError, "the token must be one word"),
        (lambda: Client(server.address, timeout=math.inf), ValueError, "timeout is inf"),
        (lambda: client.reconstruct(Event([]), time_budget=0), ValueError, "time_budget is 0"),
        (lambda: list(client.stream([], in_flight=0)), ValueError, "in_flight is 0"),
        (lambda: client.stream([], hit=True), TypeError, "no keyword argument 'hit', only: preset, time_budget, hits"),
        (lambda: list(client.stream([b"words"])), TypeError, "must be a pixeltrack.Event, .* not bytes"),
        (lambda: Client(f"{server.address},"), ValueError, "must be HOST:PORT"),
        (lambda: Client(server.address, streams=0), ValueError, "streams is 0"),
    ):
        with pytest.raises(kind, match=cause):
            attempt()


def test_the_example_in_the_manual(server, sample, tables, tmp_path):
    example = re.search(r"```python\n(.*?)```", (SOURCE / "docs" / "python.md").read_text(), re.DOTALL)[1]
    assert len(example.splitlines()) <= 10 and "127.0.0.1:50051" in example
    (tmp_path / "sample").symlink_to(sample)
    output = run(sys.executable, "-c", example.replace("127.0.0.1:50051", server.address), cwd=tmp_path)
    assert re.findall(r"(\d+) tracks", output) == list(read_table(tables / "events.csv")["tracks"])
