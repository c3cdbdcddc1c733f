"""pixeltrack-derive, and the manual's page that uses it."""

import json
import os
import re
import sys
import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from pixeltrack._derive.derived_preset import _choose_pairs
from pixeltrack._derive.main import main
from pixeltrack._derive.true_steps import _link_quantities
from support import BIN, SOURCE, run, simulate

PAGE = (SOURCE / "docs/own-detector.md").read_text()


def test_the_manuals_page_leads_to_a_preset_that_finds_the_particles(tmp_path):
    (tmp_path / "mine.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    commands = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).rstrip() + " --json report.json"
    path = os.pathsep.join((str(BIN), str(Path(sys.executable).parent), os.environ["PATH"]))
    run("sh", "-ec", commands, cwd=tmp_path, env=os.environ | {"PATH": path})
    figures = json.loads((tmp_path / "report.json").read_text())["results"]["figures"]
    assert figures["efficiency_crossing_four"]["entries"] > 1000
    assert figures["efficiency_crossing_four"]["value"] > 95
    assert figures["fake_rate"]["value"] < 2
    assert figures["duplicate_rate"]["value"] < 1
    for name in ("pt", "tip", "zip"):  # the preset has the right field and material
        assert figures[f"pull_width_{name}"]["value"] == pytest.approx(1, abs=0.2)
    assert 'alt="Event 1"' in (tmp_path / "report.html").read_text()


@pytest.fixture(scope="module")
def muons(tmp_path_factory):
    """Muons from 1 GeV up, in three barrel layers and 2 T, with next to no errors and scattering."""
    folder = tmp_path_factory.mktemp("muons")
    rest = (
        "half_length = 50\nladders = 200\nmodules_per_ladder = 1\nstagger = 0.01\nsigma = [1e-5, 1e-5]\nmaterial = 1e-6"
    )
    layers = "".join(f"[[layers]]\nkind = 'barrel'\nradius = {r}\n{rest}\n" for r in (20, 5, 10))
    (folder / "detector.toml").write_text(f"version = 1\nname = 'three'\ntesla = 2\n{layers}")
    return simulate(
        folder, "--detector", folder, "--events", 1, "--muons", 3000, "--muon-pt", 1, 2, "--muon-eta", -1, 1
    )


def test_the_windows_are_those_of_the_softest_helix_and_a_margin(muons, capsys):
    assert main([str(muons), "--triplets"]) == 0
    preset = tomllib.loads(capsys.readouterr().out)["reconstruction"]
    radius = 1 / 0.00599585
    assert (preset["detector"], preset["field"]) == ("three", pytest.approx(1 / radius, rel=1e-3))
    assert preset["links"]["max_curvature"] == pytest.approx(1.15 / radius, rel=0.01)
    assert preset["doublets"]["min_radius"] == pytest.approx(radius / 1.15, rel=0.01)
    pairs = preset["doublets"]["pairs"]
    assert list(pairs) == ["1-2", "2-0"]
    assert ("starts_triplets" in pairs["1-2"], pairs["2-0"]["starts_triplets"]) == (False, False)
    for pair, step in zip(pairs.values(), (5, 10), strict=True):
        assert pair["max_delta_iphi"] == pytest.approx(1.15 * step / (2 * radius) * 32768 / np.pi, rel=0.015)
        assert pair["max_delta_r"] == pytest.approx(1.15 * step, rel=0.01)


def test_only_the_first_events_are_used_if_so_asked(muons, tmp_path, capsys):
    gun = ("--detector", muons, "--muons", 300, "--muon-eta", -1, 1)
    presets = []
    for events in (2, 3):
        data = simulate(tmp_path / str(events), *gun, "--events", events)
        assert main([str(data), "--triplets", "--events", "2", "--threads", "1"]) == 0
        presets.append(capsys.readouterr().out)
    assert presets[0] == presets[1] and "from 600 particles" in presets[0]


def test_too_little_truth_is_refused_with_the_remedy(muons, sample, capsys):
    for arguments, cause in (
        ([muons], "only 0 primaries above 0.9 GeV cross 4 layers, and it takes 200. Take more events, or give --trip"),
        ([muons, "--triplets", "--min-pt", 3], "only 0 primaries above 3 GeV"),
        ([sample], "Give the --output of pixeltrack-sim --detector"),
    ):
        assert main(list(map(str, arguments))) == 1
        assert cause in capsys.readouterr().err


def test_the_circle_of_three_hits_is_right_also_for_a_line():
    angles = np.array([[0.1], [0.2], [0.4]])
    on_circle = np.hstack((50 * np.sin(angles), 50.3 - 50 * np.cos(angles), 0 * angles))
    on_line = np.array([[3, 0.2, 0], [6, 0.2, 0], [9, 0.2, 0]])
    found = _link_quantities(*np.stack((on_circle, on_circle * [1, -1, 1], on_line), axis=1))
    assert found["curvature"] == pytest.approx([0.02, 0.02, 0], abs=1e-9)
    assert found["dca"] == pytest.approx([0.3, 0.3, 0.2])


def test_no_pair_is_chosen_that_the_reconstruction_would_refuse():
    assert _choose_pairs(Counter({(0, 1): 9, (1, 2): 8, (2, 0): 7, (0, 2): 6, (2, 3): 2}), 3) == [
        (0, 1),
        (0, 2),
        (1, 2),
    ]
    assert len(_choose_pairs(Counter({(0, outer): 5 for outer in range(1, 40)}), 3)) == 32
