"""The figures of a report, for scripts (docs/report.md)."""

import json
from typing import Any

import numpy as np

from .analysis import Analysis


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else vars(value)


def _section(analysis: Analysis) -> dict[str, Any]:
    section = {key: getattr(analysis, key) for key in ("name", "events", "complete", "warnings")}
    measures = {
        kind: {key: item for chapter in analysis.chapters.values() for key, item in getattr(chapter, kind).items()}
        for kind in ("figures", "curves", "histograms")
    }
    return section | measures | {"modules": analysis.occupancy}


def to_json(analyses: list[Analysis]) -> str:
    sections = dict(zip(("results", "against"), map(_section, analyses), strict=False))
    return json.dumps(sections, default=_plain, allow_nan=False) + "\n"
