"""TrackML's files, through pixeltrack-standalone and through a server."""

import gzip
import shutil
import subprocess
from collections import defaultdict

import pytest
import trackml_support
from support import BIN, PATIENCE, SOURCE, Server, read_table, reconstruct, reference_data, run
from trackml_support import EVENTS, PARTICLES

HITS = "event000021000-hits.csv"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "events").mkdir()
    return trackml_support.write_folder(tmp_path / "events")


def standalone(folder, *flags):
    command = [BIN / "pixeltrack-standalone", "--backend", "cpu", "--trackml", folder, *flags]
    command += [] if "--config" in flags else ["--config", folder / "trackml.toml"]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=PATIENCE, cwd=folder.parent)


def submission(folder, *flags):
    done = standalone(folder, "--submission", "submission.csv", *flags)
    assert (done.returncode, done.stderr) == (0, "")
    return (folder.parent / "submission.csv").read_text()


def groups(table, key, rows):
    """The sets of hits that share a value of `key` other than 0."""
    hits = defaultdict(set)
    for hit, value in zip(table["hit_id"][rows], table[key][rows], strict=True):
        hits[value].add(hit)
    return {frozenset(members) for value, members in hits.items() if value != "0"}


def change_rows(path, change):
    """`change` takes and gives the rows as lists of cells, with the header first."""
    rows = change([line.split(",") for line in path.read_text().splitlines()])
    path.write_text("".join(",".join(row) + "\n" for row in rows))


def test_the_submission_lists_each_pixel_hit_with_its_particles_track(folder):
    submission(folder)
    table = read_table(folder.parent / "submission.csv")
    assert list(table) == ["event_id", "hit_id", "track_id"]
    for event in EVENTS:
        hits, truth = (read_table(folder / f"event{event:09}-{kind}.csv") for kind in ("hits", "truth"))
        in_pixels, of_event = hits["volume_id"] != "13", table["event_id"] == str(event)
        assert list(table["hit_id"][of_event]) == list(hits["hit_id"][in_pixels])
        found = groups(table, "track_id", of_event)
        assert found == groups(truth, "particle_id", in_pixels)
        assert len(found) == PARTICLES


def test_the_tables_have_our_layers_centimetres_and_the_cells_sizes(folder):
    submission(folder, "--output", "tables")
    assert list(read_table(folder.parent / "tables/events.csv")["event"]) == ["0", "21000"]
    hits = read_table(folder.parent / "tables/hits.csv")
    layers = {z: int(module) // 8 for z, module in zip(hits["z"], hits["module"], strict=True)}
    assert (layers["60"], layers["-60"], layers["-150"]) == (4, 11, 17)
    assert set(hits["size_y"]) == {"24"}


def test_the_files_may_be_saved_in_other_ways_and_lack_the_truth(folder):
    expected = submission(folder)
    for path in folder.glob("*.csv"):
        if "hits" in path.name or "detectors" in path.name:
            change_rows(path, lambda rows: [row for row in rows if row[rows[0].index("volume_id")] != "13"])
        change_rows(path, lambda rows: [row[::-1] for row in [rows[0], *rows[:0:-1]]])
        if "truth" not in path.name and "particles" not in path.name:
            path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes().replace(b"\n", b"\r\n")))
        path.unlink()
    assert submission(folder) == expected
    assert submission(folder, "--maxEvents", 7, "--numberOfThreads", 2) == expected
    assert submission(folder, "--maxEvents", 1) == expected[: expected.index("\n21000,") + 1]
    standalone(folder, "--submission", "packed.csv.gz")
    assert gzip.decompress((folder.parent / "packed.csv.gz").read_bytes()).decode() == expected


def test_the_detector_may_be_in_another_folder_and_lack_the_strips(folder):
    expected = submission(folder)
    shutil.move(folder / "detectors.csv", folder.parent)
    change_rows(folder.parent / "detectors.csv", lambda rows: [row for row in rows if row[0] != "13"])
    assert "it has no detectors.csv" in standalone(folder).stderr
    assert submission(folder, "--data", folder.parent) == expected


@pytest.mark.parametrize(
    ("name", "line", "cells", "cause"),
    [
        (HITS, 1, {6: "module"}, "the header on line 1 lacks these columns: module_id"),
        (HITS, 3, {4: "8", 5: "2", 6: "9"}, "line 3: the hit is on an unknown module"),
        (HITS, 3, {4: "13", 5: "4"}, "line 3: the hit is on an unknown module"),
        (HITS, 3, {4: "99"}, "line 3: the hit is on an unknown module"),
        (HITS, 3, {1: "nan", 4: "8", 5: "2"}, "line 3: `x` is nan"),
        (HITS, 2, {0: "43", 4: "8", 5: "2"}, "`hit_id` 43 is on line 2 too"),
        ("event000021000-cells.csv", 2, {0: "43", 2: "-1"}, "line 2: `ch1` is -1"),
        ("detectors.csv", 3, {2: "1"}, "line 3: module 1 of layer 14 in volume 7 is listed twice"),
        ("detectors.csv", 2, {1: "16"}, "line 2: TrackML has no layer 16 in volume 7"),
        ("detectors.csv", 2, {6: "3"}, "line 2: the x axis of module 1 of layer 14 in volume 7 has the length"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(folder, name, line, cells, cause):
    def spoil(rows):
        rows[line - 1] = [cells.get(place, cell) for place, cell in enumerate(rows[line - 1])]
        return rows

    change_rows(folder / name, spoil)
    done = standalone(folder)
    assert done.returncode == 1
    assert f"{name}: " in done.stderr
    assert cause in done.stderr


def test_missing_cells_are_warned_of_once(folder):
    for path in folder.glob("*-cells.csv"):
        path.unlink()
    done = standalone(folder)
    assert (done.returncode, done.stderr.count("have no cluster sizes")) == (0, 1)


def test_files_that_end_after_their_header_are_warned_of(folder):
    for name in ("event000000000-cells.csv", HITS):
        change_rows(folder / name, lambda rows: rows[:1])
    warnings = standalone(folder).stderr
    assert "cells.csv has no cells for 51 of the 51 pixel hits" in warnings
    assert f"{HITS} has no hit in the pixels" in warnings


def test_a_gzipped_file_that_is_cut_short_is_refused(folder):
    (folder / f"{HITS}.gz").write_bytes(gzip.compress((folder / HITS).read_bytes())[:-4])
    (folder / HITS).unlink()
    assert f"{HITS}.gz: it is gzipped, but is cut short" in standalone(folder).stderr


def test_the_submission_replaces_no_input_and_reports_a_full_disk(folder):
    before = (folder / HITS).read_text()
    assert "Give --submission another" in standalone(folder, "--submission", folder / HITS).stderr
    assert (folder / HITS).read_text() == before
    assert "/dev/full: cannot write it: No space left" in standalone(folder, "--submission", "/dev/full").stderr


def test_one_server_offers_two_detectors_for_the_same_runs(folder, sample, tables):
    expected, work = submission(folder, "--output", "alone"), folder.parent
    sets = f"[[conditions]]\nname = 'cms'\nfolder = '{sample}'\n[[conditions]]\nname = 'ml'\nfolder = 'events'\n"
    (work / "both.toml").write_text(sets + "[[presets]]\nname = 'trackml'\nfile = 'events/trackml.toml'\n")
    with Server(None, "--config", work / "both.toml") as server:
        replay = (BIN / "pixeltrack-client", "replay", "--server", server.address)
        run(*replay, "--data", sample, "--output", work / "cms")
        replay += ("--trackml", folder, "--preset", "trackml")
        run(*replay, "--output", work / "served")
        run(*replay, "--events", 5, "--submission", work / "served.csv")
    assert (work / "served.csv").read_text() == expected
    for table in ("events.csv", "hits.csv", "tracks.csv"):
        assert (work / "served" / table).read_text() == (work / "alone" / table).read_text()
        assert (work / "cms" / table).read_text() == (tables / table).read_text()

    assert submission(folder, "--config", "both.toml", "--preset", "trackml") == expected
    of_cms = reconstruct(sample, work / "cms alone", settings=sets.replace("'events'", f"'{folder}'"))
    assert (of_cms / "tracks.csv").read_text() == (tables / "tracks.csv").read_text()


def test_the_shipped_preset_serves_a_folder_and_can_be_tuned(folder):
    for path in folder.glob("*-cells.csv"):  # their made-up sizes would fail the cuts on shape
        path.unlink()
    preset, work = ("--config", SOURCE / "config/trackml.toml"), folder.parent
    assert standalone(folder, *preset, "--submission", "alone.csv").returncode == 0
    assert len(set(read_table(work / "alone.csv")["track_id"])) > PARTICLES / 2
    with Server(folder, *preset) as server:
        replay = (BIN / "pixeltrack-client", "replay", "--server", server.address)
        run(*replay, "--trackml", folder, "--submission", work / "served.csv")
    assert (work / "served.csv").read_text() == (work / "alone.csv").read_text()
    tuned = standalone(folder, *preset, "--tune", "tuned.toml", "--tune-seconds", 0.1)
    assert tuned.returncode == 0, tuned.stderr


def test_the_challenges_own_event_has_all_its_pixel_hits(folder):
    done = standalone(reference_data("trackml"), "--config", folder / "trackml.toml", "--output", folder / "tables")
    assert done.returncode == 0, done.stderr
    assert list(read_table(folder / "tables/events.csv")["hits"]) == ["2783", "66114"]
