"""A script as a user of release 0.1.0 may have written it. Never adapt it to a later release.

Usage: release_script.py DATA HOST:PORT. It prints the version of the package, and then the server's results.
"""

import sys
from pathlib import Path

import pixeltrack

COLUMNS = {
    "counts": "modules words hits ntuplets tracks vertices errors",
    "faults": "fed type count",
    "tracks": "phi tip q_over_pt cot_theta zip covariance chi2 fitted quality vertex hit_count hits pt eta charge",
    "vertices": "z weight chi2 ndof pt2",
    "hits": "module x_local y_local var_x var_y x y z iphi charge size_x size_y",
    "pixels": "module row column adc charge hit",
}


def show(result):
    print(result.run, result.lumisection, result.number, result.conditions, result.conditions_hash)
    for table, names in COLUMNS.items():
        for name in names.split():
            value = getattr(getattr(result, table), name)
            print(table, name, value if table == "counts" else (value.dtype.kind, value.shape, value.tolist()))


print(pixeltrack.__version__)
events = list(pixeltrack.read_raw(Path(sys.argv[1]) / "raw.bin"))
with pixeltrack.Client(sys.argv[2], tls=None, token=None, timeout=300) as client:
    info = client.info()
    print(info.backend, info.threads, info.max_events_per_stream, info.max_request_bytes, info.presets)
    for result in client.stream(events, hits=True, pixels=True, rejected_tracks=True, in_flight=2):
        show(result)
    event = pixeltrack.Event(events[0].fragments, run=7, lumisection=3, number=4711, beam_spot=(0.02, -0.03, 0.5))
    show(client.reconstruct(event, preset="quadruplets", time_budget=250))
    try:
        client.reconstruct(event, preset="unknown")
    except pixeltrack.EventError as error:
        print(error.status)
