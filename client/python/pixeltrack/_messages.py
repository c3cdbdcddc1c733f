"""Converts between this package's types and the messages of proto/pixeltrack/v1/reconstruction.proto."""

from dataclasses import fields
from functools import reduce
from importlib import resources
from typing import Any, TypeVar

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from numpy.typing import NDArray

from ._errors import EventError
from ._event import HIT_COLUMNS, Event
from ._result import MAX_TRACK_HITS, Counts, Faults, Hits, Pixels, Result, Table, Tracks, Vertices

_Field = descriptor_pb2.FieldDescriptorProto
_NUMPY_TYPES = {
    _Field.TYPE_FLOAT: "<f4",
    _Field.TYPE_FIXED32: "<u4",
    _Field.TYPE_SFIXED32: "<i4",
    _Field.TYPE_FIXED64: "<u8",
    _Field.TYPE_BOOL: "?",
}
_T = TypeVar("_T", bound=Table)

# The paths of a request's optional fields, which a reply confirms. Release 0.1 applies the first list unconfirmed.
_FIRST_OPTIONS = (
    "beam_spot",
    "products.hits",
    "products.pixels",
    "products.rejected_tracks",
    "time_budget_us",
    "preset",
)
_LATER_OPTIONS = ("hits.from_beam_spot",)


def _load_api() -> tuple[Any, dict[tuple[str, str], str]]:
    """Gives the API in a pool of its own, which no other package can clash with, and the type of each column.

    A packed column travels as bytes do. Declared as bytes, it reaches NumPy with no Python object for each number.
    """
    descriptor = resources.files("pixeltrack").joinpath("reconstruction.desc").read_bytes()
    (file,) = descriptor_pb2.FileDescriptorSet.FromString(descriptor).file
    column_types = {}
    for message in file.message_type:
        for field in message.field:
            if field.label == _Field.LABEL_REPEATED and field.type in _NUMPY_TYPES:
                column_types[message.name, field.name] = _NUMPY_TYPES[field.type]
                field.type = _Field.TYPE_BYTES
    pool: Any = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return pool.FindFileByName(file.name), column_types


_API, _COLUMN_TYPES = _load_api()
# Every class is kept: protobuf 4.22 crashes once that of a nested message has been collected.
MESSAGES: dict[str, Any] = {
    name: message_factory.GetMessageClass(message) for name, message in _API.message_types_by_name.items()
}
SERVICE: str = _API.services_by_name["Reconstruction"].full_name


def _enum_names(enum: str) -> NDArray[np.str_]:
    """The names by number, as the result tables spell them."""
    values = _API.enum_types_by_name[enum].values_by_number
    prefix = values[0].name.removesuffix("UNSPECIFIED")
    return np.array([values[number].name.removeprefix(prefix).lower() for number in range(len(values))])


ENUM_COLUMNS = {"quality": _enum_names("Quality"), "type": _enum_names("FaultType")}
_STATUSES = _enum_names("Status")


def _named(numbers: Any, names: NDArray[np.str_]) -> NDArray[np.str_]:
    """A value of a later release is "unspecified"."""
    return names[np.where(numbers < len(names), numbers, 0)]


def encode_request(event: Event, request_id: int, options: dict[str, Any]) -> Any:
    """`options` are the fields that do not come from the event."""
    request = MESSAGES["ReconstructRequest"](id=request_id, **options)
    request.run, request.lumisection, request.event = event.run, event.lumisection, event.number
    request.fragments.fed.append(np.array([fed for fed, _ in event.fragments], "<u4").tobytes())
    request.fragments.size.append(np.array([memoryview(data).nbytes for _, data in event.fragments], "<u4").tobytes())
    request.fragments.data = b"".join(data for _, data in event.fragments)
    if event.beam_spot is not None:
        request.beam_spot.SetInParent()  # the origin is a beam spot too
        request.beam_spot.x, request.beam_spot.y, request.beam_spot.z = map(float, event.beam_spot)
    if event.hits is not None:
        for name in HIT_COLUMNS:
            getattr(request.hits, name).append(getattr(event.hits, name).tobytes())
        request.hits.from_beam_spot = bool(event.hits.from_beam_spot)
    return request


def options_of(request: Any) -> list[str]:
    """The paths of the optional fields that the request sets."""

    def is_set(path: str) -> bool:
        *parents, name = path.split(".")
        return any(field.name == name for field, _ in reduce(getattr, parents, request).ListFields())

    return [path for path in _FIRST_OPTIONS + _LATER_OPTIONS if is_set(path)]


def _unconfirmed(event: Event, options: list[str], reply: Any, status: str) -> str | None:
    """Names the input or an option that the server has passed over, as it does with any field that it does not know."""
    asked = "raw" if event.hits is None else "hits"
    # A server that does not know an input refuses a large request of it as invalid, with a misleading message.
    if status in ("ok", "invalid") and (reply.input or "raw") != asked:
        return f"input `{asked}`"
    applied = reply.options if reply.input else _FIRST_OPTIONS
    return next((f"option `{path}`" for path in options if status == "ok" and path not in applied), None)


def _columns(table: type[Table], message: Any) -> dict[str, NDArray[Any]]:
    """A column that an older server does not send is filled with zeros."""
    columns = {}
    rows = 0
    for name in (field.name for field in fields(table)):
        column = np.frombuffer(bytearray().join(getattr(message, name)), _COLUMN_TYPES[table.__name__, name])
        rows = rows or len(column)
        if len(column) == 0:
            column = np.zeros(rows, column.dtype)
        columns[name] = _named(column, ENUM_COLUMNS[name]) if name in ENUM_COLUMNS else column
    return columns


def _table(table: type[_T], message: Any) -> _T:
    return table(**_columns(table, message))


def _tracks(message: Any) -> Tracks:
    columns = _columns(Tracks, message)
    count = len(columns["phi"])
    covariance = np.empty((count, 5, 5), np.float32)
    row, column = np.triu_indices(5)
    covariance[:, row, column] = covariance[:, column, row] = columns["covariance"].reshape(count, len(row))
    width = int(columns["hit_count"].max(initial=MAX_TRACK_HITS))
    hits = np.full((count, width), -1, np.int32)
    hits[np.arange(width) < columns["hit_count"][:, None]] = columns["hits"]
    return Tracks(**columns | {"covariance": covariance, "hits": hits})


def decode_result(event: Event, reply: Any) -> Result:
    return Result(
        run=event.run,
        lumisection=event.lumisection,
        number=event.number,
        conditions=reply.conditions,
        conditions_hash=reply.conditions_hash,
        counts=Counts(**{field.name: getattr(reply.counts, field.name) for field in fields(Counts)}),
        faults=_table(Faults, reply.faults),
        tracks=_tracks(reply.tracks),
        vertices=_table(Vertices, reply.vertices),
        hits=_table(Hits, reply.hits),
        pixels=_table(Pixels, reply.pixels),
    )


def decode_reply(event: Event, options: list[str], reply: Any) -> Result | EventError:
    """`options` are those of the request, as `options_of` gives them."""
    status = str(_named(reply.status, _STATUSES))
    if missing := _unconfirmed(event, options, reply, status):
        message = f"the server did not confirm the {missing}; it is probably of an older release."
        return EventError(event, "failed", message)
    return decode_result(event, reply) if status == "ok" else EventError(event, status, reply.message)
