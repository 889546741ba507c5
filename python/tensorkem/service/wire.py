"""The messages of proto/tensorkem/v1/service.proto, to and from dictionaries of their fields.

They are built from its compiled descriptor, which unlike generated code suits any protobuf release.
protobuf would copy a packed batch twice on the way in and four times on the way out, so the fields
that hold one go round it.
"""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor

_FILES = descriptor_pb2.FileDescriptorSet.FromString(
    Path(__file__).with_name("service.binpb").read_bytes()
)
descriptor_pool.Default().AddSerializedFile(_FILES.file[0].SerializeToString())
SERVICE = descriptor_pool.Default().FindServiceByName("tensorkem.v1.Kem")

_PACKED_FIELDS = ("public_keys", "ciphertexts", "shared_secrets", "messages", "sealed")
_WORTH_A_VIEW = 32 << 10
_MOST_FIELDS = 16  # More are a list of ids, which protobuf reads faster.
_VARINT, _SIZED = 0, 2  # Wire types.
_FIXED_BYTES = {1: 8, 5: 4}  # By wire type.
_EXPECTED = {
    FieldDescriptor.TYPE_STRING: "text",
    FieldDescriptor.TYPE_BYTES: "bytes",
    FieldDescriptor.TYPE_BOOL: "True or False",
    FieldDescriptor.TYPE_UINT32: "an integer from 0 to 2^32 - 1",
}


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _read_varint(data: memoryview, start: int) -> tuple[int, int]:
    """The value, and where it ends."""
    value = 0
    for i, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * i
        if byte < 0x80:
            return value, start + i + 1
    raise ValueError("a number has no end")


def has_at_most(fields: int, message: bytes) -> bool:
    """protobuf holds the GIL for a time that goes with their number. It finds any damage."""
    data, end = memoryview(message), 0
    with suppress(ValueError):
        for _ in range(fields + 1):
            tag, end = _read_varint(data, end)
            if tag & 7 in (_VARINT, _SIZED):
                value, end = _read_varint(data, end)
                end += value * (tag & 7 == _SIZED)
            else:
                end += _FIXED_BYTES.get(tag & 7, 0)
        return False
    return True


class Codec:
    def __init__(self, descriptor: Any) -> None:
        self.message_type: Any = message_factory.GetMessageClass(descriptor)
        self._names = list(descriptor.fields_by_name)
        binary = (field for field in descriptor.fields if field.type == field.TYPE_BYTES)
        packed = [field for field in binary if field.name in _PACKED_FIELDS]
        self._tags = {field.name: field.number << 3 | _SIZED for field in packed}
        self._tagged = {tag: name for name, tag in self._tags.items()}

    def encode(self, fields: dict[str, Any]) -> bytes:
        """A packed field is an array. Messages laid end to end are one message, by the format."""
        small = dict(fields)
        pieces: list[Any] = []
        for name, tag in self._tags.items():
            if (rows := small.pop(name, None)) is not None and rows.size:
                pieces += bytes([tag]), _varint(rows.size), np.ascontiguousarray(rows).data
        return b"".join([self._message(small).SerializeToString(), *pieces])

    def decode(self, data: bytes) -> dict[str, Any]:
        """A packed field may be a view of `data`. A damaged message raises `DecodeError`."""
        views: dict[str, memoryview] = {}
        if len(data) >= _WORTH_A_VIEW:
            with suppress(ValueError):
                data, views = self._split(memoryview(data))
        return self.fields_of(self.message_type.FromString(data)) | views

    def fields_of(self, message: Any) -> dict[str, Any]:
        return {name: getattr(message, name) for name in self._names}

    def _message(self, fields: dict[str, Any]) -> Any:
        """protobuf's own error does not name the field, and may quote its value."""
        try:
            return self.message_type(**fields)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
        name = next(name for name, value in fields.items() if not self._takes(name, value))
        expected = _EXPECTED[self.message_type.DESCRIPTOR.fields_by_name[name].type]
        raise kind(f"{name}: expected {expected}")

    def _takes(self, name: str, value: Any) -> bool:
        try:
            self.message_type(**{name: value})
        except (TypeError, ValueError):
            return False
        return True

    def _split(self, data: memoryview) -> tuple[bytes, dict[str, memoryview]]:
        """The message without its packed fields, and those. It leaves the unusual to protobuf."""
        rest, views, end = b"", {}, 0
        for _ in range(_MOST_FIELDS):
            tag, after_tag = _read_varint(data, start := end)
            value, content = _read_varint(data, after_tag)
            end = content + value * (tag & 7 == _SIZED)
            if tag & 7 not in (_VARINT, _SIZED) or end > len(data) or after_tag != start + 1:
                break
            if tag in self._tagged:
                views[self._tagged[tag]] = data[content:end]
            else:
                rest += data[start:end]
            if end == len(data):
                return rest, views
        raise ValueError("not a few plain fields")


@cache
def codecs(method: str) -> tuple[Codec, Codec]:
    """Of a method's request and of its reply."""
    found = SERVICE.methods_by_name[method]
    return Codec(found.input_type), Codec(found.output_type)
