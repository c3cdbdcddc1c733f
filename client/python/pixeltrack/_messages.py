"""Converts between this package's types and the messages of proto/pixeltrack/v1/reconstruction.proto."""

from dataclasses import fields
from functools import reduce
from importlib import resources
from typing import Any, TypeVar

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from numpy.typing import NDArray

from ._errors import EventError
from ._event import HIT_COLUMNS, BeamSpot, Event
from ._result import (
    MAX_TRACK_HITS,
    Counts,
    Faults,
    FedErrors,
    Hits,
    Pixels,
    Result,
    Table,
    TrackHits,
    Tracks,
    VertexPositions,
    Vertices,
)
from ._rows import padded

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
_LATER_OPTIONS = (
    "hits.from_beam_spot",
    "regions",
    "products.least_grade",
    "products.track_details",
    "products.track_hits",
    "products.vertex_positions",
    "products.stop_after_hits",
)
REQUEST_OPTIONS = _FIRST_OPTIONS + _LATER_OPTIONS
# What a column that a reply leaves out holds, unless that is 0.
COLUMN_DEFAULTS = {"score": -1, "nearest_vertex": -1}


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


ENUM_COLUMNS = {"quality": _enum_names("Quality"), "grade": _enum_names("Grade"), "type": _enum_names("FaultType")}
_STATUSES = _enum_names("Status")


def _named(numbers: Any, names: NDArray[np.str_]) -> NDArray[np.str_]:
    """A value of a later release is "unspecified"."""
    return names[np.where(numbers < len(names), numbers, 0)]


def grade_number(name: str) -> int:
    """The best grade is the default, and stays unsaid, so that a server which knows no grades need not confirm it."""
    grades = ENUM_COLUMNS["grade"].tolist()
    if name not in grades[1:]:
        raise ValueError(f"least_grade is {name!r}, but must be one of {', '.join(grades[1:])}.")
    return 0 if name == grades[-1] else int(grades.index(name))


def describe_event(event: Event, request: Any) -> None:
    """Sets the fields that a ReconstructRequest and a GetFedsRequest have in common."""
    request.run, request.lumisection = event.run, event.lumisection
    if event.beam_spot is not None:
        request.beam_spot.SetInParent()  # the origin is a beam spot too
        for name, value in zip(BeamSpot._fields, event.beam_spot, strict=False):
            setattr(request.beam_spot, name, float(value))
    for eta, phi, delta_eta, delta_phi, min_z, max_z in event.regions:
        request.regions.add(eta=eta, phi=phi, delta_eta=delta_eta, delta_phi=delta_phi, z={"min": min_z, "max": max_z})


def read_column(message: Any, name: str) -> NDArray[Any]:
    return np.frombuffer(bytearray().join(getattr(message, name)), _COLUMN_TYPES[message.DESCRIPTOR.name, name])


def encode_request(event: Event, request_id: int, options: dict[str, Any]) -> Any:
    """`options` are the fields that do not come from the event."""
    request = MESSAGES["ReconstructRequest"](id=request_id, **options)
    request.event = event.number
    describe_event(event, request)
    request.fragments.fed.append(np.array([fed for fed, _ in event.fragments], "<u4").tobytes())
    request.fragments.size.append(np.array([memoryview(data).nbytes for _, data in event.fragments], "<u4").tobytes())
    request.fragments.data = b"".join(data for _, data in event.fragments)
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

    return [path for path in REQUEST_OPTIONS if is_set(path)]


def _unconfirmed(event: Event, options: list[str], reply: Any, status: str) -> str | None:
    """Names the input or an option that the server has passed over, as it does with any field that it does not know."""
    asked = "raw" if event.hits is None else "hits"
    # A server that does not know an input refuses a large request of it as invalid, with a misleading message.
    if status in ("ok", "invalid") and (reply.input or "raw") != asked:
        return f"input `{asked}`"
    applied = reply.options if reply.input else _FIRST_OPTIONS
    return next((f"option `{path}`" for path in options if status == "ok" and path not in applied), None)


def _columns(table: type[Table], message: Any) -> dict[str, NDArray[Any]]:
    """A column that the reply leaves out is filled with its default."""
    columns = {}
    rows = 0
    for name in (field.name for field in fields(table)):
        column = read_column(message, name)
        rows = rows or len(column)
        if len(column) == 0:
            column = np.full(rows, COLUMN_DEFAULTS.get(name, 0), column.dtype)
        columns[name] = _named(column, ENUM_COLUMNS[name]) if name in ENUM_COLUMNS else column
    return columns


def _table(table: type[_T], message: Any) -> _T:
    return table(**_columns(table, message))


def _matrices(upper_triangles: NDArray[Any], size: int) -> NDArray[np.float32]:
    row, column = np.triu_indices(size)
    matrices = np.empty((len(upper_triangles) // len(row), size, size), np.float32)
    matrices[:, row, column] = matrices[:, column, row] = upper_triangles.reshape(-1, len(row))
    return matrices


def _vertex_positions(message: Any) -> VertexPositions:
    columns = _columns(VertexPositions, message)
    return VertexPositions(**columns | {"covariance": _matrices(columns["covariance"], 3)})


def grades_of(quality: NDArray[np.str_], fitted: NDArray[np.bool_]) -> NDArray[np.str_]:
    """For tracks of release 0.1, which has no grades."""
    return np.select([quality == "good", quality == "bad", fitted], ["high_purity", "bad", "dup"], "edup")


def _tracks(message: Any) -> Tracks:
    columns = _columns(Tracks, message)
    if not message.grade:
        columns["grade"] = grades_of(columns["quality"], columns["fitted"])
    hits = padded(columns["hits"], columns["hit_count"], MAX_TRACK_HITS)
    return Tracks(**columns | {"covariance": _matrices(columns["covariance"], 5), "hits": hits})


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
        beam_spot=BeamSpot(*(getattr(reply.beam_spot, name) for name in BeamSpot._fields)),
        field=reply.field,
        layer_hits=read_column(reply, "layer_hits"),
        silent_feds=read_column(reply, "silent_feds"),
        fed_errors=_table(FedErrors, reply.fed_errors),
        track_hits=_table(TrackHits, reply.track_hits),
        vertex_positions=_vertex_positions(reply.vertex_positions),
        preset=reply.preset,
        preset_hash=reply.preset_hash,
        version=reply.version,
        wait_seconds=reply.wait_us / 1e6,
        work_seconds=reply.work_us / 1e6,
    )


def decode_reply(event: Event, options: list[str], reply: Any) -> Result | EventError:
    """`options` are those of the request, as `options_of` gives them."""
    status = str(_named(reply.status, _STATUSES))
    if missing := _unconfirmed(event, options, reply, status):
        message = f"the server did not confirm the {missing}; it is probably of an older release."
        return EventError(event, "failed", message)
    return decode_result(event, reply) if status == "ok" else EventError(event, status, reply.message)
