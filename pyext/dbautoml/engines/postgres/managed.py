"""Installs dbautoml where PL/Python is not allowed: plain SQL, and workers for the rest.

Each function that takes a session becomes `<name>_async`, which queues a call of it.
"""

from collections.abc import Callable, Iterator

from dbautoml import __version__
from dbautoml.catalog import scripts
from dbautoml.declare import Budget, Field, Json, SqlFunction
from dbautoml.engines.attempt import can_queue
from dbautoml.engines.postgres.server import Connection, Server, check_version, refuse_while_models
from dbautoml.errors import InUse, PermissionDenied, SetupError
from dbautoml.quoting import identifier, literal
from dbautoml.udfs import functions

# It marks the generated functions, which may be outside our schema.
_MARK = "dbautoml, with no PL/Python: "
_OWN_FUNCTIONS = """
    SELECT oid::regprocedure::text, pronamespace::regnamespace::text FROM pg_proc
    WHERE starts_with(obj_description(oid, 'pg_proc'), %s)
      AND proowner = (SELECT nspowner FROM pg_namespace WHERE nspname = 'automl')
"""
_AS_TEXT: dict[object, str] = {Json: "{}::text", bytes: "pg_catalog.encode({}, 'hex')"}
_SCHEMA = """
    SELECT to_regprocedure('automl.queue_job(text, json)') IS NOT NULL, nspowner::regrole::text,
           pg_has_role(nspowner, 'USAGE')
    FROM pg_namespace WHERE nspname = 'automl'
"""
_DEPENDENTS = """
    SELECT DISTINCT r.ev_class::regclass::text
    FROM pg_rewrite r JOIN pg_class own ON own.oid = r.ev_class
    JOIN pg_depend d ON (d.classid, d.objid) = ('pg_rewrite'::regclass, r.oid)
    JOIN pg_class used ON (d.refclassid, d.refobjid) = ('pg_class'::regclass, used.oid)
    WHERE used.relnamespace = 'automl'::regnamespace AND own.relnamespace <> used.relnamespace
"""


def is_managed(connection: Connection) -> bool:
    return any(managed for managed, *_ in connection.execute(_SCHEMA))


def install(url: str, say: Callable[[str], None]) -> None:
    """Run again, it upgrades."""
    with Server(url).connect() as connection, connection.transaction():
        check_version(connection)
        if _become_owner(connection):
            home = _drop_functions(connection) or _home(connection)
        else:
            home = _home(connection)
            connection.execute("CREATE SCHEMA automl; GRANT USAGE ON SCHEMA automl TO PUBLIC")
        connection.execute(_script(home).encode())
        database = connection.info.dbname
    say(f'Installed dbautoml {__version__} in the database "{database}", with no PL/Python.')
    say(f"Its functions are in the schema {home}.")
    say("Jobs wait until you run: dbautoml worker URL")


def uninstall(url: str, say: Callable[[str], None]) -> None:
    with Server(url).connect() as connection, connection.transaction():
        if not _become_owner(connection):
            raise SetupError("dbautoml is not installed in this database")
        refuse_while_models(connection, "automl_drop_async")
        if views := sorted(name for (name,) in connection.execute(_DEPENDENTS)):
            message = f"The database still has views of the catalog: {', '.join(views[:10])}"
            raise InUse(message, "Drop them first.")
        _drop_functions(connection)
        connection.execute("DROP SCHEMA automl CASCADE")
        database = connection.info.dbname
    say(f'Removed dbautoml from the database "{database}".')


def _become_owner(connection: Connection) -> bool:
    """Whether there is an installation. What an upgrade adds must belong to its owner."""
    for managed, owner, may_change in connection.execute(_SCHEMA).fetchall():
        if not managed:
            raise SetupError("This database has the extension, or another schema named automl")
        if not may_change:
            raise PermissionDenied(f"Permission denied: the schema automl belongs to {owner}")
        connection.execute(f"SET LOCAL ROLE {owner}".encode())
        return True
    return False


def _home(connection: Connection) -> str:
    """The schema for the functions: one that callers have on their path, if we may use it."""
    sql = "SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = 'public'"
    return "public" if any(allowed for (allowed,) in connection.execute(sql)) else "automl"


def _drop_functions(connection: Connection) -> str | None:
    """The schema that they were in."""
    schemas = dict(connection.execute(_OWN_FUNCTIONS, [_MARK]).fetchall())
    for function in schemas:
        connection.execute(f"DROP FUNCTION {function}".encode())
    return next(iter(schemas.values()), None)


def _script(home: str) -> str:
    return "\n".join(
        [
            "SET LOCAL search_path = automl, pg_temp;",
            scripts.upgrade_script("postgres"),
            scripts.script("postgres/jobs.sql"),
            scripts.script("postgres/managed.sql"),
            *(sql for function in functions().values() for sql in _definitions(function, home)),
            scripts.script("postgres/rights.sql"),
            "SELECT automl.open_queue();",
        ]
    )


def _definitions(function: SqlFunction, home: str) -> Iterator[str]:
    name, summary = function.name, function.doc.partition("\n")[0]
    if name in ("automl_cancel", "automl_resume", "automl_wait"):
        call = f"SELECT automl.{name.removeprefix('automl_')}_job($1)"
        yield _create(f"{home}.{name}", ["job bigint"], "text", call, summary)
        return
    if name.endswith("_async"):
        return
    hint = (
        "Score into a table with automl_score_async, or make a view with automl_create_view_async."
    )
    if can_queue(function):
        hint = f"Queue it for a worker with {name}_async, and read its result with automl_wait."
        yield from _queuers(function, f"{home}.{name}_async", f"Queues {name}. {summary}")
    parameters = ["model text", '"row" anyelement'] * function.takes_row
    parameters += [_parameter(each) for each in function.parameters]
    refusal = f"SELECT automl.refuse({literal(name)}, {literal(hint)})"
    yield _create(f"{home}.{name}", parameters, "text", refusal, f"Not available. {hint}")


def _queuers(function: SqlFunction, name: str, summary: str) -> Iterator[str]:
    """One more takes its budget as an interval."""
    for intervals in {False, any(each.type is Budget for each in function.parameters)}:
        parameters, pairs = [], []
        for number, each in enumerate(function.parameters, start=1):
            as_interval = intervals and each.type is Budget
            parameters.append(
                f"{identifier(each.name)} interval" if as_interval else _parameter(each)
            )
            value = _AS_TEXT.get(each.type, "{}").format(f"${number}")
            value = (
                f"pg_catalog.date_part('epoch', {value})::numeric::text" if as_interval else value
            )
            pairs.append(f"{literal(each.name)}, {value}")
        arguments = f"pg_catalog.json_build_object({', '.join(pairs)})"
        call = f"SELECT automl.queue_job({literal(function.name)}, {arguments})"
        yield _create(name, parameters, "bigint", call, summary)


def _parameter(parameter: Field) -> str:
    # Drivers send JSON as text, varchar, json or jsonb, and this takes them all.
    kind, plain = ("anycompatible", "text") if parameter.type is Json else [parameter.sql_type] * 2
    default = "" if parameter.required else f" DEFAULT NULL::{plain}"
    return f"{identifier(parameter.name)} {kind}{default}"


def _create(name: str, parameters: list[str], returns: str, body: str, summary: str) -> str:
    bare = ", ".join(parameter.partition(" DEFAULT")[0] for parameter in parameters)
    return (
        f"CREATE FUNCTION {name}({', '.join(parameters)}) RETURNS {returns} "
        f"LANGUAGE sql AS {literal(body)};\n"
        f"GRANT EXECUTE ON FUNCTION {name}({bare}) TO PUBLIC;\n"
        f"COMMENT ON FUNCTION {name}({bare}) IS {literal(_MARK + summary)};"
    )
