"""Notices when the servers of one farm would give different results for the same event."""

from typing import Any, NamedTuple


class _Answer(NamedTuple):
    address: str
    time: tuple[int, int]
    preset_hash: str
    conditions_hash: str


class Agreement:
    """Compares each reply with the last one of the same preset."""

    def __init__(self) -> None:
        self._last: dict[str, _Answer] = {}
        self._told: set[frozenset[str]] = set()

    def note(self, address: str, request: Any, reply: Any) -> list[str]:
        """Gives a sentence for each difference that it has not yet told of."""
        if not reply.conditions_hash:
            return []
        new = _Answer(address, (request.run, request.lumisection), reply.preset_hash, reply.conditions_hash)
        old, self._last[request.preset] = self._last.get(request.preset, new), new
        if old.address == address:
            return []
        pairs = {f"the preset `{reply.preset}`": (old.preset_hash, new.preset_hash)}
        if old.time == new.time:
            subject = f"the conditions for run {request.run}, lumisection {request.lumisection}"
            pairs[subject] = (old.conditions_hash, new.conditions_hash)
        sentences = []
        for subject, (theirs, ours) in pairs.items():
            if theirs and ours and theirs != ours and (hashes := frozenset((theirs, ours))) not in self._told:
                self._told.add(hashes)
                sentences.append(
                    f"the servers differ in {subject}: {old.address} has the hash {theirs}, but {address} has {ours}."
                )
        return sentences
