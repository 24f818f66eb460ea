"""Live views, which score with their owner's right to the model.

A function inside a view runs as the reader, but the tables that it names are read as its owner.
So each model has a small view of its tickets, which only its owner and grantees may read.
"""

import hashlib
from collections.abc import Sequence

from dbautoml.engines.postgres import caller, ddl
from dbautoml.quoting import identifier, literal
from dbautoml.session import (
    SQL_FUNCTION_PREFIX,
    VIEW_COMMENT,
    Extra,
    Outputs,
    Relation,
    ServedVersion,
    Source,
)
from dbautoml.udfs import functions

_DEFINITIONS = """
    SELECT DISTINCT r.ev_class::regclass::text, pg_get_viewdef(r.ev_class)
    FROM pg_rewrite r JOIN pg_class v ON v.oid = r.ev_class
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
    JOIN pg_proc p ON d.refclassid = 'pg_proc'::regclass AND d.refobjid = p.oid
    WHERE (p.pronamespace = 'automl'::regnamespace OR starts_with(p.proname, 'automl_'))
      AND v.relnamespace <> 'automl'::regnamespace
      AND (pg_has_role(v.relowner, $2::regrole::oid, 'USAGE')
           OR automl.is_granted($1, pg_get_userbyid(v.relowner)))
"""
_GRANTEES = """
    SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_catalog.pg_class, pg_catalog.aclexplode(relacl)
    WHERE oid = $1::regclass AND grantee <> grantor
"""
_DEPENDENTS = """
    SELECT 1 FROM pg_depend d JOIN pg_class v ON v.oid = $1::regclass
    WHERE deptype = 'n' AND (refclassid, refobjid) IN (
        ('pg_class'::regclass, v.oid), ('pg_type'::regclass, v.reltype),
        ('pg_type'::regclass, (SELECT typarray FROM pg_type WHERE oid = v.reltype))
    ) AND objid NOT IN (SELECT oid FROM pg_rewrite WHERE ev_class = v.oid)
"""
# Those of a plain-SQL view, each with the table of its constants and the view's owner.
_OWN_FUNCTIONS = """
    SELECT DISTINCT p.oid::regprocedure::text AS function, p.proargtypes[1]::regtype::text AS table,
           v.relowner::regrole::text AS owner
    FROM pg_catalog.pg_rewrite r JOIN pg_catalog.pg_class v ON v.oid = r.ev_class
    JOIN pg_catalog.pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
    JOIN pg_catalog.pg_proc p ON d.refclassid = 'pg_proc'::regclass AND d.refobjid = p.oid
    WHERE r.ev_class = pg_catalog.to_regclass($1) AND pg_catalog.starts_with(p.proname::text, $2)
"""


def write(destination: Relation, query: str) -> None:
    """Replacing a view keeps its grants. What a plain-SQL view called goes with its old text."""
    view = [destination.sql, SQL_FUNCTION_PREFIX]
    unneeded = caller.query(_OWN_FUNCTIONS, view)
    caller.execute(f"CREATE OR REPLACE VIEW {destination.sql} AS {query}")
    caller.execute(f"COMMENT ON VIEW {destination.sql} IS {literal(VIEW_COMMENT)}")
    caller.execute(f"SELECT FROM {destination.sql} LIMIT 0")  # Refuses one that now reads itself.
    for function, table, _ in unneeded:
        caller.execute(f"DROP FUNCTION {function}")
        caller.execute(f"DROP TABLE {table}")
    for function, table, owner in caller.query(_OWN_FUNCTIONS, view):
        caller.execute(f"ALTER FUNCTION {function} OWNER TO {owner}")
        caller.execute(f"GRANT EXECUTE ON FUNCTION {function} TO PUBLIC")
        caller.execute(f"ALTER TABLE {table} OWNER TO {owner}")
        for (grantee,) in caller.query(_GRANTEES, [table]):  # from default privileges
            caller.execute(f"REVOKE ALL ON {table} FROM {grantee}")


def definitions(name: str, owner: str | None) -> list[tuple[str, str]]:
    return [(view, sql) for view, sql in caller.privileged(_DEFINITIONS, [name, owner])]


def _tickets_view(name: str) -> str:
    return "automl.serving_" + hashlib.sha256(name.encode()).hexdigest()[:32]


def _exists(view: str) -> bool:
    return bool(caller.privileged("SELECT 1 WHERE to_regclass($1) IS NOT NULL", [view]))


def open_tickets(name: str) -> None:
    """Follow it with `share_tickets`, which undoes any default privileges."""
    if not _exists(view := _tickets_view(name)):
        caller.privileged(f"""
            CREATE VIEW {view} WITH (security_barrier) AS
            SELECT unnest(ARRAY[name || '@' || version, CASE WHEN active THEN name END])
                   AS reference, name || '@' || version AS model_version, ticket
            FROM automl.stored_versions WHERE name = {literal(name)}
        """)


def share_tickets(name: str, roles: Sequence[str]) -> None:
    """Lets these roles, and no others, read a model's tickets."""
    if not _exists(view := _tickets_view(name)):
        return
    for (grantee,) in caller.privileged(_GRANTEES, [view]):
        caller.privileged(f"REVOKE ALL ON {view} FROM {grantee}")
    if roles:
        caller.privileged(f"GRANT SELECT ON {view} TO {', '.join(roles)}")
    # Any role can name it in a view of its own, even one that cannot read it.
    elif not caller.privileged(_DEPENDENTS, [view]):
        caller.privileged(f"DROP VIEW {view}")


def current(model: str, version: ServedVersion, column: str) -> str:
    """SQL for a column of the version that `model` means when the view is read."""
    tickets = _tickets_view(version.name)
    return f"(SELECT t.{column} FROM {tickets} t WHERE t.reference = {literal(model)})"


def live_query(model: str, version: ServedVersion, source: Source, outputs: Outputs) -> str:
    ticket = f"automl.loaded({current(model, version, 'ticket')})"
    prediction = f"{_call('automl_predict', (), ticket)}::{version.prediction_type}"
    values = ["s.*", f"{prediction} AS {identifier(outputs.prediction)}"]
    if outputs.probability:
        probability = _call("automl_probability", (), ticket)
        values.append(f"{probability} AS {identifier(outputs.probability)}")
    reference = current(model, version, "model_version")
    values.append(f"{reference} AS {identifier(outputs.model_version)}")
    values += [
        f"{extra_call(extra, ticket)} AS {identifier(extra.name)}" for extra in outputs.extras
    ]
    return f"SELECT {', '.join(values)} FROM {source.sql} s, {features(source)}"


def features(source: Source) -> str:
    """The row of `s` to score. Any version may use any column, but not a document or a blob."""
    usable = (f"s.{identifier(each.name)}" for each in source.columns if each.family != "other")
    return f"LATERAL (SELECT {', '.join(usable)}) automl_features"


def extra_type(extra: Extra) -> str:
    """Unlike json, jsonb can be compared, which SELECT DISTINCT and GROUP BY need."""
    sql_type = functions()[extra.function].returns.sql_type
    return "jsonb" if sql_type == "json" else sql_type


def extra_call(extra: Extra, ticket: str) -> str:
    return f"{_call(extra.function, extra.arguments, ticket)}::{extra_type(extra)}"


def _call(function: str, arguments: Sequence[str], ticket: str) -> str:
    return ddl.row_call(functions()[function], "automl_features.*", arguments, ticket)
