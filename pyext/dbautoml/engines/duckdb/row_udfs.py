"""The Arrow UDFs behind the functions that take a row."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dbautoml.catalog import details, versions
from dbautoml.catalog.versions import Version
from dbautoml.declare import Coded, SqlFunction
from dbautoml.engines.duckdb.link import Link
from dbautoml.engines.duckdb.session import DuckDBSession
from dbautoml.errors import InvalidArgument, UnknownModel
from dbautoml.messages import Notice
from dbautoml.references import Reference
from dbautoml.workflows.serving import CACHE, Served

# One thread scores so many, whatever the model.
_FEW_ROWS = 256


def look_up(link: Link, model: str) -> Version:
    reference = Reference.parse(model)
    if link.uncommitted and reference.name in link.uncommitted.versions:
        return versions.choose(link.uncommitted.versions[reference.name], reference)
    with link.lock:
        return versions.find(DuckDBSession(link.cursor, link), model)


def pinned(link: Link, query: int, model: str) -> Version:
    """One statement scores with one version, whatever is promoted while it runs."""
    settled_for, settled = link.pinned
    if settled_for == query and model in settled:
        return settled[model]
    with link.lock:
        if link.pinned[0] != query:
            link.pinned = (query, {})
            link.spools.keep_only(query)
        if model not in link.pinned[1]:
            link.pinned[1][model] = (link.bound or {}).get(model) or look_up(link, model)
        return link.pinned[1][model]


def prediction_type(link: Link, model: str) -> str:
    bound = {} if link.bound is None else link.bound
    if model not in bound:
        bound[model] = look_up(link, model)
    return bound[model].prediction_type


def _read_file(link: Link, version: Version, file: str) -> bytes | None:
    if link.uncommitted and (version.ticket, file) in link.uncommitted.files:
        return link.uncommitted.files[version.ticket, file]
    with link.lock:
        return details.read_file(DuckDBSession(link.cursor, link), version, file)


def _threads(link: Link, query: int) -> int:
    """DuckDB's own limit, as of this statement."""
    if link.threads[0] != query:
        with link.lock:
            ((count,),) = link.cursor.execute("SELECT current_setting('threads')").fetchall()
        link.threads = (query, int(count))
    return link.threads[1]


def _serve(link: Link, version: Version, threads: int) -> Served:
    def blob() -> bytes:
        from dbautoml.scoring.native import is_compiled

        if not is_compiled():
            link.listener(Notice("Compiling the scorer for this processor, once: about 7 s."))
        if content := _read_file(link, version, details.MODEL_FILE):
            return content
        raise UnknownModel(f'The model "{version.reference}" has just been dropped')

    scorer = CACHE.get(version.ticket, blob)
    return Served(version.ticket, scorer, partial(_read_file, link, version), link.poll, threads)


def run_on_batch(
    function: SqlFunction,
    result: pa.DataType,
    link: Link,
    query: int,
    rows: pa.Array,
    arguments: Sequence[pa.Array],
) -> pa.Array:
    """`arguments` are the model and then the function's own. They are nearly always constant."""
    if not pa.types.is_struct(rows.type):
        raise InvalidArgument(
            f"{function.name} takes a whole row, not a value of type {rows.type}",
            "Pass a table's alias, and one that none of its columns has as a name.",
        )

    def run(part: pa.Array, model: str | None, *values: object) -> pa.Array:
        if model is None:
            return pa.nulls(len(part), result)
        threads = _threads(link, query) if len(part) > _FEW_ROWS else 1
        served = _serve(link, pinned(link, query, model), threads)
        column = function.implementation(served, part, *function.arguments(values))
        if isinstance(column, Coded):
            # The macro makes a list of a set's JSON.
            spelled = [json.dumps(v) if isinstance(v, tuple) else v for v in column.values]
            return _to_arrow(spelled).take(_to_arrow(column.codes)).cast(result)
        return _to_arrow(column).cast(result)

    if all(argument[1:].equals(argument[:-1]) for argument in arguments):
        return run(rows, *(argument[0].as_py() for argument in arguments))
    groups: dict[tuple[object, ...], list[int]] = {}
    for position, key in enumerate(zip(*(each.to_pylist() for each in arguments), strict=True)):
        groups.setdefault(key, []).append(position)
    parts = [run(rows.take(positions), *key) for key, positions in groups.items()]  # type: ignore[arg-type]
    return pa.concat_arrays(parts).take(np.argsort(np.concatenate(list(groups.values()))))


def _to_arrow(values: Any) -> pa.Array:
    """Numbers or texts, none of them NULL. `pa.array` would first spend 0.5 s importing pandas."""
    if isinstance(values, np.ndarray):
        kind, buffers = pa.from_numpy_dtype(values.dtype), [np.ascontiguousarray(values).data]
    else:
        texts = [text.encode() for text in values]
        ends = np.cumsum([0, *map(len, texts)], dtype=np.int64)
        kind, buffers = pa.large_string(), [ends.data, memoryview(b"".join(texts))]
    return pa.Array.from_buffers(kind, len(values), [None, *map(pa.py_buffer, buffers)])
