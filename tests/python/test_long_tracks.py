"""Tracks of more than five hits, through the programs, both clients and KServe."""

import numpy as np
import pixeltrack
import pytest
from kserve_support import infer, raw_events, refusal
from support import BIN, PATIENCE, Server, read_table, reconstruct, run
from tritonclient.grpc import InferenceServerClient

LONG = """
[reconstruction]
max_hits = 6
selection.cleaning = "ranked"
selection.pick_up.max_distance = 0.03
"""


@pytest.fixture(scope="module")
def preset(tmp_path_factory):
    file = tmp_path_factory.mktemp("long") / "long.toml"
    file.write_text(LONG)
    return file


@pytest.fixture(scope="module")
def long_tables(sample, preset):
    return reconstruct(sample, preset.parent / "tables", settings=LONG)


@pytest.fixture(scope="module")
def long_server(sample, preset):
    with Server(sample, "--config", preset) as server:
        yield server


def first_events_hits(tables):
    """The lists of hits of the first event's good tracks."""
    tracks = read_table(tables / "tracks.csv")
    rows = (tracks["event"] == "1") & (tracks["quality"] == "good")
    lists = [list(map(int, hits.split())) for hits in tracks["hits"][rows]]
    assert max(map(len, lists)) > 5
    return lists


def test_the_python_client_gets_all_hits_if_it_asks_for_long_tracks(long_server, long_tables, events):
    with pixeltrack.Client(long_server.address, timeout=PATIENCE) as client:
        tracks = client.reconstruct(events[0], long_tracks=True).tracks
        with pytest.raises(pixeltrack.EventError, match="products.long_tracks"):
            client.reconstruct(events[0])
    assert [list(hits[hits >= 0]) for hits in tracks.hits] == first_events_hits(long_tables)
    assert list(tracks.hit_count) == list(map(len, first_events_hits(long_tables)))


def test_a_replay_writes_the_same_tracks(long_server, long_tables, sample, tmp_path):
    run(BIN / "pixeltrack-client", "replay", "--server", long_server.address, "--data", sample, "--output", tmp_path)
    assert (tmp_path / "tracks.csv").read_text() == (long_tables / "tracks.csv").read_text()


def test_kserve_lists_all_hits_only_where_tracks_are_long(long_server, long_tables, sample, triton):
    raw = raw_events(sample)[0]
    assert "track_all_hits" not in infer(triton, raw)
    with InferenceServerClient(long_server.address) as client:
        listed = infer(client, raw)
        assert list(infer(client, raw, "track_pt")["track_pt"]) == list(listed["track_pt"])
        assert "track_all_hits" in refusal(infer, client, raw, "track_hits")
    lists = np.split(listed["track_all_hits"], np.cumsum(listed["track_all_hit_count"])[:-1])
    assert list(map(list, lists)) == first_events_hits(long_tables)
    assert [list(hits[hits >= 0]) for hits in listed["track_hits"]] == [list(hits[:5]) for hits in lists]
