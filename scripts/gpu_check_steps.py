"""The steps of a GPU check (docs/gpu-check.md). Each method of `Steps` without an underscore is one."""

from __future__ import annotations

import filecmp
import itertools
import json
import operator
import os
import re
import shlex
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gpu_check_readers import allocator_misses, cpu_seconds, describe_data, longest_launches, rate_in
from gpu_check_record import Failed, Record, Skipped

BUNDLE = Path(__file__).resolve().parent
PACKED = "packed"  # the name of the modules that were built with the programs
GPU_BACKENDS = ("cuda", "hip", "sycl")
TABLES = ("events.csv", "hits.csv", "tracks.csv", "vertices.csv")
ROUNDS = 3
# With the default `runtime.cache_bytes`, the largest batches would run in parts.
CACHE_BYTES = 64 << 30
# Counters take several passes over a kernel, which would warm the caches. So the times get a run of their own.
NCU_TIME = "gpu__time_duration.sum"
NCU_COUNTS = (
    "smsp__inst_executed.sum",
    "smsp__thread_inst_executed.sum",
    "lts__t_sectors.sum",
    "lts__t_sectors_op_atom.sum",
    "lts__t_sectors_op_red.sum",
    "dram__bytes.sum",
)


@dataclass
class Options:
    backend: str | None
    device: int
    data: list[Path]
    modules: dict[str, Path]
    builds: dict[str, list[str]]
    peers: list[list[str]]
    events: int
    seconds: float
    batch_sizes: list[int]
    streams: list[int]


def find_tool(name: str) -> str:
    found = shutil.which(name) or shutil.which(name, path="/usr/local/cuda/bin")
    if not found:
        raise Skipped(f"there is no {name} on the PATH or in /usr/local/cuda/bin")
    return found


class Steps:
    def __init__(self, options: Options, record: Record, scratch: Path) -> None:
        self.options = options
        self.record = record
        self.scratch = scratch  # for what does not go into the archive
        self.data = options.data[0]
        self.module_files = dict(options.modules)
        self.modules: dict[str, Path] = {}  # the folder of each that works; the steps use the first
        self.backend = ""
        self.own_glibc = False
        self.batch_size = min(32, max(options.batch_sizes))  # until the scan has found the best
        self.config = self._write_config(scratch / "start.toml", self.batch_size, min(8, max(options.streams)))
        self.best_rate = 0.0

    def build(self) -> None:
        if not self.options.builds:
            raise Skipped("no --build was given")
        nvcc = find_tool("nvcc")
        source = BUNDLE / "source"
        if not source.exists():
            raise Skipped("the bundle was packed without nvcc")
        usual = (source / "nvcc-flags").read_text().split()

        def start(file: Path, flags: list[str]) -> AbstractContextManager[subprocess.Popen[bytes]]:
            has_target = any(flag.startswith(("-arch", "-gencode", "--gpu-arch", "--generate-code")) for flag in flags)
            target = [] if has_target else ["-arch=native"]
            command = (nvcc, *usual, *target, "-shared", "backends/cuda/cuda.cu", "-o", file, *flags)
            return self.record.started(*command, folder=source)

        files = {name: self.scratch / f"built-{name}.so" for name in self.options.builds}
        with ExitStack() as running:
            children = {name: running.enter_context(start(files[name], self.options.builds[name])) for name in files}
            for name, child in children.items():
                if self.record.attempt(partial(self.record.wait_for, child), name):
                    self.module_files[name] = files[name]
                    self.record.say(f"{name}: built", module=name)

    def host(self) -> None:
        """Describes the machine, and chooses the back end and the module."""
        try:
            self.record.run(*self._program("pixeltrack-standalone", BUNDLE), "--version")
        except Failed:
            # The host's C library is too old.
            self.own_glibc = True
        listing = self._list_backends(BUNDLE / "lib" / "pixeltrack")
        usable = [name for name in GPU_BACKENDS if listing.get(name, "").startswith("available")]
        self.backend = self.options.backend or (*usable, GPU_BACKENDS[0])[0]

        folders = {PACKED: BUNDLE / "lib" / "pixeltrack"}
        for name, file in self.module_files.items():
            folders[name] = self.scratch / "modules" / name
            folders[name].mkdir(parents=True)
            shutil.copy(file, folders[name] / f"libpixeltrack-{self.backend}.so")
        for name, folder in folders.items():
            state = (listing if name == PACKED else self._list_backends(folder)).get(self.backend, "unknown")
            self.record.say(f"{self.backend}, module {name}: {state}", backend=self.backend, module=name, state=state)
            if state.startswith("available"):
                self.modules[name] = folder
        for command in (["uname", "-srm"], ["lscpu"], ["nvidia-smi"], ["nvidia-smi", "-q"]):
            with suppress(Failed):
                self.record.run(*command)
        if not self.modules:
            raise Failed(f"no module of the {self.backend} back end can run here")
        self.record.say(f"{len(os.sched_getaffinity(0))} CPUs; the steps use the module {next(iter(self.modules))}")

    def conformance(self) -> None:
        output = self.record.run(*self._program("conformance_tests"), f"--gtest_filter=*/{self.backend}*")
        passed = re.search(r"PASSED +\] (\d+)", output)
        if not passed or int(passed[1]) == 0:
            raise Failed("no test ran")
        skipped = re.search(r"SKIPPED +\] (\d+) tests?, listed", output)
        counts = {"passed": int(passed[1]), "skipped": int(skipped[1]) if skipped else 0}
        self.record.say("{passed} tests passed, {skipped} were skipped".format(**counts), **counts)

    def tables(self) -> None:
        events = min(50, self.options.events)

        def compare_tables(data: Path) -> None:
            ours, theirs = self.scratch / "device-tables", self.scratch / "cpu-tables"
            self.record.run(*self._standalone(data=data), "--maxEvents", events, "--output", ours)
            on_cpu = (*self._program("pixeltrack-standalone"), "--data", data, "--backend", "cpu")
            self.record.run(*on_cpu, "--maxEvents", events, "--output", theirs)
            for table in TABLES:
                if not filecmp.cmp(ours / table, theirs / table, shallow=False):
                    with (ours / table).open() as a, (theirs / table).open() as b:
                        rows = next(pair for pair in itertools.zip_longest(a, b) if pair[0] != pair[1])
                    raise Failed(f"{table} has {rows[0]!r} where cpu's has {rows[1]!r}")
            self.record.say(f"{data.name}: byte-identical to cpu's for {events} events", data=data.name, events=events)

        self._module()
        for data in self.options.data:
            self.record.attempt(partial(compare_tables, data), data.name)

    def compare(self) -> None:
        """A tenth of the events shows whether there is time for them all."""
        wanted = self.options.events
        first = max(wanted // 10, 1)
        before = self.record.seconds_left()
        rate = rate_in(self._compare(self._standalone(), first, describe_data(self.data)))
        left = self.record.seconds_left()
        starting = before - left - first / rate
        rest = min(wanted - first, int(0.8 * (left - starting) * rate))
        if rest > 0:
            self._compare(self._standalone(), rest, describe_data(self.data))
        if first + rest < wanted:
            raise Failed(f"there was time for only {first + max(rest, 0)} of {wanted} events")
        self.record.say(f"all {wanted} results have the bits of cpu's")

    def bounds(self) -> None:
        folder = BUNDLE / "lib" / "pixeltrack" / "bounds"
        if self._module() != folder.parent or not (folder / f"libpixeltrack-{self.backend}.so").exists():
            raise Skipped("the bundle has no module with bounds checks that can run here")
        for data in self.options.data:
            # A trap is then reported at the launch of its own kernel.
            command = ["env", "CUDA_LAUNCH_BLOCKING=1", *self._standalone(data=data, module=folder)]
            events = min(500, self.options.events)
            self.record.attempt(partial(self._compare, command, events, f"{data.name}, with no trap"), data.name)

    def sanitize(self, tool: str) -> None:
        sanitizer = self._cuda_tool("compute-sanitizer")
        under = (sanitizer, "--tool", tool, "--error-exitcode", 1)
        # Small batches need small blocks of memory, so that the tool has little to watch.
        command = [*self._standalone(under=under), "--device-streams", 1, "--batch-size", 2]
        self._compare(command, min(4, self.options.events), "clean")

    def profile(self) -> None:
        batch = self.batch_size
        flags = ("--device-streams", 1, "--warmupEvents", 4 * batch, "--runForMinutes", self.options.seconds / 60)
        output = self.record.run(*self._standalone(), *flags, "--profile")
        self.record.say(f"{describe_data(self.data)}, in batches of {batch} on one stream")
        self.record.say(re.findall(r"^Microseconds .*", output, re.M)[0])
        for stage, figure in re.findall(r"^  (\w+) +([0-9.]+)$", output, re.M):
            self.record.say(f"  {stage:20}{figure:>10}", stage=stage, microseconds=float(figure))

    def ncu(self) -> None:
        ncu = self._cuda_tool("ncu")
        batch = self.batch_size
        # The long wait makes sure that the events form one batch.
        config = self._write_config(self.scratch / "ncu.toml", batch, 1, "batch_wait_ms = 1000\n")

        def collect(file: Path, metrics: Sequence[str]) -> dict[str, float]:
            how = ("--clock-control", "none", "--cache-control", "none", "--metrics", ",".join(metrics))
            form = ("--csv", "--page", "raw", "--print-units", "base", "--log-file", file)
            try:
                self.record.run(*self._standalone(config=config, under=(ncu, *how, *form)), "--maxEvents", batch)
            finally:
                # Its own messages go to the same file, and explain a failure.
                lines = file.read_text(errors="replace").splitlines(keepends=True) if file.exists() else []
                with self.record.log.open("a", encoding="utf-8") as log:
                    log.writelines(line for line in lines if line.startswith("=="))
            return longest_launches(lines, metrics[0])

        times = collect(self.record.folder / "ncu-times.csv", [NCU_TIME])
        self.record.say(f"microseconds per event, in one batch of {batch}, of {describe_data(self.data)}:")
        for kernel, nanoseconds in times.items():
            figure = nanoseconds / 1000 / batch
            self.record.say(f"  {figure:10.2f}  {kernel}", kernel=kernel, microseconds=figure)
        self.record.say(f"  {sum(times.values()) / 1000 / batch:10.2f}  in all")
        instructions = sum(collect(self.record.folder / "ncu-counts.csv", NCU_COUNTS).values()) / batch
        self.record.say(f"{instructions:.0f} warp instructions per event", warp_instructions=instructions)

    def scan(self) -> None:
        self._module()
        self.record.say(describe_data(self.data))

        def measure(batch: int, streams: int) -> None:
            config = self._write_config(self.scratch / "scan.toml", batch, streams)
            rate = self._warm_rate(self._standalone(config=config), batch * streams)
            text = f"batches of {batch} on {streams} streams: {rate:.0f} events/s"
            self.record.say(text, batch_size=batch, streams=streams, events_per_second=rate)
            if rate > self.best_rate:
                self.best_rate = rate
                self.config = self._write_config(self.record.folder / "scan.toml", batch, streams)

        points = itertools.product(self.options.batch_sizes, self.options.streams)
        for batch, streams in sorted(points, key=lambda point: point[0] * point[1]):
            # The warm-up and the measurement each fill every stream.
            filling = batch * streams / self.best_rate if self.best_rate else 0
            if 3 * max(self.options.seconds, filling) > self.record.seconds_left():
                self.record.say(f"batches of {batch} on {streams} streams: left out, for lack of time")
            else:
                self.record.attempt(partial(measure, batch, streams), f"batches of {batch} on {streams} streams")
        if not self.best_rate:
            raise Failed("nothing was measured")
        self.record.say(f"the best, {self.best_rate:.0f} events/s, is in scan.toml")

    def tune(self) -> None:
        tuned = self.record.folder / "tuned.toml"
        # The search may overrun its time by a trial.
        seconds = min(0.7 * self.record.seconds_left(), 30 * self.options.seconds)
        flags = ("--tune", tuned, "--tune-seconds", f"{seconds:.1f}", "--maxEvents", min(50, self.options.events))
        output = self.record.run(*self._standalone(), *flags)
        if "REJECTED" in output:
            raise Failed("a candidate gave wrong results")
        self.config = tuned
        self.record.say("tuned.toml: " + output.splitlines()[-1].rpartition(": ")[2], file=tuned.name)

    def rates(self) -> None:
        def measure(data: Path) -> None:
            rate = self._warm_rate(self._standalone(data=data))
            text = describe_data(data)
            self.record.say(f"{text}: {rate:.0f} events/s with {self.config.name}", data=text, events_per_second=rate)

        self._module()
        for data in self.options.data:
            self.record.attempt(partial(measure, data), data.name)

    def serve(self) -> None:
        self._program("pixeltrack-server")
        self.record.say(f"{describe_data(self.data)}, with {self.config.name}")
        for adaptive in ("false", "true"):
            self.record.attempt(partial(self._serve, adaptive), f"adaptive_windows = {adaptive}")

    def peers(self) -> None:
        if not self.options.peers:
            raise Skipped("no --peer was given")
        sides = {"ours": partial(self._warm_rate, self._standalone())}
        for number, peer in enumerate(self.options.peers, 1):
            command = [word.replace("{data}", str(self.data)) for word in peer]
            self.record.say(f"peer {number} is: {shlex.join(command)}")
            sides[f"peer {number}"] = partial(self._rate_of, command)
        self._in_turn(sides)

    def compare_modules(self) -> None:
        if len(self.modules) < 2:
            raise Skipped("fewer than two modules can run here; see --module and --build")
        commands = {name: self._standalone(module=folder) for name, folder in self.modules.items()}
        events = min(200, self.options.events)
        # A module with wrong results has no rate worth knowing.
        right = [
            name for name in commands if self.record.attempt(partial(self._compare, commands[name], events, name), name)
        ]
        self._in_turn({name: partial(self._warm_rate, commands[name]) for name in right})

    def benchmarks(self) -> None:
        if self.backend == "checked":
            raise Skipped("the checked back end has none")
        file = self.record.folder / "benchmarks.json"
        flags = (f"--benchmark_filter=/{self.backend}/", f"--benchmark_min_time={self.options.seconds / 10:g}")
        self.record.run(*self._program("micro_benchmarks"), *flags, f"--benchmark_out={file}")
        runs = json.loads(file.read_text())["benchmarks"]
        for run in runs:
            if run.get("error_occurred"):
                raise Failed(f"{run['name']}: {run['error_message']}")
            self.record.say(f"  {run['name'].split('/')[0]:20}{run['real_time']:12.1f} {run['time_unit']}")
        self.record.say(f"all {len(runs)} are in {file.name}", file=file.name)

    def _module(self) -> Path:
        if not self.modules:
            raise Skipped("no module can run here")
        return next(iter(self.modules.values()))

    def _cuda_tool(self, name: str) -> str:
        if self.backend != "cuda":
            raise Skipped(f"{name} works only on cuda")
        return find_tool(name)

    def _program(self, name: str, module: Path | None = None, under: Sequence[object] = ()) -> list[object]:
        """`under` is a tool that starts the program. It comes after `env`, which would undo the tool's own paths."""
        program = BUNDLE / "bin" / name
        if not program.exists():
            raise Skipped(f"a quick bundle has no {name}")
        libraries = ":".join(filter(None, (str(BUNDLE / "lib"), os.environ.get("LD_LIBRARY_PATH"))))
        start: list[object] = ["env", f"PIXELTRACK_MODULE_PATH={module or self._module()}"]
        if not self.own_glibc:
            return [*start, f"LD_LIBRARY_PATH={libraries}", *under, program]
        glibc = BUNDLE / "glibc"
        return [*start, *under, glibc / "ld-linux-x86-64.so.2", "--library-path", f"{glibc}:{libraries}", program]

    def _list_backends(self, module: Path) -> dict[str, str]:
        output = self.record.run(*self._program("pixeltrack-standalone", module), "--list-backends")
        found = re.findall(r"^(\w+) +((?:un)?available) +(.*)$", output, re.M)
        return {name: f"{state} ({details})" for name, state, details in found}

    def _on_device(self, data: Path | None = None, config: Path | None = None) -> list[object]:
        device = ("--backend", self.backend, "--device", self.options.device)
        return ["--data", data or self.data, "--config", config or self.config, *device]

    def _standalone(
        self,
        data: Path | None = None,
        config: Path | None = None,
        module: Path | None = None,
        under: Sequence[object] = (),
    ) -> list[object]:
        return [*self._program("pixeltrack-standalone", module, under), *self._on_device(data, config)]

    @staticmethod
    def _write_config(file: Path, batch_size: int, streams: int, more: str = "") -> Path:
        file.write_text(
            f"[runtime]\nbatch_size = {batch_size}\nstreams = {streams}\ncache_bytes = {CACHE_BYTES}\n{more}"
        )
        return file

    def _compare(self, command: list[object], events: int, label: str) -> str:
        output = self.record.run(*command, "--maxEvents", events, "--compare-with-cpu")
        if f"All {events} events have the bits" not in output:
            raise Failed(f"it did not say that {events} events have the bits of cpu's")
        self.record.say(f"{label}: {events} of {events} results have the bits of cpu's", subject=label, events=events)
        return output

    def _rate_of(self, command: list[str]) -> float:
        return rate_in(self.record.run(*command))

    def _warm_rate(self, command: list[object], in_flight: int = 1) -> float:
        """The warm-up is a count of events. If that lasted less than two thirds of a measurement, it tries again."""
        seconds = self.options.seconds
        expected = self.best_rate
        while True:
            warm_up = max(in_flight, round(expected * seconds))
            rate = rate_in(self.record.run(*command, "--warmupEvents", warm_up, "--runForMinutes", seconds / 60))
            if warm_up + 1 >= rate * seconds * 2 / 3:
                return rate
            expected = rate

    def _in_turn(self, sides: Mapping[str, Callable[[], float]]) -> None:
        """Measures the sides in turn, as often as there is time. A side that fails drops out."""
        rates: dict[str, list[float]] = {name: [] for name in sides}

        def measure(name: str) -> None:
            rates[name].append(sides[name]())

        working = list(sides)
        for _ in range(ROUNDS):
            before = self.record.seconds_left()
            working = [name for name in working if self.record.attempt(partial(measure, name), name)]
            if self.record.seconds_left() < 1.2 * (before - self.record.seconds_left()):
                break
        self.record.say(describe_data(self.data))
        measured = [name for name in rates if rates[name]]
        for name in measured:
            text = f"{name}: {statistics.median(rates[name]):.0f} events/s, the median of {len(rates[name])}"
            if name != measured[0]:
                ratios = map(operator.truediv, rates[measured[0]], rates[name])
                text += f"; {measured[0]} is {statistics.median(ratios):.2f} times as fast"
            self.record.say(text, side=name, events_per_second=rates[name])

    def _serve(self, adaptive: str) -> None:
        ports = [word for flag in ("--listen", "--metrics", "--health") for word in (flag, "127.0.0.1:0")]
        setting = ("env", f"PIXELTRACK_SERVER_ADAPTIVE_WINDOWS={adaptive}")
        start = self.record.log_size()
        with self.record.started(*setting, *self._program("pixeltrack-server"), *self._on_device(), *ports) as server:
            address, metrics = self._await_addresses(server, start)
            replay = (*self._program("pixeltrack-client"), "replay", "--server", address, "--data", self.data)
            self.record.run(*replay, "--streams", 8, "--duration", self.options.seconds)
            for streams in (8, 16):
                misses_before, cpu_before = allocator_misses(metrics), cpu_seconds(server.pid)
                output = self.record.run(*replay, "--streams", streams, "--duration", 2 * self.options.seconds)
                cpu = cpu_seconds(server.pid) - cpu_before
                misses = allocator_misses(metrics) - misses_before
                rate = rate_in(output)
                microseconds = 1e6 * cpu / int(re.findall(r"Replayed (\d+) events", output)[-1])
                self.record.say(
                    f"{streams} client streams, adaptive_windows = {adaptive}: {rate:.0f} events/s, "
                    f"{microseconds:.0f} microseconds of the server's CPU for each, {misses} allocations",
                    streams=streams,
                    adaptive_windows=adaptive == "true",
                    events_per_second=rate,
                    server_cpu_microseconds=microseconds,
                    allocator_misses=misses,
                )

    def _await_addresses(self, server: subprocess.Popen[bytes], log_size: int) -> tuple[str, str]:
        """Gives a server's addresses for gRPC and for the metrics, from its log."""
        both = re.compile(r"metrics on http://([0-9.:]+)/.*listening on ([0-9.:]+)\n", re.S)
        while server.poll() is None and self.record.seconds_left() > 0:
            found = both.search(self.record.output_since(log_size))
            if found:
                return found[2], found[1]
            time.sleep(0.05)
        raise Failed("the server did not start")
