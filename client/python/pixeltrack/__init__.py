"""Raw CMS pixel data or hits in, tracks and vertices out, as NumPy columns.

A `Client` has servers do the work, and a `Reconstructor` does it in this process.
Lengths are in cm, momenta in GeV and charges in electrons. Positions in a result are relative to the beam spot.
The names below are the whole public interface.
"""

import typing as _typing
from importlib import import_module as _import_module
from importlib.metadata import version as _version

from ._client import Client, ServerInfo, Tls
from ._errors import CallError, Error, EventError
from ._event import BeamSpot, Event, HitInput, Region
from ._frd_file import read_frd
from ._helix import ImpactParameters, TrackStates, impact_parameters, states_at_radius, states_at_z
from ._hit_file import read_hits
from ._options import Options
from ._raw_file import read_raw
from ._reconstructor import Reconstructor
from ._result import Counts, Faults, FedErrors, Hits, Pixels, Result, TrackHits, Tracks, VertexPositions, Vertices

# These need pyarrow or pandas, so each is loaded when it is first used. A program that only reconstructs starts sooner.
if _typing.TYPE_CHECKING:
    from ._analysis.changes import Change
    from ._analysis.matching import Matches, match
    from ._analysis.measurement import Measurement, measure
    from ._analysis.truth import Truth
    from ._analysis.truth_files import read_truth
    from ._formats.arrow import to_awkward, write_parquet
    from ._formats.frames import to_pandas
    from ._formats.reading import read_results
    from ._formats.root_file import write_root
    from ._simulator import Simulator
else:
    _MODULES = {
        "Change": "_analysis.changes",
        "Matches": "_analysis.matching",
        "match": "_analysis.matching",
        "Measurement": "_analysis.measurement",
        "measure": "_analysis.measurement",
        "Truth": "_analysis.truth",
        "read_truth": "_analysis.truth_files",
        "to_awkward": "_formats.arrow",
        "write_parquet": "_formats.arrow",
        "to_pandas": "_formats.frames",
        "read_results": "_formats.reading",
        "write_root": "_formats.root_file",
        "Simulator": "_simulator",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_import_module(f".{_MODULES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULES]


__version__ = _version("pixeltrack")
__all__ = [
    "BeamSpot",
    "CallError",
    "Change",
    "Client",
    "Counts",
    "Error",
    "Event",
    "EventError",
    "Faults",
    "FedErrors",
    "HitInput",
    "Hits",
    "ImpactParameters",
    "Matches",
    "Measurement",
    "Options",
    "Pixels",
    "Reconstructor",
    "Region",
    "Result",
    "ServerInfo",
    "Simulator",
    "Tls",
    "TrackHits",
    "TrackStates",
    "Tracks",
    "Truth",
    "VertexPositions",
    "Vertices",
    "impact_parameters",
    "match",
    "measure",
    "read_frd",
    "read_hits",
    "read_raw",
    "read_results",
    "read_truth",
    "states_at_radius",
    "states_at_z",
    "to_awkward",
    "to_pandas",
    "write_parquet",
    "write_root",
]
