"""What the tests share: the programs, a running server, and readers of their output."""

import csv
import json
import os
import queue
import re
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from pixeltrack._report.main import main as report_main

SOURCE = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("PIXELTRACK_BIN", SOURCE / "build" / "bin")).resolve()
PATIENCE = 300  # seconds; only a program that hangs takes this long


def reference_data(name):
    """A data set that is not part of the repository. The test is skipped without it."""
    folder = Path(os.environ.get("PIXELTRACK_TEST_DATA", SOURCE.parent / "shared" / "data")) / name
    if not folder.is_dir():
        pytest.skip(f"no reference data at {folder}; set PIXELTRACK_TEST_DATA")
    return folder.resolve()


def run(*command, **options):
    """Gives the standard output of a command that must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def simulate(folder, *flags):
    run(BIN / "pixeltrack-sim", "--output", folder, *flags)
    return folder


def preset_text(name):
    """A preset that we ship, as text that can be saved in any folder."""
    config = SOURCE / "config"
    return (config / f"{name}.toml").read_text().replace('weights = "', f'weights = "{config}/')


def reconstruct(data, folder, *flags, settings=""):
    """Runs pixeltrack-standalone in `folder`, which gets its tables."""
    folder.mkdir(exist_ok=True)
    (folder / "settings.toml").write_text(settings)
    flags = ("--backend", "cpu", "--config", "settings.toml", *flags)
    run(BIN / "pixeltrack-standalone", "--data", data, "--output", ".", *flags, cwd=folder)
    return folder


def read_table(path):
    """A CSV table, as columns of text by name."""
    with path.open() as file:
        names, *rows = csv.reader(file)
    return dict(zip(names, np.array(rows, str).reshape(-1, len(names)).T, strict=True))


def report(output_folder, results, *flags):
    """Runs pixeltrack-report, and gives its JSON."""
    output = output_folder / "report.json"
    assert report_main(list(map(str, (results, *flags, "--json", output)))) == 0
    return json.loads(output.read_text())


class Server:
    """A pixeltrack-server on free ports of the loopback interface. `log` has its lines up to the start."""

    def __init__(self, data, *flags):
        addresses = [flag for flag in ("--listen", "--metrics", "--health") if flag not in flags]
        ports = [word for flag in addresses for word in (flag, "127.0.0.1:0")]
        conditions = ("--data", data) if data else ()  # or else the settings list them
        command = [BIN / "pixeltrack-server", *conditions, "--backend", "cpu", "--threads", 2, *ports, *flags]
        self.process = subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True)
        self._lines = queue.SimpleQueue()
        threading.Thread(target=self._read_log, daemon=True).start()
        self.log = ""
        try:
            while not (found := re.search(r"listening on (127\.0\.0\.\d+:\d+|unix:\S+)", self.log)):
                line = self._lines.get(timeout=PATIENCE)
                assert line, f"the server has ended:\n{self.log}"
                self.log += line
        except BaseException:
            self.kill()
            raise
        self.address = found[1]

    def _read_log(self):
        with self.process.stderr as log:
            for line in log:
                self._lines.put(line)
        self._lines.put("")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
