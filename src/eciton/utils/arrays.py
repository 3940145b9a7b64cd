"""Array types that Pydantic can write as plain JSON and read back exactly."""

import base64
from functools import partial
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import GetPydanticSchema
from pydantic_core import core_schema


def _serialize_array(dtype: str, array: NDArray[Any]) -> dict[str, Any]:
    data = base64.b64encode(np.ascontiguousarray(array, dtype).tobytes()).decode()
    return {"shape": array.shape, "base64": data}


def _deserialize_array(dtype: str, value: Any) -> NDArray[Any]:
    if isinstance(value, np.ndarray):
        return value
    data = bytearray(base64.b64decode(value["base64"]))
    return np.frombuffer(data, dtype).reshape(value["shape"])


def _create_array_schema(dtype: str) -> GetPydanticSchema:
    serializer = core_schema.plain_serializer_function_ser_schema(partial(_serialize_array, dtype))
    schema = core_schema.no_info_plain_validator_function(
        partial(_deserialize_array, dtype), serialization=serializer
    )
    return GetPydanticSchema(lambda _source, _handler: schema)


BoolArray = Annotated[NDArray[np.bool_], _create_array_schema("?")]
Int64Array = Annotated[NDArray[np.int64], _create_array_schema("<i8")]
Float32Array = Annotated[NDArray[np.float32], _create_array_schema("<f4")]
Float64Array = Annotated[NDArray[np.float64], _create_array_schema("<f8")]
