"""FRD files. The C++ reader, in the programs, and the Python one are held against the same files, made here."""

import csv
import struct
import subprocess

import google_crc32c
import pixeltrack
import pytest
from support import BIN


def run(program, *arguments):
    command = [BIN / f"pixeltrack-{program}", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def fragment(fed, body=b"", length=None):
    words = len(body) // 8 + 2 if length is None else length
    return struct.pack("<Q", 5 << 60 | fed << 8) + body + struct.pack("<Q", 10 << 60 | words << 32)


def record(payload, run=7, lumisection=3, number=101, version=6, checksum=None):
    checksum = google_crc32c.value(payload) if checksum is None else checksum
    return struct.pack("<6I", version, run, lumisection, number, len(payload), checksum) + payload


def with_header(version, records):
    body = b"".join(records)
    if version == 1:
        return b"RAW_0001" + struct.pack("<HHIQ", 24, len(records), 3, 24 + len(body)) + body
    if version == 2:
        return b"RAW_0002" + struct.pack("<HHIIIQ", 32, 0, len(records), 7, 3, 32 + len(body)) + body
    return body


def payload_of(event):
    return b"".join(bytes(data) for _, data in event.fragments)


def rows(folder, table="events"):
    with open(folder / f"{table}.csv") as file:
        return list(csv.DictReader(file))


def names(folder):
    return [(int(r["run"]), int(r["lumisection"]), int(r["number"]), r["status"]) for r in rows(folder)]


def names_in_python(*files):
    outcomes = [(getattr(o, "event", o), getattr(o, "status", "ok")) for o in pixeltrack.read_frd(files)]
    return [(event.run, event.lumisection, event.number, status) for event, status in outcomes]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A data set whose two events are also in sim.raw, and their tables in `expected`."""
    folder = tmp_path_factory.mktemp("frd")
    flags = ("--events", 2, "--pileup", 2, "--frd", folder / "sim.raw", "--run", 320822, "--lumisection", "0010")
    assert run("sim", "--output", folder, *flags).returncode == 0
    assert run("standalone", "--data", folder, "--output", folder / "expected").returncode == 0
    return folder


@pytest.fixture(scope="module")
def events(made):
    return list(pixeltrack.read_raw(made / "raw.bin"))


def test_the_simulator_writes_the_format_s_bytes(made, events):
    assert google_crc32c.value(b"123456789") == 0xE3069283
    simulated = 6 | 1 << 16
    body = b"".join(record(payload_of(event), 320822, 10, event.number, simulated) for event in events)
    header = b"RAW_0002" + struct.pack("<HHIIIQ", 32, 0, 2, 320822, 10, 32 + len(body))
    assert (made / "sim.raw").read_bytes() == header + body
    assert "must end in .raw" in run("sim", "--output", made, "--frd", made / "raw.bin").stderr


@pytest.mark.parametrize(("file_version", "event_version"), [(None, 5), (None, 6), (1, 5), (1, 6), (2, 5), (2, 6)])
def test_every_version_gives_the_pixel_fragments_among_others(made, events, tmp_path, file_version, event_version):
    full_number = 5 << 32 | 9
    trigger = fragment(1024, bytes(88) + struct.pack("<Q", full_number))
    decoy = fragment(601, fragment(1200, bytes(8)))
    repeated = fragment(events[0].fragments[0][0], bytes(16))
    backwards = b"".join(bytes(data) for _, data in reversed(events[1].fragments))
    payloads = [decoy + payload_of(events[0]) + repeated + trigger, fragment(1025) + backwards + fragment(4095)]
    file = tmp_path / "a.raw"
    file.write_bytes(with_header(file_version, [record(payload, version=event_version) for payload in payloads]))

    done = run("standalone", "--data", made, "--frd", file, "--validation", "--output", tmp_path)
    assert done.returncode == 0, done.stderr
    assert names(tmp_path) == names_in_python(file) == [(7, 3, full_number, "ok"), (7, 3, 101, "ok")]
    for table in ("hits", "tracks", "vertices"):
        assert rows(tmp_path, table) == rows(made / "expected", table) != []
    assert [event.fragments for event in pixeltrack.read_frd(file)] == [event.fragments for event in events]


SPOILT = {
    "its checksum is 0x00000000, but its header says 0x00000001": record(b"", checksum=1),
    "ends at byte 16 of its payload claims to have 8 bytes": record(fragment(1200, length=1) + fragment(1201)),
    "ends at byte 16 of its payload claims to have 0 bytes": record(fragment(1200, length=0)),
    "ends at byte 32 of its payload claims to have 40 bytes": record(fragment(1200) + fragment(1201, length=5)),
    "its payload starts with 3 bytes that belong to no fragment": record(b"abc" + fragment(1200)),
}


def test_a_spoilt_event_costs_only_itself(made, events, tmp_path):
    file = tmp_path / "a.raw"
    good = record(payload_of(events[0]), number=5)
    file.write_bytes(with_header(2, [good, *SPOILT.values(), good]))
    done = run("standalone", "--data", made, "--frd", file, "--threads", 2, "--compare-with-cpu", "--output", tmp_path)

    assert done.returncode == 1
    expected = [(7, 3, 5, "ok"), *[(7, 3, 101, "invalid")] * len(SPOILT), (7, 3, 5, "ok")]
    assert names(tmp_path) == names_in_python(file) == expected
    errors = list(pixeltrack.read_frd(file))[1:-1]
    for place, (cause, error) in enumerate(zip(SPOILT, errors, strict=True), 2):
        assert cause in error.message
        assert (
            f"event {place} (run 7, lumisection 3, number 101) has no result (invalid): {error.message}\n"
            in done.stderr
        )


GOOD = record(fragment(1200))
BROKEN = {
    "its header is RAW_0003": b"RAW_0003" + bytes(40),
    "claims to have 32 bytes, where RAW_0001 has 24": b"RAW_0001" + with_header(2, [])[8:],
    "event 2 has version 4, but only 5 and 6": GOOD + record(b"", version=4),
    "event 1 has version 7": with_header(1, [record(b"", version=7)]),
    "event 1 claims 4294967295 bytes": GOOD[:16] + b"\xff" * 8,
    "ends after 3 bytes, within the first header": GOOD[:3],
    "ends after 8 bytes, within event 1": GOOD[:8],
    "ends after 20 bytes, within the file's header": with_header(2, [])[:20],
    "ends after 79 bytes, within event 2": (GOOD + GOOD)[:-1],
    "it has 72 bytes, but its header says 112": with_header(2, [GOOD, GOOD])[: -len(GOOD)],
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_gives_the_same_message_in_both_readers(made, tmp_path, cause):
    file = tmp_path / "a.raw"
    file.write_bytes(BROKEN[cause])
    with pytest.raises(pixeltrack.Error, match=cause) as raised:
        list(pixeltrack.read_frd(file))
    done = run("standalone", "--data", made, "--frd", file)
    assert (done.returncode, done.stderr) == (1, f"pixeltrack-standalone: {raised.value}\n")


def test_each_event_of_several_files_gets_the_conditions_of_its_own_run(made, events, tmp_path):
    settings = tmp_path / "sets.toml"
    settings.write_text(
        f"[[conditions]]\nname = 'early'\nfolder = '{made}'\nfirst_run = 7\nlast_run = 7\nlast_lumisection = 3\n"
        f"[[conditions]]\nname = 'late'\nfolder = '{made}'\nfirst_run = 7\nfirst_lumisection = 4\n"
    )
    payload = payload_of(events[0])
    contents = [
        [record(payload, 8, 1, 9), record(payload, 7, 3, 2)],
        [],
        [record(payload, 6), record(payload, 7, 4, 2)],
    ]
    files = [tmp_path / f"{i}.raw" for i in range(len(contents))]
    for file, records in zip(files, contents, strict=True):
        file.write_bytes(with_header(2, records))
    done = run("standalone", "--config", settings, "--frd", *files, "--events", 5, "--output", tmp_path)

    assert "event 3 (run 6, lumisection 3, number 101) has no result (no_conditions)" in done.stderr
    once = [(8, 1, 9, "ok"), (7, 3, 2, "ok"), (6, 3, 101, "no_conditions"), (7, 4, 2, "ok")]
    assert names(tmp_path) == [*once, once[0]]
    assert [row["event"] for row in rows(tmp_path)] == list("12345")
    assert [row["conditions"] for row in rows(tmp_path, "provenance")] == ["late", "early", "", "late", "late"]
    assert [name[:3] for name in names_in_python(*files)] == [name[:3] for name in once]
    assert (
        "9.raw: cannot open it" in run("standalone", "--data", made, "--frd", files[0], "9.raw", "--events", 1).stderr
    )
    assert "holds no events" in run("standalone", "--data", made, "--frd", files[1]).stderr
