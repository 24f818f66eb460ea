"""Live views, which score with their owner's right to the model.

A function inside a view runs as the reader, but the tables that it names are read as its owner.
So each model has a small view of its tickets, which only the model's owner may read.
"""

import hashlib

from dbautoml.engines.postgres import ddl, spi
from dbautoml.quoting import identifier, literal
from dbautoml.session import Outputs, ServedVersion, Source
from dbautoml.udfs import functions

_DEFINITIONS = """
    SELECT DISTINCT r.ev_class::regclass::text, pg_get_viewdef(r.ev_class)
    FROM pg_rewrite r
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
    JOIN pg_proc p ON d.refclassid = 'pg_proc'::regclass AND d.refobjid = p.oid
    WHERE p.pronamespace = 'automl'::regnamespace OR starts_with(p.proname, 'automl_')
"""


def definitions() -> list[tuple[str, str]]:
    return [(name, sql) for name, sql in spi.privileged(_DEFINITIONS)]


def _tickets_view(name: str) -> str:
    return "automl.serving_" + hashlib.sha256(name.encode()).hexdigest()[:32]


def open_tickets(name: str, owner: str) -> None:
    view = _tickets_view(name)
    if spi.privileged("SELECT 1 WHERE to_regclass($1) IS NOT NULL", [view]):
        return
    own = f"FROM automl.stored_versions WHERE name = {literal(name)}"
    spi.privileged(
        f"CREATE VIEW {view} WITH (security_barrier) AS "
        f"SELECT unnest(ARRAY[name || '@' || version, CASE WHEN active THEN name END]) AS reference, "
        f"name || '@' || version AS model_version, ticket {own}"
    )
    for (grantee,) in spi.privileged(
        "SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END "
        "FROM pg_class, aclexplode(relacl) WHERE oid = $1::regclass AND grantee <> grantor",
        [view],
    ):
        spi.privileged(f"REVOKE ALL ON {view} FROM {grantee}")  # from default privileges
    spi.privileged(f"GRANT SELECT ON {view} TO {owner}")


def close_tickets(name: str) -> None:
    view = _tickets_view(name)
    if spi.privileged("SELECT 1 WHERE to_regclass($1) IS NOT NULL", [view]):
        spi.privileged(f"DROP VIEW {view}")


def live_query(model: str, version: ServedVersion, source: Source, outputs: Outputs) -> str:
    def current(column: str) -> str:
        tickets = _tickets_view(version.name)
        return f"(SELECT t.{column} FROM {tickets} t WHERE t.reference = {literal(model)})"

    def call(function: str) -> str:
        ticket = f"automl.loaded({current('ticket')})"
        return ddl.row_call(functions()[function], "automl_features.*", [], ticket)

    values = [
        "s.*",
        f"{call('automl_predict')}::{version.prediction_type} AS {identifier(outputs.prediction)}",
    ]
    if outputs.probability:
        values.append(f"{call('automl_probability')} AS {identifier(outputs.probability)}")
    values.append(f"{current('model_version')} AS {identifier(outputs.model_version)}")
    # A later version may use any column that a model can, but documents and blobs need not travel.
    usable = (f"s.{identifier(each.name)}" for each in source.columns if each.family != "other")
    return (
        f"SELECT {', '.join(values)} "
        f"FROM {source.sql} s, LATERAL (SELECT {', '.join(usable)}) automl_features"
    )
