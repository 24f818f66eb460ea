"""The checks that a sound model's arrays must pass."""

from typing import Any

import numpy as np

from dbautoml.errors import InvalidModel


def require(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidModel(f"The model is not valid: {problem}")


def require_shape(what: str, array: Any, kinds: str, *shape: int | None) -> None:
    """None in a shape stands for any size above zero."""
    require(array.dtype.kind in kinds, f"{what} is mistyped")
    fits = array.ndim == len(shape) and all(
        size > 0 if wanted is None else size == wanted
        for size, wanted in zip(array.shape, shape, strict=True)
    )
    require(fits, f"{what} has the shape {array.shape}, not {shape}")


def require_finite(what: str, array: Any, *shape: int | None) -> None:
    require_shape(what, array, "fi", *shape)
    require(np.isfinite(array).all(), f"{what} is not finite")


def require_index(what: str, index: Any, count: int) -> None:
    index = np.asarray(index)
    in_range = index.dtype.kind == "i" and index.min() >= 0 and index.max() < count
    require(in_range, f"{what} is out of range")
