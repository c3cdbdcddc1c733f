"""The figures of a report, for scripts (docs/report.md)."""

import json
from typing import Any

from .._analysis.measures import Curve, Histogram
from .analysis import Analysis


def _plain(value: Any) -> Any:
    if isinstance(value, Histogram):
        return {"label": value.label, "low": value.low, "high": value.high, "counts": value.counts.tolist()}
    members = {name: member for name, member in vars(value).items() if not name.startswith("_")}
    return members | {"points": value.points} if isinstance(value, Curve) else members


def _section(analysis: Analysis) -> dict[str, Any]:
    measurement = analysis.measurement
    return {
        "name": analysis.name,
        "events": measurement.events,
        "complete": analysis.complete,
        "warnings": analysis.warnings,
        "provenance": measurement.provenance,
        "figures": measurement.figures,
        "curves": measurement.curves,
        "histograms": {key: each for part in analysis.chapters.values() for key, each in part.histograms.items()},
        "modules": analysis.occupancy,
    }


def to_json(analyses: list[Analysis]) -> str:
    sections: dict[str, Any] = dict(zip(("results", "against"), map(_section, analyses), strict=False))
    if len(analyses) > 1:
        sections["changes"] = analyses[0].measurement.changes_from(analyses[1].measurement)
    return json.dumps(sections, default=_plain, allow_nan=False) + "\n"
