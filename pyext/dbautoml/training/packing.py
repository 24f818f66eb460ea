"""Our own frozen dataclasses as bytes, with no pickle: JSON, beside arrays in NumPy's format."""

import io
import json
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PACKAGES = ("dbautoml.training.", "dbautoml.scoring.", "dbautoml.text.", "dbautoml.forecasting.")


def pack(value: object) -> bytes:
    arrays: list[NDArray[Any]] = []
    outline = json.dumps(_outline(value, arrays)).encode()
    file = io.BytesIO()
    for array in (np.frombuffer(outline, np.uint8), *arrays):
        np.save(file, array, allow_pickle=False)
    return file.getvalue()


def unpack(packed: bytes) -> object:
    """Raises ValueError for anything that `pack` did not write."""
    file, arrays = io.BytesIO(packed), []
    try:
        while file.tell() < len(packed):
            arrays.append(np.lib.format.read_array(file, allow_pickle=False))
        return _rebuild(json.loads(arrays[0].tobytes()), arrays[1:])
    except (AttributeError, EOFError, LookupError, TypeError) as error:
        raise ValueError(f"not a packed value: {error}") from error


def _outline(value: object, arrays: list[NDArray[Any]]) -> object:
    if isinstance(value, bytes):
        return ["bytes", _outline(np.frombuffer(value, np.uint8), arrays)]
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return ["array", len(arrays) - 1]
    if isinstance(value, tuple | list):
        return ["tuple", [_outline(each, arrays) for each in value]]
    if isinstance(value, Mapping):
        return ["mapping", [_outline(item, arrays) for item in value.items()]]
    if is_dataclass(value):
        given = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
        return ["record", [type(value).__module__, type(value).__name__, _outline(given, arrays)]]
    return value.item() if isinstance(value, np.generic) else value


def _rebuild(outline: Any, arrays: list[NDArray[Any]]) -> Any:
    match outline:
        case ["array", at]:
            return arrays[at]
        case ["bytes", array]:
            return _rebuild(array, arrays).tobytes()
        case ["tuple", items]:
            return tuple(_rebuild(each, arrays) for each in items)
        case ["mapping", items]:
            return dict(_rebuild(each, arrays) for each in items)
        case ["record", [module, name, given]]:
            return _record_type(module, name)(**_rebuild(given, arrays))
    return outline


def _record_type(module: str, name: str) -> Any:
    """Only plain data of ours can be named, and naming it imports nothing."""
    kind = getattr(sys.modules[module], name)
    if not (kind.__module__.startswith(_PACKAGES) and kind.__dataclass_params__.frozen):
        raise TypeError(f"{module}.{name} is not plain data")
    return kind
