"""Records what a release's programs and clients produce. scripts/check-compatibility --record runs it.

Usage: record.py SOURCE PROGRAMS, with the release's Python package first on PYTHONPATH.
"""

import contextlib
import json
import shutil
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import pixeltrack
import tritonclient.grpc as triton
from calls import NATIVE, Call, compile_api, real_server, send, stand_in, write_calls
from pinned import hash_tables, make_data_sets, reconstruct, run
from surface import RELEASE, REPLAYS, flags_of, metrics_of, write_server_settings
from tritonclient.utils import np_to_triton_dtype

PLAIN, LARGE, DAMAGED = 0, 2, 3  # events of collisions.bin


def copy_text(text, target, scratch):
    """Stores a file that a program wrote, with the temporary folder's name replaced by a lasting one."""
    target.write_text(text.replace(str(scratch), "/srv/pixeltrack"))


def record_settings(source, programs, data, scratch):
    folder = RELEASE / "settings"
    shutil.copytree(source / "config", folder)
    shutil.copy(source / "deploy" / "server.toml", folder)
    standalone = (programs / "pixeltrack-standalone", "--data", data)
    copy_text(run(*standalone, "--check-config"), folder / "every-setting.toml", scratch)
    run(*standalone, "--tune", scratch / "tuned.toml", "--tune-seconds", 20, "--maxEvents", 2, "--backend", "checked")
    copy_text((scratch / "tuned.toml").read_text(), folder / "tuned.toml", scratch)


def record_saved_event(programs, data, scratch):
    """Has a server save an event that failed through a fault of its device. Gives the hashes of the event's replay."""
    settings = write_server_settings(data, scratch)
    settings.write_text("checks.fault_at_launch = 200\n" + settings.read_text())
    flags = ("--config", settings, "--backend", "checked", "--device", "0", "--save-failed", scratch / "saved")
    fragments = list(pixeltrack.read_raw(data / "raw.bin"))[PLAIN].fragments
    event = pixeltrack.Event(fragments, run=7, lumisection=3, number=4711, beam_spot=(0.02, -0.03, 0.5))
    with (
        real_server(programs, *flags) as server,
        pixeltrack.Client(server.address) as client,
        contextlib.suppress(pixeltrack.EventError),
    ):
        for _ in range(200):
            client.reconstruct(event, preset="quadruplets", hits=True)
    (saved,) = (scratch / "saved").iterdir()
    shutil.copytree(saved, RELEASE / "saved-event")
    copy_text((saved / "settings.toml").read_text(), RELEASE / "saved-event" / "settings.toml", scratch)
    return reconstruct(programs, "--replay", saved, "--backend", "cpu")


def python_calls(client, events):
    """Gives each call of the Python package to record, by name."""
    plain = events[PLAIN]
    return {
        "python": lambda: client.reconstruct(plain),
        "python with every product": lambda: client.reconstruct(plain, hits=True, pixels=True, rejected_tracks=True),
        "python with faults": lambda: client.reconstruct(events[DAMAGED]),
        "python with no fragments": lambda: client.reconstruct(pixeltrack.Event([])),
        "python invalid": lambda: client.reconstruct(plain, preset="unknown"),
        "python too_busy": lambda: client.reconstruct(events[LARGE]),
        "python no_conditions": lambda: client.reconstruct(pixeltrack.Event(plain.fragments, run=1001)),
    }


def kserve_calls(client, events):
    """Gives each call of NVIDIA's client to record, by name."""

    def tensors(event, **more):
        parts = [struct.pack("<II", fed, len(content)) + bytes(content) for fed, content in event.fragments]
        arrays = {"raw": np.frombuffer(struct.pack("<I", len(parts)) + b"".join(parts), np.uint8)} | more
        return [
            triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
            for name, array in arrays.items()
        ]

    def stream(inputs):
        client.start_stream(lambda result, error: None)
        client.async_stream_infer("pixeltrack", inputs, request_id="seven")
        client.stop_stream()

    plain = events[PLAIN]
    optional = {"event_id": np.array([7, 3, 4711], np.uint64), "beam_spot": np.array([0.02, -0.03, 0.5], np.float32)}
    unlisted = "hit_x hit_charge hit_iphi pixel_row pixel_hit rejected_track_hits rejected_track_quality".split()
    outputs = [triton.InferRequestedOutput(name) for name in unlisted]
    uncovered = np.array([1001, 1, 1], np.uint64)
    return {
        "kserve live": client.is_server_live,
        "kserve ready": client.is_server_ready,
        "kserve model ready": lambda: client.is_model_ready("quadruplets"),
        "kserve server metadata": client.get_server_metadata,
        "kserve model metadata": lambda: client.get_model_metadata("pixeltrack"),
        "kserve model config": lambda: client.get_model_config("pixeltrack"),
        "kserve repository": client.get_model_repository_index,
        "kserve infer": lambda: client.infer("pixeltrack", tensors(plain)),
        "kserve with every input": lambda: client.infer("quadruplets", tensors(plain, **optional)),
        "kserve with unlisted outputs": lambda: client.infer("pixeltrack", tensors(plain), outputs=outputs),
        "kserve stream with faults": lambda: stream(tensors(events[DAMAGED])),
        "kserve stream too_busy": lambda: stream(tensors(events[LARGE])),
        "kserve not_found": lambda: client.infer("unknown", tensors(plain)),
        "kserve invalid": lambda: client.infer("pixeltrack", []),
        "kserve no_conditions": lambda: client.infer("pixeltrack", tensors(plain, event_id=uncovered)),
        "kserve statistics": lambda: client.get_inference_statistics("quadruplets"),
    }


def record_calls(programs, data, settings, scratch):
    """Gives the calls that pass a proxy between the release's clients and its server, and the replays' hashes."""
    calls, hashes = [], {}
    events = list(pixeltrack.read_raw(data / "raw.bin"))
    name = ""

    def forward(method, request):
        call = send(server.address, Call(name, method, request))
        if method != NATIVE + "GetInfo" or not any(earlier.method == method for earlier in calls):
            calls.append(call)
        return call

    with real_server(programs, "--config", settings, "--backend", "cpu") as server, stand_in(forward) as proxy:
        for name in ("info", "status"):
            run(programs / "pixeltrack-client", name, "--server", proxy)
        for name, flags in REPLAYS.items():
            replay = ("replay", "--server", proxy, "--data", data, "--events", 1, "--output", scratch / name)
            run(programs / "pixeltrack-client", *replay, *flags)
            hashes[name] = hash_tables(scratch / name)
        with pixeltrack.Client(proxy) as native, triton.InferenceServerClient(proxy) as kserve:
            for name, make in (python_calls(native, events) | kserve_calls(kserve, events)).items():  # noqa: B007
                with contextlib.suppress(pixeltrack.EventError, triton.InferenceServerException):
                    make()
    return calls, hashes


def main(source, programs):
    shutil.rmtree(RELEASE, ignore_errors=True)
    RELEASE.mkdir()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        data = make_data_sets(programs, scratch) / "collisions"
        record_settings(source, programs, data, scratch)
        hashes = {"saved event": record_saved_event(programs, data, scratch)}
        settings = write_server_settings(data, scratch)
        calls, replay_hashes = record_calls(programs, data, settings, scratch)
        metrics = metrics_of(programs, settings, calls)
    write_calls(RELEASE / "calls.tar.xz", calls)
    (RELEASE / "api.desc").write_bytes(compile_api(source))
    (RELEASE / "table-hashes.json").write_text(json.dumps(hashes | replay_hashes, indent=2) + "\n")
    (RELEASE / "metrics.txt").write_text("\n".join(metrics) + "\n")
    report = (sys.executable, Path(pixeltrack.__file__).parents[1] / "bin" / "pixeltrack-report")
    (RELEASE / "flags.txt").write_text("\n".join(flags_of(programs, report)) + "\n")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
