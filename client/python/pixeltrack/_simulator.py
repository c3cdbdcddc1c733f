"""The simulator of pixeltrack-sim, in this process (docs/simulation.md)."""

import numbers
import operator
import os
import shutil
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Generator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict, Unpack

from ._analysis.detector_files import find_detector
from ._analysis.truth import Truth
from ._engine import engine_errors, native
from ._errors import StrPath
from ._event import Event, HitInput


class _Flags(TypedDict, total=False):
    pileup: float
    seed: int
    conditions: StrPath
    detector: StrPath
    noise: float
    word_order: str
    muons: int
    muon_pt: tuple[float, float]
    muon_eta: tuple[float, float]
    zero_bias: bool
    heavy_ion: float
    b_jets: float
    beam_offset: tuple[float, float]
    dead_modules: float
    broken_clusters: float
    material: str


# A keyword that would have no effect is refused, as pixeltrack-sim refuses its flag.
_NEEDS = {"noise": "detector", "muon_pt": "muons", "muon_eta": "muons"}
_EXCLUDES = {
    "detector": ("conditions", "word_order", "dead_modules", "broken_clusters"),
    "heavy_ion": ("zero_bias", "muons"),
    "b_jets": ("zero_bias", "muons", "heavy_ion"),
}
_KINDS = {
    "seed": "a whole number that is not negative",
    "muons": "a whole number",
    "conditions": "a path",
    "detector": "a path",
} | dict.fromkeys(("muon_pt", "muon_eta", "beam_offset"), "two numbers")


class Simulator:
    """Simulates events with their truth. It needs the package pixeltrack-engine.

    The keywords are the flags of pixeltrack-sim, with the same defaults, and give the same events: `pileup=50`,
    `seed=1`, `muon_pt=(1, 10)` and so on. An event depends only on them and on its number.
    """

    def __init__(self, **flags: Unpack[_Flags]) -> None:
        self._simulation = _simulation_of(dict(flags))
        self._makes_hits = "detector" in flags
        with engine_errors():
            simulation = self._simulation
            self._simulator = simulation.hit_simulator() if self._makes_hits else simulation.raw_simulator()
        self._detector = find_detector(self.conditions if self._makes_hits else None)

    @cached_property
    def conditions(self) -> Path:
        """A folder for a `Reconstructor`, with the simulated detector. It lasts as long as the simulator."""
        folder = Path(tempfile.mkdtemp(prefix="pixeltrack-"))
        weakref.finalize(self, _remove_folder, folder, os.getpid())
        with engine_errors():
            self._simulation.write_conditions(folder)
        return folder

    def event(self, number: int) -> tuple[Event, Truth]:
        """The events are numbered from 1."""
        data, tables = self._simulator.simulate(_checked_count("the event's number", number))
        event = Event(hits=HitInput(*data), number=number) if self._makes_hits else Event(data, number=number)
        return event, Truth(number, *tables, detector=self._detector)

    def stream(self, events: int) -> Generator[tuple[Event, Truth], None, None]:
        """Yields that many events, each with its truth. All cores work a few events ahead of the caller."""
        cores = len(os.sched_getaffinity(0))
        pool = ThreadPoolExecutor(cores, "pixeltrack-simulator")
        ahead: deque[Future[tuple[Event, Truth]]] = deque()
        try:
            for number in range(1, _checked_count("events", events) + 1):
                ahead.append(pool.submit(self.event, number))
                if len(ahead) > 2 * cores:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def write(self, folder: StrPath, events: int = 100) -> None:
        """Writes a data set with its truth, as pixeltrack-sim does. One that is in the folder is replaced."""
        if not os.fspath(folder):
            raise ValueError("the folder's name is empty.")
        is_unwanted = threading.Event()

        def on_event() -> None:
            if is_unwanted.is_set():
                raise CancelledError

        # The work has a thread of its own, so that this one can notice Ctrl-C.
        with engine_errors(), ThreadPoolExecutor(1, "pixeltrack-simulator") as pool:
            try:
                pool.submit(self._simulation.write, folder, _checked_count("events", events), on_event).result()
            finally:
                is_unwanted.set()


def _remove_folder(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked process leaves it to its parent
        shutil.rmtree(folder, ignore_errors=True)


def _checked_count(name: str, count: int) -> int:
    if not 1 <= operator.index(count) < 2**64:
        raise ValueError(f"{name} is {count}, but must be from 1 to {2**64 - 1}.")
    return count


def _simulation_of(flags: dict[str, Any]) -> Any:
    for name in flags.keys() - _Flags.__optional_keys__:
        raise TypeError(f"there is no keyword argument {name!r}, only: {', '.join(_Flags.__annotations__)}.")
    given = {name for name, value in flags.items() if not isinstance(value, numbers.Real) or value}
    for name in given:
        if name in _NEEDS and _NEEDS[name] not in given:
            raise ValueError(f"{name} needs {_NEEDS[name]}.")
        for other in given.intersection(_EXCLUDES.get(name, ())):
            raise ValueError(f"{name} cannot be combined with {other}.")

    simulation = native().Simulation()
    settings, gun = simulation.settings, simulation.settings.gun
    settings.hard_collision = not given & {"muons", "zero_bias"}
    if given & {"muons", "heavy_ion"}:
        settings.pileup = 0
    choices = {"material": native().Material, "word_order": native().WordOrder}
    for name, value in flags.items():
        try:
            if name in ("conditions", "detector"):
                # The script may change its folder later. What is no path may name a shipped detector.
                setattr(simulation, name, os.path.abspath(value) if os.path.exists(value) else os.fspath(value))
            elif name in choices:
                setattr(settings, name, choices[name][value])
            elif name == "muons":
                gun.muons = value
            elif name == "muon_pt":
                gun.min_pt, gun.max_pt = value
            elif name == "muon_eta":
                gun.min_eta, gun.max_eta = value
            elif name != "zero_bias":
                setattr(settings, name, value)
        except (KeyError, TypeError, ValueError):
            allowed = (
                f"one of {', '.join(choices[name].__members__)}" if name in choices else _KINDS.get(name, "a number")
            )
            raise ValueError(f"{name} is {value!r}, but must be {allowed}.") from None
    return simulation
