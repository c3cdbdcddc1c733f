"""What the tests of deploy/ share: where things are, and processes on loopback."""

import contextlib
import json
import math
import os
import re
import socket
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
BIN = Path(os.environ.get("PIXELTRACK_BIN", ROOT / "build/bin")).resolve()
PATIENCE = 60  # seconds


def read_yaml(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def run(*command, **options):
    """Returns the output of a command that must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=PATIENCE) as reply:
        return reply.read().decode()


def eventually(check):
    """Repeats `check` until it raises nothing, and returns its value."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with contextlib.suppress(AssertionError, OSError):
            return check()
        time.sleep(0.05)
    return check()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Process(contextlib.AbstractContextManager):
    def __init__(self, log, *command, **environment):
        self.log = log
        with log.open("w") as output:
            self.child = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | environment)

    def __exit__(self, *_):
        self.child.kill()
        self.child.wait()

    def logged(self, pattern):
        """Waits for `pattern` in the log, and returns the match."""

        def search():
            ended = self.child.poll() is not None
            text = self.log.read_text()
            match = re.search(pattern, text)
            if ended and not match:
                raise RuntimeError(f"{self.child.args[0]} has ended:\n{text}")
            assert match, f"no `{pattern}` in:\n{text}"
            return match

        return eventually(search)


def proxy(folder, *servers, **variables):
    """Returns HAProxy's process and its address. Nothing listens at the addresses of the servers that are left out."""
    addresses = [*servers, *[f"127.0.0.2:{free_port()}"] * 3]
    variables |= {"LISTEN": f"127.0.0.1:{free_port()}"} | {f"SERVER{n + 1}": addresses[n] for n in range(3)}
    environment = {f"PIXELTRACK_PROXY_{name}": str(value) for name, value in variables.items()}
    command = ("/usr/sbin/haproxy", "-f", DEPLOY / "haproxy.cfg")
    return Process(folder / "haproxy.log", *command, **environment), variables["LISTEN"]


def total(page, series):
    """The sum of the series on a page of metrics whose name and labels start with the pattern `series`."""
    return sum(map(float, re.findall(rf"^{series}\S* (\S+)$", page, re.MULTILINE)))


class Server(Process):
    """Takes free ports on loopback, unless `flags` name others. `launcher` is a command that goes before its own."""

    def __init__(self, log, *flags, launcher=()):
        defaults = {"--backend": "cpu", "--threads": "1"}
        defaults |= dict.fromkeys(["--listen", "--metrics", "--health"], "127.0.0.1:0")
        given = {flag.partition("=")[0] for flag in flags}
        rest = [f"{flag}={value}" for flag, value in defaults.items() if flag not in given]
        super().__init__(log, *launcher, BIN / "pixeltrack-server", *flags, *rest)

    def address(self, kind="listening"):
        """`kind` is listening, metrics or health."""
        return self.logged(rf'{kind} on (?:http://)?([\d.]+:\d+)[/"\s]')[1]


class Prometheus(Process):
    """Keeps its files in `folder`, and listens on loopback."""

    def __init__(self, folder, config):
        self.address = f"127.0.0.1:{free_port()}"
        self.target = config["scrape_configs"][0]["static_configs"][0]["targets"][0]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/store"]
        super().__init__(folder / "prometheus.log", "prometheus", *flags, f"--web.listen-address={self.address}")

    def ask(self, path, parameters):
        try:
            return json.loads(get(f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"))["data"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from error

    def values(self, query):
        """Leaves out NaN and infinity, which a panel does not draw."""
        values = [float(series["value"][1]) for series in self.ask("query", {"query": query})["result"]]
        return [value for value in values if math.isfinite(value)]

    def label_values(self, query):
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
        return self.ask(f"label/{label}/values", {"match[]": selector})

    def wait_for(self, query):
        def check():
            assert self.values(query), f"no data for {query}"

        eventually(check)
