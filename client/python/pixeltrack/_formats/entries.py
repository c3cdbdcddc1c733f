"""Turns outcomes into *entries*, from which every format is made: an event's values and tables by name."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

import numpy as np

from .._analysis.matching import match
from .._analysis.truth import NO_TRUTH, Truth
from .._analysis.truth_files import Truths, TruthSource
from .._errors import EventError
from .._result import Result, Table
from .._rows import Rows
from .provenance import Provenance
from .reading import Results, outcomes_of
from .stored import BLANK, completed

# A value is a string, a NumPy number, a dict of those numbers, an array, or `Rows`.
Entry = dict[str, Any]

_BATCH_BYTES = 32 << 20  # how much is held before it is written
_BATCH_EVENTS = 1000
_NAME_TYPES = {"run": np.uint32, "lumisection": np.uint32, "number": np.uint64}


class Entries:
    """The entries of some outcomes, in batches. With `truth`, they hold that too, and the matches."""

    def __init__(self, results: Results, truth: Truths | None) -> None:
        self._outcomes = iter(outcomes_of(results))
        self._truth = None if truth is None else TruthSource(truth)
        self.blank = self._entry(BLANK, "", "", NO_TRUTH)  # it has no rows, but the type of every column
        self.provenance = Provenance()
        self.interruption: BaseException | None = None
        self.count = 0

    def batches(self) -> Iterator[list[Entry]]:
        """What the outcomes raise ends the batches and waits for `finish`, so that a file still gets all before it."""
        batch: list[Entry] = []
        held = 0
        try:
            for outcome in self._outcomes:
                batch.append(self._of(outcome))
                self.count += 1
                tables = (value for value in batch[-1].values() if isinstance(value, Rows))
                held += sum(column.nbytes for table in tables for column in vars(table).values())
                if held >= _BATCH_BYTES or len(batch) == _BATCH_EVENTS:
                    yield batch
                    batch, held = [], 0
        except (Exception, KeyboardInterrupt) as error:
            self.interruption = error
        finally:
            if self._truth:
                self._truth.close()
        if batch:
            yield batch

    def finish(self) -> int:
        """Gives the number of entries, or raises what has ended them early."""
        if self.interruption is not None:
            raise self.interruption
        return self.count

    def _of(self, outcome: Result | EventError) -> Entry:
        if isinstance(outcome, EventError):
            name = {key: getattr(outcome.event, key) for key in _NAME_TYPES}
            return self._entry(replace(BLANK, **name), outcome.status, outcome.message, NO_TRUTH)
        entry = self._entry(outcome, "ok", "", self._truth.take(outcome.number) if self._truth else NO_TRUTH)
        self.provenance.add(outcome)
        return entry

    def _entry(self, result: Result, status: str, message: str, truth: Truth) -> Entry:
        entry: Entry = {name: to_type(getattr(result, name)) for name, to_type in _NAME_TYPES.items()}
        entry |= {"event": entry.pop("number"), "status": status, "message": message}
        for name in (each.name for each in fields(Result) if each.name not in _NAME_TYPES):
            value = getattr(result, name)
            if isinstance(value, Table):
                value = Rows(vars(completed(name, value)))
            elif name == "counts":
                value = {key: np.uint32(count) for key, count in vars(value).items()}
            elif name == "beam_spot":
                value = {key: np.float32(length) for key, length in value._asdict().items()}
            elif not isinstance(value, str | np.ndarray):
                value = np.float32(value)
            entry[name] = value
        added = {"tracks": {name: getattr(result.tracks, name) for name in ("pt", "eta", "charge")}}
        if self._truth:
            matches = match(result, truth)
            entry |= {"particles": truth.particles, "collisions": truth.collisions}
            added["tracks"] |= {"particle": matches.particle, "duplicate": matches.duplicate}
            added |= {"vertices": {"collision": matches.collision}, "particles": {"track": matches.track}}
        return entry | {table: Rows(vars(entry[table]) | columns) for table, columns in added.items()}


def spread_out(entry: Entry) -> Entry:
    """With a value for each member of `counts` and of `beam_spot`, such as `count_hits`, in place of those two."""
    spread: Entry = {}
    for name, value in entry.items():
        members = value.items() if isinstance(value, dict) else None
        spread |= {f"{name.removesuffix('s')}_{key}": each for key, each in members} if members else {name: value}
    return spread
