"""pixeltrack-report on the programs' own output, whole and damaged."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pixeltrack import _command_line
from pixeltrack._analysis.measures import Histogram
from pixeltrack._report import plots
from pixeltrack._report.analysis import analyse
from pixeltrack._report.event_display import track_paths
from pixeltrack._report.main import main
from pixeltrack._report.modules import Modules
from pixeltrack._report.plots import plot_histograms
from pixeltrack._rows import Rows
from support import BIN, read_table, reconstruct, report, run, simulate


def test_the_distributions_are_those_of_the_standalone_program(tables):
    output = run(Path(sys.executable).with_name("pixeltrack-report"), tables, "--json", cwd=tables)
    assert not (tables / "report.html").exists()
    ours = {
        name: [len(h["counts"]), h["low"], h["high"], *h["counts"]]
        for name, h in json.loads(output)["results"]["histograms"].items()
    }
    lines = map(str.split, (tables / "histograms_cpu.txt").read_text().splitlines())
    del ours["track_pt_zoom"]
    assert ours == {name: list(map(float, numbers)) for name, *numbers in lines}


def test_the_histogram_file_of_another_run_is_not_used(sample, tables, tmp_path):
    reconstruct(sample, tmp_path, "--maxEvents", 1)
    shutil.copy(tables / "histograms_cpu.txt", tmp_path)
    assert "digi_adc" not in report(tmp_path, tmp_path)["results"]["histograms"]


def test_events_without_a_result_are_counted_and_warned_of(sample, tables, tmp_path, capsys):
    folder = shutil.copytree(tables, tmp_path / "results")
    with (folder / "events.csv").open("a") as events:
        events.write("5,0,0,0,0,0,0,too_busy,0,0,1,1,5\n")
    both = report(tmp_path, folder, "--truth", sample, "--against", tables)
    assert both["results"]["events"] == {"ok": 4, "too_busy": 1}
    assert both["results"]["figures"] == both["against"]["figures"]
    assert "1 of 5 events have the status too_busy" in capsys.readouterr().err


def test_events_without_a_row_are_warned_of(tables, tmp_path):
    for table in tables.glob("*.csv"):
        (tmp_path / table.name).write_text(re.sub(r"(?m)^2,.*\n", "", table.read_text()))
    warnings = report(tmp_path, tmp_path)["results"]["warnings"]
    assert warnings == ["Only 3 of the events 1 to 4 have a row in events.csv."]


def test_a_run_that_met_a_limit_on_file_size_is_called_incomplete(sample, tables, tmp_path, capsys):
    limit = (tables / "hits.csv").stat().st_size - 1
    command = [BIN / "pixeltrack-standalone", "--backend", "cpu", "--data", sample, "--output", tmp_path]
    assert subprocess.run(["prlimit", f"--fsize={limit}", *command], capture_output=True).returncode == 1
    both = report(tmp_path, tmp_path, "--against", tables)
    assert (both["results"]["events"], both["results"]["complete"]) == ({"ok": 3}, False)
    assert (both["against"]["events"], both["against"]["complete"]) == ({"ok": 4}, True)
    assert re.search("tables are incomplete, and end after 3 events: .*File too large", capsys.readouterr().err)


@pytest.mark.parametrize("letters_kept", [0, 1, 9, 300])
def test_the_tables_of_a_killed_writer_count_up_to_their_last_whole_event(sample, tables, tmp_path, letters_kept):
    expected = report(tmp_path, reconstruct(sample, tmp_path / "three", "--maxEvents", 3))["results"]
    for table in tables.glob("*.csv"):
        text = table.read_text()
        kept = min(letters_kept, 9) if table.name == "events.csv" else letters_kept
        (tmp_path / table.name).write_text(text[: text.index("\n4,") + 1 + kept])
    (tmp_path / "incomplete.txt").write_text("The tables in this folder are incomplete.\n")
    found = report(tmp_path, tmp_path)["results"]
    assert found["figures"] == expected["figures"] and found["histograms"] == expected["histograms"]
    assert found["warnings"] == [
        "The tables are incomplete, and end after 3 events: their writer was killed, or is still at work."
    ]


def test_only_the_first_events_are_used_if_so_asked(sample, tables, tmp_path):
    expected = report(tmp_path, reconstruct(sample, tmp_path / "two", "--maxEvents", 2), "--truth", sample)["results"]
    for threads in (1, 3):
        found = report(tmp_path, tables, "--truth", sample, "--events", 2, "--threads", threads)["results"]
        assert found | {"name": ""} == expected | {"name": ""}


@pytest.mark.parametrize("flags", [("--events", "0"), ("--events", "1e3"), ("--threads", "-1"), ("--threads", "5000")])
def test_a_wrong_count_is_refused(tables, capsys, flags):
    with pytest.raises(SystemExit, match="2"):
        main([str(tables), *flags])
    assert f"{flags[0]}: '{flags[1]}' is not a whole number" in capsys.readouterr().err


def test_progress_shows_only_on_a_terminal(tables, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(_command_line, "_QUIET_SECONDS", 0)
    report(tmp_path, tables)
    assert capsys.readouterr().err == f"Wrote {tmp_path / 'report.json'}\n"
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    report(tmp_path, tables)
    assert re.search(r"Measuring: .* 0/4", capsys.readouterr().err)


def test_a_comparison_leads_with_what_changed_and_has_paired_errors(tmp_path):
    data = simulate(tmp_path / "data", "--events", 30, "--pileup", 2)
    usual = reconstruct(data, tmp_path / "usual")
    clean = reconstruct(data, tmp_path / "clean", "--preset", "clean")
    both = report(tmp_path, clean, "--against", usual, "--truth", data, "--output", tmp_path / "page.html")

    tracks = [read_table(folder / "events.csv")["tracks"].astype(int) for folder in (clean, usual)]
    differences = tracks[0] - tracks[1]
    expected = {"value": differences.mean(), "error": differences.std(ddof=1) / np.sqrt(30), "paired": True}
    assert both["changes"]["tracks_per_event"] == pytest.approx(expected)
    assert both["changes"]["hits_per_event"] == {"value": 0, "error": 0, "paired": True}
    resolution = both["results"]["figures"]["resolution_zip"]
    assert 0 < both["changes"]["resolution_zip"]["error"] < (resolution["high"] - resolution["low"]) / 2

    page = (tmp_path / "page.html").read_text()
    sections = dict(re.findall(r'<section id="(.*?)">(.*?)</section>', page, re.DOTALL))
    assert next(iter(sections)) == "what-changed"
    marked = sum(abs(change["value"]) > 3 * change["error"] for change in both["changes"].values())
    assert f"{marked} of the {len(both['changes'])} figures differ" in sections["what-changed"]
    assert f'"changed">clean ({both["results"]["provenance"][0]["preset_hash"]})' in page
    assert 'alt="Efficiency against least score"' in sections["grades-and-scores"]
    assert re.search("not drawn: .*hit_charge", sections["distributions"]) and "track_quality" not in page


def test_results_that_are_the_same_say_so(tables, tmp_path):
    assert main([str(tables), "--against", str(tables), "--output", str(tmp_path / "page.html")]) == 0
    page = (tmp_path / "page.html").read_text()
    assert "Nothing: all 6 figures are the same." in page and 'class="changed"' not in page
    assert "Grades and scores" not in page


def test_a_plot_does_not_depend_on_the_one_before_it():
    flat, steep = Histogram("x", 4, 0, 4).fill([0.5, 1.5, 1.5]), Histogram("y", 3, 0, 3).fill([0, 1] + [2] * 99)
    with plots.style():
        first, _, again = (plots.encode(plot_histograms([each], [1]), "svg") for each in (flat, steep, flat))
    assert re.sub(rb'(id|clip-path|href)=".*?"', b"", first) == re.sub(rb'(id|clip-path|href)=".*?"', b"", again)


def test_tables_without_rows_make_a_page(sample, tables, tmp_path):
    for table in tables.glob("*.csv"):
        (tmp_path / table.name).write_text(table.read_text().partition("\n")[0] + "\n")
    figures = report(tmp_path, tmp_path, "--truth", sample, "--output", tmp_path / "report.html")["results"]["figures"]
    assert {(figure["entries"], figure["value"]) for figure in figures.values()} == {(0, None)}
    assert "The tables hold no event." in (tmp_path / "report.html").read_text()


def test_plots_compare_with_results_that_are_empty():
    full, empty = Histogram("x", 4, 0, 4).fill([0.5, 1.5, 1.5]), Histogram("x", 4, 0, 4)
    for pair, changes in (((full, full), {0, 0.5, 1}), ((empty, full), {0, -0.5, -1}), ((full, empty), {0, 1, 2})):
        drawn = plot_histograms(pair, (1, 2), np.ones(4)).axes[1].lines[-1].get_ydata()
        assert set(drawn[np.isfinite(drawn)]) == changes


def test_an_event_without_hits_has_no_efficiency(sample, tmp_path, capsys):
    settings = "[reconstruction.clusters]\nlayer0_threshold = 100_000_000\nthreshold = 100_000_000"
    figures = report(tmp_path, reconstruct(sample, tmp_path, settings=settings), "--truth", sample)["results"][
        "figures"
    ]
    assert [figures[key]["value"] for key in ("efficiency", "hard_collision_first", "fake_rate")] == [0, 0, None]
    assert "true crossings have a hit" in capsys.readouterr().err


def without_last_line(text):
    return text[: text.rindex("\n", 0, -1) + 1]


def with_field(line, field, value):
    def edit(text):
        rows = [row.split(",") for row in text.split("\n")]
        rows[line - 1][field] = value
        return "\n".join(map(",".join, rows))

    return edit


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("hits.csv", None, "cannot read it: No such file"),
        ("hits.csv", lambda text: "", "it is empty"),
        ("hits.csv", lambda text: text.partition("\n")[2], "not a table of pixeltrack"),
        ("hits.csv", lambda text: text[:-3], "the file ends within its last line"),
        ("hits.csv", lambda text: text[: text.rindex(",") + 1], "the file ends within its last line"),
        ("tracks.csv", lambda text: text[: text.rindex(",")], "the file ends within its last line"),
        ("hits.csv", with_field(5, 13, '"8'), "its rows cannot be told apart"),
        ("hits.csv", with_field(1, 10, "X"), "several columns named x"),
        ("hits.csv", with_field(2, 3, "0,5"), "line 2 has more fields than the header"),
        ("hits.csv", with_field(9, 3, '"0,5"'), "line 9: x_local is '0,5', but must be a finite number"),
        ("hits.csv", with_field(9, 2, "3.5"), "line 9: module is '3.5', but must be a whole number"),
        ("hits.csv", with_field(9, 1, "6"), "line 9: event 1 has hit 6 in place of hit 7"),
        ("hits.csv", lambda text: "Title\n\n" + with_field(9, 7, "1e39")(text), "line 11: x is '1e.39'"),
        ("tracks.csv", with_field(3, 2, "fine"), "line 3: quality is 'fine', but must be one of good, duplicate, bad"),
        ("true_collisions.csv", with_field(2, 2, "hrad"), "line 2: kind is 'hrad', but must be one of hard, pileup"),
        ("true_particles.csv", with_field(2, 3, ""), "line 2: process is missing"),
        ("hits.csv", without_last_line, r"event 4 has \d+ hits, but events.csv says"),
        ("hits.csv", with_field(1, 3, "u"), "lacks the column x_local"),
        ("hits.csv", with_field(7, 3, "abc"), "line 7: x_local is 'abc', but must be a finite number"),
        ("hits.csv", with_field(9, 7, "nan"), "line 9: x is 'nan', but must be a finite number"),
        ("hits.csv", with_field(9, 2, "1856"), "event 1 names module 1856"),
        ("hits.csv", with_field(9, 0, "0"), "line 9: event 0 stands where event 1 or a later one must"),
        ("tracks.csv", lambda text: re.sub(r"\d+,good,", "99999,good,", text), "event 1 names hit 99999"),
        ("tracks.csv", lambda text: re.sub(r"\d+,good,", "x,good,", text), r"hits is '[0-9 ]+x', but must be up to"),
        ("tracks.csv", lambda text: re.sub(r"( \d+)+,good,", ",good,", text), "event 1 has a broken list of hits"),
        ("tracks.csv", lambda text: re.sub(r",good,1,[^,]*", ",good,1,", text), r"on line \d+ whose pt is not a"),
        ("events.csv", with_field(2, 7, "okay"), "event 1 has hits or tracks, but its status is 'okay'"),
        ("provenance.csv", without_last_line, "event 4 has 0 rows in place of one"),
        ("provenance.csv", with_field(2, 7, "3.414"), "line 2: work_us is '3.414', but must be a whole number"),
        ("hits.csv", with_field(9, 2, str(2**32)), "event 1 has a wrong module: 4294967296 is no whole number of"),
        ("hits.csv", with_field(9, 3, "1,2,3"), "Expected 15 fields in line 9, saw 16"),
        ("tracks.csv", without_last_line, r"event 4 has \d+ ntuplets"),
        ("vertices.csv", without_last_line, r"event 4 has \d+ vertices"),
        ("events.csv", without_last_line, "event 4 is only in hits.csv"),
        ("histograms_cpu.txt", lambda text: text[:500], "missing or damaged"),
        ("true_collisions.csv", lambda text: text.partition("\n3,")[0] + "\n", "it lacks event 3"),
        ("true_collisions.csv", without_last_line, "event 4 names collision"),
        ("true_crossings.csv", lambda text: text.partition("\n4,50,")[0] + "\n", "event 4 has other layers"),
        ("true_particles.csv", with_field(2, 6, "0"), "event 1 has a pT that is not positive"),
        ("true_particles.csv", with_field(2, 7, "1e9"), "event 1 has an eta beyond"),
    ],
)
def test_damage_is_named(sample, tables, tmp_path, capsys, name, damage, cause):
    for file in (*tables.iterdir(), *sample.glob("*.csv")):
        if file.name != name:
            (tmp_path / file.name).symlink_to(file)
        elif damage:
            (tmp_path / name).write_text(damage(file.read_text()))
    assert main([str(tmp_path), "--truth", str(tmp_path), "--output", str(tmp_path / "report.html")]) == 1
    assert re.fullmatch(f"pixeltrack-report: {re.escape(str(tmp_path))}[/:].*{cause}.*\n", capsys.readouterr().err)
    assert not (tmp_path / "report.html").exists()


def test_wrong_inputs_and_outputs_are_named(tables, tmp_path, capsys):
    other = simulate(tmp_path / "other", "--events", 1, "--pileup", 20, "--seed", 2)
    for flags, cause in (
        (["--truth", other, "--json"], f"{other} is not the truth of {tables}: in event 1"),
        (["--display", 2, 9, "--json"], "no result for event 9"),
        (["--json", tmp_path], f"{tmp_path}: cannot write it"),
    ):
        assert main(list(map(str, [tables, *flags]))) == 1
        assert cause in capsys.readouterr().err


def test_a_full_standard_output_is_named(tables):
    with open("/dev/full", "w") as full:
        command = [Path(sys.executable).with_name("pixeltrack-report"), tables, "--json"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr == "pixeltrack-report: standard output: cannot write it: No space left on device.\n"


def test_dead_weak_and_noisy_modules_stand_out():
    def occupancy(counts):
        places = dict.fromkeys(("x_local", "y_local", *"xyz"), np.zeros(counts.sum()))
        modules = Modules()
        modules.add(Rows(places | {"module": np.repeat(np.arange(len(counts)), counts)}))
        return modules.occupancy()

    usual = np.full(1856, 60)
    usual[3:96:8] = usual[1184:1206] = 600  # rings that are busy as a whole
    counts = np.random.default_rng(1).poisson(usual)
    counts[[5, 1855]] = counts[96:320:8] = 0  # the last is a whole ring
    counts[[11, 1206]] = 60, 600
    found = occupancy(counts)
    assert (found.dead, found.weak, found.noisy) == (sorted([5, 1855, *range(96, 320, 8)]), [11], [1206])
    few = occupancy(np.random.default_rng(1).poisson(2, 1856))
    assert (few.dead, few.weak, few.noisy, len(few.unjudged)) == ([], [], [], 1856)


def test_the_display_puts_modules_and_tracks_where_they_are(sample, tables):
    (analysis,) = analyse([tables], None, [2])
    records = np.fromfile(sample / "cpefast.bin", "<f4", 28 * 1856, offset=20).reshape(1856, 28)
    centres = records[:, 16:19] - np.fromfile(sample / "beamspot.bin", "<f4", 3)
    placed = np.isfinite(analysis.outlines[:, 0, 0])
    assert placed.sum() > 800
    np.testing.assert_allclose(analysis.outlines.mean(axis=1)[placed], centres[placed], atol=0.01)
    (event,) = analysis.displayed
    last = event.hits[event.track_hits[np.arange(len(event.tracks)), event.hit_counts - 1]]
    miss = np.abs(track_paths(event)[:, -1] - np.column_stack([last[axis] for axis in "xyz"]))
    assert miss[:, :2].max() < 1e-4 and np.median(miss[:, 2]) < 0.05
