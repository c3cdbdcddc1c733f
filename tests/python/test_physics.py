"""The physics regression: seeded events at pile-up 50, held against their truth.

Each limit lies about three statistical errors from what these events give. docs/physics.md has the figures of more.
"""

import gzip
import math
import re

import pytest
from support import SOURCE, preset_text, reconstruct, reference_data, report, simulate


def at_least(floor):
    return floor, math.inf


def at_most(ceiling):
    return 0, ceiling


LIMITS = {
    "efficiency": at_least(93.5),
    "efficiency_central": at_least(94),
    "efficiency_hard": at_least(91),
    "fake_rate": at_most(37.5),
    "duplicate_rate_all": at_most(0.06),
    "resolution_pt": at_most(4.5),
    "resolution_pt_central": at_most(2.7),
    "resolution_phi": at_most(2.5),
    "resolution_cot_theta": at_most(3.8),
    "resolution_tip": at_most(69),
    "resolution_zip": at_most(119),
    "vertex_efficiency": at_least(72),
    "vertex_resolution_z": at_most(52),
    "vertex_merge_rate": at_most(21),
    "vertex_split_rate": at_most(6),
    "vertex_fake_rate": at_most(2),
    "hard_collision_first": at_least(90),
}
QUADRUPLET_LIMITS = LIMITS | {
    "efficiency": at_least(80),
    "efficiency_central": at_least(84),
    "efficiency_hard": at_least(78.5),
    "fake_rate": at_most(1.1),
}


@pytest.fixture(scope="module")
def collisions(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("collisions"), "--events", 12, "--pileup", 50, "--seed", 1)


@pytest.fixture
def breaches(collisions, tmp_path):
    """Gives the figures that lie beyond their limits."""

    def measure(settings, limits):
        results = reconstruct(collisions, tmp_path, settings=settings)
        figures = report(tmp_path, results, "--truth", collisions)["results"]["figures"]
        values = {key: figures[key]["value"] for key in limits}
        return {key: value for key, value in values.items() if not limits[key][0] <= value <= limits[key][1]}

    return measure


def test_the_default_settings(breaches):
    assert breaches("", LIMITS) == {}


def test_quadruplets(breaches):
    assert breaches((SOURCE / "config" / "quadruplets.toml").read_text(), QUADRUPLET_LIMITS) == {}


def test_clean_has_few_fakes_and_honest_errors(breaches):
    pulls = [f"pull_width_{name}" for name in ("pt", "phi", "cot_theta", "tip", "zip")] + ["vertex_pull_width_z"]
    limits = LIMITS | {"efficiency": at_least(93), "fake_rate": at_most(2.5), "vertex_split_rate": at_most(9)}
    assert breaches(preset_text("clean"), limits | dict.fromkeys(pulls, (0.85, 1.2))) == {}


def test_the_presets_of_run_3(breaches):
    assert breaches(preset_text("run3"), {"efficiency": at_least(94), "fake_rate": (27, 35)}) == {}
    assert breaches(preset_text("heavy-ion"), {"efficiency": (62, 72), "fake_rate": at_most(0.2)}) == {}


def test_morphing_mends_broken_clusters(tmp_path):
    flags = ("--events", 2, "--muons", 300, "--muon-pt", 5, 50, "--muon-eta", 1.9, 2.4, "--broken-clusters", 0.8)
    muons = simulate(tmp_path / "muons", *flags)

    def badly_measured(settings):
        results = reconstruct(muons, tmp_path / "results", settings=settings)
        return report(tmp_path, results, "--truth", muons)["results"]["figures"]["pull_tail_zip"]["value"]

    unmended = re.sub("0b[01]+", "0", preset_text("run3"))
    assert badly_measured(preset_text("run3")) < 1 < 5 < badly_measured(unmended)


def test_clean_on_a_simulation_that_it_was_not_trained_on(tmp_path):
    data = tmp_path / "pythia"
    data.mkdir()
    for file in (*reference_data("pythia").iterdir(), *reference_data("cms").glob("*.bin")):
        if not (target := data / file.name.removesuffix(".gz")).exists():
            target.write_bytes(gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes())
    results = reconstruct(data, tmp_path / "results", settings=preset_text("clean"))
    figures = report(tmp_path, results, "--truth", data)["results"]["figures"]
    assert figures["efficiency"]["value"] > 92.7
    assert figures["fake_rate"]["value"] < 5


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("doublets.max_z0 = 8", {"efficiency"}),
        ("links.layer0_max_dca = 0.3\nlinks.fishbone_cos2 = 1", {"fake_rate", "duplicate_rate_all"}),
        ("field = 0.0116\nvertices.max_distance = 0.005", {"resolution_pt_central", "vertex_split_rate"}),
    ],
)
def test_a_broken_cut_fails(breaches, settings, expected):
    assert breaches(f"[reconstruction]\n{settings}", LIMITS).keys() >= expected
