"""The engine in this process, against the server and the standalone program."""

import dataclasses
import gc
import itertools
import math
import pickle
import re
import sys
import textwrap
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pixeltrack
import pytest
import trackml_support
from pixeltrack import Error, Event, EventError, Reconstructor, Region
from support import BIN, PATIENCE, SOURCE, Server, preset_text, read_table, reconstruct, reference_data, run, simulate
from test_client import assert_same_as_tables
from test_long_tracks import LONG

EVERYTHING = dict.fromkeys(
    ("hits", "pixels", "rejected_tracks", "track_details", "track_hits", "vertex_positions"), True
)


@pytest.fixture(scope="module")
def engine(sample):
    with Reconstructor(sample, backend="cpu", threads=2) as reconstructor:
        yield reconstructor


def assert_equal(ours, theirs, path="result"):
    """Every field has the same type, shape and bits, but for the times."""
    assert type(ours) is type(theirs), path
    if isinstance(ours, list):
        for one, other in zip(ours, theirs, strict=True):
            assert_equal(one, other, path)
    elif dataclasses.is_dataclass(ours):
        for name in {field.name for field in dataclasses.fields(ours)} - {"wait_seconds", "work_seconds"}:
            assert_equal(getattr(ours, name), getattr(theirs, name), f"{path}.{name}")
    elif isinstance(ours, np.ndarray) and ours.dtype.kind != "U":
        assert (ours.dtype, ours.shape, ours.tobytes()) == (theirs.dtype, theirs.shape, theirs.tobytes()), path
    elif isinstance(ours, EventError):
        assert (ours.event, ours.status, ours.message) == (theirs.event, theirs.status, theirs.message)
    else:
        assert np.array_equal(ours, theirs), path


def test_it_gives_the_numbers_of_the_standalone_program(engine, events, tables):
    assert_same_as_tables(list(engine.stream(events, hits=True, rejected_tracks=True)), tables)


@pytest.mark.parametrize("threads", [1, 2])
def test_and_on_events_of_cms(tmp_path, threads):
    data = reference_data("cms")
    stream = Reconstructor(data, threads=threads).stream(pixeltrack.read_raw(data / "raw.bin"), **EVERYTHING)
    assert_same_as_tables(list(stream), reconstruct(data, tmp_path))


@pytest.fixture(scope="module")
def odd_events(engine, events):
    first = events[0]
    _, (_, of_another_fed), *others = first.fragments
    return [
        *events,
        Event(number=9),
        Event([(1200, b"short"), *others[5:]], run=3, lumisection=4, number=2**40),
        Event([(1200, of_another_fed), *others]),
        dataclasses.replace(first, beam_spot=(np.float32(0.02), 0, 0.5)),
        dataclasses.replace(first, beam_spot=pixeltrack.BeamSpot(0, 0, 0, 0.001, 0.002, 3, 1e-4, 2e-4)),
        dataclasses.replace(first, regions=[Region(0, 1, 1, 1), Region(1, -2, 0.5, 0.5, -5, 5)]),
        Event(hits=engine.reconstruct(first, hits=True).hits.as_input()),
        # The rest are invalid.
        dataclasses.replace(first, beam_spot=(math.nan, 0, 0)),
        Event(hits=pixeltrack.HitInput([1], [1], [1], [1], [1], [1, 2])),
        Event(first.fragments, hits=pixeltrack.HitInput([1], [1], [1], [1], [1], [1])),
    ]


@pytest.mark.parametrize(
    "options",
    [
        {},
        EVERYTHING,
        {"preset": "clean", **EVERYTHING},
        {"preset": "run3", "least_grade": "loose", "long_tracks": True},
        {"stop_after_hits": True, "hits": True},
    ],
)
def test_its_outcomes_equal_a_client_s_in_every_field(engine, client, odd_events, options):
    ours = list(engine.stream(odd_events, **options))
    assert_equal(ours, list(client.stream(odd_events, **options)))
    assert [outcome.status for outcome in ours if isinstance(outcome, EventError)] == ["invalid"] * 3
    assert len(ours[5].faults) and len(ours[5].silent_feds) and len(ours[6].fed_errors)
    assert_equal(engine.reconstruct(odd_events[0], **options), ours[0])
    assert ours[0].work_seconds > 0 < ours[0].wait_seconds


def test_hits_of_a_file_give_the_tables_of_the_standalone_program(engine, sample, tables, tmp_path):
    results = list(engine.stream(pixeltrack.read_hits(tables / "hits.csv"), hits=True, rejected_tracks=True))
    assert_same_as_tables(results, reconstruct(sample, tmp_path, "--hits", tables / "hits.csv"))
    (tmp_path / "cut.csv").write_text("event,module,x\n")
    with pytest.raises(Error, match="cut.csv"):
        next(pixeltrack.read_hits(tmp_path / "cut.csv"))


def test_frd_files_give_the_results_of_their_raw_bin(engine, events, tmp_path):
    simulate(tmp_path, "--events", 4, "--pileup", 4, "--seed", 1, "--frd", tmp_path / "events.raw")
    assert_equal(list(engine.stream(pixeltrack.read_frd(tmp_path / "events.raw"))), list(engine.stream(events)))


def test_trackml_s_events_give_the_tracks_of_the_standalone_program(tmp_path):
    folder = trackml_support.write_folder(tmp_path)
    config = folder / "trackml.toml"
    results = list(Reconstructor(folder, config=config).stream(pixeltrack.read_hits(folder), long_tracks=True))
    run(BIN / "pixeltrack-standalone", "--trackml", folder, "--config", config, "--output", tmp_path / "tables")
    events = read_table(tmp_path / "tables/events.csv")
    assert [[str(r.number), str(len(r.tracks))] for r in results] == np.c_[events["event"], events["tracks"]].tolist()
    assert len(results[0].tracks) > 0


def test_long_tracks_too(sample, events, tmp_path):
    (config := tmp_path / "long.toml").write_text(LONG)
    with Server(sample, "--config", config) as server, pixeltrack.Client(server.address, timeout=PATIENCE) as client:
        ours = list(Reconstructor(sample, config=config).stream(events, long_tracks=True))
        assert_equal(ours, list(client.stream(events, long_tracks=True)))
    assert ours[0].tracks.hits.shape[1] == ours[0].tracks.hit_count.max() > 5


def test_it_describes_itself_and_names_feds_as_a_server_does(engine, client):
    ours, theirs = engine.info(), client.info()
    for name in ("version", "backend", "device", "threads", "inputs", "detectors"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert set(ours.options) == set(theirs.options)
    assert ours.presets[0] == theirs.presets[0] and set(theirs.presets) <= set(ours.presets)
    event = Event(regions=[Region(0, 1, 0.2, 0.2)])
    assert engine.feds_for(event) == client.feds_for(event) != engine.feds_for(Event())


def test_a_back_end_that_batches_gives_the_same(engine, sample, events):
    batching = Reconstructor(sample, backend="checked", settings={"runtime.batch_size": 3})
    assert_equal(list(batching.stream(events, **EVERYTHING)), list(engine.stream(events, **EVERYTHING)))


def test_a_fault_is_a_warning_and_the_events_go_to_the_other_back_end(engine, sample, events):
    failing = Reconstructor(sample, backend="checked,cpu", threads=1, settings={"checks.fault_at_launch": 80})
    with pytest.warns(UserWarning, match="a back end has failed"):
        assert_equal(list(failing.stream(events * 10)), list(engine.stream(events * 10)))


def test_wrong_gains_are_a_warning_at_the_caller_s_line(sample, events):
    with pytest.warns(UserWarning, match="saturate") as caught:
        list(
            Reconstructor(sample, settings={"calibration.factor": 5000, "calibration.layer0_factor": 5000}).stream(
                events
            )
        )
    assert caught[0].filename == __file__


def test_settings_change_a_preset_as_a_file_would_and_can_be_saved(sample, events, tmp_path):
    settings = {
        "links.barrel_theta": np.float64(0.004),
        "reconstruction.vertices.method": "dbscan",
        "doublets.pairs.0-3.max_delta_iphi": 700.0,
        "ideal_conditions": np.True_,
        "masked_modules": np.arange(3, 6),
    }
    changed = Reconstructor(sample, preset="quadruplets", settings=settings)
    results = list(changed.stream(events, hits=True, rejected_tracks=True))
    text = preset_text("quadruplets") + textwrap.dedent("""
        links.barrel_theta = 0.004
        vertices.method = "dbscan"
        masked_modules = [3, 4, 5]
        doublets.pairs.0-3.max_delta_iphi = 700
    """)
    assert_same_as_tables(results, reconstruct(sample, tmp_path, settings=text))
    assert results[0].preset == "quadruplets"
    assert results[0].preset_hash != Reconstructor(sample, preset="quadruplets").reconstruct(events[0]).preset_hash


@pytest.mark.parametrize("preset", ["clean", "run3"])
def test_its_settings_are_a_file_for_a_server(sample, events, tmp_path, preset):
    tuned = Reconstructor(sample, preset=preset, settings={"links.barrel_theta": 0.004})
    (config := tmp_path / "tuned.toml").write_text(tuned.info().settings)
    with Server(sample, "--config", config) as server, pixeltrack.Client(server.address, timeout=PATIENCE) as client:
        served = client.reconstruct(events[0], long_tracks=True)
    assert_equal(tuned.reconstruct(events[0], long_tracks=True), dataclasses.replace(served, preset=preset))


def test_a_change_keeps_the_pairs_and_layers_of_another_detector():
    def settings_of(**arguments):
        engine = Reconstructor(SOURCE / "config/detectors/cms-phase2", preset="phase2", **arguments)
        return tomllib.loads(engine.info().settings)["reconstruction"]

    expected = settings_of()
    expected["doublets"]["pairs"]["0-1"]["min_z"] = -3
    changed = settings_of(settings={"doublets.pairs.0-1.min_z": -3, "layers.2.active_max": 9})
    assert changed["doublets"] == expected["doublets"]
    assert changed["layers"]["2"]["active_max"] == 9


@pytest.mark.parametrize(
    ("arguments", "kind", "cause"),
    [
        ({"settings": {"links.barel_theta": 1}}, ValueError, "nearest is `reconstruction.links.barrel_theta`"),
        ({"settings": {"barrel_theta": 1}}, ValueError, "nearest is `reconstruction.links.barrel_theta`"),
        ({"settings": {"limit.words": 1}}, ValueError, "nearest is `limits.words`"),
        ({"settings": {"links.barrel_theta": "wide"}}, ValueError, "^settings: .* must be a number from"),
        ({"settings": {"links.barrel_theta": math.nan}}, ValueError, "must be a number from"),
        ({"settings": {"links.barrel_theta": None}}, ValueError, "is None, but must be a number"),
        ({"settings": {"max_hits": 4.5}}, ValueError, "must be a whole number"),
        ({"settings": {"limits.words": 10**30}}, ValueError, "must be a whole number"),
        ({"settings": {"quadruplets": 1}}, ValueError, "true or false"),
        ({"settings": {"links": 1, "links.min_pt": 1}}, ValueError, "lies within another"),
        ({"settings": {"doublets.pairs.0-1.min_z": 40}}, ValueError, "`min_z` is above `max_z`"),
        ({"settings": {"doublets.pairs.0-3.min_z": 0}}, ValueError, "needs a `max_delta_iphi`"),
        ({"threads": -1}, ValueError, "server.threads"),
        ({"preset": "claen"}, ValueError, "no preset `claen`.* clean"),
        ({"preset": "phase2"}, Error, "is for the detector `cms-phase2`, but .* describes `cms-phase1`"),
        ({"backend": "abacus"}, Error, "abacus"),
        ({"config": "absent.toml"}, Error, "absent.toml"),
        ({"data": "absent"}, Error, "absent"),
        ({"data": "caf\udce9"}, Error, "caf\udce9/"),
        ({"data": ""}, ValueError, "is empty"),
        ({"preset": "config/clean.toml"}, ValueError, "A file goes to `config`"),
        ({"data": None}, Error, "there are no conditions"),
    ],
)
def test_wrong_arguments_are_named(sample, arguments, kind, cause):
    with pytest.raises(kind, match=cause):
        Reconstructor(**{"data": sample} | arguments)


def test_the_run_chooses_the_conditions(sample, events, tmp_path):
    (config := tmp_path / "runs.toml").write_text(f'[[conditions]]\nname = "early"\nfolder = "{sample}"\nlast_run = 5')
    early, late = Reconstructor(config=config).stream(dataclasses.replace(events[0], run=run) for run in (5, 6))
    assert (early.conditions, late.status) == ("early", "no_conditions")


def test_events_beyond_their_time_budget_expire(engine, events):
    assert {outcome.status for outcome in engine.stream(events, time_budget=1e-9)} == {"expired"}


def test_a_stream_takes_events_only_as_it_is_read(engine):
    taken = itertools.count(1)
    stream = engine.stream((Event(number=next(taken)) for _ in range(1000)), in_flight=5)
    assert [result.number for result in itertools.islice(stream, 20)] == list(range(1, 21))
    stream.close()
    assert next(taken) == 25


def test_the_events_before_a_bad_one_get_their_results(engine, events):
    stream = engine.stream([*events, Event([(1200, "text")])])
    assert [result.number for result in itertools.islice(stream, 4)] == [1, 2, 3, 4]
    with pytest.raises(TypeError, match="must be bytes, not str"):
        next(stream)


def test_a_buffer_may_be_filled_anew_while_its_event_is_in_flight(engine, events):
    def spoiling(wrap):
        for event in events:
            buffers = [(np.uint16(fed), bytearray(data)) for fed, data in event.fragments]
            yield Event([[fed, wrap(buffer)] for fed, buffer in buffers], number=event.number)
            for _, buffer in buffers:
                buffer[:] = bytes(len(buffer))

    expected = list(engine.stream(events))
    for wrap in (lambda b: b, lambda b: memoryview(b).toreadonly(), lambda b: np.frombuffer(b, "<u8")):
        assert_equal(list(engine.stream(spoiling(wrap))), expected)
    assert_equal(list(engine.stream(spoiling(lambda b: memoryview(b"ab" + b)[2:]))), expected)


def test_columns_are_the_engine_s_own_memory_and_outlive_it(sample, engine, events):
    with Reconstructor(sample) as short_lived:
        first, *_ = short_lived.stream(events * 20)
        stream = short_lived.stream(events)
    assert len(list(stream)) == len(events)
    with pytest.raises(ValueError, match="closed"):
        short_lived.reconstruct(events[0])
    del short_lived, stream, _
    gc.collect()
    for column in (first.tracks.phi, first.tracks.covariance, first.tracks.quality):
        assert type(column.base).__module__ == "pixeltrack_engine._native"
        assert column.flags.c_contiguous and column.flags.writeable and column.flags.aligned
    assert_equal(pickle.loads(pickle.dumps(first)), engine.reconstruct(events[0]))


def test_threads_may_share_it(engine, events):
    with ThreadPoolExecutor(4) as pool:
        streams = list(pool.map(lambda preset: list(engine.stream(events * 5, preset=preset)), [None, "heavy-ion"] * 4))
    assert_equal(streams, streams[:2] * 4)


def test_ctrl_c_ends_the_wait_and_cancels_the_events_in_flight(sample, events, ctrl_c):
    """The signal comes from a Python thread, which can run only if the waiting thread has let the GIL go."""
    slow = Reconstructor(sample, backend="checked")
    backlog = slow.stream(itertools.repeat(events[0], 20_000), in_flight=20_001)  # many minutes of work
    next(backlog)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, ctrl_c).start()
        for _ in backlog:
            pass
    backlog.close()
    assert slow.reconstruct(events[1], time_budget=PATIENCE / 10).number == 2


def python(script, *arguments):
    return run(sys.executable, "-W", "error::UserWarning", "-c", textwrap.dedent(script), *arguments)


def test_a_forked_process_is_told_to_make_its_own_and_ends_cleanly(sample):
    script = """
        import os, sys, pixeltrack
        engine = pixeltrack.Reconstructor(sys.argv[1], backend="cpu")
        if os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        try:
            engine.reconstruct(pixeltrack.Event())
        except pixeltrack.Error as error:
            print(error, pixeltrack.Reconstructor(sys.argv[1], backend="cpu").reconstruct(pixeltrack.Event()).number)
    """
    assert python(script, sample) == "a Reconstructor does not survive a fork. Make one in each process. 1\n"


def test_a_script_may_end_with_events_in_flight(sample):
    script = """
        import itertools, sys, threading, pixeltrack
        engine = pixeltrack.Reconstructor(sys.argv[1])
        events = list(pixeltrack.read_raw(sys.argv[1] + "/raw.bin")) * 10_000
        threading.Thread(target=lambda: all(engine.stream(events)), daemon=True).start()
        stream = engine.stream(events)
        print(next(stream).number)
    """
    assert python(script, sample) == "1\n"


def test_the_client_works_without_the_engine_and_says_what_is_missing():
    script = """
        import sys
        sys.modules["pixeltrack_engine"] = None
        import pixeltrack
        try:
            pixeltrack.Reconstructor("sample")
        except pixeltrack.Error as error:
            print(error)
    """
    assert "pip install ./bindings" in python(script)


def test_the_wheel_brings_the_libraries_that_not_every_system_has():
    from pixeltrack_engine import _native

    package = Path(_native.__file__).parent
    assert (package / "libs").is_dir(), "the engine was not installed from its wheel"
    found = dict(re.findall(r"^\s*(lib[\w+]+)\S* => (\S+)", run("ldd", _native.__file__), re.MULTILINE))
    outside = {name for name, path in found.items() if Path(path).parent != package / "libs"}
    assert outside <= {"libc", "libgcc_s", "libm", "libstdc++", "libz"} and "libtbb" in found


def test_the_wheel_brings_the_back_ends_that_were_built(sample, engine, events):
    if not (BIN.parent / "lib/pixeltrack/libpixeltrack-stdpar.so").exists():
        pytest.skip("the stdpar back end is not built")
    assert_equal(Reconstructor(sample, backend="stdpar").reconstruct(events[0]), engine.reconstruct(events[0]))
