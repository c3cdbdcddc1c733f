"""The simulator in Python, against pixeltrack-sim."""

import gc
import threading
import time

import numpy as np
import pixeltrack
import pytest
from pixeltrack import Error, Reconstructor, Simulator
from support import PATIENCE, SOURCE, simulate

PHASE2 = SOURCE / "config/detectors/cms-phase2"


def as_flags(keywords):
    for name, value in keywords.items():
        yield "--" + name.replace("_", "-")
        if name == "beam_offset":
            yield ",".join(map(str, value))
        elif value is not True:
            yield from value if isinstance(value, tuple) else [value]


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"pileup": 3, "seed": 2**63, "word_order": "chips", "b_jets": 0.5, "beam_offset": (0.1, 0.2)},
        {"muons": 5, "muon_pt": (2, 3), "muon_eta": (0, 1), "material": "fit"},
        {"zero_bias": True, "pileup": 4, "dead_modules": 0.1, "broken_clusters": 0.5},
        {"heavy_ion": 20},
        {"detector": PHASE2, "pileup": 2, "noise": 0.5},
    ],
)
def test_it_writes_the_files_of_the_program(tmp_path, keywords):
    Simulator(**keywords).write(tmp_path / "ours", events=1)
    simulate(tmp_path / "theirs", "--events", 1, *as_flags(keywords))
    ours, theirs = ({f.name: f.read_bytes() for f in (tmp_path / name).iterdir()} for name in ("ours", "theirs"))
    assert ours.keys() == theirs.keys() and [name for name in ours if ours[name] != theirs[name]] == []


def assert_same_truth(ours, folder):
    for one, other in zip(ours, pixeltrack.read_truth(folder), strict=True):
        assert one.number == other.number
        for table in ("collisions", "particles", "crossings"):
            for name in getattr(other, table).keys():  # noqa: SIM118
                column, stored = getattr(one, table)[name], getattr(other, table)[name]
                if column.dtype.kind == "f":  # the files round
                    np.testing.assert_allclose(column, stored, rtol=1e-4, atol=6e-4, err_msg=name)
                else:
                    np.testing.assert_array_equal(column, stored, err_msg=name)


def test_events_truth_and_conditions_in_memory_are_those_of_the_files(sample, events):
    simulator = Simulator(pileup=4, seed=1)
    ours, truth = zip(*simulator.stream(4), strict=True)
    assert list(ours) == events and simulator.event(3)[0] == events[2]
    assert_same_truth(truth, sample)
    folder = simulator.conditions
    hashes = {Reconstructor(data).reconstruct(events[0]).conditions_hash for data in (folder, sample)}
    assert len(hashes) == 1
    del simulator
    gc.collect()
    assert not folder.exists()


@pytest.mark.parametrize("detector", [PHASE2, PHASE2 / "detector.toml", "cms-phase2"])
def test_another_detector_gives_hits(tmp_path, detector):
    simulator = Simulator(detector=detector, pileup=2)
    simulator.write(tmp_path, events=2)
    events, truth = zip(*simulator.stream(2), strict=True)
    assert_same_truth(truth, tmp_path)
    for ours, stored in zip(events, pixeltrack.read_hits(tmp_path / "hits.csv"), strict=True):
        np.testing.assert_array_equal(ours.hits.x, stored.hits.x)
    results = Reconstructor(simulator.conditions, preset="phase2").stream(events, hits=True, long_tracks=True)
    assert pixeltrack.measure(results, truth).figures["efficiency"].value > 80


def test_ctrl_c_stops_the_writing(tmp_path, ctrl_c):
    def interrupt():
        deadline = time.monotonic() + PATIENCE
        while not (tmp_path / "raw.bin").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        ctrl_c()

    simulator = Simulator(muons=1)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        simulator.write(tmp_path, events=200_000)
    assert len((tmp_path / "true_collisions.csv").read_text().splitlines()) < 200_000


@pytest.mark.parametrize(
    ("attempt", "kind", "cause"),
    [
        (lambda: Simulator(pile_up=3), TypeError, "no keyword argument 'pile_up', only: pileup"),
        (lambda: Simulator(pileup=301), Error, "the pile-up is 301"),
        (lambda: Simulator(pileup="many"), ValueError, "pileup is 'many', but must be a number"),
        (lambda: Simulator(seed=-1), ValueError, "seed is -1"),
        (lambda: Simulator(muons=1, muon_pt=5), ValueError, "must be two numbers"),
        (lambda: Simulator(muon_pt=(1, 2)), ValueError, "muon_pt needs muons"),
        (lambda: Simulator(heavy_ion=5, muons=1), ValueError, "heavy_ion cannot be combined with muons"),
        (lambda: Simulator(material="lead"), ValueError, "must be one of detector, fit"),
        (lambda: Simulator(conditions="absent"), Error, "absent"),
        (lambda: Simulator().event(0), ValueError, "number is 0"),
        (lambda: Simulator().write("", events=1), ValueError, "name is empty"),
    ],
)
def test_wrong_arguments_are_named(attempt, kind, cause):
    with pytest.raises(kind, match=cause):
        attempt()
