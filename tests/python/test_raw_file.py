"""The Python reader of raw.bin, on whole and damaged files."""

import re
import struct
import tracemalloc

import pytest
from pixeltrack import Error, Event, read_raw

FIRST = struct.pack("<III3sII", 2, 1200, 3, b"abc", 7, 0)
SECOND = struct.pack("<I", 0)
THIRD = struct.pack("<III2s", 1, 1300, 2, b"xy")


def test_events_are_numbered_and_labelled(tmp_path):
    (tmp_path / "raw.bin").write_bytes(FIRST + SECOND + THIRD)
    labels = {"run": 5, "lumisection": 6, "beam_spot": (1, 2, 3)}
    assert list(read_raw(tmp_path / "raw.bin", **labels)) == [
        Event([(1200, b"abc"), (7, b"")], number=1, **labels),
        Event([], number=2, **labels),
        Event([(1300, b"xy")], number=3, **labels),
    ]


def test_a_huge_fragment_is_read_whole(tmp_path):
    data = bytes(range(251)) * 4001
    (tmp_path / "raw.bin").write_bytes(struct.pack("<III", 1, 1200, len(data)) + data + FIRST)
    huge, _ = read_raw(tmp_path / "raw.bin")
    assert huge.fragments == ((1200, data),)


def test_an_empty_file_has_no_events(tmp_path):
    (tmp_path / "raw.bin").touch()
    assert list(read_raw(tmp_path / "raw.bin")) == []


def test_a_file_cut_anywhere_gives_the_whole_events_and_then_an_error(tmp_path):
    for kept in range(1, len(THIRD)):
        (tmp_path / "raw.bin").write_bytes(FIRST + THIRD[:kept])
        events = read_raw(tmp_path / "raw.bin")
        assert next(events).number == 1
        with pytest.raises(Error, match=f"raw.bin: it ends after {len(FIRST) + kept} bytes, within event 2"):
            next(events)


@pytest.mark.parametrize(
    ("fragments", "size", "file_bytes", "cause"),
    [
        (1, 2**27, 100, "within event 1"),
        (1, 2**27 + 1, 2**28, "event 1 claims 134217729 bytes in a fragment"),
        (2**20 + 1, 0, 2**24, "event 1 claims 1048577 fragments"),
    ],
)
def test_a_corrupt_size_takes_little_memory(tmp_path, fragments, size, file_bytes, cause):
    with (tmp_path / "raw.bin").open("wb") as file:
        file.write(struct.pack("<III", fragments, 1200, size))
        file.truncate(file_bytes)
    tracemalloc.start()
    with pytest.raises(Error, match=cause):
        list(read_raw(tmp_path / "raw.bin"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


@pytest.mark.parametrize(("name", "cause"), [("absent", "No such file"), (".", "Is a directory")])
def test_what_cannot_be_opened_is_named(tmp_path, name, cause):
    with pytest.raises(Error, match=re.escape(f"{tmp_path / name}: cannot read it: {cause}")):
        list(read_raw(tmp_path / name))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"run": -1}, "the run is -1"),
        ({"lumisection": 2**32}, "the lumisection is 4294967296"),
        ({"fragments": [(-3, b"")]}, "the FED id is -3"),
        ({"beam_spot": (0, 0)}, "must be x, y and z"),
    ],
)
def test_an_event_refuses_what_cannot_be_sent(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        Event(**{"fragments": []} | arguments)
