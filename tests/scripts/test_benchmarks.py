import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("PIXELTRACK_BIN", ROOT / "build" / "bin"))
MICRO = BIN.parent / "tests" / "micro_benchmarks"
NOISY = [100, 104, 108, 112, 190]


def compare(tmp_path, old, new):
    return subprocess.run(
        [ROOT / "scripts" / "compare-benchmarks", write(tmp_path / "old.json", old), write(tmp_path / "new.json", new)],
        capture_output=True,
        text=True,
    )


def write(file, runs):
    file.write_text(json.dumps({"benchmarks": runs}))
    return file


def repetitions(times, name="stages/cpu", fit=None):
    return [
        {"run_type": "iteration", "run_name": name + "/real_time", "real_time": time, "fit_us": fit or 10}
        for time in times
    ]


@pytest.mark.parametrize(("times", "status"), [(NOISY, 0), ([50] * 5, 0), ([117] + [300] * 4, 0), ([118] * 5, 1)])
def test_only_a_regression_beyond_the_noise_fails(tmp_path, times, status):
    assert compare(tmp_path, repetitions(NOISY), repetitions(times)).returncode == status


def test_one_slower_stage_fails(tmp_path):
    outcome = compare(tmp_path, repetitions(NOISY), repetitions(NOISY, fit=11))
    assert outcome.returncode == 1
    assert "| stages/cpu/fit | 10.00 | 11.00 | **slower** |" in outcome.stdout


@pytest.mark.parametrize(
    ("new", "cause"),
    [(repetitions(NOISY, "other"), "in common"), (repetitions([1]), "1 repetitions"), ([{}], "not the JSON")],
)
def test_runs_that_cannot_be_compared_do_not_pass(tmp_path, new, cause):
    outcome = compare(tmp_path, repetitions(NOISY), new)
    assert outcome.returncode == 2
    assert cause in outcome.stderr


@pytest.mark.parametrize("flag", ["--json", "--against"])
def test_too_few_rounds_are_refused_before_the_old_figures_are_touched(tmp_path, flag):
    old = write(tmp_path / "old.json", repetitions(NOISY))
    before = old.read_text()
    outcome = subprocess.run([ROOT / "scripts" / "bench", "--rounds", "4", flag, old], capture_output=True, text=True)
    assert outcome.returncode == 2
    assert "--rounds of at least 5" in outcome.stderr
    assert old.read_text() == before


def test_the_docs_list_the_benchmarks():
    listing = subprocess.check_output([MICRO, "--markdown"], text=True)
    assert "`stages`" in listing
    assert listing + "\n" in (ROOT / "docs" / "benchmarks.md").read_text() + "\n"


def test_each_benchmark_runs_on_the_back_ends_that_are_available():
    output = subprocess.check_output([MICRO, "--benchmark_min_time=0", "--benchmark_format=json"])
    runs = {run["run_name"].removesuffix("/real_time"): run for run in json.loads(output)["benchmarks"]}
    assert runs["stages/cpu"]["links_us"] > 0
    assert "write_reply/host" in runs
    listing = subprocess.check_output([BIN / "pixeltrack-standalone", "--list-backends"], text=True)
    available = {name for name, state, *_ in map(str.split, listing.splitlines()) if state == "available"}
    assert {name.split("/")[1] for name in runs if name.startswith("launch_one")} == available - {"cpu", "checked"}
