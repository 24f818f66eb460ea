"""automl_create_view: the source's rows with live predictions."""

from dataclasses import replace

from dbautoml.catalog import versions
from dbautoml.errors import InvalidArgument
from dbautoml.json_options import boolean, read_object
from dbautoml.messages import Notice
from dbautoml.quoting import literal
from dbautoml.scoring.blob import read_manifest
from dbautoml.session import VIEW_COMMENT, Session
from dbautoml.workflows.outputs import OUTPUT_OPTIONS, claim, outputs_for


def create_view(session: Session, model: str, source: str, view: str, options: str) -> None:
    chosen = read_object(options, OUTPUT_OPTIONS | {"sql": boolean})
    version = versions.find(session, model)
    found = session.resolve(source)
    if found.lasting_sql is None:
        raise InvalidArgument(f'"{source}" is temporary, so a view would outlive it')
    outputs = outputs_for(read_manifest(versions.read_blob(session, version)), found, chosen)
    relation = claim(session, view, "view", found)
    found = replace(found, sql=found.lasting_sql)
    with session.atomic():
        query = session.live_query(model, version, found, outputs)
        session.query(f"CREATE OR REPLACE VIEW {relation.sql} AS {query}")
        session.query(f"COMMENT ON VIEW {relation.sql} IS {literal(VIEW_COMMENT)}")
    if session.dialect == "duckdb" and not chosen.get("sql"):
        text = 'Only a process with dbautoml can read this view. {"sql": true} makes one for any.'
        session.report(Notice(text))
