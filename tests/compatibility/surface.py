"""Reads the flags and the metrics of a release from its programs, in the same way for recording and for testing."""

import re
import shutil

from calls import real_server, send
from pinned import HERE, run

RELEASE = HERE / "release-0.1.0"

COMMANDS = ("sim", "standalone", "server", "client", "client replay", "client status", "client info")

# The recorded calls need the presets, a set of conditions that covers only some runs, and a limit to exceed.
SERVER_SETTINGS = """
limits.words = 10000
[[conditions]]
name = "nominal"
folder = "{data}"
last_run = 1000
[[presets]]
name = "quadruplets"
file = "quadruplets.toml"
"""

# The flags of each recorded run of `pixeltrack-client replay`.
REPLAYS = {
    "replay": (),
    "replay with a preset": ("--preset", "quadruplets", "--run", "7", "--lumi", "3", "--time-budget", "250"),
    "replay with a beam spot": ("--beam-spot", "0.02,-0.03,0.5"),
}


def write_server_settings(data, folder):
    (folder / "server.toml").write_text(SERVER_SETTINGS.format(data=data))
    shutil.copy(RELEASE / "settings" / "quadruplets.toml", folder)
    return folder / "server.toml"


def _flags_in(name, help_text):
    # A flag's names stand at the start of its line. If it takes a value, one space and the value's type follow.
    found = re.findall(r"^  (?:-\w, ?)?(--[\w,-]+)( (?!Excludes:|Needs:)\S)?", help_text, re.MULTILINE)
    return [f"{name} {flag}{' VALUE' if value else ''}" for flags, value in found for flag in flags.split(",")]


def flags_of(programs, report):
    """Gives a line for each flag of each program. `report` is the command that runs pixeltrack-report."""
    lines = _flags_in("pixeltrack-report", run(*report, "--help"))
    for command in COMMANDS:
        program, *subcommand = f"pixeltrack-{command}".split()
        lines += _flags_in(f"pixeltrack-{command}", run(programs / program, *subcommand, "--help"))
    return lines


def metrics_of(programs, settings, calls):
    """Gives a line for each metric's type and for each series, from a server that has answered `calls`."""
    lines = set()
    for backend in ("cpu", "checked"):
        with real_server(programs, "--config", settings, "--backend", backend) as server:
            for call in calls:
                send(server.address, call)
            page = server.metrics_page()
        lines |= set(re.findall(r"^# TYPE (.*)$", page, re.MULTILINE))
        # Bounds of buckets, names of stages, versions and descriptions of devices may change. Other values may not.
        page = re.sub(r'\b(le|stage)="[^"]*"', r"\1", page)
        page = re.sub(r'\b(version|device)="(?!\d+")[^"]*"', r"\1", page)
        lines |= set(re.findall(r"^(\w+(?:\{.*\})?) \S+$", page, re.MULTILINE))
    return sorted(lines)
