"""pixeltrack-report on other detectors than Phase-1: the toy simulation, and TrackML."""

import gzip
import shutil

import numpy as np
import pandas
import pytest
import trackml_support
from pixeltrack._analysis.detector import read_description
from pixeltrack._report.main import main
from support import SOURCE, reconstruct, report, simulate
from trackml_support import PARTICLES

PHASE2 = SOURCE / "config/detectors/cms-phase2/detector.toml"
BARREL_PRESET = """[reconstruction]
detector = "cms-phase2"
doublets.pairs = { 0-1.max_delta_iphi = 300, 1-2.max_delta_iphi = 300, 2-3.max_delta_iphi = 300 }
"""


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    """Central muons in Phase-2, and as much noise. Gives the data set and its results."""
    gun = ("--muons", 20, "--muon-pt", 2, 5, "--muon-eta", -0.3, 0.3, "--noise", 1)
    data = simulate(tmp_path_factory.mktemp("toy"), "--detector", PHASE2, "--events", 5, *gun)
    return data, reconstruct(data, data / "results", "--hits", data / "hits.csv", settings=BARREL_PRESET)


@pytest.fixture
def trackml(tmp_path):
    data = trackml_support.write_folder(tmp_path)
    return data, reconstruct(data, data / "results", "--trackml", data, settings=trackml_support.PRESET)


def fraction(estimate):
    return round(estimate["value"] * estimate["entries"] / 100), estimate["entries"]


def failure(capsys, *arguments):
    assert main([*map(str, arguments), "--json"]) == 1
    return capsys.readouterr().err


def test_a_toys_tracks_are_matched_and_its_detector_is_drawn(toy, tmp_path):
    data, results = toy
    measured = report(tmp_path, results, "--truth", data, "--output", tmp_path / "page.html", "--display", 1)["results"]
    figures = measured["figures"]
    found, muons = fraction(figures["efficiency"])
    assert (muons, measured["warnings"]) == (100, [])
    assert found >= 97
    assert fraction(figures["fake_rate"])[0] == 0
    assert figures["efficiency"]["denominator"].endswith("|η| < 4")
    assert len(measured["modules"]["hits"]) == 4000
    assert 'alt="Event 1"' in (tmp_path / "page.html").read_text()


def test_the_report_puts_each_module_where_the_simulation_does(toy):
    hits = pandas.read_csv(simulate(toy[0] / "noisy", "--detector", PHASE2, "--events", 1, "--noise", 1) / "hits.csv")
    corners = read_description(PHASE2).outlines[hits["module"]]
    points = hits[["x", "y", "z"]].to_numpy()
    assert hits["module"].nunique() > 3900
    # The report draws a module without its overlap and stagger, and with its corners on the layer's circles.
    assert np.maximum(corners.min(axis=1) - points, points - corners.max(axis=1)).max() < 0.4


def test_the_detector_must_be_named_and_the_truth_must_be_the_right_one(toy, tmp_path, capsys):
    data, results = toy
    assert "which --detector must name" in failure(capsys, results)
    assert report(tmp_path, results, "--detector", PHASE2)["results"]["warnings"] == []
    other = simulate(tmp_path / "other", "--detector", PHASE2, "--events", 5, "--muons", 20, "--seed", 2)
    assert "is not the truth of" in failure(capsys, results, "--truth", other)
    (tmp_path / "bad.toml").write_text(PHASE2.read_text().replace("ladders = 12", ""))
    assert "bad.toml: `ladders` is missing" in failure(capsys, results, "--detector", tmp_path / "bad.toml")
    assert "neither a detector.toml nor" in failure(capsys, results, "--detector", results)


def test_trackmls_truth_gives_the_challenges_figures_and_the_helices(trackml):
    data, results = trackml
    measured = report(data, results, "--truth", data, "--output", data / "page.html")["results"]
    figures = measured["figures"]
    assert measured["warnings"] == []
    for key in ("efficiency", "trackml_efficiency"):
        assert fraction(figures[key]) == (2 * PARTICLES, 2 * PARTICLES)
    assert figures["trackml_score"]["value"] == pytest.approx(100)
    for name in ("pt", "phi", "cot_theta", "tip", "zip"):  # the hits lie exactly on their helices
        assert abs(figures[f"pull_mean_{name}"]["value"]) + figures[f"pull_width_{name}"]["value"] < 0.2
        assert figures[f"pull_tail_{name}"]["value"] == 0
    assert 'alt="Event 21000"' in (data / "page.html").read_text()


def test_trackmls_figures_follow_the_double_majority(trackml):
    data, results = trackml
    path = data / "event000000000-truth.csv"
    truth = pandas.read_csv(path)
    in_pixels = truth[pandas.read_csv(data / "event000000000-hits.csv")["volume_id"] == 8]
    a, b, c, *_ = (list(rows.index) for _, rows in in_pixels.groupby("particle_id"))
    truth.loc[a[:2], "particle_id"] = 0  # half is no majority, so this track is a fake
    truth.loc[b, "particle_id"] = truth.loc[c[0], "particle_id"]  # two tracks, each with half of one particle
    path.with_suffix(".csv.gz").write_bytes(gzip.compress(truth.iloc[::-1, ::-1].to_csv(sep=";").encode()))
    path.unlink()
    figures = report(data, results, "--truth", data)["results"]["figures"]
    total = 2 * PARTICLES
    assert fraction(figures["trackml_efficiency"]) == (total - 3, total - 2)
    assert fraction(figures["trackml_fake_rate"]) == fraction(figures["trackml_duplicate_rate"]) == (1, total)
    assert figures["trackml_score"]["value"] == pytest.approx(100 * (total - 3) / total)


def test_damaged_trackml_files_are_named(trackml, capsys):
    data, results = trackml
    path = data / "event000021000-particles.csv"
    whole = path.read_text()
    path.write_text(whole.replace(whole.splitlines()[1].split(",")[0], "5.80964E+17"))
    assert "particles.csv: line 2: particle_id is '5.80964E+17'" in failure(capsys, results, "--truth", data)
    path.unlink()
    path.with_suffix(".csv.gz").write_bytes(gzip.compress(whole.encode())[:-20])
    assert "particles.csv.gz: it is gzipped, but is cut short" in failure(capsys, results, "--truth", data)
    shutil.move(data / "detectors.csv", results)
    assert "Name that file with --detector" in failure(capsys, results, "--truth", data)
