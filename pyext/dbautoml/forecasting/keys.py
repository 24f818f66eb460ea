"""A series' key as text: `north`, or with several columns `north / shop 7`, or `north / *`."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbautoml.forecasting.history import Integers

SEPARATOR = " / "
ALL = "*"

# No value can pass for a separator or a total.
_SPECIAL = r"([\\/]|^\*$)"


def name_series(columns: Sequence[pa.Array], escaped: bool) -> tuple[list[str], Integers]:
    """The distinct keys in order, and each row's position among them."""
    if escaped:
        columns = [_escape(column) for column in columns]
    separator = pa.scalar(SEPARATOR, pa.large_string())
    joined = pc.binary_join_element_wise(*(c.cast(pa.large_string()) for c in columns), separator)
    coded = joined.dictionary_encode()
    order = np.asarray(pc.sort_indices(coded.dictionary))
    return coded.dictionary.take(order).to_pylist(), np.argsort(order)[np.asarray(coded.indices)]


def _escape(column: pa.Array) -> pa.Array:
    coded = column.dictionary_encode()
    return pc.replace_substring_regex(coded.dictionary, _SPECIAL, r"\\\1").take(coded.indices)


def values_of(key: str) -> list[str | None]:
    """From an escaped key, with None where a total spans the column."""
    return [None if part == ALL else re.sub(r"\\(.)", r"\1", part) for part in key.split(SEPARATOR)]


def total_above(key: str) -> str | None:
    parts = key.split(SEPARATOR)
    depth = parts.index(ALL) if ALL in parts else len(parts)
    return SEPARATOR.join(parts[: depth - 1] + [ALL] * (len(parts) - depth + 1)) if depth else None
