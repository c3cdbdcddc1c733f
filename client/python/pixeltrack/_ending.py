"""What the end of a call says about the server, and about the events that were in flight there."""

from enum import Enum, auto
from typing import NamedTuple

import grpc

from ._errors import CallError


class Kind(Enum):
    AWAY = auto()
    """The server is absent, full or stopping. No event is to blame."""
    REJECTED = auto()
    """The token, the certificate or the API is wrong, so trying again is of no use."""
    DEATH = auto()
    """The server died or hung, perhaps because of an event that was in flight."""


class Ending(NamedTuple):
    kind: Kind
    error: CallError


def explain(address: str, error: grpc.RpcError) -> Ending:
    """A drain, a crash and a wrong certificate all have the code `unavailable`, so the message has to be read."""
    code, details = error.code().name.lower(), error.details() or ""

    def says(*phrases: str) -> bool:
        return any(phrase in details.lower() for phrase in phrases)

    # HAProxy 2.6 resets a stream that its server has ended. gRPC then replaces the status, but keeps the trailers.
    trailers = {entry.key: entry.value for entry in error.trailing_metadata() or ()}
    if cause := trailers.get("pixeltrack-turned-away"):
        details = str(cause)
        code, kind = "unavailable" if says("the server is stopping") else "resource_exhausted", Kind.AWAY
    elif code in ("unauthenticated", "permission_denied", "unimplemented") or says("certificate", "channel closed"):
        kind = Kind.REJECTED
    elif code == "resource_exhausted":
        # An event that is too large for the transport breaks every call that it is sent on.
        kind = Kind.DEATH if says("larger than max") else Kind.AWAY
    elif says("the server is stopping", "status: 503", "failed to connect", "resol"):
        kind = Kind.AWAY
    else:
        kind = Kind.DEATH
    return Ending(kind, CallError(code, f"{address}: {details}"))
