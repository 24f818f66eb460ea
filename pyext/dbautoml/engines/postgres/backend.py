"""What the extension's PL/Python functions call, inside a Postgres backend.

The scalar path runs for every row and on every new connection, so it imports no more than it
needs. Errors are left for `automl.raise_error`, which raises them from SQL.
"""

import json
import time
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from dbautoml.declare import DECLARED, SqlFunction
from dbautoml.engines.postgres import admission, caller, freshness, headroom, spi
from dbautoml.engines.postgres.arrays import array_text
from dbautoml.errors import AutoMLError, InvalidArgument, UnknownModel
from dbautoml.references import Reference, explain_absence

_error: list[str | None] | None = None
_arriving: tuple[str, dict[int, bytes]] = ("", {})
_latest_row: tuple[str | None, dict[str, Any]] = ("", {})


def take_error() -> list[str | None] | None:
    global _error
    error, _error = _error, None
    return error


def _reporting(run: Callable[..., object]) -> Callable[..., object]:
    def guarded(*arguments: object) -> object:
        global _error
        _error = None
        try:
            return run(*arguments)
        except AutoMLError as error:
            _error = [error.sqlstate, error.message, error.hint]
        except spi.ERRORS as error:
            _error = spi.describe(error)
        return None

    return guarded


@cache
def _function(module: str, name: str) -> SqlFunction:
    import_module(module)
    return DECLARED[name]


@cache
def _serving() -> Any:
    headroom.require()
    return import_module("dbautoml.workflows.serving")


def is_cached(ticket: str) -> bool:
    return ticket in _serving().CACHE and admission.is_admitted(ticket)


def admit(ticket: str) -> bool:
    """Hears that the catalog has this ticket, and says whether its model is here already."""
    admission.admit(ticket)
    return is_cached(ticket)


@_reporting
def cache_blob(ticket: str, piece: bytes, place: int, pieces: int, cache_size: str | None) -> bool:
    """Takes a blob in pieces, in any order, since the whole may be too large for one value."""
    from dbautoml.json_options import Expected, size

    global _arriving
    arrived = (_arriving[1] if _arriving[0] == ticket else {}) | {place: piece}
    _arriving = (ticket, arrived) if len(arrived) < pieces else ("", {})
    if len(arrived) < pieces:
        return True
    blob = b"".join(arrived.pop(at) for at in range(pieces))
    try:
        if cache_size:
            _serving().CACHE.max_bytes = size(cache_size)
    except Expected as expected:
        raise InvalidArgument(f"The setting automl.cache_size takes {expected}") from None
    _serving().CACHE.put(ticket, blob)
    del blob
    headroom.give_back()
    return True


@_reporting
def explain_missing(model: str, own: Sequence[str], name_exists: bool) -> None:
    known = [Reference.parse(reference) for reference in own]
    raise explain_absence(Reference.parse(model), known, name_exists)


@_reporting
def call_on_row(module: str, name: str, arguments: Sequence[Any]) -> object:
    row_json, *values, ticket = arguments
    if ticket is None:
        return None
    function, serving = _function(module, name), _serving()
    scorer = serving.CACHE.find(ticket)
    if scorer is None or not admission.is_admitted(ticket):
        raise UnknownModel("No model has this ticket")
    served = serving.Served(ticket, scorer, lambda file: _read_file(ticket, file), spi.poll)
    if row_json is None:  # The missing side of an outer join.
        row = dict.fromkeys(column.name for column in scorer.manifest.columns)
    else:
        row = _parse_row(row_json, name)
    value = function.implementation(served, row, *function.arguments(values))[0]
    if isinstance(value, tuple):
        return array_text(value)
    return float(value) if isinstance(value, float) else value


def _parse_row(row_json: str, function: str) -> dict[str, Any]:
    """The same object for the same text, which is how `Served` knows a repeated row."""
    global _latest_row
    if row_json != _latest_row[0]:
        row = json.loads(row_json)
        if not isinstance(row, dict):
            raise InvalidArgument(
                f"{function} takes a whole row, not a single value",
                "Pass a table's alias with a star, as in c.*.",
            )
        _latest_row = row_json, row
    return _latest_row[1]


def _read_file(ticket: str, file: str) -> bytes | None:
    rows = spi.privileged(
        "SELECT content FROM automl.stored_files JOIN automl.stored_versions USING (name, version) "
        "WHERE ticket = $1 AND file = $2",
        (ticket, file),
    )
    return rows[0][0] if rows else None


def call_in_session(module: str, name: str, arguments: Sequence[Any]) -> object:
    result = _call_in_session(module, name, list(arguments))
    return [] if result is None and _function(module, name).columns else result


@_reporting
def _call_in_session(module: str, name: str, arguments: Sequence[Any]) -> object:
    started = time.monotonic()  # The budget covers a new backend's imports too.
    freshness.require_same_code()
    headroom.require()
    from dbautoml.catalog.scripts import require_current_on_postgres
    from dbautoml.engines.postgres.backend_session import BackendSession

    session = BackendSession(started)
    function = _function(module, name)
    # All that the call did is undone with its error, whoever catches that.
    with caller.through(spi), session.atomic():
        require_current_on_postgres(session)
        result = function.implementation(session, *function.arguments(arguments))
    return function.tuples(result) if function.columns else result


def view_timeline(*arguments: Any) -> object:
    return _view_timeline(*arguments) or []


@_reporting
def _view_timeline(*arguments: Any) -> object:
    freshness.require_same_code()
    headroom.require()
    from dbautoml.engines.postgres import timeline
    from dbautoml.engines.postgres.backend_session import BackendSession

    with caller.through(spi):
        return timeline.rows(BackendSession(time.monotonic()), *arguments)


def score_batch(rows: bytes | None, lengths: bytes | None) -> object:
    return spi.BATCH_SCORER.run(rows or b"", lengths or b"")


def run_privileged() -> None:
    spi.PRIVILEGED.run()
