"""Results as awkward arrays, pandas frames and Parquet files, and read back from those and from tables."""

import dataclasses
import json
import math
import shutil
import sys
import weakref

import awkward
import numpy as np
import pandas
import pixeltrack
import pyarrow.parquet
import pytest
import uproot
from pixeltrack import Error, Event, EventError, match, read_results, read_truth, to_awkward, to_pandas, write_parquet
from pixeltrack._formats import entries
from pixeltrack._report.main import main as report_main
from support import report

EVERYTHING = dict.fromkeys(
    ("hits", "pixels", "rejected_tracks", "track_details", "track_hits", "vertex_positions"), True
)


@pytest.fixture
def outcomes(client, events):
    """Two results, an error, and an event with a fault and no hits."""
    bad = dataclasses.replace(events[1], beam_spot=(math.nan, 0, 0))
    faulty = Event([(1200, b"x")], run=9, lumisection=8, number=2**64 - 1)
    return list(client.stream([events[0], bad, faulty, events[3]], **EVERYTHING))


@pytest.fixture
def results(client, events):
    return list(client.stream(events, hits=True))


def assert_same(found, expected):
    if isinstance(expected, EventError):
        assert (found.event.number, found.status, found.message) == (expected.event.number, *expected.args[1:])
    elif dataclasses.is_dataclass(expected):
        for name, value in vars(expected).items():
            assert_same(getattr(found, name), value)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=expected.dtype.kind != "U")
    else:
        assert found == (pytest.approx(expected, rel=1e-7) if isinstance(expected, float) else expected)


def metadata(path):
    return json.loads(pyarrow.parquet.read_metadata(path).metadata[b"pixeltrack"])


def test_parquet_gives_back_every_outcome(outcomes, tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "_BATCH_EVENTS", 3)
    assert write_parquet(tmp_path / "a:b.parquet", iter(outcomes)) == 4
    for found, expected in zip(read_results(tmp_path / "a:b.parquet", rejected_tracks=True), outcomes, strict=True):
        assert_same(found, expected)
    good = next(read_results(tmp_path / "a:b.parquet")).tracks
    assert len(good) == outcomes[0].counts.tracks < len(outcomes[0].tracks)


def test_files_say_what_made_their_results(client, events, tmp_path):
    results = [*client.stream(events[:3]), client.reconstruct(events[3], preset="clean")]
    write_parquet(tmp_path / "out.parquet", results)
    pixeltrack.write_root(tmp_path / "out.root", results)
    about = metadata(tmp_path / "out.parquet")
    with uproot.open(tmp_path / "out.root") as file:
        assert json.loads(file["pixeltrack"]) == about
        assert file["Events/preset"].array().tolist() == [result.preset for result in results]
    names = ("conditions", "conditions_hash", "preset", "preset_hash", "version")
    made = [{name: getattr(results[i], name) for name in names} | {"events": n} for i, n in ((0, 3), (3, 1))]
    assert all(made[1].values()) and made[0]["preset_hash"] != made[1]["preset_hash"]
    written_by = f"pixeltrack {pixeltrack.__version__}"
    assert about == {"format_version": 1, "written_by": written_by, "interruption": None, "provenance": made}


def test_a_folder_of_tables_gives_the_results_of_a_server(client, events, tables):
    served = client.stream(events, hits=True, rejected_tracks=True, track_details=True)
    for found, expected in zip(read_results(tables, rejected_tracks=True), served, strict=True):
        for name in ("number", "counts", "hits", "vertices", "conditions_hash", "preset_hash", "version"):
            assert_same(getattr(found, name), getattr(expected, name))
        for name in (*vars(expected.tracks), "pt", "eta", "charge"):
            ours, theirs = getattr(found.tracks, name), getattr(expected.tracks, name)
            if name == "covariance":
                assert_same(ours.diagonal(0, 1, 2), theirs.diagonal(0, 1, 2))
                assert np.isnan(ours[found.tracks.fitted, 0, 1]).all()
            elif name in ("q_over_pt", "cot_theta"):
                np.testing.assert_allclose(ours, theirs, rtol=3e-7)
            else:
                assert_same(ours, theirs)


def test_tables_of_release_0_1_are_read(tables, tmp_path):
    for name, columns in (("events", 9), ("hits", 14), ("tracks", 16), ("vertices", 7)):
        lines = (tables / f"{name}.csv").read_text().splitlines()
        (tmp_path / f"{name}.csv").write_text("".join(",".join(line.split(",")[:columns]) + "\n" for line in lines))
    for old, new in zip(*(read_results(each, rejected_tracks=True) for each in (tmp_path, tables)), strict=True):
        assert (old.number, old.preset_hash) == (new.number, "")
        assert_same(old.tracks.grade, new.tracks.grade)
        assert (old.tracks.score == -1).all() and (old.tracks.nearest_vertex == -1).all()


def test_awkward_has_a_record_for_each_outcome(outcomes, tmp_path):
    array, last = to_awkward(outcomes), outcomes[3]
    assert array.status.tolist() == ["ok", "invalid", "ok", "ok"] and array.event.tolist() == [1, 2, 2**64 - 1, 4]
    assert awkward.num(array.tracks).tolist() == array.counts.ntuplets.tolist()
    assert_same(array.tracks.covariance[3].to_numpy(), last.tracks.covariance)
    assert_same(array.tracks.pt[3].to_numpy(), last.tracks.pt)
    assert (
        array.hits.z[3][array.tracks.hits[3, 0]].tolist()
        == last.hits.z[last.tracks.hits[0, : last.tracks.hit_count[0]]].tolist()
    )
    assert array.faults["type"][2].tolist() == outcomes[2].faults.type.tolist() != []
    write_parquet(tmp_path / "out.parquet", outcomes)
    stored = awkward.from_parquet(tmp_path / "out.parquet")
    assert stored.tracks.pt.tolist() == array.tracks.pt.tolist() and "?" not in str(array.type)
    assert to_awkward([]).type.content == array.type.content


def test_pandas_has_a_row_for_each_row_of_a_table(outcomes):
    frame, last = to_pandas(outcomes), outcomes[3].tracks
    assert frame.groupby("event").size().to_dict() == {1: len(outcomes[0].tracks), 4: len(last)}
    own = frame[frame.event == 4]
    for name, column in {
        "track": np.arange(len(last), dtype=np.int32),
        "pt": last.pt,
        "grade": last.grade,
        "hits_3": last.hits[:, 3],
        "var_zip": last.covariance[:, 4, 4],
        "cov_phi_q_over_pt": last.covariance[:, 0, 2],
    }.items():
        assert_same(own[name].to_numpy(), column)
    events = to_pandas(outcomes, "events")
    assert list(events.status) == ["ok", "invalid", "ok", "ok"] and events.count_hits[3] == outcomes[3].counts.hits
    assert events.message[1] == outcomes[1].message
    assert list(to_pandas([]).columns) == list(frame.columns) and len(to_pandas([], "events")) == 0
    assert to_pandas(outcomes, "vertex_positions").var_x.iloc[0] == outcomes[0].vertex_positions.covariance[0, 0, 0]
    with pytest.raises(ValueError, match="must be one of events, .*; with truth, also particles"):
        to_pandas(outcomes, "particles")


def test_with_truth_each_track_has_its_particle_as_a_column(results, sample, tables, tmp_path):
    truth = list(read_truth(sample))
    matches = match(results[2], truth[2])
    results[0] = EventError(Event(number=1), "failed", "")
    write_parquet(tmp_path / "out.parquet", results, truth=sample)
    for array in (to_awkward(results, truth=truth), awkward.from_parquet(tmp_path / "out.parquet")):
        assert array.tracks.particle[2].tolist() == matches.particle.tolist()
        assert array.vertices.collision[2].tolist() == matches.collision.tolist()
        assert array.particles.pt[2].tolist() == truth[2].particles.pt.tolist() and len(array.particles[0]) == 0
    pixeltrack.write_root(tmp_path / "out.root", results, truth=truth)
    with uproot.open(tmp_path / "out.root") as file:
        tree = file["Events"].arrays(library="np")
    assert_same(tree["track_particle"][2], matches.particle)
    assert_same(tree["particle_process"][2] == 0, truth[2].particles.process == "primary")

    particles = to_pandas(tables, "particles", truth=sample).query(
        "process == 'primary' and pt > 0.9 and abs(eta) < 2.5"
    )
    assert 100 * (particles.track >= 0).mean() == pytest.approx(
        pixeltrack.measure(tables, truth).figures["efficiency"].value
    )


def test_the_report_reads_parquet(sample, tables, client, events, tmp_path, capsys):
    write_parquet(tmp_path / "out.parquet", tables)
    both = report(tmp_path, tmp_path / "out.parquet", "--against", tables, "--truth", sample)
    del both["against"]["histograms"]["digi_adc"]
    assert both["results"] | {"name": ""} == both["against"] | {"name": ""}

    write_parquet(tmp_path / "tracks.parquet", client.stream(events))
    without_hits = report(tmp_path, tmp_path / "tracks.parquet", "--output", tmp_path / "page.html")["results"]
    assert without_hits["histograms"]["track_eta"] == both["results"]["histograms"]["track_eta"]
    assert "without hits=True" in without_hits["warnings"][0]
    assert report_main([str(tmp_path / "tracks.parquet"), "--truth", str(sample), "--json"]) == 1
    assert "Ask for it with hits=True" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        report_main([str(tmp_path / "out.parquet"), "--json", str(tmp_path / "out.parquet")])


SAVERS = {
    "pandas": lambda source, target: pandas.read_parquet(source).iloc[2:].to_parquet(target),
    "awkward": lambda source, target: awkward.to_parquet(awkward.from_parquet(source)[2:], target),
    "pyarrow": lambda source, target: pyarrow.parquet.write_table(pyarrow.parquet.read_table(source)[2:], target),
}


@pytest.mark.parametrize("saver", SAVERS)
def test_some_events_that_were_saved_again_are_read(results, tmp_path, saver):
    write_parquet(tmp_path / "all.parquet", results)
    SAVERS[saver](tmp_path / "all.parquet", tmp_path / "some.parquet")
    for found, expected in zip(read_results(tmp_path / "some.parquet"), results[2:], strict=True):
        assert_same(found, expected)


def test_an_interrupted_source_leaves_a_file_that_says_so(tables, tmp_path):
    folder = shutil.copytree(tables, tmp_path / "tables")
    (folder / "incomplete.txt").write_text("Incomplete.\nCause: the disk is full.\n")
    with pytest.raises(Error, match="the results are incomplete: the disk is full"):
        write_parquet(tmp_path / "out.parquet", folder)
    assert metadata(tmp_path / "out.parquet")["interruption"].endswith("the disk is full")
    stored = read_results(tmp_path / "out.parquet")
    assert [next(stored).number for _ in range(4)] == [1, 2, 3, 4]
    with pytest.raises(Error, match="incomplete"):
        next(stored)
    assert report(tmp_path, tmp_path / "out.parquet")["results"]["complete"] is False


@pytest.mark.parametrize("write", [write_parquet, pixeltrack.write_root])
def test_a_writer_holds_only_a_few_results(results, tmp_path, monkeypatch, write):
    monkeypatch.setattr(entries, "_BATCH_BYTES", 4 * sum(column.nbytes for column in vars(results[0].hits).values()))
    columns, most = [], 0

    def stream():
        nonlocal most
        for _ in range(30):
            hits = dataclasses.replace(results[0].hits, z=results[0].hits.z.copy())
            columns.append(weakref.ref(hits.z))
            most = max(most, sum(column() is not None for column in columns))
            yield dataclasses.replace(results[0], hits=hits)

    assert write(tmp_path / "out", stream()) == 30 and most <= 9


def test_errors_name_their_cause(results, tables, tmp_path, monkeypatch):
    path = tmp_path / "out.parquet"
    write_parquet(path, results)
    whole, table = path.read_bytes(), pyarrow.parquet.read_table(path)
    with pytest.raises(ValueError, match="is still being read"):
        write_parquet(path, read_results(path))

    def refused(cause):
        with pytest.raises(Error, match=cause):
            list(read_results(path))

    for content in (whole[:-100], whole[:30000] + bytes(200) + whole[30200:], b"", (tables / "hits.csv").read_bytes()):
        path.write_bytes(content)
        refused("out.parquet: it is neither a folder of result tables nor a sound file of write_parquet")
    pyarrow.parquet.write_table(table.replace_schema_metadata({"pixeltrack": '{"format_version": 2}'}), path)
    refused("version 2 of the format")
    to_pandas(results).to_parquet(path)
    refused("it lacks the column status")
    write_parquet(path, [dataclasses.replace(results[0], vertices=entries.BLANK.vertices)])
    refused("event 1 names vertex")
    lost = dataclasses.replace(results[0].vertices, z=results[0].vertices.z * np.nan)
    write_parquet(path, [dataclasses.replace(results[0], vertices=lost)])
    refused("its vertices have a value that is missing or not finite")
    assert write_parquet(path, []) == 0 and list(read_results(path)) == []
    path.unlink()
    refused("there is no such folder or file")
    with pytest.raises(Error, match="/dev/full: cannot write it: No space left"):
        write_parquet("/dev/full", results)
    with pytest.raises(ValueError, match="least_grade"):
        read_results(tables, least_grade="fine")
    monkeypatch.setitem(sys.modules, "awkward", None)
    with pytest.raises(Error, match="extra `awkward`"):
        to_awkward(results)
