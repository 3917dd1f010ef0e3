"""Turns nested dataclasses into JSON and array bytes, and back, led by their type hints.

Only the types that the code names are ever built, so a file cannot choose what runs.
"""

import dataclasses
import math
import types
import typing
from functools import cache
from typing import Any

import numpy as np

from ..errors import require

_ALIGNMENT = 8
_MAX_DEPTH = 24


def encode(value: Any, blob: bytearray) -> Any:
    """Return a JSON value. Arrays are appended to the blob, and stand in it as their shapes."""
    if dataclasses.is_dataclass(value):
        return {f.name: encode(getattr(value, f.name), blob) for f in dataclasses.fields(value)}
    if isinstance(value, np.ndarray):
        blob += value.tobytes() + bytes(-value.nbytes % _ALIGNMENT)
        return {"dtype": value.dtype.name, "shape": value.shape}
    if isinstance(value, tuple):
        return [encode(item, blob) for item in value]
    return value


_hints = cache(typing.get_type_hints)


class Decoder:
    """Takes arrays from the blob in the order in which the fields are declared."""

    def __init__(self, blob: bytes) -> None:
        self._blob, self._offset = blob, 0

    def decode(self, kind: Any, value: Any, depth: int = 0) -> Any:
        require(depth < _MAX_DEPTH, "it is nested too deeply")
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if origin in (types.UnionType, typing.Union):
            return None if value is None else self.decode(arguments[0], value, depth)
        if dataclasses.is_dataclass(kind) and isinstance(kind, type):
            hints = _hints(kind)
            whole = isinstance(value, dict) and value.keys() == hints.keys()
            require(whole, f"the fields of {kind.__name__} are not the expected ones")
            return kind(**{key: self.decode(hints[key], value[key], depth + 1) for key in hints})
        if origin is tuple:
            require(isinstance(value, list), "a list is missing")
            return tuple(self.decode(arguments[0], item, depth + 1) for item in value)
        if origin is dict:
            require(isinstance(value, dict), "a table is missing")
            return {key: self.decode(arguments[1], item, depth + 1) for key, item in value.items()}
        if origin is not None:
            return self._array(np.dtype(_scalar_type(kind)), value)
        require(type(value) is kind, f"a value is not a {kind.__name__}")
        require(kind is not float or math.isfinite(value), "a number is not finite")
        require(kind is not str or len(value) < 10_000, "a text is too long")
        return value

    def _array(self, dtype: np.dtype[Any], value: Any) -> np.ndarray[Any, Any]:
        require(isinstance(value, dict) and value.get("dtype") == dtype.name, "wrong array type")
        shape = self.decode(tuple[int, ...], value.get("shape"))
        require(len(shape) <= 5 and all(0 <= n < 1 << 28 for n in shape), "wrong array shape")
        size = math.prod(shape) * dtype.itemsize
        require(self._offset + size <= len(self._blob), "an array is cut short")
        array = np.frombuffer(self._blob, dtype, math.prod(shape), self._offset).reshape(shape)
        self._offset += size + -size % _ALIGNMENT
        require(np.isfinite(array).all(), "an array holds a value that is not finite")
        return array


def _scalar_type(array_type: Any) -> Any:
    """Return float32 for NDArray[float32]."""
    while arguments := typing.get_args(array_type):
        array_type = arguments[-1]
    return array_type
