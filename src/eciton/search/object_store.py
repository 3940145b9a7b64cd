"""Large values that checkpoints refer to by ID, so that each is written only once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pydantic import ConfigDict, TypeAdapter


class Codec[Value]:
    """Converts one type to and from JSON. Decoding builds only that type, and runs no code."""

    def __init__(self, value_type: Any) -> None:
        # Wrapped in a list, since a dataclass takes its configuration only from its container.
        config = ConfigDict(ser_json_inf_nan="constants", defer_build=True)
        self._adapter: TypeAdapter[list[Value]] = TypeAdapter(list[value_type], config=config)

    def encode_value(self, value: Value) -> bytes:
        return self._adapter.dump_json([value], by_alias=True)[1:-1]

    def decode_value(self, encoded: bytes) -> Value:
        (value,) = self._adapter.validate_json(b"[" + encoded + b"]")
        return value


class Codecs(NamedTuple):
    design: Codec[Any]
    outcome: Codec[Any]


class ObjectStore:
    """Assigns IDs to values by identity, so a stored value must not be mutated."""

    def __init__(self, read_object: Callable[[int], bytes], object_ids: Sequence[int]) -> None:
        self._read_object, self._next_object_id = read_object, max(object_ids, default=-1) + 1
        self._loaded_objects: dict[int, Any] = {}
        # Keyed by `id(value)`. Holding the value keeps Python from reusing that key.
        self._previous_objects: dict[int, tuple[int, Any]] = {}
        self._current_objects: dict[int, tuple[int, Any]] = {}
        self._new_objects: dict[int, bytes] = {}

    def get_object[Value](self, object_id: int, codec: Codec[Value]) -> Value:
        if object_id not in self._loaded_objects:
            self._loaded_objects[object_id] = codec.decode_value(self._read_object(object_id))
        value: Value = self._loaded_objects[object_id]
        self._previous_objects[id(value)] = object_id, value
        return value

    def put_object[Value](self, value: Value, codec: Codec[Value]) -> int:
        entry = self._current_objects.get(id(value)) or self._previous_objects.get(id(value))
        if entry is None:
            entry = self._next_object_id, value
            self._new_objects[self._next_object_id] = codec.encode_value(value)
            self._next_object_id += 1
        self._current_objects[id(value)] = entry
        return entry[0]

    def collect_new_objects(self) -> tuple[list[int], dict[int, bytes]]:
        """Return the IDs stored since the last call, and the encoded content of the new ones."""
        object_ids = sorted(object_id for object_id, _ in self._current_objects.values())
        new_objects, self._previous_objects = self._new_objects, self._current_objects
        self._current_objects, self._new_objects, self._loaded_objects = {}, {}, {}
        return object_ids, new_objects
