"""A client for the pixeltrack service: raw CMS pixel data or hits in, tracks and vertices out, as NumPy columns.

Lengths are in cm, momenta in GeV and charges in electrons. Positions in a result are relative to the beam spot.
The names below are the whole public interface.
"""

from importlib.metadata import version as _version

from ._client import Client, ServerInfo, Tls
from ._errors import CallError, Error, EventError
from ._event import BeamSpot, Event, HitInput, Region
from ._helix import ImpactParameters, TrackStates, impact_parameters, states_at_radius, states_at_z
from ._options import Options
from ._raw_file import read_raw
from ._result import Counts, Faults, FedErrors, Hits, Pixels, Result, TrackHits, Tracks, VertexPositions, Vertices
from ._root_file import write_root

__version__ = _version("pixeltrack")
__all__ = [
    "BeamSpot",
    "CallError",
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
    "Options",
    "Pixels",
    "Region",
    "Result",
    "ServerInfo",
    "Tls",
    "TrackHits",
    "TrackStates",
    "Tracks",
    "VertexPositions",
    "Vertices",
    "impact_parameters",
    "read_raw",
    "states_at_radius",
    "states_at_z",
    "write_root",
]
