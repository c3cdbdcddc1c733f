"""The measures against truth, on tables that are small enough to count by eye."""

import math

import numpy as np
import pytest
from pixeltrack._analysis.measures import Estimate, rate, width
from support import report

MODULES = (0, 96, 320, 672, 1184)  # one in each of five layers


class Tables:
    """One event. Particle p crosses each of the modules at a local y of p / 10, and leaves a hit there."""

    def __init__(self, *collisions):
        self.collisions = [f"1,{'pileup' if i else 'hard'},{z}" for i, z in enumerate(collisions)]
        self.particles, self.crossings, self.hits, self.tracks, self.vertices = [], [], [], [], []

    def particle(self, collision=0, pt=2.0, eta=0.0, process="primary", place=None):
        """Gives the numbers of its hits. With `place`, it shares those of another particle."""
        number = len(self.particles)
        self.particles.append(f"1,{collision},{process},1,{pt},{eta},3.14,0,0,{len(MODULES)}")
        self.crossings += [
            f"1,{number},{module},0,{(number if place is None else place) / 10},0,0" for module in MODULES
        ]
        if place is None:
            self.hits += [f"1,{module},0,{number / 10},1,1,1,1,1,9000,8,8" for module in MODULES]
        return list(range(len(self.hits) - len(MODULES), len(self.hits)))

    def track(self, hits, vertex=-1, pt=2.0, phi=3.14, tip=0.0):
        self.tracks.append(f"1,{' '.join(map(str, hits))},good,1,{pt},0,{phi},{tip},0,1,1e-6,1e-6,1e-4,1,1,{vertex}")

    def vertex(self, z, *collisions, weight=1):
        """With a new particle and its track from each of the collisions."""
        for collision in collisions:
            self.track(self.particle(collision), len(self.vertices))
        self.vertices.append(f"1,{z},{weight},1,1,1")

    def measure(self, folder):
        counts = f"1,5,0,{len(self.hits)},{len(self.tracks)},{len(self.tracks)},{len(self.vertices)},ok,0"
        variances = "var_phi,var_tip,var_qpt,var_cot,var_zip"
        for name, columns, rows in (
            ("events", "modules,words,hits,ntuplets,tracks,vertices,status,errors", [counts]),
            ("hits", "module,x_local,y_local,var_x,var_y,x,y,z,charge,size_x,size_y", self.hits),
            ("tracks", f"hits,quality,charge,pt,eta,phi,tip,zip,chi2,{variances},vertex", self.tracks),
            ("vertices", "z,weight,chi2,ndof,pt2", self.vertices),
            ("true_collisions", "kind,z", self.collisions),
            ("true_particles", "collision,process,charge,pt,eta,phi,tip,zip,layers", self.particles),
            ("true_crossings", "particle,module,x_local,y_local,length_x,length_y", self.crossings),
        ):
            (folder / f"{name}.csv").write_text("\n".join([f"event,{columns}", *rows, ""]))
        return report(folder, folder, "--truth", folder)["results"]


def fraction(estimate):
    return round(estimate["value"] * estimate["entries"] / 100), estimate["entries"]


def test_tracks_are_counted_by_the_stated_rules(tmp_path):
    tables = Tables(0, 1)
    a, b, c, d = (tables.particle(collision) for collision in (0, 0, 1, 1))
    tables.particle(1, pt=1, place=3)  # flies with d, whose track cannot count for both
    soft, forward, secondary = tables.particle(pt=0.8), tables.particle(eta=2.6), tables.particle(process="decay")
    tables.track(a[:3])
    tables.track(a[1:])  # better, so the one above is a duplicate
    tables.track(b[:3] + c[3:4])  # 75 % is not enough
    tables.track(c[:4] + b[4:])  # 80 % is
    tables.track(d)
    tables.track(soft, pt=0.8)
    tables.track(secondary)
    tables.track(forward[:2] + soft[2:3], pt=0.6)
    results = tables.measure(tmp_path)
    expected = {
        "efficiency": (3, 5),
        "efficiency_hard": (1, 2),
        "fake_rate": (1, 6),
        "fake_rate_all": (2, 8),
        "duplicate_rate": (1, 6),
    }
    assert {key: fraction(results["figures"][key]) for key in expected} == expected
    filled = {
        key: [fraction(p) for p in curve["points"] if p["value"] is not None]
        for key, curve in results["curves"].items()
    }
    assert filled["efficiency_vs_pt"] == [(1, 1), (0, 1), (3, 4)]
    assert filled["efficiency_vs_eta"] == [(3, 5), (0, 1)]
    assert filled["efficiency_vs_phi"] == [(3, 5)]


def test_residuals_have_their_units_and_wrap_round_in_phi(tmp_path):
    tables = Tables(0)
    for sign in (1, -1) * 10:
        phi = math.remainder(3.14 + sign * 0.003, math.tau)
        tables.track(tables.particle(), pt=1 / (0.5 + sign * 0.02), phi=phi, tip=0.0005 + sign * 0.001)
    figures = tables.measure(tmp_path)["figures"]
    expected = {"resolution_pt": 4, "resolution_phi": 3, "resolution_tip": 10, "pull_width_pt": 2, "pull_mean_tip": 0.5}
    assert {key: figures[key]["value"] for key in expected} == pytest.approx(expected, rel=1e-3)


def test_pulls_show_their_tails_and_where_in_pt_those_are(tmp_path):
    tables = Tables(0)
    for sign in (1, -1) * 10:
        tables.track(tables.particle(), tip=sign * 0.001)
    for pull in (4.9, 5.1, -300, 0.1):
        tables.track(tables.particle(pt=1000), pt=1000, tip=pull * 0.001)
    results = tables.measure(tmp_path)
    assert fraction(results["figures"]["pull_tail_tip"]) == (2, 24)
    assert fraction(results["figures"]["pull_tail_zip"]) == (0, 24)
    tail, mean, width = (
        [point for point in results["curves"][f"pull_{kind}_tip_vs_pt"]["points"] if point["value"] is not None]
        for kind in ("tail", "mean", "width")
    )
    assert list(map(fraction, tail)) == [(0, 20), (2, 4)]
    assert [point["value"] for point in mean + width] == pytest.approx([0, 2.5, 1], abs=1e-4)


def test_a_vertex_is_pulled_by_its_weight(tmp_path):
    tables = Tables(*range(21))
    for collision, pull in enumerate([2.5, -1.5] * 10 + [-8]):
        tables.vertex(collision + pull * 0.005, collision, weight=0.005**-2)
    figures = tables.measure(tmp_path)["figures"]
    assert fraction(figures["vertex_pull_tail_z"]) == (1, 21)
    assert [figures[f"vertex_pull_{kind}_z"]["value"] for kind in ("mean", "width")] == pytest.approx([0.5, 2], 1e-3)


def test_vertices_are_counted_by_the_stated_rules(tmp_path):
    tables = Tables(0, 1, 1.05, 3, 5, 7)
    tables.vertex(1.01, 1, 1, 1, 2, 2)  # merged, and ahead of the hard one
    tables.vertex(0, 0, 0, 0, 1)  # a stray track merges nothing
    tables.vertex(3.02, 3, 3)
    tables.vertex(2.98, 3, 3, 3)  # split
    tables.vertex(5.2, 4, 4)  # too far
    tables.particle(5)  # too little to be seen
    results = tables.measure(tmp_path)
    expected = {
        "vertex_efficiency": (3, 5),
        "vertex_merge_rate": (1, 4),
        "vertex_split_rate": (1, 3),
        "vertex_fake_rate": (1, 5),
        "hard_collision_first": (0, 1),
    }
    assert {key: fraction(results["figures"][key]) for key in expected} == expected
    microns = 10 * (np.flatnonzero(results["histograms"]["vertex_residual_z"]["counts"]) - 31)
    np.testing.assert_allclose(microns, [-200, 0, 100], atol=10)


def test_binomial_intervals():
    assert rate(np.array([], bool)) == Estimate(0)
    assert rate(np.ones(9, bool)) == Estimate(9, 1, 0.9, 1)
    many = rate(np.arange(10_000) < 2000)
    assert (many.low, many.high) == pytest.approx((0.196, 0.204), abs=1e-4)


def test_the_interval_of_a_width_covers_the_true_one_as_often_as_it_says():
    samples = np.random.default_rng(1).normal(5, 2, (400, 500))
    assert np.mean([estimate.low < 2 < estimate.high for estimate in map(width, samples)]) == pytest.approx(
        0.68, abs=0.07
    )
