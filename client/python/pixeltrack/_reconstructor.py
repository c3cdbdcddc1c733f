"""The engine in this process, with the methods of a `Client`."""

import numbers
import operator
import os
import warnings
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import fields
from typing import Any, Self, TypeVar, Unpack

import numpy as np

from ._client import ServerInfo
from ._engine import engine_errors, native
from ._errors import Error, EventError, StrPath
from ._event import BeamSpot, Event
from ._messages import MESSAGES, REQUEST_OPTIONS, decode_result
from ._options import Options, check_options, products_of
from ._pipeline import checked_event, run_through
from ._result import Counts, Result, Table

Setting = bool | int | float | str | os.PathLike[str] | Iterable[int]

_T = TypeVar("_T")
_BLANK = decode_result(Event(), MESSAGES["ReconstructReply"]())
# The results share these, since a table without rows has nothing that could be changed.
_EMPTY_TABLES = {
    field.name: table for field in fields(Result) if isinstance(table := getattr(_BLANK, field.name), Table)
}


class Reconstructor:
    """Reconstructs events in this process, as a `Client` has a server do. It needs the package pixeltrack-engine.

    `data` is the folder with the conditions; without it, `config` must list `[[conditions]]`. `config` is a settings
    file, and `preset` one that it lists or that pixeltrack ships, such as "clean". `settings` change single values
    of any preset, as in `{"links.barrel_theta": 0.003}`. `backend` is such as "cpu" or "cuda,cpu", and `threads` are
    those of cpu; by default it takes the GPUs or else all cores. Threads may share a reconstructor.
    """

    def __init__(
        self,
        data: StrPath | None = None,
        *,
        preset: str | None = None,
        settings: Mapping[str, Setting] | None = None,
        config: StrPath | None = None,
        backend: str | None = None,
        threads: int | None = None,
    ) -> None:
        if "" in (os.fspath(path) for path in (data, config) if path is not None):
            raise ValueError("the path of the data or of the config is empty.")
        changes = dict(settings or {})
        if backend is not None:
            changes["runtime.backend"] = backend
        if threads is not None:
            changes["server.threads"] = threads
        self._changes = plain_changes(changes)
        with engine_errors():
            self._offered = native().read_settings(data, config)
            self._default: str = preset or self._offered.presets()[0]
            self._settings = self._choose(self._default)
            self._engine = native().open_engine(self._settings)
        _issue_warnings(self._engine, stacklevel=3)
        self._presets: dict[str, Any] = {}
        # Enough that the workers have work left while Python takes the results of the other half.
        self._window = 32 + max(2 * self._engine.capacity(), 8 * self._prepared(None).describe()["threads"])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the threads and the memory, once the streams that are still open have ended. Results stay valid."""
        self._engine, self._presets = None, {}

    def info(self) -> ServerInfo:
        """Its `settings` are those of the default preset with the changes, as a file for a server's `--config`."""
        with engine_errors():
            return ServerInfo(
                version=native().version,
                max_events_per_stream=self._window,
                max_request_bytes=0,
                presets=tuple(dict.fromkeys([self._default, *self._offered.presets()])),
                settings=self._settings.text(),
                options=(*REQUEST_OPTIONS, "products.long_tracks"),
                **self._prepared(None).describe(),
            )

    def feds_for(self, event: Event, *, preset: str | None = None) -> list[int]:
        """The FEDs that the event's regions need with its run and beam spot."""
        with engine_errors():
            return list(self._prepared(preset).feds_for(event))

    def reconstruct(self, event: Event, **options: Unpack[Options]) -> Result:
        """Reconstructs one event, or raises `EventError`. `Options` explains the keywords."""
        with closing(self.stream([checked_event(event)], **options)) as outcomes:
            outcome = next(outcomes)
        if isinstance(outcome, EventError):
            raise outcome
        return outcome

    def stream(
        self, events: Iterable[Event | EventError], *, in_flight: int | None = None, **options: Unpack[Options]
    ) -> Generator[Result | EventError, None, None]:
        """Yields a `Result` or an `EventError` for each event that it takes from `events`, in their order.

        It runs `in_flight` events ahead of the caller: by default, as many as keep the engine busy. If `events`
        raises, the events that were taken are accounted for first. `Options` explains the other keywords.
        """
        check_options(options, in_flight)
        preset = self._prepared(options.get("preset"))
        return run_through(_InProcess(self._engine, preset, options, in_flight or self._window), events)

    def _choose(self, preset: str) -> Any:
        if str(preset).endswith(".toml") or not isinstance(preset, str):
            raise ValueError(f"the preset is {preset!r}, but must be a name such as 'clean'. A file goes to `config`.")
        with engine_errors(ValueError):
            return self._offered.choose(preset, self._changes)

    def _prepared(self, preset: str | None) -> Any:
        """A preset is prepared at its first use."""
        if self._engine is None:
            raise ValueError("the reconstructor is closed.")
        name = preset or self._default
        if name not in self._presets:
            with engine_errors():
                self._presets[name] = native().prepare(self._engine, self._offered, name, self._choose(name))
        return self._presets[name]


class _InProcess:
    """A `Pipeline`, whose tickets are the events themselves."""

    failure: Error | None = None

    def __init__(self, engine: Any, preset: Any, options: Options, window: int) -> None:
        products = native().Products()
        for name, wanted in products_of(options).items():
            setattr(products, name, wanted)
        if "least_grade" in options:
            products.least_grade = native().Grade[options["least_grade"]]
        self.window = window
        self._engine = engine
        with engine_errors():
            self._stream = native().EventStream(preset, products, options.get("time_budget"))
        self._version = native().version

    def open(self) -> None:
        pass

    def submit(self, event: Event) -> Event:
        self._stream.submit(event)
        return event

    def expect_no_more(self) -> None:
        pass

    def outcome(self, ticket: Event) -> Result | EventError:
        status, parts = self._stream.take()
        _issue_warnings(self._engine, stacklevel=5)
        if status != "ok":
            return EventError(ticket, status, parts)
        parts |= _EMPTY_TABLES
        for name, columns in parts.pop("tables").items():
            parts[name] = _filled(type(parts[name]), columns)
        parts["counts"], parts["beam_spot"] = _filled(Counts, parts["counts"]), BeamSpot(*parts["beam_spot"])
        parts.update(run=ticket.run, lumisection=ticket.lumisection, number=ticket.number, version=self._version)
        return _filled(Result, map(parts.__getitem__, Result.__match_args__))

    def close(self) -> None:
        self._stream.close()


def _filled(kind: type[_T], values: Iterable[Any]) -> _T:
    """The same as `kind(*values)` for a frozen dataclass, whose own constructor would take 1 % of an event's time."""
    made = object.__new__(kind)
    vars(made).update(zip(kind.__match_args__, values, strict=True))  # type: ignore[attr-defined]
    return made


def _issue_warnings(engine: Any, stacklevel: int) -> None:
    for warning in engine.take_warnings():
        warnings.warn(warning, stacklevel=stacklevel)


def plain_changes(settings: Mapping[str, Setting]) -> list[tuple[str, Setting]]:
    return [(name, _plain_value(name, value)) for name, value in settings.items()]


def _plain_value(name: str, value: Any) -> Setting:
    """NumPy's numbers become Python's. A whole float becomes an int, so that `np.linspace` can scan a count."""
    if not isinstance(name, str):
        raise ValueError(f"a setting's name must be text, such as 'links.barrel_theta', but one is {name!r}.")
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Real):
        number = float(value)
        is_whole = number.is_integer() and abs(number) < 2**63
        return int(value if isinstance(value, numbers.Integral) else number) if is_whole else number
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    with suppress(TypeError):
        return [operator.index(entry) for entry in value]
    raise ValueError(f"the setting `{name}` is {value!r}, but must be a number, a bool, text or whole numbers.")
