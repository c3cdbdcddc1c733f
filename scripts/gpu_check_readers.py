"""Reads the figures of a GPU check from files, from programs' output and from a running server."""

from __future__ import annotations

import csv
import http.client
import os
import re
import struct
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from gpu_check_record import Failed


def describe_data(folder: Path) -> str:
    """Gives a data set's name with the mean size of its events, without which a rate means little."""
    raw = (folder / "raw.bin").read_bytes()
    events = words = place = 0
    try:
        while place < len(raw):
            (fragments,) = struct.unpack_from("<I", raw, place)
            place += 4
            events += 1
            for _ in range(fragments):
                _, size = struct.unpack_from("<II", raw, place)
                place += 8 + size
                # A header and a trailer take two words each.
                words += max(size // 4 - 4, 0)
    except struct.error:
        raise Failed(f"{folder / 'raw.bin'} ends in the middle of event {events}") from None
    return f"{folder.name} ({events} events of {words / max(events, 1):.0f} words)"


def rate_in(output: str) -> float:
    rates = re.findall(r"(?<!\S)([0-9]+\.?[0-9]*(?:e[+-]?[0-9]+)?) events/s", output)
    if not rates or float(rates[-1]) <= 0:
        raise Failed("it printed no rate, such as `100 events/s`")
    return float(rates[-1])


def longest_launches(ncu_lines: Iterable[str], metric: str) -> dict[str, float]:
    """Gives each kernel's largest value in ncu's raw CSV. That leaves out the tiny launches of the warm-up."""
    largest: dict[str, float] = {}
    for row in csv.DictReader(line for line in ncu_lines if line.startswith('"')):
        # The row of units has no kernel.
        kernel = row.get("Kernel Name")
        if kernel and metric in row:
            largest[kernel] = max(largest.get(kernel, 0), float(row[metric].replace(",", "")))
    if not largest:
        raise Failed(f"ncu gave no {metric}")
    return largest


def cpu_seconds(pid: int) -> float:
    """The user and system time of a running process, which are fields 14 and 15 in proc_pid_stat(5)."""
    from_the_third = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(from_the_third[11]) + int(from_the_third[12])) / os.sysconf("SC_CLK_TCK")


def allocator_misses(metrics_address: str) -> int:
    """How often a server has asked its device's runtime for memory."""
    with closing(http.client.HTTPConnection(metrics_address, timeout=5)) as connection:
        connection.request("GET", "/metrics")
        metrics = connection.getresponse().read().decode()
    counts = re.findall(r"^pixeltrack_allocator_misses_total\{.*\} (\S+)$", metrics, re.M)
    if not counts:
        raise Failed("the server's metrics have no pixeltrack_allocator_misses_total")
    return round(sum(map(float, counts)))
