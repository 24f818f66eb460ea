"""What each feature means, in numpy. Training uses this; the other back ends are held to it."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbautoml.scoring.calendar import Part, date_part
from dbautoml.scoring.columns import ReadColumn
from dbautoml.scoring.model import (
    Arithmetic,
    DatePart,
    Dense,
    Feature,
    Floats,
    Lookup,
    MemberOutput,
    NumberCode,
    Pair,
    ReaderOutput,
    SignedLog,
    TextCode,
    Value,
)
from dbautoml.scoring.parsing import finite_or_nan

_OPERATORS = {"-": np.subtract, "+": np.add, "*": np.multiply, "/": np.divide}


class FeatureValues(Protocol):
    """Anything that gives a feature's values by its number."""

    def __getitem__(self, feature: int, /) -> Floats: ...


def evaluate_feature(
    feature: Feature, columns: Sequence[ReadColumn], earlier: FeatureValues
) -> Floats:
    """One feature's value for each row. A member's or reader's output is the caller's to supply."""
    match feature:
        case Value(column):
            return np.asarray(columns[column], dtype=np.float64)
        case TextCode(column, levels):
            codes = pc.index_in(columns[column], pa.array(levels, pa.string()))
            return np.asarray(codes.fill_null(len(levels)), dtype=np.float64)
        case NumberCode(source, keys):
            position = np.searchsorted(keys, earlier[source])
            found = np.append(keys, np.nan)[position] == earlier[source]
            return np.where(found, position, len(keys)).astype(np.float64)
        case Pair(left, right, stride):
            return earlier[left] * stride + earlier[right]
        case Lookup(source, table):
            return table[earlier[source].astype(np.intp)]
        case DatePart(source, part):
            return np.asarray(date_part(earlier[source], Part[part], np.floor))
        case Arithmetic(operator, left, right):
            with np.errstate(all="ignore"):
                return finite_or_nan(_OPERATORS[operator](earlier[left], earlier[right]))
        case SignedLog(source, scale):
            with np.errstate(over="ignore"):
                size = np.log(1 + np.abs(earlier[source]) * scale)
            return np.copysign(size, earlier[source])
        case MemberOutput() | ReaderOutput():
            raise ValueError("A model's output does not follow from the columns alone")


def dense_matrix(dense: Dense, features: FeatureValues) -> Floats:
    """The (rows, size) input of a network, kernel or other dense body."""
    blocks = [_scaled(dense, features)] if len(dense.feature) else []
    blocks += [each.table[features[each.feature].astype(np.intp)] for each in dense.embeddings]
    matrix = np.ascontiguousarray(np.hstack(blocks))
    return matrix if dense.projection is None else matrix @ dense.projection


def _scaled(dense: Dense, features: FeatureValues) -> Floats:
    z = np.stack([features[number] for number in dense.feature.tolist()], dtype=np.float64).T
    with np.errstate(over="ignore", invalid="ignore"):
        z -= dense.center
        z *= dense.scale
    np.clip(z, dense.low, dense.high, out=z)
    if dense.softness.any():
        z /= np.sqrt(1 + dense.softness * z * z)
    np.copyto(z, dense.missing, where=np.isnan(z))
    return z
