"""The programs of release 0.1.0 against today's. They need a build of it, so scripts/check-compatibility runs these."""

import itertools
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from calls import real_server
from pinned import BIN, CASES, HERE, SAMPLES, SOURCE, hash_tables, pinned_hashes, reconstruct, run
from surface import RELEASE


@dataclass
class Build:
    source: Path
    programs: Path
    python_path: str  # empty for the package that is installed


BUILDS = {
    "release": Build(
        *(Path(os.environ[f"RELEASE_{name}"]) for name in ("SOURCE", "BIN")), os.environ["RELEASE_PYTHON"]
    ),
    "today": Build(SOURCE, BIN, ""),
}
# Clients and servers. Each pair must give what the release's client gives with the release's server.
PAIRS = [("release", "today"), ("today", "release"), ("today", "today")]


@pytest.fixture(scope="module")
def servers(data):
    flags = ("--data", data, "--config", RELEASE / "settings" / "all-presets.toml", "--backend", "cpu")
    with real_server(BUILDS["release"].programs, *flags) as release, real_server(BIN, *flags) as today:
        yield {"release": release.address, "today": today.address}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """release_program.cpp, built with the headers and libraries of each."""
    folder = tmp_path_factory.mktemp("programs")
    for name, build in BUILDS.items():
        libraries = build.programs.parent / "lib"
        headers = (f"-I{build.source / part / 'include'}" for part in ("engine", "client"))
        linking = (f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lpixeltrack", "-lpixeltrack-client")
        warnings = ("-Wall", "-Wextra", "-Werror")
        run("g++", "-std=c++20", *warnings, *headers, HERE / "release_program.cpp", "-o", folder / name, *linking)
    return folder


def first_difference(one, other):
    """Gives the first two lines that differ, since pytest would take minutes to compare such long outputs."""
    pairs = itertools.zip_longest(one.splitlines(), other.splitlines())
    return next((pair for pair in pairs if pair[0] != pair[1]), None)


@pytest.mark.parametrize(("client", "server"), PAIRS)
def test_the_client_program(servers, data, tmp_path, client, server):
    program = BUILDS[client].programs / "pixeltrack-client"
    for preset in ("pixeltrack", "quadruplets", "real-conditions"):
        run(program, "replay", "--server", servers[server], "--data", data, "--preset", preset, "--output", tmp_path)
        assert hash_tables(tmp_path) == pinned_hashes()["collisions", f"{preset}/broken_line/density"]
    assert "real-conditions" in run(program, "info", "--server", servers[server])
    assert "ready" in run(program, "status", "--server", servers[server])


@pytest.mark.parametrize(("client", "server"), PAIRS)
def test_the_client_library(servers, compiled, data, client, server):
    expected = run(compiled / "release", data, servers["release"])
    assert "\nvertex " in expected
    assert first_difference(run(compiled / client, data, servers[server]), expected) is None


def test_the_library(compiled, data):
    expected = run(compiled / "release", data)
    assert "\nvertex " in expected
    assert first_difference(run(compiled / "today", data), expected) is None


@pytest.mark.parametrize(("client", "server"), PAIRS)
def test_the_python_package(servers, data, client, server):
    def output(client, server):
        environment = os.environ | {"PYTHONPATH": BUILDS[client].python_path}
        text = run(sys.executable, HERE / "release_script.py", data, servers[server], env=environment)
        version, results = text.split("\n", 1)
        assert (version == "0.1.0") == (client == "release")
        return results

    assert first_difference(output(client, server), output("release", "release")) is None


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize("case", [case for case in CASES if "true_tangent" not in case])  # a later setting
def test_the_pinned_tables_differ_from_the_release_s_only_where_results_were_corrected(data_sets, sample, case):
    flags = ("--data", data_sets / sample, "--backend", "cpu")
    hashes = reconstruct(BUILDS["release"].programs, *flags, settings=CASES[case])
    pinned = pinned_hashes()[sample, case]
    has_corrected_eta = sample == "muons" and "riemann" not in case
    has_corrected_cut = "tight_curvature" in case
    assert hashes["hits"] == pinned["hits"]
    assert (hashes != pinned) == (has_corrected_eta or has_corrected_cut)
