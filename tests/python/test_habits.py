"""The programs share their flags' names, take shipped files by name, and show progress."""

import re
import shlex
import subprocess

import pytest
from support import BIN, PATIENCE, SOURCE, run, simulate

SHARED_FLAGS = {
    "sim": ("--events", "--threads", "--run", "--lumisection", "--frd", "--output"),
    "standalone": ("--events", "--threads", "--run", "--lumisection", "--frd", "--output", "--preset", "--beam-spot"),
    "client replay": ("--events", "--run", "--lumisection", "--frd", "--output", "--preset", "--beam-spot"),
    "server": ("--threads", "--preset"),
}
STANDALONE = BIN / "pixeltrack-standalone"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("small"), "--events", 3, "--pileup", 1, "--threads", 1)


def failure(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=PATIENCE)
    return done.returncode, done.stderr


@pytest.mark.parametrize("command", SHARED_FLAGS)
def test_a_shared_flag_leads_its_line_of_help(command):
    program, *rest = f"pixeltrack-{command}".split()
    text = run(BIN / program, *rest, "--help")
    assert set(SHARED_FLAGS[command]) <= set(re.findall(r"^  (--[\w-]+)", text, re.MULTILINE))
    assert max(map(len, text.partition("Example")[0].splitlines())) <= 100


def test_the_original_s_spellings_do_the_same_and_a_leading_zero_is_not_octal(small):
    ours = "--events 010 --threads 2 --in-flight 3 --warmup-events 1"
    original = "--maxEvents 10 --numberOfThreads 2 --numberOfStreams 3 --warmupEvents 1 --runForMinutes -1"
    for flags in (ours, original):
        output = run(STANDALONE, "--data", small, *flags.split())
        assert "2 threads, 3 concurrent events" in output
        assert "Processed 10 events" in output
    assert "Processed 3 events" in run(STANDALONE, "--data", small, "--maxEvents", -1)
    assert float(re.search(r"events in (\S+) seconds", run(STANDALONE, "--data", small, "--duration", 0.2))[1]) >= 0.2


@pytest.mark.parametrize(
    "flags", ["--beam-spot 1,2", "--beam-spot nan,0,0", "--lumisection -1", "--run 4294967296", "--frd a.raw --run 2"]
)
def test_both_programs_refuse_a_wrong_value_in_the_same_words(small, flags):
    status, message = failure(STANDALONE, "--data", small, *flags.split())
    assert status == 2
    assert failure(BIN / "pixeltrack-client", "replay", "--data", small, *flags.split()) == (status, message)


def test_shipped_files_need_no_path(small, tmp_path):
    def preset_hash(*flags):
        return re.search(r"Preset \S+ with the hash (\w+)", run(STANDALONE, "--data", small, *flags, cwd=tmp_path))[1]

    (tmp_path / "clean").mkdir()  # as after --output clean
    clean = preset_hash("--config", SOURCE / "config/clean.toml")
    assert preset_hash("--preset", "clean") == preset_hash("--config", "clean") == clean != preset_hash()
    offered = run(BIN / "pixeltrack-server", "--preset", "clean", "--check-config")
    assert re.findall(r"The preset (\S+) has the hash (\w+)", offered) == [("pixeltrack", clean), ("clean", clean)]

    toy = simulate(tmp_path / "toy", "--detector", "cms-phase2", "--events", 1, "--pileup", 0)
    assert (toy / "detector.toml").read_text() == (SOURCE / "config/detectors/cms-phase2/detector.toml").read_text()
    assert "The shipped preset `phase2` does." in failure(STANDALONE, "--data", toy)[1]
    assert f"add --hits {toy / 'hits.csv'}" in failure(STANDALONE, "--data", toy, "--preset", "phase2")[1]
    assert "Processed 1 events" in run(STANDALONE, "--data", toy, "--hits", toy / "hits.csv", "--preset", "phase2")


def test_the_simulated_events_do_not_depend_on_the_threads(small, tmp_path):
    simulate(tmp_path, "--events", 3, "--pileup", 1, "--threads", 2)
    assert (tmp_path / "raw.bin").read_bytes() == (small / "raw.bin").read_bytes()


def test_long_work_shows_progress_on_a_terminal_alone(small, tmp_path):
    simulation = [BIN / "pixeltrack-sim", "--output", tmp_path, "--events", 2, "--pileup", 0]
    for command in (simulation, [STANDALONE, "--data", small, "--events", 2]):
        # script, of util-linux, runs a command on a terminal of its own.
        shown = run("script", "-qec", shlex.join(map(str, command)), "/dev/null", stdin=subprocess.DEVNULL)
        assert "]  50 %  1 events" in shown
        assert failure(*command) == (0, "")
