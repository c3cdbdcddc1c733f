"""A client for the pixeltrack service: raw CMS pixel data or hits in, tracks and vertices out, as NumPy columns.

Lengths are in cm, momenta in GeV and charges in electrons. Positions in a result are relative to the beam spot.
The names below are the whole public interface.
"""

from importlib.metadata import version as _version

from ._client import Client, ServerInfo, Tls
from ._errors import CallError, Error, EventError
from ._event import Event, HitInput
from ._raw_file import read_raw
from ._result import Counts, Faults, Hits, Pixels, Result, Tracks, Vertices
from ._root_file import write_root

__version__ = _version("pixeltrack")
__all__ = [
    "CallError",
    "Client",
    "Counts",
    "Error",
    "Event",
    "EventError",
    "Faults",
    "HitInput",
    "Hits",
    "Pixels",
    "Result",
    "ServerInfo",
    "Tls",
    "Tracks",
    "Vertices",
    "read_raw",
    "write_root",
]
