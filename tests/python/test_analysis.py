"""Matching and the report's figures on results in memory, and the errors of changes."""

import dataclasses
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas
import pixeltrack
import pytest
from pixeltrack import Error, Event, EventError, Truth, match, measure, read_results, read_truth
from pixeltrack._analysis.changes import change, histogram_change
from pixeltrack._analysis.measures import GROUPS, Histogram, mean, rate, width
from support import SOURCE, reconstruct, report, run, simulate


@pytest.fixture
def results(client, events):
    return list(client.stream(events, hits=True))


@pytest.fixture
def truth(sample):
    return list(read_truth(sample))


def numbers(measurement):
    return {key: (each.value, each.low, each.high, each.entries) for key, each in measurement.figures.items()}


def test_results_in_memory_give_the_figures_of_the_report(results, truth, sample, tables, tmp_path):
    expected = report(tmp_path, tables, "--truth", sample)["results"]
    figures = {key: (it["value"], it["low"], it["high"], it["entries"]) for key, it in expected["figures"].items()}
    assert figures["efficiency"][0] > 80
    for measured in (
        measure(results, truth),
        measure(iter(results), sample),
        measure(tables, iter(truth)),
        pickle.loads(pickle.dumps(measure(results, truth))),
    ):
        assert measured.events == {"ok": 4} and measured.warnings == []
        assert numbers(measured).keys() == figures.keys()
        for key, found in numbers(measured).items():  # the tables keep pT, and not q/pT, to the last bit
            assert found == pytest.approx(figures[key], rel=1e-4, abs=1e-5), key
        points = [point["value"] for point in expected["curves"]["efficiency_vs_eta"]["points"]]
        assert [point.value for point in measured.curves["efficiency_vs_eta"].points] == points
    assert measure(results[::-1], truth).figures["efficiency"] == measure(results, truth).figures["efficiency"]
    assert "efficiency" not in measure(results).figures


def particles_of_hit(hits, hit, crossings):
    """The rule of docs/simulation.md, written plainly."""
    near = crossings.module == hits.module[hit]
    for axis, pitch in (("x", 0.01), ("y", 0.015)):
        distance = abs(getattr(hits, f"{axis}_local")[hit] - crossings[f"{axis}_local"])
        near &= 2 * distance <= (abs(getattr(hits, f"size_{axis}")[hit]) / 8 + 1) * pitch + crossings[f"length_{axis}"]
    return set(crossings.particle[near].tolist())


def test_each_track_gets_a_particle_that_made_most_of_its_hits(tmp_path):
    data = simulate(tmp_path / "data", "--events", 1, "--pileup", 50, "--broken-clusters", 0.3)
    (result,) = read_results(reconstruct(data, tmp_path / "results"), rejected_tracks=True)
    (truth,) = read_truth(data)
    matches = match(result, truth)
    owners = [particles_of_hit(result.hits, hit, truth.crossings) for hit in range(len(result.hits))]
    for hits, found in zip(result.tracks.hits, matches.particle, strict=True):
        own = [owners[hit] for hit in hits if hit >= 0]
        shares = {particle: sum(particle in each for each in own) / len(own) for particle in set().union(*own)}
        assert shares[found] == max(shares.values()) > 0.75 if found >= 0 else max(shares.values(), default=0) <= 0.75
    best = np.flatnonzero((matches.particle >= 0) & ~matches.duplicate & (result.tracks.quality == "good"))
    assert len(best) == np.count_nonzero(matches.track >= 0) > 300
    assert (matches.track[matches.particle[best]] == best).all()
    assert np.median(abs(result.tracks.pt[best] / truth.particles.pt[matches.particle[best]] - 1)) < 0.05
    real = matches.collision >= 0
    assert abs(result.vertices.z[real] - truth.collisions.z[matches.collision[real]]).max() < 0.1


def test_a_truth_that_is_used_again_notices_other_hits(sample, results, truth, tmp_path):
    fewer = reconstruct(sample, tmp_path, settings="reconstruction.clusters.threshold = 25000")
    first = numbers(measure(results, truth))
    assert numbers(measure(fewer, truth)) == numbers(measure(fewer, sample)) != first
    assert numbers(measure(results, truth)) == first


def test_truth_may_be_given_as_columns(sample, results, truth):
    frames = [pandas.read_csv(sample / f"true_{name}.csv").query("event == 2") for name in ("collisions", "particles")]
    crossings = {name: column.tolist() for name, column in dict(truth[1].crossings).items()}
    own = Truth(2, *frames, crossings)
    np.testing.assert_array_equal(match(results[1], own).particle, match(results[1], truth[1]).particle)
    for wrong, cause in (
        ({"particle": [10**6] * len(own.crossings)}, "crossings: event 2 names particle 1000000"),
        ({"module": [0.5] * len(own.crossings)}, "has a wrong module: 0.5 is no whole number"),
        ({"x_local": [0]}, "x_local of another shape"),
        ({"x_local": [np.nan] * len(own.crossings)}, "x_local that is not finite"),
    ):
        with pytest.raises(ValueError, match=cause):
            Truth(2, *frames, crossings | wrong)
    with pytest.raises(ValueError, match="particles: event 2 lacks the column eta"):
        Truth(2, frames[0], frames[1].drop(columns="eta"), crossings)
    with pytest.raises(ValueError, match="has the kind 'soft', not one of hard"):
        Truth(2, frames[0].assign(kind="soft"), frames[1], crossings)


def test_truth_as_columns_may_name_its_detector(tmp_path):
    detector = SOURCE / "config/detectors/cms-phase2"
    data = simulate(tmp_path / "data", "--detector", detector / "detector.toml", "--events", 1, "--pileup", 2)
    results = reconstruct(data, tmp_path, "--hits", data / "hits.csv", "--preset", "phase2")
    (read,) = read_truth(data)
    tables = read.collisions, read.particles, {name: read.crossings[name] for name in ("particle", "module", "hit")}
    efficiency = measure(results, [Truth(1, *tables, detector=detector)]).figures["efficiency"]
    assert efficiency == measure(results, data).figures["efficiency"] and efficiency.denominator.endswith("|η| < 4")
    with pytest.raises(ValueError, match="does not exist in the detector cms-phase1"):
        Truth(1, *tables)


def test_wrong_use_is_named(client, events, results, truth, sample, tables):
    with pytest.raises(Error, match="hits=True"):
        measure(client.stream(events), truth)
    with pytest.raises(Error, match="the truth is of other events"):
        match(results[0], truth[1])
    with pytest.raises(Error, match="the truth lacks event 4"):
        measure(results, truth[:3])
    with pytest.raises(Error, match="lacks event 3. The results must be of these events, and in the same order"):
        measure(results[::-1], sample)
    with pytest.raises(Error, match="it holds no truth"):
        measure(results, tables)
    with pytest.raises(ValueError, match="several events of one number"):
        measure(results, truth + truth)
    with pytest.raises(ValueError, match="but one is of Event"):
        measure(events)
    with pytest.raises(ValueError, match=r"give \[result\]"):
        measure(results[0], truth)


def test_events_without_a_result_are_left_out(results, truth):
    measured = measure([*results[:3], EventError(Event(number=4), "too_busy", "")], truth)
    assert measured.events == {"ok": 3, "too_busy": 1} and "1 of 4 events" in measured.warnings[0]
    assert numbers(measured) == numbers(measure(results[:3], truth))
    assert measure([], truth).figures["efficiency"].value is None


def test_grades_and_scores_tell_what_another_limit_would_give(sample, tables, tmp_path):
    data = simulate(tmp_path / "data", "--events", 2, "--pileup", 50)

    def clean(name, least):
        text = (SOURCE / "config/clean.toml").read_text().replace('weights = "', f'weights = "{SOURCE}/config/')
        lines = [f"min_score = {least}" if line.startswith("min_score") else line for line in text.splitlines()]
        return measure(reconstruct(data, tmp_path / name, settings="\n".join(lines)), data)

    strict, open_ = clean("strict", 0.95), clean("open", 0)
    assert strict.figures["tight_tracks_per_event"].value > 0
    for key in ("efficiency", "fake_rate"):
        points = strict.curves[f"{key}_vs_score"].points
        assert points[-1].value == strict.figures[key].value
        assert points[0].value == strict.figures[f"{key}_tight"].value == open_.figures[key].value
    assert strict.figures["efficiency"].value < strict.figures["efficiency_tight"].value
    plain = measure(tables, sample)
    assert not [key for key in (*plain.figures, *plain.curves) if "tight" in key or "score" in key]


ESTIMATORS = {"rate": lambda values, groups: rate(values > 0.5, groups), "mean": mean, "width": width}


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("shared", [0.995, 0])
def test_the_error_of_a_change_is_its_spread_over_many_samples(name, shared):
    """Both results measure the same, so each change is chance. An event's entries go together, and some are lost."""
    random, estimate = np.random.default_rng(1), ESTIMATORS[name]
    groups = np.repeat(np.arange(200) % GROUPS, 20)

    def draw():
        return random.normal(0, 0.9, len(groups)) + np.repeat(random.normal(0, 0.45, 200), 20)

    changes, own = [], []
    for _ in range(300):
        first, kept = draw(), random.random(len(groups)) < 0.99
        second = shared * first + np.sqrt(1 - shared**2) * draw()
        ours = estimate(first, groups)
        changes.append(change(ours, estimate(second[kept], groups[kept])))
        own.append((ours.high - ours.low) / 2)
    assert np.std([each.value / each.error for each in changes]) == pytest.approx(1, abs=0.15)
    ratio = np.mean([each.error for each in changes]) / np.mean(own)
    assert ratio < 0.6 if shared else ratio > 1.3


def test_a_change_in_few_events_or_entries_is_not_overrated():
    groups = np.arange(3000) % GROUPS
    rare = rate(np.arange(3000) < 30, groups)
    assert change(rate(np.zeros(20, bool), groups[:20]), rare).significance < 1
    few = change(rate(np.arange(3000) < 60, groups % 3), rate(np.arange(3000) < 30, groups % 3))
    assert not few.paired and few.error == pytest.approx(np.sqrt(90) / 3000, rel=0.02)
    assert dataclasses.astuple(change(rare, rare)) == (0, 0, True)


def test_a_histogram_changes_only_where_its_entries_do():
    values, groups = np.random.default_rng(1).uniform(0, 3, 6000), np.arange(6000) % 100
    kept = (values < 2) | (np.arange(6000) >= 75)
    histograms = [Histogram("", 3, 0, 3).fill(values[rows], groups[rows]) for rows in (kept, slice(None))]
    changes, errors = histogram_change(histograms, [np.bincount(np.arange(100), minlength=GROUPS)] * 2)
    lost = np.count_nonzero(~kept) / 100
    assert [*changes, *errors] == pytest.approx([0, 0, -lost, 0, 0, np.sqrt(lost * (1 - lost) / 99)])


def test_the_manuals_example_runs(sample, tables, tmp_path):
    (tmp_path / "sample").symlink_to(sample)
    (tmp_path / "results").symlink_to(tables)
    example = re.search("```python\n(.*?)```", (SOURCE / "docs/analysis.md").read_text(), re.DOTALL)[1]
    output = run(sys.executable, "-c", example, cwd=tmp_path)
    assert f"efficiency {measure(tables, sample).figures['efficiency'].value:.1f} %" in output
    assert len(list(read_results(tmp_path / "results.parquet"))) == 4


def test_every_public_name_exists_and_the_heavy_libraries_load_late():
    assert all(getattr(pixeltrack, name) and name in dir(pixeltrack) for name in pixeltrack.__all__)
    loaded = run(sys.executable, "-c", "import sys, pixeltrack; print(*sys.modules)").split()
    assert {"pandas", "pyarrow", "matplotlib"}.isdisjoint(loaded)


def test_a_reader_that_is_dropped_leaves_no_file_open(sample, tables):
    code = f"import pixeltrack as p; next(p.read_results({str(tables)!r})); next(p.read_truth({str(sample)!r}))"
    assert (
        subprocess.run([sys.executable, "-W", "always::ResourceWarning", "-c", code], capture_output=True).stderr == b""
    )
