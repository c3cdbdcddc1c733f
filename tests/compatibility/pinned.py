"""The stored events, the settings that they are reconstructed with, and the hashes of the resulting tables."""

import hashlib
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
BIN = Path(os.environ.get("PIXELTRACK_BIN", SOURCE / "build" / "bin")).resolve()
PATIENCE = 300  # seconds; only a program that hangs takes this long

SAMPLES = ("collisions", "muons")
CONDITIONS_FILES = ("fedIds.bin", "beamspot.bin", "cablingMap.bin", "gain.bin", "cpefast.bin")
CONDITIONS_HASH = "ba428e064c02cc54"
HASHES = HERE / "table-hashes.txt"

# Later releases may add columns after these, so only these are hashed.
RELEASED_COLUMNS = {
    "events": "event,modules,words,hits,ntuplets,tracks,vertices,status,errors",
    "hits": "event,hit,module,x_local,y_local,var_x,var_y,x,y,z,iphi,charge,size_x,size_y",
    "tracks": "event,hits,quality,charge,pt,eta,phi,tip,zip,chi2,var_phi,var_tip,var_qpt,var_cot,var_zip,vertex",
    "vertices": "event,vertex,z,weight,chi2,ndof,pt2",
}


def _cases():
    """Gives the text of a settings file for each case's name. Every text ends inside the table [reconstruction]."""
    presets = {"pixeltrack": "[reconstruction]\n"}
    presets |= {name: (SOURCE / "config" / f"{name}.toml").read_text() for name in ("quadruplets", "real-conditions")}
    presets["other-cuts"] = (HERE / "other-cuts.toml").read_text()
    fits, vertex_methods = ("broken_line", "riemann"), ("density", "dbscan", "iterative")
    cases = {
        f"{preset}/{fit}/{vertices}": f'{presets[preset]}fit.method = "{fit}"\nvertices.method = "{vertices}"\n'
        for preset, fit, vertices in itertools.product(presets, fits, vertex_methods)
    }
    cases["other-cuts/quadruplets"] = presets["other-cuts"] + "quadruplets = true\n"
    cases["pixeltrack/true_tangent"] = presets["pixeltrack"] + "fit.true_tangent = true\n"
    cases["pixeltrack/tight_curvature"] = presets["pixeltrack"] + "links.max_curvature = 0.01\n"
    return cases


CASES = _cases()


def run(*command, **options):
    """Gives the standard output of a command that must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == 0, f"{command[0]} exited with status {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def make_data_sets(programs, folder):
    """Makes `folder`/SAMPLE from each file of stored events and the conditions of the simulator's nominal detector."""
    nominal = folder / "nominal"
    run(programs / "pixeltrack-sim", "--output", nominal, "--events", 1, "--muons", 1)
    content = b"".join((nominal / name).read_bytes() for name in CONDITIONS_FILES)
    assert hashlib.sha256(content).hexdigest()[:16] == CONDITIONS_HASH, "the simulator's nominal detector has changed"
    for sample in SAMPLES:
        (folder / sample).mkdir()
        shutil.copy(HERE / "events" / f"{sample}.bin", folder / sample / "raw.bin")
        for name in CONDITIONS_FILES:
            shutil.copy(nominal / name, folder / sample)
    return folder


def hash_tables(folder):
    """Gives a hash of the released columns for each result table in `folder`."""
    hashes = {}
    for table, header in RELEASED_COLUMNS.items():
        width = header.count(",") + 1
        lines = (folder / f"{table}.csv").read_bytes().split(b"\n")
        rows = [b",".join(line.split(b",")[:width]) for line in lines]
        assert rows[0].decode() == header, f"{table}.csv no longer begins with its released columns"
        hashes[table] = hashlib.sha256(b"\n".join(rows)).hexdigest()[:12]
    return hashes


def reconstruct(programs, *flags, settings=None):
    """Runs pixeltrack-standalone, and gives the hashes of its tables. `settings` is the text of a settings file."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if settings is not None:
            (folder / "settings.toml").write_text(settings)
            flags = ("--config", folder / "settings.toml", *flags)
        run(programs / "pixeltrack-standalone", "--output", folder, *flags)
        return hash_tables(folder)


def pinned_hashes():
    """Gives the stored hashes by sample and case, and then by table."""
    rows = [line.split() for line in HASHES.read_text().splitlines() if not line.startswith("#")]
    return {(sample, case): dict(zip(RELEASED_COLUMNS, hashes, strict=True)) for sample, case, *hashes in rows}


def renew_hashes():
    row = "{:<10} {:<38} {:<12} {:<12} {:<12} {}\n".format
    text = row("# sample", "case", *RELEASED_COLUMNS)
    with tempfile.TemporaryDirectory() as name:
        data_sets = make_data_sets(BIN, Path(name))
        for sample, (case, settings) in itertools.product(SAMPLES, CASES.items()):
            hashes = reconstruct(BIN, "--data", data_sets / sample, "--backend", "cpu", settings=settings)
            text += row(sample, case, *hashes.values())
    HASHES.write_text(text)


if __name__ == "__main__":
    renew_hashes()
