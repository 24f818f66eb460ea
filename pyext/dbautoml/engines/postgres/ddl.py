"""The extension's scripts: the SQL files, and functions generated from the declarations."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from dbautoml.catalog import scripts
from dbautoml.declare import Budget, Field, Json, Prediction, SqlFunction
from dbautoml.quoting import identifier, literal
from dbautoml.udfs import functions

_SAFE = "STABLE PARALLEL SAFE"
# Each is the function of the same name in backend.py.
_BACKEND_FUNCTIONS = {
    "is_cached(ticket text)": f"boolean {_SAFE}",
    "admit(ticket text)": f"boolean {_SAFE}",
    "cache_blob(ticket text, piece bytea, place integer, pieces bigint, cache_size text)": (
        f"boolean {_SAFE}"
    ),
    "explain_missing(model text, own text[], name_exists boolean)": f"void {_SAFE}",
    "take_error()": f"text[] {_SAFE}",
    "score_batch(rows bytea, lengths bytea)": "text[]",
    "view_timeline(text, text, bytea[], text, bytea[])": "SETOF record",
    "run_privileged()": "void SECURITY DEFINER SET search_path = pg_catalog, pg_temp",
}


def extension_script(boot: Path) -> str:
    """`boot` is the file that loads the backend from the server's Python environment."""
    once = [scripts.script("postgres/language.sql"), scripts.script("postgres/prediction.sql")]
    return "\n".join([*once, _repeatable(boot)])


def update_script(boot: Path) -> str:
    """Takes any earlier version to this one. Objects are replaced in place, and keep grants."""
    # In the order in which a prediction locks, so that the two cannot deadlock.
    return "\n".join(["LOCK automl.tickets;", _repeatable(boot)])


def _repeatable(boot: Path) -> str:
    backend = (
        _python(signature, returns, f"{signature.partition('(')[0]}(*args)", boot)
        for signature, returns in _BACKEND_FUNCTIONS.items()
    )
    declared = (
        statement for function in functions().values() for statement in _declared(function, boot)
    )
    return "\n".join(
        [
            "SET LOCAL search_path = automl, pg_temp;",
            scripts.upgrade_script("postgres"),
            "SELECT pg_extension_config_dump('automl.migrations', '');",
            *backend,
            scripts.script("postgres/scoring.sql"),
            scripts.script("postgres/jobs.sql"),
            scripts.script("postgres/forecasting.sql"),
            *declared,
            scripts.script("postgres/leftovers.sql"),
            scripts.script("postgres/rights.sql"),
        ]
    )


def internal_name(function: SqlFunction) -> str:
    return "automl." + function.name.replace("automl_", "run_", 1)


def _python(signature: str, returns: str, call: str, boot: Path) -> str:
    body = (
        '\nif "automl" not in GD:\n'
        "    import runpy\n"
        f'    GD["automl"] = runpy.run_path({str(boot)!r})["backend"]\n'
        f'return GD["automl"].{call}\n'
    )
    name = signature if signature.startswith("automl.") else f"automl.{signature}"
    return (
        f"CREATE OR REPLACE FUNCTION {name} RETURNS {returns} "
        f"LANGUAGE automl_python AS {literal(body)};"
    )


def _declared(function: SqlFunction, boot: Path) -> Iterator[str]:
    """The function in Python, and in front of it what users call."""
    types = [_passed_as(parameter) for parameter in function.parameters]
    returns = _returns(function, inner=True)
    if function.takes_row:
        types = ["text", *types, "text"]
        returns += f" {_behaviour(function)} COST 1000"
    else:
        returns += (
            " SET jit = off"  # It runs many short statements, each of which JIT would compile.
        )
    entry = "call_on_row" if function.takes_row else "call_in_session"
    call = f"{entry}({function.implementation.__module__!r}, {function.name!r}, args)"
    yield _python(f"{internal_name(function)}({', '.join(types)})", returns, call, boot)
    yield from _public(function, intervals=False)
    if any(parameter.type is Budget for parameter in function.parameters):
        yield from _public(function, intervals=True)


def _public(function: SqlFunction, *, intervals: bool) -> Iterator[str]:
    parameters = list(_parameters(function, intervals))
    name = f"@extschema@.{function.name}"
    declared = ", ".join(" ".join(parameter) for parameter in parameters)
    language, body = _body(function, intervals)
    yield (
        f"CREATE OR REPLACE FUNCTION {name}({declared}) RETURNS {_returns(function, inner=False)} "
        f"LANGUAGE {language} {_behaviour(function)} AS {literal(body)};"
    )
    types = ", ".join(parameter[1] for parameter in parameters)
    summary = function.doc.partition("\n")[0]
    yield f"COMMENT ON FUNCTION {name}({types}) IS {literal(summary)};"


def _parameters(function: SqlFunction, intervals: bool) -> Iterator[tuple[str, str, str]]:
    if function.takes_row:
        yield from (("model", "text", ""), ('"row"', "anyelement", ""))
    for parameter in function.parameters:
        name, default = identifier(parameter.name), parameter.default
        if intervals and parameter.type is Budget:
            yield name, "interval", ""
            continue
        value = "NULL" if default is None else literal(str(default))
        clause = "" if parameter.required else f"DEFAULT {value}::{_passed_as(parameter)}"
        # Drivers send JSON as text, varchar, json or jsonb, and this takes them all.
        yield name, "anycompatible" if parameter.type is Json else parameter.sql_type, clause


def _body(function: SqlFunction, intervals: bool) -> tuple[str, str]:
    first = 3 if function.takes_row else 1
    arguments = [
        f"pg_catalog.date_part('epoch', ${number})::numeric::text"
        if intervals and parameter.type is Budget
        else f"${number}::{_passed_as(parameter)}"
        for number, parameter in enumerate(function.parameters, start=first)
    ]
    if function.takes_row:
        call = row_call(function, "$2", arguments, "automl.serve($1)")
        return "sql", f"SELECT {call}::{_returns(function, inner=False)}"
    call = f"{internal_name(function)}({', '.join(arguments)})"
    if function.columns:
        steps = f"RETURN QUERY SELECT * FROM {call}; PERFORM automl.raise_error(0);"
        return "plpgsql", f"BEGIN {steps} END"
    return "sql", f"SELECT {_or_raise(function, call)}::{_returns(function, inner=False)}"


def row_call(function: SqlFunction, row: str, arguments: Iterable[str], ticket: str) -> str:
    # The ticket comes last, so that nothing can evict its model before the call.
    passed = ", ".join([f"automl.row_json({row})", *arguments, ticket])
    return _or_raise(function, f"{internal_name(function)}({passed})")


def _or_raise(function: SqlFunction, call: str) -> str:
    return f"coalesce({call}, automl.raise_error(NULL::{_passed_as(function.returns)}))"


def _behaviour(function: SqlFunction) -> str:
    if not function.takes_row:
        return "VOLATILE"
    return _SAFE if function.parallel else "STABLE"


def _returns(function: SqlFunction, *, inner: bool) -> str:
    if function.columns:
        columns = (
            f"{identifier(column.name)} {_public_type(column)}" for column in function.columns
        )
        return f"TABLE ({', '.join(columns)})"
    return _passed_as(function.returns) if inner else _public_type(function.returns)


def _public_type(field: Field) -> str:
    return "automl.prediction" if field.type is Prediction else field.sql_type


def _passed_as(field: Field) -> str:
    return "text" if field.type in (Json, Prediction) else field.sql_type
