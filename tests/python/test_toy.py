"""pixeltrack-sim on detectors that a file describes, and in the order of chips."""

import subprocess

import numpy as np
import pandas
import pixeltrack
import pytest
from support import BIN, PATIENCE, SOURCE, reconstruct, simulate

PHASE2 = SOURCE / "config/detectors/cms-phase2"
HEAD = "version = 1\nname = 'toy'\ntesla = 2\nbeam_spot = [0.1, 0, 2]\n"


def barrel(radius, more=""):
    shape = f"radius = {radius}\nhalf_length = 60\nladders = 16\nmodules_per_ladder = 3"
    return f"[[layers]]\nkind = 'barrel'\n{shape}\n{more}\n"


def toy(folder, description, *flags):
    """The hits, each with the columns of its crossing and its particle, or NaN if it is noise."""
    folder.mkdir(exist_ok=True)
    (folder / "detector.toml").write_text(description)
    simulate(folder, "--detector", folder / "detector.toml", *flags)
    assert (folder / "detector.toml").read_text() == description
    tables = (pandas.read_csv(folder / f"{name}.csv") for name in ("hits", "true_crossings", "true_particles"))
    return next(tables).merge(next(tables), "left").merge(next(tables), "left", on=["event", "particle"])


def test_hits_have_the_stated_errors_and_noise(tmp_path):
    hits = toy(tmp_path, HEAD + barrel(5, "sigma = [0.002, 0.01]"), "--muons", 3000, "--events", 2, "--noise", 0.25)
    real = hits.dropna()
    assert len(hits) / len(real) == pytest.approx(1.25, abs=0.025)
    ladder, place = np.divmod(real["module"], 3)
    turned = (real["x"] + 0.1 + 1j * real["y"]).to_numpy() * np.exp(-2j * np.pi * ladder.to_numpy() / 16)
    assert turned.real == pytest.approx(np.where(ladder % 2, 5.05, 4.95), abs=1e-4)
    for error, sigma, variance in (
        (turned.imag - real["x_local"], 0.002, "var_x"),
        (real["z"] + 2 - 40 * (place - 1) - real["y_local"], 0.01, "var_y"),
    ):
        assert (error.mean(), error.std()) == pytest.approx((0, sigma), abs=0.05 * sigma)
        assert hits[variance].to_numpy() == pytest.approx(sigma**2)


@pytest.mark.parametrize("material", [0.005, 0.05])
def test_particles_bend_in_the_field_and_scatter_as_highland_says(tmp_path, material):
    layers = "".join(barrel(r, f"sigma = [1e-6, 1e-6]\nmaterial = {material}\noverlap = 0") for r in (10, 20, 30))
    gun = ("--muons", 4000, "--muon-pt", 2, 2, "--muon-eta", 0, 0)
    hits = toy(tmp_path, HEAD + layers, "--events", 1, "--noise", 0, *gun)
    hits = hits[(hits["layers"] == 3) & (hits.groupby("particle")["hit"].transform("size") == 3)]
    hits = hits.sort_values(["particle", "module"])
    across, z, charge = (
        np.reshape(c.to_numpy(), (-1, 3)) for c in (hits["x"] + 1j * hits["y"], hits["z"], hits["charge"])
    )
    steps = np.diff(across)
    kink = np.diff(np.diff(z) / np.abs(steps))
    assert kink.std() == pytest.approx(0.0136 / 2 * material**0.5 * (1 + 0.038 * np.log(material)), rel=0.05)
    curvature = 2 * np.sin(np.angle(steps[:, 0] / steps[:, 1])) / np.abs(steps.sum(axis=1))
    assert np.mean(charge[:, 0] * curvature) == pytest.approx(0.299792458 * 2 / 2 / 100, rel=0.01)


def test_a_tiled_disk_has_no_gaps_and_may_lie_beyond_the_collisions(tmp_path):
    disk = "[[layers]]\nkind = 'disk'\nz = [200]\ninner_radius = 10\nouter_radius = 70\nrings = [5, 12, 17]\n"
    gun = ("--muons", 3000, "--muon-pt", 20, 30, "--muon-eta", 1.9, 3.3)
    hits = toy(tmp_path, HEAD + disk, "--events", 1, "--noise", 0, *gun)
    assert hits["particle"].nunique() == 3000
    assert set(hits["module"]) == set(range(34))
    assert len(hits) < 1.2 * 3000


def test_phase2_has_cmssws_layers_and_an_event_depends_on_its_seed_alone(tmp_path):
    description = (PHASE2 / "detector.toml").read_text()
    hits = toy(tmp_path / "two", description, "--events", 2, "--pileup", 20)
    counts = [216, 216, 180, 252] + 2 * (8 * [108] + 4 * [176])
    layers = hits.groupby(np.searchsorted(np.cumsum(counts), hits["module"], "right"))
    disks = [25, 32, 41, 53, 67, 84, 111, 140, 175, 201, 231, 265]
    for extreme in (layers["z"].min(), layers["z"].max()):
        assert list(extreme[4:]) == pytest.approx(disks + [-z for z in disks], abs=0.2)
    simulate(tmp_path / "one", "--detector", PHASE2, "--events", 1, "--pileup", 20)
    assert (tmp_path / "two/hits.csv").read_text().startswith((tmp_path / "one/hits.csv").read_text() + "2,0,")
    assert (tmp_path / "one/detector.toml").read_text() == description


@pytest.mark.parametrize(
    ("description", "flags", "cause"),
    [
        (HEAD.replace("tesla = 2\n", "") + barrel(5), [], "has no `tesla`"),
        (HEAD + "[[layers]]\nkind = 'disk'\nmodules = [[0, 0, 9, 1, 0, 0, 0, 1, 0]]", [], "0 has no `module_size`"),
        (HEAD + barrel(5), ["--noise", "nan"], "the noise is nan"),
        (HEAD + barrel(5), ["--word-order", "chips"], "excludes"),
    ],
)
def test_what_cannot_be_simulated_is_refused_before_anything_is_written(tmp_path, description, flags, cause):
    (tmp_path / "my.toml").write_text(description)
    command = [BIN / "pixeltrack-sim", "--detector", "my.toml", "--output", "out", *flags]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=PATIENCE)
    assert done.returncode != 0
    assert cause in done.stderr
    assert not (tmp_path / "out").exists()


def test_one_kind_of_data_set_does_not_replace_the_other(sample, tmp_path):
    toy(tmp_path, HEAD + barrel(5), "--events", 1)
    for flags in (["--output", tmp_path], ["--output", sample, "--detector", tmp_path]):
        done = subprocess.run([BIN / "pixeltrack-sim", *flags], capture_output=True, text=True, timeout=PATIENCE)
        assert "the conditions of another kind of detector" in done.stderr


def test_words_in_the_order_of_chips_give_the_same_tracks(tables, events, tmp_path):
    other = simulate(tmp_path / "chips", "--events", 4, "--pileup", 4, "--seed", 1, "--word-order", "chips")
    assert (reconstruct(other, tmp_path / "tables") / "tracks.csv").read_text() == (tables / "tracks.csv").read_text()

    def is_by_chip(event):
        payloads = (np.frombuffer(fragment, "<u4")[2:-2] for _, fragment in event.fragments)
        return all((np.diff(words[words > 0].astype(int)) > 0).all() for words in payloads)

    assert all(map(is_by_chip, pixeltrack.read_raw(other / "raw.bin")))
    assert not any(map(is_by_chip, events))
