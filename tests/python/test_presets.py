"""The physics of the presets for other detectors than Phase-1. docs/physics.md has their figures."""

import pytest
from support import SOURCE, reconstruct, reference_data, report, simulate

PHASE2 = SOURCE / "config/detectors/cms-phase2/detector.toml"


def measure(data, folder, preset, *flags):
    settings = (SOURCE / "config" / f"{preset}.toml").read_text()
    results = reconstruct(data, folder / "results", *flags, settings=settings)
    figures = report(folder, results, "--truth", data)["results"]["figures"]
    return {key: figure["value"] for key, figure in figures.items() if figure}


def test_phase2_finds_the_toys_particles_at_pile_up_200_with_honest_errors(tmp_path):
    data = simulate(tmp_path / "toy", "--detector", PHASE2, "--events", 1, "--pileup", 200)
    figures = measure(data, tmp_path, "phase2", "--hits", data / "hits.csv")
    assert figures["efficiency_crossing_four"] > 97.5
    assert figures["fake_rate"] < 1
    for parameter in ("pt", "phi", "cot_theta", "tip", "zip"):
        assert figures[f"pull_width_{parameter}"] == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize(("preset", "least_score"), [("trackml", 35), ("trackml-low-pt", 90)])
def test_trackml_presets_find_the_challenges_particles(tmp_path, preset, least_score):
    source, data = reference_data("trackml"), tmp_path / "events"
    data.mkdir()
    for file in (*source.glob("detectors.csv*"), *source.glob("event000021000-*")):
        (data / file.name).symlink_to(file)
    figures = measure(data, tmp_path, preset, "--trackml", data)
    assert figures["trackml_efficiency"] > 97.5
    assert figures["trackml_fake_rate"] < 0.6
    assert figures["trackml_duplicate_rate"] < 0.2
    assert figures["trackml_score"] > least_score
