"""pixeltrack-scan, the tutorial, and the examples of the engine's page."""

import json
import re
import sys

import pytest
import tutorial
from pixeltrack._scan import points
from pixeltrack._scan.main import main
from pixeltrack._scan.values import variation_argument
from support import SOURCE, preset_text, reconstruct, reference_data, report, run, simulate


def scan(capfd, *flags):
    try:
        status = main(list(map(str, flags)))
    except SystemExit as end:
        status = end.code
    return status, *capfd.readouterr()


def test_a_point_has_the_figures_that_the_report_gives_for_its_settings(sample, tmp_path, capfd):
    flags = ("--vary", "links.barrel_theta=0.001,0.004", "--vary", "fit.method=riemann,broken_line", "--json")
    status, out, err = scan(capfd, "--data", sample, "--preset", "quadruplets", "--set", "links.max_dca=0.1", *flags)
    assert (status, err) == (0, "")
    listed = json.loads(out)["points"]
    assert [tuple(point["settings"].values()) for point in listed] == [
        (0.001, "riemann"),
        (0.004, "riemann"),
        (0.001, "broken_line"),
        (0.004, "broken_line"),
    ]
    settings = preset_text("quadruplets") + 'links = { barrel_theta = 0.004, max_dca = 0.1 }\nfit.method = "riemann"\n'
    tables = reconstruct(sample, tmp_path / "tables", settings=settings)
    expected = report(tmp_path, tables, "--truth", sample)["results"]["figures"]
    for key in ("efficiency", "fake_rate", "tracks_per_event"):
        assert listed[1]["figures"][key] == expected[key]
    assert listed[0]["figures"]["efficiency"]["value"] < expected["efficiency"]["value"]


@pytest.mark.parametrize(("name", "start"), [("a/scan.PNG", b"\x89PNG"), ("scan.pdf", b"%PDF"), ("scan.svg", b"<?xml")])
def test_it_prints_a_table_and_draws(sample, tmp_path, capfd, name, start):
    flags = ("--vary", "quadruplets=false,True", "--events", 2, "--output", tmp_path / name)
    status, out, _ = scan(capfd, "--data", sample, *flags)
    head, *rows = (re.split(" {2,}", line.strip()) for line in out.splitlines())
    assert head == ["quadruplets", "efficiency, %", "fakes, %", "duplicates, %", "ms per event"]
    assert [row[0] for row in rows] == ["false", "true"] and float(rows[0][1]) > float(rows[1][1]) > 50
    assert status == 0 and (tmp_path / name).read_bytes().startswith(start)


def test_it_scans_the_hits_of_another_detector(tmp_path, capfd):
    simulate(tmp_path, "--detector", SOURCE / "config/detectors/cms-phase2", "--events", 2, "--pileup", 2)
    _, out, _ = scan(capfd, "--data", tmp_path, "--preset", "phase2", "--vary", "doublets.max_z0=0.001,12.5", "--json")
    tight, usual = (point["figures"]["efficiency"]["value"] for point in json.loads(out)["points"])
    assert tight < 20 and usual > 80


def test_and_trackml_s_events(capfd):
    flags = ("--preset", "trackml", "--vary", "links.barrel_theta=0.0014", "--events", 1, "--json")
    _, out, _ = scan(capfd, "--data", reference_data("trackml"), *flags)
    assert json.loads(out)["points"][0]["figures"]["trackml_fake_rate"]["value"] < 1


def test_a_point_without_results_is_a_gap_and_a_warning(sample, tmp_path, capfd):
    status, out, err = scan(capfd, "--data", sample, "--vary", "limits.words=10,1e6", "--output", tmp_path / "a.png")
    assert status == 0 and out.splitlines()[1].split()[:4] == ["10", "-", "-", "-"]
    assert "warning: at limits.words = 10: 4 of 4 events have the status too_busy" in err
    status, _, err = scan(capfd, "--data", sample, "--vary", "limits.words=10", "--output", tmp_path / "a.png")
    assert status == 1 and err.endswith("no event has a result.\n")


def test_the_finished_points_are_kept_after_ctrl_c(sample, capfd, monkeypatch):
    def measure_until_the_third(self, engine, varied, measure=points.Sample.measure):
        if varied["max_hits"] == 6:
            raise KeyboardInterrupt
        return measure(self, engine, varied)

    monkeypatch.setattr(points.Sample, "measure", measure_until_the_third)
    status, out, _ = scan(capfd, "--data", sample, "--vary", "max_hits=4:7:4", "--json")
    assert (status, [point["settings"]["max_hits"] for point in json.loads(out)["points"]]) == (130, [4, 5])


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (" a = 1, .5 ,1e-3, TRUE,'riemann'", [1, 0.5, 0.001, True, "riemann"]),
        ("a=0.1:0.4:4", [0.1, 0.2, 0.3, 0.4]),
        ("a=-0.1:0.2:4", [-0.1, 0, 0.1, 0.2]),
        ("a=8:1:4:LOG", [8, 4, 2, 1]),
        ("a=1:1.6:8", [1, 1.0857, 1.1714, 1.2571, 1.3429, 1.4286, 1.5143, 1.6]),
        ("a=1.0001:3:3", [1.0001, 2, 3]),
        ("a=0.9999990:0.9999999:4", [0.999999, 0.9999993, 0.9999996, 0.9999999]),
    ],
)
def test_values_as_they_are_typed(text, values):
    assert repr(variation_argument(text)) == repr(("a", values))


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--vary links.barel_theta=1,2", 1, "The nearest is `reconstruction.links.barrel_theta`"),
        ("--vary links.barrel_theta=0.001,-1", 1, "must be a number from"),
        ("--vary max_hits=4 --preset claen", 1, "no preset `claen`"),
        ("--vary max_hits=4 --backend abacus", 1, "abacus"),
        ("--vary max_hits", 2, "not of the form NAME=A,B,C"),
        ("--vary max_hits=4,,5", 2, "has an empty value"),
        ("--vary max_hits=4:5", 2, "not of the form FIRST:LAST:COUNT"),
        ("--vary max_hits=4:5:0.5", 2, "not of the form FIRST:LAST:COUNT"),
        ("--vary max_hits=0:5:3:log", 2, "both ends must be above 0"),
        ("--vary a=0:1:101 --vary b=0:1:100", 2, "10100 points"),
        ("--vary a=1 --vary b=1 --vary c=1", 2, "once or twice"),
        ("--vary max_hits=4 --set reconstruction.max_hits=5", 2, "named twice"),
        ("--vary max_hits=4 --output scan.doc", 2, "must end in one of .png"),
    ],
)
def test_mistakes_are_named_before_any_work(sample, capfd, flags, status, cause):
    got, out, err = scan(capfd, "--data", sample, *flags.split())
    assert (got, out) == (status, "") and cause in err


def test_the_tutorial_leads_to_its_plots(tmp_path):
    printed = tutorial.follow(tmp_path)
    assert re.search(r"^\d{5} hits, \d{3,4} tracks, \d\d vertices$", printed, re.MULTILINE)
    scanned = [tuple(map(float, row)) for row in re.findall(r"^ +0\.\d +(\S+) +(\S+)", printed, re.MULTILINE)]
    assert len(scanned) == 5 and scanned == sorted(scanned, reverse=True) and scanned[0][1] < 10
    assert len((tmp_path / "cut.py").read_text().splitlines()) < 15


def test_the_examples_on_the_engine_s_page(sample, tmp_path):
    (tmp_path / "sample").symlink_to(sample)
    examples = re.findall(r"```python\n(.*?)```", (SOURCE / "docs/engine.md").read_text(), re.DOTALL)
    assert [run(sys.executable, "-c", text, cwd=tmp_path).count(" tracks") for text in examples] == [4, 3]
