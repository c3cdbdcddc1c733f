"""Packs the bundle of scripts/gpu-check from this build, and runs it with small counts and without a GPU."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("PIXELTRACK_BIN", ROOT / "build" / "bin"))
STDPAR = BIN.parent / "lib" / "pixeltrack" / "libpixeltrack-stdpar.so"
INTERPRETED = BIN.parent / "tests" / "interpreter" / "module" / "libpixeltrack-cuda.so"
SMALL = "--events 6 --seconds 0.02 --batch-sizes 1,2 --streams 2".split()

# These two start the program as NVIDIA's tools do. The CSV has the form of Nsight Compute 2025.4's.
MOCK_NCU = r"""#!/bin/bash
while [[ $1 != --log-file ]]; do [[ $1 == --metrics ]] && metric=${2%%,*}; shift; done
cat >"$2" <<END
==PROF== Connected to process 1
"ID","Kernel Name","Block Size","$metric"
"","","","ns"
"0","void kernel<FindLinks>(Launch)","(128, 1, 1)","900"
"1","void kernel<FindLinks>(Launch)","(128, 1, 1)","41,000"
"2","void kernel<MakeHits>(Launch)","(128, 1, 1)","3000"
END
exec "${@:3}"
"""
MOCK_SANITIZER = """#!/bin/bash
"${@:5}" || exit
[[ $2 != racecheck ]] || { echo "========= RACECHECK SUMMARY: 1 hazard displayed" && exit "$4"; }
"""


def pack(folder: Path, *flags: object) -> Path:
    data = folder / "small sample"
    simulate = [BIN / "pixeltrack-sim", "--output", data, *"--events 2 --pileup 1 --seed 1".split()]
    subprocess.run(simulate, check=True)
    command = [ROOT / "scripts" / "gpu-check", "--data", data, "--output", folder / "bundle.tar", *flags]
    subprocess.run([str(word) for word in command], env=os.environ | {"PIXELTRACK_BIN": str(BIN)}, check=True)
    subprocess.run(["tar", "xf", "bundle.tar"], cwd=folder, check=True)
    return folder / "pixeltrack-gpu-check" / "run"


def check(run: Path, results: Path, *flags: object) -> tuple[int, dict[str, Any], dict[str, str]]:
    """Gives the exit status, the steps' results and the archive's files."""
    status = subprocess.run([str(word) for word in (run, "--results", results, *SMALL, *flags)]).returncode
    (archive,) = results.iterdir()
    with tarfile.open(archive) as tar:
        files = {m.name.partition("/")[2]: file.read().decode() for m in tar if (file := tar.extractfile(m))}
    return status, json.loads(files["results.json"])["steps"], files


def with_status(steps: dict[str, Any], status: str) -> set[str]:
    return {name for name, step in steps.items() if step["status"] == status}


@pytest.fixture(scope="module")
def quick(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return pack(tmp_path_factory.mktemp("quick"), "--quick")


@pytest.mark.skipif(not STDPAR.exists(), reason="the stdpar back end was not built")
def test_a_whole_run_brings_home_one_archive(tmp_path: Path) -> None:
    run = pack(tmp_path, "--module", f"copy={STDPAR}")
    peer = f"{sys.executable} -c 'import sys, os; print(len(os.listdir(sys.argv[1])) and 12.5, \"events/s\")' {{data}}"
    # The conformance suite and the micro-benchmarks take seconds, and have tests of their own.
    only = "tables,compare,bounds,profile,ncu,scan,tune,rates,serve,peers,modules,memcheck"
    status, steps, files = check(run, tmp_path / "results", "stdpar", "--peer", peer, "--only", only)

    assert (status, with_status(steps, "skipped")) == (0, {"build", "bounds", "ncu", "memcheck"})
    assert sum(result["events"] for result in steps["compare"]["results"]) == 6
    assert "find_vertices" in [result["stage"] for result in steps["profile"]["results"]]
    assert [result["batch_size"] for result in steps["scan"]["results"]] == [1, 2]
    assert [result["streams"] for result in steps["serve"]["results"]] == [8, 16, 8, 16]
    assert steps["peers"]["results"][1] == {"side": "peer 1", "events_per_second": [12.5] * 3}
    assert [result["side"] for result in steps["modules"]["results"] if "side" in result] == ["packed", "copy"]
    assert {"scan.toml", "tuned.toml", "logs/serve.log"} < files.keys()

    tables = [BIN / "pixeltrack-standalone", "--data", tmp_path / "small sample", "--output", tmp_path]
    subprocess.run(tables, check=True)
    words = [int(row.split(",")[2]) for row in (tmp_path / "events.csv").read_text().splitlines()[1:]]
    assert f"small sample (2 events of {sum(words) / 2:.0f} words)" in files["summary.txt"]


@pytest.mark.skipif(not INTERPRETED.exists(), reason="the PTX interpreter takes nvcc")
def test_the_steps_for_cuda_on_the_interpreter(quick: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    bundle = Path(shutil.copytree(quick.parent, tmp_path / "bundle"))
    for folder in (bundle / "lib" / "pixeltrack", bundle / "lib" / "pixeltrack" / "bounds"):
        folder.mkdir(exist_ok=True)
        shutil.copy(INTERPRETED, folder)
    for name, script in {"ncu": MOCK_NCU, "compute-sanitizer": MOCK_SANITIZER}.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    only = "tables,bounds,profile,ncu,synccheck,racecheck"
    status, steps, files = check(bundle / "run", tmp_path / "results", "--only", only)

    assert (status, with_status(steps, "failed"), with_status(steps, "skipped")) == (1, {"racecheck"}, {"build"})
    assert "1 hazard displayed" in files["summary.txt"]
    assert steps["host"]["results"][0]["backend"] == "cuda"
    # The interpreter's clock moves only in kernels, so the host's clock would give the packing a time.
    times = {result["stage"]: result["microseconds"] for result in steps["profile"]["results"]}
    assert times["pack"] == 0 < times["find_vertices"]
    assert [result.get("microseconds") for result in steps["ncu"]["results"]] == [20.5, 1.5, None]
    assert steps["ncu"]["results"][-1] == {"warp_instructions": 22000}
    assert {"ncu-times.csv", "ncu-counts.csv"} < files.keys()


def test_a_failure_shows_its_log_and_stops_nothing_else(
    quick: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("PIXELTRACK_CHECKS_FAULT_AT_LAUNCH", "1")
    status, steps, files = check(quick, tmp_path, "checked", "--only", "tables,compare,serve")
    assert (status, with_status(steps, "failed")) == (1, {"tables", "compare"})
    assert steps["serve"]["reason"] == "a quick bundle has no pixeltrack-server"
    assert "a kernel has failed" in files["summary.txt"]


def test_a_command_that_hangs_is_ended(quick: Path, tmp_path: Path) -> None:
    status, steps, _ = check(quick, tmp_path, "checked", "--only", "peers", "--peer", "sleep 600", "--minutes", 0.1)
    assert status == 1
    assert any("time has run out" in error for step in steps.values() for error in step.get("errors", []))


def test_without_the_back_end_the_archive_says_why(quick: Path, tmp_path: Path) -> None:
    status, steps, _ = check(quick, tmp_path, "nothing")
    assert (status, with_status(steps, "failed"), with_status(steps, "ok")) == (1, {"host"}, set())


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--only", "tabels"], "there is no step `tabels`"),
        (["--streams", "4,0"], "`0` is no whole number above 0"),
        (["--data", "nowhere"], "nowhere/raw.bin"),
        (["--build", "packed=-O2"], "two modules have the same name"),
        (["--build", "a='-O2"], "No closing quotation"),
    ],
)
def test_a_wrong_flag_is_named_before_any_step(quick: Path, tmp_path: Path, flags: list[str], cause: str) -> None:
    outcome = subprocess.run([quick, *flags], cwd=tmp_path, capture_output=True, text=True)
    assert (outcome.returncode, list(tmp_path.iterdir())) == (2, [])
    assert cause in outcome.stderr
