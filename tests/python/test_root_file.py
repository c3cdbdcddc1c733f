"""The writer of ROOT files, read back with uproot."""

import dataclasses
import math
import sys

import numpy as np
import pytest
import uproot
from pixeltrack import Error, Event, Tracks, write_root
from pixeltrack._formats import entries


def read(path):
    with uproot.open({path: "Events"}) as tree:
        assert tree.classname == "TTree"
        return tree.arrays(library="np")


def test_the_tree_has_every_result_and_error(client, events, tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "_BATCH_EVENTS", 3)
    bad = dataclasses.replace(events[1], beam_spot=(math.nan, 0, 0))
    outcomes = list(client.stream([events[0], bad, Event([(1200, b"x")], run=9), events[3]], hits=True, pixels=True))
    assert write_root(tmp_path / "a:b.root", outcomes) == 4
    tree = read(tmp_path / "a:b.root")
    assert list(tree["status"]) == ["ok", "invalid", "ok", "ok"]
    assert (list(tree["run"]), list(tree["event"])) == ([1, 1, 9, 1], [1, 2, 1, 4])
    assert (
        list(tree["ntrack"]) == list(tree["count_tracks"]) == [len(outcomes[0].tracks), 0, 0, len(outcomes[3].tracks)]
    )
    assert list(tree["fault_type"][2]) == [1] and set(tree["track_quality"][3]) == {1}
    last = outcomes[3]
    for branch, column in {
        "track_pt": last.tracks.pt,
        "track_fitted": last.tracks.fitted,
        "track_covariance": last.tracks.covariance,
        "track_hits": last.tracks.hits,
        "vertex_z": last.vertices.z,
        "hit_charge": last.hits.charge,
        "pixel_hit": last.pixels.hit,
    }.items():
        np.testing.assert_array_equal(tree[branch][3], column.ravel(), strict=True, err_msg=branch)


def test_tracks_that_a_program_of_release_0_1_has_made_are_written(client, events, tmp_path):
    result = client.reconstruct(events[0])
    old = Tracks(*list(vars(result.tracks).values())[:12])
    assert write_root(tmp_path / "out.root", [dataclasses.replace(result, tracks=old)]) == 1
    tree = read(tmp_path / "out.root")
    assert list(tree["track_phi"][0]) == list(old.phi) and set(tree["track_score"][0]) == {-1}


def test_no_results_give_an_empty_tree(tmp_path):
    assert write_root(tmp_path / "out.root", []) == 0
    assert len(read(tmp_path / "out.root")["track_pt"]) == 0


def test_what_came_before_an_error_is_kept(client, events, tmp_path):
    def results():
        yield client.reconstruct(events[0])
        raise OSError("of the source")

    with pytest.raises(OSError, match="of the source"):
        write_root(tmp_path / "out.root", results())
    assert list(read(tmp_path / "out.root")["event"]) == [1]


def test_errors_name_their_cause(tmp_path, monkeypatch):
    with pytest.raises(Error, match="cannot write it: Is a directory"):
        write_root(tmp_path, [])
    with pytest.raises(Error, match="/dev/full: cannot write it"):
        write_root("/dev/full", [])
    monkeypatch.setitem(sys.modules, "uproot", None)
    with pytest.raises(Error, match="extra `root`"):
        write_root(tmp_path / "out.root", [])
