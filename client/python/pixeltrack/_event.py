"""What goes into the reconstruction."""

import operator
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field


@dataclass(frozen=True)
class Event:
    """The raw data of one event, and the experiment's name for it."""

    fragments: Sequence[tuple[int, bytes]] = field(repr=False)
    """For each front-end driver (FED), its id and what it sent, headers and trailers included."""
    _: KW_ONLY
    run: int = 1
    lumisection: int = 1
    number: int = 1
    beam_spot: tuple[float, float, float] | None = None
    """x, y and z in the detector's frame. It replaces the beam spot of the server's conditions."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "fragments", tuple(self.fragments))  # an iterator would be used up by the check
        numbers = [("run", self.run, 32), ("lumisection", self.lumisection, 32), ("number", self.number, 64)]
        for name, value, bits in numbers + [("FED id", fed, 32) for fed, _ in self.fragments]:
            if not 0 <= operator.index(value) < 2**bits:
                raise ValueError(f"the {name} is {value}, but must be from 0 to {2**bits - 1}.")
        if self.beam_spot is not None and len(self.beam_spot) != 3:
            raise ValueError(f"the beam spot is {self.beam_spot}, but must be x, y and z.")
