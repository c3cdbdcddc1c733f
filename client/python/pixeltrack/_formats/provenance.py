"""Counts the results by what made them: the release, the conditions and the preset."""

import json
from collections import Counter
from typing import Any

from .. import __version__
from .._result import Result
from .stored import PROVENANCE

METADATA_KEY = "pixeltrack"
FORMAT_VERSION = 1


class Provenance:
    def __init__(self) -> None:
        self._events: Counter[tuple[str, ...]] = Counter()

    def add(self, result: Result) -> None:
        self._events[tuple(getattr(result, name) for name in PROVENANCE)] += 1

    def entries(self) -> list[dict[str, Any]]:
        """In the order in which they first came."""
        return [dict(zip(PROVENANCE, names, strict=True), events=count) for names, count in self._events.items()]

    def metadata(self, interruption: BaseException | None) -> str:
        """What a file says about itself (docs/analysis.md)."""
        cause = None if interruption is None else str(interruption).rstrip(".") or type(interruption).__name__
        return json.dumps(
            {
                "format_version": FORMAT_VERSION,
                "written_by": f"pixeltrack {__version__}",
                "interruption": cause,
                "provenance": self.entries(),
            }
        )
