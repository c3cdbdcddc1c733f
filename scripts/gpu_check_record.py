"""Runs the steps of a GPU check within their time, and keeps all that they print and find in one archive."""

from __future__ import annotations

import json
import os
import shlex
import signal
import subprocess
import tarfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
LINES_OF_A_FAILURE = 12


class Failed(Exception):
    """Ends a step, with the cause."""


class Skipped(Exception):
    """Ends a step that cannot run here, with the reason."""


@dataclass
class Step:
    name: str
    share: float  # of the whole time, relative to the other steps
    run: Callable[[], None]


class Record:
    """`folder` becomes the archive. It has summary.txt, results.json, a log for each step, and what steps put there."""

    def __init__(self, folder: Path, archive: Path) -> None:
        self.folder = folder
        self.archive = archive
        self.steps: dict[str, dict[str, Any]] = {}
        self._name = ""
        self._deadline = 0.0
        (folder / "logs").mkdir(parents=True)

    @property
    def log(self) -> Path:
        return self.folder / "logs" / f"{self._name}.log"

    def seconds_left(self) -> float:
        """For the present step."""
        return self._deadline - time.monotonic()

    def say(self, text: str, **figures: object) -> None:
        """Adds a line to the summary, and any figures to the step's results."""
        if figures:
            self.steps[self._name]["results"].append(figures)
        line = f"{self._name:12} {text}"
        print(line, flush=True)
        with (self.folder / "summary.txt").open("a", encoding="utf-8") as summary:
            print(line, file=summary)

    def run_steps(self, steps: Sequence[Step], seconds: float) -> bool:
        """Each step gets its share of the time that is left. Returns whether none failed."""
        end = time.monotonic() + seconds
        for place, step in enumerate(steps):
            start = time.monotonic()
            self._name = step.name
            # Most steps end early, and later ones inherit that time. So the present step's share counts double.
            later_shares = sum(later.share for later in steps[place + 1 :])
            self._deadline = start + (end - start) * 2 * step.share / (2 * step.share + later_shares)
            entry = self.steps[step.name] = {"status": "interrupted", "results": []}
            try:
                entry["status"] = "ok" if self.attempt(step.run) else "failed"
            except Skipped as reason:
                entry.update(status="skipped", reason=str(reason))
                self.say(f"skipped: {reason}")
            finally:
                entry["seconds"] = round(time.monotonic() - start, 1)
                if "errors" in entry:
                    entry["status"] = "failed"
                # The archive is written after each step, so that a run that is killed still leaves what it has found.
                self._write_archive()
        return all(entry["status"] != "failed" for entry in self.steps.values())

    def attempt(self, part: Callable[[], object], label: str = "") -> bool:
        """If this part of a step fails, so does the step, but it goes on with its other parts."""
        try:
            part()
            return True
        except Skipped:
            raise
        except Exception as error:
            with self.log.open("a", encoding="utf-8") as log:
                if not isinstance(error, Failed):
                    traceback.print_exc(file=log)
            cause = f"{label}: {error}" if label else str(error)
            self.steps[self._name].setdefault("errors", []).append(cause)
            self.say(f"FAILED: {cause}; logs/{self.log.name} ends with:")
            for line in self._read_log(0).splitlines()[-LINES_OF_A_FAILURE:]:
                self.say(f"  | {line}")
            return False

    @contextmanager
    def started(self, *command: object, folder: Path | None = None) -> Iterator[subprocess.Popen[bytes]]:
        """Starts a command that writes to the step's log, and afterwards ends it with all that it has started."""
        words = [str(word) for word in command]
        with self.log.open("ab", buffering=0) as log:
            log.write(os.fsencode(f"$ {shlex.join(words)}\n"))
            try:
                child = subprocess.Popen(
                    words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=folder, start_new_session=True
                )
            except OSError as error:
                raise Failed(f"cannot start {words[0]}: {error.strerror}") from None
        try:
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            # A process that is stuck in a driver may never end.
            with suppress(subprocess.TimeoutExpired):
                child.wait(2)

    def run(self, *command: object) -> str:
        """Starts a command, waits for it, and returns what it has printed."""
        if self.seconds_left() <= 0:
            raise Failed("the step's time has run out")
        start = self.log_size()
        with self.started(*command) as child:
            self.wait_for(child)
        return self.output_since(start)

    def wait_for(self, child: subprocess.Popen[bytes]) -> None:
        """Raises `Failed` unless it succeeds within the step's time."""
        try:
            status = child.wait(max(self.seconds_left(), 0))
        except subprocess.TimeoutExpired:
            raise Failed("the step's time has run out") from None
        if status != 0:
            raise Failed(f"exit status {status}" if status > 0 else f"ended by signal {-status}")

    def log_size(self) -> int:
        return self.log.stat().st_size if self.log.exists() else 0

    def output_since(self, size: int) -> str:
        """The log from byte `size` on, without its first line, which is the command itself."""
        return self._read_log(size).partition("\n")[2]

    def _read_log(self, start: int) -> str:
        with self.log.open("rb") as log:
            log.seek(start)
            return log.read().decode(errors="replace")

    def _write_archive(self) -> None:
        results = {"version": FORMAT_VERSION, "steps": self.steps}
        (self.folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
        partial = self.archive.with_suffix(".partial")
        with tarfile.open(partial, "w:gz") as archive:
            archive.add(self.folder, self.folder.name)
        partial.replace(self.archive)
